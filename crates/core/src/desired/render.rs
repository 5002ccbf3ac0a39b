//! Matching and rendering one pair.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::panic::{AssertUnwindSafe, catch_unwind};

use nsconfig_api::{ConfigKind, Enforcement, Subject};
use nsconfig_object::{
    DesiredObject, Kind, Name, ObjectKey, Pair, Problem, Reason, SubjectIdentity, Time,
    owner_references,
};
use nsconfig_renderer::{PartialRender, Rendered, Rendering, Source};
use serde_json::Value;

use super::aggregate::{Aggregate, Membership};
use super::claims::{ClaimState, Likeness, Terms};
use super::environment::{Environment, Lack, LookupFor};
use super::faults::{MemberFault, Remedy, find_remedy};
use super::select::{Skip, SubjectMatch, select};
use super::subjects::Subjects;
use super::trouble::Trouble;
use crate::config::Config;
use crate::settings::Settings;

/// A page of the inventory must have room for a reversion beside its other entries.
const MAX_REVERSION_BYTES: usize = 384 << 10;

#[derive(Default)]
pub struct Evaluation {
    pub is_selected: bool,
    pub is_out_of_scope: bool,
    /// The config's account may not see the subject.
    pub is_hidden: bool,
    /// The subject gets only policies, and is no part of the aggregate.
    pub(super) is_controlled: bool,
    /// Of an aggregate: the subjects that it fails for.
    pub(super) faults: BTreeMap<Name, MemberFault>,
    /// In the order in which they are best written.
    pub objects: Vec<(DesiredObject, Source)>,
    pub trouble: Trouble,
    pub warnings: Vec<String>,
    pub skip: Option<Skip>,
    pub lack: Option<Lack>,
    /// What it looked up by name, and did not find.
    pub(super) absent: Vec<ObjectKey>,
    /// The terms of those objects that a later revision renders.
    pub(super) foreseen: BTreeMap<ObjectKey, Terms>,
}

pub fn evaluate(
    config: &Config,
    pair: &Pair,
    subjects: &Subjects,
    settings: &Settings,
    environment: &dyn Environment,
    now: Time,
) -> Evaluation {
    let at = |now| guarded(|| match_and_render(config, pair, subjects, settings, environment, now));
    let mut evaluation = at(now);
    if config.has_deadline_for(&pair.subject, now) {
        let later = at(Time::END);
        let is_whole = !later.trouble.is_incomplete();
        let later = BTreeMap::from_iter(later.objects.iter().map(|(it, _)| (&it.key, it)));
        for (desired, _) in &mut evaluation.objects {
            let object = match later.get(&desired.key) {
                Some(other) => (other.digest != desired.digest).then(|| other.whole()),
                None => is_whole.then_some(Value::Null),
            };
            desired.after_exceptions = object.map(|it| it.to_string().into());
        }
        evaluation.refuse_irreversible();
    }
    evaluation
}

/// As if the pair's template had given this object.
pub fn as_desired(
    rendered: Rendered,
    config: &Config,
    pair: &Pair,
    subjects: &Subjects,
    environment: &dyn Environment,
) -> Option<DesiredObject> {
    let mut evaluation = Evaluation::default();
    let rendering = Rendering {
        objects: vec![rendered],
        ..Rendering::default()
    };
    evaluation.take_in(rendering, config, pair, environment);
    let identity = subjects.identity(&config.subjects, &pair.subject);
    evaluation.note_descent(config, pair, &identity, subjects);
    evaluation.objects.pop().map(|(desired, _)| desired)
}

/// Renders the templates with `scope: Config`.
pub fn evaluate_aggregate(
    config: &Config,
    pair: &Pair,
    aggregate: &Aggregate,
    settings: &Settings,
    environment: &dyn Environment,
) -> Evaluation {
    guarded(|| {
        let lookup = LookupFor::new(environment, pair, settings);
        let evaluate =
            |subjects: &[&Subject]| render_aggregate(config, pair, subjects, &lookup, environment);
        let whole = evaluate(&Vec::from_iter(
            aggregate.members().map(|(_, member)| member.latest()),
        ));
        let is_refused = aggregate.members().any(|(_, member)| member.is_refused());
        if whole.fault_of_subjects().is_none() && !is_refused {
            return whole;
        }
        let render = |subjects: &[&Subject]| {
            let part = evaluate(subjects);
            match part.fault_of_subjects() {
                _ if part.trouble.is_waiting => PartialRender::Pending,
                Some(problem) => PartialRender::Fails(problem.clone()),
                None => PartialRender::Passes,
            }
        };
        match find_remedy(aggregate, render) {
            Remedy::Pending => Evaluation::awaited(),
            Remedy::Wait(faults) => Evaluation {
                faults,
                ..whole.without_disputed()
            },
            Remedy::Render(subjects, faults) => Evaluation {
                faults,
                ..evaluate(&subjects)
            },
        }
    })
}

