//! Confirming strays: what they rest on is read directly, and they wait until the watches have caught up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nsconfig_object::{ConfigId, Time};

use super::Watched;
use crate::messages::Readings;
use crate::prune::{Check, CheckId, Names};
use crate::sources::LookupKey;

/// Lets the second half of a move arrive, as when one `kubectl apply` edits two configs.
const SETTLING_TIME: Duration = Duration::from_millis(300);
const RECONNECT_AFTER: Duration = Duration::from_secs(2);

enum CheckStage {
    Settling(Check),
    Reading,
    /// For the watches to reach what was read.
    Waiting(Readings),
}

struct Pending {
    stage: CheckStage,
    /// When its present stage began.
    since: Time,
    /// They must have been read at this time or later.
    lookups: (Vec<Arc<LookupKey>>, Time),
}

pub enum CheckEnd {
    Confirmed(Readings),
    /// These watches did not catch up in time.
    Behind(Vec<Watched>),
}

#[derive(Default)]
pub struct Checks(BTreeMap<CheckId, Pending>);

impl Checks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn begin(&mut self, id: CheckId, check: Check, now: Time) {
        let pending = Pending {
            stage: CheckStage::Settling(check),
            since: now,
            lookups: (Vec::new(), now),
        };
        self.0.insert(id, pending);
    }

    /// The checks whose reads begin now, each with the lookups to read again.
    pub fn take_settled(
        &mut self,
        lookups_of: impl Fn(&BTreeMap<ConfigId, Names>) -> Vec<Arc<LookupKey>>,
        now: Time,
    ) -> Vec<(CheckId, Check, Vec<Arc<LookupKey>>)> {
        let mut settled = Vec::new();
        for (id, pending) in &mut self.0 {
            if let CheckStage::Settling(check) = &mut pending.stage
                && now.since(pending.since) >= SETTLING_TIME
            {
                let keys = lookups_of(&check.lookups);
                pending.lookups = (keys.clone(), now);
                settled.push((id.clone(), std::mem::take(check), keys));
                pending.stage = CheckStage::Reading;
            }
        }
        settled
    }

    /// With no readings, the reads have failed and the check ends.
    pub fn read(&mut self, id: &CheckId, readings: Option<Readings>, now: Time) {
        match (readings, self.0.get_mut(id)) {
            (Some(readings), Some(pending)) => {
                pending.stage = CheckStage::Waiting(readings);
                pending.since = now;
            }
            _ => drop(self.0.remove(id)),
        }
    }

    /// `is_fresh` tells whether a lookup was read at a time or later.
    pub fn take_ended(
        &mut self,
        watches_behind: impl Fn(&Readings) -> Vec<Watched>,
        is_fresh: impl Fn(&LookupKey, Time) -> bool,
        now: Time,
    ) -> Vec<(CheckId, CheckEnd)> {
        let mut ended = Vec::new();
        self.0.retain(|id, pending| {
            let CheckStage::Waiting(readings) = &mut pending.stage else {
                return true;
            };
            let (behind, (keys, asked_at)) = (watches_behind(readings), &pending.lookups);
            let end = if behind.is_empty() && keys.iter().all(|key| is_fresh(key, *asked_at)) {
                CheckEnd::Confirmed(std::mem::take(readings))
            } else if !behind.is_empty() && now.since(pending.since) > RECONNECT_AFTER {
                CheckEnd::Behind(behind)
            } else {
                return true;
            };
            ended.push((id.clone(), end));
            false
        });
        ended
    }
}
