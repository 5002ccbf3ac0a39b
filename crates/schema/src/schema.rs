//! An OpenAPI schema, as far as Kubernetes uses it for structure, defaults and plain constraints.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

/// The `format` of a built-in quantity, which may be any number too.
pub(crate) const QUANTITY: &str = "nsconfig-quantity";

pub(crate) struct KindSchema {
    pub root: Schema,
    /// By the text of a `$ref`.
    pub definitions: BTreeMap<String, Schema>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Schema {
    #[serde(rename = "$ref")]
    pub reference: Option<String>,
    pub r#type: Option<String>,
    pub format: Option<String>,
    pub properties: BTreeMap<String, Schema>,
    additional_properties: Option<OtherFields>,
    pub items: Option<Box<Schema>>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    pub keeps_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    pub is_resource: bool,
    #[serde(rename = "x-kubernetes-int-or-string")]
    pub is_int_or_string: bool,

    default: Option<Value>,
    pub nullable: bool,

    pub required: Vec<String>,
    pub r#enum: Vec<Value>,
    pub pattern: Option<String>,
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
    pub exclusive_minimum: bool,
    pub exclusive_maximum: bool,
    pub min_length: Option<usize>,
    pub max_length: Option<usize>,
    pub min_items: Option<usize>,
    pub max_items: Option<usize>,
    pub min_properties: Option<usize>,
    pub max_properties: Option<usize>,
    #[serde(skip)]
    compiled_pattern: OnceLock<Option<Regex>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OtherFields {
    Allowed(bool),
    Of(Box<Schema>),
}

impl Schema {
    pub(crate) fn anything() -> Self {
        Self {
            keeps_unknown_fields: true,
            ..Self::default()
        }
    }

    pub(crate) fn quantity() -> Self {
        Self {
            format: Some(QUANTITY.to_owned()),
            ..Self::default()
        }
    }

    pub(crate) fn has_no_structure(&self) -> bool {
        self.r#type.as_deref().is_none_or(|name| name == "object")
            && !self.is_int_or_string
            && self.properties.is_empty()
            && self.additional_properties.is_none()
    }

    /// For the fields that are not among its properties.
    pub(crate) fn other_fields(&self) -> Option<&Self> {
        static ANYTHING: LazyLock<Schema> = LazyLock::new(Schema::anything);
        match self.additional_properties.as_ref()? {
            OtherFields::Allowed(is_allowed) => is_allowed.then_some(&ANYTHING),
            OtherFields::Of(schema) => Some(schema),
        }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or(self.other_fields())
    }

    /// A pattern that only Go can read lets everything pass.
    pub(crate) fn matches_pattern(&self, text: &str) -> bool {
        let compile = || Regex::new(self.pattern.as_deref()?).ok();
        let pattern = self.compiled_pattern.get_or_init(compile);
        pattern
            .as_ref()
            .is_none_or(|pattern| pattern.is_match(text))
    }

    /// Drops the fields that the API server would. `is_resource` tells an object with its own type and metadata.
    pub(crate) fn prune(&self, value: &mut Value, is_resource: bool) {
        match value {
            Value::Array(items) if let Some(schema) = &self.items => {
                items
                    .iter_mut()
                    .for_each(|item| schema.prune(item, schema.is_resource));
            }
            Value::Object(fields) => fields.retain(|name, field| {
                if is_resource && ["apiVersion", "kind", "metadata"].contains(&name.as_str()) {
                    return true;
                }
                let schema = self.field(name);
                schema
                    .inspect(|schema| schema.prune(field, schema.is_resource))
                    .is_some()
                    || self.keeps_unknown_fields
            }),
            _ => {}
        }
    }

    /// As the API server does for a custom object. A null counts as absent, unless it is `nullable`.
    pub(crate) fn fill_defaults(&self, value: &mut Value) {
        if let Some(default) = self
            .default
            .as_ref()
            .filter(|_| value.is_null() && !self.nullable)
        {
            *value = default.clone();
        }
        match value {
            Value::Array(items) if let Some(schema) = &self.items => {
                items.iter_mut().for_each(|item| schema.fill_defaults(item));
            }
            Value::Object(fields) => {
                for (name, schema) in &self.properties {
                    if let Some(default) = &schema.default {
                        fields.entry(name).or_insert_with(|| default.clone());
                    }
                }
                fields.retain(|name, field| {
                    self.field(name).is_none_or(|schema| {
                        schema.fill_defaults(field);
                        schema.nullable || !field.is_null()
                    })
                });
            }
            _ => {}
        }
    }
}