/// What the templates with `scope: Config` would give if these were all subjects.
pub fn evaluate_aggregate_of(
    config: &Config,
    subjects: &[&Subject],
    settings: &Settings,
    environment: &dyn Environment,
) -> Evaluation {
    let pair = &Pair::aggregate(&config.id);
    let lookup = LookupFor::new(environment, pair, settings);
    guarded(|| render_aggregate(config, pair, subjects, &lookup, environment))
}

fn render_aggregate(
    config: &Config,
    pair: &Pair,
    subjects: &[&Subject],
    lookup: &LookupFor,
    environment: &dyn Environment,
) -> Evaluation {
    let mut evaluation = Evaluation::default();
    let render = |lookup: &LookupFor| {
        config
            .renderer
            .render_aggregate(subjects, lookup, environment)
    };
    evaluation.render(render, lookup, config, pair, environment);
    note_self_lookups(&mut evaluation, lookup);
    (evaluation.lack, evaluation.absent) = (lookup.lack(), lookup.absent());
    evaluation
}

/// A fault in a template engine is this pair's failure, and no other's.
fn guarded(work: impl FnOnce() -> Evaluation) -> Evaluation {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Evaluation {
        trouble: Trouble::total(Some(Problem::engine_fault(Reason::RenderFailed))),
        ..Evaluation::default()
    })
}

fn match_and_render(
    config: &Config,
    pair: &Pair,
    subjects: &Subjects,
    settings: &Settings,
    environment: &dyn Environment,
    now: Time,
) -> Evaluation {
    let mut evaluation = Evaluation::default();
    if pair.is_whole() {
        return evaluation;
    }
    let identity = subjects.identity(&config.subjects, &pair.subject);
    let lookup = LookupFor::new(environment, pair, settings).for_subject(&identity);
    let mut render = |subject: &Subject| {
        let render = |lookup: &LookupFor| config.renderer.render(subject, lookup, environment);
        evaluation.render(render, &lookup, config, pair, environment);
        evaluation.note_descent(config, pair, &identity, subjects);
        note_self_lookups(&mut evaluation, &lookup);
    };
    let known = subjects.get(&config.subjects, &pair.subject);
    match select(config, pair, subjects, settings, &lookup, now) {
        SubjectMatch::Selected(subject) => render(&subject),
        SubjectMatch::Controlled(subject) => {
            render(&subject);
            evaluation.keep_only_policies(config);
        }
        SubjectMatch::Undecided(diagnostic) => {
            evaluation
                .trouble
                .note(None, &diagnostic, Reason::MatchFailed);
        }
        SubjectMatch::OutOfScope => evaluation.is_out_of_scope = true,
        SubjectMatch::Abridged => return Evaluation::awaited(),
        other => {
            evaluation.skip = known.and_then(|it| Skip::of(&other, config, &it.subject, &lookup));
        }
    }
    if let Some(known) =
        known.filter(|known| known.subject.terminating && config.bundle_namespace().is_none())
    {
        evaluation.wind_down(config, &known.subject, subjects);
    }
    (evaluation.lack, evaluation.absent) = (lookup.lack(), lookup.absent());
    let Trouble {
        problems,
        is_callers,
        ..
    } = &mut evaluation.trouble;
    let are_refusals = problems
        .iter()
        .all(|(_, it)| it.reason == Reason::Forbidden);
    *is_callers = settings.keyring.is_credulous() && !problems.is_empty() && are_refusals;
    evaluation
}

impl Evaluation {
    /// Of a subject that the config's account may not see.
    pub fn hidden() -> Self {
        Self {
            is_hidden: true,
            ..Self::default()
        }
    }

    /// Of a config as a whole, whose account may not see every subject.
    pub fn limited(problem: Problem) -> Self {
        let mut evaluation = Self {
            warnings: vec![problem.message.clone()],
            ..Self::default()
        };
        evaluation.trouble.problems.push((None, problem));
        evaluation
    }

    /// Nothing can be told before an answer has come, or an aggregate's subjects are all known.
    pub fn awaited() -> Self {
        let trouble = Trouble::total(None);
        Self {
            trouble,
            ..Self::default()
        }
    }

    /// Of an aggregate that may hold this subject.
    pub fn undecided_on(subject: &str) -> Self {
        let message = format!(
            "the templates with scope: Config wait until it is known whether {subject} is selected"
        );

        Self {
            trouble: Trouble::total(Some(Problem::new(Reason::MatchFailed, message))),
            ..Self::default()
        }
    }

