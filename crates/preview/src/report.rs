//! Tells what each config gives each subject, once the operator's turns have been taken.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use nsconfig_api::Subject;
use nsconfig_core::config::Config;
use nsconfig_core::desired::{LookupFor, SubjectMatch, select};
use nsconfig_core::router::problems;
use nsconfig_object::{GENERATED_PLACEHOLDER, Name, ObjectKey, Pair, Problem, Reason, content};
use nsconfig_renderer::{Blame, Diagnostic, PartialRender, Rendered, Rendering, Source, blame};
use nsconfig_schema::Extent;
use serde_json::Value;

use crate::Error;
use crate::finding::{Fault, Finding, Idleness};
use crate::render::Occasion;
use crate::snapshot::Snapshot;
use crate::unplanned::Unplanned;

pub struct Reporter<'a> {
    snapshot: &'a Snapshot<'a>,
    occasion: &'a Occasion,
    /// Objects that were there before any turn, and are reported with all that is merged into them.
    existing: &'a HashSet<ObjectKey>,
    findings: Vec<Finding>,
    /// Objects that were reported as the sum of several parts.
    summed: HashSet<ObjectKey>,
    unplanned: &'a mut Unplanned,
    has_met_a_subject: bool,
}

/// By subject and object.
type Conflicts<'a> = HashMap<(&'a Name, &'a ObjectKey), &'a Problem>;

impl<'a> Reporter<'a> {
    pub fn new(
        snapshot: &'a Snapshot<'a>,
        unplanned: &'a mut Unplanned,
        occasion: &'a Occasion,
        existing: &'a HashSet<ObjectKey>,
    ) -> Self {
        Self {
            snapshot,
            occasion,
            existing,
            findings: Vec::new(),
            summed: HashSet::new(),
            unplanned,
            has_met_a_subject: false,
        }
    }

    pub fn run(mut self, configs: &[Arc<Config>]) -> Result<Vec<Finding>, Error> {
        for config in configs {
            self.config(config);
        }
        if let (Occasion::Subject(name), false) = (self.occasion, self.has_met_a_subject) {
            return Err(Error::NoSuchSubject(name.clone()));
        }
        let gaps = self.snapshot.gaps.iter().cloned();
        self.findings.extend(gaps.map(Finding::Warning));
        Ok(self.findings)
    }

    fn config(&mut self, config: &Config) {
        let Snapshot {
            router, overlay, ..
        } = self.snapshot;
        let view = router.view();
        let conflicts =
            problems(router, &config.id).filter(|(.., problem)| problem.reason == Reason::Conflict);
        let conflicts: Conflicts = conflicts
            .filter_map(|(subject, key, problem)| Some(((subject, key?), problem)))
            .collect();
        let names = match config.bundle_namespace() {
            Some(name) => vec![Name::new(name)],
            None => Vec::from_iter(
                view.subjects
                    .all(&config.subjects)
                    .map(|(name, _)| name.clone()),
            ),
        };
        let mut selected: Vec<(Pair, Subject)> = Vec::new();
        let mut unselected = None;
        let mut has_given = false;
        let mut warnings = BTreeSet::new();
        for name in &names {
            let pair = Pair::new(config.id.clone(), name.clone());
            self.has_met_a_subject |= self.is_asked_for(config, &pair);
            let lookup = LookupFor::new(overlay, &pair, view.settings);
            match select(
                config,
                &pair,
                view.subjects,
                view.settings,
                &lookup,
                view.now,
            ) {
                SubjectMatch::Selected(subject) => {
                    let (mut rendering, _) =
                        lookup.render(|lookup| config.renderer.render(&subject, lookup, overlay));
                    warnings.extend(rendering.warnings.drain(..));
                    has_given |= self.rendering(config, &pair, rendering, &conflicts);
                    selected.push((pair.clone(), subject.into_owned()));
                }
                SubjectMatch::Undecided(diagnostic) => {
                    has_given = true;
                    self.fault(config, &pair, diagnostic);
                }
                verdict => {
                    unselected.get_or_insert_with(|| (name, why_not(&verdict)));
                    self.not_selected(config, &pair, &verdict);
                }
            }
        }
        if config.renderer.has_aggregates() {
            has_given |= self.aggregate(config, &selected, &conflicts);
        }
        let id = &config.id;
        let idleness = match unselected {
            _ if !selected.is_empty() => Idleness::NothingRendered,
            Some((name, why)) => {
                Idleness::NoneSelected(config.subjects.shown_name(name).into(), why)
            }
            None => Idleness::NoSubjects(config.subjects.kind.clone()),
        };
        if !has_given {
            self.findings.push(Finding::Idle(id.clone(), idleness));
        }
        let warnings = warnings
            .iter()
            .map(|warning| Finding::Warning(format!("{id}: {warning}")));
        self.findings.extend(warnings);
    }

