//! A config as its author thinks of it, the edits that change it, and the manifests that it gives.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::Feature;
use super::blueprints::Blueprint;
use super::holes::{self, Engine};
use super::world::{self, HUB, REQUESTS, SubjectKind};
use crate::store::Address;
use crate::store::kinds::Served;
use crate::store::rights::TEAM;

/// It stays the same when the config is renamed or split.
pub type ConfigName = &'static str;

/// With a config's name, the annotation that shows its version.
pub const STAMP: &str = "version.example.com/";

/// The value `size`, but for a subject that has its own.
pub const USUAL_SIZE: &str = "small";

#[derive(Clone)]
pub struct Config {
    pub name: ConfigName,
    pub kind: &'static SubjectKind,
    pub version: String,
    /// Of the spec, but for `templates`, `values` and `helpers`, which follow from the rest.
    pub fields: Value,
    pub templates: Vec<Template>,
    pub has_helpers: bool,
    pub has_syntax_error: bool,
    pub layout: Layout,
}

#[derive(Clone)]
pub struct Template {
    pub blueprint: &'static Blueprint,
    pub is_varied: bool,
    pub fields: Value,
}

/// How a config is laid out in manifests, which means nothing.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub is_renamed: bool,
    pub is_split: bool,
    pub is_reversed: bool,
}

