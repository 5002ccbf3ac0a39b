//! A config as the cluster stores it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nsconfig_api::{RolloutStatus, Status};
use nsconfig_object::{Account, ConfigId, Name, Problem, Reason, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use super::leftovers::unheld_clause;
use super::record::Record;
use crate::config::{Config, Outline};
use crate::rollout::UserRequest;

/// While a config holds one of these, the incumbent would delete its objects along with it.
pub const INCUMBENTS_FINALIZERS: [&str; 4] = [
    "namespaceconfig-controller",
    "groupconfig-controller",
    "userconfig-controller",
    "namespace-config-operator",
];

/// On a config, or on the record of one that has gone, with the token of a hold.
pub const APPROVE_PRUNE: &str = "nsconfig.io/approve-prune";

/// A record is a ConfigMap, which holds 1 MiB.
const MOST_OUTLINE_BYTES: usize = 256 << 10;

pub struct StoredConfig {
    pub edition: Edition,
    /// The config as it runs, or why it does not.
    pub compiled: Result<Arc<Config>, Problem>,
    /// Of one that does not run: a config of only its plain selectors and its `subjectCondition`.
    pub(crate) selection: Option<Box<Config>>,
    pub prune_approval: Option<String>,
    pub requests: Vec<UserRequest>,
    /// The objects that its status gave up waiting for.
    pub not_ready: Vec<String>,
    /// As its status tells it.
    pub rollout: Option<RolloutStatus>,
    pub version: u64,
}

/// All of a config that bears on its mode.
#[derive(PartialEq)]
pub struct Edition {
    pub uid: String,
    pub generation: i64,
    pub is_being_deleted: bool,
    pub needs_adoption: bool,
    unheld_clause: Option<String>,
}

impl Edition {
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let mut incumbents = INCUMBENTS_FINALIZERS.into_iter();
        Self {
            uid: metadata["uid"].as_str().unwrap_or_default().to_owned(),
            generation: metadata["generation"].as_i64().unwrap_or_default(),
            is_being_deleted: !metadata["deletionTimestamp"].is_null(),
            needs_adoption: incumbents.any(|name| has_finalizer(object, name)),
            unheld_clause: unheld_clause(object),
        }
    }
}

impl StoredConfig {
    /// `compiled` is given where the edition has not changed.
    pub(super) fn read(
        id: &ConfigId,
        object: &Value,
        compiled: Option<Result<Arc<Config>, Problem>>,
    ) -> Self {
        let edition = Edition::of(object);
        let version = object["metadata"]["resourceVersion"].as_str();
        let status = Status::deserialize(&object["status"]).unwrap_or_default();
        let is_current = status.observed_generation == edition.generation;
        let not_ready = status
            .failures
            .into_iter()
            .filter(|failure| is_current && failure.reason == Reason::NotReady.to_string());
        let compiled = compiled.unwrap_or_else(|| compile(id, object, &edition));
        Self {
            selection: compiled
                .is_err()
                .then(|| selection_of(id, object))
                .flatten(),
            compiled,
            edition,
            prune_approval: annotation(object, APPROVE_PRUNE),
            requests: UserRequest::all_on(object),
            rollout: status.rollout,
            not_ready: not_ready.map(|failure| failure.object).collect(),
            version: version.and_then(|text| text.parse().ok()).unwrap_or(0),
        }
    }

    /// Notes what clean-up will need to know of the config.
    pub(super) fn note_in(
        &self,
        record: &mut Record,
        object: &Value,
        is_new_edition: bool,
        now: Time,
    ) {
        let edition = &self.edition;
        let is_orphaning =
            edition.is_being_deleted && (record.keeps_objects || has_finalizer(object, "orphan"));
        record.keeps_objects =
            object["spec"]["suspend"] == true || edition.needs_adoption || is_orphaning;
        record.was_deleted = false;
        if is_new_edition {
            record.outline = Outline::of(object).at_most(MOST_OUTLINE_BYTES);
        }
        record.suspended = suspended_subjects(object, now);
        let stated = stated_account(object);
        if (stated.is_some() || self.compiled.is_ok()) && record.account != stated {
            record.account = stated;
            record.members.clear();
        }
        if let Ok(config) = &self.compiled {
            let spec = &config.spec;
            record.spending.is_held &= record.prune_limit == spec.prune_limit;
            record.prune_limit = spec.prune_limit;
            record.deletion_grace = spec.deletion_grace;
        }
        let config = self.compiled.as_deref().ok().or(self.selection.as_deref());
        record
            .conditions
            .extend(config.and_then(super::WrittenCondition::of));
    }
}

/// The admission policy goes by this field, whether or not the config compiles.
pub(super) fn stated_account(object: &Value) -> Option<Account> {
    Account::deserialize(&object["spec"]["serviceAccountRef"]).ok()
}

fn selection_of(id: &ConfigId, object: &Value) -> Option<Box<Config>> {
    let fields = [
        "subject",
        "labelSelector",
        "annotationSelector",
        "serviceAccountRef",
        "subjectCondition",
    ];
    let stated = fields
        .into_iter()
        .filter_map(|name| Some((name, object["spec"].get(name)?.clone())));
    let reduced = json!({"metadata": {"name": id.name()}, "spec": Value::from_iter(stated)});
    Config::compile_as(id, &reduced).ok().map(Box::new)
}

/// From the JSON, so that a config that does not compile keeps its suspensions.
fn suspended_subjects(object: &Value, now: Time) -> BTreeSet<Name> {
    let has_ended = |entry: &Value| {
        let until = entry["until"]
            .as_str()
            .and_then(|text| text.parse::<jiff::Timestamp>().ok());
        until.is_some_and(|until| Time::from(until) <= now)
    };
    let entries = object["spec"]["suspendFor"]
        .as_array()
        .into_iter()
        .flatten();
    entries
        .filter(|entry| !has_ended(entry))
        .filter_map(|entry| entry["name"].as_str())
        .map(Name::new)
        .collect()
}

pub(super) fn annotation(object: &Value, name: &str) -> Option<String> {
    let value = object["metadata"]["annotations"][name].as_str();
    value.map(str::to_owned)
}

pub(super) fn labels(object: &Value) -> BTreeMap<String, String> {
    BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default()
}

fn has_finalizer(object: &Value, name: &str) -> bool {
    let finalizers = object["metadata"]["finalizers"].as_array();
    finalizers.is_some_and(|all| all.iter().any(|finalizer| finalizer == name))
}

fn compile(id: &ConfigId, object: &Value, edition: &Edition) -> Result<Arc<Config>, Problem> {
    if edition.needs_adoption {
        let message = format!(
            "namespace-configuration-operator still holds this config; stop it, then run `nsconfig adopt {}`",
            id.name()
        );
        return Err(Problem::new(Reason::NeedsAdoption, message));
    }
    if let Some(path) = &edition.unheld_clause {
        let message = format!(
            "{path}: no field manager holds this clause, so an apply dropped it and the server kept it; remove it with `kubectl edit`, or state it again"
        );
        return Err(Problem::new(Reason::InvalidSpec, message));
    }
    match std::panic::catch_unwind(|| Config::compile_as(id, object)) {
        Ok(compiled) => compiled.map(Arc::new).map_err(|invalid| invalid.problem),
        Err(_) => Err(Problem::engine_fault(Reason::InvalidSpec)),
    }
}
