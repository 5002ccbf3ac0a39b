//! A config that was split off another: which templates of that one's earlier revisions are its own.

use nsconfig_object::Digest;
use serde_json::{Value, json};

use super::{Config, Outline};

/// What tells a template through its edits: its name, or else what it may render.
#[derive(PartialEq)]
enum TemplateIdentity {
    Named(Value),
    Shaped(Digest),
}

fn templates_of(spec: &Value) -> Vec<(&Value, TemplateIdentity)> {
    let outline = Outline::of(&json!({"spec": spec}));
    let templates = spec["templates"].as_array().into_iter().flatten();
    let identity = |index: usize, name: &Value| match name {
        Value::Null => TemplateIdentity::Shaped(outline.digest_of_template(index)),
        name => TemplateIdentity::Named(name.clone()),
    };
    templates
        .enumerate()
        .map(|(index, template)| (template, identity(index, &template["name"])))
        .collect()
}

/// The templates that went to the other parts.
pub struct Split(Vec<TemplateIdentity>);

impl Split {
    /// None unless `part` has some of the templates of `whole`, a spec as JSON, and is otherwise the same.
    pub fn between(part: &Config, whole: &str) -> Option<Self> {
        let [own, whole] = [&*part.text, whole].map(serde_json::from_str::<Value>);
        let (own, whole) = (own.ok()?, whole.ok()?);
        let (kept, all) = (own["templates"].as_array()?, whole["templates"].as_array()?);
        if kept.is_empty() || !kept.iter().all(|template| all.contains(template)) {
            return None;
        }
        let mut narrowed = whole.clone();
        narrowed["templates"] = own["templates"].clone();
        if Config::content_of(&narrowed) != part.content || whole["rollout"] != own["rollout"] {
            return None;
        }
        let (ours, mut others): (Vec<_>, Vec<_>) = templates_of(&whole)
            .into_iter()
            .partition(|(template, _)| kept.contains(template));
        others.retain(|(_, other)| ours.iter().all(|(_, own)| own != other));
        Some(Self(others.into_iter().map(|(_, it)| it).collect()))
    }

    /// An earlier spec of the whole, without the other parts' templates. One that no part has stays with each.
    pub fn narrow(&self, spec: &str) -> Option<Value> {
        let mut spec: Value = serde_json::from_str(spec).ok()?;
        let templates = templates_of(&spec).into_iter();
        let own = templates.filter(|(_, identity)| !self.0.contains(identity));
        let own = own.map(|(template, _)| template.clone()).collect();
        *spec.get_mut("templates")? = own;
        Some(spec)
    }
}
