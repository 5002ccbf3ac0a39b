//! A preview's changes and failures, grouped so that what differs only by its subject is told once.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_plan::{
    ConfigId, FieldChange, Name, ObjectKey, Pair, Problem, Purpose, Reason, content, problems,
    without_name,
};
use serde::Serialize;
use serde_json::json;

use super::preview::{Planned, Preview, parsed};

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Deed {
    Delete,
    Recreate,
    Retain,
    /// The object stays, without the config's fields.
    Withdraw,
    Change,
    Create,
}

/// How a config comes to have a part in an object that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Ownership {
    Adopted,
    TakenBack,
    /// Another config owns it too, or did until now.
    Joined,
    Merged,
}

pub struct Change {
    pub key: ObjectKey,
    pub pair: Pair,
    pub deed: Deed,
    pub ownership: Option<Ownership>,
    pub fields: Vec<FieldChange>,
    pub was_tried: bool,
}

pub struct Failure {
    pub pair: Pair,
    pub key: Option<ObjectKey>,
    pub problem: Problem,
}

/// A subject, and one of its objects unless the whole subject is meant.
#[derive(Clone, Debug, Serialize)]
pub struct Member {
    pub subject: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeGroup {
    pub action: Deed,
    pub config: ConfigId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ownership: Option<Ownership>,
    /// Those of the first object.
    pub fields: Vec<FieldChange>,
    /// How many of the objects the server accepted in a dry run.
    pub dry_runs: usize,
    pub objects: Vec<Member>,
}

#[derive(Debug, Serialize)]
pub struct FailureGroup {
    pub config: ConfigId,
    pub reason: String,
    /// That of the first.
    pub message: String,
    /// False where nsconfig itself declines, as its rules of ownership have it.
    #[serde(skip)]
    pub is_error: bool,
    pub objects: Vec<Member>,
}

impl Member {
    pub(super) fn new(pair: &Pair, key: Option<&ObjectKey>) -> Self {
        Self {
            subject: pair.subject.clone(),
            kind: key.map(|key| key.kind.name().into()),
            namespace: (key.map(|key| key.namespace.clone())).filter(|name| !name.is_empty()),
            name: key.map(|key| key.name.clone()),
        }
    }
}

impl Change {
    pub fn of(key: &ObjectKey, planned: &Planned) -> Option<Self> {
        let has = |purpose: Purpose| planned.purposes.contains(&purpose);
        let deed = match (&planned.before, &planned.after) {
            (None, None) => return None,
            (None, Some(_)) => Deed::Create,
            (Some(_), None) => Deed::Delete,
            _ if has(Purpose::Retain) => Deed::Retain,
            _ if has(Purpose::Withdraw) && !has(Purpose::Update) => Deed::Withdraw,
            _ => Deed::Change,
        };
        let before = planned.before.as_deref().map_or(json!({}), parsed);
        let after = planned.after.as_deref().map(parsed).map(content);
        Some(Self {
            key: key.clone(),
            pair: planned.pair.clone(),
            deed,
            ownership: planned.ownership,
            fields: after.map_or(Vec::new(), |after| FieldChange::between(&before, &after)),
            was_tried: false,
        })
    }

    /// Only marks would change.
    pub fn is_invisible(&self) -> bool {
        self.deed == Deed::Change && self.fields.is_empty() && self.ownership.is_none()
    }

    /// Equal for changes that differ only by their subject's name.
    pub fn likeness(&self) -> String {
        let text = json!([self.key.name, self.fields]).to_string();
        without_name(&text, &self.pair.subject)
    }
}

impl Preview<'_> {
    /// The failures of all that the preview followed.
    pub fn failures(&self, configs: impl IntoIterator<Item = ConfigId>) -> Vec<Failure> {
        let (model, mut failures) = (&self.snapshot.model, Vec::new());
        for config in BTreeSet::from_iter(configs) {
            for (subject, key, problem) in problems(model, &config) {
                let problem = problem.clone();
                let pair = Pair {
                    config: config.clone(),
                    subject: subject.clone(),
                };
                // Another config may lose a dispute over an object that is to change.
                if self.follows(&pair, key) || key.is_some_and(|key| self.planned.contains_key(key))
                {
                    let key = key.cloned();
                    failures.push(Failure { pair, key, problem });
                }
            }
        }
        failures
    }
}

pub fn group_changes(changes: impl IntoIterator<Item = Change>) -> Vec<ChangeGroup> {
    let mut groups = BTreeMap::new();
    for change in changes {
        let (config, kind) = (change.pair.config.clone(), change.key.kind.clone());
        let likeness = (
            change.deed,
            config,
            kind,
            change.ownership,
            change.likeness(),
        );
        let group = groups.entry(likeness).or_insert_with(|| ChangeGroup {
            action: change.deed,
            config: change.pair.config.clone(),
            ownership: change.ownership,
            fields: change.fields,
            dry_runs: 0,
            objects: Vec::new(),
        });
        group.dry_runs += usize::from(change.was_tried);
        (group.objects).push(Member::new(&change.pair, Some(&change.key)));
    }
    let mut groups: Vec<ChangeGroup> = groups.into_values().collect();
    groups.sort_by_key(|group| (group.action, std::cmp::Reverse(group.objects.len())));
    groups
}

pub fn group_failures(failures: impl IntoIterator<Item = Failure>) -> Vec<FailureGroup> {
    let mut groups = BTreeMap::new();
    for Failure { pair, key, problem } in failures {
        let general = without_name(&problem.message, &pair.subject);
        let kind = key.as_ref().map(|key| key.kind.clone());
        let likeness = (problem.reason, pair.config.clone(), kind, general);
        let group = groups.entry(likeness).or_insert_with(|| FailureGroup {
            config: pair.config.clone(),
            reason: problem.reason.to_string(),
            message: problem.message,
            is_error: !matches!(
                problem.reason,
                Reason::Conflict
                    | Reason::NamespaceMissing
                    | Reason::Terminating
                    | Reason::DeletionDeferred
            ),
            objects: Vec::new(),
        });
        group.objects.push(Member::new(&pair, key.as_ref()));
    }
    groups.into_values().collect()
}
