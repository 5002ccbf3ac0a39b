//! What the operator would make of some files.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use nsconfig_core::config::Config;
use nsconfig_object::{ConfigId, ObjectKey};
use nsconfig_renderer::Document;
use nsconfig_schema::Extent;
use serde_json::Value;

use crate::finding::Finding;
use crate::focus::Focus;
use crate::preview::Preview;
use crate::report::Reporter;
use crate::snapshot::{Intent, Snapshot};
use crate::unplanned::Unplanned;
use crate::{Error, Given, Inspection, runtime};

/// What the files are rendered for, which decides what is reported.
#[derive(PartialEq)]
pub enum Occasion {
    /// The objects as their templates give them.
    Print,
    /// The same for one subject, and why configs do not select it. It is named as `NAME`, `NAMESPACE/NAME` or `KIND/NAME`.
    Subject(String),
    /// Also what breaks its schema.
    Check,
    /// The same, with all who are not selected, and with each object as it ends up after merges.
    Test,
}

impl Occasion {
    pub(crate) fn validates(&self) -> bool {
        matches!(self, Self::Check | Self::Test)
    }
}

/// After this many attempts to plan for only some of the configs, all are planned for.
const MAX_PARTIAL_PLANS: usize = 2;

/// The given configs must compile. Findings come in their order, bundles first.
pub fn render(
    inspection: &Inspection,
    given: Given,
    occasion: &Occasion,
) -> Result<Vec<Finding>, Error> {
    let files = Files::new(given);
    runtime()?.block_on(async {
        let snapshot = files.open(inspection, &[]).await?;
        let ids = files.configs.iter().map(|(id, _)| id);
        let mut configs = Vec::from_iter(ids.filter_map(|id| snapshot.runnable(id).ok()).cloned());
        configs.sort_by_key(|config| config.bundle_namespace().is_none());
        let mut findings = match occasion.validates() {
            true => files.invalid_subjects(&snapshot, &configs),
            false => Vec::new(),
        };
        let existing = match occasion {
            Occasion::Test => snapshot.overlay.keys().cloned().collect(),
            _ => HashSet::new(),
        };
        let report = |snapshot: &Snapshot, unplanned: &mut Unplanned| {
            Reporter::new(snapshot, unplanned, occasion, &existing).run(&configs)
        };
        findings.extend(
            match snapshot.overlay.has_cluster() || *occasion == Occasion::Test {
                true => report(&files.plan(snapshot).await?, &mut Unplanned::default()),
                false => {
                    files
                        .plan_as_needed(inspection, snapshot, &configs, report)
                        .await?
                }
            }?,
        );
        Ok(findings)
    })
}

struct Files {
    configs: Vec<(ConfigId, Value)>,
    objects: Vec<Document>,
}

impl Files {
    fn new(given: Given) -> Self {
        Self {
            configs: given.configs,
            objects: given
                .objects
                .into_iter()
                .map(|object| Document::new(&object))
                .collect(),
        }
    }

    fn invalid_subjects(&self, snapshot: &Snapshot, configs: &[Arc<Config>]) -> Vec<Finding> {
        let kinds = BTreeSet::from_iter(configs.iter().map(|config| config.subjects.kind()));
        let schemas = &snapshot.overlay.schemas;
        let mut findings = Vec::new();
        for mut object in self.objects.iter().map(Document::to_value) {
            let key = ObjectKey::of(&object);
            if kinds.contains(&key.kind) {
                schemas.fill_defaults(&mut object);
                let violations = schemas.validate(&object, Extent::Whole).into_iter();
                findings.extend(
                    violations.map(|violation| Finding::InvalidSubject(key.clone(), violation)),
                );
            }
        }
        findings
    }

    /// Takes the operator's turns only for the configs that `report` finds to need them.
    async fn plan_as_needed<'a, T>(
        &self,
        inspection: &'a Inspection<'a>,
        mut snapshot: Snapshot<'a>,
        configs: &[Arc<Config>],
        report: impl Fn(&Snapshot, &mut Unplanned) -> T,
    ) -> Result<T, Error> {
        let mut unplanned = Unplanned::new(configs);
        let mut plans = 0;
        loop {
            let findings = report(&snapshot, &mut unplanned);
            if !unplanned.remove_entangled(&snapshot) {
                return Ok(findings);
            }
            // The order of turns settles disputes, so each plan starts from the files.
            drop((findings, snapshot));
            if plans == MAX_PARTIAL_PLANS {
                unplanned = Unplanned::default();
            }
            plans += 1;
            let opened = self.open(inspection, unplanned.configs()).await?;
            snapshot = self.plan(opened).await?;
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
        let is_given = |id: &ConfigId| {
            self.configs
                .iter()
                .any(|(given, _)| given.is_namesake_of(id))
        };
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
        snapshot.require_subjects_of(is_given)?;
        snapshot.lay_over(objects, &Default::default()).await;
        Ok(snapshot)
    }

    async fn plan<'a>(&self, snapshot: Snapshot<'a>) -> Result<Snapshot<'a>, Error> {
        let ids = self.configs.iter().map(|(id, _)| id.clone());
        let mut preview = Preview::new(snapshot, Focus::Configs(ids.collect()));
        preview.run().await?;
        Ok(preview.snapshot)
    }
}
