//! Server-side dry runs of the planned changes, or of a sample of each sort.
//!
//! Changes are of one sort where they touch the same fields of one kind for one config. Where the
//! server treats a sample alike, that stands for the rest; where it does not, all are tried.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::discriminant;

use nsconfig_object::{
    ConfigId, Digest, FieldChange, Goal, Problem, Purpose, Reason, content, without_name,
};
use nsconfig_operator::{DryRuns, LiveServer, Rehearsal};
use nsconfig_renderer::Document;
use serde::Serialize;
use serde_json::Value;

use crate::changes::{Change, Deed, PairFailure};
use crate::preview::{Planned, Preview};
use crate::read::each;

#[derive(Clone, Copy)]
pub enum Coverage {
    All,
    /// This many of each sort.
    Sample(usize),
}

/// How many of the planned changes a server has judged.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Validated {
    pub planned: usize,
    pub tried: usize,
    /// In a namespace, or of a kind, that is still to be made, or of an object that a file changes first.
    pub premature: usize,
    /// The size of each sample, where one was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample: Option<usize>,
}

#[derive(Clone)]
enum Verdict {
    Accepted,
    /// The server spells the result as it spells what is there.
    NoChange,
    Recreated,
    /// With the config that is refused, which need not be the one that changes the object.
    Refused(ConfigId, Problem),
    /// With why, unless it only needs something that is still to be made.
    Untried(Option<String>),
}

/// With the fields that change, where the server showed them.
type DryRunResult = (Verdict, Option<Vec<FieldChange>>);

#[derive(Default)]
pub struct Tried {
    pub changes: Vec<Change>,
    pub refused: Vec<PairFailure>,
    pub validated: Validated,
    pub warnings: Vec<String>,
}

impl Preview<'_> {
    /// The planned changes as the server would take them, with Secrets hidden.
    pub async fn try_changes(&self, coverage: Coverage) -> Tried {
        let view = self.snapshot.router.view();
        let mut tried = Tried::default();
        let mut sorts = BTreeMap::<_, Vec<(Change, Digest)>>::new();
        let changes = self
            .planned
            .iter()
            .filter_map(|(key, planned)| Change::of(key, planned, view));
        for change in changes.filter(|change| !change.is_invisible()) {
            let can_be_tried =
                self.has_a_place(&change.key) && !self.snapshot.overwritten.contains(&change.key);
            tried.validated.planned += 1;
            tried.validated.premature += usize::from(!can_be_tried);
            let sort = (
                change.pair.config.clone(),
                change.key.kind.clone(),
                change.deed,
                change.paths(),
            );
            let likeness = Digest::of(&change.likeness());
            sorts
                .entry((can_be_tried, sort))
                .or_default()
                .push((change, likeness));
        }
        let total = tried.validated.planned - tried.validated.premature;
        if let Coverage::Sample(size) = coverage {
            tried.validated.sample = Some(size);
        }
        self.snapshot.progress.begin(
            "dry runs",
            tried.validated.sample.is_none().then_some(total),
        );
        let mut untried = None;
        for ((can_be_tried, _), sort) in sorts {
            let results = match coverage {
                _ if !can_be_tried => BTreeMap::new(),
                Coverage::All => self.try_all(&sort).await,
                Coverage::Sample(size) => self.try_sample(&sort, size).await,
            };
            let is_judged = |(verdict, _): &&DryRunResult| !matches!(verdict, Verdict::Untried(_));
            tried.validated.tried += results.values().filter(is_judged).count();
            untried = untried.or(self.conclude(sort, &results, &mut tried));
        }
        let warning = untried.map(|why| format!("not every change was validated: {why}"));
        tried.warnings.extend(warning);
        tried
    }

    /// One who may not write at all is spared a refusal for each object.
    async fn try_all(&self, sort: &[(Change, Digest)]) -> BTreeMap<usize, DryRunResult> {
        const FIRST: usize = 64;
        let spread = (0..sort.len()).step_by(sort.len().div_ceil(FIRST));
        let mut results = self.try_each(sort, spread.collect()).await;
        if !results
            .values()
            .all(|(verdict, _)| matches!(verdict, Verdict::Untried(Some(_))))
        {
            let rest = (0..sort.len())
                .filter(|index| !results.contains_key(index))
                .collect();
            results.extend(self.try_each(sort, rest).await);
        }
        results
    }

    async fn try_sample(
        &self,
        sort: &[(Change, Digest)],
        size: usize,
    ) -> BTreeMap<usize, DryRunResult> {
        let mut known = HashSet::new();
        let (distinct, repeated): (Vec<usize>, Vec<usize>) =
            (0..sort.len()).partition(|index| known.insert(sort[*index].1));
        let spread = (repeated.iter()).step_by((repeated.len() / size).max(1));
        let sample = distinct.iter().chain(spread).take(size).copied();
        let mut results = self.try_each(sort, sample.collect()).await;
        let verdicts: HashSet<_> = results.values().map(|(v, _)| discriminant(v)).collect();
        let mut more = match results.values().next() {
            _ if verdicts.len() > 1 => (0..sort.len()).collect(),
            // Only a result of the same values may take a change off the list.
            Some((Verdict::NoChange | Verdict::Refused(..), _)) => distinct,
            _ => Vec::new(),
        };
        more.retain(|index| !results.contains_key(index));
        results.extend(self.try_each(sort, more).await);
        results
    }

    async fn try_each(
        &self,
        sort: &[(Change, Digest)],
        chosen: Vec<usize>,
    ) -> BTreeMap<usize, DryRunResult> {
        let requests = chosen.iter().map(|index| {
            let planned = &self.planned[&sort[*index].0.key];
            dry_run(planned, self.server(&planned.resource, &planned.goals))
        });
        let results = each(requests, || self.snapshot.progress.advance(1)).await;
        chosen.iter().copied().zip(results).collect()
    }

    /// Adds one sort's changes to `tried`, and returns why any could not be tried.
    fn conclude(
        &self,
        sort: Vec<(Change, Digest)>,
        results: &BTreeMap<usize, DryRunResult>,
        tried: &mut Tried,
    ) -> Option<String> {
        let mut models = HashMap::new();
        for (index, result) in results {
            let (change, likeness) = &sort[*index];
            (models.entry(*likeness)).or_insert((result, change.pair.subject.clone()));
        }
        let mut untried = None;
        for (index, (mut change, likeness)) in sort.into_iter().enumerate() {
            let (own, model) = (results.get(&index), models.get(&likeness));
            let result = own.or(model.map(|(result, _)| *result));
            match (own, model) {
                (Some((_, Some(fields))), _) => change.fields = fields.clone(),
                (None, Some(((_, Some(fields)), subject))) => {
                    change.fields = renamed(fields, subject, &change.pair.subject);
                }
                _ => {}
            }
            let planned = &self.planned[&change.key];
            change.was_tried = own.is_some();
            match result
                .or(results.values().next())
                .map(|(verdict, _)| verdict)
            {
                Some(Verdict::Refused(config, problem)) => {
                    let message = match (own, model) {
                        (None, Some((_, subject))) => {
                            with_name(&problem.message, subject, &change.pair.subject)
                        }
                        _ => problem.message.clone(),
                    };
                    let mut pairs = planned.goals.iter().flat_map(Goal::pairs);
                    let other =
                        pairs.find(|it| it.config == *config && *config != change.pair.config);
                    tried.refused.push(PairFailure {
                        pair: other.cloned().unwrap_or(change.pair),
                        key: Some(change.key),
                        problem: Problem::new(problem.reason, message),
                    });
                    continue;
                }
                Some(Verdict::Recreated) => change.deed = Deed::Recreate,
                Some(Verdict::Untried(why)) => {
                    change.was_tried = false;
                    untried = untried.or(why.clone());
                }
                _ => {}
            }
            for field in &mut change.fields {
                // A list's old items may only have moved.
                let is_in_list =
                    (field.path.split('[').skip(1)).any(|rest| !rest.starts_with('\''));
                field.hide(
                    planned.is_secret || planned.was_secret,
                    planned.is_secret || (planned.was_secret && is_in_list),
                );
            }
            tried
                .changes
                .extend(Some(change).filter(|c| !c.is_invisible()));
        }
        untried
    }
}

