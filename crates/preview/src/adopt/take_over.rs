//! The writes of an adoption.

use std::collections::BTreeSet;

use nsconfig_core::Sight;
use nsconfig_object::{Goal, Name, ObjectKey, Problem, Reason};

use crate::changes::PairFailure;
use crate::focus::Focus;
use crate::preview::Preview;
use crate::read::each;

/// Runs the operator's own job for each object: namespaces first, as they give the right to what is in them.
pub async fn take_over(preview: &Preview<'_>, keys: Vec<ObjectKey>) -> Vec<PairFailure> {
    let snapshot = &preview.snapshot;
    snapshot.progress.begin("adopting", Some(keys.len()));
    let (homes, others): (Vec<_>, Vec<_>) =
        keys.into_iter().partition(|key| key.kind.is_namespace());
    let wanted_homes = (preview.planned.iter())
        .filter(|(key, planned)| key.kind.is_namespace() && planned.adoption().is_some());
    let mut closed: BTreeSet<&Name> = wanted_homes.map(|(key, _)| &key.name).collect();
    let mut failures = Vec::new();
    for keys in [&homes, &others] {
        let (mut jobs, mut started) = (Vec::new(), Vec::new());
        for key in keys {
            let planned = &preview.planned[key];
            let Some((goal, _)) = planned.adoption() else {
                continue;
            };
            if closed.contains(&key.namespace) {
                let why = format!("Namespace {} was not adopted", key.namespace);
                failures.push(PairFailure {
                    pair: planned.pair.clone(),
                    key: Some(key.clone()),
                    problem: Problem::new(Reason::Conflict, why),
                });
                continue;
            }
            let goal = narrowed(goal.clone(), &preview.focus);
            let server = preview.server(&planned.resource, std::slice::from_ref(&goal));
            jobs.push(server.take_turn(goal));
            started.push((key, &planned.pair));
        }
        let reports = each(jobs, || snapshot.progress.advance(1)).await;
        for ((key, pair), report) in started.into_iter().zip(reports) {
            let is_owned = matches!(&report.outcome.sight, Sight::Certain(Some(observed))
                if observed.marks().any(|mark| mark.is_owners()));
            // A dispute between its renderers is reported already.
            let mut problems = report
                .outcome
                .problems
                .into_iter()
                .map(|(_, problem)| problem);
            match problems.find(|problem| !is_owned || problem.reason != Reason::Conflict) {
                Some(problem) => failures.push(PairFailure {
                    pair: pair.clone(),
                    key: Some(key.clone()),
                    problem,
                }),
                None if key.kind.is_namespace() => drop(closed.remove(&key.name)),
                None => {}
            }
        }
    }
    failures
}

/// Writes for other configs, and every deletion, are the operator's.
fn narrowed(mut goal: Goal, focus: &Focus) -> Goal {
    goal.narrow_to(|pair| focus.has(pair, None));
    goal.leavers.clear();
    goal.must_read = true;
    goal.may_delete = false;
    goal
}
