//! The settings of an installation that bear on its decisions.

mod scope;

use std::sync::Arc;
use std::time::Duration;

use nsconfig_object::{Account, Keyring, Name, ObjectKey, RetainKinds};
pub use scope::{LabelSelector, Scope};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Where the records are. None where that is not known, as it may not be to a preview.
    pub own_namespace: Option<Name>,
    pub scope: Scope,
    /// Configs without these labels are another installation's.
    pub config_selector: LabelSelector,
    pub allow_system_namespaces: bool,
    pub retain_kinds: RetainKinds,
    /// For configs that name no account.
    pub default_account: Option<Account>,
    /// Replaces the default grace periods.
    pub deletion_grace: Option<Duration>,
    /// Without a key, marks are taken at their word, which only a preview may do.
    pub keyring: Arc<Keyring>,
    /// For a preview of what resuming would do.
    pub ignores_suspensions: bool,
    /// For a preview, in which nothing that it plans becomes healthy.
    pub ignores_order: bool,
    /// For a preview with no cluster: a namespace that nothing renders is taken to exist.
    pub assumes_namespaces: bool,
}

impl Settings {
    pub fn is_own_namespace(&self, key: &ObjectKey) -> bool {
        key.kind.is_namespace() && self.own_namespace.as_ref() == Some(&key.name)
    }

    /// Whether a request may reach into every namespace.
    pub fn may_span_namespaces(&self) -> bool {
        self.scope.namespaces.is_empty()
    }
}
