//! What the model keeps for one object.

use crate::namespace::Entitlement;
use crate::{ConfigId, Mark, Observed, Pair, Problem, Role};

/// A pair's render of an object, as a digest.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub pair: Pair,
    pub terms: Terms,
    /// The object is in a namespace that was made for an earlier subject of this name.
    pub is_forfeited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    /// Equal for renders that can share one mark.
    pub likeness: u64,
    /// The right to the namespace that the object is, or is in.
    pub entitlement: Entitlement,
    pub renders_home: bool,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Rendered,
    /// A template failed that may render the object's namespace, and with it a conflict.
    Doubtful,
    /// From an earlier render: it keeps the object, and writes nothing.
    Kept,
}

/// How far the release of an object's stray marks has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Release {
    #[default]
    Fresh,
    /// Direct reads are checking that no watch is behind.
    Checking,
    Confirmed,
    /// Any step but a deletion may be taken.
    Started,
    Approved,
}

#[derive(Default)]
pub struct Entry {
    /// In the order of their pairs.
    pub claims: Vec<Claim>,
    pub observed: Option<Observed>,
    pub problems: Box<[(Pair, Problem)]>,
    /// The config for which the planner last asked to delete the object, and was not allowed to.
    pub asks_deletion: Option<ConfigId>,
    pub release: Release,
    /// The model's clock when `seen` was last confirmed.
    pub stamp: u32,
    pub is_pending: bool,
    pub awaits_namespace: bool,
    /// It left its watch, or a write went unanswered, so `seen` is only a memory.
    pub is_unsure: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub desired: u32,
    pub ready: u32,
    pub merged: u32,
    pub failed: u32,
    pub retained: u32,
    pub pending: u32,
    /// Objects that are owned or merged, and how many of them have a stray mark.
    pub marked: u32,
    pub stray: u32,
}

impl Counts {
    pub fn combine(&mut self, other: Self, operation: fn(u32, u32) -> u32) {
        *self = Self {
            desired: operation(self.desired, other.desired),
            ready: operation(self.ready, other.ready),
            merged: operation(self.merged, other.merged),
            failed: operation(self.failed, other.failed),
            retained: operation(self.retained, other.retained),
            pending: operation(self.pending, other.pending),
            marked: operation(self.marked, other.marked),
            stray: operation(self.stray, other.stray),
        };
    }
}

impl Entry {
    pub fn position(&self, pair: &Pair) -> Result<usize, usize> {
        self.claims.binary_search_by(|claim| claim.pair.cmp(pair))
    }

    pub fn claim(&self, pair: &Pair) -> Option<&Claim> {
        self.position(pair).ok().map(|index| &self.claims[index])
    }

    pub fn marks(&self) -> impl Iterator<Item = &Mark> + Clone {
        self.observed.iter().flat_map(Observed::marks)
    }

    /// The marks of pairs that may no longer render the object.
    pub fn stray_marks(&self) -> impl Iterator<Item = &Mark> {
        self.marks().filter(|mark| {
            mark.role != Role::Retained
                && self
                    .claim(&mark.pair)
                    .is_none_or(|claim| claim.is_forfeited)
        })
    }

    /// Each config's first claim. Thousands of subjects may claim one object.
    fn claiming_configs(&self) -> impl Iterator<Item = &ConfigId> {
        let mut rest = self.claims.as_slice();
        std::iter::from_fn(move || {
            let config = &rest.first()?.pair.config;
            rest = &rest[rest.partition_point(|claim| claim.pair.config == *config)..];
            Some(config)
        })
    }

    pub fn configs(&self) -> impl Iterator<Item = &ConfigId> {
        self.claiming_configs()
            .chain(self.marks().map(|mark| &mark.pair.config))
    }

    pub fn concerns(&self, config: &ConfigId) -> bool {
        self.configs().any(|known| known == config)
    }

    pub fn is_void(&self) -> bool {
        !self.is_pending && !self.is_unsure && self.configs().next().is_none()
    }

    /// What the object adds to each config's counts.
    pub fn shares(&self) -> Vec<(ConfigId, Counts)> {
        let mut shares: Vec<(ConfigId, Counts)> = Vec::with_capacity(1);
        for config in self.configs() {
            if shares.iter().any(|(counted, _)| counted == config) {
                continue;
            }
            let has_role = |role: Role| {
                self.marks()
                    .any(|mark| mark.pair.config == *config && mark.role == role)
            };
            let is_desired = self.claiming_configs().any(|claiming| claiming == config);
            let has_failed = self.problems.iter().any(|(pair, _)| pair.config == *config);
            let counts = Counts {
                desired: is_desired.into(),
                ready: (is_desired && !has_failed && !self.is_pending && self.observed.is_some())
                    .into(),
                merged: (is_desired && has_role(Role::Merged)).into(),
                failed: has_failed.into(),
                retained: has_role(Role::Retained).into(),
                pending: (self.is_pending && !has_failed).into(),
                marked: (has_role(Role::Owner) || has_role(Role::Merged)).into(),
                stray: self
                    .stray_marks()
                    .any(|mark| mark.pair.config == *config)
                    .into(),
            };
            shares.push((config.clone(), counts));
        }
        shares
    }
}
