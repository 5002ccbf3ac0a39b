//! Objects as trees of fields.

mod change;
pub mod excluded;
mod fieldset;
mod json;
mod normalise;

pub use change::{FieldChange, content, without_name};
pub use fieldset::{FieldSet, Steps, describe, field, value_at, value_at_mut};
pub use json::{
    concede, difference, dispute, has_name, has_spec, into_spec, is_spec, map_at, merge,
    owner_references, spec_of,
};
pub use normalise::{encoded, fold_string_data, normalise, take_nulls};
