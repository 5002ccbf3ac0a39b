//! Why a namespace has what it has.

mod state;

use std::collections::BTreeSet;

use nsconfig_api::ConfigKind;
use nsconfig_core::desired::{LookupFor, SubjectMatch, select};
use nsconfig_core::router::problems;
use nsconfig_object::{ConfigId, MANAGED_LABEL, Name, Pair};
use serde::Serialize;
pub use state::State;
use state::{ObjectState, Part, state_of};

use crate::changes::Member;
use crate::dry_run::Coverage;
use crate::focus::Focus;
use crate::preview::Preview;
use crate::search::Search;
use crate::snapshot::{Intent, Snapshot};
use crate::{Error, Inspection, runtime};

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub namespace: Name,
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
}

pub fn explain(inspection: &Inspection, namespace: &str) -> Result<Explanation, Error> {
    runtime()?.block_on(async {
        let name = Name::new(namespace);
        let mut snapshot = Snapshot::open(inspection, Intent::Foresee).await?;
        snapshot.activate_stored(|_| false).await?;
        let mut preview = Preview::new(snapshot, Focus::Namespace(name.clone()));
        preview.prepare().await?;
        search_other_kinds(&mut preview, &name).await?;
        let parts = parts(&preview);
        let snapshot = &preview.snapshot;
        let subject = snapshot.router.view().subjects.namespace(namespace);
        if subject.is_none() && parts.is_empty() {
            return Err(Error::Absent(format!("namespace {namespace}")));
        }
        let exists = subject.is_some();
        let pairs = snapshot
            .configs
            .keys()
            .flat_map(|id| pairs_in(snapshot, id, &name));
        let configs = pairs.map(|pair| decide(snapshot, pair)).collect();

        preview.run().await?;
        let mut tried = preview.try_changes(Coverage::All).await;
        let snapshot = &preview.snapshot;
        let mut failures = preview.failures(snapshot.configs.keys().cloned());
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
        }));
        Ok(Explanation {
            namespace: name,
            exists,
            configs,
            objects,
            warnings: snapshot
                .gaps
                .iter()
                .cloned()
                .chain(tried.warnings)
                .collect(),
        })
    })
}

async fn search_other_kinds(preview: &mut Preview<'_>, namespace: &Name) -> Result<(), Error> {
    let homes = parts(preview)
        .into_iter()
        .filter_map(|part| part.key.home().cloned());
    let namespaces = BTreeSet::from_iter(homes.chain([namespace.clone()]));
    let snapshot = &mut preview.snapshot;
    let search = Search {
        label: MANAGED_LABEL,
        namespaces: namespaces.iter().map(Some).collect(),
        known: &|kind| snapshot.resources.contains_key(kind),
    };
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

/// The config's pairs whose subject is the namespace, or is in it.
fn pairs_in(snapshot: &Snapshot, id: &ConfigId, namespace: &Name) -> Vec<Pair> {
    let pair = |subject: &Name| Pair::new(id.clone(), subject.clone());
    match (id.kind(), snapshot.runnable(id)) {
        (ConfigKind::Namespace, _) => vec![pair(namespace)],
        (ConfigKind::Resource, Ok(config)) => {
            let pairs = snapshot
                .router
                .view()
                .subjects
                .all(&config.subjects)
                .map(|(name, _)| pair(name));
            pairs
                .filter(|pair| pair.namespace() == Some(namespace))
                .collect()
        }
        _ => Vec::new(),
    }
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
                is_made_once: claim.is_some_and(|claim| claim.terms.once.is_some()),
            });
        }
    }
    parts
}

fn decide(snapshot: &Snapshot, pair: Pair) -> Decision {
    let (id, name) = (&pair.config, &pair.subject);
    let no = |why: &str| (Some(false), why.to_owned());
    let view = snapshot.router.view();
    let lookup = LookupFor::new(&snapshot.overlay, &pair, view.settings);
    let (selected, mut why) = match snapshot.runnable(id) {
        Err(why) => (None, format!("the config is stalled: {why}")),
        Ok(config) => match (
            select(config, &pair, view.subjects, view.settings, &lookup),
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
            (SubjectMatch::Undecided(error), _) => (None, error.to_string()),
            (SubjectMatch::Mismatch(mismatch), _) => no(&mismatch.to_string()),
            (SubjectMatch::OtherBundle, bundle) => no(&format!(
                "it is a bundle for {}",
                bundle.unwrap_or_default()
            )),
            (SubjectMatch::Absent, _) => no("the namespace does not exist"),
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
    Decision {
        config: id.clone(),
        subject: Some(view.shown_name(id, name).into())
            .filter(|_| id.kind() == ConfigKind::Resource),
        selected,
        why,
        failures: failures.collect(),
    }
}
