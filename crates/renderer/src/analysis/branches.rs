//! A branch that writes something else in place of a computed restriction does not excuse its absence.

use super::shape::{Shape, UNKNOWN, is_subjects_choice, leading_key, uncommented};
use crate::widening;

/// Where one branch gives a rule a computed restriction, adds that branch to those that give it no other.
pub(super) fn expect_in_all(branches: &mut [Shape], bytes_left: &mut usize) {
    let computed = branches
        .iter()
        .filter(|it| it.has_text(&is_subjects_choice));
    let mut restricting = computed.filter_map(|branch| {
        let start = Start::of(branch);
        let key = start
            .keys
            .into_iter()
            .find(|key| widening::may_narrow(key))?;
        Some((key, start.margin, branch.clone()))
    });
    let Some((key, margin, restriction)) = restricting.next() else {
        return;
    };
    for branch in branches {
        let start = Start::of(branch);
        if start.keys.iter().any(|it| widening::stands_for(it, &key)) {
            // An empty list beside other fields is no whole rule either.
            for empty in ["[]", "null"] {
                *branch = branch.replaced(&format!("{key}: {empty}"), &format!("{key}: {UNKNOWN}"));
            }
            continue;
        }
        let Some(left) = bytes_left.checked_sub(restriction.size()) else {
            return;
        };
        *bytes_left = left;
        if !branch.holds(&['\n']) && !restriction.holds(&['\n']) {
            // Each is the one field after a dash, and only braces can hold two on a line.
            let rest = std::mem::replace(branch, Shape::text("{"));
            for part in [
                restriction.clone(),
                Shape::text(", "),
                rest,
                Shape::text("}"),
            ] {
                branch.push(part);
            }
        } else if start.keys.is_empty() && start.margin >= margin {
            // An item this deep belongs to the field before the choice.
            branch.push(restriction.clone());
        } else {
            let rest = std::mem::replace(branch, restriction.clone());
            branch.push(rest);
        }
    }
}

/// The fields that a branch adds to the map in which it begins. None for an item or a whole object.
struct Start {
    margin: usize,
    keys: Vec<String>,
}

impl Start {
    fn of(branch: &Shape) -> Self {
        let text = match branch.is_only_choices() {
            true => branch.first_text().unwrap_or_default().to_owned(),
            false => branch.pattern(),
        };
        let margin_of = |line: &str| line.len() - line.trim_start().len();
        let lines = text.lines().map(uncommented);
        let lines = Vec::from_iter(lines.filter(|line| !line.trim().is_empty()));
        let margin = lines.first().map_or(0, |line| margin_of(line));
        let first = lines.first().and_then(|line| leading_key(line));
        let within = lines.iter().take_while(|line| margin_of(line) >= margin);
        let level = within.filter(|line| margin_of(line) == margin);
        let keys = level.filter_map(|line| leading_key(line).map(str::to_owned));
        Self {
            margin,
            keys: match first {
                None | Some("kind") => Vec::new(),
                Some(_) => keys.collect(),
            },
        }
    }
}
