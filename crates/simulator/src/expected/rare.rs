//! Known failures that CI's histories may well miss. Each has its shrunk history, to show that it still happens.

use std::time::Duration;

use nsconfig_histories::Propagation::{Background, Orphan};
use serde_json::{Value, json};

use super::Expected;
use crate::history::blueprints::named;
use crate::history::builder::{add, apply, canary_then, leave, set_in, version, wait};
use crate::history::config::Edit;
use crate::history::world::{NAMESPACES, SUBJECT_KINDS, SubjectKind, object};
use crate::history::{Action, Churn, History, Noise, Tampering};
use crate::laws::{
    busy, custody, deletions, forward, order, preview, ready, repair, same_meaning, stalls,
    strangers, writes,
};
use crate::product::{KEY_SECRET, OWN_NAMESPACE};
use crate::store::Address;

pub struct Rare {
    pub failure: Expected,
    pub history: fn() -> History,
}

pub static RARE: &[Rare] = &[
    Rare {
        failure: Expected {
            what: "what a config made once is saved only at the next restart, after it was orphaned",
            rules: &[writes::QUIET],
            is_it: |it| it.says("secret/") && it.says(OWN_NAMESPACE) && !it.run.orphans.is_empty(),
        },
        history: || {
            History::after([add("job")]).then([
                Action::DeleteConfig("alpha", Orphan),
                Action::Finish,
                apply([version("v1")]),
            ])
        },
    },
    Rare {
        failure: Expected {
            what: "a large original outlives its namespace",
            rules: &[custody::FORGOTTEN],
            is_it: |it| it.says("configmap/originals-"),
        },
        history: || {
            History::after([add("merged settings")])
                .then([Action::Delete(Address::of_namespace("fig"))])
        },
    },
    Rare {
        failure: Expected {
            what: "diff does not show that a large original is put back",
            rules: &[preview::ALL_NAMED],
            is_it: |it| it.says("configmap/existing") && it.says("changes in .data.mode"),
        },
        history: || {
            History::after([add("merged settings")])
                .previewing(Action::DeleteConfig("alpha", Background))
        },
    },
    Rare {
        failure: Expected {
            what: "an object that is made once, and loses its marks, is not marked again",
            rules: &[stalls::ENDS, preview::ALL_NAMED, preview::SAME_FAILURES],
            is_it: |it| it.did("strip marks") && it.makes_once(),
        },
        history: || {
            History::after([add("job"), Edit::Set("wait", true.into())]).step(
                "strip marks",
                Action::Tamper(
                    Address::new("jobs", "apple", "seed-apple"),
                    Tampering::StripMarks,
                ),
            )
        },
    },
    Rare {
        failure: Expected {
            what: "a computed lookup reaches the operator's key",
            rules: &[writes::SECRETS],
            is_it: |it| it.says("secret/requested-"),
        },
        history: || {
            History::after([add("requested secret")]).then([annotate(
                json!({"copyFrom": OWN_NAMESPACE, "copyName": KEY_SECRET}),
            )])
        },
    },
    Rare {
        failure: Expected {
            what: "a tenant's empty list widens resourceNames",
            rules: &[writes::NEVER_WIDER],
            is_it: |it| it.did("change an annotation"),
        },
        history: || {
            History::after([add("role")]).step(
                "change an annotation",
                annotate(json!({"secrets": r#"{"names": []}"#})),
            )
        },
    },
    Rare {
        failure: Expected {
            what: "a subject's name takes over someone else's binding",
            rules: &[strangers::SAME_RESULT, writes::STEERED],
            is_it: |it| it.says_any(&["rolebinding/owners", " -n bank"]),
        },
        history: || {
            History::after_config_for(REQUESTS, [add("named binding")])
                .then([Action::Create(REQUESTS.subject("owners", "prod"))])
        },
    },
    Rare {
        failure: Expected {
            what: "a volume claim lets a tenant keep an account",
            rules: &[ready::GONE],
            is_it: |it| it.says("serviceaccount/") && it.did("own a volume"),
        },
        history: || {
            History::after([add("account")])
                .step(
                    "own a volume",
                    Action::Tamper(
                        Address::new("serviceaccounts", "apple", "robot-apple"),
                        Tampering::OwnVolume,
                    ),
                )
                .then([leave("apple")])
        },
    },
    Rare {
        failure: Expected {
            what: "subjects are not looked after while a new account rolls out",
            rules: &[repair::REPAIRED, ready::GONE],
            is_it: |it| it.uses("rollout") && it.changed("serviceAccountRef"),
        },
        history: || {
            History::after([add("settings")]).then([apply([
                gated(),
                Edit::Set(
                    "serviceAccountRef",
                    json!({"namespace": "hub", "name": "admin"}),
                ),
            ])])
        },
    },
    Rare {
        failure: Expected {
            what: "waves let deletions past the budget",
            rules: &[preview::SAME_HOLD, deletions::BUDGET],
            is_it: |it| it.uses("rollout"),
        },
        history: || {
            History::after([add("settings"), canary_then(json!({}))])
                .with_tenants(13)
                .previewing(apply([misspelt()]))
        },
    },
    Rare {
        failure: Expected {
            what: "a typo in subject.namespace passes the budget",
            rules: &[deletions::BUDGET],
            is_it: |it| it.changed("subject"),
        },
        history: || {
            History::after_config_for(REQUESTS, [add("settings")])
                .with_tenants(13)
                .then([apply([misspelt_namespace()])])
        },
    },
    Rare {
        failure: Expected {
            what: "an object is not repaired while its next change waits for what it comes after",
            rules: &[repair::REPAIRED, same_meaning::SAME_RESULT],
            is_it: |it| {
                it.uses("after") && it.did_any(&["unhealthy version", "refused version", "outage"])
            },
        },
        history: || {
            History::after([
                add("deployment"),
                add("settings"),
                set_in("settings", "after", ["deployment"]),
            ])
            .step("unhealthy version", apply([version("v1-unhealthy")]))
        },
    },
    Rare {
        failure: Expected {
            what: "a template that reads the status of what it comes after fails until there is one",
            rules: &[preview::SAME_FAILURES, preview::ALL_NAMED],
            is_it: |it| it.uses("database client") && it.says_any(&["status", "address"]),
        },
        history: || {
            History::after([add("settings")])
                .previewing(apply([add("database"), add("database client")]))
        },
    },
    Rare {
        failure: Expected {
            what: "an approval is used again after a revert",
            rules: &[forward::APPROVED],
            is_it: |it| it.did_any(&["revert", "revert and redo"]) && !it.run.approvals.is_empty(),
        },
        history: || {
            let stage = json!({"selector": {"matchLabels": {"env": "stage"}}, "approval": true, "soak": "45s"});
            History::after([add("settings"), canary_then(stage)])
                .then([
                    apply([version("v1")]),
                    Action::Rest,
                    Action::Approve("alpha"),
                    wait(9),
                ])
                .step("revert", apply([Edit::Revert]))
                .then([wait(9), apply([Edit::Revert])])
        },
    },
    Rare {
        failure: Expected {
            what: "what comes after an object does not wait while that is made again",
            rules: &[order::COMES_AFTER],
            is_it: |it| it.says("lacks it") && it.uses("recreate") && it.did("vary a template"),
        },
        history: || {
            History::after([
                add("password"),
                add("settings"),
                set_in("settings", "after", ["password"]),
            ])
            .then([apply([version("v1")])])
            .step("vary a template", apply([Edit::Vary(named("password"))]))
        },
    },
    Rare {
        failure: Expected {
            what: "a misspelt key under generate destroys the value",
            rules: &[same_meaning::NOTHING_CHANGES],
            is_it: |it| it.says("generated value") && it.did("slip that is undone"),
        },
        history: || {
            History::after([add("password")]).step(
                "slip that is undone",
                slip(set_in("password", "generate", json!({"pasword": {}}))),
            )
        },
    },
    Rare {
        failure: Expected {
            what: "a slip that is undone lets go of an object whose successor is refused",
            rules: &[same_meaning::NOTHING_GOES, same_meaning::SAME_RESULT],
            is_it: |it| it.did("slip that is undone") && it.changed("targetNamespace"),
        },
        history: || {
            History::after_config_for(REQUESTS, [add("settings")])
                .then([
                    apply([Edit::Set("targetNamespace", json!({"name": "<name>"}))]),
                    Action::Rest,
                ])
                .step("slip that is undone", slip(misspelt()))
        },
    },
    Rare {
        failure: Expected {
            what: "an excluded value is lost when its object passes to another config",
            rules: &[same_meaning::NOTHING_CHANGES, same_meaning::SAME_RESULT],
            is_it: |it| {
                it.says_any(&[".data.mode", ".labels.app"])
                    && it.uses("excludedPaths")
                    && it.did_any(&["rename", "split or merge"])
            },
        },
        history: || {
            History::after([
                add("settings"),
                set_in("settings", "excludedPaths", [".data.mode"]),
            ])
            .step("rename", Action::Noise(Noise::Rename("alpha")))
        },
    },
    Rare {
        failure: Expected {
            what: "an empty value under a generated key is left so",
            rules: &[ready::IN_PLACE],
            is_it: |it| it.says(".data.password") && it.did("take an object's name"),
        },
        history: || {
            let address = Address::new("secrets", "apple", "password-apple");
            let placeholder = object(&address, json!({"data": {"password": ""}}));
            History::after([])
                .step("take an object's name", Action::Create(placeholder))
                .then([apply([add("password")])])
        },
    },
    Rare {
        failure: Expected {
            what: "ending an exception stalls the config that it overrode",
            rules: &[stalls::UNAFFECTED, preview::SAME_FAILURES],
            is_it: |it| {
                it.config_uses(None, "priority")
                    && it.says("is held by")
                    && it
                        .run
                        .moments
                        .windows(2)
                        .any(|it| it[0].configs.len() > it[1].configs.len())
            },
        },
        history: || {
            History::after([add("quota")]).then([
                exception(),
                Action::Rest,
                Action::DeleteConfig("beta", Background),
            ])
        },
    },
    Rare {
        failure: Expected {
            what: "a deleted config takes the objects of a suspended subject along",
            rules: &[deletions::ORPHANS_STAY],
            is_it: |it| it.uses("suspendFor"),
        },
        history: || {
            History::after([add("settings")]).then([
                apply([Edit::Set("suspendFor", json!([{"name": "apple"}]))]),
                Action::Rest,
                Action::DeleteConfig("alpha", Background),
            ])
        },
    },
    Rare {
        failure: Expected {
            what: "diff names an override under the config that loses",
            rules: &[preview::SAME_CAUSE],
            is_it: |it| it.config_uses(None, "priority"),
        },
        history: || History::after([add("quota")]).previewing(exception()),
    },
    Rare {
        failure: Expected {
            what: "diff calls a namespace retained that another config still renders",
            rules: &[preview::ALL_HAPPEN],
            is_it: |it| it.says("namespace/") && it.says("gets no retain"),
        },
        history: || {
            let shared = || {
                Edit::Set(
                    "targetNamespace",
                    json!({"name": "<name>-tools", "create": true}),
                )
            };
            History::after([shared()])
                .then([Action::Apply("beta", NAMESPACES, vec![shared()])])
                .previewing(apply([misspelt()]))
        },
    },
    Rare {
        failure: Expected {
            what: "diff leaves out what another config does once this one no longer holds it up",
            rules: &[preview::ALL_NAMED],
            is_it: |it| it.says("is not named") && it.previewed_unless(|it| it.stall().is_none()),
        },
        history: || {
            let rival = vec![
                add("deployment"),
                add("settings"),
                set_in("settings", "after", ["deployment"]),
            ];
            History::after([add("deployment"), version("v1")])
                .then([Action::Apply("beta", NAMESPACES, rival)])
                .previewing(apply([Edit::Remove(named("deployment"))]))
        },
    },
    Rare {
        failure: Expected {
            what: "diff tells other waves than those that a size then takes",
            rules: &[preview::SAME_WAVE],
            is_it: |it| {
                it.states(it.failure.config)
                    .any(|it| it.waves().iter().any(|wave| !wave["size"].is_null()))
            },
        },
        history: || {
            let waves = Edit::Set(
                "rollout",
                json!({"waves": [{"size": 1, "soak": "20s"}, {"size": "50%"}]}),
            );
            History::after_config_for(REQUESTS, [waves, add("settings"), add("aggregate")])
                .with_tenants(13)
                .then([Action::Delete(REQUESTS.address("cherry"))])
                .previewing(apply([version("v1")]))
        },
    },
    Rare {
        failure: Expected {
            what: "under waves, subjects that share an object dispute it, which diff does not foresee",
            rules: &[preview::SAME_FAILURES],
            is_it: |it| it.uses("rollout") && it.says("with another value"),
        },
        history: || {
            History::after_config_for(REQUESTS, [add("quota"), gated()])
                .previewing(apply([Edit::Vary(named("quota"))]))
        },
    },
    Rare {
        failure: Expected {
            what: "status updates of subjects hold up aggregates, waves and deletions",
            rules: &[busy::SAME_RESULT, busy::IN_TIME],
            is_it: |it| it.did("status updates"),
        },
        history: || {
            History::after_config_for(REQUESTS, [add("settings"), add("report"), gated()])
                .step(
                    "status updates",
                    Action::Churn(Churn::StatusUpdates(REQUESTS, Duration::from_millis(20))),
                )
                .then([apply([version("v1")])])
        },
    },
    Rare {
        failure: Expected {
            what: "an object that another config no longer shares is brought up to date only at the next restart",
            rules: &[writes::QUIET],
            is_it: |it| it.is_about_shared_object(),
        },
        history: || {
            History::after([add("quota"), Edit::Set("ownerReferences", true.into())])
                .without_drift()
                .then([
                    Action::Apply("beta", NAMESPACES, vec![add("quota")]),
                    Action::Rest,
                    Action::DeleteConfig("beta", Background),
                ])
        },
    },
    Rare {
        failure: Expected {
            what: "status leaves out the literal message of a required in a secret template",
            rules: &[stalls::EXPLAINED],
            is_it: |it| it.uses("requested secret"),
        },
        history: || {
            History::after([add("requested secret")])
                .then([Action::Delete(Address::new("secrets", "hub", "source"))])
        },
    },
    Rare {
        failure: Expected {
            what: "under waves, a restart rewrites a config's status",
            rules: &[writes::QUIET],
            is_it: |it| it.says("config/") && it.uses("rollout"),
        },
        history: || {
            History::after_config_for(REQUESTS, [canary_then(json!({}))])
                .then([apply([misspelt_namespace()])])
        },
    },
    Rare {
        failure: Expected {
            what: "diff calls a change of strategy rejected that the operator makes",
            rules: &[preview::SAME_FAILURES, preview::ALL_NAMED],
            is_it: |it| it.says("spec.strategy"),
        },
        history: || {
            History::after([add("deployment")]).previewing(apply([Edit::Vary(named("deployment"))]))
        },
    },
    Rare {
        failure: Expected {
            what: "a restore loses a roll-out's stored revision, or an approval",
            rules: &[
                same_meaning::NO_APPROVAL,
                same_meaning::STILL_REPAIRED,
                same_meaning::SAME_RESULT,
            ],
            is_it: |it| {
                it.did("restore")
                    && (it.uses("rollout")
                        || it.says("waits for approval") && it.uses("pruneLimit"))
            },
        },
        history: || {
            History::after([add("settings"), gated()])
                .then([apply([version("v1")]), Action::Rest])
                .step(
                    "restore",
                    Action::Noise(Noise::Restore {
                        is_beside_operator: true,
                    }),
                )
        },
    },
];

static REQUESTS: &SubjectKind = &SUBJECT_KINDS[4];

fn gated() -> Edit {
    canary_then(json!({"approval": true}))
}

fn misspelt() -> Edit {
    Edit::Set("labelSelector", json!({"matchLabels": {"member": "ture"}}))
}

fn slip(edit: Edit) -> Action {
    Action::Noise(Noise::Slip("alpha", edit))
}

fn annotate(annotations: Value) -> Action {
    let patch = json!({"metadata": {"annotations": annotations}});
    Action::Patch(Address::of_namespace("apple"), patch)
}

fn exception() -> Action {
    let edits = vec![
        add("quota"),
        Edit::Vary(named("quota")),
        Edit::Set("priority", 10.into()),
    ];
    Action::Apply("beta", NAMESPACES, edits)
}

fn misspelt_namespace() -> Edit {
    let subject =
        json!({"apiVersion": "example.com/v1", "kind": "Request", "namespace": "reqeusts"});
    Edit::Set("subject", subject)
}
