//! What is asked of an API server and what it answers, as data. It sends nothing.

mod error;
mod item;
mod refusal;
mod request;
mod resource;

pub use error::ApiError;
pub use item::{Item, WatchEvent, parse, status_conditions};
pub use refusal::immutable_change;
pub use request::{Detail, REQUEST_TIME_LIMIT, Selection, Write};
pub use resource::{Path, Resource, api_root, escape};
