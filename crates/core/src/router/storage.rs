//! Who owns each stored document: the store asks them what it is to hold, and tells them what it finds.

use std::sync::Arc;

use nsconfig_object::{
    ConfigId, Digest, FOLLOWS_ANNOTATION, KEY_SECRET, Metadata, ObjectKey, Predecessor, Problem,
    Time,
};
use nsconfig_protocol::WatchEvent;
use serde_json::Value;

use super::Router;
use crate::configs::{Mode, Record};
use crate::messages::Task;
use crate::queue::Priority;
use crate::schedule::Waiting;
use crate::store::{
    Address, Save, Saved, Shelf, Shown, StoreNews, Wanted, originals_address, originals_name,
    predecessor_secret, read_key, read_predecessor,
};
use crate::watches::{WatchNews, Watched};

impl Router {
    pub(super) fn handle_stored(&mut self, shelf: Shelf, news: &WatchNews, event: WatchEvent) {
        let is_deleted = matches!(event, WatchEvent::Removed(_));
        match event {
            WatchEvent::Put(item) | WatchEvent::Removed(item) => {
                let shown = Shown {
                    object: item.value().unwrap_or_default(),
                    is_deleted,
                    version: item.version(),
                };
                self.observe_stored(&shelf.address(item.name), &shown, news.list_began);
            }
            WatchEvent::ListEnded(_) => {
                for address in self.store.missed_by_list(shelf, news.list_began) {
                    self.observe_stored(&address, &Shown::absent(), news.list_began);
                }
            }
            WatchEvent::Failed(error) if news.is_news => {
                tracing::warn!(
                    ?shelf,
                    "cannot watch what the operator stores: {}",
                    error.concealed_problem()
                );
            }
            WatchEvent::ListBegan | WatchEvent::Failed(_) => {}
        }
        if news.is_news {
            self.watch_configs();
            self.wake_where(|waiting| matches!(waiting, Waiting::Record(_)));
        }
    }

    pub fn observe_stored(&mut self, address: &Address, shown: &Shown, list_began: Time) {
        let is_overwritten = self.store.is_followed_by(address, shown.version);
        match self.store.observe(address, shown, list_began, self.now) {
            Some(StoreNews::Deleted) => {
                self.timers.last_loss = Some(self.now);
                self.follow_loss(address, &shown.object);
            }
            // An old backup must not take subjects back to an earlier revision.
            Some(StoreNews::Foreign)
                if is_overwritten && self.states.is_past(&shown.object, &self.settings.keyring) =>
            {
                self.store.touch(address.clone())
            }
            // A record's approval is outside what it holds, and a lost reply may have told its origin.
            Some(news) => self.take_up(
                address,
                &shown.object,
                news == StoreNews::Foreign || address.shelf == Shelf::Records,
            ),
            None => {}
        }
    }

    pub fn finish_save(&mut self, address: &Address, result: Result<Saved, Problem>) {
        let was_told = self.store.problem(address).is_some();
        let next = self.store.finish(address, &result, self.now);
        match result {
            Ok(Saved::Done(shown)) if shown.is_deleted => self.follow_loss(address, &Value::Null),
            Ok(Saved::Done(shown)) => self.take_up(address, &shown.object, false),
            _ if was_told => {}
            _ => {
                if let Some(problem) = self.store.problem(address) {
                    tracing::warn!(name = %address.name, "cannot save: {problem}");
                }
                if let Some(id) = self.configs.owner(address).cloned() {
                    self.wake(&Waiting::Record(id));
                }
            }
        }
        for (shown, list_began) in next {
            self.observe_stored(address, &shown, list_began);
        }
    }

