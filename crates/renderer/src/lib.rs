//! Turns a config's templates and one subject into objects.
//!
//! An engine gives text, and says which bytes of it came from the subject or a lookup. The text
//! is read as YAML on the condition that those bytes decide nothing about its structure.

mod analysis;
mod diagnostic;
mod given;
mod go;
mod jinja;
mod limits;
mod lookup;
mod names;
mod objects;
mod output;
mod placement;
mod renderer;
mod scopes;
mod template;

pub use analysis::{Analysis, Analyzer, SUBJECT_NAME, SUBJECT_NAMESPACE, UNKNOWN, is_literal};
pub use diagnostic::Diagnostic;
pub use given::GivenObjects;
pub use lookup::{Lookup, LookupError, Query};
pub use objects::is_list;
pub use renderer::{Rendered, Renderer, Rendering, Source};
pub use scopes::{OfflineScopes, Scopes, usual_plural};
pub use template::{RenderedText, Template};
