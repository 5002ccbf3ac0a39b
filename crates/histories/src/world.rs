//! What users have declared at one moment, and what each config then asks for in each namespace.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::key::{CONFIG_KIND, HUB, Key};
use crate::template::{Template, pods};

pub const CONFIGS: [&str; 4] = ["small", "large", "base", "extra"];
/// What the Secret that is looked up may hold, in base64. No other text is like them.
pub const TOKENS: [&str; 2] = ["Zmlyc3QtdG9rZW4h", "b3RoZXItdG9rZW4h"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Sound,
    FailsToRender,
    FailsToParse,
    Suspended,
    /// It was deleted in a way that leaves its objects.
    Orphaned,
}

impl Health {
    pub fn is_stopped(self) -> bool {
        self.is_frozen() || self == Self::FailsToParse
    }

    /// Nothing is written or deleted for it.
    pub fn is_frozen(self) -> bool {
        matches!(self, Self::Suspended | Self::Orphaned)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub templates: BTreeSet<Template>,
    pub version: u8,
    pub health: Health,
    pub prune_limit: Option<u32>,
}

impl Config {
    pub fn manifest(&self, name: &str) -> Value {
        let mut templates: Vec<Value> = self
            .templates
            .iter()
            .map(|template| template.entry(name, self.version))
            .collect();
        // A failing template that might print any object would rightly hold back every deletion.
        let failing = |action: &str| {
            let text = format!(
                "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: failing\ndata:\n  a: {action}\n"
            );
            json!({"objectTemplate": text})
        };
        match self.health {
            Health::FailsToRender => templates.insert(0, failing("{{ .Labels.absent }}")),
            Health::FailsToParse => templates.insert(0, failing("{{ if }}")),
            Health::Sound | Health::Suspended | Health::Orphaned => {}
        }
        let (label, value) = selector(name);
        let mut manifest = json!({
            "apiVersion": CONFIG_KIND.0,
            "kind": CONFIG_KIND.1,
            "metadata": {"name": format!("$ID-{name}"), "labels": {"test": "$ID"}},
            "spec": {
                "labelSelector": {"matchLabels": {"test": "$ID", label: value}},
                "suspend": self.health == Health::Suspended,
                "templates": templates,
            },
        });
        if let Some(limit) = self.prune_limit {
            manifest["spec"]["pruneLimit"] = limit.into();
        }
        manifest
    }
}

fn selector(config: &str) -> (&str, &str) {
    match config {
        "small" | "large" => ("tier", config),
        _ => (config, "on"),
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tenant {
    pub labels: BTreeMap<&'static str, &'static str>,
    /// It came with objects whose names templates render.
    pub is_furnished: bool,
    /// Someone else has a namespace with the name of its companion.
    pub has_namesake: bool,
}

impl Tenant {
    /// What its owner and others made before any config could select it.
    pub fn own_objects(&self, name: &str) -> Vec<(Key, Value)> {
        let guard = json!(self.is_furnished.then_some("theirs"));
        let mut objects = vec![(Key::new("namespaces", "", name), guard)];
        let theirs = json!({"size": "theirs", "own": "x"});
        if self.is_furnished {
            objects.extend(
                ["notes", "merged", "taken"]
                    .map(|object| (Key::new("configmaps", name, object), theirs.clone())),
            );
        }
        if self.has_namesake {
            let namesake = format!("{name}-tools");
            objects.push((Key::new("namespaces", "", &namesake), Value::Null));
            objects.push((Key::new("configmaps", &namesake, "tools"), theirs));
        }
        objects
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct World {
    pub tenants: BTreeMap<String, Tenant>,
    pub configs: BTreeMap<&'static str, Config>,
    /// The value in the Secret that is looked up.
    pub source: Option<&'static str>,
}

/// What one config asks for one subject.
#[derive(Default)]
pub struct Demand {
    pub is_selected: bool,
    /// Has to be so.
    pub required: BTreeMap<Key, Value>,
    /// Is rendered, but need not be written while something else is wrong.
    pub optional: BTreeSet<Key>,
    /// Nothing that the pair holds may be deleted.
    pub must_keep: bool,
    /// What the pair holds may stay, wanted or not.
    pub may_keep: bool,
    pub has_conflict: bool,
}

impl World {
    pub fn demand(&self, name: &str, subject: &str) -> Demand {
        let Some(config) = self.configs.get(name) else {
            return Demand::default();
        };
        let (label, value) = selector(name);
        let tenant = self
            .tenants
            .get(subject)
            .filter(|tenant| tenant.labels.get(label) == Some(&value));
        let is_stopped = config.health.is_stopped();
        let mut demand = Demand {
            must_keep: config.health.is_frozen(),
            may_keep: is_stopped,
            ..Demand::default()
        };
        let Some(tenant) = tenant else { return demand };
        demand.is_selected = true;
        let mut has_failed = config.health != Health::Sound;
        let version = format!("v{}", config.version);
        let sized = json!({"size": version});
        let companion = format!("{subject}-tools");
        let inside = |resource, name: &str| Key::new(resource, subject, name);
        for template in &config.templates {
            let (key, content) = match template {
                Template::Quota => (
                    inside("resourcequotas", "quota"),
                    json!({"hard": {"pods": pods(name, config.version).to_string()}}),
                ),
                Template::Settings => (
                    inside("configmaps", "settings"),
                    json!({"from": name, format!("{name}{}", config.version): "x"}),
                ),
                Template::DenyAll => (
                    inside("networkpolicies", "deny-all"),
                    json!({"podSelector": {}, "policyTypes": ["Ingress"]}),
                ),
                Template::Viewers | Template::Editors => (
                    inside("rolebindings", &format!("{template:?}").to_lowercase()),
                    json!([{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": version}]),
                ),
                Template::Reader => (
                    Key::new("clusterroles", "", &format!("{subject}-reader")),
                    json!([{"apiGroups": [""], "resources": ["namespaces"], "resourceNames": [subject], "verbs": ["get"]}]),
                ),
                Template::Shared => (Key::new("configmaps", HUB, "shared"), json!({"for": "all"})),
                Template::Volume => (
                    inside("persistentvolumeclaims", "data"),
                    json!(["ReadWriteOnce"]),
                ),
                Template::Kept => (inside("configmaps", "kept"), sized.clone()),
                Template::Merged if tenant.is_furnished => (
                    inside("configmaps", "merged"),
                    json!({"size": version, "added": "x", "own": "x"}),
                ),
                Template::Merged => (
                    inside("configmaps", "merged"),
                    json!({"size": version, "added": "x"}),
                ),
                Template::Taken if !tenant.is_furnished => {
                    (inside("configmaps", "taken"), sized.clone())
                }
                Template::Guard => (Key::new("namespaces", "", subject), json!(version)),
                Template::Companion if !tenant.has_namesake => {
                    demand
                        .required
                        .insert(Key::new("namespaces", "", &companion), json!("tools"));
                    (Key::new("configmaps", &companion, "tools"), sized.clone())
                }
                Template::Taken | Template::Companion => {
                    demand.has_conflict = true;
                    continue;
                }
                Template::Copy => {
                    let Some(token) = self.source else { continue };
                    (inside("secrets", "copy"), json!({"token": token}))
                }
                Template::Tagged => {
                    let Some(tag) = tenant.labels.get("tag") else {
                        has_failed = true;
                        continue;
                    };
                    (inside("configmaps", &format!("tag-{tag}")), sized.clone())
                }
            };
            demand.required.insert(key, content);
        }
        if has_failed {
            // One failure stays one failure, for what is inside the subject.
            let uncertain = demand
                .required
                .extract_if(.., |key, _| is_stopped || key.namespace != subject);
            demand.optional = uncertain.map(|(key, _)| key).collect();
            (demand.must_keep, demand.may_keep) = (true, true);
        }
        demand
    }
}
