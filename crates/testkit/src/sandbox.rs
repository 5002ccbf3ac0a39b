//! One test's share of a control plane.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use nsconfig_api::ConfigKind;
use serde_json::{Value, json};

use crate::kinds::CLUSTER_ROLE_BINDING;
use crate::{Audit, Client, ControlPlane, Operator, eventually};

const ACCOUNT: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: $ID-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: operator, namespace: $ID-system}}
";

const CLUSTER_ADMIN: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $ID-cluster-admin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: operator, namespace: $ID-system}]
";

/// Dereferences to an administrator's client that writes the sandbox's id for every `$ID`, and
/// labels the configs that it applies or creates `test: $ID`, which the sandbox's operator selects.
///
/// Other tests use the same cluster. So put `$ID` in the name of everything cluster-scoped, and
/// have each config select only the test's own subjects, such as by the label `test: $ID`.
pub struct Sandbox {
    id: String,
    admin: Client,
    account: Client,
    plane: Arc<ControlPlane>,
}

impl Sandbox {
    /// On the control plane that tests share.
    #[expect(clippy::new_without_default, reason = "it may start a cluster")]
    pub fn new() -> Self {
        static SHARED: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| ControlPlane::start().into());
        Self::on(SHARED.clone())
    }

    /// On a control plane of its own, for a test that changes the CRDs or restarts the server.
    /// That costs seconds of CPU.
    pub fn exclusive() -> Self {
        Self::on(ControlPlane::start())
    }

    pub fn on(plane: impl Into<Arc<ControlPlane>>) -> Self {
        let plane = plane.into();
        let id = format!("t{:08x}", fastrand::u32(..));
        let mut admin = Client::clone(&plane);
        admin.id = Some(id.clone());
        admin.create(ACCOUNT);
        let account = admin.as_service_account("$ID-system", "operator");
        let sandbox = Self {
            id,
            admin,
            account,
            plane,
        };
        sandbox.create(CLUSTER_ADMIN);
        eventually("cluster-admin", || sandbox.account_has_every_right());
        sandbox
    }

    /// Takes cluster-admin from the operator's account, for the test to grant what it wants.
    pub fn restricted(self) -> Self {
        self.delete(CLUSTER_ROLE_BINDING, "$ID-cluster-admin");
        eventually("the revocation", || !self.account_has_every_right());
        self
    }

    fn account_has_every_right(&self) -> bool {
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let everything = json!({"verb": "*", "group": "*", "resource": "*"});
        let review = json!({"spec": {"resourceAttributes": everything}});
        let reply = self
            .account
            .request("POST", path, "application/json", &review);
        reply.is_ok_and(|reply| reply["status"]["allowed"] == true)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn plane(&self) -> &ControlPlane {
        &self.plane
    }

    /// A client for the operator's account: the ServiceAccount `operator` in `$ID-system`.
    pub fn account(&self) -> &Client {
        &self.account
    }

    /// That account's name in the audit log.
    pub fn user(&self) -> String {
        self.expand("system:serviceaccount:$ID-system:operator")
    }

    /// The requests of the operator's account from now on.
    pub fn audit(&self) -> Audit {
        self.plane.audit().by(&self.user())
    }

    /// An operator for this sandbox's configs, not yet started.
    pub fn operator(&self) -> Operator {
        Operator::new(&self.account)
            .flag("--config-selector", "test=$ID")
            .flag("--namespace", "$ID-system")
            .flag("--deletion-grace", "2s")
    }

    /// Applies a namespace with these labels and `test: $ID`. Applying it again replaces the labels.
    #[track_caller]
    pub fn namespace(&self, name: &str, labels: &[(&str, &str)]) -> Value {
        let labels = [("test", "$ID")].into_iter().chain(labels.iter().copied());
        let metadata = json!({"name": name, "labels": BTreeMap::from_iter(labels)});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        self.apply(&namespace.to_string())
    }
}

impl Deref for Sandbox {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl Drop for Sandbox {
    /// Removes the configs. Namespaces stay: deleting one costs the server a hundred requests.
    fn drop(&mut self) {
        for kind in ConfigKind::ALL {
            let plural = kind.plural();
            let path = format!(
                "/apis/{}/{plural}?labelSelector=test=$ID",
                kind.api_version()
            );
            self.request("DELETE", &path, "", &Value::Null).ok();
        }
    }
}
