//! Who renders which object. Renders are not kept, only these digests of them.

use std::collections::BTreeMap;

use nsconfig_object::{
    ConfigId, Digest, Entitlement, Few, Kind, Name, ObjectKey, Pair, Time, of_kind, within,
};
use nsconfig_renderer::Source;

/// A pair's render of an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub pair: Pair,
    pub terms: Terms,
    /// When the pair began to render the object.
    pub since: Time,
    /// It keeps nothing: the object is in a namespace that was made for an earlier subject of this
    /// name, or the claim is foreseen or kept and the subject's own revision has let the object go.
    pub is_forfeited: bool,
}

/// A hash. As bytes, it needs no padding.
pub type Likeness = [u8; 8];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    /// Equal for renders that can share one mark.
    pub likeness: Likeness,
    /// None for the namespace that `targetNamespace` creates.
    pub template: Option<u16>,
    /// The right to the namespace that the object is, or is in.
    pub entitlement: Entitlement,
    /// Under `enforcement: Once`, the digest of the render.
    pub once: Option<Digest>,
    pub renders_home: bool,
    /// Of a foreseen claim: it undoes an unfinished revision's removal of the object.
    pub is_put_back: bool,
    pub standing: ClaimState,
}

impl Terms {
    pub(super) fn template_of(source: Source) -> Option<u16> {
        match source {
            Source::Template(index) => index.try_into().ok(),
            Source::TargetNamespace => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClaimState {
    Rendered,
    /// A template failed that may render the object's namespace, and with it a conflict.
    Doubtful,
    /// From an earlier render: it keeps the object, and writes nothing.
    Kept,
    /// From a revision whose wave has not come: it keeps the object, and writes only what changes nothing.
    Foreseen,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClaimChange {
    Staked,
    Altered,
    Withdrawn,
}

#[derive(Default)]
pub struct Claims {
    /// Each object's are in the order of their pairs. Boxed, since a tree that is filled in order stays half empty.
    by_object: BTreeMap<ObjectKey, Box<Few<Claim>>>,
    /// How many objects each config renders.
    counts: BTreeMap<ConfigId, u32>,
}

impl Claims {
    pub fn on(&self, key: &ObjectKey) -> &[Claim] {
        self.by_object.get(key).map_or(&[], |claims| claims)
    }

    pub fn get(&self, key: &ObjectKey, pair: &Pair) -> Option<&Claim> {
        let claims = self.on(key);
        position(claims, pair).ok().map(|index| &claims[index])
    }

    /// Each once. Thousands of subjects may claim one object.
    pub fn configs_on(&self, key: &ObjectKey) -> impl Iterator<Item = &ConfigId> + use<'_> {
        let mut rest = self.on(key);
        std::iter::from_fn(move || {
            let config = &rest.first()?.pair.config;
            rest = &rest[rest.partition_point(|claim| claim.pair.config == *config)..];
            Some(config)
        })
    }

    pub fn count(&self, id: &ConfigId) -> u32 {
        self.counts.get(id).copied().unwrap_or(0)
    }

    pub fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.by_object.keys()
    }

    /// No namespace means all.
    pub fn keys_of<'a>(
        &'a self,
        kind: &'a Kind,
        namespace: Option<&'a Name>,
    ) -> impl Iterator<Item = &'a ObjectKey> {
        of_kind(&self.by_object, kind, namespace).map(|(key, _)| key)
    }

    pub fn keys_within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a ObjectKey> {
        within(&self.by_object, namespace).map(|(key, _)| key)
    }

    /// Our own copy of a key, so that each is stored once.
    pub(crate) fn interned(&self, key: &ObjectKey) -> Option<&ObjectKey> {
        self.by_object.get_key_value(key).map(|(key, _)| key)
    }

    pub(super) fn stake(
        &mut self,
        key: &ObjectKey,
        pair: &Pair,
        terms: Terms,
        now: Time,
    ) -> Option<ClaimChange> {
        let claims = self.by_object.entry(key.clone()).or_default();
        match position(claims, pair) {
            Ok(index) => {
                let old = std::mem::replace(&mut claims[index].terms, terms);
                (old != terms).then_some(ClaimChange::Altered)
            }
            Err(index) => {
                if !has_neighbour(claims, index, &pair.config) {
                    *self.counts.entry(pair.config.clone()).or_default() += 1;
                }
                let pair = pair.clone();
                claims.insert(
                    index,
                    Claim {
                        pair,
                        terms,
                        since: now,
                        is_forfeited: false,
                    },
                );
                Some(ClaimChange::Staked)
            }
        }
    }

    pub(super) fn withdraw(&mut self, key: &ObjectKey, pair: &Pair) {
        let Some(claims) = self.by_object.get_mut(key) else {
            return;
        };
        let Ok(index) = position(claims, pair) else {
            return;
        };
        claims.remove(index);
        if !has_neighbour(claims, index, &pair.config)
            && let Some(count) = self.counts.get_mut(&pair.config)
        {
            *count -= 1;
            if *count == 0 {
                self.counts.remove(&pair.config);
            }
        }
        if claims.is_empty() {
            self.by_object.remove(key);
        }
    }

    /// `forfeited` is sorted. Returns whether any claim changed.
    pub(super) fn forfeit(&mut self, key: &ObjectKey, forfeited: &[Pair]) -> bool {
        let mut has_changed = false;
        let claims = self.by_object.get_mut(key).into_iter();
        for claim in claims.flat_map(|claims| claims.iter_mut()) {
            let is_forfeited = forfeited.binary_search(&claim.pair).is_ok();
            has_changed |= std::mem::replace(&mut claim.is_forfeited, is_forfeited) != is_forfeited;
        }
        has_changed
    }

    pub(super) fn terms_mut(&mut self, key: &ObjectKey, pair: &Pair) -> Option<&mut Terms> {
        let claims = self.by_object.get_mut(key)?;
        let index = position(claims, pair).ok()?;
        Some(&mut claims[index].terms)
    }
}

fn position(claims: &[Claim], pair: &Pair) -> Result<usize, usize> {
    claims.binary_search_by(|claim| claim.pair.cmp(pair))
}

/// Whether a claim on either side of the gap at `index` is this config's.
fn has_neighbour(claims: &[Claim], index: usize, config: &ConfigId) -> bool {
    let mut neighbours = claims[index.saturating_sub(1)..].iter().take(2);
    neighbours.any(|claim| claim.pair.config == *config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_objects_claim_keeps_to_its_allocation_size() {
        assert!(size_of::<Few<Claim>>() <= 48);
    }
}
