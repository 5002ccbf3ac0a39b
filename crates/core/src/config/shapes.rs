//! Which templates two configs have in common, by the objects that those name.

use std::collections::BTreeSet;

use nsconfig_object::Digest;
use serde_json::{Value, json};

use super::{Config, Outline};

/// A digest for the kind, namespace and name of each object, as far as a template spells them out.
pub type Shapes = BTreeSet<Digest>;

const TEMPLATE_FIELDS: [&str; 4] = ["templates", "helpers", "values", "templateEngine"];

/// Of all that tells whom a spec selects, and with whose rights.
fn audience_of(spec: &str) -> Option<Digest> {
    let mut spec: Value = serde_json::from_str(spec).ok()?;
    let fields = spec.as_object_mut()?;
    fields.retain(|name, _| !TEMPLATE_FIELDS.contains(&name.as_str()));
    Some(Config::content_of(&spec))
}

impl Config {
    pub(crate) fn shapes(&self) -> Shapes {
        let templates = 0..self.spec.templates.len();
        let shapes = templates.filter_map(|index| self.outline.shapes_of_template(index));
        shapes.flatten().collect()
    }

    /// Whether `spec`, as JSON, selects the same subjects under the same account.
    pub(crate) fn has_audience_of(&self, spec: &str) -> bool {
        audience_of(spec) == audience_of(&self.text)
    }
}

/// `spec` with only the chosen templates. `is_chosen` gets none for one that may render just any object.
pub fn with_templates(spec: &str, is_chosen: impl Fn(Option<&Shapes>) -> bool) -> Option<Value> {
    let mut spec: Value = serde_json::from_str(spec).ok()?;
    let outline = Outline::of(&json!({"spec": spec}));
    let templates = spec.get_mut("templates")?.as_array_mut()?;
    let all = std::mem::take(templates).into_iter().enumerate();
    let chosen = all.filter(|(index, _)| is_chosen(outline.shapes_of_template(*index).as_ref()));
    *templates = chosen.map(|(_, template)| template).collect();
    let names = Vec::from_iter(templates.iter().map(|template| template["name"].clone()));
    for template in templates {
        if let Some(Value::Array(after)) = template.get_mut("after") {
            after.retain(|name| names.contains(name));
        }
    }
    Some(spec)
}
