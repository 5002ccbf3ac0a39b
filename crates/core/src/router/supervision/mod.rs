//! Looking over a config's subjects as a whole: which objects are unhealthy, and whether a wave has ended.

mod waves;

use std::collections::BTreeMap;
use std::time::Duration;

use nsconfig_api::RolloutStatus;
use nsconfig_object::{ConfigId, Health, Name, ObjectKey, Pair, Problem, Reason, Time};
pub use waves::Advance;
use waves::WaveReport;

use crate::config::Config;
use crate::facts::{View, dependencies, health_of, objects_of, providers};
use crate::prune::Prune;

/// However large a config is, looking it over takes a small share of the time.
const PAUSE_PER_OBJECT: Duration = Duration::from_micros(20);
/// While anything waits, it is looked at again this soon.
const PERIOD: Duration = Duration::from_millis(500);

pub struct Unhealthy {
    pub subject: Name,
    pub why: String,
    since: Time,
    /// Past the timeout, or once it has failed for good.
    pub problem: Option<Problem>,
}

/// How a config stood when it was last looked over.
#[derive(Default)]
pub struct Assessment {
    pub unhealthy: BTreeMap<ObjectKey, Unhealthy>,
    pub waves: Option<WaveReport>,
    /// Something has happened to the config since.
    is_stale: bool,
    generation: i64,
    next: Time,
}

#[derive(Default)]
pub struct Supervision(BTreeMap<ConfigId, Assessment>);

impl Assessment {
    pub fn rollout(&self) -> Option<&RolloutStatus> {
        self.waves.as_ref().map(|report| &report.status)
    }
}

impl Supervision {
    pub fn get(&self, id: &ConfigId) -> Option<&Assessment> {
        self.0.get(id)
    }

    pub fn is_stale(&self, id: &ConfigId) -> bool {
        self.get(id).is_some_and(|assessment| assessment.is_stale)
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

    /// Looks over the configs that are due, and returns how their roll-outs move on.
    pub(crate) fn assess(&mut self, view: View, prune: &Prune) -> Vec<(ConfigId, Advance)> {
        let mut advances = Vec::new();
        for (id, assessment) in &mut self.0 {
            let waits = !assessment.unhealthy.is_empty() || view.rollouts.is_under_way(id);
            let is_due = assessment.next <= view.now
                && (assessment.is_stale || (waits && assessment.next + PERIOD <= view.now));
            let (Some(config), Some(stored)) = (view.renderable(id), view.configs.stored(id))
            else {
                assessment.is_stale = false;
                continue;
            };
            if !is_due || view.desired.queue().is_sweeping(id) {
                continue;
            }
            // The timeout starts again with an edit, but not with the operator.
            let is_new = std::mem::replace(&mut assessment.generation, stored.edition.generation)
                != stored.edition.generation;
            let earlier = std::mem::take(&mut assessment.unhealthy);
            for (key, subject, health) in unhealthy(view, config) {
                let since = match earlier.get(key).filter(|_| !is_new) {
                    Some(known) => known.since,
                    None if stored
                        .not_ready
                        .iter()
                        .any(|object| *object == key.to_string()) =>
                    {
                        Time::default()
                    }
                    None => view.now,
                };
                assessment
                    .unhealthy
                    .insert(key.clone(), judge(config, subject, health, since, view.now));
            }
            assessment.waves = None;
            if !config.spec.waves().is_empty() && view.states.are_honoured() {
                let (report, advance) = waves::assess(view, prune, config, &assessment.unhealthy);
                assessment.waves = Some(report);
                advances.extend(advance.map(|advance| (id.clone(), advance)));
            }
            assessment.is_stale = false;
            assessment.next = view.now + PAUSE_PER_OBJECT * view.desired.claims().count(id);
        }
        advances
    }
}

fn judge(config: &Config, subject: Name, health: Health, since: Time, now: Time) -> Unhealthy {
    let timeout = config.spec.health_timeout();
    let (why, message) = match health {
        Health::Failed(why) => (why.clone(), Some(format!("it has failed: {why}"))),
        Health::InProgress(why) => {
            let message = format!("it is not healthy after {timeout:?}: {why}");
            (why, (now.since(since) >= timeout).then_some(message))
        }
        Health::Current => (String::new(), None),
    };
    Unhealthy {
        subject,
        why,
        since,
        problem: message.map(|message| Problem::new(Reason::NotReady, message)),
    }
}

/// Under `wait` all objects count, and otherwise those that another is held back for.
fn unhealthy<'a>(view: View<'a>, config: &Config) -> Vec<(&'a ObjectKey, Name, Health)> {
    let mut found = Vec::new();
    for (subject, keys) in view.desired.selected(&config.id) {
        let pair = Pair::new(config.id.clone(), subject.clone());
        let Some(revision) = view
            .revision_of(&pair)
            .filter(|_| view.suspension(&pair).is_none())
        else {
            continue;
        };
        let mut note = |key: &ObjectKey, claim| {
            let health =
                health_of(view, revision, key, claim).filter(|health| *health != Health::Current);
            let key = view.desired.claims().interned(key);
            found.extend(
                key.zip(health)
                    .map(|(key, health)| (key, claim.pair.subject.clone(), health)),
            );
        };
        let providers = providers(revision, &pair);
        for (key, claim) in keys
            .iter()
            .filter_map(|key| Some((key, view.desired.claims().get(key, &pair)?)))
        {
            if config.spec.wait {
                note(key, claim);
            } else if view.schedule.is_held_back(key, &pair) {
                let templates = dependencies(revision, claim);
                let awaited = providers
                    .iter()
                    .flat_map(|provider| objects_of(view, provider, templates));
                awaited.for_each(|(other, claim)| note(other, claim));
            }
        }
    }
    found
}
