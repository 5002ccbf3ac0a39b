//! An entry of `spec.templates`. Doc comments here are the text of `kubectl explain`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A template, and the policies for the objects that it renders.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Template {
    /// What `after` calls this template.
    pub name: Option<String>,
    /// Renders one object, a YAML list, a v1 List, several documents, or nothing.
    pub object_template: String,
    /// Fields that are set at creation and then left to others, as .a.b, $.a.b, .a[0].b or .a['x.y/z']. Always includes .status. .spec.replicas follows the template until someone else scales.
    #[serde(default)]
    pub excluded_paths: Vec<String>,
    /// What happens to an owned object once it is no longer rendered: Delete or Retain. The default is Retain for namespaces, volumes, claims and CRDs, else Delete.
    pub deletion_policy: Option<DeletionPolicy>,
    /// What happens when the object already exists: Merge (the default) applies the fields and later withdraws them, Adopt owns it, Refuse reports a conflict.
    pub adoption_policy: Option<AdoptionPolicy>,
    /// Declared enforces the fields that the template sets. Exact also removes fields that others add outside metadata and status. Once makes the object one time for each rendered content, and does not repair it. The default is Exact for NetworkPolicy, ResourceQuota, LimitRange and the RBAC kinds, and Once for Jobs.
    pub enforcement: Option<Enforcement>,
    /// When true, the object is deleted and created again if an immutable field changes. The default is true for RoleBinding and ClusterRoleBinding. Never applies to namespaces, volumes, claims and CRDs.
    pub recreate: Option<bool>,
    /// A template over the live object that gives true once it is healthy. A missing key means not yet. Without it, kstatus decides.
    pub ready_when: Option<String>,
    /// Names of templates. This one's objects are written for a subject once theirs are healthy for it.
    #[serde(default)]
    pub after: Vec<String>,
    /// Subject (the default) renders for each selected subject. Config renders once, from all of them.
    #[serde(default)]
    pub scope: TemplateScope,
    /// When true, objectTemplate is plain YAML: braces are text.
    #[serde(default)]
    pub raw: bool,
    /// Keys of this template's Secret that get a random value when it is first made, and keep it.
    #[serde(default)]
    pub generate: BTreeMap<String, Generate>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum TemplateScope {
    #[default]
    Subject,
    Config,
}

/// A random value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Generate {
    /// The number of characters, from 1 to 4096. The default is 32.
    pub length: u32,
    /// The characters to choose from, spelt out. The default is letters and digits.
    pub charset: Option<String>,
}

impl Default for Generate {
    fn default() -> Self {
        Self {
            length: 32,
            charset: None,
        }
    }
}

impl Generate {
    /// At least two, each once.
    pub fn characters(&self) -> &str {
        const ALPHANUMERIC: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
        self.charset.as_deref().unwrap_or(ALPHANUMERIC)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    Delete,
    Retain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum AdoptionPolicy {
    Merge,
    Adopt,
    Refuse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Enforcement {
    Declared,
    Exact,
    Once,
}
