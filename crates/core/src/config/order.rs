//! Where `after` puts a template. Objects are deleted in the reverse of this order.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    /// The length of the longest chain of templates that it comes after.
    pub depth: u16,
    /// Some template comes after it.
    pub is_awaited: bool,
}

impl Order {
    /// `dependencies` has, for each template, those that it comes after. They form no cycle.
    pub(super) fn of_all(dependencies: &[Vec<usize>]) -> Vec<Self> {
        let mut dependents = vec![Vec::new(); dependencies.len()];
        for (index, after) in dependencies.iter().enumerate() {
            after
                .iter()
                .for_each(|earlier| dependents[*earlier].push(index));
        }
        let mut orders = Vec::from_iter(dependents.iter().map(|later| Self {
            depth: 0,
            is_awaited: !later.is_empty(),
        }));
        let mut unplaced = Vec::from_iter(dependencies.iter().map(Vec::len));
        let mut placed = Vec::from_iter((0..orders.len()).filter(|index| unplaced[*index] == 0));
        while let Some(index) = placed.pop() {
            for &later in &dependents[index] {
                orders[later].depth = orders[later]
                    .depth
                    .max(orders[index].depth.saturating_add(1));
                unplaced[later] -= 1;
                placed.extend((unplaced[later] == 0).then_some(later));
            }
        }
        orders
    }

    pub fn is_unordered(&self) -> bool {
        *self == Self::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_is_as_deep_as_its_longest_chain() {
        let orders = Order::of_all(&[vec![1, 2], vec![2], vec![], vec![]]);
        let found = Vec::from_iter(orders.iter().map(|it| (it.depth, it.is_awaited)));
        assert_eq!(found, [(2, false), (1, true), (0, true), (0, false)]);
    }
}
