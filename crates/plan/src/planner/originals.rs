//! What a merge overwrote, and putting it back.

use base64::Engine as _;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::edit::Edit;
use super::{Goal, Live, named_lists};
use crate::fieldset::{FieldSet, field, value_at, value_at_mut};
use crate::mark::{self, Before, Details, Original};
use crate::{DesiredObject, Mark, Name, Pair, Role, excluded};

impl Goal {
    /// Each field of `desired`, and what it was before nsconfig first set it.
    pub(super) fn originals(&self, desired: &DesiredObject, live: Option<&Live>) -> Vec<Original> {
        let schema = FieldSet::union(
            live.iter()
                .flat_map(|live| &live.metadata.managed_fields)
                .map(|entry| &entry.fields),
        );
        let mut marks: Vec<&Mark> = live.iter().flat_map(|live| live.observed.marks()).collect();
        marks.sort_by_key(|mark| mark.pair != desired.pair);
        let recorded: Vec<Original> = marks
            .iter()
            .flat_map(|mark| self.trusted_originals(mark))
            .collect();
        let present = |path: &[Name]| match live.and_then(|live| value_at(live.object, path)) {
            None => Before::Absent,
            Some(_) if self.key.kind.is_secret() && path[0] != field("metadata") => Before::Secret,
            Some(value) => Before::Value(value.clone()),
        };
        let mut originals: Vec<Original> = Vec::new();
        for (path, wanted) in schema.leaves(&desired.body) {
            // A list that was recorded whole is split into items once we hold some.
            let earlier = recorded
                .iter()
                .find(|original| path.starts_with(&original.path));
            let adds_nothing = wanted.as_object().is_some_and(|fields| fields.is_empty())
                && schema.at(&path).is_some_and(|set| !set.is_empty());
            match earlier {
                Some(earlier) if originals.contains(earlier) => {}
                Some(earlier) => originals.push(earlier.clone()),
                None if adds_nothing => {}
                None => originals.push(Original {
                    was: present(&path),
                    path,
                }),
            }
        }
        originals
    }

    pub(super) fn record_originals(
        &self,
        details: &mut Details,
        pair: &Pair,
        originals: Vec<Original>,
    ) {
        details.signature = self.signature(pair, &originals);
        details.originals = originals;
    }

    pub(super) fn inherit(&self, details: &mut Details, pair: &Pair, predecessor: &Mark) {
        let mut originals = std::mem::take(&mut details.originals);
        for original in self.trusted_originals(predecessor) {
            if !originals.iter().any(|own| own.path == original.path) {
                originals.push(original);
            }
        }
        self.record_originals(details, pair, originals);
        for (list, names) in &predecessor.details().added {
            details
                .added
                .entry(list.clone())
                .or_default()
                .extend(names.iter().cloned());
        }
    }

    /// Whoever may edit a Role may edit its annotations, but may not give it any rules they like. We could.
    fn signature(&self, pair: &Pair, originals: &[Original]) -> Option<String> {
        let key = self
            .signing_keys
            .get(&pair.config)
            .filter(|_| self.key.kind.is_rbac() && !originals.is_empty())?;
        let mut mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).ok()?;
        mac.update(&serde_json::to_vec(&(mark::annotation(&self.key, pair), originals)).ok()?);
        Some(base64::engine::general_purpose::STANDARD_NO_PAD.encode(mac.finalize().into_bytes()))
    }

    fn trusted_originals(&self, mark: &Mark) -> Vec<Original> {
        let Details {
            originals,
            signature,
            ..
        } = mark.details();
        let is_trusted = !self.key.kind.is_rbac()
            || (signature.is_some() && *signature == self.signature(&mark.pair, originals));
        let distrust = |original: &Original| Original {
            path: original.path.clone(),
            was: Before::Absent,
        };
        originals
            .iter()
            .map(|original| {
                if is_trusted {
                    original.clone()
                } else {
                    distrust(original)
                }
            })
            .collect()
    }

    /// Puts back the chosen originals that only this pair still holds, and returns all their paths.
    pub(super) fn put_back(
        &self,
        pair: &Pair,
        live: &Live,
        edit: &mut Edit,
        chosen: impl Fn(&Original) -> bool,
    ) -> FieldSet {
        let mut paths = FieldSet::default();
        let Some(holding) = live
            .observed
            .holding(pair)
            .filter(|holding| holding.mark.role == Role::Merged)
        else {
            return paths;
        };
        for original in self
            .trusted_originals(&holding.mark)
            .into_iter()
            .filter(|original| original.was != Before::Absent && chosen(original))
        {
            let Some(held) = holding.fields.at(&original.path) else {
                continue;
            };
            let is_wanted_by_another =
                live.observed.holdings.iter().any(|other| {
                    other.mark.pair != *pair && other.fields.at(&original.path).is_some()
                });
            let is_whole_value = held.is_empty();
            match (original.was, value_at_mut(&mut edit.object, &original.path)) {
                (Before::Value(value), Some(slot))
                    if !is_wanted_by_another && (is_whole_value || value.is_array()) =>
                {
                    *slot = value
                }
                _ => {}
            }
            paths.insert(&original.path);
        }
        paths
    }

    /// Undoes the parts of a merge that the template no longer has.
    pub(super) fn put_back_dropped<'a>(
        &self,
        desired: &DesiredObject,
        live: &Live,
        mut edit: Edit<'a>,
    ) -> Edit<'a> {
        let Some(mark) = live
            .observed
            .mark(&desired.pair)
            .filter(|mark| mark.digest != desired.digest)
        else {
            return edit;
        };
        let is_excluded = |path: &[Name]| {
            desired
                .excluded
                .iter()
                .any(|excluded| path.starts_with(&excluded::fields_of(excluded)))
        };
        let dropped = self.put_back(&desired.pair, live, &mut edit, |original| {
            value_at(&desired.body, &original.path).is_none() && !is_excluded(&original.path)
        });
        let manager = mark::manager(&self.key, &desired.pair, Role::Owner);
        edit.change_managers(
            |entry| entry.is(&manager) && !dropped.is_empty(),
            |fields| fields.minus(&dropped),
        );
        named_lists::remove_dropped(mark, Some(desired), &live.observed, &mut edit);
        edit
    }
}
