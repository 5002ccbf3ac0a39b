//! A config, compiled once per generation.

mod outline;
mod subject_type;

use nsconfig_api::{ConfigKind, FieldPath, Spec, parse_spec};
use nsconfig_matcher::{LabelSelector, Matcher};
use nsconfig_object::{ConfigId, Digest, Kind, ObjectKey, Pair, Problem, Reason};
use nsconfig_renderer::{Diagnostic, Renderer};
pub use outline::{Answer, Candidates, Outline};
pub(crate) use outline::{Binding, Pattern};
use serde_json::Value;
pub use subject_type::SubjectType;

const UNSTAGED_FIELDS: [&str; 7] = [
    "suspend",
    "suspendFor",
    "pruneLimit",
    "deletionGrace",
    "rollout",
    "wait",
    "timeout",
];

pub struct Config {
    pub id: ConfigId,
    pub uid: String,
    /// RFC 3339, so it sorts by age. Empty for a config that is not in a cluster yet.
    pub created: String,
    pub spec: Spec,
    pub subjects: SubjectType,
    pub matcher: Matcher,
    pub renderer: Renderer,
    pub outline: Outline,
    /// The spec as JSON, without what acts at once and is never staged.
    pub(crate) staged_spec: Box<str>,
    /// Identifies what it selects and renders.
    pub revision: Digest,
    /// Identifies how its subjects are divided into waves.
    pub(crate) division: Digest,
    /// For each wave.
    pub(crate) wave_selectors: Vec<Option<LabelSelector>>,
    /// For each template, those that it comes after.
    pub(crate) dependencies: Vec<Vec<usize>>,
    /// For each template, what identifies its `readyWhen`.
    pub(crate) ready_when: Vec<Option<Digest>>,
    /// For each template.
    pub(crate) excluded: Vec<Vec<FieldPath>>,
}

#[derive(Clone)]
pub struct InvalidConfig {
    pub problem: Problem,
    pub diagnostic: Diagnostic,
}

impl Config {
    pub fn compile(kind: ConfigKind, object: &Value) -> Result<Self, Box<InvalidConfig>> {
        let invalid = |diagnostic: Diagnostic| InvalidConfig {
            problem: Problem::new(Reason::InvalidSpec, &diagnostic),
            diagnostic,
        };
        let spec = parse_spec(kind, object)
            .map_err(|error| invalid(Diagnostic::new(&error.field, error.problem)))?;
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
        let mut staged = object["spec"].clone();
        if let Some(fields) = staged.as_object_mut() {
            fields.retain(|name, _| !UNSTAGED_FIELDS.contains(&name.as_str()));
        }
        let waves = object["spec"]["rollout"]["waves"]
            .as_array()
            .into_iter()
            .flatten();
        let wave_selectors = spec.waves().iter().enumerate().map(|(index, wave)| {
            let compile = |selector| {
                LabelSelector::compile(&format!("spec.rollout.waves[{index}].selector"), selector)
            };
            wave.selector.as_ref().map(compile).transpose()
        });
        let ready_when = spec.templates.iter().map(|template| {
            let context = ["templateEngine", "helpers", "values"].map(|name| &object["spec"][name]);
            Some(Digest::of(&(template.ready_when.as_ref()?, context)))
        });
        Ok(Self {
            id: ConfigId::new(kind, &text("name")),
            uid: text("uid"),
            created: text("creationTimestamp"),
            subjects: SubjectType::of_spec(&spec),
            matcher: Matcher::compile(&spec).map_err(invalid)?,
            renderer: Renderer::compile(&spec).map_err(invalid)?,
            outline: Outline::of(object),
            staged_spec: staged.to_string().into(),
            revision: Self::revision_of(&staged),
            division: Digest::of(&Vec::from_iter(
                waves.map(|wave| [&wave["selector"], &wave["size"]]),
            )),
            wave_selectors: wave_selectors.collect::<Result<_, _>>().map_err(invalid)?,
            dependencies: spec.dependencies(),
            ready_when: ready_when.collect(),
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
            && self.dependencies == other.dependencies
    }

    pub(crate) fn revision_of(staged_spec: &Value) -> Digest {
        Digest::of(staged_spec)
    }

    /// Those that its templates spell out.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.renderer
            .types()
            .map(|(api_version, kind)| Kind::of(api_version, kind))
    }

    /// Whether such objects restrict its subjects, and so bring about no more of them.
    pub(crate) fn is_policy_for_subjects(&self, kind: &Kind) -> bool {
        kind.is_policy() && *kind != self.subjects.kind()
    }

    pub fn has_dependencies(&self) -> bool {
        self.dependencies.iter().any(|after| !after.is_empty())
    }

    /// Whether anything waits for the health of its objects.
    pub fn needs_health(&self) -> bool {
        self.spec.wait || self.has_dependencies()
    }

    pub fn needs_identities(&self) -> bool {
        self.spec.needs_identities()
    }

    pub fn bundle_namespace(&self) -> Option<&str> {
        self.spec.bundle_namespace()
    }

    pub fn is_subject(&self, key: &ObjectKey, pair: &Pair) -> bool {
        key.kind == self.subjects.kind()
            && self.subjects.name_of(&key.namespace, &key.name) == pair.subject
    }
}
