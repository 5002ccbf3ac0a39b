//! What a run leaves for the laws: the log of changes, and how things stood after each step.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::Value;

use super::status::Status;
use crate::history::Feature;
use crate::history::config::{Config, ConfigName};
use crate::history::statement::{Claim, Statement};
use crate::product::{Name, Time};
use crate::simulation::Counts;
use crate::store::{Address, Change, Objects};
use crate::troubles::Troubles;

#[derive(Default)]
pub struct Record {
    pub changes: Vec<Change>,
    pub moments: Vec<Moment>,
    pub previews: Vec<Preview>,
    pub approvals: Vec<(Time, ConfigName)>,
    pub troubles: Troubles,
    pub counts: Counts,
    /// The moment at which the sequel began.
    pub sequel: usize,
    /// The moments before and after every object was made to drift.
    pub probe: Option<(usize, usize)>,
    /// What was left behind on purpose when its config was deleted, and when.
    pub orphans: BTreeMap<Address, Time>,
    /// What kept changing, where the operator never came to rest. The run ends there.
    pub restless: Option<Address>,
    /// None where something failed or waited.
    pub idle: Option<Idle>,
}

/// What an operator did that had nothing to do.
pub struct Idle {
    pub requests: u64,
    /// After a restart.
    pub writes: u64,
    pub first_changed: Option<Address>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Calm {
    /// Something has just happened.
    None,
    /// The operator has had time to see all, and to say so in status.
    CaughtUp,
    /// It has changed nothing for longer than any grace period or soak.
    Rest,
}

pub struct Moment {
    pub time: Time,
    pub version: u64,
    /// Of the step that led to it, if that did anything.
    pub step: Option<Feature>,
    pub calm: Calm,
    pub objects: Objects,
    pub configs: BTreeMap<ConfigName, Applied>,
    /// Of all revisions that may be in use.
    pub statements: BTreeMap<Address, Vec<Statement>>,
}

/// A config that is in the cluster.
#[derive(Clone)]
pub struct Applied {
    /// From the last that status showed as complete, to the latest.
    pub revisions: Vec<Rc<Config>>,
    pub addresses: Vec<Address>,
}

pub struct Preview {
    pub config: ConfigName,
    pub diff: Result<Value, String>,
    /// Moments of rest.
    pub before: usize,
    pub after: usize,
}

impl Applied {
    pub fn latest(&self) -> &Rc<Config> {
        self.revisions.last().expect("a config has a revision")
    }

    /// One for each stored config.
    pub fn statuses<'a>(&self, objects: &'a Objects) -> impl Iterator<Item = Status<'a>> {
        (self.addresses.iter()).map(|address| Status::of(objects.value(address)))
    }
}

impl Moment {
    pub fn config(&self, name: ConfigName) -> Option<&Rc<Config>> {
        self.configs.get(name).map(Applied::latest)
    }

    /// Whether the config is there, and this holds for each of its halves.
    pub fn shows(&self, name: ConfigName, holds: impl Fn(Status) -> bool) -> bool {
        let applied = self.configs.get(name);
        applied.is_some_and(|it| it.statuses(&self.objects).all(holds))
    }

    pub fn all_show(&self, holds: impl Fn(Status) -> bool) -> bool {
        self.configs.keys().all(|name| self.shows(name, &holds))
    }

    pub fn stated(&self, address: &Address) -> &[Statement] {
        self.statements.get(address).map_or(&[], Vec::as_slice)
    }

    pub fn all_statements(&self) -> impl Iterator<Item = &Statement> {
        self.statements.values().flatten()
    }

    pub fn latest_statements(&self) -> impl Iterator<Item = &Statement> {
        self.all_statements().filter(|it| self.is_latest(it))
    }

    pub fn is_latest(&self, statement: &Statement) -> bool {
        let latest = self.config(statement.config.name);
        latest.is_some_and(|latest| Rc::ptr_eq(latest, &statement.config))
    }

    /// Whether every revision that its subject may hold makes this claim.
    pub fn upholds(&self, claim: Claim) -> bool {
        let (config, _, address) = claim;
        let count = self
            .stated(address)
            .iter()
            .filter(|it| it.claim() == claim)
            .count();
        (self.configs.get(config)).is_some_and(|it| it.revisions.len() == count)
    }

    /// Whether the config's latest spec tells the operator to do nothing for the subject.
    pub fn is_stopped(&self, config: ConfigName, subject: &Name) -> bool {
        let config = self.config(config);
        // A suspension that has just ended by itself still shows.
        let lately = Time::from_unix_seconds(self.time.unix_seconds() - 20);
        config.is_some_and(|it| it.has_syntax_error || it.suspends(subject, lately))
    }
}

impl Record {
    pub fn end(&self) -> &Moment {
        self.moments.last().expect("a run has a first moment")
    }

    /// The moments before a change.
    pub fn until(&self, change: &Change) -> &[Moment] {
        &self.moments[..self
            .moments
            .partition_point(|it| it.version < change.version)]
    }

    pub fn changes_between(&self, from: &Moment, to: &Moment) -> &[Change] {
        let place = |moment: &Moment| {
            self.changes
                .partition_point(|it| it.version <= moment.version)
        };
        &self.changes[place(from)..place(to)]
    }

    pub fn changes_to<'a>(
        &'a self,
        address: &Address,
    ) -> impl DoubleEndedIterator<Item = &'a Change> {
        self.changes.iter().filter(move |it| it.address == *address)
    }

    pub fn operator_changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|it| it.actor.is_operator())
    }

    pub fn was_approved(&self, config: ConfigName, from: Time, to: Time) -> bool {
        let mut approvals = self.approvals.iter();
        approvals.any(|(time, name)| *name == config && (from..=to).contains(time))
    }
}

/// All that was said of an object at these moments.
pub fn said_of<'a>(
    moments: &'a [Moment],
    address: &'a Address,
) -> impl DoubleEndedIterator<Item = &'a Statement> {
    moments.iter().flat_map(|moment| moment.stated(address))
}

pub fn claims_on<'a>(moments: &'a [Moment], address: &'a Address) -> BTreeSet<Claim<'a>> {
    said_of(moments, address).map(Statement::claim).collect()
}

/// The claim on an object, where there has been just one.
pub fn sole_claim<'a>(moments: &'a [Moment], address: &'a Address) -> Option<Claim<'a>> {
    let mut claims = claims_on(moments, address);
    claims.pop_first().filter(|_| claims.is_empty())
}
