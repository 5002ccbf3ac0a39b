//! Revisions, waves and health.

use nsconfig_api::ConfigKind;
use nsconfig_object::{ConfigId, Name, ObjectKey, Time};

use super::Router;
use super::notices::{self, Severity};
use super::tally::is_busy;
use crate::configs::Mode;
use crate::facts::{findings, members};
use crate::migrate::{Former, FormerState};
use crate::queue::Priority;
use crate::rollout::{Approved, History, UserRequest, Wish};
use crate::store::Shelf;
use crate::watches::Watched;

fn sources_of_revisions() -> impl Iterator<Item = Watched> {
    ConfigKind::ALL
        .map(Watched::Configs)
        .into_iter()
        .chain([Watched::Stored(Shelf::States)])
}

impl Router {
    /// Carries out what people have asked, and looks over the configs that wait for health or for a wave.
    pub fn supervise(&mut self) {
        let requests = self.configs.active().flat_map(|config| {
            let requests = self
                .configs
                .stored(&config.id)
                .into_iter()
                .flat_map(|stored| &stored.requests);
            let open = requests.filter(|request| {
                self.states.are_honoured() && !self.states.has_answered(&config.id, request)
            });
            open.map(|request| (config.id.clone(), request.clone()))
        });
        for (id, request) in Vec::from_iter(requests) {
            self.answer(&id, &request);
        }
        let is_rendered = |id: &ConfigId| {
            !self.desired.queue().is_sweeping(id)
                && self.desired.troubles(id).all(|(_, it)| !it.is_waiting)
        };
        for id in self.rollouts.take_hurried(is_rendered) {
            self.prune.hurry(&id);
        }
        self.release_in_order(Vec::new());
        for id in self
            .supervision
            .due(|id| self.rollouts.is_under_way(id), self.now)
        {
            self.look_over(&id);
        }
        for (id, milestone) in self.rollouts.take_milestones() {
            self.announce(&id, milestone.reason(), &milestone.to_string());
        }
    }

    fn announce(&mut self, id: &ConfigId, reason: &str, message: &str) {
        tracing::info!(config = %id, "{message}");
        self.tasks.push(notices::about_config(
            id,
            Severity::Normal,
            reason,
            message,
            view!(self),
        ));
    }

    /// A request that needs facts that are still to come stays open.
    fn answer(&mut self, id: &ConfigId, request: &UserRequest) {
        let view = self.view();
        let is_known = view.renderable(id).is_some()
            && !view.desired.queue().is_sweeping(id)
            && view.listing(id).0;
        match request.wish {
            Wish::Retry(_) if !is_known => return,
            // It would complete a revision that nobody has, and subjects would get that after later edits.
            Wish::Approve(Approved::All)
                if view
                    .configs
                    .mode(id)
                    .active()
                    .is_some_and(|it| it.spec.suspend) => {}
            Wish::Approve(Approved::Wave(number))
                if view.states.get(id).is_some_and(|it| it.has_passed(number)) => {}
            Wish::Retry(subject) => {
                let count = self.retry(id, subject);
                self.announce(
                    id,
                    "Retried",
                    &format!(
                        "{} asked for a retry; objects to be made again: {count}",
                        request.by
                    ),
                );
            }
            Wish::Approve(approved) => {
                let report = self
                    .supervision
                    .get(id)
                    .and_then(|assessment| assessment.waves.as_ref());
                let failed = report
                    .filter(|_| is_known)
                    .and_then(|report| report.failed.clone());
                if approved == Approved::Halt && self.rollouts.is_under_way(id) && failed.is_none()
                {
                    return;
                }
                self.rollouts.approve(
                    id,
                    approved,
                    &request.by,
                    &failed.unwrap_or_default(),
                    &mut self.states,
                    self.now,
                );
                self.follow_rollout(id);
            }
        }
        let present = self.configs.stored(id).map_or(&[][..], |it| &it.requests);
        self.states.note_answer(id, request, present);
    }

    fn look_over(&mut self, id: &ConfigId) {
        let Some(config) = self.view().renderable(id).cloned() else {
            return self.supervision.pass_over(id);
        };
        let is_first = self.states.are_honoured()
            && !config.spec.waves().is_empty()
            && self
                .supervision
                .get(id)
                .is_some_and(|it| it.waves.is_none());
        let is_unlisted = matches!(self.view().listing(id), (false, None));
        // Nobody is ready before the lists have come, and status would say so after each restart.
        if self.desired.queue().is_sweeping(id)
            || (is_first && is_unlisted && !self.rollouts.is_under_way(id))
        {
            return;
        }
        let found = findings(view!(self), &config);
        self.supervision
            .note_health(id, found, config.spec.health_timeout(), self.now);
        let mut report = None;
        if let Some(assessment) = self
            .supervision
            .get(id)
            .filter(|_| !config.spec.waves().is_empty() && self.states.are_honoured())
        {
            let facts = members(view!(self), &self.prune, id, &assessment.unhealthy);
            let subject = |name: &Name| Some(&self.subjects.get(&config.subjects, name)?.subject);
            let grace = self.configs.grace(id);
            report =
                self.rollouts
                    .assess(&config, &facts, subject, grace, &mut self.states, self.now);
        }
        self.supervision
            .conclude(id, report, self.desired.claims().count(id), self.now);
        if self.rollouts.is_under_way(id)
            && self.states.get(id).and_then(History::under_way).is_none()
        {
            self.follow_rollout(id);
        }
    }

