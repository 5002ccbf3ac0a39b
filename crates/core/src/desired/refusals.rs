//! Finding with dry runs the subjects that make the server refuse an aggregate, so that one tenant cannot freeze it for all.

use std::time::Duration;

use nsconfig_api::Subject;
use nsconfig_object::{ObjectKey, Problem, Reason};
use nsconfig_renderer::Sieve;

use super::aggregate::{MANY_FAULTS, is_configs_fault};
use super::suspects::{Suspect, Suspicion, subjects_of};

const MAX_PROBES: usize = 512;
/// Before the next search, where the server was away, and where no subject is to blame.
const SHORT_PAUSE: Duration = Duration::from_secs(5);
const LONG_PAUSE: Duration = Duration::from_secs(300);

pub(super) enum SearchState {
    GoesOn,
    /// With how long to wait before another search.
    Abandoned(Duration),
    /// Each subject, with the server's refusal of it.
    Ended(Vec<(Suspect, Option<Problem>)>),
}

pub(super) struct RefusalSearch {
    objects: Vec<ObjectKey>,
    suspects: Vec<Suspect>,
    sieve: Sieve<Problem>,
    probes: usize,
    is_answered: bool,
    is_outdated: bool,
}

impl RefusalSearch {
    pub fn new(objects: Vec<ObjectKey>, suspects: Vec<Suspect>) -> Self {
        let indices = Vec::from_iter(0..suspects.len());
        let groups = indices.chunk_by(|a, b| suspects[*a].suspicion == suspects[*b].suspicion);
        Self {
            sieve: Sieve::new(groups.map(<[usize]>::to_vec)),
            objects,
            suspects,
            probes: 0,
            is_answered: true,
            is_outdated: false,
        }
    }

    /// The objects, and the subjects to render them from. None while an answer is awaited.
    pub fn take_probe(&mut self) -> Option<(Vec<ObjectKey>, Vec<Subject>)> {
        std::mem::take(&mut self.is_answered).then_some(())?;
        self.probes += 1;
        let indices = self.sieve.cleared().iter();
        let indices = indices.chain(self.sieve.suspects().unwrap_or_default());
        let subjects = subjects_of(&self.suspects, indices.copied());
        Some((
            self.objects.clone(),
            subjects.into_iter().cloned().collect(),
        ))
    }

    /// Its answers are about templates that may have changed.
    pub fn outdate(&mut self) {
        self.is_outdated = true;
    }

    pub fn note_answer(&mut self, answer: Result<(), Problem>) -> SearchState {
        self.is_answered = true;
        match answer.as_ref().map_err(|problem| problem.reason) {
            _ if self.is_outdated => return SearchState::Abandoned(Duration::ZERO),
            Ok(()) | Err(Reason::Rejected) => self.sieve.judge(answer.err()),
            Err(Reason::Unavailable) => return SearchState::Abandoned(SHORT_PAUSE),
            Err(_) => return SearchState::Abandoned(LONG_PAUSE),
        }
        let is_written = |index: usize| self.suspects[index].suspicion <= Suspicion::Inherited;
        let (blamed, cleared) = (self.sieve.blamed(), self.sieve.cleared().len());
        // A form that was never written is its tenant's doing, however many there are.
        let lost = blamed
            .iter()
            .filter(|(index, _)| is_written(*index))
            .count();
        let is_hopeless = match self.sieve.suspects() {
            Some(_) if cleared == 0 && blamed.len() > MANY_FAULTS => true,
            Some(_) if self.probes < MAX_PROBES => return SearchState::GoesOn,
            Some(untried) => is_written(untried[0]),
            None => cleared == 0,
        };
        if (is_hopeless && !self.suspects.is_empty()) || is_configs_fault(lost, cleared) {
            return SearchState::Abandoned(LONG_PAUSE);
        }
        let untried = format!("{MAX_PROBES} dry runs did not come to its turn");
        while self.sieve.suspects().is_some() {
            self.sieve
                .judge(Some(Problem::new(Reason::Rejected, &untried)));
        }
        let mut refusals = vec![None; self.suspects.len()];
        for (index, problem) in self.sieve.blamed() {
            let why = format!("the objects with scope: Config are refused with it: {problem}");
            refusals[*index] = Some(Problem::new(Reason::Rejected, why));
        }
        let suspects = std::mem::take(&mut self.suspects);
        SearchState::Ended(suspects.into_iter().zip(refusals).collect())
    }
}
