//! Known failures that CI's histories meet often. The first that fits a failure counts.

use super::Expected;
use crate::laws::{
    busy, deletions, forward, order, preview, ready, repair, same_meaning, stalls, strangers,
    writes,
};

pub static COMMON: &[Expected] = &[
    // Comparing and storing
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
        what: "deleting what the operator stores changes the result",
        rules: same_meaning::RULES,
        is_it: |it| it.did_any(&["delete the key", "delete what is stored"]),
    },
    Expected {
        what: "beside a mutating webhook, a restart writes Deployments",
        rules: &[writes::QUIET],
        is_it: |it| it.did("webhook") && it.uses("deployment"),
    },
    // Authority
    Expected {
        what: "a subject that names one of its objects as its controller gets only policies",
        rules: &[
            deletions::NOT_WANTED,
            deletions::GRACE,
            ready::IN_PLACE,
            ready::HEALTHY,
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
        what: "a subject that is too deeply nested to read is not served",
        rules: &[
            stalls::ENDS,
            writes::QUIET,
            preview::RUNS,
            ready::GONE,
            ready::IN_PLACE,
            repair::REPAIRED,
            deletions::NOT_WANTED,
            same_meaning::SAME_RESULT,
            same_meaning::STILL_REPAIRED,
            same_meaning::NOTHING_GOES,
            same_meaning::NOTHING_CHANGES,
            strangers::SAME_RESULT,
        ],
        is_it: |it| {
            it.says("cannot be read")
                || it.had_subject(|subject| subject["spec"]["nested"].is_array())
        },
    },
    // Roll-outs
    Expected {
        what: "in mid roll-out, a subject goes back a revision, or diff leaves out a change",
        rules: &[forward::NEVER_BACK, preview::ALL_NAMED],
        is_it: |it| {
            it.uses("rollout")
                && (it.says(", after v") || it.previewed_unless(|it| it.is_rolled_out()))
        },
    },
    Expected {
        what: "an aggregate is written after waves in which no subject gets an object",
        rules: &[forward::NOT_EMPTY],
        is_it: |_| true,
    },
    Expected {
        what: "a workload counts as healthy that the laws do not take for proven",
        rules: &[forward::PROVEN, order::COMES_AFTER, ready::HEALTHY],
        is_it: |it| {
            it.says_any(&["while release/", "while database/"])
                || it.says("last generation") && (!it.says("deployment/") || it.uses("readyWhen"))
                || it.says("while deployment/") && it.uses("readyWhen")
        },
    },
    Expected {
        what: "a wave is released while a member of the one before lacks an object",
        rules: &[forward::PROVEN],
        is_it: |it| {
            it.did_any(&["unhealthy version", "outage"])
                || it.reported("RenderFailed")
                || it.reported("Rejected")
                || it.says_any(&[
                    "while secret/copy-",
                    "while secret/requested-",
                    "while configmap/index-",
                ]) && it.run.counts.faults > 0
        },
    },
    Expected {
        what: "an object is deleted before one that comes after it",
        rules: &[order::GOES_BEFORE],
        is_it: |_| true,
    },
    Expected {
        what: "a config that is renamed in mid roll-out does not repair the subjects of later waves",
        rules: same_meaning::RULES,
        is_it: |it| it.uses("rollout") && it.did_any(&["rename", "reorder"]),
    },
    // Loss and truth
    Expected {
        what: "after a restore, a rename or a split, what was made once is made or changed again",
        rules: &[
            same_meaning::NOTHING_AGAIN,
            same_meaning::NOTHING_CHANGES,
            same_meaning::SAME_RESULT,
        ],
        is_it: |it| it.did_any(&["restore", "rename", "split or merge"]) && (it.makes_once()),
    },
    // Previews
    Expected {
        what: "diff takes a subject's default for removed, as the store's CRDs have no schemas",
        rules: &[preview::ALL_HAPPEN, preview::ALL_NAMED],
        is_it: |it| it.says("configmap/tier-"),
    },
    // Load
    Expected {
        what: "a large fleet at rest delays or changes the result",
        rules: &[busy::SAME_RESULT, busy::IN_TIME],
        is_it: |it| it.did("crowd"),
    },
    Expected {
        what: "subjects that come and go delay or change a roll-out",
        rules: &[busy::SAME_RESULT, busy::IN_TIME],
        is_it: |it| it.did("previews come and go") && it.uses("rollout"),
    },
    Expected {
        what: "a generated key that an undone typo added stays, as no edit removes a generated value",
        rules: &[same_meaning::NOTHING_CHANGES],
        is_it: |it| it.says(".data.pasword"),
    },
    Expected {
        what: "an aggregate keeps a suspended subject that its config no longer selects, and is Ready",
        rules: &[ready::IN_PLACE],
        is_it: |it| it.says("rolebinding/members") && it.uses("suspendFor"),
    },
    Expected {
        what: "a rename delays the recreation that a higher priority asks for",
        rules: &[same_meaning::NOTHING_GOES],
        is_it: |it| it.says("database/") && it.did("rename") && it.uses("priority"),
    },
    Expected {
        what: "a Job that two configs render holds the annotations of the one that came first",
        rules: &[same_meaning::SAME_RESULT],
        is_it: |it| it.says("job/") && it.says("differs in .metadata.annotations"),
    },
    Expected {
        what: "beside a template that fails, a forced sync or a split changes what is repaired",
        rules: &[same_meaning::SAME_RESULT],
        is_it: |it| it.says("differs in") && it.uses("secret as a key"),
    },
    Expected {
        what: "a restart keeps the objects of a config that was deleted while the API server was away",
        rules: &[same_meaning::SAME_RESULT],
        is_it: |it| {
            it.says("exists with the added steps") && it.did("restart") && it.run.counts.faults > 0
        },
    },
    Expected {
        what: "what comes after a copied Secret is written while that lacks the revision",
        rules: &[order::COMES_AFTER],
        is_it: |it| it.says("while secret/requested-"),
    },
    Expected {
        what: "a restart saves the inventory",
        rules: &[writes::QUIET],
        is_it: |it| it.says("secret/inventory-"),
    },
    Expected {
        what: "a restore beside a running operator asks for an approval again, or keeps a deleted config's objects",
        rules: &[same_meaning::NO_APPROVAL, same_meaning::SAME_RESULT],
        is_it: |it| {
            it.did("restore") && it.says_any(&["waits for approval", "exists with the added steps"])
        },
    },
];
