//! When each config is looked over as a whole, and for how long its objects have been unhealthy.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nsconfig_object::{ConfigId, Health, Name, ObjectKey, Problem, Reason, Time};

use super::decision::WaveReport;

/// However large a config is, looking it over takes a small share of the time.
const PAUSE_PER_OBJECT: Duration = Duration::from_micros(20);
/// While anything waits, it is looked at again this soon.
const PERIOD: Duration = Duration::from_millis(500);

/// An object that something waits for, and that is not known to be healthy.
pub struct Finding {
    pub key: ObjectKey,
    pub subject: Name,
    /// Tells one render of the object from another.
    pub render: [u8; 8],
    /// None while it is being written.
    pub health: Option<Health>,
    /// The config's status says that the timeout is over.
    pub was_given_up: bool,
}

pub struct Unhealthy {
    pub subject: Name,
    pub why: String,
    /// Its watch has yet to show it, so it may well be healthy.
    pub is_unobserved: bool,
    /// Past the timeout, or once it has failed for good.
    pub problem: Option<Problem>,
    render: [u8; 8],
    since: Time,
}

/// How a config stood when it was last looked over.
#[derive(Default)]
pub struct Assessment {
    pub unhealthy: BTreeMap<ObjectKey, Unhealthy>,
    pub waves: Option<WaveReport>,
    /// The objects whose timeout this process keeps, so that an old failure in status does not count for a new render.
    timed: BTreeSet<ObjectKey>,
    /// Something has happened to the config since.
    is_stale: bool,
    next: Time,
}

#[derive(Default)]
pub struct Supervision(BTreeMap<ConfigId, Assessment>);

impl Supervision {
    pub fn get(&self, id: &ConfigId) -> Option<&Assessment> {
        self.0.get(id)
    }

    pub fn is_stale(&self, id: &ConfigId) -> bool {
        self.get(id).is_some_and(|assessment| assessment.is_stale)
    }

    pub(crate) fn due(
        &self,
        is_rolling_out: impl Fn(&ConfigId) -> bool,
        now: Time,
    ) -> Vec<ConfigId> {
        let is_due = |(id, it): &(&ConfigId, &Assessment)| {
            let mut progress = it.waves.iter().flat_map(|it| &it.status.progress);
            let waits = !it.unhealthy.is_empty()
                || is_rolling_out(id)
                || progress.any(|wave| wave.ready < wave.subjects);
            it.next <= now && (it.is_stale || (waits && it.next + PERIOD <= now))
        };
        self.0
            .iter()
            .filter(is_due)
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Only configs that wait for something are looked over.
    pub(crate) fn follow(&mut self, id: &ConfigId, is_supervised: bool) {
        if is_supervised {
            self.0.entry(id.clone()).or_default().is_stale = true;
        } else {
            self.0.remove(id);
        }
    }

    pub(crate) fn touch(&mut self, id: &ConfigId) {
        if let Some(assessment) = self.0.get_mut(id) {
            assessment.is_stale = true;
        }
    }

    /// The timeout starts again with each render of an object, but not with the operator.
    pub(crate) fn note_health(
        &mut self,
        id: &ConfigId,
        findings: Vec<Finding>,
        timeout: Duration,
        now: Time,
    ) {
        let Some(assessment) = self.0.get_mut(id) else {
            return;
        };
        let mut earlier = std::mem::take(&mut assessment.unhealthy);
        let timed = std::mem::take(&mut assessment.timed);
        for finding in findings {
            let was_timed = timed.contains(&finding.key);
            if was_timed || finding.health.is_some() {
                assessment.timed.insert(finding.key.clone());
            }
            let known = earlier
                .remove(&finding.key)
                .filter(|known| known.render == finding.render);
            let first = if finding.was_given_up && !was_timed {
                Time::default()
            } else {
                now
            };
            let since = known.as_ref().map_or(first, |known| known.since);
            if let Some(unhealthy) = judge(&finding, since, timeout, now).or(known) {
                assessment.unhealthy.entry(finding.key).or_insert(unhealthy);
            }
        }
    }

    /// Ends a look over the config's `objects`.
    pub(crate) fn conclude(
        &mut self,
        id: &ConfigId,
        waves: Option<WaveReport>,
        objects: u32,
        now: Time,
    ) {
        if let Some(assessment) = self.0.get_mut(id) {
            assessment.waves = waves;
            assessment.is_stale = false;
            assessment.next = now + PAUSE_PER_OBJECT * objects;
        }
    }

    /// The config cannot be looked over, and stands as it did.
    pub(crate) fn pass_over(&mut self, id: &ConfigId) {
        if let Some(assessment) = self.0.get_mut(id) {
            assessment.is_stale = false;
        }
    }
}

fn judge(finding: &Finding, since: Time, timeout: Duration, now: Time) -> Option<Unhealthy> {
    let health = finding.health.as_ref()?;
    let why = match health {
        Health::Failed(why) | Health::InProgress(why) => why,
        Health::Unobserved | Health::Current => "its status has not been observed yet",
    };
    let message = match health {
        Health::Failed(_) => Some(format!("it has failed: {why}")),
        _ => (now.since(since) >= timeout)
            .then(|| format!("it is not healthy after {timeout:?}: {why}")),
    };
    Some(Unhealthy {
        subject: finding.subject.clone(),
        why: why.to_owned(),
        is_unobserved: *health == Health::Unobserved,
        problem: message.map(|message| Problem::new(Reason::NotReady, message)),
        render: finding.render,
        since,
    })
}
