//! The step loop: read, plan one step, send it, and plan again from the reply.

use std::sync::Arc;

use nsconfig_core::schedule::Waiting;
use nsconfig_core::{Drift, Report, Sight, WriteReport};
use nsconfig_object::{
    Action, FieldChange, Goal, Metadata, Observed, Pair, Planner, Predecessor, Problem, Purpose,
    Reason, Recreation, Step, content, holds_secret, may_show,
};
use nsconfig_protocol::{ApiError, immutable_change};
use serde_json::Value;

use super::server::ObjectServer;

/// Enough for every step of every contributor, and for a few races.
const STEPS_PER_PAIR: usize = 16;

/// An object that changes more often than a request takes would never be written. So a step that has
/// lost this many races, and that each new read has left as it was, no longer names a version.
const RACES_BEFORE_INSISTING: usize = 3;

/// Why a step was not taken.
enum Setback {
    /// The object is not as it was read.
    Race,
    /// It may pass by itself, and ends the turn.
    Transient(ApiError),
    /// Only the step's pair gives up.
    Refused(Problem),
}

pub struct StepLoop<'a, S> {
    server: &'a mut S,
    planner: Planner,
    /// Whether `report.object` is the object as it is now.
    is_current: bool,
    /// The predecessor that may be stored.
    stored: Option<Arc<Value>>,
    report: Report,
}

impl<'a, S: ObjectServer> StepLoop<'a, S> {
    pub fn new(server: &'a mut S, goal: Goal) -> Self {
        let planner = Planner::new(goal);
        Self {
            server,
            stored: planner.predecessor(),
            planner,
            is_current: false,
            report: Report::default(),
        }
    }

    pub async fn run(mut self) -> Report {
        let result = self.take_steps().await;
        // While the object is still to be deleted, an earlier process's deletion may be on its way.
        if result.is_ok() && self.is_current && self.planner.awaits_approval().is_none() {
            self.stored = None;
        }
        let observed = self.planner.observed().cloned();
        self.report.outcome.sight = match result {
            Ok(()) if self.is_current && !self.planner.awaits_lookup_of_loss() => {
                Sight::Certain(observed)
            }
            Ok(()) => Sight::Nothing,
            Err(error) => {
                let problem = self.problem(&error);
                for pair in Vec::from_iter(self.planner.goal().pairs().cloned()) {
                    self.planner.fail(&pair, problem.clone());
                }
                // A request that is throttled has not been carried out, so the next turn needs no read.
                let is_untouched = error.is_throttled()
                    && !self.is_current
                    && self.report.writes.is_empty()
                    && self.stored.is_none();
                self.report.interruption = Some(error);
                if is_untouched {
                    Sight::Nothing
                } else {
                    Sight::Stale(observed)
                }
            }
        };
        let outcome = &mut self.report.outcome;
        outcome.problems = self.planner.problems();
        outcome.asks_deletion = self
            .planner
            .awaits_approval()
            .map(|pair| pair.config.clone());
        outcome.first_sight = self.planner.first_sight();
        outcome.predecessor = self.planner.predecessor().or(self.stored);
        if let Some(time) = self
            .planner
            .waits_until()
            .filter(|_| outcome.problems.is_empty())
        {
            outcome.is_unfinished = true;
            outcome.waits_for = Some(Waiting::Time(time));
        }
        self.report
    }

    fn take_over_from(&mut self, predecessor: &Predecessor) {
        self.planner.expect_recreation(predecessor);
        self.stored = self.planner.predecessor();
    }

    async fn take_steps(&mut self) -> Result<(), ApiError> {
        self.planner
            .generate(|recipe| self.server.generate(recipe))?;
        if let Some(recreation) = self.planner.unread_recreation(false) {
            let pair = recreation.deletion.pair.clone();
            let result = self.recreate_unread(recreation).await;
            self.take_in(&pair, result)?;
        } else if let Some(step) = self.planner.shortcut() {
            let result = self.send_unread(&step).await;
            let is_refused = matches!(result, Err(Setback::Refused(_)));
            self.take_in(&step.pair, result)?;
            if is_refused {
                return Ok(());
            }
        }
        let mut outraced: Vec<Step> = Vec::new();
        for _ in 0..STEPS_PER_PAIR * (1 + self.planner.goal().pairs().count()) {
            let step = self.next_step().await?;
            if let Some((pair, field)) = self.planner.stuck_field() {
                let problem = Problem::new(Reason::Rejected, immutable_change(field));
                let result = self.make_way(&pair, problem).await;
                self.take_in(&pair, result)?;
                continue;
            }
            let Some(step) = step else {
                return Ok(());
            };
            let releases = matches!(
                step.purpose,
                Purpose::Delete | Purpose::Withdraw | Purpose::Retain
            );
            if releases && self.planner.goal().is_superseded() {
                self.report.outcome.is_unfinished = true;
                return Ok(());
            }
            let step = insisting(step, &outraced);
            let result = match self.send(&step).await {
                Ok(()) => Ok(()),
                Err(error) => self.remedy(&step, error).await,
            };
            match result {
                Err(Setback::Race) => outraced.extend(step.for_any_version()),
                _ => outraced.clear(),
            }
            self.take_in(&step.pair, result)?;
        }
        Err(ApiError::Contended)
    }

