//! Whether what a pair reads was last changed by nsconfig itself.

use nsconfig_object::{Kind, ObjectKey, Pair};

use super::View;
use crate::sources::LookupKey;

/// Whether any pair may read the object, as its subject or by a lookup.
pub fn may_be_read(view: View, key: &ObjectKey) -> bool {
    !view.sources.lookups.borrow().is_empty() || view.subjects.has_kind(&key.kind)
}

pub fn wrote_subject(view: View, pair: &Pair) -> bool {
    let Some(config) = view.renderable(&pair.config) else {
        return false;
    };
    let key = config.subjects.key_of(&pair.subject);
    let is_present = |written: u64| {
        let subject = view.subject(pair).map(|subject| subject.object());
        let written = written.to_string();
        subject.is_some_and(|it| it["metadata"]["resourceVersion"] == written.as_str())
    };
    // The watch may show a write before its reply has come.
    view.schedule.flight(&key).is_some()
        || view
            .desired
            .loops()
            .version_written(&key)
            .is_some_and(is_present)
}

pub fn wrote_source(view: View, pair: &Pair) -> bool {
    let loops = view.desired.loops();
    let was_written = |lookup: &LookupKey| {
        let kind = Kind::of(&lookup.resource.api_version, &lookup.kind);
        let namespace = lookup.namespace.as_deref().unwrap_or_default();
        match &lookup.name {
            Some(name) => {
                let key = ObjectKey::new(kind, namespace, name);
                loops.version_written(&key).is_some() || view.schedule.flight(&key).is_some()
            }
            None => loops
                .recently_written(&kind)
                .any(|key| namespace.is_empty() || key.namespace == namespace),
        }
    };
    view.sources.lookups.borrow().of(pair).any(was_written)
}
