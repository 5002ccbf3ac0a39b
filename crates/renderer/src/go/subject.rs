//! A subject's JSON, seen as the Go struct that the incumbent hands to templates.

use std::sync::{Arc, OnceLock};

use nsconfig_api::{ConfigKind, Subject, TextMap};
use nsconfig_gotemplate::{JsonForm, KeyWatch, List, Map, Struct, Text, Value};
use serde_json::Value as Json;

use super::time::time_value;
use super::types::{Field, GROUP, Kind, NAMESPACE, StructType, USER};

pub(crate) fn subject_value(
    subject: &Subject,
    marks_name: bool,
    values: &Value,
    status: &Arc<KeyWatch>,
) -> Value {
    Value::from_struct(Root {
        status: Arc::clone(status),
        values: values.clone(),
        name: Text::new(&*subject.name, marks_name),
        subject: subject.clone(),
        labels: OnceLock::new(),
        annotations: OnceLock::new(),
        whole: OnceLock::new(),
        object: OnceLock::new(),
    })
}

/// Answers the three usual questions without parsing the subject's JSON.
struct Root {
    subject: Subject,
    status: Arc<KeyWatch>,
    name: Text,
    values: Value,
    labels: OnceLock<Value>,
    annotations: OnceLock<Value>,
    whole: OnceLock<Fields>,
    object: OnceLock<Value>,
}

#[derive(Clone)]
struct Fields {
    declared: &'static StructType,
    values: Vec<Value>,
}

impl Root {
    /// `None` for a ResourceConfig's subject, which has no Go type.
    fn declared(&self) -> Option<&'static StructType> {
        match self.subject.kind {
            ConfigKind::Namespace => Some(&NAMESPACE),
            ConfigKind::Group => Some(&GROUP),
            ConfigKind::User => Some(&USER),
            ConfigKind::Resource => None,
        }
    }

    fn whole(&self) -> Option<&Fields> {
        let (declared, (api_version, kind)) =
            self.declared().zip(self.subject.kind.subject_type())?;
        self.status.note_reading();
        Some(self.whole.get_or_init(|| {
            // The items of a list come without their type.
            let mut object = self.subject.object();
            if let Some(members) = object.as_object_mut() {
                members.insert("apiVersion".to_owned(), api_version.into());
                members.insert("kind".to_owned(), kind.into());
            }
            self.fields(declared, &object)
        }))
    }

    fn object(&self) -> Value {
        self.object
            .get_or_init(|| self.status.value(&self.subject.json()))
            .clone()
    }

    fn fields(&self, declared: &'static StructType, json: &Json) -> Fields {
        let value = |field: &Field| match field.json {
            "" => self.value(field.kind, json),
            "name" if json["name"] == *self.subject.name => self.name.clone().into(),
            member => self.value(field.kind, &json[member]),
        };
        Fields {
            declared,
            values: declared.fields.iter().map(value).collect(),
        }
    }

    fn value(&self, kind: Kind, json: &Json) -> Value {
        let list = |type_name, item: Kind| match json.as_array() {
            Some(items) => List::typed(
                type_name,
                items.iter().map(|json| self.value(item, json)).collect(),
            )
            .into(),
            None => List::nil(type_name).into(),
        };
        match kind {
            Kind::Text => Text::marked(json.as_str().unwrap_or_default()).into(),
            Kind::Int => Value::Int64(json.as_i64().unwrap_or_default()),
            Kind::OptionalInt => json
                .as_i64()
                .map_or(Value::NilPointer("*int64"), Value::Int64),
            Kind::OptionalBool => json
                .as_bool()
                .map_or(Value::NilPointer("*bool"), Value::Bool),
            Kind::OptionalTime if json.is_null() => Value::NilPointer("*v1.Time"),
            Kind::Time | Kind::OptionalTime => time_value(json.as_str()),
            Kind::Raw(type_name) if json.is_null() => Value::NilPointer(type_name),
            Kind::Raw(_) => Value::from_json(json, true),
            Kind::TextMap => self.text_map(&TextMap::from_json(json)),
            Kind::Texts(type_name) => list(type_name, Kind::Text),
            Kind::Structs(type_name, item) => list(type_name, Kind::Struct(item)),
            Kind::Struct(declared) | Kind::Embedded(declared) => {
                Value::from_struct(self.fields(declared, json))
            }
        }
    }

    fn text_map(&self, map: &TextMap) -> Value {
        if map.is_empty() {
            return Map::nil_of_strings().into();
        }
        let entries = map.iter().map(|(key, value)| {
            let is_name = key == "kubernetes.io/metadata.name" && *value == *self.subject.name;
            (
                Text::marked(key),
                if is_name {
                    self.name.clone()
                } else {
                    Text::marked(value)
                },
            )
        });
        Map::of_strings(entries).into()
    }
}

