//! Which objects a list or a watch covers, and how much of each.

use nsconfig_plan::{Name, Resource};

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
