//! What pruning is told, and what an object's turn may do about its stray marks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use nsconfig_api::Subject;
use nsconfig_object::{
    ALL_SUBJECTS, ConfigId, DesiredObject, Digest, Leaver, Mark, Name, ObjectFacts, ObjectKey,
    Pair, Purpose, Reason, Time, release_of,
};

use super::View;
use super::authority::{may_have_say, powerless};
use super::barriers::departures;
use super::checks::{add_to_check, check_id, may_be_data};
use super::staging::is_served;
use crate::config::{Answer, Config};
use crate::configs::{Manner, Mode};
use crate::desired::Lack;
use crate::prune::{
    Check, CheckId, Circumstances, DeletionTerms, Departures, Dropout, Release, StrayFacts,
};
use crate::sources::Applicant;

impl StrayFacts for View<'_> {
    fn now(&self) -> Time {
        self.now
    }

    fn terms(&self) -> BTreeMap<&ConfigId, DeletionTerms<'_>> {
        let created =
            |it: &Arc<Config>| Some(Time::from(it.created.parse::<jiff::Timestamp>().ok()?));
        let terms = self.configs.records().map(|record| {
            let id = &record.config;
            let mode = self.configs.mode(id);
            let is_known = matches!(mode, Mode::Gone(_)) || self.renderable(id).is_some();
            let terms = DeletionTerms {
                record,
                is_unexplained: self.configs.manner(id) == Some(Manner::Unknown),
                is_managed: mode.outline().is_some(),
                is_missing: matches!(mode, Mode::Missing(_)),
                is_gone: matches!(mode, Mode::Gone(_)),
                succeeded_at: successors(*self, id).filter_map(created).max(),
                is_listed: mode.outline().is_some() && self.listing(id).0,
                is_sweeping: self.desired.queue().is_sweeping(id),
                is_evaluated: is_known && !self.desired.is_evaluating(id),
                is_writing: self.schedule.counts(id).busy > 0,
                approvals: self.configs.prune_approvals(id).collect(),
            };
            (id, terms)
        });
        terms.collect()
    }

    fn grace(&self, id: &ConfigId) -> Duration {
        self.configs.grace(id)
    }

    fn is_behind(&self, id: &ConfigId, horizon: Time) -> bool {
        self.desired.queue().is_behind(id, horizon)
    }

    fn subjects_served_beside(&self, id: &ConfigId, others: &BTreeSet<&Name>) -> usize {
        // Where an aggregate loses objects, its others count and not its members.
        let loses_objects = others.iter().any(|it| it.starts_with(ALL_SUBJECTS));
        let has_members = self.desired.aggregate(id).is_some() && !loses_objects;
        let has_objects =
            |subject: &Name| is_served(*self, &Pair::new(id.clone(), subject.clone()));
        let served = self.desired.selected(id).map(|(subject, keys)| match () {
            _ if loses_objects && *subject == ALL_SUBJECTS => keys.len(),
            _ => usize::from(!others.contains(subject) && (has_members || has_objects(subject))),
        });
        let passed_on = successors(*self, id).map(|it| self.desired.selected_count(&it.id));
        served.chain(passed_on.max()).sum()
    }

    fn losses_of_later_waves(&self, id: &ConfigId, losers: &[&Name]) -> Vec<Name> {
        super::members::losses_of_later_waves(*self, id, losers)
    }

    fn is_suspended(&self, pair: &Pair) -> bool {
        self.suspension(pair).is_some()
    }

    fn uid(&self, key: &ObjectKey) -> Option<Digest> {
        self.observed.get(key).map(|observed| observed.uid)
    }

    fn unbacked(&self, key: &ObjectKey) -> Vec<Pair> {
        self.stray_marks(key)
            .map(|mark| mark.pair.clone())
            .collect()
    }

    fn is_reachable(&self, key: &ObjectKey) -> bool {
        self.namespace_problem(key).is_none()
    }

    /// A claim that is refused, or that its account could not write, does not keep another's object alive.
    fn is_wanted(&self, key: &ObjectKey) -> bool {
        let has_written =
            |id: &ConfigId| self.observed.marks(key).any(|mark| mark.pair.config == *id);
        let is_refused = |pair: &Pair| {
            let mut problems = self.schedule.problems(key).iter();
            problems.any(|(failed, problem)| {
                failed == pair
                    && match problem.reason {
                        Reason::Conflict => true,
                        Reason::Forbidden | Reason::Rejected => !has_written(&pair.config),
                        _ => false,
                    }
            })
        };
        let mut claims = self.desired.claims().on(key).iter();
        claims.any(|claim| {
            !claim.is_forfeited
                && !is_refused(&claim.pair)
                && may_have_say(*self, &claim.pair.config, key)
        })
    }

    fn dropouts(&self, id: &ConfigId) -> Vec<Dropout> {
        let (Some(config), Some(aggregate)) = (self.renderable(id), self.desired.aggregate(id))
        else {
            return Vec::new();
        };
        let dropout = |(name, subject, since): (&Name, &Subject, Time)| {
            let pair = Pair::new(id.clone(), name.clone());
            let is_of_same_kind = subject.kind_name() == config.subjects.kind;
            let is_deleted = is_of_same_kind && is_subject_deleted(*self, config, &pair);
            let namespace = subject.namespace.as_deref().unwrap_or_default();
            // A preview shows what resuming a whole config would do, but not one subject of an aggregate.
            let stays = self.is_suspended(&pair)
                || (!config.spec.suspend && self.stated_suspension(&pair).is_some());
            Dropout {
                key: ObjectKey::new(config.subjects.kind(), namespace, &subject.name),
                id: Digest::of(&(id, name, since.since(Time::default()))),
                due_at: (!stays).then(|| since + self.configs.grace(id)),
                is_harmed: !is_deleted,
                pair,
            }
        };
        aggregate.dropouts().map(dropout).collect()
    }

    fn has_turn_due(&self, key: &ObjectKey) -> bool {
        self.schedule.is_pending(key)
    }

    fn is_stuck(&self, key: &ObjectKey) -> bool {
        self.observed
            .get(key)
            .is_some_and(|observed| observed.terminating)
            || !self.schedule.problems(key).is_empty()
    }

    fn may_be_data(&self, key: &ObjectKey) -> bool {
        may_be_data(*self, key)
    }

    fn departures(&self, key: &ObjectKey, circumstances: Circumstances) -> Departures {
        departures(*self, key, circumstances)
    }

    fn first_release(&self, key: &ObjectKey, leavers: &[Leaver]) -> Option<(Pair, Purpose)> {
        let object = ObjectFacts {
            powerless: &powerless(*self, key, &Applicant::Recurring),
            key,
            observed: self.observed.get(key)?,
            is_own_namespace: self.settings.is_own_namespace(key),
        };
        let is_wanted = self.is_wanted(key);
        leavers.iter().find_map(|leaver| {
            Some((
                leaver.pair.clone(),
                release_of(object, &leaver.pair, leavers, is_wanted)?,
            ))
        })
    }

    /// A subject loses all that it had, or loses something because a source of its lookups went.
    /// One that was deleted counts only where data goes with it.
    fn harms_subject(&self, key: &ObjectKey, release: &Release, left_by_edit: bool) -> bool {
        let pair = &release.pair;
        let Mode::Active(config) = self.configs.mode(&pair.config) else {
            return false;
        };
        let lost_source = || {
            self.desired
                .lack(pair)
                .is_some_and(|lack| lack == Lack::Object || !left_by_edit)
                && config.outline.renders(None, key, Some(&pair.subject)) != Answer::No
        };
        let Some(mark) = self
            .observed
            .get(key)
            .and_then(|observed| observed.mark(pair))
        else {
            return false;
        };
        if !matches!(release.purpose, Purpose::Delete | Purpose::Withdraw) {
            return false;
        }
        if pair.is_aggregate() {
            return true;
        }
        let subject_kind = mark.details().subject_kind.as_ref();
        if subject_kind.is_none_or(|kind| *kind == config.subjects.kind())
            && is_subject_deleted(*self, config, pair)
        {
            let is_data = self.settings.retain_kinds.contains(&key.kind) || mark.generates();
            return release.purpose == Purpose::Delete && is_data;
        }
        !is_served(*self, pair) || lost_source()
    }

    fn check_id(&self, key: &ObjectKey, config: &ConfigId) -> CheckId {
        check_id(*self, key, config)
    }

    fn add_to_check(&self, check: &mut Check, key: &ObjectKey, is_deletion: bool) {
        add_to_check(check, *self, key, is_deletion);
    }
}

