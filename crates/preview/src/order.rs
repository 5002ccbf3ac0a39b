//! What `after` means for a preview, which plans all templates at once and has no controller to write a status.

use std::collections::BTreeMap;

use nsconfig_core::facts::objects_before;
use nsconfig_object::{ObjectKey, Pair, Problem};

use crate::preview::Preview;

impl Preview<'_> {
    /// Follows the other pairs that have the object in place now, since more of theirs may come after it.
    pub(crate) fn follow_dependents(&mut self, key: &ObjectKey) {
        let view = self.snapshot.router.view();
        let is_let_on = |pair: &&Pair| {
            !self.follows(pair, None)
                && view
                    .revision_of(pair)
                    .is_some_and(|it| it.has_dependencies())
                && view
                    .schedule
                    .problems(key)
                    .iter()
                    .all(|(failed, _)| failed != *pair)
        };
        let pairs = view.desired.claims().on(key).iter().map(|it| &it.pair);
        let pairs = Vec::from_iter(pairs.filter(is_let_on).cloned());
        pairs
            .iter()
            .for_each(|pair| self.snapshot.router.revisit(pair));
        self.follow(pairs);
    }

    /// Whether this is the failure of a template that looks up what it comes after, which is still to be made.
    pub(crate) fn is_too_early(&self, pair: &Pair, problem: &Problem) -> bool {
        let view = self.snapshot.router.view();
        let Some(trouble) = view.desired.trouble(&pair.config, &pair.subject) else {
            return false;
        };
        let is_to_come = |key: &ObjectKey| {
            self.planned.get(key).is_some_and(|it| it.before.is_none())
                && self.snapshot.overlay.is_looked_up(key)
        };
        trouble.failed_templates.iter().any(|(template, position)| {
            trouble.problems[*position].1 == *problem
                && objects_before(view, pair, *template)
                    .is_none_or(|keys| keys.into_iter().any(is_to_come))
        })
    }

    /// A warning for each template whose objects are left out for that reason.
    pub(crate) fn unforeseeable(&self) -> Vec<String> {
        let view = self.snapshot.router.view();
        let mut templates = BTreeMap::new();
        for config in view.configs.active() {
            for (subject, trouble) in view.desired.troubles(&config.id) {
                let pair = Pair::new(config.id.clone(), subject.clone());
                for (template, position) in &trouble.failed_templates {
                    let (_, problem) = &trouble.problems[*position];
                    if self.follows(&pair, None) && self.is_too_early(&pair, problem) {
                        templates.entry((&config.id, template)).or_insert(problem);
                    }
                }
            }
        }
        let warning = |((id, template), problem)| {
            format!(
                "{id}: the objects of templates[{template}] are not shown, as it waits for the status of what it comes after. Without that: {problem}"
            )
        };
        templates.into_iter().map(warning).collect()
    }
}
