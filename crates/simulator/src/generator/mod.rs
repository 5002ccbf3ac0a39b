//! A seed's history, from tables of fields, templates and moves. docs/testing.md tells how to add to them.

mod additions;
mod author;
mod fields;
mod moves;

use std::time::Duration;

use self::additions::{CHURNS, NOISES, TEAM_MOVES};
use self::author::Author;
pub use self::fields::field_names;
use self::moves::{EDITS, EVENTS, Move, TENANT_MOVES};
use crate::history::blueprints::BLUEPRINTS;
use crate::history::world::{PINS, SUBJECT_KINDS, TENANTS};
use crate::history::{Action, Comparison, Feature, History, Noise, Party, Step};

/// The feature of a step that only creates a config or lets time pass.
pub const PLAIN: Feature = "";
const USUAL_TENANTS: usize = 4;

/// The features that any history can have.
pub fn common_features() -> Vec<Feature> {
    let moves = EDITS.iter().chain(EVENTS).chain(TENANT_MOVES);
    let features = (field_names().chain(["helpers"]))
        .chain(SUBJECT_KINDS.iter().map(|it| it.feature))
        .chain(BLUEPRINTS.iter().map(|it| it.feature))
        .chain(moves.map(|it| it.feature));
    features.collect()
}

/// A history has features from at most one of these groups.
pub fn added_features() -> [Vec<Feature>; 3] {
    [NOISES, CHURNS, TEAM_MOVES].map(|moves| moves.iter().map(|it| it.feature).collect())
}

struct Script {
    author: Author,
    steps: Vec<Step>,
}

pub fn generate(seed: u64) -> History {
    let mut script = Script {
        author: Author::new(seed),
        steps: Vec::new(),
    };
    // The default budget holds deletions only past ten subjects.
    let is_large = script.author.has_chance(10);
    let tenant = script.choose_tenant();
    let (comparison, moves) = match script.author.rng.u8(..20) {
        0..9 => (Comparison::SameMeaning, NOISES),
        9..12 => (Comparison::Strangers(Party::Tenant(tenant)), TENANT_MOVES),
        12..16 => (Comparison::Strangers(Party::Team), TEAM_MOVES),
        _ => (Comparison::Busy, CHURNS),
    };
    if comparison == Comparison::Busy {
        script.author.favour(&WAITING_FEATURES);
    }
    let past = script.past(comparison);
    script.sequel(comparison, moves, tenant);
    History {
        schedule: seed,
        tenants: if is_large {
            TENANTS.len()
        } else {
            USUAL_TENANTS
        },
        private_value: PINS[0],
        past,
        sequel: script.steps,
        comparison,
    }
}

impl Script {
    fn push(&mut self, feature: Feature, action: Action, is_added: bool) {
        self.author.note(&action);
        self.steps.push(Step {
            feature,
            action,
            is_added,
        });
    }

    fn add<'a>(&mut self, moves: impl IntoIterator<Item = &'a Move> + Clone, is_added: bool) {
        self.author.shift_focus();
        let (feature, actions) = self.author.make(moves).unwrap_or_default();
        for action in actions {
            self.push(feature, action, is_added);
        }
    }

    fn wait(&mut self, milliseconds: &[u64]) {
        let pause = milliseconds[self.author.rng.usize(..milliseconds.len())];
        self.push(PLAIN, Action::Wait(Duration::from_millis(pause)), false);
    }

    fn choose_tenant(&mut self) -> &'static str {
        self.author.tenant = TENANTS[self.author.rng.usize(..USUAL_TENANTS)];
        self.author.tenant
    }

    fn past(&mut self, comparison: Comparison) -> Vec<Step> {
        for _ in 0..self.author.rng.u32(1..3) {
            let config = self.author.new_config().expect("a name is free");
            self.push(PLAIN, config, false);
        }
        if self.author.has_chance(80) {
            self.push(PLAIN, Action::Finish, false);
        }
        // Churn shows most where all else is well.
        let longest = if comparison == Comparison::Busy {
            6
        } else {
            16
        };
        let length = self.author.rng.u32(2..longest);
        for remaining in (0..length).rev() {
            self.choose_tenant();
            self.add(EDITS.iter().chain(EVENTS).chain(TENANT_MOVES), false);
            match self.author.rng.u8(..10) {
                // The sequel should meet what is under way.
                _ if remaining == 0 => self.wait(&[2000, 9000, 40_000, 100_000]),
                0 | 1 => self.push(PLAIN, Action::Rest, false),
                2 => self.push(PLAIN, Action::Finish, false),
                _ => self.wait(&[0, 20, 300, 2000, 9000, 25_000, 50_000]),
            }
        }
        std::mem::take(&mut self.steps)
    }

    /// `tenant` takes the added steps, where they are a tenant's.
    fn sequel(&mut self, comparison: Comparison, moves: &[Move], tenant: &'static str) {
        self.author.tenant = tenant;
        // Both runs are at rest before the one step that they share, so that no race decides how they end.
        if comparison != Comparison::SameMeaning {
            self.push(PLAIN, Action::Finish, false);
        }
        for _ in 0..self.author.rng.u32(1..3) {
            self.add(moves, true);
        }
        if comparison != Comparison::SameMeaning {
            if self.author.has_chance(15) {
                self.push(PLAIN, Action::Noise(Noise::Restart), false);
            }
            self.wait(&[9000, 50_000]);
            while self.choose_tenant() == tenant {}
            let is_shared = |it: &&Move| SHARED_MOVES.contains(&it.feature);
            self.add(EDITS.iter().chain(TENANT_MOVES).filter(is_shared), false);
        }
        if let Comparison::Strangers(_) = comparison {
            self.wait(&[2000, 15_000]);
            self.author.tenant = tenant;
            self.add(moves, true);
        }
    }
}

/// What makes the operator wait, which churn might make it do for ever.
const WAITING_FEATURES: [Feature; 5] = [
    "rollout",
    "wait",
    "aggregate",
    "cluster binding",
    "deployment",
];

/// What a stranger or churn might hold up.
const SHARED_MOVES: [Feature; 4] = [
    "new version",
    "vary a template",
    "remove a template",
    "leave or join",
];

#[cfg(test)]
mod tests;
