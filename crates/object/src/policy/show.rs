//! May an object's values be shown? Status, Events, logs and every command ask here.

use serde_json::Value;

use crate::desired_object::DesiredObject;
use crate::marks::{Mark, mark_annotations};
use crate::names::ObjectKey;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Showable {
    /// The values that the object has now.
    pub old: bool,
    /// Those that it is to have.
    pub new: bool,
}

impl Showable {
    /// The server's messages quote both.
    pub fn all(self) -> bool {
        self.old && self.new
    }
}

/// `marks` are those that the object has before it is written. One of format 1 counts as secret.
pub fn may_show<'a>(
    key: &ObjectKey,
    desired_objects: &[DesiredObject],
    marks: impl IntoIterator<Item = &'a Mark>,
) -> Showable {
    let new = !key.kind.is_secret() && desired_objects.iter().all(|desired| !desired.secret);
    let old = new && marks.into_iter().all(|mark| !mark.secret);
    Showable { old, new }
}

/// Whether any mark says that the object holds a value from a Secret. Hiding is safe, so it need not verify.
pub fn holds_secret(object: &Value) -> bool {
    let texts = mark_annotations(object);
    let mut marks = texts.filter_map(|(_, text)| serde_json::from_str::<Mark>(text).ok());
    marks.any(|mark| mark.secret)
}
