//! What the operator would make of some files.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use nsconfig_api::Subject;
use nsconfig_plan::{
    Config, ConfigId, GENERATED_PLACEHOLDER, LookupFor, Name, ObjectKey, Pair, Problem, Reason,
    Selection, content, problems, select,
};
use nsconfig_renderer::{Diagnostic, Rendered, Rendering, Source};
use serde_json::Value;

use super::focus::Focus;
use super::preview::Preview;
use super::snapshot::{NAME_LABEL, Purpose, Snapshot, with_name_label};
use super::{Error, Given, Inspection, runtime};

pub enum Finding {
    /// As JSON text, which is a tenth of the size.
    Object(String),
    /// A subject's match or render fails, or one of its objects would not be written.
    Fault {
        config: ConfigId,
        /// As `Namespace shop`. None for a template with `scope: Config`.
        subject: Option<String>,
        diagnostic: Diagnostic,
    },
    /// A config has no object of this kind to select from.
    NoSubjects(String),
    /// With the first subject, and why it is not selected.
    NoneSelected(ConfigId, Name, String),
    Warning(String),
}

/// The given configs must compile. Findings come in their order, bundles first.
pub fn render(inspection: &Inspection, mut given: Given) -> Result<Vec<Finding>, Error> {
    runtime()?.block_on(async {
        let mut snapshot = Snapshot::open(inspection, Purpose::Render).await?;
        snapshot.learn_kinds(&given.objects);
        let ids = Vec::from_iter(given.configs.iter().map(|(id, _)| id.clone()));
        snapshot.activate_stored(|id| ids.contains(id)).await?;
        if selects_on_name_label(&given) {
            let label = |object: Value| with_name_label(&ObjectKey::of(&object), object);
            given.objects = given.objects.into_iter().map(label).collect();
        }
        for (id, config) in given.configs {
            snapshot
                .activate(&id, snapshot.as_applied(&id, config.clone()))
                .await?;
            given.objects.push(config);
        }
        snapshot.lay_over(given.objects).await;
        if !snapshot.overlay.has_cluster()
            && let Some(findings) = Reporter::new(&snapshot, Some(HashSet::new())).run(&ids)
        {
            return Ok(findings);
        }
        let mut preview = Preview::new(snapshot, Focus::Configs(ids.iter().cloned().collect()));
        preview.run().await?;
        Ok(Reporter::new(&preview.snapshot, None)
            .run(&ids)
            .unwrap_or_default())
    })
}

/// Namespaces in files otherwise stay as they are given, so that output does not depend on the label.
fn selects_on_name_label(given: &Given) -> bool {
    let fields = ["labelSelector", "labelMatchTemplate", "matchRegex", "anyOf"];
    let mut specs = given.configs.iter().map(|(_, config)| &config["spec"]);
    specs.any(|spec| {
        fields
            .iter()
            .any(|field| spec[field].to_string().contains(NAME_LABEL))
    })
}

struct Reporter<'a> {
    snapshot: &'a Snapshot<'a>,
    findings: Vec<Finding>,
    /// Objects that were reported as the sum of several configs' fields.
    merged: HashSet<ObjectKey>,
    /// The objects so far, where the operator's turns have not been taken. Turns take most of the
    /// time, and matter only where an object meets another, a selector or a lookup.
    unplanned: Option<HashSet<ObjectKey>>,
}

/// By subject and object.
type Conflicts<'a> = HashMap<(&'a Name, &'a ObjectKey), &'a Problem>;

impl<'a> Reporter<'a> {
    fn new(snapshot: &'a Snapshot<'a>, unplanned: Option<HashSet<ObjectKey>>) -> Self {
        Self {
            snapshot,
            findings: Vec::new(),
            merged: HashSet::new(),
            unplanned,
        }
    }

    /// Here and below, None means that the turns are needed after all.
    fn run(mut self, ids: &[ConfigId]) -> Option<Vec<Finding>> {
        let snapshot = self.snapshot;
        let mut configs = Vec::from_iter(ids.iter().filter_map(|id| snapshot.runnable(id).ok()));
        configs.sort_by_key(|config| config.bundle_namespace().is_none());
        configs
            .into_iter()
            .try_for_each(|config| self.config(config))?;
        self.findings
            .extend(snapshot.gaps.iter().cloned().map(Finding::Warning));
        let mut unplanned = self.unplanned.iter().flatten();
        unplanned
            .all(|key| !snapshot.is_input(key))
            .then_some(self.findings)
    }

