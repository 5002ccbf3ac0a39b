//! Claims on what only the latest revision renders, for a subject whose wave has not come.

use std::collections::HashSet;

use nsconfig_object::Pair;
use nsconfig_renderer::Source;

use super::claims::{ClaimState, Terms};
use super::render::Evaluation;
use crate::config::Config;

impl Evaluation {
    /// All but the objects, for a subject that has no revision to be rendered from.
    pub fn without_objects(&self) -> Self {
        Self {
            is_selected: self.is_selected,
            is_out_of_scope: self.is_out_of_scope,
            trouble: self.trouble.clone(),
            warnings: self.warnings.clone(),
            skip: self.skip,
            lack: self.lack,
            is_controlled: self.is_controlled,
            ..Self::default()
        }
    }

    /// Adds the objects that `latest` has and this lacks, as [`ClaimState::Foreseen`].
    pub fn foresee(&mut self, latest: Self, config: &Config, pair: &Pair) {
        let own =
            HashSet::<_>::from_iter(self.objects.iter().map(|(desired, _)| desired.key.clone()));
        let terms = latest.terms(config, pair);
        for ((desired, _), terms) in latest.objects.into_iter().zip(terms) {
            if own.contains(&desired.key) || terms.standing != ClaimState::Rendered {
                continue;
            }
            // It must not share a mark, and with that its wait, with a subject whose wave has come.
            let likeness = terms.likeness.map(|byte| !byte);
            let terms = Terms {
                likeness,
                template: None,
                standing: ClaimState::Foreseen,
                ..terms
            };
            self.foreseen.insert(desired.key.clone(), terms);
            self.objects.push((desired, Source::TargetNamespace));
            self.is_selected = true;
        }
    }

    /// Notes which foreseen objects the subject had before its own revision. `older` is rendered only where there are any.
    pub fn note_put_back(&mut self, older: impl FnOnce() -> Self) {
        if self.foreseen.is_empty() {
            return;
        }
        let older = older();
        for (key, terms) in &mut self.foreseen {
            terms.is_put_back |= older.trouble.is_incomplete()
                || older.objects.iter().any(|(desired, _)| desired.key == *key);
        }
    }
}
