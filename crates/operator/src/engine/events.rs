//! Telling people what was done: log lines, and Events where a tenant can see them.

use nsconfig_api::{Condition, GROUP, VERSION};
use nsconfig_plan::{ConfigId, ObjectKey, Purpose};
use serde_json::{Value, json};

use super::Engine;
use crate::cluster::{Resource, Write};
use crate::executor::{Drift, Report};

impl Engine {
    pub(super) fn announce(&self, key: &ObjectKey, report: &Report) {
        for written in &report.writes {
            let (config, subject) = (&written.pair.config, &written.pair.subject);
            let deed = match written.purpose {
                Purpose::Create | Purpose::Update | Purpose::Bookkeeping => {
                    tracing::debug!(%config, %subject, object = %key, purpose = ?written.purpose, "wrote");
                    continue;
                }
                Purpose::Repair => "repaired",
                Purpose::Withdraw => "withdrew its fields",
                Purpose::Retain => "retained",
                Purpose::Delete => "deleted",
                Purpose::Recreate => "deleted, to make it again with an immutable field changed",
            };
            tracing::info!(%config, %subject, object = %key, "{deed}");
        }
        let repair = report
            .writes
            .iter()
            .find_map(|written| Some((&written.pair.config, written.drift.as_ref()?)));
        let (Some((config, drift)), Some((api_version, uid))) = (repair, &report.repaired) else {
            return;
        };
        self.metrics.drift_repairs.inc();
        let message = match drift {
            Drift::Deleted => format!("{config} made this object again after it was deleted"),
            Drift::Changed(Some(editor)) => format!("{config} undid a change by {editor}"),
            Drift::Changed(None) => format!("{config} put back fields that had been removed"),
        };
        let object = json!({"apiVersion": api_version, "kind": key.kind.name(), "name": key.name, "uid": uid});
        self.post_event(
            object,
            key.home().map(|name| name.as_str()),
            "Warning",
            "DriftRepaired",
            &message,
        );
    }

    pub(super) fn announce_condition(
        &self,
        id: &ConfigId,
        uid: &str,
        condition: &Condition,
        has_event: bool,
    ) {
        let Condition {
            reason, message, ..
        } = condition;
        let is_warning = condition.r#type == "Stalled";
        if is_warning {
            tracing::warn!(config = %id, reason, "stalled: {message}");
        } else {
            tracing::info!(config = %id, generation = condition.observed_generation, "ready");
        }
        if !has_event {
            return;
        }
        let config = json!({"apiVersion": format!("{GROUP}/{VERSION}"), "kind": id.kind(), "name": id.name(), "uid": uid});
        self.post_event(
            config,
            None,
            if is_warning { "Warning" } else { "Normal" },
            reason,
            message,
        );
    }

    /// Kubernetes keeps the Events of cluster-scoped objects in `default`, which a watch list rules out.
    fn post_event(
        &self,
        mut object: Value,
        namespace: Option<&str>,
        severity: &str,
        reason: &str,
        message: &str,
    ) {
        let namespace =
            namespace.or((!self.options.scope.namespaces.is_empty()).then_some(&self.namespace));
        if let Some(namespace) = namespace {
            object["namespace"] = namespace.into();
        }
        let now = format!("{:.0}", jiff::Timestamp::now());
        let event = json!({
            "metadata": {"generateName": "nsconfig-"}, "involvedObject": object, "type": severity, "reason": reason, "message": message,
            "source": {"component": "nsconfig"}, "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        let (cluster, path) = (
            self.cluster.clone(),
            Resource::new("v1", "events", true).path(namespace.unwrap_or("default"), ""),
        );
        tokio::spawn(async move {
            if let Err(error) = cluster
                .write(Write::Create, &path, &Default::default(), &event)
                .await
            {
                tracing::debug!(%error, "cannot write an Event");
            }
        });
    }
}