    /// The operator leaves out the subjects that make it fail, unless all do. Returns whether it holds any object or error.
    fn aggregate(
        &mut self,
        config: &Config,
        members: &[(Pair, Subject)],
        conflicts: &Conflicts,
    ) -> bool {
        let Snapshot {
            router, overlay, ..
        } = self.snapshot;
        let pair = Pair::aggregate(&config.id);
        let render = |indices: &[usize]| {
            let subjects = Vec::from_iter(indices.iter().map(|index| &members[*index].1));
            let lookup = LookupFor::new(overlay, &pair, router.view().settings);
            lookup
                .render(|lookup| config.renderer.render_aggregate(&subjects, lookup, overlay))
                .0
        };
        let try_part = |indices: &[usize]| match render(indices).errors {
            errors if errors.is_empty() => PartialRender::Passes,
            errors => PartialRender::Fails(errors),
        };
        let mut working = BTreeSet::from_iter(0..members.len());
        let render_all = |all: &BTreeSet<usize>| render(&Vec::from_iter(all.iter().copied()));
        let mut rendering = render_all(&working);
        if !rendering.errors.is_empty()
            && let Blame::Subjects(blamed) = blame(members.len(), try_part)
            && blamed.len() < members.len()
        {
            for (index, errors) in blamed {
                working.remove(&index);
                for (_, diagnostic) in errors {
                    self.fault(config, &members[index].0, diagnostic);
                }
            }
            rendering = render_all(&working);
        }
        self.rendering(config, &pair, rendering, conflicts) || working.len() < members.len()
    }

    /// Other subjects are still rendered, since their objects may meet this one's.
    fn is_asked_for(&self, config: &Config, pair: &Pair) -> bool {
        let Occasion::Subject(asked) = self.occasion else {
            return true;
        };
        let name = config.subjects.shown_name(&pair.subject);
        let is_with_kind = |(kind, rest): (&str, &str)| {
            kind.eq_ignore_ascii_case(&config.subjects.kind) && rest == name
        };
        !pair.is_aggregate() && (asked == name || asked.split_once('/').is_some_and(is_with_kind))
    }

    fn not_selected(&mut self, config: &Config, pair: &Pair, verdict: &SubjectMatch) {
        if matches!(self.occasion, Occasion::Test | Occasion::Subject(_))
            && self.is_asked_for(config, pair)
        {
            self.findings.push(Finding::NotSelected {
                config: config.id.clone(),
                subject: subject_of(config, pair).unwrap_or_default(),
                why: why_not(verdict),
            });
        }
    }

    /// Returns whether it holds any object or error.
    fn rendering(
        &mut self,
        config: &Config,
        pair: &Pair,
        mut rendering: Rendering,
        conflicts: &Conflicts,
    ) -> bool {
        rendering.objects.append(&mut rendering.unplaced);
        rendering.objects.sort_by_key(|rendered| rendered.source);
        let is_empty = rendering.objects.is_empty() && rendering.errors.is_empty();
        for (_, diagnostic) in rendering.errors {
            self.fault(config, pair, diagnostic);
        }
        for rendered in rendering.objects {
            let key = ObjectKey::of(&rendered.object);
            self.unplanned.note(pair, &key);
            if self.occasion.validates() {
                self.validate(config, pair, &rendered);
            }
            if let Some(problem) = conflicts.get(&(&pair.subject, &key)) {
                let conflict = Diagnostic::new(
                    &rendered.source.field(),
                    format!("Conflict over a {}", key.kind),
                );
                self.fault(
                    config,
                    pair,
                    conflict.with_detail(format!("Conflict: {key}: {problem}")),
                );
            } else if self.is_asked_for(config, pair) {
                self.object(config, key, rendered);
            }
        }
        !is_empty
    }

