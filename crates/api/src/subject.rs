//! An object that a config selects.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::ConfigKind;

/// Every namespace has it.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub fn is_system_namespace(name: &str) -> bool {
    ["default", "openshift"].contains(&name)
        || name.starts_with("kube-")
        || name.starts_with("openshift-")
}

/// Where a UUID tells its version. A server makes those of version 4, and 8 is for anyone's own use.
const UID_VERSION: usize = 14;

/// A UID for an object that no server has stored. No server gives one like it.
pub fn stand_in_uid(digest: u128) -> String {
    let hex = format!("{digest:032x}");
    format!(
        "{}-{}-8{}-8{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[13..16],
        &hex[17..20],
        &hex[20..]
    )
}

/// Labels or annotations. A sorted slice, since the operator holds two for every namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextMap(Arc<[(SmolStr, SmolStr)]>);

impl TextMap {
    /// Reads a JSON object of strings. As in the API server, a null value is empty text.
    pub fn from_json(map: &Value) -> Self {
        let Some(entries) = map.as_object() else {
            return Self::default();
        };
        Self(
            entries
                .iter()
                .map(|(key, value)| {
                    let key = match key.as_str() {
                        NAME_LABEL => SmolStr::new_static(NAME_LABEL),
                        other => other.into(),
                    };
                    (key, value.as_str().unwrap_or_default().into())
                })
                .collect(),
        )
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self
            .0
            .binary_search_by(|(candidate, _)| (**candidate).cmp(key))
            .ok()?;
        Some(&self.0[index].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// An OpenShift Identity, as far as a UserConfig selects on it.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub provider_name: String,
    pub extra: TextMap,
    pub user_name: String,
    pub user_uid: String,
}

impl Identity {
    pub fn from_json(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self {
            provider_name: text(&object["providerName"]),
            extra: TextMap::from_json(&object["extra"]),
            user_name: text(&object["user"]["name"]),
            user_uid: text(&object["user"]["uid"]),
        }
    }

    /// A user that was deleted and made again is someone else, so UIDs must agree where both are known.
    pub fn belongs_to(&self, user: &Subject) -> bool {
        self.user_name == *user.name
            && (self.user_uid.is_empty() || user.uid.is_empty() || self.user_uid == *user.uid)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub kind: ConfigKind,
    pub name: Box<str>,
    /// `None` for a cluster-scoped subject. To a ResourceConfig, a Namespace is in itself.
    pub namespace: Option<Box<str>>,
    /// The object's own kind, where `kind` does not tell it.
    object_kind: Option<Box<str>>,
    pub uid: Box<str>,
    pub labels: TextMap,
    pub annotations: TextMap,
    pub terminating: bool,
    /// A template has written a value from a Secret into it.
    pub holds_secret: bool,
    /// All of a config's values, where `valuesFor` changes them for this subject.
    pub values: Option<Arc<Value>>,
    /// The object as text, which is a fraction of the size of a parsed tree. It repeats the fields
    /// above only for a ResourceConfig: other templates seldom need more than those.
    rest: Arc<str>,
}

impl Subject {
    /// The keys whose values change when a controller updates a subject's status.
    pub const STATUS_KEYS: &[&str] = &["status", "resourceVersion", "managedFields"];

    pub fn new(kind: ConfigKind, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let is_resource = kind == ConfigKind::Resource;
        let is_namespace = object["kind"] == "Namespace" && object["apiVersion"] == "v1";
        let namespace = &metadata[if is_namespace { "name" } else { "namespace" }];
        let mut subject = Self {
            kind,
            object_kind: object["kind"]
                .as_str()
                .filter(|_| is_resource)
                .map(Box::from),
            name: metadata["name"].as_str().unwrap_or_default().into(),
            namespace: namespace
                .as_str()
                .filter(|name| is_resource && !name.is_empty())
                .map(Box::from),
            uid: metadata["uid"].as_str().unwrap_or_default().into(),
            labels: TextMap::from_json(&metadata["labels"]),
            annotations: TextMap::from_json(&metadata["annotations"]),
            terminating: !metadata["deletionTimestamp"].is_null()
                || ((is_namespace || !is_resource) && object["status"]["phase"] == "Terminating"),
            holds_secret: false,
            values: None,
            rest: Arc::default(),
        };
        let mut rest = Cow::Borrowed(object);
        for (name, value) in subject.metadata_held_apart() {
            if metadata[name] == value {
                rest.to_mut()["metadata"]
                    .as_object_mut()
                    .map(|it| it.remove(name));
            }
        }
        subject.rest = rest.to_string().into();
        subject
    }

    /// The fields that `rest` lacks, unless the object has them in another form.
    fn metadata_held_apart(&self) -> Vec<(&'static str, Value)> {
        if self.kind == ConfigKind::Resource {
            return Vec::new();
        }
        let texts = [("name", &self.name), ("uid", &self.uid)].into_iter();
        let texts = texts.filter(|(_, text)| !text.is_empty());
        let maps = [("labels", &self.labels), ("annotations", &self.annotations)].into_iter();
        let maps = maps.filter(|(_, map)| !map.is_empty());
        texts
            .map(|(name, text)| (name, Value::from(&**text)))
            .chain(maps.map(|(name, map)| (name, map.iter().collect())))
            .collect()
    }

    /// The subject of a bundle whose namespace does not exist yet.
    pub fn absent_namespace(name: &str) -> Self {
        let metadata = json!({"name": name, "labels": {NAME_LABEL: name}});
        Self::new(
            ConfigKind::Namespace,
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}),
        )
    }

    /// Only what selectors read, in little memory.
    pub fn abridged(&self) -> Self {
        // It repeats the whole object.
        const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
        let annotations = self
            .annotations
            .0
            .iter()
            .map(|(key, value)| match key.as_str() {
                LAST_APPLIED => (key.clone(), SmolStr::default()),
                _ => (key.clone(), value.clone()),
            });
        Self {
            annotations: TextMap(annotations.collect()),
            rest: Arc::default(),
            ..self.clone()
        }
    }

    /// Whether an update of the status, and nothing else, lies between the two.
    pub fn differs_only_in_status(&self, other: &Self) -> bool {
        let stable = |subject: &Self| {
            let mut object: Value = serde_json::from_str(&subject.rest).unwrap_or_default();
            for place in ["", "/metadata"] {
                if let Some(Value::Object(fields)) = object.pointer_mut(place) {
                    fields.retain(|name, _| !Self::STATUS_KEYS.contains(&name.as_str()));
                }
            }
            let rest = Arc::default();
            (
                Self {
                    rest,
                    ..subject.clone()
                },
                object,
            )
        };
        self.rest != other.rest && stable(self) == stable(other)
    }

    /// The namespace that it is, or is in.
    pub fn home(&self) -> Option<&str> {
        match self.kind {
            ConfigKind::Namespace => Some(&self.name),
            _ => self.namespace.as_deref(),
        }
    }

    /// Whether its UID is a [stand-in](stand_in_uid).
    pub fn is_unstored(&self) -> bool {
        self.uid.as_bytes().get(UID_VERSION) == Some(&b'8')
    }

    pub fn kind_name(&self) -> &str {
        let usual = self.kind.subject_type().map(|(_, kind)| kind);
        usual.or(self.object_kind.as_deref()).unwrap_or_default()
    }

    /// Whether no value of it may be shown.
    pub fn is_secret(&self) -> bool {
        self.holds_secret || self.kind_name() == "Secret"
    }

    /// The whole object, as JSON.
    pub fn json(&self) -> Arc<str> {
        match self.kind {
            ConfigKind::Resource => self.rest.clone(),
            _ => self.object().to_string().into(),
        }
    }

    pub fn object(&self) -> Value {
        let mut object: Value = serde_json::from_str(&self.rest).unwrap_or_default();
        for (name, value) in self.metadata_held_apart() {
            if object["metadata"].get(name).is_none() {
                object["metadata"][name] = value;
            }
        }
        object
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_gives_its_object_back_as_it_was() {
        let maps = [
            json!({"a": "1", "b": ""}),
            json!({"a": null}),
            json!({"a": 1}),
            json!({}),
            json!(null),
            json!("text"),
        ];
        let with_maps = maps.iter().flat_map(|labels| {
            let object = move |annotations| json!({"metadata": {"name": "a", "uid": labels, "labels": labels, "annotations": annotations}, "spec": {"labels": labels}});
            maps.iter().map(object)
        });
        for object in with_maps.chain([json!({"metadata": {}}), json!({"metadata": 1}), json!([])])
        {
            assert_eq!(
                Subject::new(ConfigKind::Namespace, &object).object(),
                object
            );
        }
    }
}
