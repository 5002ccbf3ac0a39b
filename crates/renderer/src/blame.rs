//! Which subjects make the templates with `scope: Config` fail.

use std::time::{Duration, Instant};

use nsconfig_api::Subject;

use crate::{Diagnostic, Lookup, Renderer, Scopes, Sieve};

/// No render begins after this long.
const SEARCH_TIME: Duration = Duration::from_secs(2);

pub enum Blame {
    /// Without the subjects at these indices, the templates render.
    Subjects(Vec<(usize, Diagnostic)>),
    /// A lookup's answer must come first.
    Pending,
    /// The search took too long.
    Unknown,
}

impl Renderer {
    /// Where two subjects fail only together, as under one key, the later is blamed.
    pub fn blame(&self, subjects: &[&Subject], lookup: &dyn Lookup, scopes: &dyn Scopes) -> Blame {
        let began = Instant::now();
        let (mut unblamed, mut blamed) = (Vec::from_iter(0..subjects.len()), Vec::new());
        // Parts are cheap to render by themselves, and that finds nearly every fault.
        for is_cumulative in [false, true] {
            let mut sieve = Sieve::<Diagnostic>::new([unblamed].into_iter());
            while let Some(suspects) = sieve.suspects() {
                if began.elapsed() > SEARCH_TIME {
                    return Blame::Unknown;
                }
                let company = if is_cumulative { sieve.cleared() } else { &[] };
                let chosen = Vec::from_iter(company.iter().chain(suspects).map(|it| subjects[*it]));
                let errors = self.render_aggregate(&chosen, lookup, scopes).errors;
                let error = errors.into_iter().map(|(_, error)| error).next();
                if error.as_ref().is_some_and(Diagnostic::is_pending) {
                    return Blame::Pending;
                }
                sieve.judge(error);
            }
            unblamed = sieve.cleared().to_vec();
            blamed.extend_from_slice(sieve.blamed());
        }
        Blame::Subjects(blamed)
    }
}
