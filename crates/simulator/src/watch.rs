//! One of the operator's watches: what is on its way to it, and when that may arrive.

use std::collections::VecDeque;

use nsconfig_object::Time;
use nsconfig_protocol::{Detail, Item, Selection, WatchEvent};
use serde_json::value::RawValue;

use crate::store::{Change, Store, reads};

#[derive(PartialEq)]
enum Phase {
    Connecting,
    /// The operator knows that a list has begun, and the server has yet to take it.
    Listing,
    Watching,
}

pub struct Watch {
    selection: Selection,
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
    pub fn new(selection: Selection, due: Time) -> Self {
        Self {
            selection,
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
        (self.phase != Phase::Watching || !self.on_the_way.is_empty()).then_some(self.due)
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
                self.phase = Phase::Watching;
                let mut items = match reads::items(store, &self.selection) {
                    Ok(items) => items,
                    Err(error) => return Some(WatchEvent::Failed(error)),
                };
                items.retain(|_| self.selection.detail != Detail::Changes);
                self.on_the_way
                    .extend(items.into_iter().map(item).map(WatchEvent::Put));
                self.on_the_way
                    .push_back(WatchEvent::ListEnded(store.version()));
            }
            Phase::Watching => {}
        }
        self.on_the_way.pop_front()
    }
}
