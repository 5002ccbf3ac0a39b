//! The operator's turns, taken on copies of the objects until nothing is left to do.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use nsconfig_core::config::Config;
use nsconfig_core::{Outcome, Priority, Reads, Report, Sight};
use nsconfig_object::{
    ConfigId, DesiredObject, Goal, Kind, Mark, Name, ObjectKey, Observed, PLANNED_UID, Pair,
    Planner, Problem, Purpose, Reason, Role, Step, holds_secret, may_show,
};
use nsconfig_operator::{DryRuns, LiveServer, Rehearsal, confirm, send_probe};
use nsconfig_protocol::Resource;
use nsconfig_renderer::Document;
use serde::Serialize;
use serde_json::Value;

use crate::Error;
use crate::focus::Focus;
use crate::read::{Batch, each};
use crate::snapshot::{Snapshot, with_name_label};
use crate::stages::{Stage, Stuck, Wave, has_failures};

/// Each round follows what the last one made: a companion, what selects that, and so on.
const MAX_ROUNDS: usize = 64;
/// How many objects are held parsed at one time.
const CHUNK: usize = 128;

/// How a config comes to have a part in an object that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Ownership {
    Adopted,
    TakenBack,
    /// Another config owns it too, or did until now.
    Joined,
    Merged,
}

/// All that is planned for one object. Objects are kept as JSON text, which is a tenth of the size.
pub struct Planned {
    pub pair: Pair,
    pub resource: Resource,
    /// None where it is absent.
    pub before: Option<Document>,
    /// None where it is deleted.
    pub after: Option<Document>,
    /// One for each turn that writes.
    pub goals: Vec<Goal>,
    pub purposes: Vec<Purpose>,
    /// The pairs that fail whatever the server says.
    pub failing: Vec<Pair>,
    pub ownership: Option<Ownership>,
    pub is_secret: bool,
    pub was_secret: bool,
    /// In the order in which they come.
    pub stages: Vec<Stage>,
}

impl Planned {
    /// The goal that takes the object over, and the object as it is.
    pub fn adoption(&self) -> Option<(&Goal, &Document)> {
        let is_taken = matches!(
            self.ownership,
            Some(Ownership::Adopted | Ownership::TakenBack)
        );
        self.goals
            .first()
            .zip(self.before.as_ref())
            .filter(|_| is_taken)
    }
}

/// One turn, taken on a copy.
struct Rehearsed {
    goal: Goal,
    live: Option<Value>,
    report: Report,
    rehearsal: Rehearsal,
}

pub struct Preview<'a> {
    pub snapshot: Snapshot<'a>,
    pub focus: Focus,
    pub planned: BTreeMap<ObjectKey, Planned>,
    /// The one that was last released.
    pub(crate) wave: Option<Wave>,
    pub(crate) stuck: Stuck,
    /// Pairs whose subjects or lookups the files or planned writes change.
    stirred: HashSet<Pair>,
    /// Configs whose deletions are looked at too.
    deferring: HashSet<ConfigId>,
    /// The kinds whose CRD has been asked for.
    defaulted: HashSet<Kind>,
}

impl<'a> Preview<'a> {
    pub fn new(snapshot: Snapshot<'a>, focus: Focus) -> Self {
        Self {
            snapshot,
            focus,
            planned: BTreeMap::new(),
            wave: None,
            stuck: Stuck::default(),
            stirred: HashSet::new(),
            deferring: HashSet::new(),
            defaulted: HashSet::new(),
        }
    }

    /// These pairs are looked at too.
    pub fn follow(&mut self, pairs: Vec<Pair>) {
        self.stirred.extend(pairs);
    }

    /// Deletions that a failing config has held up may go ahead once that is mended, so they are looked at too.
    pub fn follow_deferred_deletions(&mut self) {
        let defers = |(_, stored): &(&ConfigId, &Value)| {
            let mut failures = stored["status"]["failures"]
                .as_array()
                .into_iter()
                .flatten();
            failures.any(|it| it["reason"] == Reason::DeletionDeferred.to_string())
        };
        let deferring = self.snapshot.configs.iter().filter(defers);
        self.deferring = deferring.map(|(id, _)| id.clone()).collect();
    }