impl Struct for Root {
    fn type_name(&self) -> &str {
        self.declared().map_or("Subject", |declared| declared.name)
    }

    fn field_names(&self) -> &[&'static str] {
        const OF_ANY_KIND: &[&str] = &["Name", "Namespace", "Labels", "Annotations", "Object"];
        self.declared()
            .map_or(OF_ANY_KIND, |declared| &declared.field_names)
    }

    fn field(&self, name: &str) -> Option<Value> {
        let map =
            |cell: &OnceLock<Value>, map| Some(cell.get_or_init(|| self.text_map(map)).clone());
        match name {
            "Name" => Some(self.name.clone().into()),
            "Values" => Some(self.values.clone()),
            "Labels" => map(&self.labels, &self.subject.labels),
            "Annotations" => map(&self.annotations, &self.subject.annotations),
            "Namespace" => {
                Some(Text::marked(self.subject.namespace.as_deref().unwrap_or_default()).into())
            }
            "Object" => Some(self.object()),
            _ => self.whole()?.field(name),
        }
    }

    fn other_names(&self) -> Vec<&'static str> {
        [
            self.whole().map(Fields::other_names).unwrap_or_default(),
            vec!["Values"],
        ]
        .concat()
    }

    fn json(&self) -> JsonForm {
        self.whole()
            .map_or_else(|| JsonForm::Value(self.object()), Fields::json)
    }
}

impl Fields {
    fn iter(&self) -> impl Iterator<Item = (&'static Field, &Value)> {
        self.declared.fields.iter().zip(&self.values)
    }

    fn embedded(&self) -> impl Iterator<Item = &dyn Struct> {
        self.iter()
            .filter_map(|(field, value)| match (field.kind, value) {
                (Kind::Embedded(_), Value::Struct(inner)) => Some(&**inner),
                _ => None,
            })
    }
}

impl Struct for Fields {
    fn type_name(&self) -> &str {
        self.declared.name
    }

    fn field_names(&self) -> &[&'static str] {
        &self.declared.field_names
    }

    fn field(&self, name: &str) -> Option<Value> {
        match self.iter().find(|(field, _)| field.name == name) {
            Some((_, value)) => Some(value.clone()),
            None => self.embedded().find_map(|inner| inner.field(name)),
        }
    }

    fn other_names(&self) -> Vec<&'static str> {
        self.embedded()
            .flat_map(|inner| inner.field_names())
            .copied()
            .collect()
    }

    fn json(&self) -> JsonForm {
        let mut members = Vec::new();
        for (field, value) in self.iter() {
            let is_empty = match field.kind {
                Kind::OptionalInt | Kind::OptionalBool | Kind::Raw(_) => {
                    matches!(value, Value::NilPointer(_))
                }
                _ => !value.is_true(),
            };
            if let ("", Value::Struct(inner)) = (field.json, value) {
                if let JsonForm::Object(inline) = inner.json() {
                    members.extend(inline);
                }
            } else if !(field.omit_empty && is_empty) {
                members.push((field.json, value.clone()));
            }
        }
        JsonForm::Object(members)
    }
}
