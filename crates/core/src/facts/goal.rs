//! From all claims on an object to its goal: whose renders are written, and whose are refused or must wait.

use std::collections::HashMap;
use std::time::Duration;

use nsconfig_object::{
    Access, ConfigId, DesiredObject, Goal, Leaver, Mark, Name, ObjectKey, Pair, Problem, Reason,
    SubjectIdentity, Tenant, Time, Visitor, retains,
};

use super::View;
use super::authority::{has_say, is_untried, may_have_say, may_write, powerless};
use super::retention::{Guarding, guarding, is_undeletable};
use super::reversions::lost_with_exception;
use super::staging::{has_lapsed, revision_rendered};
use crate::configs::Mode;
use crate::desired::{Claim, ClaimState, Likeness, Trouble};
use crate::inventory::Reversion;
use crate::schedule::Waiting;
use crate::sources::{Applicant, Clearance};

/// Each has an annotation and a field manager on the object, whose size the server limits.
const MAX_CONTRIBUTORS: usize = 64;
/// How often a shared object asks whether its subjects have all been rendered.
const SHARERS_PAUSE: Duration = Duration::from_millis(250);

/// An object's claims, sorted by what becomes of them.
#[derive(Default)]
pub struct Admission {
    /// The pairs whose renders are written, oldest config first.
    pub leaders: Vec<Pair>,
    /// Pairs that render the same as a leader, each with it. They share its mark and its fate.
    pub followers: Vec<(Pair, Pair)>,
    pub refused: Vec<(Pair, Problem)>,
    pub forfeited: Vec<Pair>,
    /// Pairs whose account may not write the object.
    pub powerless: Vec<Pair>,
    /// Pairs that may not write for now.
    pub held_back: Vec<Pair>,
    pub waits_for: Option<Waiting>,
    /// Whether a pair has anything to write cannot be told before another is rendered.
    pub awaits_render: bool,
    /// Someone who cannot write now still renders the object.
    pub keeps_alive: bool,
    /// Of the renders that are written under an exception.
    pub reversions: Vec<Reversion>,
    /// What is written is a reversion, and not the present render.
    pub reverts: bool,
}