    pub fn follows(&self, pair: &Pair, key: Option<&ObjectKey>) -> bool {
        self.focus.has(pair, key) || self.stirred.contains(pair)
    }

    /// Whether any of its pairs is followed.
    pub(crate) fn follows_config(&self, id: &ConfigId) -> bool {
        self.focus.has_config(id) || self.stirred.iter().any(|pair| pair.config == *id)
    }

    fn follows_object(&self, key: &ObjectKey) -> bool {
        let view = self.snapshot.router.view();
        let is_deferred = |mark: &Mark| self.deferring.contains(&mark.pair.config);
        view.pairs_of(key).any(|pair| self.follows(pair, Some(key)))
            || (!self.deferring.is_empty() && view.stray_marks(key).any(is_deferred))
    }

    /// Renders, and lists every kind that the focus bears on.
    pub async fn prepare(&mut self) -> Result<(), Error> {
        let stirred = HashSet::<&ConfigId>::from_iter(self.stirred.iter().map(|pair| &pair.config));
        let mut kinds = self.snapshot.recorded_kinds(|id| {
            stirred.contains(id) || self.deferring.contains(id) || self.focus.has_config(id)
        });
        self.snapshot.start_lists(&kinds);
        self.snapshot.evaluate().await;

        for key in self.snapshot.router.view().objects() {
            if !kinds.contains(&key.kind) && self.follows_object(key) {
                kinds.insert(key.kind.clone());
            }
        }
        self.snapshot.list_kinds(&kinds).await
    }

    /// Leaves out of each aggregate the subjects that the server would refuse it with, as the operator then does.
    async fn probe_aggregates(&mut self) {
        let view = self.snapshot.router.view();
        let is_due = |id: &&ConfigId| {
            let aggregate = view.desired.aggregate(id);
            aggregate.is_some_and(|it| it.awaits_answer()) && self.follows_config(id)
        };
        let ids = view.configs.active().map(|config| &config.id);
        let due = Vec::from_iter(ids.filter(is_due).cloned());
        let Snapshot {
            router,
            overlay,
            cluster,
            ..
        } = &mut self.snapshot;
        if !overlay.has_cluster() {
            return;
        }
        due.iter().for_each(|id| router.question_aggregate(id));
        let resource_of =
            |it: &DesiredObject| overlay.resource(&it.api_version, it.key.kind.name());
        loop {
            let probes = router.take_probes(overlay, resource_of);
            if probes.is_empty() {
                return self.snapshot.evaluate().await;
            }
            for probe in probes {
                router.handle_probe(&probe.config, send_probe(cluster, &probe).await);
            }
        }
    }

    /// A subject that fails under an edit is left out of the aggregate in the end. One that fails by its
    /// own change keeps its last form, and only who can read the operator's Secrets knows an earlier one.
    async fn leave_out_faulty(&mut self) {
        let view = self.snapshot.router.view();
        let is_due = |config: &&Arc<Config>| {
            let mut faulty = view
                .desired
                .aggregate(&config.id)
                .into_iter()
                .flat_map(|it| it.faulty())
                .peekable();
            let has_changed = |name: &Name| {
                self.stirred
                    .contains(&Pair::new(config.id.clone(), name.clone()))
            };
            let has_unknown_forms = view.settings.keyring.is_credulous()
                && self
                    .snapshot
                    .configs
                    .get(&config.id)
                    .is_some_and(has_failures);
            faulty.peek().is_some()
                && self.focus.has_config(&config.id)
                && !has_unknown_forms
                && !faulty.any(has_changed)
        };
        let due = view.configs.active().filter(is_due);
        for id in Vec::from_iter(due.map(|config| config.id.clone())) {
            self.snapshot.router.assume_left_out(&id);
            self.snapshot.evaluate().await;
        }
    }