    async fn send_unread(&mut self, step: &Step) -> Result<(), Setback> {
        let Err(error) = self.send(step).await else {
            return Ok(());
        };
        if let Some(recreation) = self.planner.unread_recreation(error.is_immutable_field()) {
            return self.recreate_unread(recreation).await;
        }
        let is_binding = self.planner.goal().key.kind.is_binding();
        let may_revoke = step.purpose == Purpose::Delete && is_binding && !error.is_transient();
        // Whatever can be done about the refusal needs the object, if there is one.
        if may_revoke || (is_invalid(&error) && self.planner.observed().is_some()) {
            return Err(Setback::Race);
        }
        self.remedy(step, error).await
    }

    /// A refusal may be due to what only a read shows. Otherwise it is met again, and told then.
    async fn recreate_unread(&mut self, recreation: Recreation) -> Result<(), Setback> {
        match self.recreate(recreation).await {
            Err(Setback::Refused(_)) => Err(Setback::Race),
            result => result,
        }
    }

    fn take_in(&mut self, pair: &Pair, result: Result<(), Setback>) -> Result<(), ApiError> {
        match result {
            Ok(()) => {}
            Err(Setback::Race) => self.is_current = false,
            Err(Setback::Transient(error)) => return Err(error),
            Err(Setback::Refused(problem)) => self.planner.fail(pair, problem),
        }
        Ok(())
    }

    async fn next_step(&mut self) -> Result<Option<Step>, ApiError> {
        if !self.is_current {
            self.report.object = self.server.read().await?;
            self.is_current = true;
            self.planner.distrust_writes();
            // In this order: whoever stored one removes it only once the object is there again.
            if self.report.object.is_none()
                && self.planner.goal().may_have_predecessor()
                && let Some(predecessor) = self.server.kept().await?
            {
                self.take_over_from(&predecessor);
            }
        }
        loop {
            let step = self.planner.next(self.report.object.as_ref());
            let Some(name) = self.planner.missing_originals() else {
                return Ok(step);
            };
            let json = self.server.originals(name).await?;
            self.planner.take_originals(name, json.as_deref());
        }
    }

    /// Tries what may do in place of a step that the server did not take.
    async fn remedy(&mut self, step: &Step, error: ApiError) -> Result<(), Setback> {
        let setback = self.setback(error.clone());
        let Setback::Refused(problem) = setback else {
            return Err(setback);
        };
        if is_invalid(&error) && step.is_tentative && matches!(step.action, Action::Patch(_)) {
            // What cannot be removed is the server's own, as a Job's selector is.
            self.planner.was_needless(step);
            return Ok(());
        }
        if error.is_immutable_field()
            && self.report.object.is_some()
            && step.purpose != Purpose::Delete
        {
            let live = self.report.object.as_ref();
            if let Some(gentler) = live.and_then(|live| self.planner.keeping_nulls(step, live)) {
                match self.send(&gentler).await {
                    Err(error) if error.is_immutable_field() && !self.is_race(&error) => {}
                    result => return result.map_err(|error| self.setback(error)),
                }
            }
            return self.make_way(&step.pair, problem).await;
        }
        let live = self.report.object.as_ref();
        if let Some(revocation) = live.and_then(|live| self.planner.revocation(step, live)) {
            return match self
                .send(&revocation)
                .await
                .map_err(|error| self.setback(error))
            {
                Ok(()) | Err(Setback::Refused(_)) => Err(Setback::Refused(problem)),
                setback => setback,
            };
        }
        let fields = error.invalid_fields();
        for alternative in fields.map_or(Vec::new(), |fields| {
            self.planner.alternatives(step, live, &fields)
        }) {
            match self.send(&alternative).await {
                Err(error) if error.is_immutable_field() && !self.is_race(&error) => {
                    return self.make_way(&step.pair, problem).await;
                }
                Err(error) if !(error.is_transient() || self.is_race(&error)) => {}
                result => return result.map_err(|error| self.setback(error)),
            }
        }
        Err(Setback::Refused(problem))
    }

    /// Deletes an object whose immutable field is to change, once it is sure that its successor will be accepted.
    async fn make_way(&mut self, pair: &Pair, refusal: Problem) -> Result<(), Setback> {
        let refused = |why: &str| {
            Setback::Refused(Problem::new(Reason::Rejected, format!("{refusal}; {why}")))
        };
        let mut writes = self.report.writes.iter();
        let has_tried = writes.any(|written| written.purpose == Purpose::Recreate);
        let Some(live) = self.report.object.as_ref().filter(|_| !has_tried) else {
            return Err(Setback::Refused(refusal));
        };
        let recreation = self.planner.recreation(pair, live).map_err(refused)?;
        if self.planner.approved(recreation.deletion.clone()).is_none() {
            return Err(refused("it waits to be deleted and made again"));
        }
        self.recreate(recreation).await
    }

