//! Which subjects make the templates with `scope: Config` fail.

use std::time::{Duration, Instant};

use crate::Sieve;

/// No render begins after this long.
const SEARCH_TIME: Duration = Duration::from_secs(2);

/// What a render of some of the subjects shows.
pub enum PartialRender<E> {
    Passes,
    Fails(E),
    /// A lookup's answer must come first.
    Pending,
}

pub enum Blame<E> {
    /// Without the subjects at these indices, the templates render.
    Subjects(Vec<(usize, E)>),
    Pending,
    /// The search took too long.
    Unknown,
}

/// `render` takes ascending indices below `count`. Where two fail only together, as under one key, the later is blamed.
pub fn blame<E: Clone>(count: usize, render: impl Fn(&[usize]) -> PartialRender<E>) -> Blame<E> {
    let began = Instant::now();
    let (mut unblamed, mut blamed) = (Vec::from_iter(0..count), Vec::new());
    // Parts are cheap to render by themselves, and that finds nearly every fault.
    for is_cumulative in [false, true] {
        let mut sieve = Sieve::new([unblamed].into_iter());
        while let Some(suspects) = sieve.suspects() {
            if began.elapsed() > SEARCH_TIME {
                return Blame::Unknown;
            }
            let company = if is_cumulative { sieve.cleared() } else { &[] };
            match render(&[company, suspects].concat()) {
                PartialRender::Passes => sieve.judge(None),
                PartialRender::Fails(error) => sieve.judge(Some(error)),
                PartialRender::Pending => return Blame::Pending,
            }
        }
        unblamed = sieve.cleared().to_vec();
        blamed.extend_from_slice(sieve.blamed());
    }
    Blame::Subjects(blamed)
}
