//! What can happen in a history.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use crate::key::Key;
use crate::world::{Config, Health, Tenant, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

/// The grace period that a history's durations are meant for. A player may stretch them all alike.
pub const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub enum Step {
    AddTenant(String, Tenant),
    Relabel(String, BTreeMap<&'static str, &'static str>),
    DeleteTenant(String),
    ApplyConfig(&'static str, Config),
    DeleteConfig(&'static str, Propagation),
    /// Deletes it, and creates it again after less than the grace period.
    ReplaceConfig(&'static str, Duration),
    SetSource(Option<&'static str>),
    Edit(Key),
    /// The same edit, applied under the name of the operator's own field manager.
    EditAsOperator(Key),
    Delete(Key),
    StripMarks(Key),
    /// Makes a ConfigMap of this name that carries the other's marks.
    CopyMarks(Key, String),
    /// The same, with each mark under the name that the operator would give it there.
    ForgeMarks(Key, String),
    Pause(Duration),
    Fault(Fault),
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The operator stays down until `Start` or the end of the round.
    Kill,
    Start,
    /// A second operator takes over, and the first acts for this much longer.
    TwoLeaders(Duration),
    RestartApiServer,
    /// Lets `after` requests pass, and hits the next `count`.
    Requests {
        fault: RequestFault,
        after: u32,
        count: u32,
    },
    /// Hits the watches of one resource, or all.
    Watches {
        fault: WatchFault,
        of: Option<&'static str>,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum RequestFault {
    TooManyRequests,
    ServerError,
    /// The request reaches the server this much later.
    Stall(Duration),
    /// The server makes the write, and the connection closes.
    LostReply,
    /// The server makes the write, and the operator is killed before it hears so.
    KillAfterWrite,
}

#[derive(Clone, Copy, Debug)]
pub enum WatchFault {
    Drop,
    /// Events are held back for this long.
    Stall(Duration),
    /// Events are lost for this long, and then the watch ends with 410.
    Gone(Duration),
}

impl Step {
    pub fn apply_to(&self, world: &mut World) {
        match self {
            Self::AddTenant(name, tenant) => {
                drop(world.tenants.insert(name.clone(), tenant.clone()))
            }
            Self::Relabel(name, labels) => {
                if let Some(tenant) = world.tenants.get_mut(name) {
                    tenant.labels = labels.clone();
                }
            }
            Self::DeleteTenant(name) => drop(world.tenants.remove(name)),
            Self::ApplyConfig(name, config) => drop(world.configs.insert(name, config.clone())),
            Self::DeleteConfig(name, propagation) => match world.configs.get_mut(name) {
                Some(config)
                    if config.health.is_frozen() || *propagation == Propagation::Orphan =>
                {
                    config.health = Health::Orphaned;
                }
                _ => drop(world.configs.remove(name)),
            },
            Self::SetSource(value) => world.source = *value,
            _ => {}
        }
    }
}

impl Fault {
    pub fn random(rng: &mut Rng) -> Self {
        const WATCHED: [Option<&str>; 6] = [
            None,
            None,
            Some("namespaces"),
            Some("namespaceconfigs"),
            Some("configmaps"),
            Some("secrets"),
        ];
        let delay = Duration::from_millis(rng.u64(500..3500));
        let of = WATCHED[rng.usize(..WATCHED.len())];
        let (after, count) = (rng.u32(..8), rng.u32(1..6));
        let requests = |fault| Self::Requests {
            fault,
            after,
            count,
        };
        let watches = |fault| Self::Watches { fault, of };
        match rng.u8(..10) {
            0 => Self::Kill,
            1 => Self::Requests {
                fault: RequestFault::KillAfterWrite,
                after,
                count: 1,
            },
            2 => requests(RequestFault::TooManyRequests),
            3 => requests(RequestFault::ServerError),
            4 => requests(RequestFault::LostReply),
            5 => requests(RequestFault::Stall(delay)),
            6 => watches(WatchFault::Stall(delay)),
            7 => watches(WatchFault::Gone(delay / 2)),
            8 => watches(WatchFault::Drop),
            _ => Self::TwoLeaders(delay / 2),
        }
    }
}
