//! What will behave differently after an adoption.

use std::collections::BTreeSet;

use nsconfig_object::{
    ConfigId, DesiredObject, FieldChange, Metadata, Reason, has_incumbents_fields, owner_references,
};
use serde_json::{Value, json};

use super::Adoption;
use crate::changes::{Change, Deed};
use crate::preview::{Ownership, Planned, Preview};
use crate::snapshot::{is_being_deleted, is_held_by_incumbent};

pub fn unenforced_metadata(preview: &Preview) -> Vec<Change> {
    let mut changes = Vec::new();
    for (key, planned) in &preview.planned {
        let Some((goal, live)) = planned.adoption() else {
            continue;
        };
        let live = &live.to_value();
        for desired in &goal.desired_objects {
            let Some(declared) = desired.unenforced_metadata() else {
                continue;
            };
            let [old, new] = [&live["metadata"], declared].map(|m| json!({"metadata": m}));
            let mut fields = FieldChange::between(&old, &new);
            fields.retain(|field| field.after.is_some());
            let is_secret = planned.is_secret || planned.was_secret;
            fields
                .iter_mut()
                .for_each(|field| field.hide(is_secret, is_secret));
            changes.extend((!fields.is_empty()).then(|| Change {
                after: Vec::new(),
                key: key.clone(),
                pair: desired.pair.clone(),
                deed: Deed::Change,
                ownership: None,
                fields,
                was_tried: false,
                is_suspended: false,
                wave: None,
            }));
        }
    }
    changes
}

pub fn notes(preview: &Preview, id: &ConfigId, adoption: &Adoption) -> BTreeSet<String> {
    let (snapshot, mut notes) = (&preview.snapshot, BTreeSet::new());
    let stored = &snapshot.configs[id];
    let is_held = is_held_by_incumbent(stored);
    for (key, planned) in &preview.planned {
        let Some((goal, live)) = planned.adoption() else {
            continue;
        };
        let live = &live.to_value();
        for desired in goal
            .desired_objects
            .iter()
            .filter(|desired| desired.pair.config == *id)
        {
            notes.extend(other_owners(preview, planned, desired));
            let kind = &key.kind;
            let is_custom = !kind.is_built_in() && !kind.group().ends_with(".k8s.io");
            if is_custom
                && desired.deletion_policy.is_none()
                && !snapshot.installation.retain_kinds.contains(kind)
            {
                notes.insert(format!("a {kind} is deleted once it is no longer rendered; if it holds data, set deletionPolicy: Retain or --retain-kinds"));
            }
            if is_held && desired.unenforced_metadata().is_some() {
                notes.insert("the labels and annotations that it declares are enforced once its spec drops .metadata from excludedPaths, as a sync from Git does".into());
            }
            let is_strangers = planned.ownership == Some(Ownership::Adopted)
                && !has_incumbents_fields(&Metadata::of(live));
            if is_strangers && kind.is_namespace() {
                notes.insert("some of the namespaces were made by someone else; a tenant may have chosen their names, so check that each is its subject's".into());
            } else if is_strangers {
                notes.insert(format!(
                    "some {kind} objects were made by someone else, and become the config's own"
                ));
            }
        }
    }
    if !is_held {
        return notes;
    }
    if is_being_deleted(stored) {
        notes.insert("it is being deleted: it goes once it is freed, and its objects stay".into());
    }
    let creates = (adoption.afterwards.iter()).any(|g| g.config == *id && g.action == Deed::Create);
    let templates = stored["spec"]["templates"].as_array().into_iter().flatten();
    for (index, _) in templates
        .enumerate()
        .filter(|(_, t)| creates && has_later_documents(t))
    {
        notes.insert(format!("spec.templates[{index}] has documents after its first, which namespace-configuration-operator ignored; they will be created"));
    }
    if (adoption.failures.iter())
        .any(|f| f.config == *id && f.reason == Reason::RenderFailed.to_string())
    {
        notes.insert("a template fails, as it does on a missing key, where namespace-configuration-operator wrote <no value>; those objects stay as they are, so mend the template and adopt again".into());
    }
    notes
}

/// Kubernetes deletes an object with its owner or its namespace's, whatever nsconfig's marks say.
fn other_owners(preview: &Preview, planned: &Planned, desired: &DesiredObject) -> Vec<String> {
    let key = &desired.key;
    let namespace = (preview.snapshot.router.view().subjects).namespace(&key.namespace);
    let holders = [
        (
            format!("some {} objects", key.kind),
            planned.after.as_ref().map(|after| after.to_value()),
        ),
        (
            "some of the namespaces".into(),
            namespace.map(|namespace| namespace.object()),
        ),
    ];
    let is_asked_for = |owner: &Value| {
        owner["kind"] == desired.pair.config.kind().name()
            || owner_references(&desired.body).any(|stated| stated["uid"] == owner["uid"])
    };
    let mut notes = Vec::new();
    for (what, object) in holders {
        let owners = object.iter().flat_map(owner_references);
        for owner in owners.filter(|owner| !is_asked_for(owner)) {
            let kind = owner["kind"].as_str().unwrap_or_default();
            notes.push(format!("{what} stay owned by a {kind}, and go when it is deleted, unless that is with --cascade=orphan"));
        }
    }
    notes
}

fn has_later_documents(template: &Value) -> bool {
    let lines = template["objectTemplate"]
        .as_str()
        .unwrap_or_default()
        .lines();
    let is_content = |line: &&str| !line.trim().is_empty() && !line.starts_with('#');
    lines
        .filter(is_content)
        .skip(1)
        .any(|line| line.starts_with("---"))
}
