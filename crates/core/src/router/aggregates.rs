//! Keeping an aggregate's members in step with its config's subjects, and on record.

use std::borrow::Cow;
use std::collections::BTreeSet;

use nsconfig_object::{ConfigId, Digest, Pair};

use super::Router;
use crate::desired::{MembersPast, Membership};

/// A record is a ConfigMap, which holds 1 MiB.
const MAX_RECORDED_MEMBERS: usize = 20_000;

impl Router {
    /// The pair has been evaluated.
    pub(super) fn note_membership(&mut self, pair: &Pair, membership: Membership) {
        let view = view!(self);
        let Some(slot) = view.configs.slot(&pair.config).filter(|_| !pair.is_whole()) else {
            return;
        };
        let recorded = &slot.record().members;
        let Some(aggregate) = view.desired.aggregate(&pair.config) else {
            return self.record_members(&pair.config, BTreeSet::new());
        };
        if pair.is_aggregate() {
            if aggregate.dropouts().next().is_some() {
                self.prune.note_record();
            }
            if membership == Membership::Selected {
                let members = aggregate.written().take(MAX_RECORDED_MEMBERS);
                self.record_members(&pair.config, members.map(Digest::of).collect());
            }
            return;
        }
        let past = match recorded.len() {
            _ if recorded.contains(&Digest::of(&pair.subject)) => MembersPast::Written,
            0 | MAX_RECORDED_MEMBERS if slot.saved().is_some() => MembersPast::Unknown,
            _ => MembersPast::NotWritten,
        };
        // Its values are for the aggregate's templates, which may be of another revision than its own.
        let subject = view
            .subject(pair)
            .zip(view.revision_of(&Pair::aggregate(&pair.config)))
            .map(|(subject, config)| {
                let subject = config.with_values(&pair.subject, Cow::Borrowed(subject), self.now);
                subject.into_owned()
            });
        if self
            .desired
            .note_membership(pair, membership, subject, past, self.now)
        {
            self.prune.note_record();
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
