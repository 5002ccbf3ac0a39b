//! What is known of a live object from its metadata alone.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fieldset::{FieldSet, Path, field};
use crate::mark::{self, MANAGER_PREFIX};
use crate::{Digest, MANAGED_LABEL, Mark, Name, ObjectKey, Pair, Role};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: Name,
    pub namespace: Name,
    pub uid: String,
    pub resource_version: String,
    pub deletion_timestamp: Option<String>,
    pub annotations: BTreeMap<String, String>,
    pub managed_fields: Vec<ManagedFields>,
}

impl Metadata {
    pub fn of(object: &Value) -> Self {
        Self::deserialize(&object["metadata"]).unwrap_or_default()
    }

    /// Zero where the server's versions are not numbers.
    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }

    /// All that the managers of `pair` hold.
    pub(crate) fn fields_of(&self, key: &ObjectKey, pair: &Pair) -> FieldSet {
        let name = mark::manager(key, pair, Role::Owner);
        FieldSet::union(
            self.managed_fields
                .iter()
                .filter(|entry| entry.is(&name))
                .map(|entry| &entry.fields),
        )
    }

    /// Whoever else wrote last. A manager that only removed fields leaves no trace.
    pub fn last_editor(&self) -> Option<&str> {
        let others = self
            .managed_fields
            .iter()
            .filter(|entry| !entry.manager.starts_with("nsconfig") && !entry.is_status());
        let latest = others.max_by_key(|entry| &entry.time)?;
        let ours = self
            .managed_fields
            .iter()
            .filter(|entry| entry.is_ours())
            .map(|entry| &entry.time)
            .max();
        ours.is_none_or(|ours| latest.time >= *ours)
            .then_some(&latest.manager)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ManagedFields {
    pub manager: String,
    pub operation: Name,
    pub api_version: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Name>,
    pub fields_type: Name,
    #[serde(rename = "fieldsV1")]
    pub(crate) fields: FieldSet,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<Name>,
}

impl ManagedFields {
    /// Whether this is the manager named `owner`, in either role.
    pub(crate) fn is(&self, owner: &str) -> bool {
        self.manager.starts_with(owner)
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.manager.starts_with(MANAGER_PREFIX)
    }

    pub(crate) fn is_apply(&self) -> bool {
        self.operation == "Apply"
    }

    pub(crate) fn is_status(&self) -> bool {
        self.subresource.as_deref() == Some("status")
    }
}

/// A mark, and the fields that its manager holds apart from the mark itself.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Holding {
    pub mark: Mark,
    pub fields: Arc<FieldSet>,
    /// The annotation and the label are there, as we wrote them.
    pub intact: bool,
}

/// A digest of a live object: enough to notice drift, and small enough to keep for every object.
#[derive(Clone, Debug)]
pub struct Observed {
    pub uid: Digest,
    /// Zero where the server's versions are not numbers.
    pub version: u64,
    pub terminating: bool,
    pub(crate) holdings: Box<[Holding]>,
    /// What only others hold, outside metadata and status.
    pub(crate) foreign: Option<Arc<FieldSet>>,
    /// An Update manager shares fields with us, so dropping them from an apply would not remove them.
    pub(crate) overlapped: bool,
}

pub fn mark_paths(key: &ObjectKey, pair: &Pair) -> [Path; 2] {
    [
        vec![
            field("metadata"),
            field("annotations"),
            field(&mark::annotation(key, pair)),
        ],
        vec![field("metadata"), field("labels"), field(MANAGED_LABEL)],
    ]
}

