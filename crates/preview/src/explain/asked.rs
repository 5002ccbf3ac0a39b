//! Which subject is meant: `NAMESPACE`, `KIND/NAME` or `KIND/NAMESPACE/NAME`.

use std::collections::BTreeSet;

use nsconfig_api::ConfigKind;
use nsconfig_core::config::SubjectType;
use nsconfig_object::{ConfigId, Name, Pair};

use crate::Error;
use crate::focus::Focus;
use crate::snapshot::Snapshot;

pub(super) struct Asked {
    pub kind: Name,
    /// As people call it.
    pub name: Name,
    pub exists: bool,
    pub focus: Focus,
    /// One for each config that could select it. For a namespace, also those of the subjects in it.
    pub pairs: Vec<Pair>,
}

pub(super) fn find(snapshot: &Snapshot, text: &str) -> Result<Asked, Error> {
    let (kind, name) = text.split_once('/').unwrap_or(("ns", text));
    if ["ns", "namespace", "namespaces"].contains(&kind.to_lowercase().as_str()) {
        return Ok(namespace(snapshot, name.into()));
    }
    snapshot.require_subjects(|of| is_called(snapshot, of, kind))?;
    let view = snapshot.router.view();
    let all = view
        .configs
        .active()
        .map(|config| (&config.id, &config.subjects));
    let (related, unrelated): (Vec<_>, Vec<_>) =
        all.partition(|(_, of)| is_called(snapshot, of, kind));
    let kinds = BTreeSet::from_iter(related.iter().map(|(_, of)| of.kind()));
    let found_kind = only(kinds.iter(), "its group, as in KIND.GROUP/NAME,")?;
    let found_kind = found_kind
        .ok_or_else(|| Error::Absent(format!("running config that selects the kind {kind}")))?;
    let known = related.iter().flat_map(|(_, of)| view.subjects.all(of));
    let known = known.filter(|(known, subject)| *known == name || *subject.name == *name);
    let known = BTreeSet::from_iter(known.map(|(known, _)| known));
    let found = only(
        known.into_iter(),
        "its namespace, as in KIND/NAMESPACE/NAME,",
    )?;
    let name = found.cloned().unwrap_or(name.into());
    // A config that does not run is shown where its spec names the kind.
    let stalled = snapshot.configs.iter().filter(|(id, config)| {
        let stated = id.kind().subject_type().map(|(_, kind)| kind);
        snapshot.runnable(id).is_err()
            && stated.or(config["spec"]["subject"]["kind"].as_str()) == Some(found_kind.name())
    });
    let ids = related
        .iter()
        .map(|(id, _)| *id)
        .chain(stalled.map(|(id, _)| id));
    Ok(Asked {
        kind: found_kind.name().into(),
        exists: found.is_some(),
        pairs: ids.map(|id| Pair::new(id.clone(), name.clone())).collect(),
        focus: Focus::Subject {
            name: name.clone(),
            unrelated: unrelated.into_iter().map(|(id, _)| id.clone()).collect(),
        },
        name,
    })
}

/// `more` is what would tell two apart.
fn only<T: ToString>(
    mut all: impl Iterator<Item = T>,
    more: &'static str,
) -> Result<Option<T>, Error> {
    match (all.next(), all.next()) {
        (Some(one), Some(other)) => Err(Error::AmbiguousSubject(
            one.to_string(),
            other.to_string(),
            more,
        )),
        (one, _) => Ok(one),
    }
}

/// As kubectl takes it: by its name or its plural, with or without its group.
fn is_called(snapshot: &Snapshot, of: &SubjectType, text: &str) -> bool {
    let (word, group) = text
        .split_once('.')
        .map_or((text, None), |(word, group)| (word, Some(group)));
    let served = snapshot.overlay.resource(&of.api_version, &of.kind);
    let plural = served.map_or(format!("{}s", of.kind).into(), |resource| resource.plural);
    [&of.kind, &plural]
        .iter()
        .any(|name| name.eq_ignore_ascii_case(word))
        && group.is_none_or(|group| group == of.kind().group())
}

fn namespace(snapshot: &Snapshot, name: Name) -> Asked {
    let pairs = snapshot
        .configs
        .keys()
        .flat_map(|id| pairs_in(snapshot, id, &name));
    Asked {
        kind: "Namespace".into(),
        exists: snapshot.router.view().subjects.namespace(&name).is_some(),
        pairs: pairs.collect(),
        focus: Focus::Namespace(name.clone()),
        name,
    }
}

/// The config's pairs whose subject is the namespace, or is in it.
fn pairs_in(snapshot: &Snapshot, id: &ConfigId, namespace: &Name) -> Vec<Pair> {
    let pair = |subject: &Name| Pair::new(id.clone(), subject.clone());
    match (id.kind(), snapshot.runnable(id)) {
        (ConfigKind::Namespace, _) => vec![pair(namespace)],
        (ConfigKind::Resource, Ok(config)) => {
            let subjects = snapshot.router.view().subjects.all(&config.subjects);
            let pairs = subjects.map(|(name, _)| pair(name));
            pairs
                .filter(|pair| pair.namespace() == Some(namespace))
                .collect()
        }
        _ => Vec::new(),
    }
}
