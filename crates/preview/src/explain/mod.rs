//! Why a subject has what it has.

mod asked;
mod state;

use std::collections::BTreeSet;

use asked::Asked;
use nsconfig_api::{ConfigKind, Exception};
use nsconfig_core::config::has_run_out;
use nsconfig_core::desired::{LookupFor, SubjectMatch, select};
use nsconfig_core::router::problems;
use nsconfig_object::{ConfigId, FieldChange, Kind, MANAGED_LABEL, Name, ObjectKey, Pair, Time};
use serde::Serialize;
use serde_json::json;
pub use state::State;
use state::{ObjectState, Part, overrides, state_of};

use crate::changes::Member;
use crate::diff::Edits;
use crate::dry_run::Coverage;
use crate::focus::Focus;
use crate::preview::Preview;
use crate::search::Search;
use crate::snapshot::{Intent, Snapshot};
use crate::stages::Staging;
use crate::waves::divide_changes;
use crate::{Error, Inspection, runtime};

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub kind: Name,
    pub subject: Name,
    /// The same, where the subject is a Namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Name>,
    pub exists: bool,
    pub configs: Vec<Decision>,
    pub objects: Vec<ObjectState>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Decision {
    pub config: ConfigId,
    /// For a ResourceConfig, its subject in the namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Name>,
    /// None where that cannot be told, so that its objects stay as they are.
    pub selected: Option<bool>,
    pub why: String,
    /// Of its templates, for this namespace.
    pub failures: Vec<String>,
    /// Its entries in `valuesFor`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<ExceptionNote>,
}

#[derive(Debug, Serialize)]
pub struct ExceptionNote {
    /// The paths of the values that it sets. A value may be meant for a Secret, so none is shown.
    pub paths: Vec<String>,
    pub until: Option<String>,
    pub expired: bool,
    /// The subject has no revision to apply it to until its wave.
    pub waiting: bool,
}

/// `subject` is a namespace's name, `KIND/NAME` or `KIND/NAMESPACE/NAME`.
pub fn explain(inspection: &Inspection, subject: &str) -> Result<Explanation, Error> {
    runtime()?.block_on(async {
        let mut snapshot = Snapshot::open(inspection, Intent::Foresee).await?;
        let mut staging = None;
        match Staging::is_needed(&snapshot, &Edits::new()) {
            true => staging = Some(Staging::begin(&mut snapshot).await?),
            false => snapshot.activate_stored(|_| false).await?,
        }
        let Asked {
            kind,
            name,
            exists,
            focus,
            pairs,
        } = asked::find(&snapshot, subject)?;
        let namespace = matches!(focus, Focus::Namespace(_)).then(|| name.clone());
        let mut preview = Preview::new(snapshot, focus);
        preview.prepare().await?;
        search_other_kinds(&mut preview, namespace.as_ref()).await?;
        let parts = parts(&preview);
        if !exists && parts.is_empty() {
            return Err(Error::Absent(format!("{} {name}", kind.to_lowercase())));
        }
        let decide = |pair| decide(&preview.snapshot, pair, namespace.is_some());
        let configs = pairs.into_iter().map(decide).collect();
        preview.run().await?;
        // What only a later revision does wrong is not this subject's failure yet.
        let mut failures = preview.failures(preview.snapshot.configs.keys().cloned());
        let mut warnings = Vec::new();
        if let Some(staging) = staging {
            (_, warnings) = staging.run(&mut preview).await?;
        }
        let mut tried = preview.try_changes(Coverage::All).await;
        let is_due = |key: &ObjectKey| preview.planned[key].stages[0].wave.is_none();
        tried
            .refused
            .retain(|failure| failure.key.as_ref().is_none_or(is_due));
        divide_changes(&preview, &mut tried);
        let snapshot = &preview.snapshot;
        failures.append(&mut tried.refused);
        let mut objects: Vec<ObjectState> = (parts.iter())
            .map(|part| state_of(snapshot, part, &tried.changes, &failures))
            .collect();
        // An object of a kind that is not served has no entry.
        let unplaced = failures.iter().filter(|failure| {
            preview.focus.has(&failure.pair, failure.key.as_ref())
                && (failure.key.as_ref()).is_some_and(|key| parts.iter().all(|p| p.key != *key))
        });
        objects.extend(unplaced.map(|failure| ObjectState {
            object: Member::new(
                preview.snapshot.router.view(),
                &failure.pair,
                failure.key.as_ref(),
            ),
            config: failure.pair.config.clone(),
            state: State::Failed,
            detail: format!("{}: {}", failure.problem.reason, failure.problem),
            overrides: Vec::new(),
        }));
        Ok(Explanation {
            kind,
            subject: name,
            namespace,
            exists,
            configs,
            objects,
            warnings: snapshot
                .gaps
                .iter()
                .chain(&snapshot.notes)
                .cloned()
                .chain(warnings)
                .chain(tried.warnings)
                .chain(preview.unforeseeable())
                .collect(),
        })
    })
}

