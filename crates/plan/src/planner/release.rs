//! What becomes of an object that a pair no longer renders.

use nsconfig_api::DeletionPolicy;

use super::contribute::owner_references;
use super::edit::{Edit, RELEASED_MANAGER};
use super::{Action, Goal, Leaver, Live, Purpose, Step, named_lists};
use crate::mark::{self, Details};
use crate::{Mark, Metadata, Observed, Pair, Role};

impl Goal {
    /// Delete, Retain or Withdraw; none where the mark stays for now, or is not there.
    pub(crate) fn release_of(
        &self,
        leaver: &Leaver,
        observed: &Observed,
        is_wanted: bool,
    ) -> Option<Purpose> {
        let retains = |mark: &Mark| {
            mark.deletion_policy == Some(DeletionPolicy::Retain)
                || self.leaver(&mark.pair).is_some_and(|leaver| leaver.retain)
                || self.is_undeletable(&mark.pair)
        };
        let mark = observed.mark(&leaver.pair)?;
        let others = || observed.marks().filter(|other| other.pair != leaver.pair);
        match mark.role {
            Role::Retained => None,
            Role::Merged => Some(Purpose::Withdraw),
            Role::Owner if retains(mark) => Some(Purpose::Retain),
            // Where all owners leave at once, the object goes whole, or the one that retains it goes first.
            Role::Owner
                if others().any(|other| {
                    other.is_makers()
                        && (other.role == Role::Retained || self.leaver(&other.pair).is_none())
                }) =>
            {
                Some(Purpose::Withdraw)
            }
            Role::Owner if others().any(|other| other.is_makers() && retains(other)) => None,
            Role::Owner
                if is_wanted
                    || others().any(|other| {
                        self.leaver(&other.pair).is_none() && !self.key.is_subject_of(&other.pair)
                    }) =>
            {
                None
            }
            Role::Owner => Some(Purpose::Delete),
        }
    }

    pub(super) fn release(&self, leaver: &Leaver, live: &Live, is_wanted: bool) -> Option<Step> {
        let mark = live.observed.mark(&leaver.pair)?;
        match self.release_of(leaver, &live.observed, is_wanted)? {
            Purpose::Delete => self.deletion(&leaver.pair, &live.metadata, Purpose::Delete),
            Purpose::Retain => self.retain(mark, live),
            _ => self.withdraw(mark, live),
        }
    }

    fn is_undeletable(&self, pair: &Pair) -> bool {
        self.protected || self.key.is_undeletable_for(pair)
    }

    /// The one place where a deletion is made.
    pub(super) fn deletion(
        &self,
        pair: &Pair,
        metadata: &Metadata,
        purpose: Purpose,
    ) -> Option<Step> {
        let action = Action::Delete {
            uid: metadata.uid.clone(),
            resource_version: metadata.resource_version.clone(),
        };
        (!self.is_undeletable(pair)).then(|| Step {
            pair: pair.clone(),
            manager: String::new(),
            action,
            purpose,
            forgets: Vec::new(),
        })
    }

    fn retain(&self, mark: &Mark, live: &Live) -> Option<Step> {
        let mut edit = Edit::of(&self.key, live);
        if let Some(uid) = &mark.details().config_uid {
            edit.object["metadata"]["ownerReferences"] = owner_references(live.object)
                .filter(|owner| owner["uid"] != **uid)
                .cloned()
                .collect();
        }
        let mut retained = mark.clone().with_details(Details {
            config_uid: None,
            ..mark.details().clone()
        });
        retained.role = Role::Retained;
        edit.write_mark(&retained);
        edit.into_step(
            &mark.pair,
            &mark::manager(&self.key, &mark.pair, Role::Owner),
            Purpose::Retain,
        )
    }

    fn withdraw(&self, mark: &Mark, live: &Live) -> Option<Step> {
        let mut edit = Edit::of(&self.key, live);
        let mut keep = self.put_back(&mark.pair, live, &mut edit, |_| true);
        let ours = edit
            .take_fields(&mark.pair)
            .map(|entry| entry.fields)
            .unwrap_or_default();
        // An Update manager comes to share a field that we added only by restoring the object.
        edit.managers.iter().for_each(|entry| {
            keep.add(&if entry.is_apply() {
                entry.fields.clone()
            } else {
                entry.fields.minus(&ours)
            })
        });
        ours.erase(&mut edit.object, &keep);
        named_lists::remove_dropped(mark, None, &live.observed, &mut edit);
        edit.remove_mark(&mark.pair);
        if live.observed.holdings.len() == 1 {
            edit.remove_label();
        }
        edit.into_step(&mark.pair, RELEASED_MANAGER, Purpose::Withdraw)
    }
}
