//! A config's spec. Doc comments here are the text of `kubectl explain`.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::exception::Exception;
use crate::kind::ConfigKind;
use crate::rollout::{Rollout, Suspension, Wave};
use crate::scalars;
use crate::selection::Selection;
use crate::template::{DeletionPolicy, Template};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// Which subjects are selected, and which objects each gets. Every selection field given must hold; none given selects every subject.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Spec {
    /// The kind of the config that this spec was read from.
    #[serde(skip)]
    pub kind: ConfigKind,
    /// The kind of object that a ResourceConfig selects.
    pub subject: Option<SubjectKind>,
    /// These fields stand in the spec itself. They are read apart, as `flatten` would let unknown ones pass.
    #[serde(skip)]
    pub selection: Selection,
    /// At least one entry must hold, beside the other selection fields. Each takes the same fields as the spec.
    pub any_of: Option<Vec<Selection>>,
    /// Data for every template: .Values in Go, values in Jinja.
    pub values: Map<String, Value>,
    /// Other values for single subjects, later entries over earlier ones. A change here acts at once, whatever the waves.
    pub values_for: Vec<Exception>,
    /// Defines (Go) or macros (Jinja) for every template.
    pub helpers: Option<String>,
    /// The language of every template in this config: Go (the default) or Jinja.
    pub template_engine: TemplateEngine,
    /// Where namespaced objects that name no namespace go. The default is the selected namespace. A literal name with no selection field renders the config once, for that namespace.
    pub target_namespace: Option<TargetNamespace>,
    /// Writes, deletions and lookups for this config have only this account's rights.
    pub service_account_ref: Option<ServiceAccountRef>,
    /// While true, nothing is written or deleted for this config.
    pub suspend: bool,
    /// Like suspend, for these subjects only.
    pub suspend_for: Vec<Suspension>,
    /// Where two configs set one field differently, the higher wins and the lower is not stalled. The default is 0.
    pub priority: i32,
    /// How long an object must have been unwanted before it is deleted, as 30s. Replaces the operator's grace period.
    #[serde(deserialize_with = "scalars::duration")]
    #[schemars(with = "Option<String>")]
    pub deletion_grace: Option<Duration>,
    /// When true, Ready also needs every object to be healthy.
    pub wait: bool,
    /// A condition of this type, as Provisioned, is kept in each selected subject's status. It is True while all of the subject's objects are in place, and under wait healthy.
    pub subject_condition: Option<String>,
    /// How long an object that something waits for may be unhealthy before the config stalls. The default is 5m.
    #[serde(deserialize_with = "scalars::duration")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// Stages every change of what the config selects or renders in waves of subjects.
    pub rollout: Option<Rollout>,
    /// More deletions than this in 10 minutes wait for approval. Without it, deletions wait where more than 10 subjects, and more than half, would lose everything.
    pub prune_limit: Option<u32>,
    /// When true, objects that would be deleted with this config also name it as their owner. Kubernetes then deletes them with it, with no grace period.
    pub owner_references: bool,
    /// The objects that each selected subject gets.
    pub templates: Vec<Template>,
}

impl Spec {
    /// The `apiVersion` and `kind` of the subjects.
    pub fn subject_type(&self) -> (&str, &str) {
        let stated = self
            .subject
            .as_ref()
            .map(|subject| (&*subject.api_version, &*subject.kind));
        stated.or(self.kind.subject_type()).unwrap_or_default()
    }

    /// Whether any field narrows the selection.
    pub fn has_selection(&self) -> bool {
        self.any_of.is_some() || !self.selection.is_empty()
    }

    pub fn needs_identities(&self) -> bool {
        self.selection.needs_identities()
            || self
                .any_of
                .iter()
                .flatten()
                .any(Selection::needs_identities)
    }

    pub fn health_timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// The waves that are stated. Subjects that none takes follow last.
    pub fn waves(&self) -> &[Wave] {
        self.rollout.as_ref().map_or(&[], |rollout| &rollout.waves)
    }

    /// For each template, the positions of those that its `after` names.
    pub fn dependencies(&self) -> Vec<Vec<usize>> {
        let templates = self.templates.iter().enumerate();
        let positions: BTreeMap<&String, usize> = templates
            .filter_map(|(index, template)| Some((template.name.as_ref()?, index)))
            .collect();
        let named_by = |template: &Template| {
            let names = template.after.iter();
            names
                .filter_map(|name| positions.get(name).copied())
                .collect()
        };
        self.templates.iter().map(named_by).collect()
    }

    /// The target namespace's name, where no subject can influence it.
    pub fn literal_target(&self) -> Option<&str> {
        let name = self.target_namespace.as_ref()?.name.as_str();
        (!name.contains('{')).then_some(name.trim())
    }

    /// The namespace that a bundle installs into. A selector given, even empty, asks for subjects.
    pub fn bundle_namespace(&self) -> Option<&str> {
        let selects = self.has_selection()
            || self.selection.label_selector.is_some()
            || self.selection.annotation_selector.is_some()
            || self.selection.match_regex.is_some();
        self.literal_target()
            .filter(|_| !selects && self.kind == ConfigKind::Namespace)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum TemplateEngine {
    #[default]
    Go,
    Jinja,
}

/// The namespace for namespaced objects that name none.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TargetNamespace {
    /// The namespace's name, or a template for it.
    pub name: String,
    /// When true, the namespace is created first where it is absent.
    #[serde(default)]
    pub create: bool,
    /// When true, objects that name another namespace go here too, and references to the namespaces that they left follow.
    #[serde(default)]
    pub r#override: bool,
    /// What happens to a namespace that was created once it is no longer needed: Retain (the default) or Delete.
    pub deletion_policy: Option<DeletionPolicy>,
}

/// A ServiceAccount.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceAccountRef {
    /// The account's name.
    pub name: String,
    /// The account's namespace.
    pub namespace: String,
}

/// A kind of object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SubjectKind {
    /// The group and version, as apps/v1.
    pub api_version: String,
    /// The kind, as Deployment.
    pub kind: String,
    /// Only objects in this namespace are subjects. The default is every namespace.
    pub namespace: Option<String>,
}
