//! Who may take an object over through `nsconfig adopt`.

use nsconfig_object::{Mark, ObjectKey, Pair, Role};

use super::View;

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
