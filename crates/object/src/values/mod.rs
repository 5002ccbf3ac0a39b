//! Comparing what a template says with what the server stores.

mod canonical;
mod defaults;
mod quantity;
mod stale;

pub use canonical::{canonical, keep_spelling};
pub use quantity::parse_quantity;
pub use stale::{remove_stale_defaults, undo_image_change};
