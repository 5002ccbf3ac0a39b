//! The limits that both engines share. Each is far above real use.

use std::time::Duration;

use nsconfig_gotemplate::Limits;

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
/// For one config.
pub(crate) const MAX_TEMPLATES: usize = 500;
/// For one template and one subject.
pub(crate) const MAX_LOOKUPS: usize = 10_000;
/// For one config and one subject.
pub(crate) const MAX_OBJECTS: usize = 1_000;
/// The memory that one config's objects for one subject may take.
pub(crate) const MAX_OBJECT_BYTES: usize = 64 << 20;
/// For one config and one subject, so that hundreds of templates cannot each use up their own limits.
pub(crate) const MAX_TIME: Duration = Duration::from_secs(2);
/// No template counts for more, so that a pause of the whole process fails no render.
pub(crate) const MAX_TIME_COUNTED: Duration = Duration::from_millis(200);
