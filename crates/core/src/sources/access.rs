//! What accounts may do, as the API server has told, and who depends on each answer.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use nsconfig_object::{Account, ConfigId, Kind, Name, ObjectKey, Pair, Problem, Time, backoff};

/// An answer counts for what happens up to this long after it.
const LIFETIME: Duration = Duration::from_secs(30);
/// How long an answer is kept that no pair depends on.
const LINGER: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// For each account, as is the next.
const MAX_RUNNING: usize = 8;
const RETRIES_AT_ONCE: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Territory {
    /// Wherever objects of the kind are.
    Cluster,
    /// These two hold only for a namespaced kind.
    EveryNamespace,
    Namespace(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub verb: &'static str,
    pub kind: Kind,
    pub subresource: Option<&'static str>,
    pub territory: Territory,
    /// None for all objects there.
    pub name: Option<Name>,
}

/// Whether the account has any of the permissions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AccessReview {
    pub account: Account,
    pub any_of: Vec<Permission>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Clearance {
    /// The server has yet to answer.
    #[default]
    Pending,
    Granted,
    Refused(Problem),
}

/// What must be looked at again when an answer comes or changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Applicant {
    Pair(Pair),
    Object(ObjectKey),
    /// It asks again by itself.
    Recurring,
}

#[derive(Default)]
struct ReviewState {
    clearance: Clearance,
    answered_at: Time,
    is_asked: bool,
    /// Those who were told to wait.
    waiting: BTreeSet<Applicant>,
    /// Those who acted on the answer.
    dependents: BTreeSet<Applicant>,
    /// When the refusal last stopped something other than a pair.
    last_stopped: Time,
    failures: u32,
    retry_at: Option<Time>,
}

#[derive(Default)]
struct ReviewQueue {
    queued: VecDeque<Arc<AccessReview>>,
    running: usize,
}

#[derive(Default)]
pub struct AccessReviews {
    states: BTreeMap<Arc<AccessReview>, ReviewState>,
    asked_by: BTreeMap<Pair, Vec<Arc<AccessReview>>>,
    queues: BTreeMap<Account, ReviewQueue>,
    /// When each config with an account was last edited.
    edits: BTreeMap<ConfigId, Time>,
}

impl AccessReviews {
    /// `ladder` goes from the widest review, which many applicants share, to the one that decides.
    /// The answer must hold for what happened at `since`.
    pub fn ask(
        &mut self,
        ladder: &[AccessReview],
        applicant: Applicant,
        mut since: Time,
        now: Time,
    ) -> Clearance {
        if let Applicant::Pair(pair) = &applicant {
            since = since.max(self.edits.get(&pair.config).copied().unwrap_or_default());
        }
        let known = |review: &AccessReview| match self.states.get(review) {
            Some(state) if since.since(state.answered_at) <= LIFETIME => state.clearance.clone(),
            _ => Clearance::Pending,
        };
        let answers = Vec::from_iter(ladder.iter().map(known));
        let first = |wanted: Clearance| answers.iter().position(|answer| *answer == wanted);
        let last = ladder.len() - 1;
        let rung = first(Clearance::Granted)
            .or(first(Clearance::Pending).filter(|_| answers[last] == Clearance::Pending))
            .unwrap_or(last);
        match (&answers[rung], &applicant) {
            (Clearance::Pending, _) => {
                let review = self.enter(&ladder[rung], &applicant, |state| &mut state.waiting);
                self.queue(&review);
            }
            (Clearance::Granted, Applicant::Pair(_)) => {
                self.enter(&ladder[rung], &applicant, |state| &mut state.dependents);
            }
            // It is renewed while it is in use, so that what rests on it does not come and go.
            (Clearance::Granted, Applicant::Recurring) => {
                let known = self.states.get_key_value(&ladder[rung]);
                let old = known.filter(|(_, state)| now.since(state.answered_at) > LIFETIME);
                if let Some(review) = old.map(|(review, _)| review.clone()) {
                    self.queue(&review);
                }
            }
            (Clearance::Granted, _) => {}
            // One grant for the whole cluster ends many refusals at once.
            (Clearance::Refused(_), _) => {
                for review in [&ladder[0], &ladder[last]] {
                    self.enter(review, &applicant, |state| {
                        if !matches!(applicant, Applicant::Pair(_)) {
                            state.last_stopped = now;
                        }
                        &mut state.dependents
                    });
                }
            }
        }
        answers[rung].clone()
    }