    fn config(&mut self, config: &Arc<Config>) -> Option<()> {
        let Snapshot { model, overlay, .. } = self.snapshot;
        let view = model.view();
        let conflicts =
            problems(model, &config.id).filter(|(.., problem)| problem.reason == Reason::Conflict);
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
        let mut selected: Vec<Subject> = Vec::new();
        let mut mismatches = BTreeMap::new();
        let mut warnings = BTreeSet::new();
        for name in &names {
            let pair = Pair {
                config: config.id.clone(),
                subject: name.clone(),
            };
            let lookup = LookupFor::new(overlay, &pair);
            match select(config, &pair, view.subjects, view.settings, &lookup) {
                Selection::Selected(subject) => {
                    let mut rendering = config.renderer.render(&subject, &lookup, overlay);
                    warnings.extend(rendering.warnings.drain(..));
                    self.rendering(config, &pair, rendering, &conflicts)?;
                    selected.push(subject.into_owned());
                }
                Selection::Undecided(diagnostic) => self.fault(config, &pair, diagnostic),
                Selection::Mismatch(why) => _ = mismatches.insert(name, why),
                _ => {}
            }
        }
        if config.renderer.has_aggregates() {
            let pair = Pair::aggregate(&config.id);
            let subjects = Vec::from_iter(&selected);
            let rendering = config.renderer.render_aggregate(
                &subjects,
                &LookupFor::new(overlay, &pair),
                overlay,
            );
            self.rendering(config, &pair, rendering, &conflicts)?;
        }
        let id = &config.id;
        self.findings.extend(match mismatches.first_key_value() {
            Some((name, why)) if mismatches.len() == names.len() => Some(Finding::NoneSelected(
                id.clone(),
                Name::clone(name),
                why.to_string(),
            )),
            _ => names
                .is_empty()
                .then(|| Finding::NoSubjects(config.subjects.kind.to_string())),
        });
        let warnings = warnings
            .iter()
            .map(|warning| Finding::Warning(format!("{id}: {warning}")));
        self.findings.extend(warnings);
        Some(())
    }

    fn rendering(
        &mut self,
        config: &Config,
        pair: &Pair,
        mut rendering: Rendering,
        conflicts: &Conflicts,
    ) -> Option<()> {
        for (_, diagnostic) in rendering.errors {
            self.fault(config, pair, diagnostic);
        }
        rendering.objects.append(&mut rendering.unplaced);
        rendering.objects.sort_by_key(|rendered| rendered.source);
        for rendered in rendering.objects {
            let key = ObjectKey::of(&rendered.object);
            if let Some(keys) = &mut self.unplanned {
                let is_at_home = pair.namespace() == Some(&key.namespace);
                (is_at_home && keys.insert(key.clone())).then_some(())?;
            }
            if let Some(problem) = conflicts.get(&(&pair.subject, &key)) {
                let field = match rendered.source {
                    Source::Template(index) => format!("spec.templates[{index}].objectTemplate"),
                    Source::TargetNamespace => "spec.targetNamespace.name".to_owned(),
                };
                self.fault(
                    config,
                    pair,
                    Diagnostic::new(&field, format!("Conflict: {key}: {problem}")),
                );
            } else if let Some(sum) = self.sum_by_priority(&key, &rendered.object) {
                if self.merged.insert(key) {
                    self.findings.push(Finding::Object(sum.to_string()));
                }
            } else {
                let object = with_placeholders(config, rendered);
                self.findings.push(Finding::Object(object.to_string()));
            }
        }
        Some(())
    }

    /// Where configs of different priority render the object, not every field of each is written.
    fn sum_by_priority(&self, key: &ObjectKey, rendered: &Value) -> Option<Value> {
        let view = self.snapshot.model.view();
        let configs = view.desired.claims().configs_on(key);
        let mut priorities =
            configs.filter_map(|id| Some(view.configs.mode(id).active()?.spec.priority));
        let first = priorities.next()?;
        priorities.find(|other| *other != first)?;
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
        let subject = format!("{} {}", config.subjects.kind, pair.subject.escape_debug());
        self.findings.push(Finding::Fault {
            config: config.id.clone(),
            subject: Some(subject).filter(|_| !pair.is_aggregate()),
            diagnostic,
        });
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
