//! A config's record: what clean-up needs to know once the config itself has gone.
//!
//! It is a ConfigMap in the operator's namespace, and is saved before the first write of each kind.

use std::collections::BTreeMap;

use nsconfig_api::TextMap;
use nsconfig_plan::{ConfigId, Digest, Kind, Name, Outline};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::{Account, Detail, Resource, Selection};
use crate::ledger::Ledger;

const LABEL: &str = "nsconfig.io/record";
const FORMAT: u32 = 1;
const KEY: &str = "record.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    format: u32,
    pub config: ConfigId,
    /// The config's. They tell which installation the record belongs to.
    pub labels: BTreeMap<String, String>,
    pub origin: Origin,
    pub outline: Outline,
    pub account: Option<Account>,
    pub prune_limit: Option<u32>,
    /// The config is suspended, or is being deleted without its dependents.
    pub keeps_objects: bool,
    pub signing_key: String,
    pub kinds: BTreeMap<Kind, Written>,
    pub ledger: Ledger,
}

/// The UIDs that held together when the config was last seen. A config that is missing while the
/// other two are unchanged was deleted; otherwise it went with its CRD, or is not restored yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub config: String,
    pub crd: String,
    /// The operator's own.
    pub namespace: String,
}

/// Where objects of one kind may have been written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Written {
    pub resource: Resource,
    /// Under a cluster-wide watch, which finds them all.
    pub anywhere: bool,
    /// Under the watches of single namespaces, each with a subject that it was for.
    pub namespaces: BTreeMap<Name, Name>,
}

impl Record {
    pub fn new(config: ConfigId) -> Result<Self, getrandom::Error> {
        Ok(Self {
            format: FORMAT,
            config,
            labels: BTreeMap::new(),
            origin: Origin::default(),
            outline: Outline::default(),
            account: None,
            prune_limit: None,
            keeps_objects: false,
            signing_key: format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?),
            kinds: BTreeMap::new(),
            ledger: Ledger::default(),
        })
    }

    pub fn resource() -> Resource {
        Resource::new("v1", "configmaps", true)
    }

    pub fn selection(namespace: &str) -> Selection {
        Selection {
            namespace: Some(namespace.into()),
            label: Some(LABEL),
            ..Selection::all(Self::resource(), Detail::Whole)
        }
    }

    pub fn name_for(config: &ConfigId) -> String {
        let name: String = config.name().replace('.', "-").chars().take(150).collect();
        format!(
            "{}-{name}-{}",
            config.kind().name().to_lowercase(),
            Digest::of(config)
        )
    }

    pub fn read(config_map: &Value) -> Result<Self, String> {
        let record: Self =
            serde_json::from_str(config_map["data"][KEY].as_str().unwrap_or_default())
                .map_err(|error| error.to_string())?;
        match record.format {
            FORMAT if config_map["metadata"]["name"] == Self::name_for(&record.config) => {
                Ok(record)
            }
            FORMAT => Err(format!("it is a copy of the record of {}", record.config)),
            format => Err(format!("its format, {format}, is from a later release")),
        }
    }

    pub fn config_map(&self) -> Value {
        let metadata = json!({"name": Self::name_for(&self.config), "labels": {LABEL: "true"}});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {KEY: json!(self).to_string()}})
    }

    pub fn label_map(&self) -> TextMap {
        TextMap::from_json(&json!(self.labels))
    }

    /// An empty namespace stands for a cluster-wide watch.
    pub fn covers(&self, kind: &Kind, namespace: &str) -> bool {
        self.kinds.get(kind).is_some_and(|written| {
            if namespace.is_empty() {
                written.anywhere
            } else {
                written.namespaces.contains_key(namespace)
            }
        })
    }

    pub fn note(&mut self, kind: &Kind, resource: &Resource, namespace: &str, subject: &Name) {
        let written = self.kinds.entry(kind.clone()).or_insert_with(|| Written {
            resource: resource.clone(),
            anywhere: false,
            namespaces: BTreeMap::new(),
        });
        if namespace.is_empty() {
            written.anywhere = true;
        } else {
            written
                .namespaces
                .entry(namespace.into())
                .or_insert_with(|| subject.clone());
        }
    }

    pub fn narrow_to(&mut self, other: &Self) {
        for (kind, written) in &mut self.kinds {
            written.anywhere &= other.covers(kind, "");
            written
                .namespaces
                .retain(|namespace, _| other.covers(kind, namespace));
        }
    }

    /// Takes over what only the stored record can know.
    pub fn inherit(&mut self, stored: &Self) {
        if self.prune_limit == stored.prune_limit {
            self.ledger = stored.ledger.clone();
        }
        (self.origin, self.signing_key) = (stored.origin.clone(), stored.signing_key.clone());
        for (kind, theirs) in &stored.kinds {
            let ours = self
                .kinds
                .entry(kind.clone())
                .or_insert_with(|| theirs.clone());
            ours.anywhere |= theirs.anywhere;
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
        let metadata = json!({"name": "namespaceconfig-team-quotas-ddf623a1516dde23", "labels": {LABEL: "true"}});
        let stored = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"record.json": STORED}});
        assert_eq!(Record::read(&stored).unwrap().config_map(), stored);
    }

    #[test]
    fn a_copy_of_a_record_is_not_one() {
        let copy = json!({"metadata": {"name": "backup"}, "data": {"record.json": STORED}});
        assert!(Record::read(&copy).unwrap_err().contains("a copy"));
    }
}
