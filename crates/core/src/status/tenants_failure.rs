//! What a subject's tenant may read of a failure.

use std::fmt;

use nsconfig_object::{ObjectKey, Problem, Reason};

pub struct TenantsFailure<'a> {
    pub key: Option<&'a ObjectKey>,
    pub problem: &'a Problem,
    /// The tenant may know the object's name.
    pub is_here: bool,
    /// The render read nothing but the config and what is the tenant's.
    pub is_private: bool,
}

impl fmt::Display for TenantsFailure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = self.problem;
        match self.key {
            Some(key) if self.is_here => write!(f, "{} {}: ", key.kind.name(), key.name)?,
            Some(key) => write!(f, "a {} outside this namespace: ", key.kind.name())?,
            None => {}
        }
        // These name whoever else has a part in the object.
        let names_others = matches!(problem.reason, Reason::Conflict | Reason::DeletionDeferred);
        if self.is_here && self.is_private && !names_others {
            return write!(f, "{problem}");
        }
        let cause = match problem.reason {
            Reason::Conflict => "someone else has it, or wants it otherwise",
            Reason::DeletionDeferred => "it is no longer wanted, and is kept for now",
            Reason::MatchFailed => "whether this subject is selected cannot be told",
            Reason::RenderFailed => "a template fails for this subject",
            Reason::LookupFailed => "something that a template looks up cannot be read",
            Reason::Forbidden => "a right is missing",
            Reason::Rejected => "the API server refuses it",
            Reason::NotReady => "it is not healthy",
            _ => "it cannot be written now",
        };
        write!(
            f,
            "{cause} ({}); the config's status has the details",
            problem.reason
        )
    }
}

#[cfg(test)]
mod tests {
    use nsconfig_object::Kind;

    use super::*;

    #[test]
    fn a_tenant_reads_only_what_rests_on_its_own_namespace() {
        let shows_bank = |namespace: Option<&str>, reason, is_private| {
            let key = namespace.map(|it| ObjectKey::new(Kind::new("", "ConfigMap"), it, it));
            let failure = TenantsFailure {
                key: key.as_ref(),
                problem: &Problem::new(reason, "about bank"),
                is_here: namespace.is_none_or(|name| name == "shop"),
                is_private,
            };
            failure.to_string().contains("bank")
        };
        assert!(shows_bank(None, Reason::RenderFailed, true));
        assert!(shows_bank(Some("shop"), Reason::Rejected, true));
        assert!(!shows_bank(None, Reason::RenderFailed, false));
        assert!(!shows_bank(Some("shop"), Reason::Conflict, true));
        assert!(!shows_bank(Some("bank"), Reason::Rejected, true));
    }
}
