//! Known failures that CI's histories meet. The first that fits a failure counts.

use super::Expected;
use crate::laws::same_meaning;

pub static KNOWN: &[Expected] = &[Expected {
    what: "reordering the templates of a config that has come back starts its roll-out again",
    rules: &[same_meaning::NOTHING_CHANGES],
    is_it: |it| it.says("rolebinding/members") && it.did("reorder") && it.did("delete a config"),
}];
