//! Compares a value with a schema.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nsconfig_api::Segment;
use regex::Regex;
use serde_json::{Map, Value};

use crate::built_in::{self, KUBERNETES_VERSION};
use crate::schema::{KindSchema, QUANTITY, Schema};
use crate::violation::{Violation, closest};
use crate::{Extent, Origin};

pub(crate) struct Validator<'a> {
    kind: &'a KindSchema,
    origin: Origin,
    extent: Extent,
    path: Vec<Segment>,
    violations: Vec<Violation>,
}

impl<'a> Validator<'a> {
    pub(crate) fn run(
        kind: &'a KindSchema,
        origin: Origin,
        extent: Extent,
        object: &Value,
    ) -> Vec<Violation> {
        let mut validator = Self {
            kind,
            origin,
            extent,
            path: Vec::new(),
            violations: Vec::new(),
        };
        validator.value(&kind.root, object);
        validator.violations
    }

    fn value(&mut self, schema: &'a Schema, value: &Value) {
        let referred = schema.reference.as_ref();
        let referred = referred.and_then(|name| self.kind.definitions.get(name));
        let schema = referred.unwrap_or(schema);
        // A null leaves a field out, or clears it.
        if value.is_null() {
            return;
        }
        if let Some(problem) = wrong_type(schema, value) {
            return self.report(problem);
        }
        if let Some(problem) =
            wrong_format(schema, value).or_else(|| self.out_of_bounds(schema, value))
        {
            self.report(problem);
        }
        match value {
            Value::Array(items) if let Some(schema) = &schema.items => {
                for (index, item) in items.iter().enumerate() {
                    let is_refused = self.origin == Origin::Crd
                        && item.is_null()
                        && schema.r#type.is_some()
                        && !schema.nullable;
                    self.below(Segment::Index(index), |this| match is_refused {
                        true => this.report("must not be null".into()),
                        false => this.value(schema, item),
                    });
                }
            }
            Value::Object(fields) => self.fields(schema, fields),
            _ => {}
        }
    }

    fn fields(&mut self, schema: &'a Schema, fields: &Map<String, Value>) {
        let is_resource =
            self.origin == Origin::Crd && (self.path.is_empty() || schema.is_resource);
        for (name, field) in fields {
            self.below(Segment::Key(name.clone()), |this| {
                match (name.as_str(), schema.field(name)) {
                    ("apiVersion" | "kind", _) if is_resource => {}
                    ("metadata", _) if is_resource => this.metadata(field),
                    (_, Some(schema)) => this.value(schema, field),
                    _ if schema.keeps_unknown_fields => {}
                    _ => this.unknown_field(schema, name),
                }
            });
        }
        // Kubernetes' own schemas require fields that the server fills in.
        if self.extent == Extent::Whole && self.origin == Origin::Crd {
            for name in schema
                .required
                .iter()
                .filter(|name| !fields.contains_key(*name))
            {
                self.below(Segment::Key(name.clone()), |this| {
                    this.report("is required".into())
                });
            }
        }
    }

    /// A CRD does not spell out its metadata.
    fn metadata(&mut self, metadata: &Value) {
        let found = Validator::run(
            built_in::metadata(),
            Origin::Kubernetes,
            self.extent,
            metadata,
        );
        for mut violation in found {
            violation.path.splice(..0, self.path.iter().cloned());
            self.violations.push(violation);
        }
    }

    fn unknown_field(&mut self, schema: &Schema, name: &str) {
        let problem = match self.origin {
            Origin::Kubernetes => format!("is no field in Kubernetes {KUBERNETES_VERSION}"),
            Origin::Crd => "is no field in its CRD".to_owned(),
        };
        self.violations.push(Violation {
            path: self.path.clone(),
            problem,
            suggestion: closest(name, schema.properties.keys().map(String::as_str)),
            may_be_newer: self.origin == Origin::Kubernetes,
        });
    }

