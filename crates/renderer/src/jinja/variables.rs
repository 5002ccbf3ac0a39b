//! The data that templates see. Subjects and lookups are converted only as far as they are read.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use nsconfig_api::{Subject, TextMap};
use nsconfig_gotemplate::{KeyWatch, Value as GoValue};
use serde_json::Value as Json;

use crate::context::{Context, Input, Role};

const OF_SUBJECT: [&str; 4] = ["name", "labels", "annotations", "object"];

pub(super) fn names(role: Role) -> impl Iterator<Item = &'static str> + Clone {
    let own: &[&str] = match role {
        Role::ForSubject => &OF_SUBJECT,
        Role::ForConfig => &["subjects"],
        Role::Readiness => &["object"],
    };
    own.iter().copied().chain(["values"])
}

/// All variables but `values`.
pub(super) fn of(context: &Context<'_>, status: &Arc<KeyWatch>) -> Value {
    let subject =
        |subject| Value::from_object(SubjectView::new(subject, context.marks_name, status));
    match context.input {
        Input::Subject(one) => subject(one),
        Input::Subjects(all) => {
            let subjects = Vec::from_iter(all.iter().copied().map(subject));
            Value::from_pairs([("subjects", Value::from(subjects))])
        }
        Input::Object(object, _) => {
            Value::from_pairs([("object", view(GoValue::from_json(object, true)))])
        }
    }
}

/// The config's own data, whose strings are trusted like the template's text.
pub(super) fn trusted(json: &Json) -> Value {
    match json {
        Json::String(text) if !text.is_empty() => Value::from_safe_string(text.clone()),
        Json::Array(items) => Vec::from_iter(items.iter().map(trusted)).into(),
        Json::Object(members) => Value::from_pairs(
            members
                .iter()
                .map(|(key, member)| (key.as_str(), trusted(member))),
        ),
        scalar => view(GoValue::from_json(scalar, true)),
    }
}

#[derive(Debug)]
struct SubjectView {
    subject: Subject,
    status: Arc<KeyWatch>,
    name: Value,
    labels: OnceLock<Value>,
    annotations: OnceLock<Value>,
    object: OnceLock<Value>,
}

impl SubjectView {
    fn new(subject: &Subject, marks_name: bool, status: &Arc<KeyWatch>) -> Self {
        let name = subject.name.to_string();
        Self {
            subject: subject.clone(),
            status: Arc::clone(status),
            name: match marks_name {
                true => name.into(),
                false => Value::from_safe_string(name),
            },
            labels: OnceLock::new(),
            annotations: OnceLock::new(),
            object: OnceLock::new(),
        }
    }
}

impl Object for SubjectView {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        let map = |map: &TextMap| Value::from_pairs(map.iter());
        let subject = &self.subject;
        let value = match key {
            "name" => &self.name,
            "namespace" => return Some(subject.namespace.as_deref().unwrap_or_default().into()),
            "labels" => self.labels.get_or_init(|| map(&subject.labels)),
            "annotations" => self.annotations.get_or_init(|| map(&subject.annotations)),
            "object" => self
                .object
                .get_or_init(|| view(self.status.value(&subject.json()))),
            _ => return None,
        };
        Some(value.clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&OF_SUBJECT)
    }
}

/// A list or dict of Go's engine, all of whose text is untrusted.
#[derive(Debug)]
pub(super) struct View {
    pub value: GoValue,
    /// So that reading a long string again does not copy it again.
    children: Mutex<BTreeMap<Value, Value>>,
}

pub(super) fn view(value: GoValue) -> Value {
    match value {
        GoValue::Bool(value) => value.into(),
        GoValue::Int(number) | GoValue::Int64(number) => number.into(),
        GoValue::Float(number) => number.into(),
        GoValue::String(text) => Value::from(&*text.to_str_lossy()),
        GoValue::List(_) | GoValue::Map(_) => Value::from_object(View {
            value,
            children: Mutex::default(),
        }),
        _ => ().into(),
    }
}

impl Object for View {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        match self.value {
            GoValue::List(_) => ObjectRepr::Seq,
            _ => ObjectRepr::Map,
        }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let mut children = self.children.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(child) = children.get(key) {
            return Some(child.clone());
        }
        let child = view(match &self.value {
            GoValue::List(items) => items.get(key.as_usize()?)?.clone(),
            GoValue::Map(map) => map.get(key.as_str()?.as_bytes())?,
            _ => return None,
        });
        children.insert(key.clone(), child.clone());
        Some(child)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match &self.value {
            GoValue::List(items) => Enumerator::Seq(items.len()),
            GoValue::Map(map) => Enumerator::Values(
                map.entries()
                    .keys()
                    .map(|key| view(key.clone().into()))
                    .collect(),
            ),
            _ => Enumerator::Empty,
        }
    }
}
