//! Descent through other controllers: a Pod of a Job that a config made is that config's doing.

use std::collections::BTreeSet;

use nsconfig_api::{ConfigKind, Subject};
use nsconfig_object::{
    ConfigId, Keyring, Mark, Metadata, ObjectKey, believed_marks, owner_references,
};
use nsconfig_renderer::{Diagnostic, Lookup, Query, look_up};
use serde_json::Value;

use super::environment::with_marks;
use crate::config::Config;

/// A CronJob's Pod is at two, and an operator's one or two further.
const MAX_OWNERS: usize = 6;

/// The configs that an object with these marks descends from.
pub fn lineage_in(config_kind: ConfigKind, marks: &[Mark]) -> BTreeSet<ConfigId> {
    let mut lineage = BTreeSet::new();
    for mark in marks {
        lineage.extend(mark.details().lineage.iter().cloned());
        // Marks on other kinds than Namespace, Group and User name no lineage unless a ResourceConfig is in it.
        if mark.is_makers() && config_kind == ConfigKind::Resource {
            lineage.insert(mark.pair.config.clone());
        }
    }
    lineage
}

/// Whether the subject's controller, or that one's, and so on, descends from the config.
/// Tenants write owner references, so those to a quota or a binding exempt nobody.
pub fn has_controller_from(
    config: &Config,
    subject: &Subject,
    keyring: &Keyring,
    lookup: &dyn Lookup,
) -> Result<bool, Diagnostic> {
    if subject.kind != ConfigKind::Resource || !config.outline.may_render_active_kind() {
        return Ok(false);
    }
    let mut object = subject.object();
    for _ in 0..MAX_OWNERS {
        let Some((query, uid)) = controller_of(&object) else {
            break;
        };
        let Some(found) = look_up(lookup, subject, "metadata.ownerReferences", &query)? else {
            break;
        };
        object = found.to_value();
        if object["metadata"]["uid"] != uid {
            break;
        }
        let key = ObjectKey::of(&object);
        let metadata = Metadata::of(&with_marks(&found));
        let marks = believed_marks(keyring, &key, &metadata).into_iter();
        let marks = Vec::from_iter(marks.map(|believed| believed.mark));
        if lineage_in(subject.kind, &marks).contains(&config.id) {
            return Ok(!key.kind.is_passive());
        }
    }
    Ok(false)
}

fn controller_of(object: &Value) -> Option<(Query, Value)> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let owner = owner_references(object).find(|owner| owner["controller"] == true)?;
    let query = Query {
        api_version: text(&owner["apiVersion"]),
        kind: text(&owner["kind"]),
        namespace: text(&object["metadata"]["namespace"]),
        name: text(&owner["name"]),
    };
    Some((query, owner["uid"].clone()))
}
