//! Known failures that CI's histories meet often. The first that fits a failure counts.

use super::Expected;
use crate::laws::{conditions, deletions, forward, ready, repair, same_meaning};

pub static COMMON: &[Expected] = &[
    Expected {
        what: "reordering the templates of a config that has come back starts its roll-out again",
        rules: &[same_meaning::NOTHING_CHANGES],
        is_it: |it| {
            it.says("rolebinding/members") && it.did("reorder") && it.did("delete a config")
        },
    },
    Expected {
        what: "what comes after a template is made while that renders nothing for a moment",
        rules: &[same_meaning::NOTHING_AGAIN],
        is_it: |it| it.did("forced sync of the source") && it.uses("after"),
    },
    Expected {
        what: "a renamed config that disputes an object with another keeps its earlier annotations",
        rules: &[same_meaning::SAME_RESULT],
        is_it: |it| {
            it.did("rename")
                && it.says("differs in .metadata.annotations")
                && it.is_about_shared_object()
        },
    },
    Expected {
        what: "a subject that names one of its objects as its controller gets only policies",
        rules: &[
            deletions::NOT_WANTED,
            deletions::GRACE,
            ready::IN_PLACE,
            ready::HEALTHY,
            conditions::SET,
            repair::REPAIRED,
            forward::PROVEN,
        ],
        is_it: |it| {
            it.had_subject(|subject| {
                let metadata = &subject["metadata"];
                metadata["ownerReferences"].is_array()
                    && it.says_any(&[
                        metadata["name"].as_str().unwrap_or_default(),
                        "rolebinding/members",
                    ])
            })
        },
    },
];
