//! What renders read from the cluster. A render never waits: it notes its question, is told that the
//! answer is pending, and runs again once the engine has fetched it.

mod access;
pub mod discovery;
pub mod lookups;

use std::cell::RefCell;
use std::collections::HashMap;

use access::AccessReviews;
pub use access::{AccessReview, Applicant, Clearance, Permission, Territory};
pub use discovery::Discovery;
use lookups::Lookups;
pub use lookups::{Found, LookupKey, as_looked_up, list_of};
use nsconfig_object::{Account, ConfigId, Pair, Problem};
use nsconfig_renderer::{Document, LookupError, Query, Scopes};

use crate::desired::Environment;

#[derive(Default)]
pub struct Sources {
    pub discovery: RefCell<Discovery>,
    pub lookups: RefCell<Lookups>,
    pub(crate) access: RefCell<AccessReviews>,
    /// Of the configs that do not run with the operator's own rights.
    accounts: RefCell<HashMap<ConfigId, Account>>,
}

impl Sources {
    pub fn account(&self, config: &ConfigId) -> Option<Account> {
        self.accounts.borrow().get(config).cloned()
    }

    /// The config has changed, and no longer depends on earlier answers.
    pub fn reset_config(&self, config: &ConfigId, account: Option<&Account>) {
        match account {
            Some(account) => self
                .accounts
                .borrow_mut()
                .insert(config.clone(), account.clone()),
            None => self.accounts.borrow_mut().remove(config),
        };
        self.discovery.borrow_mut().forget_config(config);
        self.lookups.borrow_mut().forget_config(config);
    }
}

impl Scopes for Sources {
    fn is_namespaced(&self, api_version: &str, kind: &str) -> Option<bool> {
        self.discovery
            .borrow()
            .resource(api_version, kind)
            .map(|resource| resource.namespaced)
    }
}

impl Environment for Sources {
    fn forget(&self, pair: &Pair) {
        self.discovery.borrow_mut().forget(pair);
        self.lookups.borrow_mut().forget(pair);
    }

    fn lookup(&self, pair: &Pair, query: &Query) -> Result<Option<Document>, LookupError> {
        let Some(resource) = self
            .discovery
            .borrow()
            .resource(&query.api_version, &query.kind)
            .cloned()
        else {
            let problem = self.why_unserved(pair, &query.api_version, &query.kind);
            return Err(problem.map_or(LookupError::Pending, |problem| {
                LookupError::Failed(problem.message)
            }));
        };
        let key = LookupKey::new(self.account(&pair.config), resource, query)?;
        self.lookups.borrow_mut().ask(pair, key)
    }

    fn why_unserved(&self, pair: &Pair, api_version: &str, kind: &str) -> Option<Problem> {
        self.discovery.borrow_mut().ask(pair, api_version, kind)
    }
}