    pub async fn run(&mut self) -> Result<(), Error> {
        let mut has_released = false;
        for _ in 0..MAX_ROUNDS {
            self.prepare().await?;
            self.leave_out_faulty().await;
            self.probe_aggregates().await;
            has_released &= !self.take_turns().await;
            has_released &= !self.snapshot.review_access().await;
            let router = &self.snapshot.router;
            if router.view().schedule.has_queued() || router.has_evaluations() {
                continue;
            }
            if has_released {
                return Ok(());
            }
            // Lists are never behind, so every stray is confirmed.
            self.release_strays().await;
            // Whether another config has a say can rest on its account's rights.
            has_released = !self.snapshot.review_access().await;
        }
        let gap = "the objects do not settle: a template may read its own output";
        self.snapshot.gaps.insert(gap.into());
        Ok(())
    }

    async fn release_strays(&mut self) {
        let router = &self.snapshot.router;
        let mut possible_owners = router.prune().possible_owners(&router.view());
        possible_owners.retain(|key| self.follows_object(key));
        let reads = Reads {
            selections: Vec::new(),
            possible_owners,
            may_span_namespaces: self.snapshot.may_span(),
        };
        let readings = confirm(reads, &self.snapshot.cluster).await;
        self.snapshot
            .router
            .release_all(&readings.map(|readings| readings.owners).unwrap_or_default());
    }

    /// Gives every queued object its turn, and returns whether any was written.
    async fn take_turns(&mut self) -> bool {
        let mut has_written = false;
        for (resource, mut goals) in self.goals() {
            let Some(kind) = goals.first().map(|goal| goal.key.kind.clone()) else {
                continue;
            };
            if let Some(gap) = self.snapshot.hidden.get(&kind).cloned() {
                let (stored, new): (Vec<_>, _) = goals
                    .into_iter()
                    .partition(|goal| self.may_exist_unread(&goal.key));
                for goal in stored {
                    self.fail(&goal, Problem::new(Reason::Forbidden, &gap));
                }
                goals = new;
            }
            // What selects an object, or looks it up, sees it with its defaults.
            let is_read = goals.iter().any(|goal| self.snapshot.is_input(&goal.key));
            if is_read && self.snapshot.overlay.has_cluster() && self.defaulted.insert(kind.clone())
            {
                self.snapshot.read_schema(&resource, kind.name()).await;
            }
            let stage = format!("comparing {}", resource.plural);
            self.snapshot.progress.begin(&stage, Some(goals.len()));
            let keys = goals.iter().map(|goal| goal.key.clone());
            let keys = keys.filter(|key| self.may_exist_unread(key)).collect();
            let (cluster, may_span) = (self.snapshot.cluster.clone(), self.snapshot.may_span());
            let mut batch = Batch::read(cluster, resource.clone(), kind, keys, may_span).await;
            let mut goals = goals.into_iter().peekable();
            while goals.peek().is_some() {
                let mut turns = Vec::new();
                for goal in goals.by_ref().take(CHUNK) {
                    let live = match self.snapshot.overlay.get(&goal.key) {
                        Some(object) => Ok(object.map(Document::to_value)),
                        None => batch.take(&goal.key),
                    };
                    match live {
                        Ok(live) => turns.push(self.rehearse(goal, &resource, live)),
                        Err(error) => self.fail(&goal, error.problem()),
                    }
                }
                for turn in each(turns, || self.snapshot.progress.advance(1)).await {
                    has_written |= self.take_in(turn, &resource);
                }
            }
        }
        has_written
    }

    /// The API server, for this object and in the name of its configs.
    pub fn server(&self, resource: &Resource, goals: &[Goal]) -> LiveServer {
        let sources = &self.snapshot.overlay.sources;
        let account = |id: &ConfigId| Some((id.clone(), sources.account(id)?));
        let accounts = goals.iter().flat_map(Goal::configs).filter_map(account);
        LiveServer::new(
            self.snapshot.cluster.clone(),
            resource.clone(),
            &goals[0],
            accounts.collect(),
        )
    }

    fn rehearse(
        &self,
        mut goal: Goal,
        resource: &Resource,
        live: Option<Value>,
    ) -> impl Future<Output = Rehearsed> + use<> {
        goal.may_delete = true;
        let dry_runs = match self.may_exist_unread(&goal.key) {
            true => DryRuns::Tentative,
            false => DryRuns::None,
        };
        let server = self.server(resource, std::slice::from_ref(&goal));
        let mut rehearsal = Rehearsal::new(server, live.clone(), dry_runs);
        async move {
            let report = rehearsal.take_turn(goal.clone()).await;
            Rehearsed {
                goal,
                live,
                report,
                rehearsal,
            }
        }
    }