    fn enter(
        &mut self,
        review: &AccessReview,
        applicant: &Applicant,
        list: impl FnOnce(&mut ReviewState) -> &mut BTreeSet<Applicant>,
    ) -> Arc<AccessReview> {
        let known = self.states.get_key_value(review);
        let review = known.map_or_else(|| Arc::new(review.clone()), |(known, _)| known.clone());
        list(self.states.entry(review.clone()).or_default()).insert(applicant.clone());
        if let Applicant::Pair(pair) = applicant {
            self.asked_by
                .entry(pair.clone())
                .or_default()
                .push(review.clone());
        }
        review
    }

    fn queue(&mut self, review: &Arc<AccessReview>) {
        if let Some(state) = self.states.get_mut(review)
            && !std::mem::replace(&mut state.is_asked, true)
        {
            let queue = self.queues.entry(review.account.clone()).or_default();
            queue.queued.push_back(review.clone());
        }
    }

    /// The pair no longer depends on earlier answers.
    pub fn forget(&mut self, pair: &Pair) {
        let applicant = Applicant::Pair(pair.clone());
        for review in self.asked_by.remove(pair).into_iter().flatten() {
            if let Some(state) = self.states.get_mut(&review) {
                state.waiting.remove(&applicant);
                state.dependents.remove(&applicant);
            }
        }
    }

    /// The config has changed, and gets no further on old answers.
    pub fn reset_config(&mut self, id: &ConfigId, has_account: bool, now: Time) {
        let pairs = self.asked_by.range(Pair::whole(id)..).map(|(pair, _)| pair);
        for pair in Vec::from_iter(pairs.take_while(|pair| pair.config == *id).cloned()) {
            self.forget(&pair);
        }
        match has_account {
            true => self.edits.insert(id.clone(), now),
            false => self.edits.remove(id),
        };
    }

    /// The reviews to send now. Each must be given to [`Self::answer`].
    pub fn take_due(&mut self) -> Vec<Arc<AccessReview>> {
        let mut due = Vec::new();
        self.queues.retain(|_, queue| {
            let count = queue.queued.len().min(MAX_RUNNING - queue.running);
            queue.running += count;
            due.extend(queue.queued.drain(..count));
            queue.running > 0
        });
        due
    }

    /// Returns who must be looked at again. Where the server did not answer, `clearance` is pending.
    pub fn answer(
        &mut self,
        review: &AccessReview,
        clearance: Clearance,
        now: Time,
    ) -> BTreeSet<Applicant> {
        if let Some(queue) = self.queues.get_mut(&review.account) {
            queue.running -= 1;
        }
        let Some(state) = self.states.get_mut(review) else {
            return BTreeSet::new();
        };
        let is_granted = clearance == Clearance::Granted;
        state.is_asked = false;
        state.failures = if is_granted { 0 } else { state.failures + 1 };
        state.retry_at = (!is_granted).then(|| now + backoff(state.failures, LONGEST_PAUSE));
        if clearance == Clearance::Pending {
            return BTreeSet::new();
        }
        let mut applicants = std::mem::take(&mut state.waiting);
        if state.clearance != clearance {
            applicants.append(&mut state.dependents);
        }
        (state.clearance, state.answered_at) = (clearance, now);
        applicants
    }

    /// Asks again for a few of the refusals that stand in someone's way, and drops what nobody needs.
    pub fn tidy(&mut self, now: Time) {
        self.states.retain(|_, state| {
            let mut dependents = state.dependents.iter();
            state.is_asked
                || state.is_in_the_way(now)
                || now.since(state.answered_at) < LINGER
                || dependents.any(|applicant| matches!(applicant, Applicant::Pair(_)))
        });
        let is_due = |state: &ReviewState| {
            !state.is_asked
                && state.retry_at.is_some_and(|time| time <= now)
                && state.is_in_the_way(now)
        };
        let mut due = Vec::from_iter(self.states.iter().filter(|(_, state)| is_due(state)));
        // Those that many share come first, then those that have been refused least often.
        due.sort_by_key(|(review, state)| {
            (
                &review.account,
                state.dependents.len() <= 1,
                state.failures,
                state.retry_at,
            )
        });
        let by_account = due.chunk_by(|(a, _), (b, _)| a.account == b.account);
        let chosen = by_account.flat_map(|states| states.iter().take(RETRIES_AT_ONCE));
        for review in Vec::from_iter(chosen.map(|(review, _)| Arc::clone(review))) {
            self.queue(&review);
        }
    }
}

impl ReviewState {
    fn is_in_the_way(&self, now: Time) -> bool {
        let is_subject =
            |applicant: &Applicant| matches!(applicant, Applicant::Pair(pair) if !pair.is_whole());
        let has_stopped =
            now.since(self.last_stopped) < LINGER || self.dependents.iter().any(is_subject);
        !self.waiting.is_empty() || (matches!(self.clearance, Clearance::Refused(_)) && has_stopped)
    }
}
