//! One of the operator's watches: what is on its way to it, and when that may arrive.

use std::collections::VecDeque;

use serde_json::value::RawValue;

use crate::product::{Account, ApiError, Detail, Item, Selection, Time, WatchEvent};
use crate::store::{Change, Store, reads};

#[derive(PartialEq)]
enum Phase {
    Connecting,
    /// The operator knows that a list has begun, and the server has yet to take it.
    Listing,
    Watching,
    Refused,
}

pub struct Watch {
    selection: Selection,
    account: Option<Account>,
    phase: Phase,
    on_the_way: VecDeque<WatchEvent>,
    /// Nothing arrives before this.
    due: Time,
}

fn item(json: String) -> Item {
    let json = RawValue::from_string(json).expect("the store holds JSON");
    Item::read(&json).expect("the store holds objects")
}

impl Watch {
    pub fn new(selection: Selection, account: Option<Account>, due: Time) -> Self {
        Self {
            selection,
            account,
            phase: Phase::Connecting,
            on_the_way: VecDeque::new(),
            due,
        }
    }

    pub fn resource(&self) -> &str {
        &self.selection.resource.plural
    }

    /// When it has something to do next, if it has.
    pub fn due(&self) -> Option<Time> {
        (matches!(self.phase, Phase::Connecting | Phase::Listing) || !self.on_the_way.is_empty())
            .then_some(self.due)
    }

    pub fn hold_until(&mut self, time: Time) {
        self.due = self.due.max(time);
    }

    pub fn release(&mut self, now: Time) {
        self.due = self.due.min(now);
    }

    /// What is on its way is lost, and a new list begins at that time.
    pub fn cut_off(&mut self, until: Time) {
        self.on_the_way.clear();
        self.phase = Phase::Connecting;
        self.hold_until(until);
    }

    /// Rights are checked when a watch opens. One that was refused tries again, and an account's is short.
    pub fn notice_rights(&mut self, store: &Store, time: Time) {
        let is_revoked = self.account.is_some() && self.list(store).is_err();
        if self.phase == Phase::Refused || is_revoked {
            self.cut_off(time);
        }
    }

    fn list(&self, store: &Store) -> Result<Vec<String>, ApiError> {
        let namespace = self.selection.namespace.as_deref();
        (store.rights).check(self.account.as_ref(), "list", self.resource(), namespace)?;
        reads::items(store, &self.selection)
    }

    pub fn offer(&mut self, change: &Change, arrival: Time) {
        if self.phase == Phase::Watching
            && let Some((has_left, json)) = reads::event(change, &self.selection)
        {
            if self.on_the_way.is_empty() {
                self.hold_until(arrival);
            }
            let event = if has_left {
                WatchEvent::Removed
            } else {
                WatchEvent::Put
            };
            self.on_the_way.push_back(event(item(json)));
        }
    }

    /// The next thing that the operator hears of it.
    pub fn advance(&mut self, store: &Store) -> Option<WatchEvent> {
        match self.phase {
            Phase::Connecting => {
                self.phase = Phase::Listing;
                return Some(WatchEvent::ListBegan);
            }
            Phase::Listing => {
                let mut items = match self.list(store) {
                    Ok(items) => items,
                    Err(error) => {
                        self.phase = Phase::Refused;
                        return Some(WatchEvent::Failed(error));
                    }
                };
                self.phase = Phase::Watching;
                items.retain(|_| self.selection.detail != Detail::Changes);
                self.on_the_way
                    .extend(items.into_iter().map(item).map(WatchEvent::Put));
                self.on_the_way
                    .push_back(WatchEvent::ListEnded(store.version()));
            }
            Phase::Watching | Phase::Refused => {}
        }
        self.on_the_way.pop_front()
    }
}
