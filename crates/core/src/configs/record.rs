//! A config's record: what clean-up needs to know once the config itself has gone.
//!
//! It is a ConfigMap in the operator's namespace, and is saved before the first write of each kind.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nsconfig_api::TextMap;
use nsconfig_object::{Account, ConfigId, Digest, Kind, Name};
use nsconfig_protocol::Resource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::{Config, Outline, SubjectType};
use crate::store::{Address, Shelf};

const FORMAT: u32 = 2;
const KEY: &str = "record.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    format: u32,
    pub config: ConfigId,
    /// The config's. They tell which installation the record belongs to.
    pub labels: BTreeMap<String, String>,
    pub origin: RecordOrigin,
    pub outline: Outline,
    pub account: Option<Account>,
    pub prune_limit: Option<u32>,
    /// The config is suspended, or is being deleted without its dependents.
    pub keeps_objects: bool,
    pub kinds: BTreeMap<Kind, WrittenKind>,
    #[serde(rename = "ledger")]
    pub spending: Spending,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_grace: Option<Duration>,
    /// The config's deletion gets the longer grace period.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_many_subjects: bool,
    /// A watch showed the config's deletion, so `keeps_objects` is its last word.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_deleted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// The subjects under `suspendFor`, whose objects outlast the config.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub suspended: BTreeSet<Name>,
    /// Of the names of the subjects in its aggregate, which a restart would otherwise drop with no grace period.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub members: BTreeSet<Digest>,
    /// The conditions that subjects may have from this config.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub conditions: BTreeSet<WrittenCondition>,
}

/// A `subjectCondition`, and the subjects that it is written to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WrittenCondition {
    pub subjects: SubjectType,
    pub r#type: Name,
}

impl WrittenCondition {
    pub fn of(config: &Config) -> Option<Self> {
        Some(Self {
            subjects: config.subjects.clone(),
            r#type: config.spec.subject_condition.as_deref()?.into(),
        })
    }
}

/// What the config has used of its budget for deletions, so that a restart resets nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spending {
    /// Unix times, each with how many deletions were allowed then under a `pruneLimit`.
    pub deletions: Vec<(i64, usize)>,
    /// The same for subjects that lost their objects, under the default budget.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<(i64, usize)>,
    /// Waiting out the window does not release what is held.
    pub is_held: bool,
}

/// Deletions that wait for approval, for `nsconfig status` and `nsconfig approve` to read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// Approves exactly these deletions.
    pub token: String,
    pub count: usize,
    /// The first of the objects.
    pub sample: Vec<String>,
    pub cause: HoldCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HoldCause {
    PruneLimit(u32),
    /// Most of the config's subjects would lose their objects.
    DefaultBudget,
    /// The config is gone, and how it was deleted cannot be learnt.
    UnknownManner,
    /// A successor is refused, or a failing config may render the objects.
    Deferred,
}

/// What follows "held".
impl std::fmt::Display for HoldCause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::PruneLimit(limit) => write!(f, "by pruneLimit {limit}"),
            Self::DefaultBudget => {
                f.write_str("because most of the config's subjects would lose their objects")
            }
            Self::UnknownManner => {
                f.write_str("because it cannot be learnt how the config was deleted")
            }
            Self::Deferred => f.write_str("for the causes that the config's status gives"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
    #[error("it is a copy of the record of {0}")]
    Copy(ConfigId),
    #[error("its format, {0}, is from a later release")]
    Later(u32),
}

/// The UIDs that held together when the config was last seen. A config that is missing while the
/// other two are unchanged was deleted; otherwise it went with its CRD, or is not restored yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecordOrigin {
    pub config: String,
    pub crd: String,
    /// The operator's own.
    pub namespace: String,
    /// A resource version of the config, from which a watch can replay what became of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
}

/// Where objects of one kind may have been written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WrittenKind {
    pub resource: Resource,
    /// Under a cluster-wide watch, which finds them all.
    pub anywhere: bool,
    /// Under the watches of single namespaces, each with a subject that it was for.
    pub namespaces: BTreeMap<Name, Name>,
    /// Some are retained. They are watched to be counted, for as long as that is allowed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_retained: bool,
}

impl Record {
    pub fn new(config: ConfigId) -> Self {
        Self {
            format: FORMAT,
            config,
            labels: BTreeMap::new(),
            origin: RecordOrigin::default(),
            outline: Outline::default(),
            account: None,
            prune_limit: None,
            keeps_objects: false,
            kinds: BTreeMap::new(),
            spending: Spending::default(),
            deletion_grace: None,
            has_many_subjects: false,
            was_deleted: false,
            hold: None,
            suspended: BTreeSet::new(),
            members: BTreeSet::new(),
            conditions: BTreeSet::new(),
        }
    }

    /// Whether anything may have been written that is to go with the config.
    pub fn has_traces(&self) -> bool {
        !self.kinds.is_empty() || !self.conditions.is_empty()
    }

