//! A config, compiled once per generation.

use nsconfig_api::{ConfigKind, FieldPath, Spec, parse_spec};
use nsconfig_matcher::Matcher;
use nsconfig_renderer::{Diagnostic, Renderer};
use serde_json::Value;

use crate::{ConfigId, Outline, Problem, Reason};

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

    /// Whether the same claims call for the same writes under both.
    pub(crate) fn is_written_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.spec, &other.spec);
        ours.suspend == theirs.suspend
            && ours.suspend_for == theirs.suspend_for
            && ours.priority == theirs.priority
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
