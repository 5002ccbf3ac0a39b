//! What a request asks for.

use std::time::Duration;

use nsconfig_object::Name;

use crate::resource::Resource;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    Whole,
    Metadata,
    /// Metadata, and of a list only the first item: for those who want to know only what changes.
    Changes,
}

/// What to list or watch. What is None does not narrow it.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub resource: Resource,
    pub detail: Detail,
    pub namespace: Option<Name>,
    pub name: Option<Name>,
    pub label: Option<&'static str>,
}

impl Selection {
    pub fn all(resource: Resource, detail: Detail) -> Self {
        Self {
            resource,
            detail,
            namespace: None,
            name: None,
            label: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    Create,
    Replace,
    /// Always forced.
    Apply,
    MergePatch,
    JsonPatch,
    Delete,
}

pub const REQUEST_TIME_LIMIT: Duration = Duration::from_secs(35);
