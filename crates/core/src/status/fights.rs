//! Notices an object that someone keeps changing back, too slowly to be a write loop.

use std::collections::BTreeMap;
use std::time::Duration;

use nsconfig_object::{ConfigId, ObjectKey, Time};

use crate::messages::Drift;

/// Argo CD's self-heal backs off to five minutes.
const MEMORY: Duration = Duration::from_secs(15 * 60);
const REPAIRS_OF_A_FIGHT: u32 = 3;
const MAX_TOLD: usize = 5;

struct Fight {
    /// The field manager that was last found to have changed it.
    opponent: Option<String>,
    repairs: u32,
    last_repair: Time,
}

#[derive(Default)]
pub struct Fights(BTreeMap<ConfigId, BTreeMap<ObjectKey, Fight>>);

impl Fights {
    pub fn note_repair(&mut self, id: &ConfigId, key: &ObjectKey, drift: &Drift, now: Time) {
        let fights = self.0.entry(id.clone()).or_default();
        let fight = fights.entry(key.clone()).or_insert(Fight {
            opponent: None,
            repairs: 0,
            last_repair: now,
        });
        fight.repairs += 1;
        fight.last_repair = now;
        if let Drift::Changed {
            editor: Some(editor),
            ..
        } = drift
        {
            fight.opponent = Some(editor.clone());
        }
    }

    pub fn expire(&mut self, now: Time) {
        self.0.retain(|_, fights| {
            fights.retain(|_, fight| now.since(fight.last_repair) < MEMORY);
            !fights.is_empty()
        });
    }

    /// They hold no count, so that a fight does not keep status changing too.
    pub fn warnings(&self, id: &ConfigId) -> impl Iterator<Item = String> {
        let fights = self.0.get(id).into_iter().flatten();
        let lasting = fights.filter(|(_, fight)| fight.repairs >= REPAIRS_OF_A_FIGHT);
        lasting.take(MAX_TOLD).map(|(key, fight)| {
            let opponent = fight.opponent.as_deref().unwrap_or("someone who leaves no trace");
            format!("{key} keeps being changed by {opponent}, and repaired; let only one of the two set it")
        })
    }
}

#[cfg(test)]
mod tests {
    use nsconfig_api::ConfigKind;
    use nsconfig_object::Kind;

    use super::*;

    #[test]
    fn the_third_repair_warns_until_the_fight_has_been_over_for_a_while() {
        let id = ConfigId::new(ConfigKind::Namespace, "c");
        let key = ObjectKey::new(Kind::namespace(), "", "a");
        let mut fights = Fights::default();
        let warnings = [0, 5, 10, 24, 39].map(|minutes| {
            let now = Time::default() + Duration::from_secs(60 * minutes);
            fights.expire(now);
            fights.note_repair(
                &id,
                &key,
                &Drift::Changed {
                    editor: Some("argocd".into()),
                    paths: Vec::new(),
                },
                now,
            );
            fights
                .warnings(&id)
                .filter(|text| text.contains("argocd"))
                .count()
        });
        assert_eq!(warnings, [0, 0, 1, 1, 0]);
    }
}