    pub fn name_for(config: &ConfigId) -> String {
        let name: String = config.name().replace('.', "-").chars().take(150).collect();
        format!(
            "{}-{name}-{}",
            config.kind().name().to_lowercase(),
            Digest::of(config)
        )
    }

    pub fn address(config: &ConfigId) -> Address {
        Shelf::Records.address(Self::name_for(config))
    }

    pub fn read(config_map: &Value) -> Result<Self, RecordError> {
        let text = config_map["data"][KEY].as_str().unwrap_or_default();
        let record: Self = serde_json::from_str(text)?;
        match record.format {
            1..=FORMAT if config_map["metadata"]["name"] == Self::name_for(&record.config) => {
                Ok(record)
            }
            1..=FORMAT => Err(RecordError::Copy(record.config)),
            format => Err(RecordError::Later(format)),
        }
    }

    pub fn config_map(&self) -> Value {
        let mut record = json!(self);
        record["format"] = FORMAT.into();

        Self::address(&self.config).holding("data", json!({KEY: record.to_string()}))
    }

    pub fn label_map(&self) -> TextMap {
        TextMap::from_json(&json!(self.labels))
    }

    /// No namespace stands for a cluster-wide watch.
    pub fn includes(&self, kind: &Kind, namespace: Option<&Name>) -> bool {
        self.kinds.get(kind).is_some_and(|written| match namespace {
            None => written.anywhere,
            Some(namespace) => written.namespaces.contains_key(namespace),
        })
    }

    pub fn include(
        &mut self,
        kind: &Kind,
        resource: &Resource,
        namespace: Option<&Name>,
        subject: &Name,
    ) {
        let written = self
            .kinds
            .entry(kind.clone())
            .or_insert_with(|| WrittenKind {
                resource: resource.clone(),
                anywhere: false,
                has_retained: false,
                namespaces: BTreeMap::new(),
            });
        match namespace {
            None => written.anywhere = true,
            Some(namespace) => {
                let entry = written.namespaces.entry(namespace.clone());
                entry.or_insert_with(|| subject.clone());
            }
        }
    }

    pub fn narrow_to(&mut self, other: &Self) {
        for (kind, written) in &mut self.kinds {
            written.anywhere &= other.includes(kind, None);
            let namespaces = &mut written.namespaces;
            namespaces.retain(|namespace, _| other.includes(kind, Some(namespace)));
        }
    }

    pub fn is_held_by_default_budget(&self) -> bool {
        let cause = self.hold.as_ref().map(|hold| hold.cause);
        cause == Some(HoldCause::DefaultBudget)
    }

    /// Takes over what only the stored record can know.
    pub fn inherit(&mut self, stored: &Self) {
        if self.prune_limit == stored.prune_limit {
            self.spending = stored.spending.clone();
        }
        if self.account == stored.account {
            self.members = stored.members.clone();
        }
        self.origin = stored.origin.clone();
        self.has_many_subjects |= stored.has_many_subjects;
        self.hold = stored.hold.clone();
        self.conditions.extend(stored.conditions.iter().cloned());
        for (kind, theirs) in &stored.kinds {
            let ours = self
                .kinds
                .entry(kind.clone())
                .or_insert_with(|| theirs.clone());
            ours.anywhere |= theirs.anywhere;
            ours.has_retained |= theirs.has_retained;
            ours.namespaces.extend(theirs.namespaces.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = r#"{"account":{"name":"a","namespace":"n"},"config":"NamespaceConfig/team.quotas","format":1,"keepsObjects":true,"kinds":{"Role.rbac.authorization.k8s.io":{"anywhere":true,"namespaces":{"shop-argo":"shop"},"resource":{"apiVersion":"rbac.authorization.k8s.io/v1","namespaced":true,"plural":"roles"}}},"labels":{"a":"b"},"ledger":{"deletions":[[1790000000,3]],"isHeld":true},"origin":{"config":"1","crd":"2","namespace":"3"},"outline":[[{"kinds":["Role"],"names":["<subject>-*"]},"Retain"]],"pruneLimit":5,"signingKey":"k"}"#;

    #[test]
    fn format_1_opens_whole() {
        let metadata = json!({"name": "namespaceconfig-team-quotas-ddf623a1516dde23", "labels": {"nsconfig.io/record": "true"}});
        let stored = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"record.json": STORED}});
        let mut expected = stored.clone();
        // Its key signed only what the installation's key now signs.
        expected["data"]["record.json"] = STORED
            .replace(r#","signingKey":"k""#, "")
            .replace(r#""format":1"#, r#""format":2"#)
            .into();
        assert_eq!(Record::read(&stored).unwrap().config_map(), expected);
        assert_eq!(Record::read(&expected).unwrap().config_map(), expected);
    }

    #[test]
    fn a_copy_of_a_record_is_not_one() {
        let copy = json!({"metadata": {"name": "backup"}, "data": {"record.json": STORED}});
        assert!(matches!(Record::read(&copy), Err(RecordError::Copy(_))));
    }
}
