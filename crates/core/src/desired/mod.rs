//! What the configs want: pairs are matched and rendered, and their renders leave claims on objects.

mod aggregate;
mod cache;
mod claims;
mod conditions;
mod descent;
mod environment;
mod faults;
mod foreseen;
mod label_index;
mod loops;
mod member;
mod pairs;
mod refusals;
mod render;
pub mod select;
mod subjects;
mod suspects;
mod trouble;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use aggregate::Aggregate;
pub use aggregate::{MembersPast, Membership};
pub use cache::Render;
use cache::RenderCache;
use claims::Claims;
pub use claims::{Claim, ClaimChange, ClaimState, Likeness};
pub use conditions::condition_prefix;
pub use environment::{Environment, Lack, LentLookups, LookupFor};
use loops::Loops;
use nsconfig_api::{AdoptionPolicy, Subject};
use nsconfig_object::{Account, ConfigId, Kind, Name, ObjectKey, Pair, Problem, Time};
use pairs::PairQueue;
pub use pairs::Trigger;
pub use render::{Evaluation, as_desired, evaluate, evaluate_aggregate, evaluate_aggregate_of};
pub use select::{Skip, SubjectMatch, select};
pub use subjects::{Extent, KnownSubject, Listing, SubjectChange, Subjects};
pub use trouble::Trouble;

use crate::config::Config;
use crate::queue::Priority;

/// What a pair's lookups did not find.
struct Lacking {
    lack: Lack,
    absent: Vec<ObjectKey>,
    /// The last of those that had been found before, and when it went.
    lost: Option<(ObjectKey, Time)>,
}

/// What the latest evaluations of a config's pairs gave.
#[derive(Default)]
struct Results {
    /// What each selected subject claims.
    claimed: BTreeMap<Name, Box<[ObjectKey]>>,
    troubles: BTreeMap<Name, Trouble>,
    /// How many of those wait for a lookup or for discovery.
    waiting: usize,
    lacks: BTreeMap<Name, Lacking>,
    warnings: BTreeMap<Name, Vec<String>>,
    skips: BTreeMap<Name, Skip>,
    /// Where the config has templates with `scope: Config`.
    aggregate: Option<Aggregate>,
    /// Whose rights all this was seen with.
    account: Option<Account>,
    /// The subjects that match, and that the account may not see.
    hidden: BTreeSet<Name>,
    /// Some render has read a subject's status, so each update of one calls for another.
    reads_status: bool,
}

#[derive(Default)]
pub struct Desired {
    /// What `nsconfig adopt` takes over. It outlasts a new render.
    adopted: BTreeMap<ObjectKey, HashSet<Pair>>,
    results: BTreeMap<ConfigId, Results>,
    claims: Claims,
    queue: PairQueue,
    cache: RenderCache,
    loops: Loops,
    /// The `apiVersion` in which each kind was last rendered.
    versions: HashMap<Kind, Name>,
}

/// Reading.
impl Desired {
    pub fn claims(&self) -> &Claims {
        &self.claims
    }

    pub fn loops(&self) -> &Loops {
        &self.loops
    }

    pub fn queue(&self) -> &PairQueue {
        &self.queue
    }

    /// Whether any of the config's pairs is queued, or waits for an answer.
    pub fn is_evaluating(&self, id: &ConfigId) -> bool {
        self.queue.has_work_for(id)
            || self
                .results
                .get(id)
                .is_some_and(|results| results.waiting > 0)
            || self
                .aggregate(id)
                .is_some_and(|it| it.stale_since().is_some() || it.is_probing())
    }

    pub fn aggregate(&self, id: &ConfigId) -> Option<&Aggregate> {
        self.results.get(id)?.aggregate.as_ref()
    }

    /// The configs that have an aggregate.
    pub(crate) fn aggregating(&self) -> impl Iterator<Item = &ConfigId> {
        let all = self.results.iter();
        all.filter_map(|(id, results)| results.aggregate.as_ref().map(|_| id))
    }

    /// Whether every subject's render is whole and up to date.
    pub fn is_whole(&self, id: &ConfigId) -> bool {
        !self.is_evaluating(id)
            && self
                .troubles(id)
                .all(|(_, trouble)| !trouble.is_incomplete())
    }

