//! An object from a file, as an API server would store it.

use nsconfig_api::stand_in_uid;
use nsconfig_object::{Digest, ObjectKey, fold_string_data};
use nsconfig_schema::Schemas;
use serde_json::Value;

use crate::snapshot::with_name_label;

const CREATION_TIME: &str = "2000-01-01T00:00:00Z";

pub fn as_stored(key: &ObjectKey, mut object: Value, schemas: &Schemas) -> Value {
    // An Identity names its User by UID, and configs for Groups and Users may print them whole.
    if key.kind.group() != "user.openshift.io" {
        add_stand_ins(key, &mut object["metadata"]);
    }
    if key.kind.is_secret() {
        fold_string_data(&mut object);
    }
    schemas.fill_defaults(&mut object);
    with_name_label(key, object)
}

/// For what only a server can choose. Each is the same in every run.
fn add_stand_ins(key: &ObjectKey, metadata: &mut Value) {
    let halves = [0, 1].map(|half| Digest::of(&(half, key.to_string())).to_bytes());
    let [first, second] = halves.map(|half| u128::from(u64::from_be_bytes(half)));
    for (field, stand_in) in [
        ("uid", stand_in_uid(first << 64 | second)),
        ("creationTimestamp", CREATION_TIME.to_owned()),
    ] {
        if metadata[field].is_null() {
            metadata[field] = stand_in.into();
        }
    }
}