    fn validate(&mut self, config: &Config, pair: &Pair, rendered: &Rendered) {
        let kind = rendered.object["kind"].as_str().unwrap_or_default();
        for violation in self
            .snapshot
            .overlay
            .schemas
            .validate(&rendered.object, Extent::Part)
        {
            let message = format!("{kind}: {violation}");
            let fault = Fault {
                config: config.id.clone(),
                subject: subject_of(config, pair),
                diagnostic: rendered.fault_at(&config.spec, &violation.path, message),
            };
            let may_be_newer = violation.may_be_newer;
            self.findings.push(Finding::Invalid {
                fault,
                may_be_newer,
            });
        }
    }

    fn object(&mut self, config: &Config, key: ObjectKey, rendered: Rendered) {
        let sum = self
            .is_a_sum(&key)
            .then(|| self.outcome(&key, &rendered.object));
        let object = match sum.flatten() {
            Some(_) if !self.summed.insert(key) => return,
            Some(sum) => sum,
            None => with_placeholders(config, rendered),
        };
        self.findings.push(Finding::Object(object.to_string()));
    }

    /// Whether the object is reported as it ends up, and not as each template gives it.
    fn is_a_sum(&self, key: &ObjectKey) -> bool {
        let view = self.snapshot.router.view();
        let claims = view.desired.claims();
        if *self.occasion == Occasion::Test {
            return self.existing.contains(key) || claims.on(key).len() > 1;
        }
        // Where configs of different priority render the object, not every field of each is written.
        let priorities = claims
            .configs_on(key)
            .filter_map(|id| Some(view.configs.mode(id).active()?.spec.priority));
        BTreeSet::from_iter(priorities).len() > 1
    }

    fn outcome(&self, key: &ObjectKey, rendered: &Value) -> Option<Value> {
        let mut sum = content(self.snapshot.overlay.get(key)??.to_value());
        for pointer in ["apiVersion", "kind"] {
            sum[pointer] = rendered[pointer].clone();
        }
        sum["metadata"]["name"] = key.name.as_str().into();
        if !key.namespace.is_empty() {
            sum["metadata"]["namespace"] = key.namespace.as_str().into();
        }
        Some(sum)
    }

    fn fault(&mut self, config: &Config, pair: &Pair, diagnostic: Diagnostic) {
        if self.is_asked_for(config, pair) {
            self.findings.push(Finding::Fault(Fault {
                config: config.id.clone(),
                subject: subject_of(config, pair),
                diagnostic,
            }));
        }
    }
}

/// As `Namespace shop`. None for the templates with `scope: Config`.
fn subject_of(config: &Config, pair: &Pair) -> Option<String> {
    let name = config.subjects.shown_name(&pair.subject);
    (!pair.is_aggregate()).then(|| format!("{} {}", config.subjects.kind, name.escape_debug()))
}

fn why_not(verdict: &SubjectMatch) -> String {
    match verdict {
        SubjectMatch::Mismatch(why) => why.to_string(),
        SubjectMatch::Descendant | SubjectMatch::Controlled(_) => {
            "it descends from this config".to_owned()
        }
        _ => "it is outside the operator's scope".to_owned(),
    }
}

fn with_placeholders(
    config: &Config,
    Rendered {
        source, mut object, ..
    }: Rendered,
) -> Value {
    if let Source::Template(index) = source
        && object["kind"] == "Secret"
        && (object["stringData"].is_null() || object["stringData"].is_object())
    {
        for key in config.spec.templates[index].generate.keys() {
            object["stringData"][key] = GENERATED_PLACEHOLDER.into();
        }
    }
    object
}
