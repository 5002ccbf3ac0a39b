//! The parts of an object's metadata that decisions rest on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fields::FieldSet;
use crate::names::Name;

/// Holds the values that nsconfig put back or left behind. They are no longer ours.
pub const RELEASED_MANAGER: &str = "nsconfig-released";
/// Holds the defaults that the server set again when nsconfig took fields away. They are nobody's.
pub const RESET_MANAGER: &str = "nsconfig-reset";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: Name,
    pub namespace: Name,
    pub uid: String,
    pub resource_version: String,
    pub creation_timestamp: Option<Name>,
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

    /// In Unix seconds.
    pub(crate) fn created(&self) -> Option<i64> {
        let time: jiff::Timestamp = self.creation_timestamp.as_ref()?.parse().ok()?;
        Some(time.as_second())
    }

    /// What anyone holds by a server-side apply.
    pub fn applied_fields(&self) -> FieldSet {
        self.fields_of(|entry| entry.is_apply() && !entry.is_status())
    }

    /// All that the chosen managers hold.
    pub(crate) fn fields_of(&self, is_chosen: impl Fn(&ManagedFields) -> bool) -> FieldSet {
        let entries = self.managed_fields.iter().filter(|entry| is_chosen(entry));
        FieldSet::union(entries.map(|entry| &entry.fields))
    }

    /// Whoever else wrote last, by the name that they gave. One that only removed fields leaves no trace.
    pub fn last_editor(&self) -> Option<&str> {
        let is_ours = |entry: &&ManagedFields| {
            (entry.is_apply() && entry.manager.starts_with("nsconfig/"))
                || [RELEASED_MANAGER, RESET_MANAGER].contains(&entry.manager.as_str())
        };
        let entries = || {
            self.managed_fields
                .iter()
                .filter(|entry| !entry.is_status())
        };
        let others = entries().filter(|entry| !is_ours(entry));
        let latest = others.max_by_key(|entry| &entry.time)?;
        let mut ours = entries().filter(is_ours);
        ours.all(|entry| latest.time >= entry.time)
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
    pub(crate) fn is_apply(&self) -> bool {
        self.operation == "Apply"
    }

    pub(crate) fn is_status(&self) -> bool {
        self.subresource.as_deref() == Some("status")
    }
}
