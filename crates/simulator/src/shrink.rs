//! Finds a shorter history that fails in the same way.

use crate::history::{Action, History, Step};

/// Leaving a step out shifts every later delay, so another schedule is tried too.
const SCHEDULES: u64 = 2;

/// Takes out as many items as it can, first in large pieces, for as long as the list fails.
pub fn thin_out<T: Clone>(mut list: Vec<T>, mut fails: impl FnMut(&[T]) -> bool) -> Vec<T> {
    let mut piece = list.len().div_ceil(2);
    while piece > 0 {
        let mut end = list.len();
        while end > 0 {
            let start = end.saturating_sub(piece);
            let shorter = [&list[..start], &list[end..]].concat();
            if fails(&shorter) {
                list = shorter;
            }
            end = start;
        }
        piece /= 2;
    }
    list
}

struct Shrinker<F> {
    history: History,
    fails: F,
}

pub fn shrink(history: History, fails: impl Fn(&History) -> bool) -> History {
    let mut shrinker = Shrinker { history, fails };
    shrinker.try_with(|it| it.tenants = it.tenants.min(4));
    loop {
        let before = shrinker.history.to_string().len();
        shrinker.thin_out_steps(|it| &mut it.sequel);
        shrinker.thin_out_steps(|it| &mut it.past);
        if shrinker.history.to_string().len() == before {
            break;
        }
    }
    while shrinker.history.tenants > 1 && shrinker.try_with(|it| it.tenants -= 1) {}
    shrinker.history
}

impl<F: Fn(&History) -> bool> Shrinker<F> {
    /// Keeps the change where the history still fails.
    fn try_with(&mut self, change: impl FnOnce(&mut History)) -> bool {
        let mut candidate = self.history.clone();
        change(&mut candidate);
        for _ in 0..SCHEDULES {
            if (self.fails)(&candidate) {
                self.history = candidate;
                return true;
            }
            candidate.schedule = candidate.schedule.wrapping_add(1 << 32);
        }
        false
    }

    fn thin_out_steps(&mut self, part: fn(&mut History) -> &mut Vec<Step>) {
        let steps = part(&mut self.history).clone();
        let steps = thin_out(steps, |steps| {
            self.try_with(|it| *part(it) = steps.to_vec())
        });
        for (index, mut step) in steps.into_iter().enumerate() {
            if let Action::Previewed(action) = &step.action {
                self.try_with(|it| part(it)[index].action = Action::clone(action));
            }
            let edits = step.action.edits_mut().map(std::mem::take);
            thin_out(edits.unwrap_or_default(), |edits| {
                self.try_with(|it| {
                    *part(it)[index].action.edits_mut().expect("it had edits") = edits.to_vec()
                })
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_failure_needs_is_left() {
        let fails = |list: &[u8]| list.contains(&3) && list.contains(&17);
        assert_eq!(thin_out(Vec::from_iter(0..23), fails), [3, 17]);
    }
}
