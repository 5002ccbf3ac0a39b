//! A preview's changes and failures, grouped so that what differs only by its subject is told once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use nsconfig_core::facts::View;
use nsconfig_core::router::problems;
use nsconfig_object::{
    ConfigId, FieldChange, Mark, Name, ObjectKey, Pair, Problem, Purpose, Reason, content,
    without_name,
};
use nsconfig_renderer::Document;
use serde::Serialize;
use serde_json::{Value, json};

use crate::preview::{Ownership, Planned, Preview};
use crate::stages::{Stage, Wave};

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

pub struct Change {
    pub key: ObjectKey,
    pub pair: Pair,
    pub deed: Deed,
    pub ownership: Option<Ownership>,
    pub fields: Vec<FieldChange>,
    pub was_tried: bool,
    pub is_suspended: bool,
    /// The templates whose objects must be healthy first.
    pub after: Vec<String>,
    /// The one that it waits for.
    pub wave: Option<Wave>,
}

pub struct PairFailure {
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave: Option<usize>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeGroup {
    pub action: Deed,
    pub config: ConfigId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ownership: Option<Ownership>,
    /// The config whose waves it waits for, where that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waves_of: Option<ConfigId>,
    /// It waits until the objects of these templates are healthy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// It waits until its config is resumed for these subjects.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    /// An earlier group changes the same fields of the same kind for the same config.
    #[serde(skip)]
    pub is_repeat: bool,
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
    /// An earlier group has the same config and reason.
    #[serde(skip)]
    pub is_repeat: bool,
    pub objects: Vec<Member>,
}

impl Member {
    pub(super) fn new(view: View, pair: &Pair, key: Option<&ObjectKey>) -> Self {
        Self {
            subject: view.shown_name(&pair.config, &pair.subject).into(),
            kind: key.map(|key| key.kind.name().into()),
            namespace: (key.map(|key| key.namespace.clone())).filter(|name| !name.is_empty()),
            name: key.map(|key| key.name.clone()),
            wave: None,
        }
    }
}

/// No server changes it in place, which needs no dry run to tell.
fn role_of(binding: &Document) -> [Value; 2] {
    let mut binding = binding.to_value();
    ["kind", "name"].map(|field| binding["roleRef"][field].take())
}

fn comes_after(view: View, key: &ObjectKey, pair: &Pair) -> Option<Vec<String>> {
    let template = view.desired.claims().get(key, pair)?.terms.template?;
    let templates = &view.revision_of(pair)?.spec.templates;
    Some(templates.get(usize::from(template))?.after.clone())
}

impl Change {
    /// All of the plan as one change, in no wave.
    pub fn of(key: &ObjectKey, planned: &Planned, view: View) -> Option<Self> {
        let whole = Stage {
            wave: None,
            pair: planned.pair.clone(),
            after: planned.after.clone(),
            purposes: planned.purposes.clone(),
            ownership: planned.ownership,
        };
        Self::in_stage(key, planned.before.as_ref(), &whole, view)
    }

    /// The plan's changes in the order in which they come, with Secrets hidden.
    pub fn in_stages(key: &ObjectKey, planned: &Planned, view: View) -> Vec<Self> {
        let befores = [&planned.before]
            .into_iter()
            .chain(planned.stages.iter().map(|it| &it.after));
        let changes = befores
            .zip(&planned.stages)
            .filter_map(|(before, stage)| Self::in_stage(key, before.as_ref(), stage, view));
        let mut changes = Vec::from_iter(changes.filter(|change| !change.is_invisible()));
        let is_secret = planned.is_secret || planned.was_secret;
        for field in changes.iter_mut().flat_map(|change| &mut change.fields) {
            field.hide(is_secret, is_secret);
        }
        changes
    }

    fn in_stage(
        key: &ObjectKey,
        before: Option<&Document>,
        stage: &Stage,
        view: View,
    ) -> Option<Self> {
        let has = |purpose: Purpose| stage.purposes.contains(&purpose);
        let deed = match (before, &stage.after) {
            (None, None) => return None,
            (None, Some(_)) => Deed::Create,
            (Some(_), None) => Deed::Delete,
            (Some(before), Some(after))
                if key.kind.is_binding() && role_of(before) != role_of(after) =>
            {
                Deed::Recreate
            }
            _ if has(Purpose::Recreate) => Deed::Recreate,
            _ if has(Purpose::Retain) && !view.observed.marks(key).any(Mark::is_owners) => {
                Deed::Retain
            }
            _ if (has(Purpose::Withdraw) || has(Purpose::Retain)) && !has(Purpose::Update) => {
                Deed::Withdraw
            }
            _ => Deed::Change,
        };
        let [before, after] =
            [before, stage.after.as_ref()].map(|it| Some(content(it?.to_value())));
        let before = before.unwrap_or(json!({}));
        Some(Self {
            key: key.clone(),
            pair: stage.pair.clone(),
            deed,
            ownership: stage.ownership,
            fields: after.map_or(Vec::new(), |after| {
                FieldChange::foreseen(&key.kind, &before, &after)
            }),
            was_tried: false,
            is_suspended: view.stated_suspension(&stage.pair).is_some(),
            wave: stage.wave.clone(),
            after: comes_after(view, key, &stage.pair).unwrap_or_default(),
        })
    }