    /// Whether the object's kind is served and its namespace exists, and they are not only planned.
    pub fn has_a_place(&self, key: &ObjectKey) -> bool {
        let subjects = self.snapshot.router.view().subjects;
        let home = subjects.namespace(&key.namespace);
        home.is_none_or(|home| *home.uid != *PLANNED_UID && !home.is_unstored())
            && matches!(self.snapshot.resources.get(&key.kind), Some(Some(_)))
    }

    fn may_exist_unread(&self, key: &ObjectKey) -> bool {
        let overlay = &self.snapshot.overlay;
        overlay.has_cluster() && overlay.get(key).is_none() && self.has_a_place(key)
    }

    /// The goals of the queued objects that are not known to be met, by where they are read.
    fn goals(&mut self) -> Vec<(Resource, Vec<Goal>)> {
        let mut unmet = BTreeMap::<(Kind, Name), (Resource, Vec<Goal>)>::new();
        self.snapshot.progress.begin("planning", None);
        let (mut seen, mut postponed) = (HashSet::new(), Vec::new());
        while let Some(turn) = self.snapshot.router.next_turn(Priority::Resync) {
            let key = turn.key.clone();
            // One turn for each object, so that a round ends.
            if !seen.insert(key.clone()) {
                postponed.push(key);
                continue;
            }
            self.snapshot.progress.advance(1);
            if !self.follows_object(&key) {
                self.snapshot.router.finish(&key, Outcome::default());
                continue;
            }
            if let waits_for @ Some(_) = self.stuck.waits_for(self.snapshot.router.view(), &key) {
                let outcome = Outcome {
                    waits_for,
                    is_unfinished: true,
                    ..Outcome::default()
                };
                self.snapshot.router.finish(&key, outcome);
                continue;
            }
            let Snapshot {
                router, overlay, ..
            } = &mut self.snapshot;
            let adoption = self.focus.adoption(router.view(), &key);
            let Some(goal) = router.begin(&turn, adoption.as_ref(), overlay) else {
                continue;
            };
            if goal.is_met() {
                router.finish(&key, Outcome::default());
                continue;
            }
            let desired = goal.desired_objects.first();
            let rendered =
                desired.and_then(|desired| overlay.resource(&desired.api_version, key.kind.name()));
            match rendered.or_else(|| self.snapshot.resources.get(&key.kind)?.clone()) {
                Some(resource) => {
                    let place = (key.kind.clone(), resource.api_version.clone());
                    let (_, goals) = unmet.entry(place).or_insert((resource, Vec::new()));
                    goals.push(goal);
                }
                None => {
                    let why = format!("the cluster does not serve {}", key.kind);
                    self.fail(&goal, Problem::new(Reason::KindNotServed, why));
                }
            }
        }
        for key in postponed {
            let outcome = Outcome {
                is_unfinished: true,
                ..Outcome::default()
            };
            self.snapshot.router.finish(&key, outcome);
        }
        unmet.into_values().collect()
    }

    fn fail(&mut self, goal: &Goal, problem: Problem) {
        let outcome = Outcome {
            is_final: true,
            ..Outcome::failure(goal, &problem)
        };
        self.snapshot.router.finish(&goal.key, outcome);
    }

