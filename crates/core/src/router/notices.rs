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

/// Logs the writes, and returns the Events for a repair and for values that were generated anew.
pub fn of_writes(key: &ObjectKey, report: &Report, view: View) -> Vec<Task> {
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
    let Some((api_version, uid)) = &report.identity else {
        return Vec::new();
    };
    let mut messages = Vec::new();
    let mut writes = report.writes.iter();
    let repair = writes.find_map(|it| Some(of_repair(&it.pair.config, it.drift.as_ref()?)));
    messages.extend(repair.map(|message| ("DriftRepaired", message)));
    if let (Some(written), [_, ..]) = (report.writes.last(), &report.generated_anew[..]) {
        let (config, keys) = (&written.pair.config, some_of(&report.generated_anew));
        tracing::warn!(%config, object = %key, %keys, "generated anew, as the earlier values had gone");
        let message = format!("{config} generated {keys} anew, as the earlier value had gone");
        messages.push(("ValueRegenerated", message));
    }
    let post = |(reason, message): (&str, String)| {
        let object = reference(api_version, key, uid);
        let namespace = key.home().map(|name| name.as_str());
        event(view, object, namespace, Severity::Warning, reason, &message)
    };
    messages.into_iter().map(post).collect()
}

fn of_repair(config: &ConfigId, drift: &Drift) -> String {
    let Drift::Changed { editor, paths } = drift else {
        return format!("{config} made this object again after it was deleted");
    };
    let deed = match editor {
        Some(editor) => format!("{config} undid a change by {editor}"),
        None => format!("{config} put back fields that had been removed"),
    };
    match paths.is_empty() {
        true => deed,
        false => format!("{deed}: {}", some_of(paths)),
    }
}

/// The first few. A tenant may have chosen them, and an Event must stay small.
fn some_of(names: &[String]) -> String {
    const MOST: usize = 5;
    const LONGEST: usize = 120;
    let shown = names
        .iter()
        .take(MOST)
        .map(|name| &name[..name.floor_char_boundary(LONGEST)]);
    let shown = Vec::from_iter(shown).join(", ");
    match names.len().saturating_sub(MOST) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

fn reference(api_version: &str, key: &ObjectKey, uid: &str) -> Value {
    json!({"apiVersion": api_version, "kind": key.kind.name(), "name": key.name, "uid": uid})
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
fn namespace_of_event<'a>(view: View<'a>, home: Option<&'a str>) -> Option<&'a str> {
    let own = view.settings.own_namespace.as_deref();
    home.or(own.filter(|_| !view.settings.may_span_namespaces()))
}

fn event(
    view: View,
    object: Value,
    namespace: Option<&str>,
    severity: Severity,
    reason: &str,
    message: &str,
) -> Task {
    let namespace = namespace_of_event(view, namespace);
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

/// The one Warning Event of a config on a namespace, or on another subject, where it fails.
pub fn of_failures((config, key): &Audience, notice: &Notice, view: View) -> Task {
    let of = view.configs.mode(config).active().map(|it| &it.subjects);
    let (about, name) = match of.filter(|_| !key.kind.is_namespace()) {
        Some(of) => {
            let known = view
                .subjects
                .get(of, &of.name_of(&key.namespace, &key.name));
            let uid = known.map_or("", |known| &known.subject.uid);
            (
                reference(&of.api_version, key, uid),
                Digest::of(&(config, key.digest(), uid)),
            )
        }
        None => (namespace_reference(&key.name, view), Digest::of(config)),
    };
    let (name, reason) = (format!("nsconfig-{name}"), notice.reason.to_string());
    let namespace = namespace_of_event(view, key.home().map(|name| name.as_str()));
    let mut event = event_body(
        view,
        about,
        namespace,
        Severity::Warning,
        &reason,
        &notice.message,
    );
    event["apiVersion"] = "v1".into();
    event["kind"] = "Event".into();
    event["metadata"] = json!({"name": name});
    event["firstTimestamp"] = notice.first_posted.to_string().into();
    event["count"] = notice.count.into();
    Task::Post(
        Write::Apply,
        events().path(namespace.unwrap_or("default"), &name),
        event,
    )
}