    /// Gives released objects their turns, those that came last first.
    pub(super) fn release_in_order(&mut self, released: Vec<ObjectKey>) {
        let order_of = |key: &ObjectKey| self.inventory.order(key);
        let is_shared = |key: &ObjectKey| self.observed.marks(key).any(|mark| mark.shared);
        let due = self.prune.in_order(released, order_of, is_shared, self.now);
        self.enqueue_all(due, Priority::Rollout);
    }

    fn follow_rollout(&mut self, id: &ConfigId) {
        self.supervision.touch(id);
        if self.rollouts.follow(
            id,
            self.configs.mode(id).active(),
            &mut self.states,
            self.now,
        ) {
            self.follow_release(id);
        }
    }

    fn follow_release(&mut self, id: &ConfigId) {
        let keys = self.keys_claimed_by(id).into_iter();
        // Subjects that share an object may have waited for each other.
        let is_shared = |key: &ObjectKey| {
            let claims = self.desired.claims();
            claims.on(key).len() > claims.configs_on(key).count()
        };
        let waiting = keys.filter(|key| self.schedule.has_held_back(key) || is_shared(key));
        self.enqueue_all(waiting.collect(), Priority::Rollout);
        self.sweep(id, Priority::Rollout);
    }

    /// For a preview: the config's next wave is released now. Returns its number, unless none is left.
    pub fn assume_released(&mut self, id: &ConfigId) -> Option<usize> {
        let of = &self.configs.mode(id).active()?.subjects;
        let subject = |name: &Name| Some(&self.subjects.get(of, name)?.subject);
        let number = self.rollouts.assume_released(id, subject)?;
        self.follow_release(id);
        Some(number)
    }

    /// etcd was restored, so a release that we know of may not have happened.
    pub(super) fn reread_revisions(&mut self) {
        if self.timers.rereads_since.is_none() {
            self.timers.rereads_since = Some(self.now);
            sources_of_revisions().for_each(|watched| self.watches.relist(&watched));
        }
    }

    pub(super) fn is_rereading_revisions(&mut self) -> bool {
        let is_read = |since: &mut Time| {
            sources_of_revisions().all(|it| self.watches.is_answered_since(&it, *since))
        };
        self.timers.rereads_since.take_if(is_read);
        self.timers.rereads_since.is_some()
    }

    /// All that is stored has been read. From now on waves are honoured.
    pub fn honour_states(&mut self) {
        self.states.honour();
        for id in Vec::from_iter(self.configs.active().map(|config| config.id.clone())) {
            let status = self.configs.stored(&id).and_then(|it| it.rollout.as_ref());
            if status.is_some_and(|status| self.states.forget_if_behind(&id, status)) {
                tracing::warn!(config = %id, "its stored history is older than its status, and begins anew");
            }
            self.follow_mode(&id, None);
        }
    }

    /// What is stored of the config's roll-outs has changed.
    pub(super) fn follow_state(&mut self, id: &ConfigId, is_foreign: bool) {
        if is_foreign && self.configs.mode(id).active().is_some() {
            // Its revisions may have our numbers and other specs.
            self.rollouts.follow(id, None, &mut self.states, self.now);
            self.follow_mode(id, None);
        } else if self.rollouts.is_under_way(id) {
            self.follow_rollout(id);
        }
    }

    /// The config has a record, so from now on its revisions are worth keeping.
    pub(super) fn save_states_of(&mut self, id: &ConfigId) {
        for address in self.states.addresses(id) {
            if self.states.owner(&address).is_some() && !self.store.has(&address) {
                self.store.touch(address);
            }
        }
    }

    pub(super) fn take_up_former(&mut self, former: FormerState) {
        let id = former.config.clone();
        if self.states.saved(&id).is_none() {
            let history = former.history(|text| self.states.add_spec(&id, text), self.now);
            self.states.take_stored(&id, history);
            self.follow_state(&id, true);
        }
    }

    /// Deletes the Secrets of release 0.2 whose content is stored in today's form.
    pub(super) fn retire_former(&mut self) {
        for id in Vec::from_iter(self.former.configs().cloned()) {
            let has_members = |history: &History| {
                history
                    .under_way()
                    .is_none_or(|latest| !latest.lacks_members)
            };
            let is_moved = match self.configs.mode(&id) {
                Mode::Active(_) => {
                    self.desired.is_whole(&id)
                        && !is_busy(self, &id)
                        && self.view().renderable(&id).is_some()
                        && self.states.saved(&id).is_some_and(has_members)
                        && self
                            .states
                            .addresses(&id)
                            .all(|address| self.store.is_settled(&address))
                        && self.inventory.is_saved()
                }
                mode => matches!(mode, Mode::Gone(_)),
            };
            if is_moved {
                self.former.forget(&id);
                self.store.touch(Former::address(&id));
            }
        }
    }
}
