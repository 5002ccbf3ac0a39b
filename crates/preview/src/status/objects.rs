//! Who has what: the objects that carry marks, by config and subject.

use std::collections::BTreeSet;

use nsconfig_api::Status;
use nsconfig_core::facts::View;
use nsconfig_object::{
    ConfigId, MANAGED_LABEL, Mark, Metadata, ObjectKey, Pair, RETAINED_LABEL, Role, believed_marks,
};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::changes::Member;
use crate::search::Search;
use crate::snapshot::Snapshot;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Retained {
    pub config: ConfigId,
    #[serde(flatten)]
    pub object: Member,
    /// For a namespace: the configs that still render it, or objects in it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub filled_by: BTreeSet<ConfigId>,
}

#[derive(Debug, Serialize)]
pub struct Holding {
    pub config: ConfigId,
    #[serde(flatten)]
    pub object: Member,
    pub role: Role,
    /// The one that the subject holds, where that can be read. A suspended subject's objects may be of any.
    pub revision: Option<u32>,
}

pub(super) type IsAskedFor<'a> = &'a dyn Fn(&ConfigId) -> bool;

/// Each believed mark of this installation's on the objects that have the label.
async fn marks(
    snapshot: &mut Snapshot<'_>,
    label: &'static str,
    is_asked_for: IsAskedFor<'_>,
) -> Result<Vec<(ObjectKey, Mark)>, Error> {
    let found = Search::everywhere(label, snapshot).run(snapshot).await?;
    snapshot.notes.extend(found.gap);
    let keyring = &snapshot.router.view().settings.keyring;
    let mut marks = Vec::new();
    for (kind, item) in found.items {
        let key = ObjectKey::new(kind, &item.namespace, &item.name);
        let metadata = item
            .value()
            .map(|object| Metadata::of(&object))
            .unwrap_or_default();
        for believed in believed_marks(keyring, &key, &metadata) {
            let id = &believed.mark.pair.config;
            if is_asked_for(id) && !snapshot.foreign.contains(id) {
                marks.push((key.clone(), believed.mark));
            }
        }
    }
    Ok(marks)
}

/// `is_thorough` also finds who fills a namespace, which takes a render of all configs.
pub(super) async fn retained(
    snapshot: &mut Snapshot<'_>,
    is_asked_for: IsAskedFor<'_>,
    is_thorough: bool,
) -> Result<Vec<Retained>, Error> {
    // The narrow search is quick, but misses an object whose label a tenant has removed.
    let label = if is_thorough {
        MANAGED_LABEL
    } else {
        RETAINED_LABEL
    };
    let mut marks = marks(snapshot, label, is_asked_for).await?;
    marks.retain(|(_, mark)| mark.is_retained());
    marks.dedup_by(|(key, _), (earlier, _)| key == earlier);
    if is_thorough && marks.iter().any(|(key, _)| key.kind.is_namespace()) {
        snapshot.render_stored().await?;
    }
    let view = snapshot.router.view();
    let claims = view.desired.claims();
    let retained = |(key, mark): (ObjectKey, Mark)| {
        let filled = claims
            .keys_within(&key.name)
            .chain([&key])
            .filter(|_| key.kind.is_namespace());
        Retained {
            config: mark.pair.config.clone(),
            object: Member::new(view, &mark.pair, Some(&key)),
            filled_by: filled
                .flat_map(|key| claims.configs_on(key))
                .cloned()
                .collect(),
        }
    };
    Ok(marks.into_iter().map(retained).collect())
}

/// One for each object, config and subject.
pub(super) async fn holdings(
    snapshot: &mut Snapshot<'_>,
    is_asked_for: IsAskedFor<'_>,
) -> Result<Vec<Holding>, Error> {
    let marks = marks(snapshot, MANAGED_LABEL, is_asked_for).await?;
    // Subjects that render an object alike share one mark, and only a render names the others.
    // So does only a config tell what its subjects are called.
    match marks.iter().any(|(_, mark)| mark.shared) {
        true => snapshot.render_stored().await?,
        false => snapshot.activate_stored(|_| false).await?,
    }
    let view = snapshot.router.view();
    let mut rows = BTreeSet::new();
    for (index, (key, mark)) in marks.iter().enumerate() {
        let claims = view
            .desired
            .claims()
            .on(key)
            .iter()
            .map(|claim| &claim.pair);
        let sharers = claims.filter(|pair| mark.shared && pair.config == mark.pair.config);
        rows.extend(
            sharers
                .chain([&mark.pair])
                .map(|pair| (&pair.subject, &pair.config, key, index)),
        );
    }
    let mut rows = Vec::from_iter(rows);
    rows.dedup_by_key(|(subject, config, key, _)| (*subject, *config, *key));
    let completed = |(id, config): (&ConfigId, &serde_json::Value)| {
        let rollout = Status::deserialize(&config["status"]).ok()?.rollout?;
        let number = rollout.revision.parse::<u32>().ok()?;
        rollout.waiting_for.is_none().then(|| (id.clone(), number))
    };
    let completed =
        std::collections::BTreeMap::from_iter(snapshot.configs.iter().filter_map(completed));
    let holding = |(subject, config, key, index): (&_, &ConfigId, &ObjectKey, usize)| {
        let (pair, role) = (
            Pair::new(config.clone(), Clone::clone(subject)),
            marks[index].1.role,
        );
        let revision = held_revision(view, &pair).or(completed.get(config).copied());
        Holding {
            config: config.clone(),
            object: Member::new(view, &pair, Some(key)),
            role,
            revision: revision.filter(|_| {
                !marks[index].1.is_retained() && view.stated_suspension(&pair).is_none()
            }),
        }
    };
    Ok(rows.into_iter().map(holding).collect())
}

fn held_revision(view: View, pair: &Pair) -> Option<u32> {
    view.states.get(&pair.config)?.held_by(&pair.subject)
}
