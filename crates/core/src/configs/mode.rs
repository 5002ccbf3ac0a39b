//! What a config means for the objects that carry its marks.

use std::sync::Arc;

use crate::config::{Config, Outline};

#[derive(Clone)]
pub enum Mode {
    /// It is rendered, and written for unless it is suspended.
    Active(Arc<Config>),
    /// It does not compile, or is not free to run. All that it may want stays.
    Broken(Outline),
    /// It is on its way out or was deleted only just now, and may return. All that it may want stays.
    Missing(Outline),
    /// Its deletion is confirmed, and its objects go.
    Gone(Outline),
    /// It is missing, and its objects stay until another config takes them over.
    Orphaned,
    /// It belongs to another installation.
    Foreign,
}

impl Mode {
    /// None where the config's marks are not ours to act on.
    pub fn outline(&self) -> Option<&Outline> {
        match self {
            Self::Active(config) => Some(&config.outline),
            Self::Broken(outline) | Self::Missing(outline) | Self::Gone(outline) => Some(outline),
            Self::Orphaned | Self::Foreign => None,
        }
    }

    pub fn active(&self) -> Option<&Arc<Config>> {
        match self {
            Self::Active(config) => Some(config),
            _ => None,
        }
    }

    /// Whether what it rendered last is still taken as wanted.
    pub fn keeps_claims(&self) -> bool {
        matches!(self, Self::Active(_) | Self::Broken(_) | Self::Missing(_))
    }
}
