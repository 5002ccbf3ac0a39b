//! Rendering an aggregate around the subjects that make it fail, so that one tenant cannot freeze it for all.

use std::collections::BTreeMap;

use nsconfig_api::Subject;
use nsconfig_object::{Name, Problem, Reason};
use nsconfig_renderer::{Blame, Lookup, Renderer, Scopes};

use super::aggregate::{Aggregate, is_configs_fault};
use super::member::AggregateMember;
use super::trouble::problem_of;

/// Why the aggregate cannot be rendered with a subject as it is now.
#[derive(Clone)]
pub struct MemberFault {
    pub problem: Problem,
    /// It is rendered from the subject as that was when it last worked.
    pub has_fallback: bool,
}

pub enum Remedy<'a> {
    /// A lookup's answer must come first.
    Pending,
    /// The aggregate stays as it is. With no faults, it is the template that fails.
    Wait(BTreeMap<Name, MemberFault>),
    /// It is rendered from these.
    Render(Vec<&'a Subject>, BTreeMap<Name, MemberFault>),
}

/// For an aggregate that fails, or that the server refuses, with all of its members.
pub fn find_remedy<'a>(
    renderer: &Renderer,
    aggregate: &'a Aggregate,
    lookup: &dyn Lookup,
    scopes: &dyn Scopes,
) -> Remedy<'a> {
    let mut members = Vec::from_iter(aggregate.members());
    // Where two collide, the one that changed is blamed.
    members.sort_by_key(|(_, member)| member.suspicion());
    let mut faults = BTreeMap::<Name, MemberFault>::new();
    let mut chosen = Vec::from_iter(members.iter().map(|(name, member)| {
        let Some(problem) = member.refusal().cloned() else {
            return Some(member.latest());
        };
        let has_fallback = member.fallback().is_some();
        faults.insert(
            Name::clone(name),
            MemberFault {
                problem,
                has_fallback,
            },
        );
        member.fallback()
    }));
    // The second round tries the fallbacks.
    for is_first_round in [true, false] {
        let present = chosen
            .iter()
            .enumerate()
            .filter_map(|(index, subject)| Some((index, (*subject)?)));
        let (indices, subjects): (Vec<usize>, Vec<&Subject>) = present.unzip();
        let blamed = match renderer.blame(&subjects, lookup, scopes) {
            Blame::Subjects(blamed) => blamed,
            Blame::Pending => return Remedy::Pending,
            Blame::Unknown => return Remedy::Wait(BTreeMap::new()),
        };
        for (position, error) in blamed {
            let index = indices[position];
            let (name, member) = members[index];
            chosen[index] = member.fallback().filter(|_| is_first_round);
            let problem = problem_of(&error, Reason::RenderFailed);
            let fault = faults.entry(name.clone()).or_insert(MemberFault {
                problem,
                has_fallback: false,
            });
            fault.has_fallback = chosen[index].is_some();
        }
        if faults.values().all(|fault| !fault.has_fallback) {
            break;
        }
    }

    let is_lost = |((_, member), subject): &(&(&Name, &AggregateMember), &Option<&Subject>)| {
        subject.is_none() && member.may_be_written()
    };
    let lost = members.iter().zip(&chosen).filter(is_lost).count();
    let kept = chosen.iter().flatten().count();
    let is_templates_fault =
        is_configs_fault(lost, kept) || (kept == 0 && !aggregate.has_rendered());
    match lost {
        _ if is_templates_fault => Remedy::Wait(BTreeMap::new()),
        0 => Remedy::Render(chosen.into_iter().flatten().collect(), faults),
        // What is written for them stays for the grace period, in which the fault may pass.
        _ => Remedy::Wait(faults),
    }
}
