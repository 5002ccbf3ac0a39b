//! One pair's render of one object, in the form in which it is compared and applied.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine as _;
use nsconfig_api::{AdoptionPolicy, ConfigKind, DeletionPolicy, Enforcement, FieldPath, Template};
use nsconfig_renderer::{Rendered, Source};
use serde_json::{Map, Value, json};

use crate::namespace::Entitlement;
use crate::{Config, ConfigId, Digest, ObjectKey, Pair, excluded, remove_marks};

/// The server treats the first as atomic, and other controllers add to both.
const LISTS_MERGED_BY_NAME: [&str; 2] = ["imagePullSecrets", "secrets"];

/// A template may be a looked-up object, whose server-set fields must not be sent back.
const SERVER_SET_METADATA: [&str; 7] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
];

#[derive(Clone, Debug)]
pub struct DesiredObject {
    pub key: ObjectKey,
    pub pair: Pair,
    pub api_version: String,
    /// The enforced fields, without apiVersion, kind, name and namespace.
    pub body: Value,
    pub digest: Digest,
    /// Its values must reach no log, event, status or diff.
    pub secret: bool,
    pub deletion_policy: Option<DeletionPolicy>,
    pub exact: bool,
    /// In bytes of JSON.
    pub(crate) size: usize,
    /// The body with its excluded fields, where it has any.
    pub(crate) initial: Option<Value>,
    pub(crate) excluded: Vec<FieldPath>,
    pub(crate) named: BTreeMap<String, Vec<Value>>,
    pub(crate) recreate: bool,
    pub(crate) entitlement: Entitlement,
    /// It only asks that a target namespace exists.
    pub(crate) bare_target: bool,
    /// A selected subject that has gone must not be made again; a bundle's namespace must.
    pub(crate) may_create: bool,
    pub(crate) subject_uid: String,
    pub(crate) lineage: BTreeSet<ConfigId>,
    /// Filled in once all of an object's claims are known.
    pub(crate) shared: bool,
    pub(crate) owner_uid: Option<String>,
}

impl DesiredObject {
    pub(crate) fn new(config: &Config, pair: &Pair, rendered: Rendered) -> Self {
        let Rendered {
            source,
            object: mut body,
            secret,
            ..
        } = rendered;
        let key = ObjectKey::of(&body);
        let api_version = body["apiVersion"].as_str().unwrap_or_default().to_owned();
        let target = Template {
            deletion_policy: config
                .spec
                .target_namespace
                .as_ref()
                .and_then(|target| target.deletion_policy),
            ..Template::default()
        };
        let (template, mut excluded) = match source {
            Source::Template(index) => (
                &config.spec.templates[index],
                config.excluded[index].clone(),
            ),
            Source::TargetNamespace => (&target, Vec::new()),
        };
        excluded.extend([
            FieldPath::of_keys(&["status"]),
            FieldPath::of_keys(&["spec", "replicas"]),
        ]);
        if key.kind.is_rbac() && body.get("aggregationRule").is_some() {
            excluded.push(FieldPath::of_keys(&["rules"]));
        }
        normalise(&key, &mut body);
        let has_excluded = excluded
            .iter()
            .any(|path| excluded::get(&body, path.segments()).is_some());
        let initial = has_excluded.then(|| body.clone());
        for path in &excluded {
            excluded::remove(&mut body, path.segments());
        }
        let named = take_named_lists(&key, &mut body);
        let entitlement = Entitlement {
            adoption: template.adoption_policy,
            literal_target: key.kind.is_namespace()
                && config.spec.literal_target() == Some(&key.name),
            literal_name: key.kind.is_namespace()
                && config.outline.renders(Some(source), &key, Some("")) == crate::Answer::Yes,
        };
        let mut desired = Self {
            pair: pair.clone(),
            api_version,
            body,
            digest: Digest::default(),
            secret: secret || key.kind.is_secret(),
            deletion_policy: template.deletion_policy,
            exact: template
                .enforcement
                .map_or(key.kind.is_guard() || key.kind.is_rbac(), |chosen| {
                    chosen == Enforcement::Exact
                }),
            size: 0,
            initial,
            excluded,
            named,
            recreate: template.recreate.unwrap_or(key.kind.is_binding()),
            entitlement,
            bare_target: source == Source::TargetNamespace,
            may_create: !key.is_subject_of(pair) || config.bundle_namespace().is_some(),
            subject_uid: String::new(),
            lineage: BTreeSet::new(),
            shared: false,
            owner_uid: None,
            key,
        };
        desired.update_digest();
        desired
    }

    fn update_digest(&mut self) {
        let text =
            serde_json::to_vec(&(&self.api_version, &self.body, &self.named)).unwrap_or_default();
        (self.digest, self.size) = (Digest::of_bytes(&text), text.len());
    }

