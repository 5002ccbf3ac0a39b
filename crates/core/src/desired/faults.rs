//! Rendering an aggregate around the subjects that make it fail, so that one tenant cannot freeze it for all.

use std::collections::BTreeMap;

use nsconfig_api::Subject;
use nsconfig_object::{Name, Problem};
use nsconfig_renderer::{Blame, PartialRender, blame};

use super::aggregate::{Aggregate, is_configs_fault};
use super::suspects::{Suspect, in_order, subjects_of};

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
    aggregate: &'a Aggregate,
    render: impl Fn(&[&Subject]) -> PartialRender<Problem>,
) -> Remedy<'a> {
    let forms = aggregate.members();
    let suspects = in_order(forms.flat_map(|(name, member)| member.forms_to_render(name)));
    let render = |indices: &[usize]| render(&subjects_of(&suspects, indices.iter().copied()));
    let blamed = match blame(suspects.len(), render) {
        Blame::Subjects(blamed) => blamed,
        Blame::Pending => return Remedy::Pending,
        Blame::Unknown => return Remedy::Wait(BTreeMap::new()),
    };
    let blamed = blamed.iter().map(|(index, problem)| {
        let Suspect { name, subject, .. } = &suspects[*index];
        (name, (&**subject, problem))
    });
    let mut failures = BTreeMap::<_, Vec<_>>::new();
    blamed.for_each(|(name, failure)| failures.entry(name).or_default().push(failure));

    let (mut chosen, mut faults, mut lost) = (Vec::new(), BTreeMap::new(), 0);
    for (name, member) in aggregate.members() {
        let failure_of = |form: &Subject| {
            let found = failures.get(name)?.iter().find(|(it, _)| *it == form);
            found.map(|(_, problem)| *problem)
        };
        let Some(problem) = member.refusal().or(failure_of(member.latest())).cloned() else {
            chosen.push(member.latest());
            continue;
        };
        let fallback = member.accepted().filter(|it| failure_of(it).is_none());
        chosen.extend(fallback);
        lost += usize::from(fallback.is_none() && member.may_be_written());
        let has_fallback = fallback.is_some();
        faults.insert(
            name.clone(),
            MemberFault {
                problem,
                has_fallback,
            },
        );
    }
    let is_templates_fault =
        is_configs_fault(lost, chosen.len()) || (chosen.is_empty() && !aggregate.has_rendered());
    match lost {
        _ if is_templates_fault => Remedy::Wait(BTreeMap::new()),
        0 => Remedy::Render(chosen, faults),
        // What is written for them stays for the grace period, in which the fault may pass.
        _ => Remedy::Wait(faults),
    }
}
