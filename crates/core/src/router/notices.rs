//! Telling people what was done: log lines, and Events where a tenant can see them.

use std::collections::BTreeSet;

use nsconfig_api::Condition;
use nsconfig_object::{ConfigId, Digest, ObjectKey, Pair, Purpose};
use nsconfig_protocol::{Resource, Write};
use serde_json::{Value, json};

use crate::facts::{View, may_tell};
use crate::messages::{Drift, Report, Task};
use crate::prune::Announcement;
use crate::status::{Audience, Notice};

/// Up to this many subjects are each told what they are about to lose. Past it, only the config is.
const MAX_SUBJECTS_TOLD: usize = 10;

#[derive(Clone, Copy)]
pub enum Severity {
    Normal,
    Warning,
}

/// Logs the writes, and returns the Event for a repair.
pub fn of_writes(key: &ObjectKey, report: &Report, view: View) -> Option<Task> {
    for written in &report.writes {
        let config = &written.pair.config;
        let subject = view.shown_name(config, &written.pair.subject);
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
    let mut writes = report.writes.iter();
    let (config, drift) =
        writes.find_map(|written| Some((&written.pair.config, written.drift.as_ref()?)))?;
    let (api_version, uid) = report.repaired.as_ref()?;
    let message = match drift {
        Drift::Deleted => format!("{config} made this object again after it was deleted"),
        Drift::Changed(Some(editor)) => format!("{config} undid a change by {editor}"),
        Drift::Changed(None) => format!("{config} put back fields that had been removed"),
    };
    let object =
        json!({"apiVersion": api_version, "kind": key.kind.name(), "name": key.name, "uid": uid});
    Some(event(
        view,
        object,
        key.home().map(|name| name.as_str()),
        Severity::Warning,
        "DriftRepaired",
        &message,
    ))
}

pub fn of_condition(id: &ConfigId, condition: &Condition, view: View) -> Task {
    let severity = if condition.r#type == "Stalled" {
        Severity::Warning
    } else {
        Severity::Normal
    };
    about_config(id, severity, &condition.reason, &condition.message, view)
}

/// Says when objects will go.
pub fn of_grace(announcement: &Announcement, view: View) -> Vec<Task> {
    const REASON: &str = "DeletionPending";
    let Announcement {
        config,
        objects,
        due_at,
    } = announcement;
    let listed = |objects: Vec<&ObjectKey>| match objects.as_slice() {
        [only] => format!("{only} goes at {due_at} unless {config} renders it again"),
        [first, rest @ ..] => format!(
            "{first} and {} more go at {due_at} unless {config} renders them again",
            rest.len()
        ),
        [] => String::new(),
    };
    let message = listed(objects.iter().map(|(key, _)| key).collect());
    tracing::info!(%config, "{message}");
    let mut tasks = vec![about_config(
        config,
        Severity::Normal,
        REASON,
        &message,
        view,
    )];
    // A config that took an orphan's name has marks where its account could not write.
    let homes = BTreeSet::from_iter(objects.iter().filter_map(|(key, subject)| {
        let pair = Pair::new(config.clone(), subject.clone());
        key.home().filter(|home| may_tell(view, &pair, home))
    }));
    for home in homes
        .iter()
        .take_while(|_| homes.len() <= MAX_SUBJECTS_TOLD)
    {
        let inside = objects
            .iter()
            .map(|(key, _)| key)
            .filter(|key| key.home() == Some(home));
        tasks.push(event(
            view,
            namespace_reference(home, view),
            Some(home),
            Severity::Normal,
            REASON,
            &listed(inside.collect()),
        ));
    }
    tasks
}

pub fn namespace_reference(name: &str, view: View) -> Value {
    let uid = view
        .subjects
        .namespace(name)
        .map(|namespace| &namespace.uid);
    json!({"apiVersion": "v1", "kind": "Namespace", "name": name, "uid": uid})
}

pub fn about_config(
    id: &ConfigId,
    severity: Severity,
    reason: &str,
    message: &str,
    view: View,
) -> Task {
    let uid = view.configs.stored(id).map(|stored| &stored.edition.uid);
    let api_version = Resource::of_configs(id.kind()).api_version;
    let config =
        json!({"apiVersion": api_version, "kind": id.kind(), "name": id.name(), "uid": uid});
    event(view, config, None, severity, reason, message)
}

/// Kubernetes keeps the Events of cluster-scoped objects in `default`, which a watch list rules out.
fn event(
    view: View,
    object: Value,
    namespace: Option<&str>,
    severity: Severity,
    reason: &str,
    message: &str,
) -> Task {
    let own = view
        .settings
        .own_namespace
        .as_deref()
        .filter(|_| !view.settings.may_span_namespaces());
    let namespace = namespace.or(own);
    let mut body = event_body(view, object, namespace, severity, reason, message);
    body["metadata"] = json!({"generateName": "nsconfig-"});
    Task::Post(
        Write::Create,
        events().path(namespace.unwrap_or("default"), ""),
        body,
    )
}

pub fn events() -> Resource {
    Resource::new("v1", "events", true)
}

/// An Event without its name.
pub fn event_body(
    view: View,
    mut object: Value,
    namespace: Option<&str>,
    severity: Severity,
    reason: &str,
    message: &str,
) -> Value {
    if let Some(namespace) = namespace {
        object["namespace"] = namespace.into();
    }
    let severity = match severity {
        Severity::Normal => "Normal",
        Severity::Warning => "Warning",
    };
    let now = view.now.to_string();
    json!({
        "involvedObject": object,
        "type": severity,
        "reason": reason,
        "message": message,
        "source": {"component": "nsconfig"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    })
}

/// The one Warning Event of a config in a namespace where it fails.
pub fn of_failures((config, namespace): &Audience, notice: &Notice, view: View) -> Task {
    let (about, reason) = (
        namespace_reference(namespace, view),
        notice.reason.to_string(),
    );
    let name = format!("nsconfig-{}", Digest::of(config));
    let mut event = event_body(
        view,
        about,
        Some(namespace),
        Severity::Warning,
        &reason,
        &notice.message,
    );
    event["apiVersion"] = "v1".into();
    event["kind"] = "Event".into();
    event["metadata"] = json!({"name": name});
    event["firstTimestamp"] = notice.first_posted.to_string().into();
    event["count"] = notice.count.into();
    Task::Post(Write::Apply, events().path(namespace, &name), event)
}