    /// The same for one pair.
    pub fn is_settled(&self, pair: &Pair) -> bool {
        let trouble = self.trouble(&pair.config, &pair.subject);
        let awaits_aggregate = pair.is_aggregate() && self.is_evaluating(&pair.config);
        !self
            .queue
            .is_behind_for(&pair.config, &pair.subject, Time::default())
            && !awaits_aggregate
            && trouble.is_none_or(|trouble| !trouble.is_incomplete())
    }

    pub fn warnings(&self, id: &ConfigId) -> impl Iterator<Item = &String> + use<'_> {
        self.results
            .get(id)
            .into_iter()
            .flat_map(|results| results.warnings.values().flatten())
    }

    pub fn skipped(&self, id: &ConfigId, why: Skip) -> impl Iterator<Item = &Name> + use<'_> {
        let all = self.results.get(id).into_iter().flat_map(|it| &it.skips);
        all.filter(move |(_, skip)| **skip == why)
            .map(|(name, _)| name)
    }

    /// Each selected subject, with the objects that it claims.
    pub fn selected(&self, id: &ConfigId) -> impl Iterator<Item = (&Name, &[ObjectKey])> + use<'_> {
        let claimed = self
            .results
            .get(id)
            .into_iter()
            .flat_map(|results| &results.claimed);
        claimed.map(|(subject, keys)| (subject, &**keys))
    }

    pub fn selected_count(&self, id: &ConfigId) -> usize {
        let all = self
            .results
            .get(id)
            .map_or(0, |results| results.claimed.len());
        all - usize::from(self.claimed_by(&Pair::aggregate(id)).is_some())
    }

    /// None where the subject is not selected.
    pub fn claimed_by(&self, pair: &Pair) -> Option<&[ObjectKey]> {
        let keys = self.results.get(&pair.config)?.claimed.get(&pair.subject)?;
        Some(keys)
    }

    pub fn troubles(&self, id: &ConfigId) -> impl Iterator<Item = (&Name, &Trouble)> + use<'_> {
        self.results
            .get(id)
            .into_iter()
            .flat_map(|results| &results.troubles)
    }

    /// The failures of the config's renders: the subject, the object where there is one, and the cause.
    /// A subject's template that `is_too_early` is only waiting.
    pub fn problems<F: Fn(&Name, usize) -> bool + Copy>(
        &self,
        id: &ConfigId,
        is_too_early: F,
    ) -> impl Iterator<Item = (&Name, Option<&ObjectKey>, &Problem)> + use<'_, F> {
        // An account that sees only some subjects is no failure, unless it sees none that is selected.
        let sees_none = self.selected_count(id) == 0 && !self.is_evaluating(id);
        let troubles = self
            .troubles(id)
            .filter(move |(subject, _)| !subject.is_empty() || sees_none);
        let of_subjects = troubles.flat_map(move |(subject, trouble)| {
            let failures = trouble.failures(move |template| is_too_early(subject, template));
            failures.map(move |(key, problem)| (subject, key, problem))
        });
        let of_aggregate = self.aggregate(id).into_iter().flat_map(Aggregate::problems);
        of_subjects.chain(of_aggregate.map(|(subject, problem)| (subject, None, problem)))
    }

    /// Whether the config may select the subject, or an earlier evaluation of it has left anything.
    pub fn concerns(&self, config: &Config, name: &Name, subject: Option<&Subject>) -> bool {
        concerns(config, self.results.get(&config.id), name, subject)
    }

    pub(crate) fn reads_status(&self, id: &ConfigId) -> bool {
        self.results.get(id).is_some_and(|it| it.reads_status)
    }

    pub fn is_hidden(&self, pair: &Pair) -> bool {
        let results = self.results.get(&pair.config);
        results.is_some_and(|results| results.hidden.contains(&pair.subject))
    }

    pub fn trouble(&self, id: &ConfigId, subject: &str) -> Option<&Trouble> {
        self.results.get(id)?.troubles.get(subject)
    }

    pub fn lack(&self, pair: &Pair) -> Option<Lack> {
        Some(
            self.results
                .get(&pair.config)?
                .lacks
                .get(&pair.subject)?
                .lack,
        )
    }

    /// When an object went that the pair still looks up.
    pub fn source_lost_at(&self, pair: &Pair) -> Option<Time> {
        let lacking = self.results.get(&pair.config)?.lacks.get(&pair.subject)?;
        Some(lacking.lost.as_ref()?.1)
    }

    /// The same for all of a config's pairs, with the object.
    pub fn lost_sources(
        &self,
        id: &ConfigId,
    ) -> impl Iterator<Item = &(ObjectKey, Time)> + use<'_> {
        let all = self
            .results
            .get(id)
            .into_iter()
            .flat_map(|it| it.lacks.values());
        all.filter_map(|it| it.lost.as_ref())
    }

    pub fn api_version_of(&self, kind: &Kind) -> Option<&str> {
        self.versions.get(kind).map(Name::as_str)
    }
}