fn with_name(text: &str, from: &str, to: &str) -> String {
    without_name(text, from).replace('\0', to)
}

/// One subject's changes, as they read for another.
fn renamed(fields: &[FieldChange], from: &str, to: &str) -> Vec<FieldChange> {
    fn rename(value: &Value, text: &dyn Fn(&str) -> String) -> Value {
        match value {
            Value::String(old) => text(old).into(),
            Value::Array(items) => items.iter().map(|item| rename(item, text)).collect(),
            Value::Object(map) => map
                .iter()
                .map(|(k, v)| (text(k), rename(v, text)))
                .collect(),
            other => other.clone(),
        }
    }
    let text = |old: &str| with_name(old, from, to);
    let field = |field: &FieldChange| FieldChange {
        path: text(&field.path),
        before: field.before.as_ref().map(|value| rename(value, &text)),
        after: field.after.as_ref().map(|value| rename(value, &text)),
    };
    fields.iter().map(field).collect()
}

/// Takes the object's turns again, now with a dry run for each step.
async fn dry_run(planned: &Planned, server: LiveServer) -> DryRunResult {
    let before = planned.before.as_ref().map(Document::to_value);
    let mut rehearsal = Rehearsal::new(server, before, DryRuns::All);
    for goal in &planned.goals {
        let report = rehearsal.take_turn(goal.clone()).await;
        let mut problems = report.outcome.problems.into_iter();
        if let Some((pair, problem)) = problems.find(|(pair, _)| !planned.failing.contains(pair)) {
            return (Verdict::Refused(pair.config.clone(), problem), None);
        }
    }
    if let Some(error) = rehearsal.obstacle() {
        let problem = match planned.is_secret || planned.was_secret {
            true => error.concealed_problem(),
            false => error.problem(),
        };
        let is_premature = problem.reason == Reason::NamespaceMissing || error.is_absence();
        return (
            Verdict::Untried(Some(problem.message).filter(|_| !is_premature)),
            None,
        );
    }
    if rehearsal
        .steps()
        .iter()
        .any(|step| step.purpose == Purpose::Recreate)
    {
        return (Verdict::Recreated, None);
    }
    let fields = match rehearsal.before_and_after() {
        Some((before, after)) => Some(FieldChange::between(
            &content(before.clone()),
            &content(after.clone()),
        )),
        None => rehearsal.steps().is_empty().then(Vec::new),
    };
    match &fields {
        Some(fields) if fields.is_empty() => (Verdict::NoChange, Some(Vec::new())),
        _ => (Verdict::Accepted, fields),
    }
}
