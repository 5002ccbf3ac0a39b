//! To take an entry out, delete it. The first that fits a failure counts.

use super::Expected;
use crate::laws::{
    busy, custody, deletions, forward, order, preview, ready, repair, same_meaning, stalls,
    strangers, writes,
};
use crate::store::rights::TEAM;

pub static EXPECTED: &[Expected] = &[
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
        what: "diff calls a change of strategy rejected that the operator makes",
        rules: &[preview::SAME_FAILURES, preview::ALL_NAMED],
        is_it: |it| it.says("spec.strategy"),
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
    Expected {
        what: "a config that is orphaned and made again saves its state only at the next restart",
        rules: &[writes::QUIET],
        is_it: |it| it.says(" 1 writes") && it.did_any(&["delete a config", "preview"]),
    },
    Expected {
        what: "an object that is made once, and loses its marks, is not marked again",
        rules: &[stalls::ENDS, preview::ALL_NAMED, preview::SAME_FAILURES],
        is_it: |it| it.did("strip marks") && it.makes_once(),
    },
    Expected {
        what: "diff does not show that a large original is put back",
        rules: &[preview::ALL_NAMED],
        is_it: |it| it.says("configmap/existing") && it.says("changes in .data.mode"),
    },
    Expected {
        what: "a large original outlives its namespace",
        rules: &[custody::FORGOTTEN],
        is_it: |it| it.says("configmap/originals-"),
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
        what: "a subject's name takes over someone else's binding",
        rules: &[strangers::SAME_RESULT, writes::STEERED],
        is_it: |it| it.says_any(&["rolebinding/owners", " -n bank"]),
    },
    Expected {
        what: "a tenant's empty list widens resourceNames",
        rules: &[writes::NEVER_WIDER],
        is_it: |it| it.did("change an annotation"),
    },
    Expected {
        what: "a computed lookup reaches the operator's key",
        rules: &[writes::SECRETS],
        is_it: |it| it.says("secret/requested-"),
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
    Expected {
        what: "a volume claim lets a tenant keep an account",
        rules: &[ready::GONE],
        is_it: |it| it.says("serviceaccount/") && it.did("own a volume"),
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
        what: "a member that fails under an unfinished revision is excused",
        rules: &[forward::PROVEN],
        is_it: |it| {
            it.says("while deployment/") && it.did_any(&["unhealthy version", "outage"])
                || it.reported("RenderFailed")
                || it.reported("Rejected")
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
        what: "subjects are not looked after while a new account rolls out",
        rules: &[repair::REPAIRED, ready::GONE],
        is_it: |it| it.uses("rollout") && it.changed("serviceAccountRef"),
    },
    Expected {
        what: "under waves, a rename or a reordering is a new revision",
        rules: same_meaning::RULES,
        is_it: |it| it.uses("rollout") && it.did_any(&["rename", "reorder"]),
    },
    Expected {
        what: "waves let deletions past the budget",
        rules: &[preview::SAME_HOLD, deletions::BUDGET],
        is_it: |it| it.uses("rollout"),
    },
    Expected {
        what: "an object is not repaired while its next change waits for what it comes after",
        rules: &[repair::REPAIRED, same_meaning::SAME_RESULT],
        is_it: |it| {
            it.uses("after") && it.did_any(&["unhealthy version", "refused version", "outage"])
        },
    },
    Expected {
        what: "a template that reads the status of what it comes after fails until there is one",
        rules: &[preview::SAME_FAILURES, preview::ALL_NAMED],
        is_it: |it| it.uses("database client") && it.says_any(&["status", "address"]),
    },
    Expected {
        what: "an approval is used again after a revert",
        rules: &[forward::APPROVED],
        is_it: |it| it.did_any(&["revert", "revert and redo"]) && !it.run.approvals.is_empty(),
    },
    Expected {
        what: "a roll-out that is restored beside a running operator loses its stored revision",
        rules: &[
            same_meaning::NO_APPROVAL,
            same_meaning::STILL_REPAIRED,
            same_meaning::SAME_RESULT,
        ],
        is_it: |it| it.did("restore") && it.uses("rollout"),
    },
    Expected {
        what: "what comes after an object does not wait while that is made again",
        rules: &[order::COMES_AFTER],
        is_it: |it| it.says("lacks it") && it.uses("recreate") && it.did("vary a template"),
    },
    // Loss and truth
    Expected {
        what: "a misspelt key under generate destroys the value",
        rules: &[same_meaning::NOTHING_CHANGES],
        is_it: |it| it.says("generated value") && it.did("slip that is undone"),
    },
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
    Expected {
        what: "an excluded value is lost when its object passes to another config",
        rules: &[same_meaning::NOTHING_CHANGES, same_meaning::SAME_RESULT],
        is_it: |it| it.uses("excludedPaths") && it.did_any(&["rename", "split or merge"]),
    },
    Expected {
        what: "ending an exception stalls the config that it overrode",
        rules: &[stalls::UNAFFECTED, preview::SAME_FAILURES],
        is_it: |it| it.config_uses(None, "priority") && it.says_any(&["says:", "Conflict"]),
    },
    Expected {
        what: "a deleted config takes the objects of a suspended subject along",
        rules: &[deletions::ORPHANS_STAY],
        is_it: |it| it.uses("suspendFor"),
    },
    Expected {
        what: "an empty value under a generated key is left so",
        rules: &[ready::IN_PLACE],
        is_it: |it| it.says(".data.password") && it.did("take an object's name"),
    },
    Expected {
        what: "after a typo in subject.namespace under waves, a restart writes",
        rules: &[writes::QUIET],
        is_it: |it| {
            it.uses("rollout")
                && it.says(" 2 writes")
                && it.did_any(&["misspell the selection", "preview"])
                && it.uses("subject")
        },
    },
    // Previews
    Expected {
        what: "diff names an override under the config that loses",
        rules: &[preview::SAME_CAUSE],
        is_it: |it| it.config_uses(None, "priority"),
    },
    Expected {
        what: "diff calls a namespace retained that another config still renders",
        rules: &[preview::ALL_HAPPEN],
        is_it: |it| it.says("namespace/") && it.says("gets no retain"),
    },
    Expected {
        what: "diff leaves out what another config does once this one no longer holds it up",
        rules: &[preview::ALL_NAMED],
        is_it: |it| it.says("is not named") && it.previewed_unless(|it| it.stall().is_none()),
    },
    Expected {
        what: "diff tells other waves than those that a size then takes",
        rules: &[preview::SAME_WAVE],
        is_it: |it| {
            it.states(it.failure.config)
                .any(|it| it.waves().iter().any(|wave| !wave["size"].is_null()))
        },
    },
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
    Expected {
        what: "status updates of subjects hold up aggregates, waves and deletions",
        rules: &[busy::SAME_RESULT, busy::IN_TIME],
        is_it: |it| it.did("status updates"),
    },
];
