//! Whose namespace is it? One that was made for a subject, its companion, is that subject's alone.

use super::tenant::Tenant;
use crate::desired_object::{DesiredObject, Entitlement};
use crate::marks::{Mark, Role};
use crate::observed::Observed;
use crate::problem::{Problem, Reason};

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
    pub tenant: Tenant<'a>,
    /// Whether the pair renders the Namespace itself, and not only objects in it.
    pub renders_it: bool,
    pub entitlement: Entitlement,
}

impl<'a> Visitor<'a> {
    pub fn rendering(namespace: &'a DesiredObject) -> Self {
        Self {
            tenant: namespace.tenant(),
            renders_it: true,
            entitlement: namespace.entitlement,
        }
    }

    pub fn access(&self, name: &str, observed: Option<&Observed>) -> Access {
        let makers = || {
            observed
                .into_iter()
                .flat_map(Observed::marks)
                .filter(|mark| mark.is_makers())
        };
        let conflict = |why: String| {
            let message =
                format!("Namespace {name} {why}; state an adoptionPolicy, or run `nsconfig adopt`");
            Problem::new(Reason::Conflict, message)
        };
        let Entitlement {
            adoption,
            literal_target,
            literal_name,
        } = self.entitlement;
        let is_stated = self.entitlement.is_stated();
        let maker = makers().min_by_key(|mark| (!is_companion(mark), mark.role != Role::Owner));
        let is_private = makers().any(|mark| is_companion(mark) || mark.role == Role::Retained);
        let (tenant, pair) = (self.tenant, self.tenant.pair);
        let is_subjects = pair.namespace() == Some(name);
        let is_predecessors =
            |mark: &Mark| observed.is_some_and(|observed| tenant.is_successor_in(mark, observed));
        // Groups may share a namespace, and so may Users, but a User's name must not reach a Group's.
        let is_of_other_kind = |mark: &Mark| {
            !pair.is_aggregate()
                && !mark.pair.has_companions()
                && !mark.pair.is_aggregate()
                && makers().all(|it| it.pair.config.kind() != pair.config.kind())
        };
        let tenant_chose_name = |mark: &Mark| {
            (pair.has_companions() || is_of_other_kind(mark)) && !literal_name && !is_stated
        };

        match maker {
            _ if observed.is_some_and(|observed| tenant.has_companion(observed)) => Access::Own,
            _ if is_subjects && makers().any(|mark| mark.pair == *pair) => Access::Own,
            _ if is_subjects => Access::Guest,
            None if is_stated || !self.renders_it => Access::Guest,
            None if literal_target && adoption.is_none() => Access::Guest,
            None => Access::Conflict(conflict("exists and was not made by nsconfig".into())),
            Some(_) if is_stated && is_private => Access::Guest,
            Some(mark) if tenant.has_name_of(mark) && tenant.has_uid_of(mark) => Access::Conflict(
                conflict("is not the one that its mark was written for".into()),
            ),
            Some(mark) if is_companion(mark) && is_predecessors(mark) => Access::Forfeited(
                conflict(format!("was made for an earlier {}", mark.pair.subject)),
            ),
            // Adoption never takes another subject's companion.
            Some(mark) if is_companion(mark) => Access::Conflict(Problem::new(
                Reason::Conflict,
                format!(
                    "Namespace {name} is the companion of {}, made by {}; to write into it, state an adoptionPolicy",
                    mark.pair.subject, mark.pair.config
                ),
            )),
            Some(_) if !self.renders_it => Access::Guest,
            Some(_) if literal_target => Access::Own,
            Some(mark) if mark.role == Role::Retained => Access::Conflict(conflict(format!(
                "is retained for another subject ({})",
                mark.pair
            ))),
            Some(mark) if tenant_chose_name(mark) => {
                Access::Conflict(conflict(format!("was made by {}", mark.pair)))
            }
            Some(_) => Access::Own,
        }
    }
}

fn is_companion(mark: &Mark) -> bool {
    let tenancy = mark.details().tenancy.as_ref();
    tenancy.is_some_and(|tenancy| tenancy.companion)
}
