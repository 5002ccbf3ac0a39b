//! What a template needs from the program that runs it.

use crate::{Text, Value};

/// Aborts the execution, and comes back through [`crate::Error::host_error`].
pub type HostError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug)]
pub enum YamlError {
    /// `fromYaml` hands this to the template under the key `Error`, as Helm does.
    Syntax(String),
    /// A limit was passed, say.
    Abort(HostError),
}

/// What a lookup found. No template can change it.
pub struct Found {
    pub value: Value,
    /// Whether its strings and keys are marked.
    pub is_marked: bool,
}

pub trait Host {
    /// By apiVersion, kind, namespace and name: the object, or the list where the name is empty.
    /// `None` where it does not exist.
    fn lookup(&self, arguments: [&Text; 4]) -> Result<Option<Found>, HostError>;

    /// The first document of `text`, or null where there is none.
    fn parse_yaml(&self, text: &str) -> Result<serde_json::Value, YamlError>;
}

/// For templates that may neither look up objects nor parse YAML.
#[derive(Debug, Clone, Copy)]
pub struct NoHost;

impl Host for NoHost {
    fn lookup(&self, _: [&Text; 4]) -> Result<Option<Found>, HostError> {
        Err("lookup is not available here".into())
    }

    fn parse_yaml(&self, _: &str) -> Result<serde_json::Value, YamlError> {
        Err(YamlError::Abort("YAML cannot be parsed here".into()))
    }
}
