//! Makes an outline from a config, whether or not that compiles.

use std::collections::BTreeSet;

use nsconfig_api::{ConfigKind, DeletionPolicy, TemplateEngine, parse_spec};
use nsconfig_renderer::{Analysis, Analyzer, SUBJECT_NAME, SUBJECT_NAMESPACE, UNKNOWN, is_literal};
use serde::Deserialize;
use serde_json::Value;

use super::pattern::Pattern;
use super::shape::{ObjectShape, TemplateOutline};

/// For one config, so that its record stays small. Past it, names are forgotten.
const MAX_SHAPES: usize = 2000;
const MAX_CROSSED: usize = 64;

/// `None` where the spec does not show what its templates are.
pub(super) fn templates(config: &Value) -> Option<Vec<TemplateOutline>> {
    let spec = &config["spec"];
    let kind = ConfigKind::of_config(config);
    let parsed = parse_spec(kind.unwrap_or(ConfigKind::Namespace), config).ok();
    let engine = Option::<TemplateEngine>::deserialize(&spec["templateEngine"]).ok()?;
    if parsed.is_none() && !spec["templates"].is_array() {
        return None;
    }
    let values = Value::Object(spec["values"].as_object().cloned().unwrap_or_default());
    let exceptions = spec["valuesFor"].as_array().into_iter().flatten();
    let exceptions = Vec::from_iter(exceptions.map(|entry| &entry["values"]));
    let helpers = spec["helpers"].as_str().unwrap_or_default();
    let mut analyzer = Analyzer::new(engine.unwrap_or_default(), helpers, &values, &exceptions);

    let target = &spec["targetNamespace"];
    let target_name = target["name"].as_str().map(|name| analyzer.name(name).0);
    let home = match (&target_name, kind) {
        (Some(name), _) => name,
        // A field that is unknown may be a misspelt `targetNamespace`.
        _ if parsed.is_none() => UNKNOWN,
        (None, Some(ConfigKind::Namespace) | None) => SUBJECT_NAME,
        (None, Some(_)) => SUBJECT_NAMESPACE,
    };
    let mut reader = Reader {
        home,
        overrides: target["override"] == true,
        shapes_left: MAX_SHAPES,
    };

    let mut outlines = Vec::new();
    let templates = spec["templates"].as_array().into_iter().flatten();
    for (index, template) in templates.enumerate() {
        let objects = match template["objectTemplate"].as_str() {
            Some(source) => reader.shapes(&analyzer.objects(source, template["raw"] == true)),
            None => vec![ObjectShape::anything()],
        };
        outlines.push(TemplateOutline {
            template: Some(index),
            deletion_policy: deletion_policy(template),
            objects,
        });
    }
    if target["create"] == true {
        outlines.push(TemplateOutline {
            template: None,
            deletion_policy: deletion_policy(target),
            objects: vec![ObjectShape {
                group: Pattern::new(""),
                kind: Pattern::new("Namespace"),
                namespace: Pattern::anything(),
                name: Pattern::new(home),
                always: true,
            }],
        });
    }
    Some(outlines)
}

/// A policy that cannot be read may have meant to keep.
fn deletion_policy(holder: &Value) -> Option<DeletionPolicy> {
    Option::deserialize(&holder["deletionPolicy"]).unwrap_or(Some(DeletionPolicy::Retain))
}

struct Reader<'a> {
    home: &'a str,
    overrides: bool,
    shapes_left: usize,
}

impl Reader<'_> {
    fn shapes(&mut self, analysis: &Analysis) -> Vec<ObjectShape> {
        let variants = analysis.variants.iter();
        let variants: Vec<BTreeSet<ObjectShape>> = variants
            .map(|objects| objects.iter().map(|object| self.shape(object)).collect())
            .collect();
        let all: BTreeSet<&ObjectShape> = variants.iter().flatten().collect();
        let is_in_all =
            |shape: &ObjectShape| variants.iter().all(|variant| variant.contains(shape));
        let (certain, mut possible): (Vec<_>, Vec<_>) =
            all.into_iter().cloned().partition(is_in_all);
        if analysis.is_sampled {
            possible = crossed(&possible);
        }
        let certain = certain.into_iter().map(|shape| ObjectShape {
            always: !analysis.is_faulty,
            ..shape
        });
        let mut shapes: Vec<ObjectShape> = certain.chain(possible).collect();
        if shapes.len() > self.shapes_left {
            shapes = kinds_only(&shapes);
        }
        if shapes.len() > self.shapes_left.max(1) {
            return vec![ObjectShape::anything()];
        }
        self.shapes_left = self.shapes_left.saturating_sub(shapes.len());
        if analysis.has_unknown_objects {
            shapes.push(ObjectShape::anything());
        }
        shapes
    }

    fn shape(&self, object: &Value) -> ObjectShape {
        let metadata = &object["metadata"];
        let is_closed = metadata
            .as_object()
            .is_some_and(|fields| fields.keys().all(|key| is_literal(key)));
        let namespace = match &metadata["namespace"] {
            _ if self.overrides => self.home,
            _ if !is_closed => UNKNOWN,
            Value::Null => self.home,
            Value::String(name) if name.is_empty() => self.home,
            // A subject that has none leaves the default in force.
            Value::String(name) if name == SUBJECT_NAMESPACE && name != self.home => UNKNOWN,
            name => name.as_str().unwrap_or(UNKNOWN),
        };
        let group = match object["apiVersion"]
            .as_str()
            .filter(|text| is_literal(text))
        {
            Some(api_version) => api_version.split_once('/').map_or("", |(group, _)| group),
            None => UNKNOWN,
        };
        let is_renamed = self.overrides && object["kind"] == "Namespace";
        let name = metadata["name"]
            .as_str()
            .filter(|_| is_closed && !is_renamed);
        ObjectShape {
            group: Pattern::new(group),
            kind: Pattern::new(object["kind"].as_str().unwrap_or(UNKNOWN)),
            namespace: Pattern::new(namespace),
            name: Pattern::new(name.unwrap_or(UNKNOWN)),
            always: false,
        }
    }
}

/// Branches that were not tried together may pair any kind with any namespace and name.
fn crossed(shapes: &[ObjectShape]) -> Vec<ObjectShape> {
    let kinds = kinds_only(shapes);
    let namespaces = BTreeSet::from_iter(shapes.iter().map(|shape| &shape.namespace));
    let names = BTreeSet::from_iter(shapes.iter().map(|shape| &shape.name));
    if kinds.len() * namespaces.len() * names.len() > MAX_CROSSED {
        return kinds;
    }
    let mut crossed = Vec::new();
    for kind in &kinds {
        for namespace in &namespaces {
            crossed.extend(names.iter().map(|name| ObjectShape {
                namespace: Pattern::clone(namespace),
                name: Pattern::clone(name),
                ..kind.clone()
            }));
        }
    }
    crossed
}

fn kinds_only(shapes: &[ObjectShape]) -> Vec<ObjectShape> {
    let kinds = shapes.iter().map(|shape| ObjectShape {
        group: shape.group.clone(),
        kind: shape.kind.clone(),
        ..ObjectShape::anything()
    });
    Vec::from_iter(BTreeSet::from_iter(kinds))
}
