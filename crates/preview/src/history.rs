//! A config's last revisions, from the operator's Secrets.

use nsconfig_core::rollout::{Approval, Approved, History, Revision, SHOWN_REVISIONS};
use nsconfig_object::{ConfigId, Time};
use nsconfig_protocol::Resource;
use serde::Serialize;
use serde_json::{Value, json};

use crate::snapshot::{Intent, Snapshot};
use crate::{Error, Inspection, runtime};

#[derive(Debug, Serialize)]
pub struct RevisionLog {
    pub revision: u32,
    pub began: String,
    pub state: String,
    /// In the order in which they happened.
    pub steps: Vec<LoggedStep>,
}

#[derive(Debug, Serialize)]
pub struct LoggedStep {
    pub time: String,
    pub what: String,
}

/// The oldest first.
pub fn history(inspection: &Inspection, config: &str) -> Result<Vec<RevisionLog>, Error> {
    with_history(inspection, config, |_, _, history| {
        let revisions = history.revisions();
        Ok(revisions[revisions.len().saturating_sub(SHOWN_REVISIONS)..]
            .iter()
            .map(log)
            .collect())
    })
}

/// The config as it was when the revision began.
pub fn config_at(inspection: &Inspection, config: &str, number: u32) -> Result<Value, Error> {
    with_history(inspection, config, |snapshot, id, history| {
        let revision = history
            .revisions()
            .iter()
            .find(|revision| revision.number == number);
        let text =
            revision.and_then(|revision| snapshot.router.view().states.spec(id, revision.spec?));
        let spec = text.and_then(|text| serde_json::from_str::<Value>(&text).ok());
        let spec = spec.ok_or_else(|| Error::Absent(format!("revision {number} of {id}")))?;
        let api_version = Resource::of_configs(id.kind()).api_version;
        Ok(
            json!({"apiVersion": api_version, "kind": id.kind(), "metadata": {"name": id.name()}, "spec": spec}),
        )
    })
}

fn with_history<T>(
    inspection: &Inspection,
    config: &str,
    read: impl FnOnce(&Snapshot, &ConfigId, &History) -> Result<T, Error>,
) -> Result<T, Error> {
    runtime()?.block_on(async {
        let snapshot = Snapshot::open(inspection, Intent::Foresee).await?;
        let id = snapshot.find_config_or_record(config)?;
        let history = snapshot.router.view().states.get(&id);
        read(
            &snapshot,
            &id,
            history.ok_or_else(|| Error::NoHistory(id.clone()))?,
        )
    })
}

fn log(revision: &Revision) -> RevisionLog {
    let approved = |approval: &Approval| {
        (
            approval.at,
            format!("{} approved {}", approval.by, approval.of),
        )
    };
    let is_of_release =
        |it: &&Approval| matches!(it.of, Approved::Wave(wave) if wave <= revision.waves.len());
    let mut others = revision
        .approvals
        .iter()
        .filter(|it| !is_of_release(it))
        .peekable();
    let mut steps = Vec::new();
    for (number, wave) in (1..).zip(&revision.waves) {
        // Within one second, an approval comes before the release that it led to.
        let led_to_it =
            |it: &&Approval| number > 1 && it.of != Approved::All && it.at <= wave.released_at;
        steps.extend(std::iter::from_fn(|| others.next_if(led_to_it)).map(approved));
        steps.extend(revision.approval_of(Approved::Wave(number)).map(approved));
        steps.push((
            wave.released_at,
            format!("wave {number} released; subjects: {}", wave.subjects),
        ));
        steps.extend(
            wave.halts
                .iter()
                .map(|time| (*time, format!("halted at wave {number}"))),
        );
    }
    steps.extend(others.map(approved));
    steps.extend(
        revision
            .end
            .map(|(ending, time)| (time, ending.to_string())),
    );
    steps.sort_by_key(|(time, _)| *time);
    let shown = |time: i64| Time::from_unix_seconds(time).to_string();
    RevisionLog {
        revision: revision.number,
        began: shown(revision.began_at),
        state: revision
            .end
            .map_or("under way".into(), |(ending, _)| ending.to_string()),
        steps: steps
            .into_iter()
            .map(|(time, what)| LoggedStep {
                time: shown(time),
                what,
            })
            .collect(),
    }
}