    fn take_up(&mut self, address: &Address, object: &Value, is_foreign: bool) {
        match address.shelf {
            Shelf::Records => {
                self.prune.note_record();
                match self
                    .change_configs(|configs, now| configs.observe_record(object, !is_foreign, now))
                {
                    Ok(id) => {
                        self.save_states_of(&id);
                        self.wake(&Waiting::Record(id));
                    }
                    Err(error) => {
                        tracing::warn!(name = %address.name, "cannot read a record: {error}")
                    }
                }
            }
            Shelf::Originals => drop(self.copies.remove(address)),
            Shelf::Keys => {
                let keyring = &self.settings.keyring;
                let is_new_signer =
                    address.name == KEY_SECRET && !keyring.is_stored_in(&Metadata::of(object));
                self.has_new_keys |=
                    read_key(object).is_some_and(|(key, _)| is_new_signer || !keyring.has(&key));
                self.copies.insert(address.clone(), address.copy_of(object));
            }
            Shelf::States if self.inventory.owns(address) => {
                self.inventory.note_stored(address, true);
                if is_foreign {
                    self.take_up_page(address, object);
                }
            }
            Shelf::States => self.take_up_state(address, object, is_foreign),
        }
    }

    fn take_up_state(&mut self, address: &Address, secret: &Value, is_foreign: bool) {
        let keyring = &self.settings.keyring;
        if let Some(id) = self.states.observe(address, secret, is_foreign, keyring) {
            self.follow_state(&id, is_foreign);
        } else if let Some(Predecessor(object)) = read_predecessor(secret, keyring) {
            self.take_up_predecessor(address, object);
        } else if let Some(former) = self.former.take_up(secret, &self.settings) {
            self.take_up_former(former);
        }
    }

    fn take_up_predecessor(&mut self, address: &Address, object: Value) {
        let key = ObjectKey::of(&object);
        self.predecessors.insert(address.clone(), key.clone());
        // A turn under way has it in hand, and one that has failed is followed by another.
        if self.schedule.flight(&key).is_some() || self.observed.predecessor(&key).is_some() {
            return;
        }
        let uid = Digest::of(&object["metadata"]["uid"]);
        if self
            .observed
            .get(&key)
            .is_some_and(|successor| successor.uid != uid)
        {
            return self.store.touch(address.clone());
        }
        self.observed.set_predecessor(&key, Some(Arc::new(object)));
        if self.schedule.problems(&key).is_empty() && !self.desired.claims().on(&key).is_empty() {
            self.enqueue(&key, Priority::Live);
        }
    }

    /// The turn has stored a predecessor itself. Once that is spent, it is deleted here.
    pub(super) fn set_predecessor(&mut self, key: &ObjectKey, predecessor: Option<Arc<Value>>) {
        self.observed.set_predecessor(key, predecessor);
        if let Some((address, _)) = self.predecessors.iter().find(|(_, of)| *of == key) {
            self.store.touch(address.clone());
        }
    }

    /// Forgets the predecessors that no object will follow.
    pub(super) fn forget_predecessors(&mut self, is_void: impl Fn(&ObjectKey, &Value) -> bool) {
        for (address, key) in &self.predecessors {
            if self
                .observed
                .predecessor(key)
                .is_some_and(|object| is_void(key, &object))
            {
                self.observed.set_predecessor(key, None);
                self.store.touch(address.clone());
            }
        }
    }

    /// `last_state` is null where it is not known, or we deleted the document ourselves.
    fn follow_loss(&mut self, address: &Address, last_state: &Value) {
        match address.shelf {
            Shelf::Records => {
                if let Some(id) = self.configs.owner(address).cloned() {
                    self.change_configs(|configs, _| configs.lose_record(&id));
                }
            }
            Shelf::Originals if !last_state.is_null() => drop(
                self.copies
                    .insert(address.clone(), address.copy_of(last_state)),
            ),
            Shelf::States => {
                self.inventory.note_stored(address, false);
                self.store.touch(address.clone());
            }
            Shelf::Keys if let Some(copy) = self.copies.get_mut(address) => {
                let epoch = self.settings.keyring.epoch().to_string();
                copy["metadata"]["annotations"][FOLLOWS_ANNOTATION] = epoch.into();
            }
            Shelf::Originals | Shelf::Keys => {}
        }
    }

