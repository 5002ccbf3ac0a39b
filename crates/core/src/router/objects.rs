//! Taking in what is seen of marked objects.

use nsconfig_object::{ConfigId, Kind, Mark, Name, ObjectKey, Observed, Time};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Router;
use crate::observed::Sighting;
use crate::queue::Priority;

impl Router {
    pub fn observe(&mut self, key: &ObjectKey, sighting: Sighting) {
        if self.schedule.flight(key).is_some() {
            return self.observed.postpone(key, sighting);
        }
        match sighting {
            Sighting::Lost { version } => self.lose(key, version),
            Sighting::Present {
                version,
                json,
                list_began,
            } => {
                if !self.observed.confirm(key, version, list_began, self.now) {
                    if self
                        .observed
                        .get(key)
                        .is_some_and(|known| version != 0 && version < known.version)
                    {
                        self.reread_revisions();
                    }
                    match serde_json::from_str(json.get()) {
                        Ok(object) => self.observe_change(key, &object),
                        // Its turn reads it again, and reports why that fails.
                        Err(_) => self.lose(key, 0),
                    }
                }
                self.observed.note_shown(key, list_began);
                self.observe_health(key, version, &json);
            }
        }
    }

    fn observe_health(&mut self, key: &ObjectKey, version: u64, json: &RawValue) {
        let view = view!(self);
        let Some(known) = self.observed.get(key).map(|observed| observed.version) else {
            return;
        };
        let pairs = self.observed.marks(key).map(|mark| &mark.pair);
        // The watch may show it before its making is noted.
        let mut claims = self.desired.claims().on(key).iter();
        let is_made_once =
            !self.inventory.made(key).is_empty() || claims.any(|it| it.terms.once.is_some());
        let needs_health =
            |id: &ConfigId| is_made_once || view.revisions(id).any(|config| config.needs_health());
        let mut waiting = Vec::new();
        for pair in pairs.filter(|pair| needs_health(&pair.config)) {
            for config in view.revisions(&pair.config) {
                // An exception may run out before the object changes again.
                waiting.push((config.clone(), None));
                let own_values = config.values_of(&pair.subject, self.now);
                waiting.extend(own_values.map(|values| (config.clone(), Some(values))));
            }
        }
        if waiting.is_empty() || version < known {
            return;
        }
        let Ok(mut object @ Value::Object(_)) = serde_json::from_str(json.get()) else {
            return;
        };
        // Items of a list leave these out.
        if object["kind"].is_null() {
            object["kind"] = key.kind.name().into();
            object["apiVersion"] = self
                .desired
                .api_version_of(&key.kind)
                .map_or_else(
                    || {
                        format!("{}/v1", key.kind.group())
                            .trim_start_matches('/')
                            .to_owned()
                    },
                    str::to_owned,
                )
                .into();
        }
        if self
            .healths
            .observe(key, version, known, &object, &waiting, self.now)
        {
            self.follow_readiness(key);
        }
    }

    fn observe_change(&mut self, key: &ObjectKey, object: &Value) {
        let view = self.view();
        let known = self.observed.get(key);
        let remembered = known
            .is_none()
            .then(|| self.inventory.remembered(key))
            .flatten();
        let (keyring, earlier) = (&self.settings.keyring, known.or(remembered.as_ref()));
        let mut observed =
            Observed::read(key, object, keyring, earlier, |mark| view.is_managed(mark));
        view.provenance(key).judge(&mut observed, keyring);
        let has_changed = !known.is_some_and(|known| known.is_like(&observed));
        // A binding that a finalizer holds must stay empty.
        let lingers = observed.terminating && key.kind.is_binding();
        let priority = if known.is_some() {
            Priority::Live
        } else {
            Priority::Rollout
        };
        let is_claimed = !self.desired.claims().on(key).is_empty();
        if earlier.is_some() || is_claimed || !observed.holdings.is_empty() {
            let key = self.desired.interned(key, |key| {
                self.observed
                    .interned(key)
                    .or(self.inventory.interned(key))
                    .cloned()
            });
            self.note_damage(&key, Some(&observed));
            self.record(&key, Some(observed), priority);
            let may_revert = self.inventory.reversion(&key).is_some();
            if has_changed && (is_claimed || lingers || may_revert) {
                self.enqueue(&key, priority);
            }
        }
    }

