//! Where `after` has put each object.

use nsconfig_object::ObjectKey;

use super::Inventory;
use crate::config::Order;

impl Inventory {
    pub fn order(&self, key: &ObjectKey) -> Order {
        self.entries
            .get(key)
            .map_or_else(Order::default, |entry| entry.order)
    }

    pub fn note_order(&mut self, key: &ObjectKey, order: Order) {
        if self.order(key) != order {
            self.update(key, |entry| entry.order = order);
        }
    }
}
