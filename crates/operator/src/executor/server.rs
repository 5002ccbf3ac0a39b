//! What the step loop needs of whatever holds the object.

use nsconfig_plan::{Pair, Step};
use serde_json::Value;

use crate::cluster::ApiError;

/// Holds one object. Wherever that is returned, None means that it does not exist.
pub trait Server {
    async fn read(&mut self) -> Result<Option<Value>, ApiError>;

    async fn write(&mut self, step: &Step) -> Result<Option<Value>, ApiError>;

    /// A dry run of a creation, with the rights of `pair`.
    async fn try_create(&mut self, pair: &Pair, object: &Value) -> Result<(), ApiError>;
}
