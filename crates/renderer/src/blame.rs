//! Which subjects make the templates with `scope: Config` fail.

use std::time::{Duration, Instant};

use nsconfig_api::Subject;

use crate::{Diagnostic, Lookup, Renderer, Scopes};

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

struct Bisection<'a> {
    first_error: &'a dyn Fn(&[usize]) -> Option<Diagnostic>,
    began: Instant,
    blamed: Vec<(usize, Diagnostic)>,
    cleared: Vec<usize>,
}

impl Renderer {
    /// Where two subjects fail only together, as under one key, the later is blamed.
    pub fn blame(&self, subjects: &[&Subject], lookup: &dyn Lookup, scopes: &dyn Scopes) -> Blame {
        let first_error = |indices: &[usize]| {
            let chosen = Vec::from_iter(indices.iter().map(|index| subjects[*index]));
            let errors = self.render_aggregate(&chosen, lookup, scopes).errors;
            errors.into_iter().map(|(_, error)| error).next()
        };
        let mut search = Bisection {
            first_error: &first_error,
            began: Instant::now(),
            blamed: Vec::new(),
            cleared: (0..subjects.len()).collect(),
        };
        // Parts are cheap to render by themselves, and that finds nearly every fault.
        for is_cumulative in [false, true] {
            let suspects = std::mem::take(&mut search.cleared);
            if let Err(blame) = search.sift(&suspects, is_cumulative) {
                return blame;
            }
        }
        Blame::Subjects(search.blamed)
    }
}

impl Bisection<'_> {
    /// With `is_cumulative`, the suspects are rendered together with those that are cleared.
    fn sift(&mut self, suspects: &[usize], is_cumulative: bool) -> Result<(), Blame> {
        if suspects.is_empty() {
            return Ok(());
        }
        if self.began.elapsed() > SEARCH_TIME {
            return Err(Blame::Unknown);
        }
        let company = if is_cumulative {
            &self.cleared[..]
        } else {
            &[]
        };
        match ((self.first_error)(&[company, suspects].concat()), suspects) {
            (None, _) => self.cleared.extend(suspects),
            (Some(error), _) if error.is_pending() => return Err(Blame::Pending),
            (Some(error), [only]) => self.blamed.push((*only, error)),
            (Some(_), _) => {
                let (first, second) = suspects.split_at(suspects.len() / 2);
                self.sift(first, is_cumulative)?;
                self.sift(second, is_cumulative)?;
            }
        }
        Ok(())
    }
}