/// `withdrawn_at` is when a pair stopped rendering the object, unless pruning has let that go already.
pub fn admit(view: View, key: &ObjectKey, withdrawn_at: Option<Time>) -> Admission {
    let mut admission = Admission::default();
    let mut admitted = Vec::new();
    let obstacle = view.namespace_problem(key);
    let mut awaits_clearance = false;
    let keeps = |pair: &Pair| {
        has_say(view, &pair.config, key, Applicant::Object(key.clone())) != Some(false)
    };
    for claim in view.desired.claims().on(key) {
        let pair = claim.pair.clone();
        let is_enforced = |mark: &Mark| mark.pair == pair && mark.is_enforced();
        let is_known = view.renderable(&pair.config).is_some()
            && match claim.terms.standing {
                ClaimState::Rendered | ClaimState::Foreseen => true,
                ClaimState::Doubtful => view.observed.marks(key).any(is_enforced),
                ClaimState::Kept => false,
            };
        let is_lost =
            |mark: &Mark| mark.pair == pair && lost_with_exception(view, key, mark).is_some();
        if !is_known && view.observed.marks(key).any(is_lost) {
            admission.forfeited.push(pair);
            continue;
        }
        if !is_known {
            admission.keeps_alive |= keeps(&pair);
            continue;
        }
        if let Some(suspension) = view.suspension(&pair) {
            admission.keeps_alive |= keeps(&pair);
            admission.hold_back(pair, suspension.until.map(Waiting::Time));
            continue;
        }
        if awaits_better(view, key, claim) {
            admission.keeps_alive |= keeps(&pair);
            admission.awaits_render = true;
            admission.wait_for(Some(Waiting::Time(view.now + SHARERS_PAUSE)));
            continue;
        }
        if awaits_sharers(view, key, &pair) {
            admission.keeps_alive |= keeps(&pair);
            admission.hold_back(pair, Some(Waiting::Time(view.now + SHARERS_PAUSE)));
            continue;
        }
        if let Some((conflict, end)) = awaits_holder(view, key, &pair, withdrawn_at) {
            admission.refused.push((pair, conflict.clone()));
            admission.wait_for(Some(Waiting::Time(end)));
            continue;
        }
        if has_lapsed(view, key, claim) {
            admission.forfeited.push(pair.clone());
            admission.hold_back(pair, None);
            continue;
        }
        // Until its wave, it neither makes the object nor fails on it.
        if claim.terms.standing == ClaimState::Foreseen
            && (view.observed.marks(key).next().is_none()
                || matches!(may_write(view, key, claim), Clearance::Refused(_)))
        {
            admission.hold_back(pair, None);
            continue;
        }
        // This comes first, as any other refusal would tell something of the object.
        match may_write(view, key, claim) {
            Clearance::Granted => {}
            Clearance::Pending => {
                admission.keeps_alive = true;
                awaits_clearance = true;
                continue;
            }
            Clearance::Refused(problem) => {
                admission.powerless.push(pair.clone());
                admission.refused.push((pair, problem));
                continue;
            }
        }
        match obstacle
            .clone()
            .map_or_else(|| access(view, key, claim), Access::Conflict)
        {
            Access::Forfeited(problem) => {
                admission.forfeited.push(pair.clone());
                admission.refused.push((pair, problem));
            }
            Access::Own | Access::Guest => admitted.push((pair, claim.terms.likeness)),
            // The planner decides on a Namespace itself, from a direct read.
            Access::Conflict(_) if key.kind.is_namespace() => {
                admitted.push((pair, claim.terms.likeness))
            }
            Access::Conflict(_) if is_home_due(view, key) => {
                admission.keeps_alive = true;
                admission.waits_for = Some(Waiting::Namespace(key.namespace.clone()));
            }
            Access::Conflict(problem) => admission.refused.push((pair, problem)),
        }
    }
    if awaits_clearance {
        admission.waits_for = Some(Waiting::Clearance);
    }
    admission.choose_leaders(view, key, admitted);
    admission
}

/// After a restart, a subject that shares the object, and whose wave has not come, may be still to be rendered.
fn awaits_sharers(view: View, key: &ObjectKey, pair: &Pair) -> bool {
    let id = &pair.config;
    let is_shared = |mark: &Mark| mark.pair.config == *id && mark.shared;
    let awaits_first_render = |(subject, trouble): (&Name, &Trouble)| {
        let claimed = view
            .desired
            .claimed_by(&Pair::new(id.clone(), subject.clone()));
        trouble.is_waiting && claimed.is_none_or(<[_]>::is_empty)
    };
    view.rollouts.is_under_way(id)
        && view.observed.marks(key).any(is_shared)
        && (view.desired.queue().is_sweeping(id)
            || view.desired.troubles(id).any(awaits_first_render))
}

/// After a restart, a pair that overrides this one or came before it may be still to be rendered, or to have its rights reviewed.
fn awaits_better(view: View, key: &ObjectKey, claim: &Claim) -> bool {
    let priority_of = |mark: &Mark| mark.details().priority.unwrap_or(0);
    let marks = || view.observed.marks(key).filter(|mark| mark.is_enforced());
    let is_awaited = |Mark { pair, .. }: &Mark| match view.desired.claims().get(key, pair) {
        Some(claim) => matches!(may_write(view, key, claim), Clearance::Pending),
        None => {
            let trouble = view.desired.trouble(&pair.config, &pair.subject);
            view.desired.claimed_by(pair).is_none_or(<[_]>::is_empty)
                && (trouble.is_some_and(|it| it.is_waiting)
                    || view
                        .desired
                        .queue()
                        .is_behind_for(&pair.config, &pair.subject, view.now))
        }
    };
    match marks().find(|mark| mark.pair == claim.pair) {
        Some(own) => marks().any(|it| priority_of(it) > priority_of(own) && is_awaited(it)),
        None => marks().any(is_awaited),
    }
}

