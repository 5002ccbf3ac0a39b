//! The API that users write: configs, their status, and the subjects that they select.

mod admission;
mod config;
mod crd;
mod exception;
mod json_schema;
mod kind;
mod metadata;
mod path;
mod rollout;
mod scalars;
mod selection;
mod spec;
mod status;
mod subject;
mod template;
mod validate;

pub use admission::admission_policy_spec;
pub use config::parse_spec;
pub use crd::{all_fields_schema, config_schema, crd};
pub use exception::Exception;
pub use json_schema::json_schema;
pub use kind::{ConfigKind, GROUP, VERSION};
pub use metadata::{KEY_RULE, LABEL_VALUE_RULE, NameRule, bad_entries, is_key, is_label_value};
pub use path::{FieldPath, PathError, Segment};
pub use rollout::*;
pub use scalars::WaveSize;
pub use selection::*;
pub use spec::*;
pub use status::*;
pub use subject::{Identity, Subject, TextMap, is_system_namespace, stand_in_uid};
pub use template::*;
pub use validate::{SpecError, is_account_name};
