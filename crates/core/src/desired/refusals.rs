//! Finding with dry runs the subjects that make the server refuse an aggregate, so that one tenant cannot freeze it for all.

use std::sync::Arc;
use std::time::Duration;

use nsconfig_api::Subject;
use nsconfig_object::{Name, ObjectKey, Problem, Reason};
use nsconfig_renderer::Sieve;

use super::aggregate::{MANY_FAULTS, is_configs_fault};
use super::member::Suspicion;

const MAX_PROBES: usize = 512;
/// Before the next search, where the server was away, and where no subject is to blame.
const SHORT_PAUSE: Duration = Duration::from_secs(5);
const LONG_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub(super) struct Suspect {
    pub name: Name,
    pub subject: Arc<Subject>,
    pub suspicion: Suspicion,
}

pub(super) enum SearchState {
    GoesOn,
    /// With how long to wait before another search.
    Abandoned(Duration),
    /// Each subject, with the server's refusal of it.
    Ended(Vec<(Suspect, Option<Problem>)>),
}

pub(super) struct RefusalSearch {
    objects: Vec<ObjectKey>,
    /// The least suspect first, since the later of two that collide is blamed.
    suspects: Vec<Suspect>,
    sieve: Sieve<Problem>,
    probes: usize,
    is_answered: bool,
    is_outdated: bool,
}

impl RefusalSearch {
    pub fn new(objects: Vec<ObjectKey>, mut suspects: Vec<Suspect>) -> Self {
        suspects.sort_by_key(|suspect| suspect.suspicion);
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

    /// The objects, and the subjects in the order of their names. None while an answer is awaited.
    pub fn take_probe(&mut self) -> Option<(Vec<ObjectKey>, Vec<Arc<Subject>>)> {
        std::mem::take(&mut self.is_answered).then_some(())?;
        self.probes += 1;
        let indices = self.sieve.cleared().iter();
        let indices = indices.chain(self.sieve.suspects().unwrap_or_default());
        let mut chosen = Vec::from_iter(indices.map(|index| &self.suspects[*index]));
        chosen.sort_by_key(|suspect| &suspect.name);
        let subjects = chosen.into_iter().map(|it| it.subject.clone());
        Some((self.objects.clone(), subjects.collect()))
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
        let (blamed, cleared) = (self.sieve.blamed().len(), self.sieve.cleared().len());
        if self.sieve.suspects().is_some() {
            let is_hopeless = self.probes >= MAX_PROBES || (cleared == 0 && blamed > MANY_FAULTS);
            return match is_hopeless {
                true => SearchState::Abandoned(LONG_PAUSE),
                false => SearchState::GoesOn,
            };
        }
        if is_configs_fault(blamed, cleared) {
            return SearchState::Abandoned(LONG_PAUSE);
        }
        let cleared = self.sieve.cleared().iter().map(|index| (*index, None));
        let blamed = self.sieve.blamed().iter().map(|(index, problem)| {
            let why = format!("the objects with scope: Config are refused with it: {problem}");
            (*index, Some(Problem::new(Reason::Rejected, why)))
        });
        let verdict = |(index, refusal): (usize, _)| (self.suspects[index].clone(), refusal);
        SearchState::Ended(cleared.chain(blamed).map(verdict).collect())
    }
}