    /// Folds in a second render of the same object by the same pair. Fails with the field in dispute.
    pub(crate) fn absorb(&mut self, other: Self) -> Result<(), String> {
        if self.bare_target {
            *self = Self {
                deletion_policy: other.deletion_policy.or(self.deletion_policy),
                ..other
            };
            return Ok(());
        }
        if let Some(path) = dispute(&self.body, &other.body) {
            return Err(path);
        }
        if self.initial.is_some() || other.initial.is_some() {
            let initial = self.initial.get_or_insert_with(|| self.body.clone());
            merge(initial, other.initial.unwrap_or_else(|| other.body.clone()));
        }
        merge(&mut self.body, other.body);
        for (list, entries) in other.named {
            self.named.entry(list).or_default().extend(entries);
        }
        if other.deletion_policy == Some(DeletionPolicy::Retain) {
            self.deletion_policy = other.deletion_policy;
        }
        self.excluded.extend(other.excluded);
        self.secret |= other.secret;
        self.update_digest();
        Ok(())
    }

    /// Takes the object over whatever the template says, as `nsconfig adopt` does.
    pub fn adopt(&mut self) {
        self.entitlement.adoption = Some(AdoptionPolicy::Adopt);
    }

    pub(crate) fn makes_companion(&self) -> bool {
        self.pair.config.kind() == ConfigKind::Namespace
            && !self.entitlement.literal_target
            && !self.key.is_subject_of(&self.pair)
    }

    /// `body` as a whole object.
    pub fn with_identity(&self, mut body: Value) -> Value {
        let metadata = map_at(&mut body, "metadata");
        metadata["name"] = self.key.name.as_str().into();
        if !self.key.namespace.is_empty() {
            metadata["namespace"] = self.key.namespace.as_str().into();
        }
        (body["apiVersion"], body["kind"]) = (
            self.api_version.as_str().into(),
            self.key.kind.name().into(),
        );
        body
    }
}

/// The first field to which the two give different values.
pub(crate) fn dispute(a: &Value, b: &Value) -> Option<String> {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => a
            .iter()
            .find_map(|(name, value)| Some(format!(".{name}{}", dispute(value, b.get(name)?)?))),
        _ => (a != b).then(String::new),
    }
}

/// The map under `name` in a map, which replaces anything else that is there.
pub(crate) fn map_at<'a>(map: &'a mut Value, name: &str) -> &'a mut Value {
    let value = &mut map[name];
    if !value.is_object() {
        *value = Map::new().into();
    }
    value
}

pub(crate) fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => from
            .into_iter()
            .for_each(|(name, value)| merge(into.entry(name).or_insert(Value::Null), value)),
        (into, from) => *into = from,
    }
}

fn normalise(key: &ObjectKey, object: &mut Value) {
    let has_text_data = key.kind.group().is_empty();
    for pointer in ["/metadata/labels", "/metadata/annotations"]
        .into_iter()
        .chain(
            ["/data", "/stringData"]
                .into_iter()
                .filter(|_| has_text_data),
        )
    {
        let values = object
            .pointer_mut(pointer)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(Map::values_mut);
        values
            .filter(|value| value.is_null())
            .for_each(|value| *value = "".into());
    }
    drop_nulls(object);
    remove_marks(object);
    let Value::Object(fields) = object else {
        return;
    };
    fields.retain(|name, _| name != "apiVersion" && name != "kind");
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        metadata.retain(|name, _| {
            name != "name" && name != "namespace" && !SERVER_SET_METADATA.contains(&name.as_str())
        });
        if metadata.is_empty() {
            fields.remove("metadata");
        }
    }
    // The server moves stringData into data, where an apply that drops a key would leave it.
    if key.kind.is_secret()
        && let Some(Value::Object(texts)) = fields.get("stringData")
        && texts.values().all(Value::is_string)
    {
        let encode = |text: &Value| {
            base64::engine::general_purpose::STANDARD.encode(text.as_str().unwrap_or_default())
        };
        let data: Map<String, Value> = texts
            .iter()
            .map(|(name, text)| (name.clone(), encode(text).into()))
            .collect();
        fields.remove("stringData");
        merge(object, json!({"data": data}));
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn take_named_lists(key: &ObjectKey, body: &mut Value) -> BTreeMap<String, Vec<Value>> {
    let mut named = BTreeMap::new();
    let Some(fields) = body
        .as_object_mut()
        .filter(|_| key.kind.is_service_account())
    else {
        return named;
    };
    for list in LISTS_MERGED_BY_NAME {
        // Anything malformed stays in the body, for the server to refuse.
        if let Some(Value::Array(entries)) = fields.get(list)
            && entries.iter().all(|entry| entry["name"].is_string())
        {
            named.insert(list.to_owned(), entries.clone());
            fields.remove(list);
        }
    }
    named
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_looked_up_secret_is_reduced_to_its_content() {
        let mut secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": null, "data": {"a": "YQ==", "b": "b2xk"}, "stringData": {"b": "b", "c": null},
            "metadata": {"name": "s", "uid": "u", "resourceVersion": "5", "labels": {"nsconfig.io/managed": "true"}, "managedFields": []},
        });
        normalise(&ObjectKey::of(&secret), &mut secret);
        assert_eq!(secret, json!({"data": {"a": "YQ==", "b": "Yg==", "c": ""}}));
    }

    #[test]
    fn only_a_field_with_two_values_is_in_dispute() {
        let ours = json!({"data": {"a": "1", "b": "2"}});
        assert_eq!(dispute(&ours, &json!({"data": {"a": "1", "c": "3"}})), None);
        assert_eq!(
            dispute(&ours, &json!({"data": {"b": "3"}})).as_deref(),
            Some(".data.b")
        );
    }
}
