//! The rights that an operator, and the accounts that it acts as, need for a set of configs.

mod needs;
mod roles;

use std::collections::BTreeSet;

use needs::Needs;
use nsconfig_api::{ConfigKind, Template};
use nsconfig_core::Settings;
use nsconfig_core::config::Config;
use nsconfig_core::facts::is_undeletable;
use nsconfig_object::{Account, Kind, ObjectKey, Pair, needs_claim_search, recreates, retains};
use nsconfig_renderer::{
    GivenObjects, OfflineScopes, SUBJECT_NAME, Scopes, UNKNOWN, is_literal, usual_plural,
};
use roles::Grant;
pub use roles::Grantee;
use serde_json::Value;

const RBAC: &str = "rbac.authorization.k8s.io";
const READ: &[&str] = &["get", "list", "watch"];
const FOLLOW: &[&str] = &["list", "watch"];
/// The namespace or name of a grant that is limited to none.
const ALL: &str = "";

pub struct Setup {
    pub operator: Grantee,
    pub settings: Settings,
}

#[derive(Default)]
pub struct Rights {
    grants: BTreeSet<Grant>,
    pub warnings: BTreeSet<String>,
    /// Templates whose needs are not known in full.
    pub errors: Vec<String>,
}

struct Granting<'a> {
    rights: Rights,
    setup: &'a Setup,
    scopes: OfflineScopes,
    /// No Role can be put into these beforehand.
    made_namespaces: BTreeSet<String>,
}

impl Rights {
    pub fn needed_by(
        configs: &[Config],
        setup: &Setup,
        mut scopes: OfflineScopes,
        given: &GivenObjects,
    ) -> Self {
        let mut rights = Self::default();
        let needs = Vec::from_iter(
            configs
                .iter()
                .map(|c| Needs::of(c, &scopes, given, &mut rights.errors)),
        );
        let mut made_namespaces = BTreeSet::new();
        for needs in &needs {
            for (object, _) in &needs.objects {
                scopes.learn(object);
                let key = ObjectKey::of(object);
                if key.kind.is_namespace() && !needs.is_subject(&key) {
                    made_namespaces.insert(needs.resolved(&key.name));
                }
            }
        }
        let mut granting = Granting {
            rights,
            setup,
            scopes,
            made_namespaces,
        };
        granting.for_operator(configs);
        needs.iter().for_each(|needs| granting.for_config(needs));
        granting.rights
    }

    /// What someone needs to preview the same configs: to read what the operator and its accounts read, but no Secret.
    pub fn for_previewer(mut self, previewer: &Grantee) -> Self {
        let reads = self
            .grants
            .iter()
            .filter(|it| READ.contains(&it.verb) && it.resource != "secrets");
        let resources =
            reads.map(|it| (it.namespace.clone(), it.group.clone(), it.resource.clone()));
        // For the defaults of custom objects in files.
        let crds = (
            ALL.into(),
            "apiextensions.k8s.io".into(),
            "customresourcedefinitions".into(),
        );
        let grants = resources
            .chain([crds])
            .flat_map(|(namespace, group, resource)| {
                ["get", "list"].map(|verb| Grant {
                    grantee: previewer.clone(),
                    namespace: namespace.clone(),
                    group: group.clone(),
                    resource: resource.clone(),
                    name: ALL.into(),
                    verb,
                })
            });
        self.grants = grants.collect();
        self
    }

    pub fn roles(&self) -> Vec<Value> {
        roles::roles(&self.grants)
    }
}

