//! A config, compiled once per generation.

mod exceptions;
mod order;
mod outline;
mod part;
mod shapes;
mod subject_type;

pub use exceptions::has_run_out;
use nsconfig_api::{ConfigKind, FieldPath, NameRule, Spec, TemplateScope, bad_entries, parse_spec};
use nsconfig_matcher::{LabelSelector, Matcher};
use nsconfig_object::{ConfigId, Digest, Kind, ObjectKey, Pair, Problem, Reason};
use nsconfig_renderer::{Diagnostic, Renderer};
pub use order::Order;
pub use outline::{Answer, Candidates, Outline};
pub(crate) use outline::{Binding, Pattern};
pub(crate) use part::Split;
use serde_json::{Value, json};
pub(crate) use shapes::{Shapes, with_templates};
pub use subject_type::SubjectType;

const UNSTAGED_FIELDS: [&str; 9] = [
    "valuesFor",
    "subjectCondition",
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
    /// The spec as JSON.
    pub(crate) text: Box<str>,
    /// Identifies what it selects and renders.
    pub content: Digest,
    /// Identifies that, and how its subjects are divided into waves.
    pub identity: Digest,
    /// For each wave.
    pub(crate) wave_selectors: Vec<Option<LabelSelector>>,
    /// For each template, those that it comes after.
    pub(crate) dependencies: Vec<Vec<usize>>,
    /// For each template.
    pub(crate) order: Vec<Order>,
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
        check_metadata(&object["metadata"]).map_err(invalid)?;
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
        let content = Self::content_of(&object["spec"]);
        let waves = object["spec"]["rollout"]["waves"]
            .as_array()
            .into_iter()
            .flatten();
        let division = Digest::of(&Vec::from_iter(
            waves.map(|wave| [&wave["selector"], &wave["size"]]),
        ));
        let dependencies = spec.dependencies();
        let wave_selectors = spec.waves().iter().enumerate().map(|(index, wave)| {
            let compile = |selector| {
                LabelSelector::compile(&format!("spec.rollout.waves[{index}].selector"), selector)
            };
            wave.selector.as_ref().map(compile).transpose()
        });
        let ready_when = spec.templates.iter().map(|template| {
            let context = ["templateEngine", "helpers", "values", "valuesFor"]
                .map(|name| &object["spec"][name]);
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
            text: object["spec"].to_string().into(),
            content,
            identity: Digest::of(&(content, division)),
            wave_selectors: wave_selectors.collect::<Result<_, _>>().map_err(invalid)?,
            order: Order::of_all(&dependencies),
            dependencies,
            ready_when: ready_when.collect(),
            excluded: excluded.collect(),
            spec,
        })
    }

    /// For one that may have to be told from an earlier config of its name.
    pub(crate) fn compile_as(id: &ConfigId, object: &Value) -> Result<Self, Box<InvalidConfig>> {
        let mut config = Self::compile(id.kind(), object)?;
        config.id = id.clone();
        Ok(config)
    }

    /// Whether the same claims call for the same writes under both.
    pub(crate) fn is_written_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.spec, &other.spec);
        ours.suspend == theirs.suspend
            && ours.suspend_for == theirs.suspend_for
            && ours.priority == theirs.priority
            && self.dependencies == other.dependencies
    }

    /// Leaves out the order of templates, and what acts at once and is never staged.
    pub fn content_of(spec: &Value) -> Digest {
        let mut staged = spec.clone();
        if let Some(fields) = staged.as_object_mut() {
            fields.retain(|name, _| !UNSTAGED_FIELDS.contains(&name.as_str()));
        }
        if let Some(Value::Array(templates)) = staged.get_mut("templates") {
            templates.sort_by_cached_key(Digest::of);
        }
        Digest::of(&staged)
    }

    /// An earlier revision: its own templates, selection and waves, with what acts at once as it is now.
    pub(crate) fn with_staged_part_of(&self, earlier: &str) -> Option<Self> {
        let [earlier, present] =
            [earlier, &self.text].map(serde_json::from_str::<serde_json::Map<String, Value>>);
        let acts_at_once = |(name, _): &(String, Value)| {
            name != "rollout" && UNSTAGED_FIELDS.contains(&name.as_str())
        };
        let staged = earlier
            .ok()?
            .into_iter()
            .filter(|field| !acts_at_once(field));
        let spec = Value::from_iter(staged.chain(present.ok()?.into_iter().filter(acts_at_once)));
        self.with_parsed_spec(spec)
    }

    /// The config as it was under an earlier spec.
    pub(crate) fn with_spec(&self, earlier: &str) -> Option<Self> {
        self.with_parsed_spec(serde_json::from_str(earlier).ok()?)
    }

    fn with_parsed_spec(&self, spec: Value) -> Option<Self> {
        let metadata =
            json!({"name": self.id.name(), "uid": self.uid, "creationTimestamp": self.created});
        let object = json!({"metadata": metadata, "spec": spec});
        let mut earlier = Self::compile_as(&self.id, &object).ok()?;
        // Only the present account's list of subjects is kept up.
        earlier.subjects.read_with_account_of(&self.subjects);
        Some(earlier)
    }

    /// An earlier revision must not gain this one's rights.
    pub(crate) fn may_render(&self, earlier: &Self) -> bool {
        earlier.spec.service_account_ref == self.spec.service_account_ref
            && self.knows_subjects_of(earlier)
    }

    /// An earlier revision is matched against this one's subjects.
    pub(crate) fn knows_subjects_of(&self, earlier: &Self) -> bool {
        earlier.subjects == self.subjects
            && (self.needs_identities() || !earlier.needs_identities())
    }

    pub(crate) fn is_of_aggregate(&self, template: usize) -> bool {
        self.spec.templates[template].scope == TemplateScope::Config
    }

    /// Whether a subject's template comes after one with `scope: Config`.
    pub(crate) fn has_awaited_aggregate(&self) -> bool {
        let mut templates = self.dependencies.iter().enumerate();
        templates.any(|(index, after)| {
            !self.is_of_aggregate(index) && after.iter().any(|it| self.is_of_aggregate(*it))
        })
    }

    /// Those that its templates spell out.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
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

/// A config that the server refuses is lost in a forced sync, which has deleted it by then.
fn check_metadata(metadata: &Value) -> Result<(), Diagnostic> {
    let name = metadata["name"].as_str().unwrap_or_default();
    if let Some(rule) = NameRule::DnsName.broken_by(name) {
        return Err(Diagnostic::new("metadata.name", rule));
    }
    bad_entries(metadata).first().map_or(Ok(()), |entry| {
        let field = format!("metadata.{}['{}']", entry.map, entry.key);
        Err(Diagnostic::new(&field, entry.rule))
    })
}
