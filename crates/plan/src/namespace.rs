//! Who may write to an existing namespace. A tenant chooses its namespace's name and often its
//! labels, and must not be able to steer a template into someone else's.

use nsconfig_api::{AdoptionPolicy, ConfigKind};

use crate::{Digest, Mark, Observed, Pair, Problem, Reason, Role};

/// What a template says about its right to an existing object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Entitlement {
    pub adoption: Option<AdoptionPolicy>,
    /// The Namespace is the config's literal `targetNamespace`.
    pub literal_target: bool,
    /// The Namespace's name is written out in the template, so no subject chose it.
    pub literal_name: bool,
}

impl Entitlement {
    pub fn is_stated(self) -> bool {
        matches!(
            self.adoption,
            Some(AdoptionPolicy::Merge | AdoptionPolicy::Adopt)
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    /// It was made for this subject, or for no subject alone.
    Own,
    /// It is someone else's, and may be written to.
    Guest,
    Conflict(Problem),
    /// It was made for an earlier subject of the same name, whose grants in it must go.
    Forfeited(Problem),
}

pub struct Visitor<'a> {
    pub pair: &'a Pair,
    pub subject_uid: &'a str,
    /// Whether the pair renders the Namespace itself, and not only objects in it.
    pub renders_it: bool,
    pub entitlement: Entitlement,
}

impl Visitor<'_> {
    pub fn access(&self, name: &str, observed: Option<&Observed>) -> Access {
        let makers = || {
            observed
                .into_iter()
                .flat_map(Observed::marks)
                .filter(|mark| mark.is_makers())
        };
        let is_companion = |mark: &&Mark| {
            mark.details()
                .tenancy
                .as_ref()
                .is_some_and(|tenancy| tenancy.companion)
        };
        let is_subject =
            self.pair.config.kind() == ConfigKind::Namespace && self.pair.subject == name;
        let conflict = |why: String| {
            Problem::new(
                Reason::Conflict,
                format!("Namespace {name} {why}; state an adoptionPolicy, or run `nsconfig adopt`"),
            )
        };

        if makers().any(|mark| self.is_tenant(mark, observed.map(|observed| observed.uid))) {
            return Access::Own;
        }
        if is_subject {
            return if makers().any(|mark| mark.pair == *self.pair) {
                Access::Own
            } else {
                Access::Guest
            };
        }
        if self.entitlement.is_stated()
            && (makers().next().is_none()
                || makers().any(|mark| is_companion(&mark) || mark.role == Role::Retained))
        {
            return Access::Guest;
        }
        if let Some(mark) = makers().find(is_companion) {
            return if self.has_name_of(mark) {
                Access::Forfeited(conflict(format!(
                    "was made for an earlier {}",
                    mark.pair.subject
                )))
            } else {
                Access::Conflict(conflict(format!(
                    "is the companion of {}",
                    mark.pair.subject
                )))
            };
        }
        let Some(mark) = makers()
            .find(|mark| mark.role == Role::Owner)
            .or_else(|| makers().next())
            .filter(|_| self.renders_it)
        else {
            let exempt = !self.renders_it
                || (self.entitlement.literal_target && self.entitlement.adoption.is_none());
            return if exempt {
                Access::Guest
            } else {
                Access::Conflict(conflict("exists and was not made by nsconfig".into()))
            };
        };
        let tenant_chose_name = self.pair.config.kind() == ConfigKind::Namespace
            && !self.entitlement.literal_name
            && !self.entitlement.is_stated();
        match mark.role {
            _ if self.entitlement.literal_target => Access::Own,
            Role::Retained => Access::Conflict(conflict(format!(
                "is retained for another subject ({})",
                mark.pair
            ))),
            _ if tenant_chose_name => {
                Access::Conflict(conflict(format!("was made by {}", mark.pair)))
            }
            _ => Access::Own,
        }
    }

    fn has_name_of(&self, mark: &Mark) -> bool {
        mark.pair.subject == self.pair.subject && mark.pair.config.kind() == self.pair.config.kind()
    }

    fn is_tenant(&self, mark: &Mark, live_uid: Option<Digest>) -> bool {
        self.has_name_of(mark)
            && mark.details().tenancy.as_ref().is_none_or(|tenancy| {
                let restored =
                    mark.role == Role::Owner && tenancy.uid.is_some() && tenancy.uid != live_uid;
                tenancy.subject_uid == self.subject_uid || restored
            })
    }
}
