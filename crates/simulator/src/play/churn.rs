//! Harmless changes that never end.

use std::time::Duration;

use serde_json::json;

use super::Player;
use crate::history::Churn;
use crate::history::world::{self, HUB, PREVIEW, TENANTS};
use crate::product::{OWN_NAMESPACE, Time};
use crate::store::{Actor, Address, Change};

/// Long enough for a preview's workloads to be healthy, where their controller is prompt.
const PREVIEW_LIFE: Duration = Duration::from_secs(12);

pub struct Churning {
    churn: Churn,
    period: Duration,
    due: Time,
    count: u32,
}

impl Player {
    pub(super) fn start_churn(&mut self, churn: &Churn) {
        let period = match churn {
            Churn::StatusUpdates(_, period)
            | Churn::Previews(.., period)
            | Churn::Edits(period) => *period,
            Churn::Crowd(count) => return self.simulation.crowd += count,
        };
        self.churn.push(Churning {
            churn: churn.clone(),
            period,
            due: self.simulation.now(),
            count: 0,
        });
    }

    pub(super) fn run_for(&mut self, duration: Duration) {
        let end = self.simulation.now() + duration;
        while let Some(next) =
            (self.churn.iter_mut().filter(|it| it.due <= end)).min_by_key(|it| it.due)
        {
            self.simulation
                .run_for(next.due.since(self.simulation.now()));
            (next.due, next.count) = (next.due + next.period, next.count + 1);
            let (churn, count) = (next.churn.clone(), next.count);
            self.stir(&churn, count);
        }
        self.simulation.run_for(end.since(self.simulation.now()));
    }

    fn stir(&mut self, churn: &Churn, count: u32) {
        match churn {
            Churn::StatusUpdates(kind, _) => {
                let subject = kind.address(TENANTS[count as usize % self.tenants]);
                self.patch(&subject, &json!({"status": {"heartbeat": count}}));
            }
            Churn::Previews(kind, env, period) => {
                self.create(&kind.subject(&format!("{PREVIEW}{count}"), env));
                let alive = PREVIEW_LIFE.div_duration_f32(*period) as u32;
                self.delete(&kind.address(&format!("{PREVIEW}{}", count.saturating_sub(alive))));
            }
            Churn::Edits(_) => {
                let rendered = Address::new("configmaps", HUB, PREVIEW);
                let template =
                    world::object(&rendered, json!({"data": {"count": count.to_string()}}));
                let spec = json!({"targetNamespace": {"name": HUB}, "templates": [{"objectTemplate": template.to_string()}]});
                let address = Address::new("namespaceconfigs", "", PREVIEW);
                self.create(&world::object(&address, json!({"spec": spec})));
            }
            Churn::Crowd(_) => {}
        }
    }

    /// Whether such a change goes on for as long as the churn does.
    pub(super) fn comes_of_churn(&self, change: &Change) -> bool {
        let address = &change.address;
        !self.churn.is_empty()
            && (change.actor == Actor::User
                || address.served().is_config()
                || address.namespace == OWN_NAMESPACE
                || self.record.end().shows_churn(address))
    }
}

impl super::record::Moment {
    /// Whether the object is a preview's, or lists or serves all subjects.
    pub fn shows_churn(&self, address: &Address) -> bool {
        let is_shared =
            |subject: &str| !address.name.contains(subject) && !address.namespace.contains(subject);
        let mut statements = self.stated(address).iter();
        address.to_string().contains(PREVIEW)
            || statements.any(|it| it.subject.is_empty() || is_shared(&it.subject))
    }
}