/// Changing.
impl Desired {
    /// Queues a pair to be matched and rendered again.
    pub(crate) fn enqueue(&mut self, pair: Pair, trigger: Trigger, priority: Priority, now: Time) {
        self.cache.remove(&pair);
        self.queue.push(pair, trigger, priority, now);
    }

    pub(crate) fn loops_mut(&mut self) -> &mut Loops {
        &mut self.loops
    }

    /// Queues all of a config's pairs.
    pub(crate) fn sweep(
        &mut self,
        config: &Config,
        subjects: &Subjects,
        priority: Priority,
        now: Time,
    ) {
        self.cache.clear();
        let of = config.subjects.clone();
        let results = self.results.entry(config.id.clone()).or_default();
        let known = results
            .claimed
            .keys()
            .chain(results.troubles.keys())
            .chain(&results.hidden);
        let unlisted = known
            .filter(|name| subjects.get(&of, name).is_none())
            .cloned();
        for subject in unlisted.chain(config.bundle_namespace().map(Name::new)) {
            let pair = Pair::new(config.id.clone(), subject);
            self.queue.push(pair, Trigger::Subject, priority, now);
        }
        self.queue.begin_sweep(&config.id, priority, now);
    }

    /// Starts or ends keeping the list of subjects that the config's aggregate is rendered from.
    pub(crate) fn expect_aggregate(&mut self, id: &ConfigId, has_aggregate: bool, now: Time) {
        let aggregate = &mut self.results.entry(id.clone()).or_default().aggregate;
        if has_aggregate {
            let aggregate = aggregate.get_or_insert_default();
            aggregate.forget_refusals();
            aggregate.invalidate(now);
        } else {
            *aggregate = None;
        }
    }

    /// What another account could see is not for this one.
    pub(crate) fn note_account(&mut self, id: &ConfigId, account: Option<&Account>) {
        if account.is_none() && !self.results.contains_key(id) {
            return;
        }
        let results = self.results.entry(id.clone()).or_default();
        if results.account.as_ref() != account {
            results.account = account.cloned();
            results.aggregate = None;
            results.warnings.clear();
            results.skips.clear();
        }
    }

    fn aggregate_mut(&mut self, id: &ConfigId) -> Option<&mut Aggregate> {
        self.results.get_mut(id)?.aggregate.as_mut()
    }

    /// Returns whether the subject is, or was, on its way out of the aggregate.
    pub(crate) fn note_membership(
        &mut self,
        pair: &Pair,
        membership: Membership,
        subject: Option<Subject>,
        past: MembersPast,
        now: Time,
    ) -> bool {
        let aggregate = self.aggregate_mut(&pair.config);
        aggregate
            .is_some_and(|aggregate| aggregate.note(&pair.subject, membership, subject, past, now))
    }

    pub(crate) fn recall_member(&mut self, pair: &Pair, subject: Subject) {
        if let Some(aggregate) = self.aggregate_mut(&pair.config) {
            aggregate.recall(&pair.subject, subject);
        }
    }

    /// Whether a member has begun to leave the aggregate since this was last asked.
    pub(crate) fn take_new_dropouts(&mut self, id: &ConfigId) -> bool {
        self.aggregate_mut(id)
            .is_some_and(Aggregate::take_new_dropouts)
    }

