//! Known failures that CI's histories meet often. The first that fits a failure counts.

use super::Expected;
use crate::laws::{
    busy, custody, deletions, forward, order, preview, ready, repair, same_meaning, stalls,
    strangers, writes,
};
use crate::store::rights::TEAM;

pub static COMMON: &[Expected] = &[
    // Comparing and storing
    Expected {
        what: "drift from a stated default is not repaired",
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
        what: "a deleted key, record or state is not saved again",
        rules: same_meaning::RULES,
        is_it: |it| it.did_any(&["delete the key", "delete what is stored"]),
    },
    Expected {
        what: "a webhook that notes the time causes writes at every restart",
        rules: &[writes::QUIET],
        is_it: |it| it.did("webhook") && it.uses("deployment"),
    },
    // Authority
    Expected {
        what: "priority lends a config the rights of another",
        rules: &[strangers::SAME_RESULT],
        is_it: |it| it.config_uses(Some(TEAM), "priority") && it.says("differs in"),
    },
    Expected {
        what: "a render that its account could not write keeps or holds up another's object",
        rules: &[strangers::SAME_RESULT, strangers::IN_TIME],
        is_it: |it| it.did_any(&["a team renders the same", "a team's config is broken"]),
    },
    Expected {
        what: "a config learns of subjects and Secrets that its account may not read",
        rules: &[strangers::LEARNS_NOTHING],
        is_it: |it| it.uses("report") || it.uses("guessed secret"),
    },
    Expected {
        what: "a config's failure is an Event where its account may not write",
        rules: &[strangers::TELLS_NOBODY],
        is_it: |_| true,
    },
    Expected {
        what: "a Secret's value that is used as a key shows in diff and in marks",
        rules: &[writes::SECRETS],
        is_it: |it| {
            it.says_any(&["diff prints", "configmap/index-"])
                && it.config_uses(None, "secret as a key")
        },
    },
    Expected {
        what: "a subject that is kept by a finalizer, or names an owner, is no longer served",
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
        what: "a deeply nested subject stops its whole config",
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
    Expected {
        what: "retained data goes to a new subject of the same name",
        rules: &[custody::SAME_SUBJECT],
        is_it: |it| it.did("make a subject again"),
    },
    // Roll-outs
    Expected {
        what: "an edit, or a change of labels, in mid roll-out takes released subjects back",
        rules: &[forward::NEVER_BACK, preview::ALL_NAMED],
        is_it: |it| {
            it.uses("rollout")
                && (it.says(", after v") || it.previewed_unless(|it| it.is_rolled_out()))
        },
    },
    Expected {
        what: "a wave that takes nobody is passed",
        rules: &[forward::NOT_EMPTY],
        is_it: |_| true,
    },
    Expected {
        what: "a Job is healthy while it runs, and once it has failed and gone",
        rules: &[
            forward::PROVEN,
            order::COMES_AFTER,
            ready::HEALTHY,
            ready::FAILS_AT_ONCE,
        ],
        is_it: |it| {
            it.says("while job/")
                || it.says("job/") && it.says_any(&[" has failed, at", " is starting, at"])
        },
    },
    Expected {
        what: "a status of the last generation counts as health",
        rules: &[forward::PROVEN, order::COMES_AFTER, ready::HEALTHY],
        is_it: |it| {
            it.says_any(&["while release/", "while database/"])
                || it.says("last generation") && (!it.says("deployment/") || it.uses("readyWhen"))
                || it.says("while deployment/") && it.uses("readyWhen")
        },
    },
    Expected {
        what: "a member is excused that fails under an unfinished revision, or whose lookup does",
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
        what: "a wave does not wait for an aggregate that it comes after",
        rules: &[order::COMES_AFTER, forward::PROVEN],
        is_it: |it| it.uses("rollout") && it.comes_after_aggregate(),
    },
    Expected {
        what: "objects are deleted in any order",
        rules: &[order::GOES_BEFORE],
        is_it: |_| true,
    },
    Expected {
        what: "a refused request halts a roll-out",
        rules: &[forward::NO_FALSE_HALT],
        is_it: |_| true,
    },
    Expected {
        what: "under waves, a rename or a reordering is a new revision",
        rules: same_meaning::RULES,
        is_it: |it| it.uses("rollout") && it.did_any(&["rename", "reorder"]),
    },
    Expected {
        what: "a subject is not repaired while an unfinished revision is all that it holds",
        rules: &[repair::REPAIRED],
        is_it: |it| {
            it.uses("rollout")
                && it.run.probe.is_some_and(|(before, _)| {
                    !it.run.moments[before].all_show(|it| it.is_rolled_out())
                })
        },
    },
    // Loss and truth
    Expected {
        what: "an aggregate drops a subject at once",
        rules: &[same_meaning::NOTHING_CHANGES, custody::STILL_LISTED],
        is_it: |it| it.says_any(&["rolebinding/members", "configmap/report"]),
    },
    Expected {
        what: "a forced sync of a subject makes it another",
        rules: same_meaning::RULES,
        is_it: |it| {
            it.did("forced sync of a subject") && (it.uses("targetNamespace") || it.makes_once())
        },
    },
    Expected {
        what: "a restore, a rename or a split forgets what was made once",
        rules: &[
            same_meaning::NOTHING_AGAIN,
            same_meaning::NOTHING_CHANGES,
            same_meaning::SAME_RESULT,
        ],
        is_it: |it| it.did_any(&["restore", "rename", "split or merge"]) && (it.makes_once()),
    },
    Expected {
        what: "an object that is rendered only while it is absent is made and deleted for ever",
        rules: &[
            writes::NO_LOOPS,
            deletions::NOT_WANTED,
            deletions::GRACE,
            preview::ALL_NAMED,
            same_meaning::NOTHING_GOES,
        ],
        is_it: |it| {
            it.says("configmap/default-")
                || it.says("keeps changing") && it.uses("default where absent")
        },
    },
    Expected {
        what: "a bare CEL rule, or a null for a storage class, stalls an edit",
        rules: &[stalls::REACHABLE],
        is_it: |it| it.says_any(&["oldSelf", "storageClassName"]),
    },
    // Previews
    Expected {
        what: "diff takes a default for removed that a subject's file leaves out",
        rules: &[preview::ALL_HAPPEN, preview::ALL_NAMED],
        is_it: |it| it.says("configmap/tier-"),
    },
    // Load
    Expected {
        what: "a tick that takes longer than its period starves all other work",
        rules: &[busy::SAME_RESULT, busy::IN_TIME],
        is_it: |it| it.did("crowd"),
    },
    Expected {
        what: "no wave ends while subjects come and go",
        rules: &[busy::SAME_RESULT, busy::IN_TIME],
        is_it: |it| it.did("previews come and go") && it.uses("rollout"),
    },
];
