//! What the operator and each account may do.

use serde_json::{Value, json};

use super::refusals;
use crate::product::{Account, ApiError, Time};

/// May do anything.
pub const ADMIN: &str = "admin";
/// May read anything, and write only what is in a namespace.
pub const DEPLOYER: &str = "deployer";
/// May only read and write ConfigMaps in the namespace of the same name.
pub const TEAM: &str = "team";

/// One resource that an account, or with none the operator, may not touch for a while.
#[derive(Clone, Copy, Debug)]
pub struct Revocation {
    pub account: Option<&'static str>,
    pub plural: &'static str,
}

#[derive(Default)]
pub struct Rights {
    revoked: Option<(Revocation, Time)>,
}

/// `namespace` is none for a request that is not within one.
pub fn grants(account: Option<&str>, verb: &str, plural: &str, namespace: Option<&str>) -> bool {
    match account {
        None | Some(ADMIN) => true,
        Some(DEPLOYER) => matches!(verb, "get" | "list") || namespace.is_some(),
        Some(TEAM) => plural == "configmaps" && namespace == Some(TEAM),
        Some(_) => false,
    }
}

impl Rights {
    /// Ends the revocation before it, if any, and returns when that began.
    pub fn revoke(&mut self, revocation: Option<Revocation>, now: Time) -> Option<Time> {
        let earlier = std::mem::replace(&mut self.revoked, revocation.map(|it| (it, now)));
        earlier.map(|(_, since)| since)
    }

    pub fn has_revocation(&self) -> bool {
        self.revoked.is_some()
    }

    /// Answers a SelfSubjectAccessReview.
    pub fn review(&self, account: Option<&Account>, review: &Value) -> Value {
        let asked = |name: &str| review["spec"]["resourceAttributes"][name].as_str();
        let (verb, plural) = (
            asked("verb").unwrap_or_default(),
            asked("resource").unwrap_or_default(),
        );
        let namespace = asked("namespace").filter(|_| plural != "namespaces");
        json!({"status": {"allowed": self.check(account, verb, plural, namespace).is_ok()}})
    }

    pub fn check(
        &self,
        account: Option<&Account>,
        verb: &str,
        plural: &str,
        namespace: Option<&str>,
    ) -> Result<(), ApiError> {
        let name = account.map(|account| account.name.as_str());
        let is_revoked =
            (self.revoked).is_some_and(|(it, _)| it.account == name && it.plural == plural);
        if grants(name, verb, plural, namespace.filter(|it| !it.is_empty())) && !is_revoked {
            return Ok(());
        }
        let user = account.map_or("nsconfig".into(), Account::to_string);
        Err(refusals::forbidden(&user, verb, plural))
    }
}
