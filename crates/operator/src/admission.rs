//! Keeps the chart's admission policies in place, for OLM, whose bundles cannot hold them.
//!
//! They have no owner, so they outlive the operator, as the configs that they guard do.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::{join_all, ready};
use nsconfig_client::{Cluster, WriteOptions, follow};
use nsconfig_object::backoff;
use nsconfig_protocol::{ApiError, Detail, Path, Resource, Selection, Write};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::sleep;

const MANIFESTS: &str = include_str!("admission_policies.yaml");
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Bounds the writes where another controller keeps changing a policy.
const PAUSE_BETWEEN_REPAIRS: Duration = Duration::from_secs(1);

/// The policies and their bindings.
pub struct Policies {
    cluster: Cluster,
    objects: Vec<(Path, Value)>,
}

impl Policies {
    /// Returns once all are in place.
    pub async fn install(cluster: &Cluster) -> Self {
        let objects = nsconfig_yaml::parse_documents(MANIFESTS).expect("generated YAML");
        let policies = Self {
            cluster: cluster.clone(),
            objects: objects.into_iter().map(|it| (path(&it), it)).collect(),
        };
        policies.restore_all().await;
        policies
    }

    /// Puts back whatever is changed or deleted.
    pub async fn keep(&self) -> Infallible {
        let (changed, never) = (Notify::new(), Notify::new());
        let watches = self.objects.iter().map(async |(path, _)| {
            let selection = Selection {
                name: Some(path.name.clone()),
                ..Selection::all(path.resource.clone(), Detail::Changes)
            };
            let on_event = |_| {
                changed.notify_one();
                ready(())
            };
            follow(&self.cluster, &selection, &never, on_event).await;
        });
        let repairs = async {
            loop {
                changed.notified().await;
                self.restore_all().await;
                sleep(PAUSE_BETWEEN_REPAIRS).await;
            }
        };
        tokio::join!(repairs, join_all(watches)).0
    }

    async fn restore_all(&self) {
        for (path, wanted) in &self.objects {
            let mut failures = 0;
            while let Err(error) = self.restore(path, wanted).await {
                let hint = match error.is_unserved() {
                    true => ", which needs Kubernetes 1.30",
                    false => "",
                };
                tracing::error!(%error, "authors of configs are unguarded: cannot install {path}{hint}");
                failures += 1;
                sleep(backoff(failures, LONGEST_PAUSE)).await;
            }
        }
    }

    async fn restore(&self, path: &Path, wanted: &Value) -> Result<(), ApiError> {
        let (write, body) = match self.cluster.get_if_present(path).await? {
            None => (Write::Create, wanted.clone()),
            Some(stored) if is_as_stated(&stored["spec"], &wanted["spec"]) => return Ok(()),
            // An apply would leave what others have added, such as a selector that matches nothing.
            Some(mut stored) => {
                stored["spec"] = wanted["spec"].clone();
                stored["metadata"]["labels"] = wanted["metadata"]["labels"].clone();
                (Write::Replace, stored)
            }
        };
        let options = WriteOptions::by("nsconfig");
        self.cluster.write(write, path, &options, &body).await?;
        tracing::info!("installed {path}");
        Ok(())
    }
}

fn path(object: &Value) -> Path {
    let plural = match object["kind"] == "ValidatingAdmissionPolicy" {
        true => "validatingadmissionpolicies",
        false => "validatingadmissionpolicybindings",
    };
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    Resource::new("admissionregistration.k8s.io/v1", plural, false).path("", name)
}

/// Whether `stored` holds all that is stated, and beside that only the server's defaults.
fn is_as_stated(stored: &Value, stated: &Value) -> bool {
    match (stored, stated) {
        (Value::Object(stored), Value::Object(stated)) => {
            stated.keys().all(|key| stored.contains_key(key))
                && stored.iter().all(|(key, value)| match stated.get(key) {
                    Some(stated) => is_as_stated(value, stated),
                    None => is_default(key, value),
                })
        }
        (Value::Array(stored), Value::Array(stated)) => {
            let mut pairs = stored.iter().zip(stated);
            stored.len() == stated.len() && pairs.all(|(a, b)| is_as_stated(a, b))
        }
        _ => stored == stated,
    }
}

fn is_default(field: &str, value: &Value) -> bool {
    match field {
        "matchPolicy" => value == "Equivalent",
        "namespaceSelector" | "objectSelector" => *value == json!({}),
        "scope" => value == "*",
        _ => false,
    }
}
