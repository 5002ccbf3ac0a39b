//! Which features have met in one history, and in which situations.

use std::collections::BTreeSet;

use crate::generator::{PLAIN, added_features, common_features};
use crate::history::Feature;
use crate::history::config::ConfigName;
use crate::play::record::{Calm, Moment, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Situation {
    MidRollout,
    GracePeriod,
    Restart,
}

const SITUATIONS: [Situation; 3] = [
    Situation::MidRollout,
    Situation::GracePeriod,
    Situation::Restart,
];

#[derive(Default)]
pub struct Coverage {
    pairs: BTreeSet<(Feature, Feature)>,
    situations: BTreeSet<(Feature, Situation)>,
}

/// The features of a config that was applied, and of a step that did something.
pub fn features(record: &Record) -> BTreeSet<Feature> {
    let of_configs = record
        .moments
        .iter()
        .flat_map(|it| it.configs.values())
        .flat_map(|it| it.latest().features());
    let of_steps = record.moments.iter().filter_map(|it| it.step);
    of_configs
        .chain(of_steps)
        .filter(|it| *it != PLAIN)
        .collect()
}

fn is_in(situation: Situation, config: ConfigName, record: &Record, index: usize) -> bool {
    let moment = &record.moments[index];
    match situation {
        Situation::MidRollout => moment.shows(config, |it| it.waiting_for().is_some()),
        Situation::GracePeriod => {
            let is_recent = |it: &&Moment| moment.time.since(it.time).as_secs() < 30;
            let first_recent = record.moments[..index]
                .iter()
                .rev()
                .take_while(is_recent)
                .count();
            let earlier = &record.moments[index.saturating_sub(first_recent + 1)];
            let is_leaving = |address| {
                moment.stated(address).is_empty() && moment.objects.get(address).is_some()
            };
            earlier
                .all_statements()
                .any(|it| it.config.name == config && is_leaving(&it.address))
        }
        Situation::Restart => {
            let next_rest = record.moments[index + 1..]
                .iter()
                .find(|it| it.calm == Calm::Rest);
            let span =
                record.moments[index.saturating_sub(1)].time..=next_rest.unwrap_or(moment).time;
            record.troubles.starts[1..]
                .iter()
                .any(|it| span.contains(it))
        }
    }
}

impl Coverage {
    pub fn of(record: &Record) -> Self {
        let features = features(record);
        let pairs = features.iter().flat_map(|one| {
            features
                .range::<Feature, _>(..one)
                .map(|other| (*other, *one))
        });
        let mut situations = BTreeSet::new();
        for (index, moment) in record.moments.iter().enumerate() {
            for (name, applied) in &moment.configs {
                for situation in SITUATIONS
                    .into_iter()
                    .filter(|it| is_in(*it, name, record, index))
                {
                    // A step meets what it finds, and what it brings about.
                    let next_step = record.moments.get(index + 1).and_then(|it| it.step);
                    let features = applied
                        .latest()
                        .features()
                        .into_iter()
                        .chain(moment.step)
                        .chain(next_step);
                    situations.extend(features.map(|it| (it, situation)));
                }
            }
        }
        Self {
            pairs: pairs.collect(),
            situations,
        }
    }

    pub fn add(&mut self, other: Self) {
        self.pairs.extend(other.pairs);
        self.situations.extend(other.situations);
    }

    /// The pairs that have not met, and how many can.
    pub fn unmet_pairs(&self) -> (Vec<(Feature, Feature)>, usize) {
        let mut possible = BTreeSet::new();
        for added in added_features() {
            let all = [common_features(), added].concat();
            let pairs = all
                .iter()
                .flat_map(|one| all.iter().map(move |other| (*one, *other)));
            possible.extend(pairs.filter(|(one, other)| one < other));
        }
        (
            possible.difference(&self.pairs).copied().collect(),
            possible.len(),
        )
    }

    pub fn unmet_situations(&self) -> Vec<(Feature, Situation)> {
        let all = [common_features(), added_features().concat()].concat();
        let possible = all
            .into_iter()
            .flat_map(|feature| SITUATIONS.map(|it| (feature, it)));
        possible
            .filter(|it| !self.situations.contains(it))
            .collect()
    }
}
