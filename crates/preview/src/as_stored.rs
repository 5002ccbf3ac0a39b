//! An object from a file, as an API server would store it.

use nsconfig_api::stand_in_uid;
use nsconfig_client::{Cluster, Validation, WriteOptions};
use nsconfig_object::{Digest, ObjectKey, content, fold_string_data};
use nsconfig_protocol::{Resource, Write, parse};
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

/// A server counts each change outside the metadata.
pub fn count_generation(stored: Option<&Value>, object: &mut Value) {
    let spec = |object: &Value| {
        let mut spec = content(object.clone());
        spec["metadata"] = Value::Null;
        spec
    };
    let changed = stored.filter(|stored| spec(stored) != spec(object));
    if let Some(generation) = changed.and_then(|it| it["metadata"]["generation"].as_u64()) {
        object["metadata"]["generation"] = (generation + 1).into();
    }
}

/// With the server's defaults and spellings, where the caller may dry-run it as a `resource`.
/// Also why it is invalid. Any other refusal may be the caller's alone.
pub async fn as_admitted(
    cluster: Cluster,
    resource: Option<Resource>,
    exists: bool,
    mut object: Value,
) -> (Value, Option<String>) {
    let Some(resource) = resource else {
        return (object, None);
    };
    let key = ObjectKey::of(&object);
    let mut body = object.clone();
    if let Some(metadata) = body["metadata"].as_object_mut() {
        let unsent = ["managedFields", "uid", "creationTimestamp", "generation"];
        metadata.retain(|name, _| !unsent.contains(&name.as_str()));
    }
    let write = if exists {
        Write::Replace
    } else {
        Write::Create
    };
    let options = WriteOptions::by("nsconfig")
        .validation(Validation::Ignore)
        .dry_run();
    let path = resource.path(&key.namespace, &key.name);
    match cluster
        .write(write, &path, &options, &body)
        .await
        .and_then(|it| parse::<Value>(&it))
    {
        Ok(mut reply) => {
            let mut metadata = object["metadata"].take();
            if let Some(generation) = reply["metadata"].get("generation") {
                metadata["generation"] = generation.clone();
            }
            reply["metadata"] = metadata;
            (reply, None)
        }
        Err(error) if error.invalid_fields().is_none() || error.is_immutable_field() => {
            (object, None)
        }
        Err(error) if key.kind.is_secret() => (
            object,
            Some(format!("{key}: {}", error.concealed_problem())),
        ),
        Err(error) => (object, Some(format!("{key}: {}", error.problem()))),
    }
}

/// For what only a server can choose. Each is the same in every run.
fn add_stand_ins(key: &ObjectKey, metadata: &mut Value) {
    let is_new = metadata["uid"].is_null() && metadata["generation"].is_null();
    if is_new && !key.kind.is_built_in() {
        metadata["generation"] = 1.into();
    }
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