    pub(crate) fn note_answer(&mut self, id: &ConfigId, refused: Vec<ObjectKey>, now: Time) {
        if let Some(aggregate) = self.aggregate_mut(id) {
            aggregate.note_answer(refused, now);
        }
    }

    pub(crate) fn take_probe(&mut self, id: &ConfigId) -> Option<(Vec<ObjectKey>, Vec<Subject>)> {
        self.aggregate_mut(id)?.take_probe()
    }

    pub(crate) fn note_probe(&mut self, id: &ConfigId, answer: Result<(), Problem>, now: Time) {
        if let Some(aggregate) = self.aggregate_mut(id) {
            aggregate.note_probe(answer, now);
        }
    }

    pub(crate) fn note_reading_of_status(&mut self, id: &ConfigId) {
        self.results.entry(id.clone()).or_default().reads_status = true;
    }

    /// Takes in a status that the config's templates do not read, in case they come to.
    pub(crate) fn note_unread_status(&mut self, pair: &Pair, subject: &Subject) {
        if let Some(aggregate) = self.aggregate_mut(&pair.config) {
            aggregate.note_unread_status(&pair.subject, subject);
        }
    }

    pub(crate) fn drop_member(&mut self, pair: &Pair, now: Time) {
        if let Some(aggregate) = self.aggregate_mut(&pair.config) {
            aggregate.remove(&pair.subject, now);
        }
    }

    /// As if the grace period of the subjects that the aggregate fails for were over.
    pub(crate) fn leave_out_faulty(&mut self, id: &ConfigId, now: Time) {
        if let Some(aggregate) = self.aggregate_mut(id) {
            aggregate.leave_out_faulty(Duration::ZERO, now);
        }
    }

    pub(crate) fn enqueue_aggregate_if_due(&mut self, id: &ConfigId, grace: Duration, now: Time) {
        let is_sweeping = self.queue.is_sweeping(id);
        let Some(aggregate) = self.aggregate_mut(id).filter(|_| !is_sweeping) else {
            return;
        };
        aggregate.leave_out_faulty(grace, now);
        if let Some(since) = aggregate.take_due(now) {
            self.enqueue(Pair::aggregate(id), Trigger::Subject, Priority::Live, since);
        }
    }

