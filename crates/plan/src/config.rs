//! A config, compiled once per generation.

use nsconfig_api::{ConfigKind, DeletionPolicy, FieldPath, Spec, parse_spec};
use nsconfig_matcher::Matcher;
use nsconfig_renderer::{Diagnostic, Renderer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::sketch::Sketch;
use crate::{ConfigId, Kind, ObjectKey, Problem, Reason, RetainKinds};

pub struct Config {
    pub id: ConfigId,
    pub uid: String,
    /// RFC 3339, so it sorts by age. Empty for a config that is not in a cluster yet.
    pub created: String,
    pub spec: Spec,
    pub matcher: Matcher,
    pub renderer: Renderer,
    pub outline: Outline,
    /// For each template.
    pub(crate) excluded: Vec<Vec<FieldPath>>,
}

#[derive(Clone)]
pub struct InvalidConfig {
    pub problem: Problem,
    /// Where the fault is in a template or selector.
    pub diagnostic: Option<Diagnostic>,
}

impl Config {
    pub fn compile(kind: ConfigKind, object: &Value) -> Result<Self, Box<InvalidConfig>> {
        let invalid = |diagnostic: Diagnostic| InvalidConfig {
            problem: Problem::new(Reason::InvalidSpec, &diagnostic),
            diagnostic: Some(diagnostic),
        };
        let spec = parse_spec(kind, object).map_err(|error| InvalidConfig {
            problem: Problem::new(Reason::InvalidSpec, error),
            diagnostic: None,
        })?;
        let text = |field: &str| {
            object["metadata"][field]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        let excluded = spec.templates.iter().map(|template| {
            template
                .excluded_paths
                .iter()
                .filter_map(|path| path.parse().ok())
                .collect()
        });
        Ok(Self {
            id: ConfigId::new(kind, &text("name")),
            uid: text("uid"),
            created: text("creationTimestamp"),
            matcher: Matcher::compile(&spec).map_err(invalid)?,
            renderer: Renderer::compile(&spec).map_err(invalid)?,
            outline: Outline::of(object),
            excluded: excluded.collect(),
            spec,
        })
    }

    pub fn needs_identities(&self) -> bool {
        self.spec.needs_identities()
    }

    pub fn bundle_namespace(&self) -> Option<&str> {
        self.spec
            .bundle_namespace()
            .filter(|_| self.id.kind() == ConfigKind::Namespace)
    }
}

/// What a config's templates appear to render, and their deletion policies. It can be had from a
/// config that does not compile, and is kept in the record for when the config is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline(Vec<(Sketch, Option<DeletionPolicy>)>);

impl Outline {
    pub fn of(config: &Value) -> Self {
        let policy = |holder: &Value| DeletionPolicy::deserialize(&holder["deletionPolicy"]).ok();
        let target = &config["spec"]["targetNamespace"];
        let created = target["name"]
            .as_str()
            .filter(|_| target["create"] == true)
            .map(|name| (Sketch::of_namespace(name), policy(target)));
        let templates = config["spec"]["templates"].as_array().into_iter().flatten();
        let sketches = templates.filter_map(|template| {
            Some((
                Sketch::of(template["objectTemplate"].as_str()?),
                policy(template),
            ))
        });
        Self(sketches.chain(created).collect())
    }

    pub(crate) fn may_render_kind(&self, kind: &Kind) -> bool {
        let names: &[&str] = if kind.is_namespace() {
            &["Namespace", "Project"]
        } else {
            &[kind.name()]
        };
        self.0
            .iter()
            .any(|(sketch, _)| names.iter().any(|name| sketch.may_render_kind(name)))
    }

    pub(crate) fn likely_renders(&self, key: &ObjectKey, subject: &str) -> bool {
        self.0
            .iter()
            .any(|(sketch, _)| sketch.likely_renders(key, subject))
    }

    pub(crate) fn names_literally(&self, name: &str) -> bool {
        self.0
            .iter()
            .any(|(sketch, _)| sketch.names_literally(name))
    }

    /// Whether the latest templates retain this object. Its mark may predate them.
    pub(crate) fn retains(&self, key: &ObjectKey, subject: &str, kinds: &RetainKinds) -> bool {
        let mut policies = self
            .0
            .iter()
            .filter(|(sketch, _)| sketch.likely_renders(key, subject))
            .map(|(_, policy)| *policy)
            .peekable();
        policies.peek().is_some() && policies.all(|policy| retains(policy, key, kinds))
    }
}

pub(crate) fn retains(
    stated: Option<DeletionPolicy>,
    key: &ObjectKey,
    kinds: &RetainKinds,
) -> bool {
    stated.map_or_else(
        || kinds.contains(&key.kind),
        |policy| policy == DeletionPolicy::Retain,
    )
}
