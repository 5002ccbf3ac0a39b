//! Which desired objects may be written, where several pairs render one object.

use super::generated;
use super::goal::Goal;
use super::live::{Contribution, Live};
use crate::desired_object::DesiredObject;
use crate::fields::{FieldSet, describe, dispute, value_at};
use crate::marks::Role;
use crate::names::{Name, Pair};
use crate::observed::Observed;
use crate::policy::{may_overwrite_secret, may_write};
use crate::problem::{Problem, Reason};

/// The desired objects that may be applied, and why the others may not. A field's holder comes first.
/// The `stopped` pairs were refused by the server, and win nothing that they do not hold already.
pub fn winners<'a>(
    live: &Live<'a>,
    stopped: &[Pair],
) -> (Vec<Contribution<'a>>, Vec<(Pair, Problem)>) {
    let mut desired_objects = Vec::from_iter(&live.goal.desired_objects);
    desired_objects.retain(|desired| !awaits_sharer(live.goal, desired));
    desired_objects.sort_by_key(|desired| {
        let mark = live
            .observed
            .mark(&desired.pair)
            .filter(|mark| mark.is_enforced());
        let is_unchanged = mark.is_some_and(|mark| mark.digest == desired.keyed_digest);
        (
            std::cmp::Reverse(desired.priority),
            mark.is_none(),
            !is_unchanged,
        )
    });
    let mut winners = Vec::<Contribution>::new();
    let mut refused = Vec::new();
    for desired in desired_objects {
        let is_rival = |winner: &&DesiredObject| {
            let holds_it =
                winner.priority == desired.priority && live.observed.mark(&winner.pair).is_some();
            holds_it || !stopped.contains(&winner.pair)
        };
        let rivals = winners.iter().map(|winner| winner.desired).filter(is_rival);
        match judge(live, desired, rivals) {
            Ok(role) => winners.extend(role.map(|role| Contribution { desired, role })),
            Err(problem) => refused.push((desired.pair.clone(), problem)),
        }
    }
    (winners, refused)
}

/// Subjects that share an object may hold different revisions. It keeps the one that it has until they agree again.
pub fn awaits_sharer(goal: &Goal, desired: &DesiredObject) -> bool {
    let rank = |it: &DesiredObject| {
        let mut marks = goal.remembered.iter().flat_map(Observed::marks);
        let is_written = marks.any(|mark| mark.is_enforced() && mark.digest == it.keyed_digest);
        (!is_written, it.revision)
    };
    goal.desired_objects.iter().any(|other| {
        other.pair.config == desired.pair.config
            && other.revision != desired.revision
            && rank(other) < rank(desired)
            && dispute(&desired.body, &other.body).is_some()
    })
}

fn judge<'a>(
    live: &Live<'a>,
    desired: &DesiredObject,
    mut rivals: impl Iterator<Item = &'a DesiredObject>,
) -> Result<Option<Role>, Problem> {
    let Some(role) = may_write(desired, live.observed, live.goal.own_namespace.as_ref())? else {
        return Ok(None);
    };
    let rival =
        rivals.find_map(|winner| Some((&winner.pair, dispute(&desired.body, &winner.body)?)));
    if let Some((holder, path)) = rival.or_else(|| absent_holder(live, desired)) {
        let message = format!("{path} is held by {holder}, with another value");
        return Err(Problem::new(Reason::Conflict, message));
    }
    may_overwrite_secret(desired, role, live.observed, live.object)?;
    generated::may_replace(desired, live.observed, live.object)?;
    Ok(Some(role))
}

/// A holder that has no render to compare with, being suspended, failing or someone else's, keeps its fields.
fn absent_holder<'a>(live: &Live<'a>, desired: &DesiredObject) -> Option<(&'a Pair, String)> {
    let own = live.observed.mark(&desired.pair);
    if own.is_some_and(|mark| mark.digest == desired.keyed_digest) {
        return None;
    }
    let mut holdings = live.observed.enforced().filter(|holding| {
        let pair = &holding.mark.pair;
        holding.mark.digest != desired.keyed_digest
            && !live.goal.yielding.contains(pair)
            && !live.goal.pairs().any(|known| known == pair)
    });
    holdings.find_map(|holding| {
        let is_held = |path: &[Name]| holding.fields.at(path).is_some_and(FieldSet::is_empty);
        let mut leaves = holding.fields.leaves(&desired.body).into_iter();
        let (path, _) = leaves
            .find(|(path, wanted)| is_held(path) && value_at(live.object, path) != Some(wanted))?;
        Some((&holding.mark.pair, describe(&path)))
    })
}