impl Granting<'_> {
    fn grant(
        &mut self,
        grantee: &Grantee,
        namespace: &str,
        (group, resource): (&str, &str),
        name: &str,
        verbs: &[&'static str],
    ) {
        self.rights.grants.extend(verbs.iter().map(|verb| Grant {
            grantee: grantee.clone(),
            namespace: namespace.into(),
            group: group.into(),
            resource: resource.into(),
            name: if is_literal(name) { name } else { ALL }.into(),
            verb,
        }));
    }

    fn for_operator(&mut self, configs: &[Config]) {
        let operator = &self.setup.operator;
        self.grant(operator, ALL, ("", "namespaces"), ALL, FOLLOW);
        for kind in ConfigKind::ALL {
            let resource = (kind.group(), kind.plural());
            self.grant(operator, ALL, resource, ALL, FOLLOW);
            if configs.iter().any(|config| config.id.kind() == kind) {
                let status = format!("{}/status", kind.plural());
                self.grant(operator, ALL, resource, ALL, &["get"]);
                self.grant(operator, ALL, (kind.group(), &status), ALL, &["patch"]);
                let crds = ("apiextensions.k8s.io", "customresourcedefinitions");
                self.grant(operator, ALL, crds, &kind.crd_name(), &["get"]);
            }
        }
        if configs.iter().any(Config::needs_identities) {
            self.grant(
                operator,
                ALL,
                ("user.openshift.io", "identities"),
                ALL,
                FOLLOW,
            );
        }
        let own = &operator.namespace;
        self.grant(
            operator,
            own,
            ("", "configmaps"),
            ALL,
            &["get", "list", "watch", "create", "patch", "delete"],
        );
        self.grant(
            operator,
            own,
            ("", "secrets"),
            ALL,
            &["get", "list", "watch", "create", "patch", "delete"],
        );
        self.grant(
            operator,
            own,
            ("coordination.k8s.io", "leases"),
            ALL,
            &["get", "create", "update"],
        );
        // Kubernetes keeps the Events of cluster-scoped objects in `default`, which a watch list rules out.
        let events = if self.setup.settings.scope.namespaces.is_empty() {
            "default"
        } else {
            own
        };
        self.grant(operator, events, ("", "events"), ALL, &["create", "patch"]);
    }

    fn for_config(&mut self, needs: &Needs) {
        let operator = &self.setup.operator;
        let stated = Account::of(&needs.config.spec);
        let account = stated
            .as_ref()
            .or(self.setup.settings.default_account.as_ref());
        let account = &account.map(|account| Grantee {
            namespace: account.namespace.as_str().into(),
            name: account.name.as_str().into(),
        });
        if let Some(account) = account {
            self.grant(
                operator,
                &account.namespace,
                ("", "serviceaccounts"),
                &account.name,
                &["impersonate"],
            );
        }
        let actor = account.as_ref().unwrap_or(operator);
        let of = &needs.config.subjects;
        let (kind, plural, is_namespaced) = self.resource(&of.api_version, &of.kind);
        let place = of.namespace.as_deref().unwrap_or(ALL);
        self.grant(operator, place, (kind.group(), &plural), ALL, FOLLOW);
        if of.config_kind == ConfigKind::Resource {
            self.grant(actor, place, (kind.group(), &plural), ALL, FOLLOW);
        }
        if needs.config.spec.subject_condition.is_some() {
            let status = format!("{plural}/status");
            self.grant(actor, place, (kind.group(), &status), ALL, &["patch"]);
        }
        // An account sees a subject that it may write in. Any other it must be allowed to read.
        let subject = needs.resolved(SUBJECT_NAME);
        let is_inside = |(object, _): &(Value, Template)| {
            let key = ObjectKey::of(object);
            let api_version = object["apiVersion"].as_str().unwrap_or_default();
            let namespace = if key.namespace.is_empty() {
                &needs.home
            } else {
                key.namespace.as_str()
            };
            self.scopes.is_namespaced(api_version, key.kind.name()) != Some(false)
                && needs.resolved(namespace) == subject
        };
        let writes_inside = kind.is_namespace() && needs.objects.iter().any(is_inside);
        if account.is_some() && of.config_kind != ConfigKind::Resource && !writes_inside {
            self.grant(actor, ALL, (kind.group(), &plural), &subject, &["get"]);
        }
        // A failure is told in the namespace that the subject is, or is in.
        if is_namespaced || kind.is_namespace() {
            for place in self.places(needs, of.namespace.as_deref().unwrap_or(SUBJECT_NAME)) {
                self.grant(operator, &place, ("", "events"), ALL, &["create", "patch"]);
            }
        }
        for (object, template) in &needs.objects {
            self.for_object(needs, actor, object, template);
        }
        for query in &needs.lookups {
            let (kind, plural, is_namespaced) = self.resource(&query.api_version, &query.kind);
            let verbs = if query.name.is_empty() { FOLLOW } else { READ };
            for place in self.places(needs, if is_namespaced { &query.namespace } else { ALL }) {
                self.grant(
                    actor,
                    &place,
                    (kind.group(), &plural),
                    &needs.resolved(&query.name),
                    verbs,
                );
            }
        }
    }

    fn for_object(&mut self, needs: &Needs, actor: &Grantee, object: &Value, template: &Template) {
        let (key, operator) = (ObjectKey::of(object), &self.setup.operator);
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let (kind, plural, is_namespaced) = self.resource(api_version, key.kind.name());
        let resource = (kind.group(), plural.as_str());
        let namespace = if key.namespace.is_empty() {
            &needs.home
        } else {
            key.namespace.as_str()
        };
        let is_subject = needs.is_subject(&key);
        let deletes = !is_subject && self.may_delete(needs, &key, template);
        let verbs: &[&str] = match (is_subject, deletes) {
            (true, _) => &["patch"],
            (false, false) => &["patch", "create"],
            (false, true) => &["patch", "create", "delete"],
        };
        for place in self.places(needs, if is_namespaced { namespace } else { ALL }) {
            self.grant(operator, &place, resource, ALL, READ);
            self.grant(actor, &place, resource, ALL, verbs);
            if deletes && needs_claim_search(&kind, template.deletion_policy) {
                self.grant(
                    operator,
                    &place,
                    ("", "persistentvolumeclaims"),
                    ALL,
                    &["list"],
                );
            }
            // Without these, one may only pass on rights that one has.
            let role = &object["roleRef"];
            if kind.is_binding() {
                let name = needs.resolved(role["name"].as_str().unwrap_or_default());
                for (role_kind, roles) in [("Role", "roles"), ("ClusterRole", "clusterroles")] {
                    if role["kind"]
                        .as_str()
                        .is_none_or(|named| named == role_kind || !is_literal(named))
                    {
                        self.grant(actor, &place, (RBAC, roles), &name, &["bind"]);
                    }
                }
            } else if kind.is_rbac() {
                self.grant(
                    actor,
                    &place,
                    resource,
                    &needs.resolved(&key.name),
                    &["escalate"],
                );
            }
        }
        // A repair is told in the namespace that the object is, or is in.
        let home = if kind.is_namespace() {
            Some(key.name.as_str())
        } else {
            is_namespaced.then_some(namespace)
        };
        for place in home
            .map(|home| self.places(needs, home))
            .unwrap_or_default()
        {
            self.grant(operator, &place, ("", "events"), ALL, &["create", "patch"]);
        }
    }

    fn may_delete(&self, needs: &Needs, key: &ObjectKey, template: &Template) -> bool {
        let settings = &self.setup.settings;
        let key = &ObjectKey::new(key.kind.clone(), &key.namespace, &needs.resolved(&key.name));
        let pair = Pair::new(needs.config.id.clone(), SUBJECT_NAME.into());
        let may_be_made_again =
            recreates(template, &key.kind) && !settings.retain_kinds.contains(&key.kind);
        !is_undeletable(settings, key, &pair)
            && (may_be_made_again
                || !retains(template.deletion_policy, key, &settings.retain_kinds))
    }

    fn resource(&mut self, api_version: &str, name: &str) -> (Kind, String, bool) {
        let kind = Kind::of(api_version, name);
        let known = self.scopes.plural(api_version, name).map(str::to_owned);
        let plural = known.unwrap_or_else(|| {
            let plural = usual_plural(name);
            self.rights.warnings.insert(format!("{kind} is taken to be namespaced, with the plural {plural}; if it is not, add its CRD with -f"));
            plural
        });
        (
            kind,
            plural,
            self.scopes.is_namespaced(api_version, name).unwrap_or(true),
        )
    }

    /// The namespaces that a name may stand for, or all.
    fn places(&mut self, needs: &Needs, namespace: &str) -> Vec<String> {
        let (name, watch_list) = (
            needs.resolved(namespace),
            &self.setup.settings.scope.namespaces,
        );
        let is_made = self.made_namespaces.contains(&name);
        if is_literal(&name) && !is_made {
            return vec![name];
        }
        if watch_list.is_empty() {
            return vec![ALL.into()];
        }
        if !is_made && !name.contains(UNKNOWN) && needs.config.id.kind() == ConfigKind::Namespace {
            return watch_list
                .iter()
                .map(|subject| name.replace(SUBJECT_NAME, subject))
                .collect();
        }
        self.rights.warnings.insert(format!(
            "{}: some rights are cluster-wide in spite of the watch list, as it makes or computes the namespaces that they are for",
            needs.config.id
        ));
        vec![ALL.into()]
    }
}
