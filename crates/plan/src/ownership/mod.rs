//! The ownership policy: may nsconfig write an object, may it delete one, and may it show its values.

mod show;

pub use show::{Showable, may_show};
