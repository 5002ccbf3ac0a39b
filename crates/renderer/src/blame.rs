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
pub fn blame<E: Clone + PartialEq>(
    count: usize,
    render: impl Fn(&[usize]) -> PartialRender<E>,
) -> Blame<E> {
    let began = Instant::now();
    let (mut groups, mut blamed) = (vec![Vec::from_iter(0..count)], Vec::new());
    // One who fails as a list of nobody does may only lack company, as where all fill one list.
    let of_nobody = match render(&[]) {
        PartialRender::Fails(error) => Some(error),
        _ => None,
    };
    // Parts are cheap to render by themselves, and that finds nearly every fault.
    for is_cumulative in [false, true] {
        let mut sieve = Sieve::new(groups.into_iter());
        while let Some(suspects) = sieve.suspects() {
            if began.elapsed() > SEARCH_TIME {
                return Blame::Unknown;
            }
            let company = if is_cumulative { sieve.cleared() } else { &[] };
            let mut indices = [company, suspects].concat();
            indices.sort_unstable();
            match render(&indices) {
                PartialRender::Passes => sieve.judge(None),
                PartialRender::Fails(error) => sieve.judge(Some(error)),
                PartialRender::Pending => return Blame::Pending,
            }
        }
        let failed = sieve.blamed().iter().cloned();
        let (lonely, faulty): (Vec<_>, Vec<_>) =
            failed.partition(|(_, error)| !is_cumulative && of_nobody.as_ref() == Some(error));
        groups = vec![
            sieve.cleared().to_vec(),
            lonely.into_iter().map(|(index, _)| index).collect(),
        ];
        blamed.extend(faulty);
    }
    Blame::Subjects(blamed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_who_adds_nothing_to_a_shared_list_is_not_blamed_beside_one_who_spoils_it() {
        for (filler, spoiler) in [(0, 7), (7, 0), (3, 4)] {
            let render = |indices: &[usize]| match indices.contains(&filler)
                && !indices.contains(&spoiler)
            {
                true => PartialRender::Passes,
                false => PartialRender::Fails("empty"),
            };
            let Blame::Subjects(blamed) = blame(8, render) else {
                panic!("no verdict");
            };
            assert_eq!(blamed, [(spoiler, "empty")]);
        }
    }
}
