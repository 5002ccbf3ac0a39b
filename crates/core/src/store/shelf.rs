//! Where stored documents lie.

use nsconfig_object::Name;
use nsconfig_protocol::{Detail, Path, Resource, Selection};
use serde_json::{Value, json};

/// The documents that one list finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shelf {
    /// ConfigMaps, so that someone who may read no Secret can see what is held.
    Records,
    Originals,
    /// The inventory, revisions and their roll-outs, and predecessors.
    States,
    Keys,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub shelf: Shelf,
    pub name: Name,
}

impl Shelf {
    pub const ALL: [Self; 4] = [Self::Records, Self::Originals, Self::States, Self::Keys];

    fn kind(self) -> (&'static str, &'static str) {
        match self {
            Self::Records | Self::Originals => ("ConfigMap", "configmaps"),
            Self::States | Self::Keys => ("Secret", "secrets"),
        }
    }

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Records => "nsconfig.io/record",
            Self::Originals => "nsconfig.io/originals",
            Self::States => "nsconfig.io/state",
            Self::Keys => "nsconfig.io/key",
        }
    }

    pub fn resource(self) -> Resource {
        Resource::new("v1", self.kind().1, true)
    }

    /// No namespace means all.
    pub fn selection(self, namespace: Option<&str>) -> Selection {
        Selection {
            namespace: namespace.map(Name::new),
            label: Some(self.label()),
            ..Selection::all(self.resource(), Detail::Whole)
        }
    }

    pub fn address(self, name: impl Into<Name>) -> Address {
        Address {
            shelf: self,
            name: name.into(),
        }
    }
}

impl Address {
    pub fn path(&self, namespace: &str) -> Path {
        self.shelf.resource().path(namespace, &self.name)
    }

    /// The document, with this as its `data` or `binaryData`.
    pub fn holding(&self, field: &str, content: Value) -> Value {
        let metadata = json!({"name": self.name, "labels": {self.shelf.label(): "true"}});
        json!({"apiVersion": "v1", "kind": self.shelf.kind().0, "metadata": metadata, field: content})
    }

    /// A stored document without what the server has added.
    pub fn copy_of(&self, stored: &Value) -> Value {
        let field = if stored["data"].is_null() {
            "binaryData"
        } else {
            "data"
        };
        let mut copy = self.holding(field, stored[field].clone());
        if let Some(annotations) = stored["metadata"].get("annotations") {
            copy["metadata"]["annotations"] = annotations.clone();
        }
        copy
    }
}
