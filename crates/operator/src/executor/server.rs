//! What the step loop needs of whatever holds the object.

use nsconfig_api::Generate;
use nsconfig_object::{Digest, Predecessor, Recreation, Step};
use nsconfig_protocol::ApiError;
use serde_json::Value;

/// Holds one object. Wherever that is returned, none means that it does not exist.
pub trait ObjectServer {
    async fn read(&mut self) -> Result<Option<Value>, ApiError>;

    async fn write(&mut self, step: &Step) -> Result<Option<Value>, ApiError>;

    /// Whether a dry run of the step changes `live`.
    async fn would_change(&mut self, step: &Step, live: &Value) -> Result<bool, ApiError>;

    /// Whether the successor would be accepted once the object has gone.
    async fn try_successor(&mut self, recreation: &Recreation) -> Result<(), ApiError>;

    /// What a step stored under this name.
    async fn originals(&mut self, name: Digest) -> Result<Option<Vec<u8>>, ApiError>;

    /// Stores what a successor is to take over.
    async fn keep(&mut self, predecessor: &Predecessor) -> Result<(), ApiError>;

    /// What was stored so, by this process or another.
    async fn kept(&mut self) -> Result<Option<Predecessor>, ApiError>;

    fn generate(&mut self, recipe: &Generate) -> Result<String, ApiError>;
}
