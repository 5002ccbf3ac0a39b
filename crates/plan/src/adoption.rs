//! Who may take an object over through `nsconfig adopt`.

use serde_json::Value;

use crate::{DesiredObject, Mark, ObjectKey, Pair, Role, View};

/// Never one of the config's subjects, nor the companion that another subject still has.
pub fn may_adopt(view: View, key: &ObjectKey, pair: &Pair) -> bool {
    if !key.kind.is_namespace() {
        return true;
    }
    let itself = Pair::new(pair.config.clone(), key.name.clone());
    let is_selected = key.is_subject_of(&itself) && view.desired.claimed_by(&itself).is_some();
    let is_anothers_companion = |mark: &Mark| {
        let tenancy = mark.details().tenancy.as_ref();
        mark.role == Role::Owner
            && mark.pair.subject != pair.subject
            && tenancy.is_some_and(|tenancy| tenancy.companion)
    };
    !is_selected
        && !view
            .home(&key.name)
            .is_some_and(|home| home.marks().any(is_anothers_companion))
}

impl DesiredObject {
    /// The labels and annotations that the template declares, where `excludedPaths` covers all of `.metadata`.
    pub fn unenforced_metadata(&self) -> Option<&Value> {
        let declared = self.initial.as_ref()?.get("metadata");
        declared.filter(|_| self.body.get("metadata").is_none())
    }
}
