//! Objects as lists and watches deliver them.

use std::collections::BTreeMap;

use nsconfig_object::Name;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::ApiError;

/// An object that is read no further than its name and version until someone needs more.
#[derive(Clone)]
pub struct Item {
    pub namespace: Name,
    pub name: Name,
    pub resource_version: Name,
    json: Box<RawValue>,
}

#[derive(Deserialize)]
struct Envelope<T> {
    metadata: T,
}

impl Item {
    pub fn read(json: &RawValue) -> Result<Self, ApiError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Header {
            namespace: Name,
            name: Name,
            resource_version: Name,
        }
        let Header {
            namespace,
            name,
            resource_version,
        } = parse::<Envelope<Header>>(json.get().as_bytes())?.metadata;
        Ok(Self {
            namespace,
            name,
            resource_version,
            json: json.to_owned(),
        })
    }

    /// Zero where the server's versions are not numbers.
    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }

    pub fn into_json(self) -> Box<RawValue> {
        self.json
    }

    pub fn size(&self) -> usize {
        self.json.get().len()
    }

    /// What can be read of the metadata, for an object that is nested too deep to be read whole.
    pub fn metadata(&self) -> Value {
        let fields = parse::<Envelope<BTreeMap<String, &RawValue>>>(self.json.get().as_bytes());
        let fields = fields.into_iter().flat_map(|envelope| envelope.metadata);
        fields
            .filter_map(|(name, json)| Some((name, parse::<Value>(json.get().as_bytes()).ok()?)))
            .collect()
    }

    /// That, and its conditions.
    pub fn outline(&self) -> Value {
        let status = status_conditions(self.json.get().as_bytes()).unwrap_or_default();
        json!({"metadata": self.metadata(), "status": status})
    }

    pub fn value(&self) -> Result<Value, ApiError> {
        parse(self.json.get().as_bytes())
    }
}

/// Objects may be Secrets, so only their names are shown.
impl std::fmt::Debug for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}/{}@{}",
            self.namespace, self.name, self.resource_version
        )
    }
}

#[derive(Clone, Debug)]
pub enum WatchEvent {
    ListBegan,
    Put(Item),
    Removed(Item),
    /// The list is whole as of this version, and the watch is open.
    ListEnded(u64),
    /// What was shown so far may be out of date. A new list follows once that is possible.
    Failed(ApiError),
}

/// An object's status with nothing but its conditions, which can be read however deep the rest is nested.
pub fn status_conditions(json: &[u8]) -> Result<Value, ApiError> {
    #[derive(Deserialize)]
    struct Object {
        status: Option<Status>,
    }
    #[derive(Deserialize)]
    struct Status {
        conditions: Option<Value>,
    }
    let status = parse::<Object>(json)?.status;
    Ok(status.map_or(Value::Null, |it| json!({"conditions": it.conditions})))
}

/// serde's messages quote values, so only the place of a fault is told.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(json).map_err(|error| ApiError::Unreadable {
        column: error.column(),
    })
}