    /// `renderable` gives a config where it is active and its subjects are known. A sweep passes over
    /// the subjects that do not [concern](Self::concerns) it, unless it `tracks_unselected` ones.
    pub(crate) fn next_pair<'a>(
        &mut self,
        subjects: &Subjects,
        renderable: impl Fn(&ConfigId) -> Option<&'a Arc<Config>>,
        tracks_unselected: impl Fn(&Config) -> bool,
        now: Time,
    ) -> Option<(Pair, Priority)> {
        let next_subject = |id: &ConfigId, done: Option<&Name>| {
            let config = renderable(id)?;
            let (takes_all, results) = (tracks_unselected(config), self.results.get(id));
            let is_due = |(name, subject): &(&Name, &Subject)| {
                takes_all || concerns(config, results, name, Some(subject))
            };
            let needs_all = takes_all || results.is_some_and(|it| it.has_any_after(done));
            let next = match subjects.labelled_after(config, done).filter(|_| !needs_all) {
                Some(mut labelled) => labelled.find(is_due),
                None => subjects.after(&config.subjects, done).find(is_due),
            };
            next.map(|(name, _)| name.clone())
        };
        self.queue.pop(next_subject, now)
    }

    pub(crate) fn charge(&mut self, id: &ConfigId, priority: Priority, cost: Duration, now: Time) {
        self.queue.charge(id, priority, cost, now);
    }

    pub(crate) fn cached_render(&mut self, pair: &Pair) -> Option<Render> {
        self.cache.take_into_use(pair)
    }

    pub(crate) fn drop_renders(&mut self) {
        self.cache.clear();
    }

    /// The config's failures were those of its earlier edition.
    pub(crate) fn forget_troubles(&mut self, id: &ConfigId) {
        self.loops.forget_config(id);
        self.cache.clear();
        if let Some(results) = self.results.get_mut(id) {
            results.troubles.clear();
            results.waiting = 0;
        }
    }

    /// Withdraws all of a config's claims, and returns them.
    pub(crate) fn drop_config(&mut self, id: &ConfigId) -> Vec<(ObjectKey, Pair)> {
        self.loops.forget_config(id);
        self.queue.forget_pace(id);
        let mut withdrawn = Vec::new();
        for (subject, keys) in self.results.remove(id).unwrap_or_default().claimed {
            let pair = Pair::new(id.clone(), subject);
            for key in keys {
                self.claims.withdraw(&key, &pair);
                withdrawn.push((key, pair.clone()));
            }
        }
        withdrawn
    }

    /// Brings a pair's claims up to date with its evaluation, and returns how they changed.
    pub(crate) fn take_in(
        &mut self,
        config: &Config,
        pair: &Pair,
        evaluation: Evaluation,
        interned: impl Fn(&ObjectKey) -> Option<ObjectKey>,
        now: Time,
    ) -> Vec<(ObjectKey, ClaimChange)> {
        let mut changes = Vec::new();
        let mut keys = Vec::with_capacity(evaluation.objects.len());
        for ((desired, _), mut terms) in evaluation
            .objects
            .iter()
            .zip(evaluation.terms(config, pair))
        {
            if self.api_version_of(&desired.key.kind) != Some(&desired.api_version) {
                self.versions
                    .insert(desired.key.kind.clone(), Name::new(&desired.api_version));
            }
            let key = self.interned(&desired.key, &interned);
            if self
                .adopted
                .get(&key)
                .is_some_and(|pairs| pairs.contains(pair))
            {
                terms.entitlement.adoption = Some(AdoptionPolicy::Adopt);
            }
            let change = self.claims.stake(&key, pair, terms, now);
            changes.extend(change.map(|change| (key.clone(), change)));
            keys.push(key);
        }
        for key in self.no_longer_rendered(pair, &keys) {
            // A subject that left the scope has no mark of its own on an object that it shares.
            let is_kept = evaluation.trouble.keeps(&key, config, pair, now)
                || (evaluation.is_out_of_scope && self.claims.on(&key).len() > 1);
            match self.claims.terms_mut(&key, pair).filter(|_| is_kept) {
                Some(terms) => {
                    if std::mem::replace(&mut terms.standing, ClaimState::Kept) != ClaimState::Kept
                    {
                        changes.push((key.clone(), ClaimChange::Altered));
                    }
                    keys.push(key);
                }
                None => {
                    self.claims.withdraw(&key, pair);
                    changes.push((key, ClaimChange::Withdrawn));
                }
            }
        }
        self.cache.remove(pair);
        if evaluation.is_selected {
            let mut render =
                Vec::from_iter(evaluation.objects.into_iter().map(|(desired, _)| desired));
            render.sort_by(|a, b| a.key.cmp(&b.key));
            self.cache.insert(pair, render.into());
        }
        // An edit may look up what was never there.
        let lost_at = (!self.queue.is_sweeping(&pair.config)).then_some(now);
        let results = self.results.entry(pair.config.clone()).or_default();
        let subject = &pair.subject;
        results.set_lack(subject, evaluation.lack, evaluation.absent, lost_at);
        if evaluation.is_selected || !keys.is_empty() {
            results.claimed.insert(subject.clone(), keys.into());
        } else {
            results.claimed.remove(subject);
        }
        match evaluation.is_hidden {
            true => results.hidden.insert(subject.clone()),
            false => results.hidden.remove(subject),
        };
        if let Some(aggregate) = &mut results.aggregate
            && pair.is_aggregate()
            && evaluation.is_selected
            && !evaluation.trouble.is_waiting
        {
            aggregate.note_render(evaluation.faults, !evaluation.trouble.is_incomplete(), now);
        }
        match evaluation.skip {
            Some(skip) => results.skips.insert(subject.clone(), skip),
            None => results.skips.remove(subject),
        };
        if evaluation.warnings.is_empty() {
            results.warnings.remove(subject);
        } else {
            results
                .warnings
                .insert(subject.clone(), evaluation.warnings);
        }
        results.set_trouble(subject, evaluation.trouble);
        changes
    }

    fn no_longer_rendered(&self, pair: &Pair, rendered: &[ObjectKey]) -> Vec<ObjectKey> {
        match self.claimed_by(pair) {
            Some(earlier) if earlier != rendered => {
                let rendered: HashSet<&ObjectKey> = rendered.iter().collect();
                earlier
                    .iter()
                    .filter(|key| !rendered.contains(key))
                    .cloned()
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// One copy of each key and kind serves all parts.
    pub(crate) fn interned(
        &self,
        key: &ObjectKey,
        elsewhere: impl Fn(&ObjectKey) -> Option<ObjectKey>,
    ) -> ObjectKey {
        let known = self
            .claims
            .interned(key)
            .cloned()
            .or_else(|| elsewhere(key));
        match (known, self.versions.get_key_value(&key.kind)) {
            (Some(known), _) => known,
            (None, Some((kind, _))) => ObjectKey::new(kind.clone(), &key.namespace, &key.name),
            (None, None) => key.clone(),
        }
    }

    /// `forfeited` is sorted. Returns whether any claim changed.
    pub(crate) fn forfeit(&mut self, key: &ObjectKey, forfeited: &[Pair]) -> bool {
        self.claims.forfeit(key, forfeited)
    }

    /// As if the pair's template said `adoptionPolicy: Adopt`.
    pub(crate) fn adopt(&mut self, key: &ObjectKey, pair: &Pair) {
        self.adopted
            .entry(key.clone())
            .or_default()
            .insert(pair.clone());
        if let Some(terms) = self.claims.terms_mut(key, pair) {
            terms.entitlement.adoption = Some(AdoptionPolicy::Adopt);
        }
    }
}

fn concerns(
    config: &Config,
    results: Option<&Results>,
    name: &Name,
    subject: Option<&Subject>,
) -> bool {
    let may_select = match config.bundle_namespace() {
        Some(bundle) => name == bundle,
        // Status tells of a subject that is skipped only for its system namespace.
        None => subject.is_some_and(|subject| !config.matcher.rules_out(subject, true)),
    };
    may_select || results.is_some_and(|results| results.has(name))
}

impl Results {
    fn has(&self, subject: &Name) -> bool {
        self.claimed.contains_key(subject)
            || self.troubles.contains_key(subject)
            || self.lacks.contains_key(subject)
            || self.skips.contains_key(subject)
            || self.hidden.contains(subject)
    }

    fn has_any_after(&self, done: Option<&Name>) -> bool {
        let lasts = [
            self.claimed.keys().next_back(),
            self.troubles.keys().next_back(),
            self.lacks.keys().next_back(),
            self.skips.keys().next_back(),
            self.hidden.last(),
        ];
        lasts.into_iter().any(|last| last > done)
    }

    /// Before the rest of the evaluation is taken in.
    fn set_lack(
        &mut self,
        subject: &Name,
        lack: Option<Lack>,
        absent: Vec<ObjectKey>,
        now: Option<Time>,
    ) {
        let old = self.lacks.remove(subject);
        let Some(lack) = lack else { return };
        let (was_absent, lost) = old.map(|it| (it.absent, it.lost)).unwrap_or_default();
        let was_rendered = self.claimed.contains_key(subject)
            && self.troubles.get(subject).is_none_or(|it| !it.is_waiting);
        // Both lists are sorted.
        let new = absent
            .iter()
            .find(|key| was_rendered && was_absent.binary_search(key).is_err());
        let lost = new
            .cloned()
            .zip(now)
            .or(lost.filter(|(key, _)| absent.contains(key)));
        self.lacks
            .insert(subject.clone(), Lacking { lack, absent, lost });
    }

    fn set_trouble(&mut self, subject: &Name, trouble: Trouble) {
        self.waiting += usize::from(trouble.is_waiting);
        let old = if trouble == Trouble::default() {
            self.troubles.remove(subject)
        } else {
            self.troubles.insert(subject.clone(), trouble)
        };
        self.waiting -= usize::from(old.is_some_and(|old| old.is_waiting));
    }
}