    fn out_of_bounds(&self, schema: &Schema, value: &Value) -> Option<String> {
        if !schema.r#enum.is_empty() && !schema.r#enum.contains(value) {
            let choices = Vec::from_iter(schema.r#enum.iter().map(Value::to_string));
            return Some(format!("must be one of {}", choices.join(", ")));
        }
        let (length, unit, least, most) = match value {
            Value::Number(number) => return out_of_range(schema, number.as_f64()?),
            Value::String(text) if !schema.matches_pattern(text) => {
                return Some(format!("must match `{}`", schema.pattern.as_ref()?));
            }
            Value::String(text) => (
                text.chars().count(),
                "characters",
                schema.min_length,
                schema.max_length,
            ),
            Value::Array(items) => (items.len(), "items", schema.min_items, schema.max_items),
            Value::Object(fields) => (
                fields.len(),
                "fields",
                schema.min_properties,
                schema.max_properties,
            ),
            _ => return None,
        };
        // Others may give the rest of a list or a map.
        let is_whole = self.extent == Extent::Whole || value.is_string();
        match (least, most) {
            (Some(least), _) if is_whole && length < least => {
                Some(format!("must have at least {least} {unit}"))
            }
            (_, Some(most)) if length > most => Some(format!("must have at most {most} {unit}")),
            _ => None,
        }
    }

    fn below(&mut self, segment: Segment, check: impl FnOnce(&mut Self)) {
        self.path.push(segment);
        check(self);
        self.path.pop();
    }

    fn report(&mut self, problem: String) {
        self.violations.push(Violation {
            path: self.path.clone(),
            problem,
            suggestion: None,
            may_be_newer: false,
        });
    }
}

fn wrong_type(schema: &Schema, value: &Value) -> Option<String> {
    let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (fits, wanted) = match schema.r#type.as_deref() {
        _ if schema.is_int_or_string => (is_integer || value.is_string(), "a whole number or text"),
        Some("object") => (value.is_object(), "a map"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") => (value.is_string(), "text"),
        Some("integer") => (is_integer, "a whole number"),
        Some("number") => (value.is_number(), "a number"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        _ => return None,
    };
    let found = match value {
        Value::Object(_) => "a map",
        Value::Array(_) => "a list",
        Value::String(_) => "text",
        Value::Number(_) => "a number",
        Value::Bool(_) | Value::Null => "a boolean",
    };
    (!fits).then(|| format!("must be {wanted}, and is {found}"))
}

fn wrong_format(schema: &Schema, value: &Value) -> Option<String> {
    static QUANTITY_TEXT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$")
            .expect("a valid pattern")
    });
    let (fits, wanted) = match (schema.format.as_deref()?, value) {
        (QUANTITY, _) => (
            value.is_number()
                || value
                    .as_str()
                    .is_some_and(|text| QUANTITY_TEXT.is_match(text.trim())),
            "a quantity, such as 500m or 8Gi",
        ),
        ("int32", Value::Number(number)) => (
            number
                .as_f64()
                .is_some_and(|it| (i32::MIN.into()..=i32::MAX.into()).contains(&it)),
            "a whole number of 32 bits",
        ),
        // Go's decoder skips line breaks.
        ("byte", Value::String(text)) => (
            BASE64_STANDARD
                .decode(text.replace(['\r', '\n'], ""))
                .is_ok(),
            "base64",
        ),
        _ => return None,
    };
    (!fits).then(|| format!("must be {wanted}"))
}

fn out_of_range(schema: &Schema, number: f64) -> Option<String> {
    let (relation, bound) = match (schema.minimum, schema.maximum) {
        (Some(least), _) if schema.exclusive_minimum && number <= least => ("more than", least),
        (Some(least), _) if number < least => ("at least", least),
        (_, Some(most)) if schema.exclusive_maximum && number >= most => ("less than", most),
        (_, Some(most)) if number > most => ("at most", most),
        _ => return None,
    };
    Some(format!("must be {relation} {bound}"))
}