    /// The writes that are due, each with a record that still lacks the UID of its CRD.
    pub fn take_saves(&mut self, is_listed: impl Fn(Shelf) -> bool) -> Vec<(Save, Option<Record>)> {
        self.touch_what_changed();
        let mut saves = Vec::new();
        let most = self.schedule.places().most_saves();
        for address in self.store.take_due(is_listed, self.now) {
            if self.store.saves_under_way() >= most {
                self.store.touch(address);
                continue;
            }
            let (wanted, record) = self.document(&address);
            let object = match wanted {
                Wanted::Object(object) => Some(object),
                Wanted::Nothing => None,
                Wanted::AsStored => {
                    self.store.leave(&address);
                    continue;
                }
                Wanted::Later => {
                    if let Some(id) = self.states.owner(&address).cloned() {
                        self.save_states_of(&id);
                    }
                    self.store.touch(address);
                    continue;
                }
            };
            let is_deletion = object.is_none();
            match self.store.begin(&address, object) {
                Some(save) => saves.push((save, record)),
                None if is_deletion => self.forget_document(&address),
                None => {}
            }
        }
        saves
    }

    fn touch_what_changed(&mut self) {
        let is_settled = |address: &Address| self.store.is_settled(address);
        let mut touched = self
            .inventory
            .flush(self.schedule.is_at_rest(), is_settled, self.now);
        touched.extend(self.configs.take_touched());
        touched.extend(self.states.take_touched());
        for name in self.inventory.take_spent_originals() {
            touched.extend(
                self.store
                    .starting_with(&originals_address(name, None))
                    .cloned(),
            );
        }
        touched
            .into_iter()
            .for_each(|address| self.store.touch(address));
    }

    fn document(&mut self, address: &Address) -> (Wanted, Option<Record>) {
        if let Some(id) = self.configs.owner(address).cloned() {
            // Removing a CRD removes its configs first. So all configs that one watch shows together share a CRD.
            let watch = self.watches.get(&Watched::Configs(id.kind()));
            let is_crd_shared = watch.is_some_and(|watch| watch.version.is_some());
            let uid = self
                .view()
                .own_namespace_uid()
                .unwrap_or_default()
                .to_owned();
            return self.configs.document(&id, &uid, is_crd_shared);
        }
        let copy = || {
            self.copies
                .get(address)
                .cloned()
                .map_or(Wanted::AsStored, Wanted::Object)
        };
        let wanted = match address.shelf {
            Shelf::Records => Wanted::AsStored,
            Shelf::Keys => copy(),
            Shelf::Originals
                if originals_name(address)
                    .is_some_and(|name| self.inventory.names_originals(name)) =>
            {
                copy()
            }
            Shelf::Originals => Wanted::Nothing,
            Shelf::States if self.inventory.owns(address) => self.inventory.document(address),
            Shelf::States => self.state_document(address),
        };
        (wanted, None)
    }

    fn state_document(&self, address: &Address) -> Wanted {
        let keyring = &self.settings.keyring;
        if let Some(key) = self.predecessors.get(address) {
            return match self.observed.predecessor(key) {
                _ if self.schedule.flight(key).is_some() => Wanted::Later,
                Some(_) if self.store.has(address) => Wanted::AsStored,
                Some(object) => Wanted::Object(predecessor_secret(&object, keyring)),
                None => Wanted::Nothing,
            };
        }
        // A config that has no record has written nothing that an earlier revision could keep.
        let is_spared = |id: &ConfigId| {
            let slot = self.configs.slot(id);
            matches!(self.configs.mode(id), Mode::Foreign)
                || (!self.store.has(address)
                    && !self
                        .view()
                        .revisions(id)
                        .any(|it| !it.spec.waves().is_empty())
                    && slot.is_some_and(|slot| slot.saved().is_none()))
        };
        match self.states.owner(address) {
            Some(id) if is_spared(id) => Wanted::AsStored,
            _ => self
                .states
                .document(address, |it| self.store.has(it), keyring),
        }
    }

    /// The document is neither stored nor wanted.
    fn forget_document(&mut self, address: &Address) {
        self.copies.remove(address);
        self.predecessors.remove(address);
        self.states.forget_address(address);
        if let Some(id) = self.configs.owner(address).cloned() {
            self.change_configs(|configs, _| configs.lose_record(&id));
        }
    }

    pub(super) fn save_what_is_due(&mut self) {
        let listed = Shelf::ALL.map(|shelf| self.watches.is_synced(&Watched::Stored(shelf)));
        for (save, record) in self.take_saves(|shelf| listed[shelf as usize]) {
            let (namespace, record) = (self.namespace(), record.map(Box::new));
            self.tasks.push(Task::Save {
                namespace,
                save,
                record,
            });
        }
    }
}
