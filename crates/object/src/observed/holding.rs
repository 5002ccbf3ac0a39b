//! One pair's part of a live object.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::digest::Digest;
use crate::fields::{FieldSet, excluded, field, has_name, owner_references};
use crate::marks::{Believed, MANAGED_LABEL, Mark, Metadata, Seal};
use crate::names::{Kind, ObjectKey, Pair};
use crate::values::canonical;

/// A mark, and what its manager holds apart from the mark itself.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Holding {
    pub mark: Mark,
    pub fields: Arc<FieldSet>,
    /// Of the values in `fields` that are enforced, in their canonical spelling.
    pub values: Digest,
    /// The annotation, the label and any owner reference are there, as we wrote them.
    pub intact: bool,
    /// Every name that the mark requires is there.
    pub complete: bool,
    /// The server has shown that an apply would change nothing, whatever the spelling.
    pub confirmed: bool,
}

impl Holding {
    pub fn has_values_of(&self, kind: &Kind, body: &Value) -> bool {
        self.values == Digest::of(&canonical(kind, body.clone()))
    }

    pub(super) fn read(
        key: &ObjectKey,
        object: &Value,
        fields: FieldSet,
        believed: Believed,
    ) -> Self {
        let Believed { mark, is_signed } = believed;
        let details = mark.details();

        let mut values = project(&fields, object);
        for path in details
            .excluded
            .iter()
            .chain([excluded::replicas(), excluded::status()])
        {
            excluded::remove(&mut values, path.segments());
        }
        let is_config = |owner: &Value| {
            details
                .config_uid
                .as_ref()
                .is_some_and(|uid| owner["uid"] == **uid)
        };
        if let Some(Value::Array(owners)) = values.pointer_mut("/metadata/ownerReferences") {
            owners.retain(|owner| !is_config(owner));
        }
        let mut required = details.required.iter();
        Self {
            fields: Arc::new(fields),
            values: Digest::of(&canonical(&key.kind, values)),
            intact: is_signed
                && object["metadata"]["labels"][MANAGED_LABEL] == "true"
                && (details.config_uid.is_none() || owner_references(object).any(is_config)),
            complete: required
                .all(|(list, names)| names.iter().all(|name| has_name(&object[list], name))),
            confirmed: false,
            mark,
        }
    }
}

/// All that the pair's manager has applied, apart from its mark.
pub fn applied_fields(key: &ObjectKey, metadata: &Metadata, pair: &Pair) -> FieldSet {
    applied_under(&Seal::all(key, pair), metadata)
}

pub fn applied_under(seals: &[Seal], metadata: &Metadata) -> FieldSet {
    let mut fields =
        metadata.fields_of(|entry| entry.is_apply() && seals.iter().any(|seal| seal.names(entry)));
    for seal in seals {
        fields.remove(&["metadata", "annotations", &seal.annotation].map(field));
    }
    fields.remove(&["metadata", "labels", MANAGED_LABEL].map(field));
    fields
}

/// The values in `fields`. An empty set has none, though below the top it stands for a whole value.
pub fn project(fields: &FieldSet, object: &Value) -> Value {
    if fields.is_empty() {
        Map::new().into()
    } else {
        fields.project(object)
    }
}
