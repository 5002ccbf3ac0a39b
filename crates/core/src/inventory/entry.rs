//! What the inventory holds under one name.

use nsconfig_object::{ConfigId, Digest, Few, Mark, Pair};
use serde::{Deserialize, Serialize};

use crate::config::Order;

/// What came of a `Once` object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    /// It has not been seen healthy or failed.
    #[default]
    Unknown,
    Healthy,
    Failed,
    /// Someone has asked for it to be made again. With the UID of the one that is in the way.
    Retried(Option<Digest>),
}

/// That a `Once` object was made for a subject, whether or not it is still there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Made {
    /// Who wanted it last. Another config with the same render takes it over.
    #[serde(flatten)]
    pub pair: Pair,
    /// Of the render.
    pub content: Digest,
    /// Of a subject that is a Namespace, which starts afresh when it is made again.
    pub namespace_uid: Option<Digest>,
    /// It came from a backup, and its subject has not been seen since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_restored: bool,
    #[serde(default)]
    pub fate: Fate,
}

impl Made {
    /// Whether it spares the making of `wanted`.
    pub fn covers(&self, wanted: &Self) -> bool {
        self.pair.subject == wanted.pair.subject
            && self.content == wanted.content
            && (self.is_restored || self.namespace_uid == wanted.namespace_uid)
    }
}

/// What an object that was written under an exception goes back to, should its subject fail by then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reversion {
    /// The digest in the mark that the exception wrote.
    pub from: Digest,
    /// The whole object, as JSON. `null` where only the exception gave it.
    pub to: Box<str>,
}

impl Reversion {
    pub fn is_removal(&self) -> bool {
        &*self.to == "null"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Entry {
    /// Of the object that has the marks. None once it has gone, and after a restore until it is seen.
    pub uid: Option<Digest>,
    /// [Reminders](Mark::reminder) of its marks, but for copies.
    pub marks: Few<Mark>,
    /// A mark has said that it stays, and no template has said otherwise since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_kept: bool,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub made: Box<[Made]>,
    /// Of the template that last wrote it. No render tells this once the object is to go.
    #[serde(skip_serializing_if = "Order::is_unordered")]
    pub order: Order,
    /// Boxed, since few entries have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reversion: Option<Box<Reversion>>,
}

impl Entry {
    pub fn is_empty(&self) -> bool {
        self.marks.is_empty() && self.made.is_empty()
    }

    pub fn configs(&self) -> impl Iterator<Item = &ConfigId> {
        let marking = self.marks.iter().map(|mark| &mark.pair.config);
        marking.chain(self.made.iter().map(|made| &made.pair.config))
    }

    pub fn originals(&self) -> impl Iterator<Item = Digest> {
        self.marks
            .iter()
            .filter_map(|mark| mark.details().stored_originals)
    }

    /// A restore gives everything a new UID.
    pub fn unbind(&mut self) {
        self.uid = None;
        self.made
            .iter_mut()
            .for_each(|made| made.is_restored = true);
    }
}
