//! How every config and subject stands. A config's own status lists only its first failures.

mod objects;

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_api::Status;
use nsconfig_core::configs::Hold;
use nsconfig_core::router::Router;
use nsconfig_object::{ConfigId, Kind, ObjectKey, Pair, Problem, Reason};
pub use objects::{Holding, Retained};
use serde::{Deserialize, Serialize};

use crate::changes::{FailureGroup, PairFailure, group_failures};
use crate::dry_run::Coverage;
use crate::focus::Focus;
use crate::preview::Preview;

use crate::snapshot::{Intent, Snapshot};
use crate::{Error, Inspection, runtime};

pub struct StatusRequest {
    /// Names of configs. With none, all.
    pub configs: Vec<String>,
    pub finds_failures: bool,
    pub finds_retained: bool,
    /// Also which configs still fill each retained namespace.
    pub finds_fillers: bool,
    pub finds_objects: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Fleet {
    pub configs: Vec<ConfigStatus>,
    pub failures: Vec<FailureGroup>,
    pub held: Vec<Held>,
    pub retained: Vec<Retained>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objects: Option<Vec<Holding>>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigStatus {
    pub config: ConfigId,
    /// Whether the operator has seen the config's latest spec.
    pub is_current: bool,
    /// None for a config that is gone, and whose objects are not yet.
    pub status: Option<Status>,
}

#[derive(Debug, Serialize)]
pub struct Held {
    pub config: ConfigId,
    pub why: String,
    pub count: usize,
    /// The first of them.
    pub objects: Vec<String>,
}

impl Held {
    pub(super) fn new(config: &ConfigId, hold: &Hold) -> Self {
        Self {
            config: config.clone(),
            why: hold.cause.to_string(),
            count: hold.count,
            objects: hold.sample.clone(),
        }
    }
}

pub fn status(inspection: &Inspection, request: &StatusRequest) -> Result<Fleet, Error> {
    runtime()?.block_on(async {
        let mut snapshot = match &request.configs[..] {
            _ if request.finds_objects => Snapshot::open(inspection, Intent::Foresee).await?,
            [only] => Snapshot::open_for(inspection, only).await?,
            _ => Snapshot::open(inspection, Intent::Report).await?,
        };
        let named = request
            .configs
            .iter()
            .map(|name| snapshot.find_config_or_record(name));
        let mut ids: BTreeSet<ConfigId> = named.collect::<Result<_, _>>()?;
        if ids.is_empty() {
            ids.extend(
                snapshot
                    .configs
                    .keys()
                    .chain(snapshot.records.keys())
                    .cloned(),
            );
        }
        let mut fleet = Fleet::default();
        for id in &ids {
            let stored = snapshot.configs.get(id);
            let status =
                stored.map(|config| Status::deserialize(&config["status"]).unwrap_or_default());
            let observed = status.as_ref().map(|status| status.observed_generation);
            fleet.configs.push(ConfigStatus {
                config: id.clone(),
                is_current: observed
                    == stored.and_then(|config| config["metadata"]["generation"].as_i64()),
                status,
            });
            let hold = snapshot
                .records
                .get(id)
                .and_then(|record| record.hold.as_ref());
            fleet.held.extend(hold.map(|hold| Held::new(id, hold)));
        }
        let is_asked_for = |id: &ConfigId| request.configs.is_empty() || ids.contains(id);
        if request.finds_retained {
            fleet.retained =
                objects::retained(&mut snapshot, &is_asked_for, request.finds_fillers).await?;
        }
        if request.finds_objects {
            fleet.objects = Some(objects::holdings(&mut snapshot, &is_asked_for).await?);
        }
        fleet.warnings.extend(snapshot.notes.iter().cloned());
        if request.finds_failures {
            find_failures(snapshot, &mut fleet).await?;
        }
        Ok(fleet)
    })
}

/// What a status lists is the operator's own word. Where it lists fewer subjects than fail, the
/// operator's work is done again on copies, to find the others.
async fn find_failures(mut snapshot: Snapshot<'_>, fleet: &mut Fleet) -> Result<(), Error> {
    let mut failures = Vec::new();
    let mut cut_short = BTreeMap::new();
    for ConfigStatus { config, status, .. } in &fleet.configs {
        let Some(status) = status else { continue };
        failures.extend(
            status
                .failures
                .iter()
                .map(|failure| listed(config, failure)),
        );
        let listed = BTreeSet::from_iter(status.failures.iter().map(|failure| &failure.subject));
        if listed.len() < status.subjects.failed as usize {
            cut_short.insert(config.clone(), status);
        }
    }
    if !cut_short.is_empty() {
        snapshot.activate_stored(|_| false).await?;
        let mut preview = Preview::new(
            snapshot,
            Focus::Configs(cut_short.keys().cloned().collect()),
        );
        preview.run().await?;
        let mut found = preview.failures(cut_short.keys().cloned());
        for (id, status) in &cut_short {
            found.extend(unhealthy(&mut preview.snapshot.router, id, status));
        }
        let has_refusals = |id: &ConfigId| {
            cut_short
                .get(id)
                .is_some_and(|status| status.objects.failed > 0)
        };
        preview
            .planned
            .retain(|_, planned| has_refusals(&planned.pair.config));
        let tried = preview.try_changes(Coverage::All).await;
        found.extend(tried.refused);
        // Status has the names that people use.
        for PairFailure { pair, .. } in &mut found {
            let view = preview.snapshot.router.view();
            let subject = view.shown_name(&pair.config, &pair.subject).into();
            *pair = Pair::new(pair.config.clone(), subject);
        }
        let identity = |failure: &PairFailure| {
            (
                failure.pair.clone(),
                failure.key.as_ref().map(ToString::to_string),
            )
        };
        let known = BTreeSet::from_iter(found.iter().map(identity));
        failures.retain(|failure| !known.contains(&identity(failure)));
        failures.extend(found);
        fleet
            .warnings
            .extend(preview.snapshot.gaps.iter().cloned().chain(tried.warnings));
        snapshot = preview.snapshot;
    }
    for (id, status) in cut_short {
        let of_config = failures.iter().filter(|failure| failure.pair.config == id);
        let subjects = BTreeSet::from_iter(of_config.map(|failure| &failure.pair.subject));
        if let more @ 1.. = (status.subjects.failed as usize).saturating_sub(subjects.len()) {
            fleet.warnings.push(format!("{id}: {more} more subjects fail for causes that only the operator sees; their Events tell them"));
        }
    }
    fleet.failures = group_failures(snapshot.router.view(), failures);
    Ok(())
}

/// Only the operator knows how long each has been so. Once it has given up on one, all are told.
fn unhealthy(router: &mut Router, config: &ConfigId, status: &Status) -> Vec<PairFailure> {
    let mut reasons = status.failures.iter().map(|failure| &failure.reason);
    if !reasons.any(|reason| *reason == Reason::NotReady.to_string()) {
        return Vec::new();
    }
    router.supervise();
    let assessment = router.supervision().get(config);
    let objects = assessment.into_iter().flat_map(|it| &it.unhealthy);
    objects
        .map(|(key, unhealthy)| PairFailure {
            pair: Pair::new(config.clone(), unhealthy.subject.clone()),
            key: Some(key.clone()),
            problem: Problem::new(
                Reason::NotReady,
                format!("it is not healthy: {}", unhealthy.why),
            ),
        })
        .collect()
}

fn listed(config: &ConfigId, failure: &nsconfig_api::Failure) -> PairFailure {
    let key = failure.object.split_once(' ').map(|(kind, path)| {
        let (namespace, name) = path.split_once('/').unwrap_or(("", path));
        ObjectKey::new(Kind::new("", kind), namespace, name)
    });
    let reason = Reason::deserialize(serde_json::Value::from(failure.reason.as_str()));
    PairFailure {
        pair: Pair::new(config.clone(), failure.subject.as_str().into()),
        key,
        problem: Problem::new(reason.unwrap_or(Reason::Rejected), &failure.message),
    }
}