/// The configs that a deleted one may have been renamed to.
fn successors<'a>(view: View<'a>, id: &'a ConfigId) -> impl Iterator<Item = &'a Arc<Config>> {
    let outline = match view.configs.mode(id) {
        Mode::Gone(outline) => Some(outline),
        _ => None,
    };
    outline.into_iter().flat_map(move |outline| {
        let all = view.configs.active();
        all.filter(move |it| it.id.kind() == id.kind() && it.outline == *outline)
    })
}

/// A subject outside `subject.namespace` is not listed, which does not show that it has gone.
fn is_subject_deleted(view: View, config: &Config, pair: &Pair) -> bool {
    let listed = config.subjects.namespace.as_deref();
    listed.is_none_or(|namespace| pair.namespace() == Some(namespace))
        && view.subject(pair).is_none_or(|subject| subject.terminating)
}

/// What an object's turn may do about its stray marks.
#[derive(Default)]
pub struct Permit {
    pub leavers: Vec<Leaver>,
    /// Pairs that stay for now, but whose fields others may take.
    pub yielding: Vec<Pair>,
    pub may_delete: bool,
}

/// `stray` is how the object stands as one, with whether it may be deleted where it has been released.
pub fn permit(
    view: View,
    key: &ObjectKey,
    stray: Option<(Circumstances, Option<bool>)>,
    desired_objects: &[DesiredObject],
) -> Permit {
    let Departures { leavers, barred } = match stray {
        Some((circumstances, _)) if view.is_reachable(key) => departures(view, key, circumstances),
        _ => Departures::default(),
    };
    let barred = barred.into_iter().map(|(pair, _)| pair);
    let mut permit = Permit {
        yielding: barred.filter(|pair| !view.is_suspended(pair)).collect(),
        ..Permit::default()
    };
    let released = stray.and_then(|(_, released)| released);
    for leaver in leavers {
        if released.is_some() || is_handed_over(view, key, &leaver, desired_objects) {
            permit.leavers.push(leaver);
        } else {
            permit.yielding.push(leaver.pair);
        }
    }
    let has_no_limit = |desired: &DesiredObject| {
        let slot = view.configs.slot(&desired.pair.config);
        slot.is_some_and(|slot| slot.record().prune_limit.is_none())
    };
    let may_recreate = || desired_objects.iter().all(has_no_limit) && !may_be_data(view, key);
    permit.may_delete = released == Some(true) || (permit.leavers.is_empty() && may_recreate());
    permit
}

/// A pair that is new to the object takes it over in place. That is an update, and does not wait.
fn is_handed_over(
    view: View,
    key: &ObjectKey,
    leaver: &Leaver,
    desired_objects: &[DesiredObject],
) -> bool {
    let marks = || view.observed.marks(key);
    let is_new = |desired: &DesiredObject| {
        marks().all(|mark| mark.pair != desired.pair || mark.is_retained())
    };
    let is_in_same_role = |mark: &Mark| mark.is_makers() || !marks().any(Mark::is_makers);
    desired_objects.iter().any(is_new)
        && marks().any(|mark| mark.pair == leaver.pair && is_in_same_role(mark))
}
