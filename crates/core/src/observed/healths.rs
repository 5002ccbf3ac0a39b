//! The health of the objects that something waits for, as their watches showed it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use nsconfig_object::{Digest, Health, ObjectKey, Time, health, health_by};
use nsconfig_renderer::Source;
use serde_json::Value;

use crate::config::{Answer, Config};

#[derive(PartialEq)]
struct Verdicts {
    kstatus: Health,
    /// By the digest of each `readyWhen` that may apply, and of the values of each subject that has its own.
    ready_when: Vec<(Digest, Health)>,
    /// It has a spec, and no controller has written a status for it.
    lacks_status: bool,
}

struct Seen {
    version: u64,
    verdicts: Verdicts,
    changed_at: Time,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Damage {
    /// This process has not seen it before, so it may have been changed while none ran.
    Possible,
    Fresh,
    /// The server has refused the present render since, so only an earlier one can repair it.
    Refused,
}

#[derive(Default)]
pub struct Healths {
    seen: HashMap<ObjectKey, Seen>,
    /// Objects that someone has deleted or changed since their last write.
    damaged: HashMap<ObjectKey, Damage>,
    /// Objects that hold an earlier render until their deletion is allowed.
    outdated: HashSet<ObjectKey>,
}

impl Healths {
    /// By the template's `readyWhen`, or else by kstatus. None until the watch has shown this version.
    pub fn get(
        &self,
        key: &ObjectKey,
        version: u64,
        config: &Config,
        template: usize,
        own_values: Option<&Value>,
    ) -> Option<&Health> {
        let verdicts = &self
            .seen
            .get(key)
            .filter(|seen| seen.version >= version)?
            .verdicts;
        let Some(digest) = config.ready_when[template] else {
            return Some(&verdicts.kstatus);
        };
        let find = |digest: Digest| {
            verdicts
                .ready_when
                .iter()
                .find(|(known, _)| *known == digest)
        };
        let found = find(with_values(digest, own_values)).or_else(|| find(digest));
        found.map(|(_, health)| health)
    }

    /// Since when the object has had a status with its present verdicts.
    pub fn has_status_since(&self, key: &ObjectKey) -> Option<Time> {
        self.seen.get(key).map_or(Some(Time::default()), |seen| {
            (!seen.verdicts.lacks_status).then_some(seen.changed_at)
        })
    }

    pub fn damage(&self, key: &ObjectKey) -> Option<Damage> {
        self.damaged.get(key).copied()
    }

    pub fn is_outdated(&self, key: &ObjectKey) -> bool {
        self.outdated.contains(key)
    }

    pub(crate) fn set_damage(&mut self, key: &ObjectKey, damage: Option<Damage>) {
        match damage {
            Some(damage) => self.damaged.insert(key.clone(), damage),
            None => self.damaged.remove(key),
        };
    }

    pub(crate) fn set_outdated(&mut self, key: &ObjectKey, is_outdated: bool) {
        set(&mut self.outdated, key, is_outdated);
    }

    /// Returns whether that may change what [`Self::get`] gives for the version `known`.
    pub(crate) fn observe(
        &mut self,
        key: &ObjectKey,
        version: u64,
        known: u64,
        object: &Value,
        configs: &[(Arc<Config>, Option<Arc<Value>>)],
        now: Time,
    ) -> bool {
        let mut verdicts = Verdicts {
            kstatus: health(object),
            ready_when: Vec::new(),
            lacks_status: object["metadata"]["generation"].is_i64() && object["status"].is_null(),
        };
        for (config, own_values) in configs {
            for (index, digest) in config.ready_when.iter().enumerate() {
                if let Some(digest) = digest
                    && config
                        .outline
                        .renders(Some(Source::Template(index)), key, None)
                        != Answer::No
                {
                    let health = by_template(config, index, object, own_values.as_deref());
                    verdicts
                        .ready_when
                        .push((with_values(*digest, own_values.as_deref()), health));
                }
            }
        }
        let same = self.seen.get(key).filter(|old| old.verdicts == verdicts);
        let is_news = same.is_none_or(|old| old.version < known);
        let changed_at = same.map_or(now, |old| old.changed_at);
        self.seen.insert(
            key.clone(),
            Seen {
                version,
                verdicts,
                changed_at,
            },
        );
        is_news
    }

    pub(crate) fn forget(&mut self, key: &ObjectKey) {
        self.seen.remove(key);
        self.outdated.remove(key);
    }
}

fn with_values(ready_when: Digest, own_values: Option<&Value>) -> Digest {
    own_values.map_or(ready_when, |values| Digest::of(&(ready_when, values)))
}

fn set(keys: &mut HashSet<ObjectKey>, key: &ObjectKey, is_among: bool) {
    if is_among {
        keys.insert(key.clone());
    } else {
        keys.remove(key);
    }
}

/// An error's text may quote the object, which may hold a Secret's values.
pub fn by_template(
    config: &Config,
    template: usize,
    object: &Value,
    own_values: Option<&Value>,
) -> Health {
    health_by(object, |object| {
        match config.renderer.is_ready(template, object, own_values) {
            None => health(object),
            Some(Ok(true)) => Health::Current,
            Some(Ok(false)) => Health::InProgress("its readyWhen does not hold".into()),
            Some(Err(_)) => Health::InProgress(format!(
                "spec.templates[{template}].readyWhen fails on it, or gives neither true nor false"
            )),
        }
    })
}