/// In the namespace and wherever its objects are or, for a subject of another kind, everywhere.
async fn search_other_kinds(
    preview: &mut Preview<'_>,
    namespace: Option<&Name>,
) -> Result<(), Error> {
    let homes = parts(preview)
        .into_iter()
        .filter_map(|part| part.key.home().cloned());
    let namespaces = BTreeSet::from_iter(homes.chain(namespace.cloned()));
    let snapshot = &mut preview.snapshot;
    let known = |kind: &Kind| snapshot.resources.contains_key(kind);
    let mut search = Search {
        known: &known,
        ..Search::everywhere(MANAGED_LABEL, snapshot)
    };
    if namespace.is_some() {
        search.namespaces = namespaces.iter().map(Some).collect();
    }
    let found = search.run(snapshot).await?;
    for (kind, item) in found.items {
        snapshot.observe(&kind, item);
    }
    snapshot.resources.extend(
        found
            .resources
            .into_iter()
            .map(|(kind, resource)| (kind, Some(resource))),
    );
    snapshot.gaps.extend(found.gap);
    Ok(())
}

/// One for each object and config, however many subjects share the object.
fn parts(preview: &Preview) -> Vec<Part> {
    let (router, mut parts) = (preview.snapshot.router.view(), Vec::new());
    for key in router.objects() {
        let observed = router.observed.get(key);
        let mut configs = BTreeSet::new();
        let pairs = router.pairs_of(key);
        for pair in pairs.filter(|pair| preview.focus.has(pair, Some(key))) {
            if !configs.insert(&pair.config) {
                continue;
            }
            let mut marks = observed.into_iter().flat_map(|observed| observed.marks());
            let mark = (observed.and_then(|observed| observed.mark(pair)))
                .or_else(|| marks.find(|mark| mark.pair.config == pair.config));
            let claim = router.desired.claims().get(key, pair);
            parts.push(Part {
                key: key.clone(),
                pair: pair.clone(),
                role: mark.map(|mark| mark.role),
                is_rendered: claim.is_some(),
                overrides: overrides(&preview.snapshot, key, pair),
                is_made_once: claim.is_some_and(|claim| claim.terms.once.is_some()),
            });
        }
    }
    parts
}

fn decide(snapshot: &Snapshot, pair: Pair, is_about_namespace: bool) -> Decision {
    let (id, name) = (&pair.config, &pair.subject);
    let no = |why: &str| (Some(false), why.to_owned());
    let view = snapshot.router.view();
    let lookup = LookupFor::new(&snapshot.overlay, &pair, view.settings);
    let (selected, mut why) = match snapshot.runnable(id) {
        Err(why) => (None, format!("the config is stalled: {why}")),
        Ok(config) if view.renderable(id).is_none() && snapshot.is_refused(&config.subjects) => {
            (None, "you may not list its subjects".into())
        }
        Ok(_) if view.desired.is_hidden(&pair) => {
            no("its account may neither read it nor write in it")
        }
        Ok(config) => match (
            select(
                config,
                &pair,
                view.subjects,
                view.settings,
                &lookup,
                view.now,
            ),
            config.bundle_namespace(),
        ) {
            (SubjectMatch::Selected(_), Some(_)) => (Some(true), "it is its bundle".into()),
            (SubjectMatch::Selected(_), _) if config.spec.has_selection() => {
                (Some(true), "every clause holds".into())
            }
            (SubjectMatch::Selected(_), _) => (
                Some(true),
                format!("it selects every {}", config.subjects.kind),
            ),
            (SubjectMatch::OutOfScope, _) => {
                (None, "the namespace is outside the operator's scope".into())
            }
            (SubjectMatch::Abridged, _) => (None, "it has not been read whole".into()),
            (SubjectMatch::Undecided(error), _) => (None, error.to_string()),
            (SubjectMatch::Mismatch(mismatch), _) => no(&mismatch.to_string()),
            (SubjectMatch::OtherBundle, bundle) => no(&format!(
                "it is a bundle for {}",
                bundle.unwrap_or_default()
            )),
            (SubjectMatch::Absent, _) => match &config.subjects.namespace {
                Some(only) if pair.namespace() != Some(only) => {
                    no(&format!("it selects only in {only}"))
                }
                _ => no(&format!(
                    "the {} does not exist",
                    config.subjects.kind.to_lowercase()
                )),
            },
            (SubjectMatch::Controlled(_), _) => (
                Some(true),
                "its controller descends from this config, so it gets only policies".into(),
            ),
            (SubjectMatch::Descendant, _) => no("it descends from this config"),
        },
    };
    if view.stated_suspension(&pair).is_some() {
        why.push_str("; the config is suspended for it");
    }
    let failures = problems(&snapshot.router, id)
        .filter(|(subject, key, _)| *subject == name && key.is_none() && selected == Some(true))
        .map(|(.., problem)| format!("{}: {problem}", problem.reason));
    let note = |exception: &Exception| ExceptionNote {
        paths: Vec::from_iter(
            FieldChange::between(&json!({}), &json!(exception.values))
                .into_iter()
                .map(|it| it.path),
        ),
        until: exception.until.map(|end| Time::from(end).to_string()),
        expired: has_run_out(exception, view.now),
        // Without the key, the revisions cannot be read.
        waiting: view.awaits_revision(&pair) && !view.settings.keyring.is_credulous(),
    };
    let exceptions = snapshot
        .runnable(id)
        .into_iter()
        .flat_map(|config| config.exceptions_of(name));
    Decision {
        exceptions: exceptions.map(note).collect(),
        config: id.clone(),
        subject: Some(view.shown_name(id, name).into())
            .filter(|_| is_about_namespace && id.kind() == ConfigKind::Resource),
        selected,
        why,
        failures: failures.collect(),
    }
}
