//! Finding by bisection which of many items make a test fail.

/// Its owner tests the [suspects](Self::suspects) and [tells](Self::judge) the result, until none are left.
pub struct Sieve<E> {
    /// The last is tested next.
    groups: Vec<Vec<usize>>,
    cleared: Vec<usize>,
    blamed: Vec<(usize, E)>,
}

impl<E> Sieve<E> {
    /// The groups are tested in this order.
    pub fn new(groups: impl DoubleEndedIterator<Item = Vec<usize>>) -> Self {
        Self {
            groups: groups.rev().filter(|group| !group.is_empty()).collect(),
            cleared: Vec::new(),
            blamed: Vec::new(),
        }
    }

    pub fn suspects(&self) -> Option<&[usize]> {
        self.groups.last().map(Vec::as_slice)
    }

    pub fn cleared(&self) -> &[usize] {
        &self.cleared
    }

    pub fn blamed(&self) -> &[(usize, E)] {
        &self.blamed
    }

    /// `failure` is none where the suspects pass.
    pub fn judge(&mut self, failure: Option<E>) {
        let mut suspects = self.groups.pop().unwrap_or_default();
        match (failure, &suspects[..]) {
            (None, _) | (_, []) => self.cleared.extend(suspects),
            (Some(failure), [only]) => self.blamed.push((*only, failure)),
            (Some(_), _) => {
                let second_half = suspects.split_off(suspects.len() / 2);
                self.groups.extend([second_half, suspects]);
            }
        }
    }
}