/// A holder that has left may return within the grace period, so its rival's conflict lasts until then.
fn awaits_holder<'a>(
    view: View<'a>,
    key: &ObjectKey,
    pair: &Pair,
    withdrawn_at: Option<Time>,
) -> Option<(&'a Problem, Time)> {
    let mut problems = view.schedule.problems(key).iter();
    let (_, conflict) =
        problems.find(|(failed, it)| failed == pair && it.reason == Reason::Conflict)?;
    let end_of_grace = |mark: &Mark| {
        let id = &mark.pair.config;
        let is_heir = || pair.config.is_namesake_of(id) || view.states.is_heir(&pair.config, id);
        let left_at = match view.configs.mode(id) {
            Mode::Missing(_) if !is_heir() => view.configs.missing_since(id),
            Mode::Active(_) if view.desired.claims().get(key, &mark.pair).is_none() => withdrawn_at,
            _ => None,
        };
        Some(left_at.filter(|_| may_have_say(view, id, key))? + view.configs.grace(id))
    };
    let holders = view.observed.marks(key).filter(|mark| mark.is_enforced());
    let end = holders.filter_map(end_of_grace).max()?;
    (view.now < end && !view.is_preview()).then_some((conflict, end))
}

fn is_home_due(view: View, key: &ObjectKey) -> bool {
    let home = ObjectKey::of_namespace(&key.namespace);
    view.schedule.is_pending(&home) && view.schedule.problems(&home).is_empty()
}

fn access(view: View, key: &ObjectKey, claim: &Claim) -> Access {
    let Some(home) = key.home() else {
        return Access::Guest;
    };
    let made = view
        .home(home)
        .filter(|home| home.marks().any(Mark::is_makers));
    let visitor = Visitor {
        tenant: Tenant {
            pair: &claim.pair,
            identity: &made
                .map(|_| identity(view, &claim.pair))
                .unwrap_or_default(),
        },
        renders_it: claim.terms.renders_home,
        entitlement: claim.terms.entitlement,
    };
    visitor.access(home, made)
}

fn identity(view: View, pair: &Pair) -> SubjectIdentity {
    let config = view.configs.mode(&pair.config).active();
    let identity = config.map(|config| view.subjects.identity(&config.subjects, &pair.subject));
    identity.unwrap_or_default()
}

/// Whether the object is in a namespace that was made for its subject.
fn is_in_companion(view: View, desired: &DesiredObject) -> bool {
    view.home(&desired.key.namespace)
        .is_some_and(|home| desired.tenant().has_companion(home))
}

impl Admission {
    fn hold_back(&mut self, pair: Pair, waits_for: Option<Waiting>) {
        self.held_back.push(pair);
        self.wait_for(waits_for);
    }

    fn wait_for(&mut self, waits_for: Option<Waiting>) {
        self.waits_for = self.waits_for.take().into_iter().chain(waits_for).min();
    }

    fn choose_leaders(&mut self, view: View, key: &ObjectKey, mut admitted: Vec<(Pair, Likeness)>) {
        if let [(pair, _)] = admitted.as_slice() {
            return self.leaders.push(pair.clone());
        }
        let has_mark = |pair: &Pair| view.observed.marks(key).any(|mark| mark.pair == *pair);
        let age = |pair: &Pair| {
            let config = view.configs.mode(&pair.config).active();
            config.map(|config| (config.created.is_empty(), config.created.as_str()))
        };
        admitted.sort_by_cached_key(|(pair, _)| (!has_mark(pair), age(pair)));
        let mut first_alike = HashMap::<_, Pair>::new();
        let mut first_of_all = HashMap::<_, Pair>::new();
        for (pair, likeness) in admitted {
            let group = (pair.config.clone(), likeness);
            match first_alike.get(&group) {
                Some(leader) if !has_mark(&pair) => self.followers.push((pair, leader.clone())),
                // Past the limit, a config does without a mark of its own where another says the same.
                _ if self.leaders.len() >= MAX_CONTRIBUTORS => match first_of_all.get(&likeness) {
                    Some(leader) => self.followers.push((pair, leader.clone())),
                    None => {
                        let message = format!(
                            "the object already has {MAX_CONTRIBUTORS} other configs or renders"
                        );
                        self.refused
                            .push((pair, Problem::new(Reason::Conflict, message)));
                    }
                },
                _ => {
                    first_of_all.entry(likeness).or_insert_with(|| pair.clone());
                    first_alike.entry(group).or_insert_with(|| pair.clone());
                    self.leaders.push(pair);
                }
            }
        }
        self.leaders.sort_by(|a, b| (age(a), a).cmp(&(age(b), b)));
    }
}