    async fn recreate(&mut self, recreation: Recreation) -> Result<(), Setback> {
        self.server
            .try_successor(&recreation)
            .await
            .map_err(|error| self.setback(error))?;
        if let Some(predecessor) = &recreation.predecessor {
            self.take_over_from(predecessor);
            let kept = self.server.keep(predecessor).await;
            kept.map_err(|error| self.setback(error))?;
        }
        if self.planner.goal().is_superseded() {
            let problem = Problem::new(
                Reason::Unavailable,
                "its template changed while it was to be made again",
            );
            return Err(Setback::Refused(problem));
        }
        self.send(&recreation.deletion)
            .await
            .map_err(|error| self.setback(error))
    }

    async fn send(&mut self, step: &Step) -> Result<(), ApiError> {
        if let Some(live) = self.report.object.as_ref().filter(|_| step.is_tentative)
            && !self.server.would_change(step, live).await?
        {
            self.planner.was_needless(step);
            return Ok(());
        }
        let reply = self.server.write(step).await?;
        let before = std::mem::replace(&mut self.report.object, reply);
        self.planner.succeeded(step, before.as_ref());
        self.is_current = true;
        self.note(step, before.as_ref());
        Ok(())
    }

    fn note(&mut self, step: &Step, before: Option<&Value>) {
        let mut drift = None;
        if let Some(after) = &self.report.object {
            self.report.generated_anew = self.planner.generated_anew(after);
            if step.purpose == Purpose::Repair {
                if before == Some(after) {
                    return;
                }
                let rotated = &self.report.generated_anew;
                drift = before.map_or(Some(Drift::Deleted), |before| {
                    undone(before, after, rotated)
                });
            }
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            self.report.identity =
                Some((text(&after["apiVersion"]), text(&after["metadata"]["uid"])));
        }
        self.report.writes.push(WriteReport {
            pair: step.pair.clone(),
            purpose: step.purpose,
            drift,
        });
    }

    fn setback(&self, error: ApiError) -> Setback {
        if error.is_transient() {
            Setback::Transient(error)
        } else if self.is_race(&error) {
            Setback::Race
        } else {
            Setback::Refused(self.problem(&error))
        }
    }

    fn is_race(&self, error: &ApiError) -> bool {
        let key = &self.planner.goal().key;
        error.is_race(&key.name) || (error.is_absence() && key.kind.is_namespace())
    }

    fn problem(&self, error: &ApiError) -> Problem {
        let goal = self.planner.goal();
        let marks = self
            .planner
            .observed()
            .into_iter()
            .flat_map(Observed::marks);
        let predecessor = self.planner.predecessor();
        let mut objects = self.report.object.iter().chain(predecessor.as_deref());
        if may_show(&goal.key, &goal.desired_objects, marks).all() && !objects.any(holds_secret) {
            error.problem()
        } else {
            error.concealed_problem()
        }
    }
}

fn insisting(step: Step, outraced: &[Step]) -> Step {
    let Some(latest) = outraced.last_chunk::<RACES_BEFORE_INSISTING>() else {
        return step;
    };
    let is_unchanged = |next: &Step| latest.iter().all(|it| it.action == next.action);
    step.for_any_version().filter(is_unchanged).unwrap_or(step)
}

/// None where only generated values were `rotated`, which is done by removing them.
fn undone(before: &Value, after: &Value, rotated: &[String]) -> Option<Drift> {
    let mut drifted = before.clone();
    for name in rotated {
        drifted["data"][name] = after["data"][name].clone();
    }
    let changes = FieldChange::between(&content(drifted), &content(after.clone()));
    (rotated.is_empty() || !changes.is_empty()).then(|| Drift::Changed {
        editor: Metadata::of(before).last_editor().map(str::to_owned),
        paths: changes.into_iter().map(|change| change.path).collect(),
    })
}

fn is_invalid(error: &ApiError) -> bool {
    error.is_immutable_field() || error.invalid_fields().is_some()
}

#[cfg(test)]
mod tests {
    use nsconfig_api::ConfigKind;
    use nsconfig_object::ConfigId;

    use super::*;

    fn deletion(uid: &str, version: Option<&str>) -> Step {
        Step {
            pair: Pair::new(ConfigId::new(ConfigKind::Namespace, "a"), "shop".into()),
            manager: String::new(),
            action: Action::Delete {
                uid: uid.into(),
                resource_version: version.map(str::to_owned),
            },
            purpose: Purpose::Delete,
            is_tentative: false,
            stores: None,
            forgets: Vec::new(),
            leaves_only_defaults: false,
            clears_nulls: false,
        }
    }

    #[test]
    fn a_step_drops_its_version_only_after_it_has_lost_three_races_unchanged() {
        for (lost, version) in [
            (&["a", "a"][..], Some("9")),
            (&["a", "b", "a"], Some("9")),
            (&["b", "a", "a", "a"], None),
        ] {
            let outraced = Vec::from_iter(lost.iter().map(|uid| deletion(uid, None)));
            let step = insisting(deletion("a", Some("9")), &outraced);
            assert_eq!(step.action, deletion("a", version).action, "{lost:?}");
        }
    }
}
