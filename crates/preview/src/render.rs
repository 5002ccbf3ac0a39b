//! What the operator would make of some files.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use nsconfig_api::Subject;
use nsconfig_core::config::Config;
use nsconfig_core::desired::{LookupFor, SubjectMatch, select};
use nsconfig_core::router::problems;
use nsconfig_object::{
    ConfigId, GENERATED_PLACEHOLDER, Name, ObjectKey, Pair, Problem, Reason, content,
};
use nsconfig_renderer::{Diagnostic, Document, Rendered, Rendering, Source};
use serde_json::Value;

use crate::focus::Focus;
use crate::preview::Preview;
use crate::snapshot::{Intent, NAME_LABEL, Snapshot, with_name_label};
use crate::unplanned::Unplanned;
use crate::{Error, Given, Inspection, runtime};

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

/// After this many attempts to plan for only some of the configs, all are planned for.
const MAX_PARTIAL_PLANS: usize = 2;

/// The given configs must compile. Findings come in their order, bundles first.
pub fn render(inspection: &Inspection, given: Given) -> Result<Vec<Finding>, Error> {
    let files = Files::new(given);
    runtime()?.block_on(async {
        let snapshot = files.open(inspection, &[]).await?;
        let ids = files.configs.iter().map(|(id, _)| id);
        let mut configs = Vec::from_iter(ids.filter_map(|id| snapshot.runnable(id).ok()).cloned());
        configs.sort_by_key(|config| config.bundle_namespace().is_none());
        if snapshot.overlay.has_cluster() {
            let snapshot = files.plan(snapshot).await?;
            return Ok(Reporter::new(&snapshot, &mut Unplanned::default()).run(&configs));
        }
        let mut unplanned = Unplanned::new(&configs);
        let (mut snapshot, mut plans) = (snapshot, 0);
        loop {
            let findings = Reporter::new(&snapshot, &mut unplanned).run(&configs);
            if !unplanned.remove_entangled(&snapshot) {
                return Ok(findings);
            }
            // The order of turns settles disputes, so each plan starts from the files.
            drop((findings, snapshot));
            if plans == MAX_PARTIAL_PLANS {
                unplanned = Unplanned::default();
            }
            plans += 1;
            let opened = files.open(inspection, unplanned.configs()).await?;
            snapshot = files.plan(opened).await?;
        }
    })
}

struct Files {
    configs: Vec<(ConfigId, Value)>,
    objects: Vec<Document>,
}

impl Files {
    fn new(given: Given) -> Self {
        let needs_label = selects_on_name_label(&given);
        let document = |object: Value| match needs_label {
            true => Document::new(&with_name_label(&ObjectKey::of(&object), object)),
            false => Document::new(&object),
        };
        Self {
            configs: given.configs,
            objects: given.objects.into_iter().map(document).collect(),
        }
    }

    /// The model learns of the subjects of the `unplanned` configs, but does not run those configs.
    async fn open<'a>(
        &self,
        inspection: &'a Inspection<'a>,
        unplanned: &[Arc<Config>],
    ) -> Result<Snapshot<'a>, Error> {
        let mut objects = Vec::from_iter(self.objects.iter().map(Document::to_value));
        let mut snapshot = Snapshot::open(inspection, Intent::Render).await?;
        snapshot.learn_kinds(&objects);
        let is_given = |id: &ConfigId| self.configs.iter().any(|(given, _)| given == id);
        snapshot.activate_stored(is_given).await?;
        for (id, object) in &self.configs {
            match unplanned.iter().find(|config| config.id == *id) {
                Some(config) => snapshot.list_inputs_of(config).await?,
                None => {
                    let applied = snapshot.as_applied(id, object.clone());
                    snapshot.activate(id, applied).await?;
                }
            }
            objects.push(object.clone());
        }
        snapshot.lay_over(objects).await;
        Ok(snapshot)
    }

    async fn plan<'a>(&self, snapshot: Snapshot<'a>) -> Result<Snapshot<'a>, Error> {
        let ids = self.configs.iter().map(|(id, _)| id.clone());
        let mut preview = Preview::new(snapshot, Focus::Configs(ids.collect()));
        preview.run().await?;
        Ok(preview.snapshot)
    }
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
    unplanned: &'a mut Unplanned,
}

/// By subject and object.
type Conflicts<'a> = HashMap<(&'a Name, &'a ObjectKey), &'a Problem>;

impl<'a> Reporter<'a> {
    fn new(snapshot: &'a Snapshot<'a>, unplanned: &'a mut Unplanned) -> Self {
        Self {
            snapshot,
            findings: Vec::new(),
            merged: HashSet::new(),
            unplanned,
        }
    }

    fn run(mut self, configs: &[Arc<Config>]) -> Vec<Finding> {
        for config in configs {
            self.config(config);
        }
        let gaps = self.snapshot.gaps.iter().cloned();
        self.findings.extend(gaps.map(Finding::Warning));
        self.findings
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
        let mut selected: Vec<Subject> = Vec::new();
        let mut mismatches = BTreeMap::new();
        let mut warnings = BTreeSet::new();
        for name in &names {
            let pair = Pair::new(config.id.clone(), name.clone());
            let lookup = LookupFor::new(overlay, &pair);
            match select(config, &pair, view.subjects, view.settings, &lookup) {
                SubjectMatch::Selected(subject) => {
                    let mut rendering = config.renderer.render(&subject, &lookup, overlay);
                    warnings.extend(rendering.warnings.drain(..));
                    self.rendering(config, &pair, rendering, &conflicts);
                    selected.push(subject.into_owned());
                }
                SubjectMatch::Undecided(diagnostic) => self.fault(config, &pair, diagnostic),
                SubjectMatch::Mismatch(why) => _ = mismatches.insert(name, why),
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
            self.rendering(config, &pair, rendering, &conflicts);
        }
        let id = &config.id;
        self.findings.extend(match mismatches.first_key_value() {
            Some((name, why)) if mismatches.len() == names.len() => Some(Finding::NoneSelected(
                id.clone(),
                config.subjects.shown_name(name).into(),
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
    }

    fn rendering(
        &mut self,
        config: &Config,
        pair: &Pair,
        mut rendering: Rendering,
        conflicts: &Conflicts,
    ) {
        for (_, diagnostic) in rendering.errors {
            self.fault(config, pair, diagnostic);
        }
        rendering.objects.append(&mut rendering.unplaced);
        rendering.objects.sort_by_key(|rendered| rendered.source);
        for rendered in rendering.objects {
            let key = ObjectKey::of(&rendered.object);
            self.unplanned.note(pair, &key);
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
    }

    /// Where configs of different priority render the object, not every field of each is written.
    fn sum_by_priority(&self, key: &ObjectKey, rendered: &Value) -> Option<Value> {
        let view = self.snapshot.router.view();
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
        let name = config.subjects.shown_name(&pair.subject);
        let subject = format!("{} {}", config.subjects.kind, name.escape_debug());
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