    /// Tells the router of a turn, and returns whether it wrote.
    fn take_in(&mut self, turn: Rehearsed, resource: &Resource) -> bool {
        let Rehearsed {
            goal,
            live,
            report,
            rehearsal,
        } = turn;
        let (key, object, steps) = (goal.key.clone(), report.object, rehearsal.steps());
        let failing = Vec::from_iter(report.outcome.problems.iter().map(|(pair, _)| pair.clone()));
        let new_marks = match &report.outcome.sight {
            Sight::Certain(Some(observed)) => Vec::from_iter(observed.marks().cloned()),
            _ => Vec::new(),
        };
        // Lookups are revised only by planned writes, so nothing that a turn could wait for will come.
        let outcome = Outcome {
            is_final: true,
            is_unfinished: false,
            waits_for: None,
            ..report.outcome
        };
        self.snapshot.router.finish(&key, outcome);
        let is_cause = |step: &Step| self.focus.has_config(&step.pair.config);
        let Some(main) = steps
            .iter()
            .rev()
            .max_by_key(|step| (is_cause(step), weight(step.purpose)))
        else {
            return false;
        };

        let mut reader = Planner::new(goal.clone());
        reader.next(live.as_ref());
        let old_marks = Vec::from_iter(
            reader
                .observed()
                .into_iter()
                .flat_map(Observed::marks)
                .cloned(),
        );
        let showable = may_show(&key, &goal.desired_objects, &old_marks);
        let is_secret = !showable.new;
        let was_secret = !showable.old || live.as_ref().is_some_and(holds_secret);

        let ownership = ownership(&old_marks, &new_marks).filter(|_| live.is_some());
        let seen_by_others = object.clone().map(|mut object| {
            self.snapshot.overlay.schemas.fill_defaults(&mut object);
            with_name_label(&key, object)
        });
        let (document, stirred) = self.snapshot.put(&key, seen_by_others.as_ref());
        self.follow(stirred);
        self.follow_dependents(&key);
        let after = match seen_by_others == object {
            true => document,
            false => object.as_ref().map(Document::new),
        };
        let planned = self.planned.entry(key).or_insert_with(|| Planned {
            pair: main.pair.clone(),
            resource: resource.clone(),
            before: live.as_ref().map(Document::new),
            after: None,
            goals: Vec::new(),
            purposes: Vec::new(),
            failing: Vec::new(),
            ownership,
            is_secret: false,
            was_secret,
            stages: Vec::new(),
        });
        let earlier = planned.stages.pop_if(|stage| stage.wave == self.wave);
        let mut stage = earlier.unwrap_or_else(|| Stage {
            wave: self.wave.clone(),
            pair: main.pair.clone(),
            after: None,
            purposes: Vec::new(),
            ownership,
        });
        stage.after.clone_from(&after);
        stage.purposes.extend(steps.iter().map(|it| it.purpose));
        planned.stages.push(stage);
        if !self.focus.has_config(&planned.pair.config) {
            planned.pair = main.pair.clone();
        }
        planned.after = after;
        planned.goals.push(goal);
        planned.purposes.extend(steps.iter().map(|s| s.purpose));
        planned.failing.extend(failing);
        planned.is_secret |= is_secret;
        true
    }
}

/// Of the steps of the configs that are asked about, the first that weighs most names the pair that a change is told under.
fn weight(purpose: Purpose) -> u8 {
    match purpose {
        Purpose::Bookkeeping => 0,
        Purpose::Withdraw | Purpose::Retain => 1,
        _ => 2,
    }
}

fn ownership(old: &[Mark], new: &[Mark]) -> Option<Ownership> {
    let has = |marks: &[Mark], role: Role| marks.iter().any(|mark| mark.role == role);
    let tenant = |marks: &[Mark]| {
        let tenancies = marks
            .iter()
            .filter_map(|mark| mark.details().tenancy.as_ref());
        Vec::from_iter(tenancies.map(|tenancy| tenancy.subject_uid.clone()))
    };
    let is_newcomer = |mark: &Mark| {
        mark.is_owners()
            && old
                .iter()
                .all(|earlier| earlier.pair.config != mark.pair.config || !earlier.is_owners())
    };
    match (has(old, Role::Owner), has(new, Role::Owner)) {
        (false, true) if has(old, Role::Retained) => Some(Ownership::TakenBack),
        (false, true) => Some(Ownership::Adopted),
        (true, true) if tenant(new).iter().any(|uid| !tenant(old).contains(uid)) => {
            Some(Ownership::TakenBack)
        }
        (true, true)
            if new.iter().any(|mark| {
                old.iter()
                    .any(|it| it.pair == mark.pair && it.is_copy && !mark.is_copy)
            }) =>
        {
            Some(Ownership::TakenBack)
        }
        (true, true) if new.iter().any(is_newcomer) => Some(Ownership::Joined),
        _ if !has(old, Role::Merged) && has(new, Role::Merged) => Some(Ownership::Merged),
        _ => None,
    }
}
