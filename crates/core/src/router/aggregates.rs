//! Keeping an aggregate's members in step with its config's subjects, and on record.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nsconfig_api::Subject;
use nsconfig_object::{
    ConfigId, DesiredObject, Digest, Mark, Name, ObjectKey, Pair, Problem, Reason, may_show,
    probing_apply,
};
use nsconfig_protocol::Resource;

use super::Router;
use crate::configs::Record;
use crate::desired::{Environment, MembersPast, Membership, evaluate_aggregate_of};
use crate::messages::{Probe, ProbingApply};
use crate::rollout::Fallback;

/// A record is a ConfigMap, which holds 1 MiB.
const MAX_RECORDED_MEMBERS: usize = 20_000;
/// The stored subjects of one config share a Secret with its history.
const MAX_FALLBACK_BYTES: usize = 512 << 10;
/// Each probe tries this many of an aggregate's objects at most.
const MAX_PROBED_OBJECTS: usize = 8;

impl Router {
    /// The pair has been evaluated.
    pub(super) fn note_membership(&mut self, pair: &Pair, membership: Membership) {
        let view = view!(self);
        let Some(slot) = view.configs.slot(&pair.config).filter(|_| !pair.is_whole()) else {
            return;
        };
        let recorded = &slot.record().members;
        let Some(aggregate) = view.desired.aggregate(&pair.config) else {
            return;
        };
        if pair.is_aggregate() {
            if aggregate.dropouts().next().is_some() {
                self.prune.note_record();
            }
            if membership == Membership::Selected {
                let members = aggregate.written().take(MAX_RECORDED_MEMBERS);
                self.record_members(&pair.config, members.map(Digest::of).collect());
                self.store_fallbacks(&pair.config, false);
            }
            return;
        }
        let past = match recorded.len() {
            _ if recorded.contains(&Digest::of(&pair.subject)) => MembersPast::Written,
            0 | MAX_RECORDED_MEMBERS if slot.saved().is_some() => MembersPast::Unknown,
            _ => MembersPast::NotWritten,
        };
        // Its values are for the aggregate's templates, which may be of another revision than its own.
        let with_values = |subject: &Subject| {
            let config = view.revision_of(&Pair::aggregate(&pair.config))?;
            let subject = config.with_values(&pair.subject, Cow::Borrowed(subject), self.now);
            Some(subject.into_owned())
        };
        let subject = view.subject(pair).and_then(with_values);
        let history = view.states.get(&pair.config);
        let fallback = history.and_then(|history| history.fallbacks.get(&pair.subject));
        let recalled = fallback
            .filter(|_| past == MembersPast::Written)
            .and_then(|it| {
                let mut subject =
                    Subject::new(pair.config.kind(), &serde_json::from_str(&it.object).ok()?);
                subject.holds_secret = it.holds_secret;
                with_values(&subject)
            });
        if let Some(recalled) = recalled {
            self.desired.recall_member(pair, recalled);
        }
        if self
            .desired
            .note_membership(pair, membership, subject, past, self.now)
        {
            self.prune.note_record();
        }
    }

    /// The grace period keeps what is written for them, so an aggregate that has no object needs none.
    pub(super) fn grace_of_faulty_members(&self, id: &ConfigId) -> Duration {
        let aggregate = self.desired.aggregate(id);
        match aggregate.is_some_and(|it| it.waits_for_faulty()) && self.has_no_aggregate_object(id)
        {
            true => Duration::ZERO,
            false => self.configs.grace(id),
        }
    }

    fn has_no_aggregate_object(&self, id: &ConfigId) -> bool {
        let view = self.view();
        let is_aggregates = |mark: &Mark| mark.pair.config == *id && mark.pair.is_aggregate();
        let mut objects = view.observed.objects();
        !view.is_preview()
            && view.listing(id) == (true, None)
            && !objects.any(|(_, it)| it.marks().any(is_aggregates))
    }

    /// A template that is dropped may be put back, so its members stay on record until its objects have gone.
    pub(super) fn forget_spent_members(&mut self) {
        let view = self.view();
        let is_spent = |id: &&ConfigId| {
            view.configs.mode(id).active().is_some()
                && !view.revisions(id).any(|it| it.renderer.has_aggregates())
                && self.has_no_aggregate_object(id)
        };
        let records = view.configs.records().filter(|it| !it.members.is_empty());
        for id in Vec::from_iter(records.map(|it| &it.config).filter(is_spent).cloned()) {
            self.record_members(&id, BTreeSet::new());
        }
    }

    /// Tells the aggregate what the server made of its latest render, once every object has had its turn.
    pub(super) fn conclude_aggregate(&mut self, id: &ConfigId) {
        if self.desired.take_new_dropouts(id) {
            self.store_fallbacks(id, false);
        }
        if !self
            .desired
            .aggregate(id)
            .is_some_and(|it| it.awaits_answer())
        {
            return;
        }
        let pair = Pair::aggregate(id);
        let fails_as = |key: &ObjectKey, reason: Reason| {
            let mut problems = self.schedule.problems(key).iter();
            problems.any(|(failed, problem)| *failed == pair && problem.reason == reason)
        };
        let is_untried = |key: &ObjectKey| {
            self.schedule.is_pending(key)
                || fails_as(key, Reason::Unavailable)
                || fails_as(key, Reason::WriteLoop)
        };
        let keys = self.desired.claimed_by(&pair).unwrap_or_default().iter();
        if keys.clone().any(is_untried) {
            return;
        }
        let refused = keys.filter(|key| fails_as(key, Reason::Rejected));
        let refused = Vec::from_iter(refused.take(MAX_PROBED_OBJECTS).cloned());
        let was_taken = refused.is_empty();
        self.desired.note_answer(id, refused, self.now);
        if was_taken {
            self.store_fallbacks(id, true);
        }
    }