/// Null takes a field out.
#[derive(Clone)]
pub enum Edit {
    Set(&'static str, Value),
    Add(&'static Blueprint),
    Remove(&'static Blueprint),
    SetIn(&'static Blueprint, &'static str, Value),
    Vary(&'static Blueprint),
    Version(String),
    UseHelpers,
    SyntaxError(bool),
    Split,
    /// Back to the file before the last edit.
    Revert,
}

fn set(fields: &mut Value, name: &str, value: &Value) {
    fields[name] = value.clone();
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
}

/// Reads whole seconds, as `20s`.
pub fn duration(text: &Value) -> Option<Duration> {
    let seconds = text.as_str()?.strip_suffix('s')?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}

impl Config {
    pub fn new(name: ConfigName, kind: &'static SubjectKind) -> Self {
        let served = kind.served();
        let mut fields = json!({"labelSelector": {"matchLabels": {"member": "true"}}});
        if kind.config_plural == "resourceconfigs" {
            fields["subject"] = json!({"apiVersion": served.api_version, "kind": served.kind});
        }
        if name == TEAM {
            fields["serviceAccountRef"] = json!({"namespace": HUB, "name": TEAM});
        }
        if served.namespaced {
            fields["subject"]["namespace"] = REQUESTS.into();
        } else if kind.plural != "namespaces" {
            fields["targetNamespace"] = json!({"name": format!("<name>-{name}"), "create": true});
        }
        Self {
            name,
            kind,
            version: "v0".into(),
            fields,
            templates: Vec::new(),
            has_helpers: false,
            has_syntax_error: false,
            layout: Layout::default(),
        }
    }

    /// `earlier` is what a revert goes back to.
    pub fn edited(&self, edits: &[Edit], earlier: Option<&Self>) -> Self {
        let mut config = self.clone();
        for edit in edits {
            match edit {
                Edit::Revert => config = earlier.unwrap_or(self).clone(),
                _ => config.edit(edit),
            }
        }
        config
    }

    fn edit(&mut self, edit: &Edit) {
        match edit {
            Edit::Set(name, Value::Null) => {
                let usual = Self::new(self.name, self.kind).fields;
                set(&mut self.fields, name, &usual[name]);
            }
            Edit::Set(name, value) => set(&mut self.fields, name, value),
            Edit::Add(blueprint) if self.template(blueprint.feature).is_none() => {
                self.templates.push(Template {
                    blueprint,
                    is_varied: false,
                    fields: (blueprint.fields)(),
                });
            }
            Edit::Remove(blueprint) => self.templates.retain(|it| !it.is_of(blueprint)),
            Edit::SetIn(blueprint, name, value) => {
                for template in self.templates.iter_mut().filter(|it| it.is_of(blueprint)) {
                    set(&mut template.fields, name, value);
                }
            }
            Edit::Vary(blueprint) => {
                for template in self.templates.iter_mut().filter(|it| it.is_of(blueprint)) {
                    template.is_varied ^= true;
                }
            }
            Edit::Version(version) => self.version = version.clone(),
            Edit::UseHelpers => self.has_helpers = true,
            Edit::SyntaxError(is_broken) => self.has_syntax_error = *is_broken,
            Edit::Split => self.layout.is_split = true,
            Edit::Add(_) | Edit::Revert => {}
        }
    }

    pub fn template(&self, feature: &str) -> Option<&Template> {
        (self.templates.iter()).find(|it| it.blueprint.feature == feature)
    }

    /// The templates that this one comes after. Only earlier ones count, so there is no cycle.
    pub fn predecessors(&self, template: &Template) -> Vec<Feature> {
        let named = template.fields["after"].as_array();
        let earlier = (self.templates.iter()).take_while(|it| !it.is_of(template.blueprint));
        let earlier = earlier.map(|it| it.blueprint.feature);
        earlier
            .filter(|it| named.is_some_and(|named| named.contains(&json!(it))))
            .collect()
    }

    pub fn has_order(&self) -> bool {
        (self.templates.iter()).any(|it| !self.predecessors(it).is_empty())
    }

    pub fn is(&self, flag: &str) -> bool {
        self.fields[flag] == true
    }

    pub fn waves(&self) -> &[Value] {
        let waves = self.fields["rollout"]["waves"].as_array();
        waves.map_or(&[], Vec::as_slice)
    }

    pub fn features(&self) -> BTreeSet<Feature> {
        let mut features = BTreeSet::from([self.kind.feature]);
        features.extend(self.has_helpers.then_some("helpers"));
        features.extend(self.templates.iter().map(|it| it.blueprint.feature));
        let holders = self.templates.iter().map(|it| &it.fields);
        for fields in holders.chain([&self.fields]) {
            let names = crate::generator::field_names();
            features.extend(names.filter(|name| !fields[name].is_null()));
        }
        features
    }

    fn engine(&self) -> Engine {
        match self.fields["templateEngine"].as_str() {
            Some("Jinja") => Engine::Jinja,
            _ => Engine::Go,
        }
    }

    /// A template's object as JSON, with holes.
    pub fn text(&self, template: &Template) -> String {
        let blueprint = template.blueprint;
        let served = Served::find(blueprint.plural).expect("every blueprint is served");
        let mut object = (blueprint.body)(template.is_varied);
        object["apiVersion"] = served.api_version.into();
        object["kind"] = served.kind.into();
        object["metadata"] = json!({"name": blueprint.name, "labels": {"app": "shop"}});
        if !blueprint.namespace.is_empty() {
            object["metadata"]["namespace"] = blueprint.namespace.into();
        }
        if blueprint.is_stamped {
            object["metadata"]["annotations"][format!("{STAMP}{}", self.name)] = "<version>".into();
        }
        if blueprint.is_stamped && template.fields["raw"] != true && !template.is_once() {
            object["metadata"]["annotations"][format!("size.example.com/{}", self.name)] =
                "<size>".into();
        }
        object.to_string()
    }

    fn entry(&self, template: &Template) -> Value {
        let (engine, blueprint) = (self.engine(), template.blueprint);
        let mut entry = template.fields.clone();
        let version = match (entry["raw"] == true, self.has_helpers) {
            (true, _) => &self.version,
            (_, true) => engine.choose(r#"{{ include "version" . }}"#, "{{ version() }}"),
            _ => engine.choose("{{ .Values.version }}", "{{ values.version }}"),
        };
        let mut text = holes::spell(&self.text(template), engine)
            .replace("<version>", version)
            .replace(
                "<size>",
                engine.choose("{{ .Values.size }}", "{{ values.size }}"),
            );
        if let Some(guard) = blueprint.guard {
            text = match engine {
                Engine::Go => format!("{{{{ if {} }}}}{text}{{{{ end }}}}", guard.go),
                Engine::Jinja => format!("{{% if {} %}}{text}{{% endif %}}", guard.jinja),
            };
        }
        entry["objectTemplate"] = text.into();
        entry["name"] = blueprint.feature.into();
        let after = self.predecessors(template);
        set(
            &mut entry,
            "after",
            &json!(Some(after).filter(|it| !it.is_empty())),
        );
        if !entry["readyWhen"].is_null() {
            let sign = blueprint.sign_of_health;
            entry["readyWhen"] = json!(match engine {
                Engine::Go => format!("{{{{ if .{sign} }}}}true{{{{ else }}}}false{{{{ end }}}}"),
                Engine::Jinja =>
                    format!("{{% if object.{sign} %}}true{{% else %}}false{{% endif %}}"),
            });
        }
        entry
    }

    fn spec(&self) -> Value {
        let engine = self.engine();
        let fields = holes::spell(&self.fields.to_string(), engine);
        let mut spec: Value = fields.parse().expect("a name's hole has no quotes");
        spec["values"] = json!({"version": self.version, "size": USUAL_SIZE});
        if self.has_helpers {
            spec["helpers"] = json!(engine.choose(
                r#"{{ define "version" }}{{ .Values.version }}{{ end }}"#,
                "{% macro version() %}{{ values.version }}{% endmacro %}",
            ));
        }
        spec
    }

    /// One for each stored config.
    pub fn manifests(&self) -> Vec<Value> {
        let entries = Vec::from_iter(self.templates.iter().map(|it| self.entry(it)));
        let mut halves = vec![("", entries)];
        if self.can_be_split() && self.layout.is_split {
            let second = halves[0].1.split_off(self.templates.len() / 2);
            halves.push(("-rest", second));
        }
        let manifest = |(suffix, mut entries): (&str, Vec<Value>)| {
            if self.has_syntax_error {
                entries.push(json!({"objectTemplate": "{{ ("}));
            }
            if self.layout.is_reversed {
                entries.reverse();
            }
            let mut spec = self.spec();
            spec["templates"] = entries.into();
            let renamed = if self.layout.is_renamed { "-new" } else { "" };
            let name = format!("{}{renamed}{suffix}", self.name);
            let address = Address::new(self.kind.config_plural, "", &name);
            world::object(&address, json!({"spec": spec}))
        };
        halves.into_iter().map(manifest).collect()
    }

    pub fn addresses(&self) -> Vec<Address> {
        self.manifests().iter().map(Address::of).collect()
    }

    /// Each half would have its own order, budget and waves.
    pub fn can_be_split(&self) -> bool {
        let per_config = ["pruneLimit", "rollout", "ownerReferences"];
        self.templates.len() > 1
            && !self.has_order()
            && per_config.iter().all(|field| self.fields[field].is_null())
    }
}

impl Template {
    fn is_of(&self, blueprint: &Blueprint) -> bool {
        self.blueprint.feature == blueprint.feature
    }

    pub fn is_aggregate(&self) -> bool {
        self.fields["scope"] == "Config"
    }

    pub fn is_once(&self) -> bool {
        self.fields["enforcement"] == "Once" || self.blueprint.plural == "jobs"
    }

    pub fn may_recreate(&self) -> bool {
        let is_binding = self.blueprint.plural.ends_with("rolebindings");
        self.fields["recreate"].as_bool().unwrap_or(is_binding)
    }

    pub fn is_data(&self) -> bool {
        match self.fields["deletionPolicy"].as_str() {
            Some(policy) => policy == "Retain",
            None => {
                self.blueprint.plural == "persistentvolumeclaims"
                    || !self.fields["generate"].is_null()
            }
        }
    }

    /// Whether the value at this path, as `.a.b`, is left to others.
    pub fn excludes(&self, path: &str) -> bool {
        let excluded = self.fields["excludedPaths"].as_array().into_iter();
        let mut excluded = excluded.flatten().filter_map(Value::as_str);
        excluded.any(|it| path.starts_with(it))
    }
}