    /// Of an aggregate: a template's failure, or an object that is rendered in two ways. A subject may cause either.
    fn fault_of_subjects(&self) -> Option<&Problem> {
        let mut problems = self.trouble.problems.iter();
        let found = problems.find(|(key, it)| key.is_none() || it.reason == Reason::Conflict);
        found.map(|(_, problem)| problem)
    }

    /// An object that is rendered in two ways stays as it is, since either may be a stranger's.
    fn without_disputed(mut self) -> Self {
        let problems = self.trouble.problems.iter();
        let disputed = problems.filter(|(_, it)| it.reason == Reason::Conflict);
        let disputed = BTreeSet::from_iter(disputed.filter_map(|(key, _)| key.clone()));
        for (_, source) in self
            .objects
            .extract_if(.., |(it, _)| disputed.contains(&it.key))
        {
            self.trouble.leave_open(source);
        }
        self
    }

    /// An exception is not given where its end could not be stored, as a failing subject would then keep it.
    fn refuse_irreversible(&mut self) {
        let is_too_large = |(desired, _): &mut (DesiredObject, Source)| {
            desired
                .after_exceptions
                .as_ref()
                .is_some_and(|it| it.len() > MAX_REVERSION_BYTES)
        };
        for (desired, source) in self.objects.extract_if(.., is_too_large) {
            let limit = MAX_REVERSION_BYTES >> 10;
            let message = format!(
                "an entry of valuesFor with `until` may only change objects of up to {limit} KiB"
            );
            let problem = Problem::new(Reason::RenderFailed, message);
            self.trouble.problems.push((Some(desired.key), problem));
            self.trouble.leave_open(source);
        }
    }

    pub fn membership(&self) -> Membership {
        match (self.is_selected, self.trouble.is_waiting) {
            _ if self.is_hidden => Membership::Hidden,
            _ if self.is_controlled => Membership::Unselected,
            (true, _) => Membership::Selected,
            (_, true) => Membership::Awaited,
            _ if self.trouble.is_incomplete() => Membership::Undecided,
            _ if self.is_out_of_scope => Membership::OutOfScope,
            _ => Membership::Unselected,
        }
    }

    fn render(
        &mut self,
        render: impl Fn(&LookupFor) -> Rendering,
        lookup: &LookupFor,
        config: &Config,
        pair: &Pair,
        environment: &dyn Environment,
    ) {
        let (rendering, defaults) = lookup.render(render);
        self.take_in(rendering, config, pair, environment);
        for (desired, _) in &mut self.objects {
            if defaults.contains(&desired.key) {
                desired.leave_to_others();
            }
        }
    }

    fn take_in(
        &mut self,
        rendering: Rendering,
        config: &Config,
        pair: &Pair,
        environment: &dyn Environment,
    ) {
        self.is_selected = true;
        self.warnings = rendering.warnings;
        for (source, diagnostic) in &rendering.errors {
            // Objects that name no namespace have nowhere to go without the target.
            let part = Some(*source).filter(|source| *source != Source::TargetNamespace);
            self.trouble.note(part, diagnostic, Reason::RenderFailed);
        }
        for unplaced in &rendering.unplaced {
            self.trouble.note_unplaced(unplaced, pair, environment);
        }
        let mut positions: BTreeMap<ObjectKey, usize> = BTreeMap::new();
        for rendered in rendering.objects {
            let source = rendered.source;
            let desired =
                DesiredObject::new(&config.spec, &config.excluded, pair, rendered, |key| {
                    config.is_subject(key, pair)
                });
            let key = desired.key.clone();
            let Some(&position) = positions.get(&key) else {
                positions.insert(key, self.objects.len());
                self.objects.push((desired, source));
                continue;
            };
            let (first, first_source) = &mut self.objects[position];
            if *first_source == Source::TargetNamespace {
                *first_source = source;
            }
            if let Err(path) = first.absorb(desired) {
                let message =
                    format!("the config renders this object twice, with two values for {path}");
                self.trouble
                    .problems
                    .push((Some(key), Problem::new(Reason::Conflict, message)));
            }
        }
        self.objects
            .sort_by_key(|(desired, _)| desired.key.kind.rank());
    }

    /// Anything else might bring about another subject, without end.
    fn keep_only_policies(&mut self, config: &Config) {
        self.is_controlled = true;
        self.objects
            .retain(|(desired, _)| config.is_policy_for_subjects(&desired.key.kind));
        self.warnings.push(
            "subjects whose controller descends from this config get only its policies".into(),
        );
    }

