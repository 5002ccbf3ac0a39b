//! Who may take an object over through `nsconfig adopt`.

use nsconfig_object::{Mark, ObjectKey, Pair, Tenant};

use super::View;

/// Never one of the config's subjects, nor the companion that another subject still has.
pub fn may_adopt(view: View, key: &ObjectKey, pair: &Pair) -> bool {
    if !key.kind.is_namespace() {
        return true;
    }
    let itself = Pair::new(pair.config.clone(), key.name.clone());
    let is_selected = key.is_subject_of(&itself) && view.desired.claimed_by(&itself).is_some();
    let config = view.configs.mode(&pair.config).active();
    let identity = config.map(|config| view.subjects.identity(&config.subjects, &pair.subject));
    let tenant = Tenant {
        pair,
        identity: &identity.unwrap_or_default(),
    };
    let is_anothers_companion = |mark: &Mark| {
        let tenancy = mark.details().tenancy.as_ref();
        mark.is_owners()
            && !tenant.has_name_of(mark)
            && tenancy.is_some_and(|tenancy| tenancy.companion)
    };
    !is_selected
        && !view
            .home(&key.name)
            .is_some_and(|home| home.marks().any(is_anothers_companion))
}
