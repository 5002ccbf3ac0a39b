//! Finding the configs between which a history passes.

use std::collections::BTreeSet;
use std::sync::Arc;

use nsconfig_object::ConfigId;

use super::Router;
use crate::config::{Config, Shapes};
use crate::configs::Mode;

impl Router {
    /// The config has changed, and may be an heir or an origin. Returns the configs whose revisions are others now.
    pub(super) fn pass_on_histories(&mut self, id: &ConfigId) -> BTreeSet<ConfigId> {
        if let Some(config) = self.configs.mode(id).active() {
            self.states.take_over_history(config);
        }
        let mut changed = BTreeSet::new();
        for (heir, origin) in self.kin_of(id) {
            let present = self.configs.mode(&origin).active().cloned();
            let kept = present.as_deref().map_or_else(Shapes::new, Config::shapes);
            if self.states.may_inherit(&heir)
                && self.states.inherit(&heir, &origin, &kept, self.now)
            {
                changed.insert(heir.id.clone());
            }
            if self.states.is_heir(&heir.id, &origin)
                && present.is_some_and(|it| self.states.cede(&it, &heir))
            {
                changed.insert(origin);
            }
        }
        for id in &changed {
            self.rollouts.follow(id, None, &mut self.states, self.now);
        }
        changed
    }

    /// Each heir and origin that might go together, where the config is one of the two. Deleted origins come first.
    fn kin_of(&self, id: &ConfigId) -> Vec<(Arc<Config>, ConfigId)> {
        let gives_up = |origin: &ConfigId| match self.configs.mode(origin) {
            Mode::Active(config) => self.states.get(origin).is_some_and(|history| {
                let completed = history.last_completed();
                completed.is_some_and(|it| it.content != config.content)
            }),
            Mode::Missing(_) | Mode::Gone(_) | Mode::Orphaned => {
                self.configs.stored(origin).is_none()
            }
            Mode::Broken(_) | Mode::Foreign => false,
        };
        let as_kin = |heir: &Arc<Config>, origin: &ConfigId| {
            let may_be = heir.id != *origin
                && heir.id.kind() == origin.kind()
                && (self.states.may_inherit(heir) || self.states.is_heir(&heir.id, origin))
                && gives_up(origin);
            may_be.then(|| (heir.clone(), origin.clone()))
        };
        let mut kin = Vec::new();
        if gives_up(id) {
            kin.extend(self.configs.active().filter_map(|heir| as_kin(heir, id)));
        }
        let config = self.configs.mode(id).active();
        if let Some(heir) = config.filter(|it| !it.spec.waves().is_empty()) {
            let origins = self.states.histories();
            kin.extend(origins.filter_map(|(origin, _)| as_kin(heir, origin)));
        }
        kin.sort_by_key(|(_, origin)| self.configs.stored(origin).is_some());
        kin
    }
}