    /// A terminating subject keeps what it has, for as long as a finalizer keeps it.
    fn wind_down(&mut self, config: &Config, subject: &Subject, subjects: &Subjects) {
        let is_open = |name: &str| subjects.namespace(name).is_some_and(|it| !it.terminating);
        self.objects.retain(|(desired, _)| {
            !desired.is_subject && desired.key.home().is_none_or(|name| is_open(name))
        });
        for (desired, _) in &mut self.objects {
            // What goes with the subject is not made again, or its deletion would never end.
            let kind = &desired.key.kind;
            let is_needed = config.is_policy_for_subjects(kind) || kind.is_binding();
            if !is_needed || owner_references(&desired.body).next().is_some() {
                desired.forbid_creation();
            }
        }
        // What its templates look up there is being deleted too.
        if subject.home().is_some_and(|name| !is_open(name)) {
            self.trouble.problems.clear();
            self.trouble.failed_templates.clear();
        }
    }

    /// Tells the objects whom they are for, and those that may become subjects whom they descend from.
    fn note_descent(
        &mut self,
        config: &Config,
        pair: &Pair,
        identity: &SubjectIdentity,
        subjects: &Subjects,
    ) {
        let known = subjects.get(&config.subjects, &pair.subject);
        let lineage = || {
            known
                .iter()
                .flat_map(|known| &known.lineage)
                .chain([&pair.config])
        };
        // A ResourceConfig may select any kind.
        let is_any_selectable = lineage().any(|id| id.kind() == ConfigKind::Resource);
        for (desired, _) in &mut self.objects {
            desired.subject = identity.clone();
            if !desired.is_subject && (is_any_selectable || is_selectable(&desired.key.kind)) {
                desired.lineage = lineage().cloned().collect();
            }
        }
    }

    /// The terms of each object's claim.
    pub(super) fn terms(&self, config: &Config, pair: &Pair) -> Vec<Terms> {
        let may_hide_namespace = self
            .trouble
            .unserved
            .iter()
            .any(|key| key.kind.is_namespace())
            || (self.trouble.is_incomplete() && config.outline.may_render_kind(&Kind::namespace()));
        let objects = self.objects.iter().map(|(desired, _)| desired);
        let namespaces = objects.filter(|desired| desired.key.kind.is_namespace());
        let namespaces =
            BTreeMap::from_iter(namespaces.map(|desired| (&desired.key.name, desired)));
        let terms = |(desired, source): &(DesiredObject, Source)| {
            if let Some(terms) = self.foreseen.get(&desired.key) {
                return *terms;
            }
            let home = desired.key.home().and_then(|name| namespaces.get(name));
            let is_away = desired
                .key
                .home()
                .is_some_and(|name| Some(name.as_str()) != pair.namespace());
            let is_doubtful = may_hide_namespace && home.is_none() && is_away;
            Terms {
                likeness: likeness(config, desired),
                template: Terms::template_of(*source),
                once: is_made_only_once(config, desired, *source).then_some(desired.digest),
                entitlement: home.unwrap_or(&desired).entitlement,
                renders_home: home.is_some(),
                is_put_back: false,
                standing: if is_doubtful {
                    ClaimState::Doubtful
                } else {
                    ClaimState::Rendered
                },
            }
        };
        self.objects.iter().map(terms).collect()
    }
}

fn is_made_only_once(config: &Config, desired: &DesiredObject, source: Source) -> bool {
    let Source::Template(index) = source else {
        return false;
    };
    let stated = config.spec.templates[index].enforcement;
    stated.map_or(desired.key.kind == Kind::job(), |stated| {
        stated == Enforcement::Once
    })
}

fn is_selectable(kind: &Kind) -> bool {
    let of_openshift = || [ConfigKind::Group, ConfigKind::User].map(Kind::of_subjects);
    kind.is_namespace()
        || (kind.group() == "user.openshift.io" && of_openshift().contains(&Some(kind.clone())))
}

/// Covers all that the planner reads of a desired object, so that a change to any of it reaches the object.
fn likeness(config: &Config, desired: &DesiredObject) -> Likeness {
    let owner = config.spec.owner_references.then_some(&config.uid);
    BuildHasherDefault::<DefaultHasher>::default()
        .hash_one((desired.terms(), owner, &desired.after_exceptions))
        .to_ne_bytes()
}

fn note_self_lookups(evaluation: &mut Evaluation, lookup: &LookupFor) {
    for (desired, _) in &mut evaluation.objects {
        desired.self_lookup = lookup.of_itself(&desired.key);
    }
}
