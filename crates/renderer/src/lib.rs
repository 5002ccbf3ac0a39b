//! Turns a config's templates and one subject into objects.
//!
//! An engine gives text, and says which bytes of it came from the subject or a lookup. The text
//! is read as YAML on the condition that those bytes decide nothing about its structure.

mod analysis;
mod blame;
mod context;
mod diagnostic;
mod document;
mod given;
mod go;
mod jinja;
mod limits;
mod locate;
mod lookup;
mod names;
mod objects;
mod openshift;
mod output;
mod pass;
mod placement;
mod relocation;
mod renderer;
mod rendering;
mod scopes;
mod secret_names;
mod sieve;
mod size;
mod template;
mod time_limit;
mod widening;

pub use analysis::{Analysis, Analyzer, SUBJECT_NAME, SUBJECT_NAMESPACE, UNKNOWN, is_literal};
pub use blame::{Blame, PartialRender, blame};
pub use diagnostic::Diagnostic;
pub use document::Document;
pub use given::GivenObjects;
pub use lookup::{Lookup, LookupError, Query, look_up};
pub use objects::is_list;
pub use output::Origin;
pub use renderer::Renderer;
pub use rendering::{Origins, Rendered, Rendering, Source};
pub use scopes::{OfflineScopes, Scopes, usual_plural};
pub use sieve::Sieve;
pub use template::{Prelude, RenderedText, StatusWatch, Template};
pub use time_limit::TimeLimit;
