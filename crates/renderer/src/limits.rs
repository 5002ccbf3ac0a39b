//! The limits that both engines share. Each is far above real use.

use nsconfig_gotemplate::Limits;
use serde_json::Value;

/// For one template and one subject.
pub(crate) fn engine_limits() -> Limits {
    Limits::default()
}

/// For a template that renders from all subjects.
pub(crate) fn aggregate_limits() -> Limits {
    let usual = engine_limits();
    Limits {
        steps: usual.steps * 10,
        allocated_bytes: usual.allocated_bytes * 4,
        ..usual
    }
}

/// In Jinja, each template is compiled together with the helpers.
pub(crate) const MAX_HELPERS_BYTES: usize = 128 << 10;
/// For one config, and as many again for its match templates.
pub(crate) const MAX_TEMPLATES: usize = 500;
/// For one template and one subject.
pub(crate) const MAX_LOOKUPS: usize = 10_000;
/// For one config and one subject.
pub(crate) const MAX_OBJECTS: usize = 1_000;
/// The memory that one config's objects for one subject may take.
pub(crate) const MAX_OBJECT_BYTES: usize = 64 << 20;
/// For one template and one subject, to see that no restriction has come out empty.
pub(crate) const MAX_COMPARISONS: usize = 10_000_000;
/// For one config: all of its templates, match templates included.
pub(crate) const MAX_SOURCE_BYTES: usize = 4 << 20;
/// For one config. Compiled Jinja takes memory by its tokens.
pub(crate) const MAX_JINJA_TOKENS: usize = 300_000;
/// The memory that one config's `values` may take, with a copy for each entry of `valuesFor`.
pub(crate) const MAX_VALUES_BYTES: usize = 16 << 20;
/// The memory for the objects that one config's templates show without being rendered.
pub(crate) const MAX_ANALYSED_BYTES: usize = 32 << 20;
/// The memory for what one config's templates keep of their output from subject to subject.
pub(crate) const MAX_CACHED_BYTES: usize = 16 << 20;

/// What the smallest JSON map takes.
pub(crate) const MAP_BYTES: usize = 640;
pub(crate) const VALUE_BYTES: usize = 64;

/// Roughly the memory that a value takes.
pub(crate) fn weight(value: &Value) -> usize {
    VALUE_BYTES
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(fields) => {
                let fields = fields.iter().map(|(key, field)| key.len() + weight(field));
                MAP_BYTES + fields.sum::<usize>()
            }
            _ => 0,
        }
}
