//! Ownership marks: what nsconfig writes on an object to say who renders it, and on what terms.
//!
//! Each (config, subject) pair that contributes to an object has one annotation and one field
//! manager there. How they are named and signed is in [`crate::seal`].

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;
use std::sync::LazyLock;

use nsconfig_api::{DeletionPolicy, FieldPath};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Digest;
use crate::fields::Steps;
use crate::names::{ConfigId, Kind, Name, Pair};
use crate::policy::Serial;

/// On every marked object, so that watches can be filtered to them.
pub const MANAGED_LABEL: &str = "nsconfig.io/managed";
/// On an object that nsconfig has let go, so that people can list them.
pub const RETAINED_LABEL: &str = "nsconfig.io/retained";
pub const MARK_PREFIX: &str = "nsconfig.io/claim-";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    /// nsconfig made or adopted the object.
    Owner,
    /// The object is someone else's, with fields of ours.
    Merged,
    /// It was owned, and has been let go.
    Retained,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    #[serde(flatten)]
    pub pair: Pair,
    pub role: Role,
    /// As the template states it. Defaults are resolved when the object is released.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// Of what was last applied. It is keyed.
    pub digest: Digest,
    /// It belongs to the first object that it is seen on.
    #[serde(
        default,
        alias = "createdBy",
        skip_serializing_if = "Serial::is_unnamed"
    )]
    pub serial: Serial,
    /// The revision of the config that brought the object to the pair. Later ones leave it as it is. The highest number stands for all above it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<NonZeroU16>,
    /// It was written for another object of this name: restored without the inventory, or put back by someone who kept it.
    #[serde(skip)]
    pub is_copy: bool,
    /// Other subjects of the config have rendered the same. They have no marks of their own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
    /// The object is to hold nothing that no template says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// The object may hold a value from a Secret.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub secret: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    details: Option<Box<Details>>,
}

/// What only some marks need.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Details {
    /// The UID in the object's owner reference to the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_uid: Option<String>,
    /// Of a ResourceConfig's subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_kind: Option<Kind>,
    /// On a Namespace, and on data with a computed name: whom it was made for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenancy: Option<Tenancy>,
    /// On a possible subject: the configs that it descends from.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub lineage: BTreeSet<ConfigId>,
    /// On a merged object: each field that we set, and what it was before.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub originals: Vec<Original>,
    /// Names the originals, where they are too large for an annotation and are in the operator's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored_originals: Option<Digest>,
    /// On a ServiceAccount: the names that we added to each list.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub added: NamesByList,
    /// The names that must be there, whoever put them: in a ServiceAccount's lists, or a Secret's `data`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub required: NamesByList,
    /// What is left to others, so that the object can be judged before its template is rendered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excluded: Vec<FieldPath>,
    /// The config's, unless it is 0. It counts while the config has no render to show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i64>,
    /// It is rendered only while it is absent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_default: bool,
    /// On a merged object: the pair's mark that this one replaced, whose key may still be restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unverified: Option<String>,
    /// A lost key may have signed it, or nobody. It is confirmed only by a render.
    #[serde(skip)]
    pub(crate) is_doubted: bool,
}

pub type NamesByList = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenancy {
    /// No other subject may write to it.
    pub companion: bool,
    pub subject_uid: Name,
    /// The subject's, by which it is known again after a forced sync.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Digest>,
    /// The object's own UID. Where it differs as well as the subject's, both were restored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<Digest>,
    /// Stands in for the UID, which is not known at creation: the latest second in which it can have been created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_by: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Original {
    pub path: Steps,
    pub was: Before,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Before {
    Absent,
    /// The present value stays. A Secret's values are never copied.
    #[serde(rename = "Secret")]
    Unrecorded,
    Value(Value),
}

impl Mark {
    pub fn new(
        pair: Pair,
        role: Role,
        deletion_policy: Option<DeletionPolicy>,
        digest: Digest,
    ) -> Self {
        Self {
            pair,
            role,
            deletion_policy,
            digest,
            serial: Serial::default(),
            revision: None,
            is_copy: false,
            shared: false,
            exact: false,
            secret: false,
            details: None,
        }
    }

    pub fn details(&self) -> &Details {
        static NONE: LazyLock<Details> = LazyLock::new(Details::default);
        self.details.as_deref().unwrap_or(&NONE)
    }

    /// Of a Secret.
    pub(crate) fn generated_keys(&self) -> impl Iterator<Item = &String> {
        self.details().required.get("data").into_iter().flatten()
    }

    pub fn edit_details(&mut self, edit: impl FnOnce(&mut Details)) {
        let mut details = self
            .details
            .take()
            .map(|details| *details)
            .unwrap_or_default();
        edit(&mut details);
        self.details = (details != Details::default()).then(|| Box::new(details));
    }

    /// What the inventory keeps of it: enough to find the object and let it go, and nothing that an edit changes.
    pub fn reminder(&self) -> Self {
        let mut reminder = Self {
            digest: Digest::default(),
            ..self.clone()
        };
        if self.details().is_doubted {
            reminder.edit_details(|details| details.is_doubted = false);
        }
        reminder
    }

    /// Whether an annotation's text is worth reading for a [`Tenancy`].
    pub fn may_name_tenant(text: &str) -> bool {
        text.contains(r#""tenancy":"#)
    }

    /// Whether the object has generated values.
    pub fn generates(&self) -> bool {
        self.generated_keys().next().is_some()
    }
}

/// The annotations that may be marks, by name.
pub fn mark_annotations(object: &Value) -> impl Iterator<Item = (&String, &str)> {
    let annotations = object["metadata"]["annotations"].as_object();
    let annotations = annotations.into_iter().flatten();
    annotations
        .filter(|(name, _)| name.starts_with(MARK_PREFIX))
        .filter_map(|(name, text)| Some((name, text.as_str()?)))
}

/// Takes nsconfig's marks and labels, and all field managers, out of an object.
pub fn remove_marks(object: &mut Value) {
    remove_marks_and(&[MANAGED_LABEL, RETAINED_LABEL], object);
}

/// The same for an object that selectors and templates read. They do see that it is retained.
pub fn hide_marks(object: &mut Value) {
    remove_marks_and(&[MANAGED_LABEL], object);
}

fn remove_marks_and(labels: &[&str], object: &mut Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else {
        return;
    };
    metadata.remove("managedFields");
    let is_ours = |key: &str| labels.contains(&key) || key.starts_with(MARK_PREFIX);
    for map in ["labels", "annotations"] {
        if let Some(Value::Object(entries)) = metadata.get_mut(map) {
            entries.retain(|key, _| !is_ours(key));
            if entries.is_empty() {
                metadata.remove(map);
            }
        }
    }
}