    /// Only marks would change.
    pub fn is_invisible(&self) -> bool {
        self.deed == Deed::Change && self.fields.is_empty() && self.ownership.is_none()
    }

    /// The fields that it touches, whatever the subject.
    pub fn paths(&self) -> String {
        let paths: String = self
            .fields
            .iter()
            .map(|field| field.path.as_str())
            .collect();
        without_name(&paths, &self.pair.subject)
    }

    /// Deletions first, then who may do what, then the rest.
    fn gravity(&self) -> (u8, Deed) {
        let rank = match self.deed {
            Deed::Delete | Deed::Recreate => 0,
            _ if self.key.kind.is_rbac() => 1,
            _ => 2,
        };
        (rank, self.deed)
    }

    /// Equal for changes that differ only by their subject's name.
    pub fn likeness(&self) -> String {
        let text = json!([self.key.name, self.fields]).to_string();
        without_name(&text, &self.pair.subject)
    }
}

impl Preview<'_> {
    /// The failures of all that the preview followed.
    pub fn failures(&self, configs: impl IntoIterator<Item = ConfigId>) -> Vec<PairFailure> {
        let (router, mut failures) = (&self.snapshot.router, Vec::new());
        for config in BTreeSet::from_iter(configs) {
            for (subject, key, problem) in problems(router, &config) {
                let problem = problem.clone();
                let pair = Pair::new(config.clone(), subject.clone());
                if self.is_too_early(&pair, &problem) {
                    continue;
                }
                // Another config may lose a dispute over an object that is to change.
                if self.follows(&pair, key) || key.is_some_and(|key| self.planned.contains_key(key))
                {
                    let key = key.cloned();
                    failures.push(PairFailure { pair, key, problem });
                }
            }
        }
        failures
    }
}

/// Each shape of change comes once, the gravest first, before any comes again. Among the repeats,
/// those for an object of another name come first, since they are likely from another template.
pub fn group_changes(view: View, changes: impl IntoIterator<Item = Change>) -> Vec<ChangeGroup> {
    let mut alike = BTreeMap::<_, Vec<Change>>::new();
    let mut times_named = HashMap::<ObjectKey, usize>::new();
    for change in changes {
        // No group names an object twice.
        let times = times_named.entry(change.key.clone()).or_default();
        *times += 1;
        let shape = (
            change.gravity(),
            change.pair.config.clone(),
            change.key.kind.clone(),
            change.paths(),
        );
        let name = without_name(&change.key.name, &change.pair.subject);
        // What comes at once is told apart from what waits.
        let waves_of = change.wave.as_ref().map(|wave| wave.config.clone());
        let details = (
            change.ownership,
            change.is_suspended,
            waves_of,
            *times,
            change.likeness(),
        );
        alike
            .entry((shape, name, details))
            .or_default()
            .push(change);
    }
    let mut alike = Vec::from_iter(alike);
    alike.sort_by_key(|(((gravity, ..), ..), changes)| {
        (
            *gravity,
            changes[0].wave.is_some(),
            std::cmp::Reverse(changes.len()),
        )
    });
    let mut shapes = BTreeSet::new();
    let mut names = BTreeSet::new();
    let mut groups = Vec::new();
    for ((shape, name, _), mut changes) in alike {
        let is_repeat = !shapes.insert(shape.clone());
        let repeats_name = !names.insert((shape, name));
        let member = |change: &Change| Member {
            wave: change.wave.as_ref().map(|wave| wave.number),
            ..Member::new(view, &change.pair, Some(&change.key))
        };
        let objects = changes.iter().map(member).collect();
        let dry_runs = changes.iter().filter(|change| change.was_tried).count();
        let first = changes.swap_remove(0);
        let group = ChangeGroup {
            action: first.deed,
            config: first.pair.config.clone(),
            ownership: first.ownership,
            waves_of: first
                .wave
                .map(|it| it.config)
                .filter(|id| *id != first.pair.config),
            after: first.after,
            suspended: first.is_suspended,
            is_repeat,
            fields: first.fields,
            dry_runs,
            objects,
        };
        groups.push((repeats_name, group));
    }
    groups.sort_by_key(|(repeats_name, group)| (group.is_repeat, *repeats_name));
    groups.into_iter().map(|(_, group)| group).collect()
}

pub fn group_failures(
    view: View,
    failures: impl IntoIterator<Item = PairFailure>,
) -> Vec<FailureGroup> {
    let mut groups = BTreeMap::new();
    for PairFailure { pair, key, problem } in failures {
        let general = without_name(&problem.message, &pair.subject);
        let kind = key.as_ref().map(|key| Name::new(key.kind.name()));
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
            is_repeat: false,
            objects: Vec::new(),
        });
        group.objects.push(Member::new(view, &pair, key.as_ref()));
    }
    let mut groups = Vec::from_iter(groups.into_values());
    let mut causes = BTreeSet::new();
    for group in &mut groups {
        group.is_repeat = !causes.insert((group.config.clone(), group.reason.clone()));
    }
    groups.sort_by_key(|group| group.is_repeat);
    groups
}
