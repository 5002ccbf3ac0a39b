//! May an object's values be shown? Status, Events, logs and every command ask here.

use crate::{DesiredObject, Mark, ObjectKey};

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

/// `marks` are those that the object has before it is written.
pub fn may_show<'a>(
    key: &ObjectKey,
    desired_objects: &[DesiredObject],
    marks: impl IntoIterator<Item = &'a Mark>,
) -> Showable {
    let new = !key.kind.is_secret() && desired_objects.iter().all(|desired| !desired.secret);
    let is_rendered = |mark: &Mark| {
        let mut desired_objects = desired_objects.iter();
        desired_objects.any(|desired| desired.pair == mark.pair)
    };
    let old = new && marks.into_iter().all(is_rendered);
    Showable { old, new }
}