    fn lose(&mut self, key: &ObjectKey, version: u64) {
        let known = self.observed.get(key);
        let Some(known) = known.filter(|known| version == 0 || version >= known.version) else {
            return;
        };
        let view = self.view();
        let matters = !self.desired.claims().on(key).is_empty() || view.is_enforced_by_us(known);
        // What is remembered of a rendered object tells that making it again is a repair.
        if matters && (!known.terminating || !self.desired.claims().on(key).is_empty()) {
            self.observed.doubt(key);
        } else {
            self.record(key, None, Priority::Live);
        }
        if matters {
            self.note_damage(key, None);
            self.enqueue(key, Priority::Live);
        }
    }

    /// Whatever of this kind the finished list did not show has left its watch. No namespace means all.
    pub fn end_list(&mut self, kind: &Kind, namespace: Option<&Name>, began: Time, version: u64) {
        let is_covered = |key: &&ObjectKey| {
            key.kind == *kind && namespace.is_none_or(|name| key.namespace == *name)
        };
        let under_way = self.admissions.keys().filter(is_covered);
        let missed = self.observed.keys_of(kind, namespace).chain(under_way);
        let missed = missed.filter_map(|key| {
            Some((
                key.clone(),
                self.observed.missed_by_list(key, began, version)?,
            ))
        });
        for (key, sighting) in Vec::from_iter(missed) {
            self.observe(&key, sighting);
        }
        self.look_for_unlisted(kind, namespace);
        self.prune.request_review(None);
    }

    /// These objects are no longer watched.
    pub fn forget(&mut self, kind: &Kind, namespace: Option<&Name>) {
        for key in Vec::from_iter(self.observed.keys_of(kind, namespace).cloned()) {
            self.remember(&key, None, Priority::Resync);
        }
    }

    /// Sets what is certain of an object.
    pub(super) fn record(
        &mut self,
        key: &ObjectKey,
        mut observed: Option<Observed>,
        priority: Priority,
    ) {
        if let Some(observed) = &mut observed {
            self.view()
                .provenance(key)
                .judge(observed, &self.settings.keyring);
        }
        self.remember(key, observed, priority);
        self.note_in_inventory(key);
    }

    /// Sets what is known of an object, which need not be so any more.
    pub(super) fn remember(
        &mut self,
        key: &ObjectKey,
        observed: Option<Observed>,
        priority: Priority,
    ) {
        let old = self.observed.record(key, observed, self.now);
        let new = self.observed.get(key);
        let life = |observed: Option<&Observed>| observed.map(|it| (it.uid, it.terminating));
        if new.is_none() {
            self.healths.forget(key);
        }
        let has_new_life = life(old.as_ref()) != life(new);
        let differ = |is_compared: fn(&&Mark) -> bool| {
            let old_marks = old.iter().flat_map(Observed::marks).filter(is_compared);
            !old_marks.eq(self.observed.marks(key).filter(is_compared))
        };
        let has_new_marks = differ(|_| true);
        let has_new_makers = differ(|mark| mark.is_makers());
        let has_fewer_marks =
            old.as_ref().map(|it| it.holdings.len()) > new.map(|it| it.holdings.len());
        if self.desired.claims().on(key).is_empty() {
            self.observed.forget_if_unmarked(key);
        } else if has_fewer_marks && !has_new_life {
            // What is no longer shared may get an owner reference.
            self.enqueue(key, priority);
        }
        if has_new_life || has_new_marks {
            self.prune.reconsider(&view!(self), key);
        }
        if key.kind.is_namespace() && (has_new_makers || has_new_life) {
            self.enqueue_within(&key.name, priority, |router, inside| {
                has_new_makers || !router.schedule.problems(inside).is_empty()
            });
        }
    }

    pub(super) fn enqueue_within(
        &mut self,
        namespace: &str,
        priority: Priority,
        is_chosen: impl Fn(&Self, &ObjectKey) -> bool,
    ) {
        let inside = self.desired.claims().keys_within(namespace);
        let mut keys = Vec::from_iter(inside.filter(|key| is_chosen(self, key)).cloned());
        keys.sort_by_key(|key| key.kind.rank());
        self.enqueue_all(keys, priority);
        self.prune.request_review(None);
    }
}