    /// For a preview, which has written nothing: the server is asked whether it would take the config's aggregate.
    pub fn question_aggregate(&mut self, id: &ConfigId) {
        let keys = self.desired.claimed_by(&Pair::aggregate(id));
        let keys = keys.into_iter().flatten().take(MAX_PROBED_OBJECTS);
        self.desired
            .note_answer(id, keys.cloned().collect(), self.now);
    }

    /// For a preview: the subjects that the config's aggregate fails for have had their grace period.
    pub fn assume_left_out(&mut self, id: &ConfigId) {
        self.desired.leave_out_faulty(id, self.now);
    }

    /// Each must be answered through [`Self::handle_probe`].
    pub fn take_probes(
        &mut self,
        environment: &dyn Environment,
        resource_of: impl Fn(&DesiredObject) -> Option<Resource>,
    ) -> Vec<Probe> {
        let ids = Vec::from_iter(self.desired.aggregating().cloned());
        let probe = |id: ConfigId| {
            let config = self.view().revision_of(&Pair::aggregate(&id))?.clone();
            let (keys, subjects) = self.desired.take_probe(&id)?;
            let subjects = Vec::from_iter(&subjects);
            let rendered = evaluate_aggregate_of(&config, &subjects, &self.settings, environment);
            let apply = |(desired, _): &(DesiredObject, _)| {
                let key = Some(&desired.key).filter(|key| keys.contains(key))?;
                let (manager, object) =
                    probing_apply(desired, self.observed.get(key), &self.settings.keyring);
                let marks = Vec::from_iter(self.observed.marks(key).cloned());
                let showable = may_show(key, std::slice::from_ref(desired), &marks);
                Some(ProbingApply {
                    path: resource_of(desired)?.path(&key.namespace, &key.name),
                    manager,
                    object,
                    is_secret: !(showable.new && showable.old),
                })
            };
            Some(Probe {
                applies: rendered.objects.iter().filter_map(apply).collect(),
                account: self.configs.account(&id).cloned(),
                config: id,
            })
        };
        ids.into_iter().filter_map(probe).collect()
    }

    pub fn handle_probe(&mut self, id: &ConfigId, answer: Result<(), Problem>) {
        self.desired.note_probe(id, answer, self.now);
        self.timers.is_tick_awaited = true;
        if self
            .desired
            .aggregate(id)
            .is_some_and(|it| !it.is_probing())
        {
            self.store_fallbacks(id, false);
        }
    }

    /// A restart would otherwise drop the subjects that the aggregate fails for, or that were deleted just now.
    /// Until the server has taken the render, those that are stored may turn out to be needed too.
    fn store_fallbacks(&mut self, id: &ConfigId, was_taken: bool) {
        let Some(subjects) = self.desired.aggregate(id).and_then(|it| it.fallbacks()) else {
            return;
        };
        let mut all = Vec::from_iter(subjects.map(|(name, subject)| {
            let (object, holds_secret) = (subject.json().to_string(), subject.holds_secret);
            (
                name.clone(),
                Fallback {
                    object,
                    holds_secret,
                },
            )
        }));
        let stored = self.states.get(id).into_iter().flat_map(|it| &it.fallbacks);
        let unsure =
            stored.filter(|(name, _)| !was_taken && all.iter().all(|(other, _)| other != *name));
        all.extend(Vec::from_iter(
            unsure.map(|(name, it)| (name.clone(), it.clone())),
        ));
        // A large subject takes no other's room.
        all.sort_by_key(|(_, fallback)| fallback.object.len());
        let mut bytes = 0;
        let fallbacks =
            BTreeMap::<Name, _>::from_iter(all.into_iter().take_while(|(_, fallback)| {
                bytes += fallback.object.len();
                bytes <= MAX_FALLBACK_BYTES
            }));
        if self
            .states
            .get(id)
            .is_some_and(|it| it.fallbacks != fallbacks)
        {
            self.states
                .change(id, |history| history.fallbacks = fallbacks);
        }
    }

    /// After a rename or a split, an aggregate still holds the subjects that are suspended, failing or on their way out.
    pub(super) fn inherit_members(&mut self, id: &ConfigId) {
        let (Some(heir), Some(slot)) = (self.configs.mode(id).active(), self.configs.slot(id))
        else {
            return;
        };
        let mut records = self.configs.records();
        let is_origin = |it: &&Record| {
            !it.members.is_empty() && self.states.has_had_aggregate_of(&it.config, heir)
        };
        let origin = slot
            .record()
            .members
            .is_empty()
            .then(|| records.find(is_origin));
        let Some(Record {
            config, members, ..
        }) = origin.flatten().cloned()
        else {
            return;
        };
        drop(records);
        self.record_members(id, members);
        if let (Some(origin), Some(_)) = (self.states.get(&config), self.states.get(id)) {
            let fallbacks = origin.fallbacks.clone();
            self.states.change(id, |it| it.fallbacks = fallbacks);
        }
    }

    fn record_members(&mut self, id: &ConfigId, members: BTreeSet<Digest>) {
        if self
            .configs
            .slot(id)
            .is_some_and(|slot| slot.record().members != members)
            && let Some(record) = self.configs.edit_record(id)
        {
            record.members = members;
        }
    }
}
