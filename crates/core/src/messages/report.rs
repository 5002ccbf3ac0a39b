//! What came of an object's turn.

use nsconfig_object::{Pair, Purpose};
use nsconfig_protocol::ApiError;
use serde_json::Value;

use crate::router::Outcome;

#[derive(Default)]
pub struct Report {
    pub outcome: Outcome,
    pub writes: Vec<WriteReport>,
    /// A failure that may pass by itself, and that ended the job.
    pub interruption: Option<ApiError>,
    /// The `apiVersion` and UID of the object, where it was repaired.
    pub repaired: Option<(String, String)>,
    /// The object as last read or written, where the job was asked to keep it.
    pub object: Option<Value>,
}

pub struct WriteReport {
    pub pair: Pair,
    pub purpose: Purpose,
    pub drift: Option<Drift>,
}

pub enum Drift {
    Deleted,
    /// With the field manager that did it, where one left a trace.
    Changed(Option<String>),
}
