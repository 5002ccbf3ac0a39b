//! Which wave a subject is in.

use nsconfig_api::{Subject, Wave, WaveSize};
use nsconfig_object::{ALL_SUBJECTS, Digest, Name};

use crate::config::Config;

/// A subject's place in an order that is stable, and owes nothing to the alphabet.
fn place(name: &Name) -> Digest {
    Digest::of(name)
}

/// The first of these waves that takes the subject, from 0. `cutoffs` has one entry for each, and
/// the wave after the config's own takes all that are left.
pub fn wave_of(
    config: &Config,
    cutoffs: &[Option<Digest>],
    name: &Name,
    subject: Option<&Subject>,
) -> Option<usize> {
    // What other templates come after cannot wait for the last wave.
    if *name == ALL_SUBJECTS && config.has_awaited_aggregate() {
        return (!cutoffs.is_empty()).then_some(0);
    }
    let takes =
        |(index, cutoff): (usize, &Option<Digest>)| match (config.spec.waves().get(index), subject)
        {
            (
                None
                | Some(Wave {
                    selector: None,
                    size: None,
                    ..
                }),
                _,
            ) => true,
            (Some(_), None) => false,
            (Some(_), Some(subject)) => match &config.wave_selectors[index] {
                Some(selector) => selector.matches(&subject.labels),
                None => Some(place(name)) <= *cutoff,
            },
        };
    cutoffs.iter().enumerate().position(takes)
}

/// The number of waves, with the one that takes the rest.
pub fn wave_count(config: &Config) -> usize {
    let waves = config.spec.waves();
    let takes_all = |wave: &Wave| wave.selector.is_none() && wave.size.is_none();
    waves.iter().position(takes_all).unwrap_or(waves.len()) + 1
}

/// The first wave, from 1, that follows one that takes all of its subjects.
pub fn unreachable_waves(config: &Config) -> Option<usize> {
    let waves = config.spec.waves();
    let covers = |earlier: &Wave, later: &Wave| {
        let [wide, narrow] = [earlier, later].map(|it| it.selector.clone().unwrap_or_default());
        earlier
            .size
            .is_none_or(|size| size == WaveSize::Percent(100))
            && wide
                .match_labels
                .iter()
                .all(|(key, it)| narrow.match_labels.get(key) == Some(it))
            && wide
                .match_expressions
                .iter()
                .all(|it| narrow.match_expressions.contains(it))
    };
    let is_covered = |index: &usize| waves[..*index].iter().any(|it| covers(it, &waves[*index]));
    Some((0..waves.len()).find(is_covered)? + 1)
}

/// Divides subjects into waves, of which the first have these cutoffs. Returns the cutoffs of all,
/// and each subject's wave.
pub fn divide(
    config: &Config,
    released: &[Option<Digest>],
    subjects: &[(&Name, Option<&Subject>)],
) -> (Vec<Option<Digest>>, Vec<usize>) {
    let mut cutoffs = released.to_vec();
    let wave = |cutoffs: &[Option<Digest>], index: usize| {
        wave_of(config, cutoffs, subjects[index].0, subjects[index].1)
    };
    let mut waves = Vec::from_iter((0..subjects.len()).map(|index| wave(&cutoffs, index)));
    for number in released.len()..wave_count(config) {
        let left = Vec::from_iter((0..subjects.len()).filter(|index| waves[*index].is_none()));
        let size = config.spec.waves().get(number).and_then(|wave| wave.size);
        cutoffs.push(size.and_then(|size| {
            let present = left
                .iter()
                .map(|index| subjects[*index])
                .filter(|(_, subject)| subject.is_some());
            let mut places = Vec::from_iter(present.map(|(name, _)| place(name)));
            places.sort_unstable();
            let all = subjects
                .iter()
                .filter(|(name, _)| **name != ALL_SUBJECTS)
                .count();
            places.into_iter().take(size.of(all)).next_back()
        }));
        left.into_iter()
            .for_each(|index| waves[index] = wave(&cutoffs, index));
    }
    (
        cutoffs,
        waves.into_iter().map(Option::unwrap_or_default).collect(),
    )
}