/// All that is wanted of an object, given these renders and these pairs that have left it.
pub fn goal(
    view: View,
    key: &ObjectKey,
    mut desired_objects: Vec<DesiredObject>,
    leavers: Vec<Leaver>,
) -> Goal {
    for desired in &mut desired_objects {
        desired.is_untried = is_untried(view, key, &desired.pair);
        desired.owner_uid = owner_uid(view, desired);
        desired.revision = revision_rendered(view, key, &desired.pair);
        desired.is_at_home = desired.is_at_home || is_in_companion(view, desired);
    }
    let pairs_where = |is_chosen: &dyn Fn(&Mark) -> bool| {
        let chosen = view.observed.marks(key).filter(|mark| is_chosen(mark));
        chosen.map(|mark| mark.pair.clone()).collect()
    };
    let likely_exists = desired_objects
        .iter()
        .any(|desired| view.observed.likely_exists(desired));
    let remembered = view.observed.get(key).cloned();
    // A config that has lost its name cannot come back, so its fields need not wait for it.
    // Nor need they for its heir, or a config that has shared the object in peace, as after a rename.
    let has_heir = |id: &ConfigId| {
        let is_missing = matches!(view.configs.mode(id), Mode::Missing(_));
        let is_in_conflict = |pair: &Pair| {
            let mut problems = view.schedule.problems(key).iter();
            problems.any(|(failed, it)| failed == pair && it.reason == Reason::Conflict)
        };
        let shares_it = |pair: &Pair| {
            view.observed
                .marks(key)
                .any(|it| it.pair == *pair && it.is_enforced())
                && !is_in_conflict(pair)
        };
        let mut heirs = desired_objects.iter().map(|desired| &desired.pair);
        heirs.any(|heir| {
            heir.config != *id
                && (heir.config.is_namesake_of(id)
                    || (is_missing && (shares_it(heir) || view.states.is_heir(&heir.config, id))))
        })
    };
    let is_orphaned = |mark: &Mark| {
        matches!(view.configs.mode(&mark.pair.config), Mode::Orphaned)
            || view.configs.has_left_behind(mark)
    };
    Goal {
        powerless: powerless(view, key, &Applicant::Object(key.clone())),
        leavers,
        yielding: pairs_where(&|mark| is_orphaned(mark) || has_heir(&mark.pair.config)),
        orphaned: pairs_where(&is_orphaned),
        unmanaged: pairs_where(&|mark| !view.is_managed(mark)),
        predecessor: view.observed.predecessor(key),
        provenance: view.provenance(key),
        likely_exists,
        is_data: view.settings.retain_kinds.contains(&key.kind),
        own_namespace: view.settings.own_namespace.clone(),
        now: view.now,
        ..Goal::new(
            key.clone(),
            desired_objects,
            remembered,
            view.settings.keyring.clone(),
        )
    }
}

/// Kubernetes deletes a dependent with its last owner, so only what we would delete then may be one.
fn owner_uid(view: View, desired: &DesiredObject) -> Option<String> {
    let DesiredObject { key, pair, .. } = desired;
    let config = view.configs.mode(&pair.config).active();
    let config = config.filter(|config| config.spec.owner_references)?;
    let stays = retains(desired.deletion_policy, key, &view.settings.retain_kinds)
        || is_undeletable(view.settings, key, pair)
        || view
            .stakeholders(key)
            .iter()
            .any(|other| other.config != config.id && may_have_say(view, &other.config, key))
        || guarding(view, key, pair) != Guarding::Nothing;
    (!stays).then(|| config.uid.clone())
}