impl Observed {
    /// `remembered` are the marks last known on the object with `remembered_uid`. They stand in for
    /// any that someone else has since stripped or edited.
    pub fn read<'a>(
        key: &ObjectKey,
        metadata: &Metadata,
        remembered_uid: Digest,
        remembered: impl Iterator<Item = &'a Mark>,
    ) -> Self {
        let uid = Digest::of(&metadata.uid);
        let written = metadata
            .annotations
            .iter()
            .filter_map(|(name, value)| Mark::read(key, name, value));
        let mut holdings: Vec<Holding> = Vec::new();
        let mut trusted: Vec<Pair> = Vec::new();
        let hold = |mark: Mark, is_written: bool| {
            let mut fields = metadata.fields_of(key, &mark.pair);
            let [annotation, label] = mark_paths(key, &mark.pair).map(|path| fields.remove(&path));
            (
                Holding {
                    mark,
                    fields: Arc::new(fields),
                    intact: is_written && annotation && label,
                },
                annotation,
            )
        };
        for mark in written {
            let (holding, is_as_written) = hold(mark, true);
            trusted.extend(is_as_written.then(|| holding.mark.pair.clone()));
            holdings.push(holding);
        }
        for mark in remembered.filter(|mark| {
            uid == remembered_uid && mark.role != Role::Retained && !trusted.contains(&mark.pair)
        }) {
            holdings.retain(|holding| holding.mark.pair != mark.pair);
            holdings.push(hold(mark.clone(), false).0);
        }
        for holding in holdings
            .iter_mut()
            .filter(|holding| !holding.intact && holding.mark.role != Role::Retained)
        {
            holding.mark.role =
                role_by_manager(key, metadata, &holding.mark.pair).unwrap_or(holding.mark.role);
        }
        holdings.sort_by(|a, b| a.mark.pair.cmp(&b.mark.pair));

        let ours = FieldSet::union(
            holdings
                .iter()
                .filter(|holding| holding.mark.role != Role::Retained)
                .map(|holding| &*holding.fields),
        );
        let others = || {
            metadata
                .managed_fields
                .iter()
                .filter(|entry| !entry.is_ours() && !entry.is_status())
        };
        let mut foreign = FieldSet::union(others().map(|entry| &entry.fields)).minus(&ours);
        foreign.remove(&[field("metadata")]);
        foreign.remove(&[field("status")]);
        Self {
            uid,
            version: metadata.version(),
            terminating: metadata.deletion_timestamp.is_some(),
            holdings: holdings.into(),
            foreign: (!foreign.is_empty()).then(|| Arc::new(foreign)),
            overlapped: others().any(|entry| !entry.is_apply() && entry.fields.overlaps(&ours)),
        }
    }

    pub(crate) fn unmarked(uid: &str) -> Self {
        Self {
            uid: Digest::of(&uid),
            version: 0,
            terminating: false,
            holdings: Box::default(),
            foreign: None,
            overlapped: false,
        }
    }

    /// Whether the two call for the same steps.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (self.uid, self.terminating, &self.holdings, &self.foreign)
            == (
                other.uid,
                other.terminating,
                &other.holdings,
                &other.foreign,
            )
    }

    pub fn marks(&self) -> impl Iterator<Item = &Mark> + Clone {
        self.holdings.iter().map(|holding| &holding.mark)
    }

    pub fn mark(&self, pair: &Pair) -> Option<&Mark> {
        self.holding(pair).map(|holding| &holding.mark)
    }

    pub(crate) fn holding(&self, pair: &Pair) -> Option<&Holding> {
        self.holdings
            .iter()
            .find(|holding| holding.mark.pair == *pair)
    }

    /// Makes equal field sets one allocation. Objects from one template nearly always have equal sets.
    pub(crate) fn share_fields(&mut self, pool: &mut HashSet<Arc<FieldSet>>) {
        for fields in self
            .holdings
            .iter_mut()
            .map(|holding| &mut holding.fields)
            .chain(&mut self.foreign)
        {
            match pool.get(fields) {
                Some(shared) => *fields = shared.clone(),
                None => drop(pool.insert(fields.clone())),
            }
        }
    }
}

/// The role that the name of the pair's field manager shows, where it has one.
pub fn role_by_manager(key: &ObjectKey, metadata: &Metadata, pair: &Pair) -> Option<Role> {
    [Role::Owner, Role::Merged].into_iter().find(|role| {
        let name = mark::manager(key, pair, *role);
        metadata
            .managed_fields
            .iter()
            .any(|entry| entry.manager == name)
    })
}
