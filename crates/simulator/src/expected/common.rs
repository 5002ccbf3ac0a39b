//! Known failures that CI's histories meet often. The first that fits a failure counts.

use super::Expected;
use crate::laws::{
    busy, conditions, deletions, forward, preview, ready, repair, same_meaning, writes,
};

pub static COMMON: &[Expected] = &[
    Expected {
        what: "drift from a stated default stays while the object's next change waits",
        rules: &[
            ready::IN_PLACE,
            repair::REPAIRED,
            same_meaning::STILL_REPAIRED,
            same_meaning::SAME_RESULT,
            preview::ALL_NAMED,
        ],
        is_it: |it| it.says("hostNetwork") || it.says("policyTypes") && it.uses("enforcement"),
    },
    Expected {
        what: "an aggregate forgets a subject that it cannot read, where the operator's store is lost",
        rules: &[same_meaning::NOTHING_CHANGES],
        is_it: |it| {
            it.says("configmap/report")
                && it.did("nest a subject's field")
                && it.did("delete what is stored")
        },
    },
    Expected {
        what: "reordering the templates of a config that has come back starts its roll-out again",
        rules: &[same_meaning::NOTHING_CHANGES],
        is_it: |it| {
            it.says("rolebinding/members") && it.did("reorder") && it.did("delete a config")
        },
    },
    Expected {
        what: "a label that flaps lets go of an object whose successor is refused",
        rules: &[same_meaning::NOTHING_GOES],
        is_it: |it| it.did("flapping label") && it.changed("targetNamespace"),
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
        what: "an aggregate changes in the last wave while a deletion of an earlier wave is in its grace period",
        rules: &[preview::SAME_WAVE],
        is_it: |it| it.says("configmap/report") && it.changed("labelSelector"),
    },
    Expected {
        what: "a deleted config with a suspended subject keeps its held objects, and a restart saves its record",
        rules: &[ready::GONE, writes::QUIET],
        is_it: |it| it.did("delete a config") && it.uses("suspendFor") && it.uses("pruneLimit"),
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
                (metadata["finalizers"].is_array() || metadata["ownerReferences"].is_array())
                    && it.says_any(&[
                        metadata["name"].as_str().unwrap_or_default(),
                        "rolebinding/members",
                    ])
            })
        },
    },
    Expected {
        what: "subjects that come and go delay or change a roll-out",
        rules: &[busy::SAME_RESULT, busy::IN_TIME],
        is_it: |it| it.did("previews come and go") && it.uses("rollout"),
    },
    Expected {
        what: "an aggregate keeps a suspended subject that its config no longer selects, and is Ready",
        rules: &[ready::IN_PLACE],
        is_it: |it| it.says("rolebinding/members") && it.uses("suspendFor"),
    },
];
