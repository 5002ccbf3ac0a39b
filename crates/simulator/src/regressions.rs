//! Histories that random ones seldom come to, each with the fault that it guards against.

use std::time::Duration;

use nsconfig_histories::Propagation::{Background, Orphan};
use serde_json::json;

use crate::coverage::Coverage;
use crate::generator::generate;
use crate::history::blueprints::named;
use crate::history::builder::{
    REQUESTS, add, annotate, apply, canary_then, exception, gated, leave, misspelt,
    misspelt_namespace, set_in, slip, version, wait,
};
use crate::history::config::Edit;
use crate::history::world::{NAMESPACES, object};
use crate::history::{Action, Churn, History, Noise, Tampering};
use crate::laws;
use crate::product::{KEY_SECRET, OWN_NAMESPACE};
use crate::simulation::moment_after;
use crate::store::Address;

type Regression = (&'static str, fn() -> History);

static REGRESSIONS: &[Regression] = &[
    (
        "a tenant keeps an exception by making a template fail",
        || {
            let until = moment_after(Duration::from_secs(200)).to_string();
            let entry = json!({"name": "apple", "values": {"size": "large"}, "until": until});
            History::after([add("binding"), Edit::Set("valuesFor", json!([entry]))])
                .then([annotate(json!({"group": null}))])
        },
    ),
    (
        "a rival takes an object whose holder is briefly absent",
        || generate(11954),
    ),
    (
        "a rival takes an object whose holder is in a forced sync",
        || generate(12293),
    ),
    (
        "an aggregate forgets a failing member in a split, or when its template is put back",
        || generate(12912),
    ),
    (
        "a forced sync takes a held subject out of an aggregate",
        || generate(13377),
    ),
    ("a forced sync of a subject deletes what is held", || {
        let sync = Action::Noise(Noise::Remake(REQUESTS.address("apple")));
        History::after_config_for(REQUESTS, [add("settings")])
            .then([apply([misspelt()]), Action::Rest])
            .step("forced sync of a subject", sync)
    }),
    (
        "what was made once keeps its fields against a higher priority",
        || generate(10465),
    ),
    (
        "the outcome of what was made once is noted only at a restart",
        || generate(13174),
    ),
    (
        "a retry makes a subject's condition name what waits for the object",
        || generate(14070),
    ),
    (
        "a retry makes a subject's condition name another object",
        || generate(10921),
    ),
    (
        "a restart makes a subject's condition name another config",
        || generate(10375),
    ),
    (
        "a terminating subject's condition keeps asking for a right",
        || generate(10425),
    ),
    (
        "a ResourceConfig repairs nothing while an edit of its account waits",
        || generate(12951),
    ),
    (
        "subjects that share a default account lose it to `Refuse`",
        || generate(6611),
    ),
    (
        "an aggregate with no object waits for a faulty subject",
        || generate(935),
    ),
    (
        "a restart writes for a config whose better is still to be rendered",
        || generate(7474),
    ),
    (
        "diff leaves out a subject that an edit drops from an aggregate",
        || generate(4221),
    ),
    (
        "a repair brings a change along while an account's right is asked again",
        || generate(8310),
    ),
    (
        "diff drops a failing subject that an aggregate keeps",
        || {
            History::after([add("aggregate")])
                .then([annotate(json!({"group": null})), wait(10)])
                .previewing(apply([version("v1")]))
        },
    ),
    ("a rename deletes a default that was made once", || {
        let excluded = [".data.mode", ".metadata.labels.app"];
        History::after([
            add("default where absent"),
            set_in("default where absent", "enforcement", "Once"),
            set_in("default where absent", "excludedPaths", excluded),
        ])
        .step("rename", Action::Noise(Noise::Rename("alpha")))
    }),
    (
        "a roll-out hangs where it selects a resource that was ruled out before",
        || {
            let others = Edit::Set("matchRegex", json!({"name": "[^c].*"}));
            History::after_config_for(REQUESTS, [add("settings"), gated(), others])
                .then([apply([Edit::Set("matchRegex", json!(null))])])
        },
    ),
    (
        "a renamed config asks for approval where a subject fails already",
        || generate(5627),
    ),
    (
        "a renamed config's aggregate drops a subject that cannot be read",
        || generate(5735),
    ),
    (
        "a restart writes where a new webhook would rewrite an object",
        || generate(3405),
    ),
    (
        "an edit of the account leaves later waves unrepaired",
        || generate(4078),
    ),
    (
        "diff leaves out a deletion that a config with an account might have a say in",
        || generate(3281),
    ),
    (
        "subjects that dispute an object are Ready after a roll-out",
        || generate(3195),
    ),
    (
        "status changes each time that an account is reviewed again",
        || generate(3690),
    ),
    (
        "an object whose change is refused is repaired only if what it comes after drifts too",
        || generate(1458),
    ),
    (
        "beside a webhook, a config that leaves takes along what another states too",
        || generate(1160),
    ),
    (
        "a renamed config takes a pull secret away for a moment",
        || generate(2862),
    ),
    ("a restart saves the record of an orphaned config", || {
        generate(1048)
    }),
    (
        "a restart changes the stored order of an object that two configs render",
        || generate(2357),
    ),
    (
        "a restart reports that no subject of a wave is ready",
        || generate(2467),
    ),
    (
        "a restart rolls out a config again that renders nothing",
        || generate(2947),
    ),
    (
        "a removed template's object hides the failure of one that comes after its successor in the list",
        || {
            let failing = [
                add("secret as a key"),
                set_in("secret as a key", "after", ["deployment"]),
            ];
            History::after([
                add("cluster binding"),
                add("deployment"),
                canary_then(json!({})),
            ])
            .then([
                apply(failing),
                apply([Edit::Remove(named("cluster binding"))]),
            ])
        },
    ),
    (
        "a Job counts as made while its account is still being reviewed",
        || {
            let account = json!({"namespace": "hub", "name": "deployer"});
            History::after([add("job"), Edit::Set("serviceAccountRef", account)])
                .then([Action::Apply("gamma", NAMESPACES, vec![add("job")])])
                .previewing(apply([version("v3")]))
        },
    ),
    (
        "a revision that waits for approval keeps what an exception gave",
        || {
            let favour = json!([{"name": "cherry", "values": {"size": "large"}}]);
            History::after([
                add("named binding"),
                Edit::Set("valuesFor", favour),
                gated(),
            ])
            .then([
                apply([version("v1")]),
                Action::Rest,
                apply([Edit::Set("valuesFor", json!([]))]),
                Action::Rest,
            ])
        },
    ),
    (
        "diff fails a template that waits for the status of what it comes after",
        || {
            History::after([add("settings")])
                .previewing(apply([add("database"), add("database client")]))
        },
    ),
    (
        "diff calls a namespace retained that another config still renders",
        || {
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
    ),
    (
        "diff leaves out what another config does once this one no longer holds it up",
        || {
            let rival = vec![
                add("deployment"),
                add("settings"),
                set_in("settings", "after", ["deployment"]),
            ];
            History::after([add("deployment"), version("v1")])
                .then([Action::Apply("beta", NAMESPACES, rival)])
                .previewing(apply([Edit::Remove(named("deployment"))]))
        },
    ),
    (
        "under waves, subjects that share an object dispute it",
        || {
            History::after_config_for(REQUESTS, [add("quota"), gated()])
                .previewing(apply([Edit::Vary(named("quota"))]))
        },
    ),
    ("diff fails the edit that mends a halted roll-out", || {
        History::after([add("settings"), gated()])
            .then([apply([version("v1-refused")])])
            .previewing(apply([version("v2")]))
    }),
    (
        "what a config made once is saved only at the next restart, after it was orphaned",
        || {
            History::after([add("job")]).then([
                Action::DeleteConfig("alpha", Orphan),
                Action::Finish,
                apply([version("v1")]),
            ])
        },
    ),
    (
        "a slip that is undone lets go of an object whose successor is refused",
        || {
            History::after_config_for(REQUESTS, [add("settings")])
                .then([
                    apply([Edit::Set("targetNamespace", json!({"name": "<name>"}))]),
                    Action::Rest,
                ])
                .step("slip that is undone", slip(misspelt()))
        },
    ),
    ("status updates of subjects hold up an aggregate", || {
        History::after_config_for(REQUESTS, [add("settings"), add("report"), gated()])
            .step(
                "status updates",
                Action::Churn(Churn::StatusUpdates(REQUESTS, Duration::from_millis(20))),
            )
            .then([apply([version("v1")])])
    }),
    (
        "an object that is no longer shared gets its owner reference only at a restart",
        || {
            History::after([add("quota"), Edit::Set("ownerReferences", true.into())])
                .without_drift()
                .then([
                    Action::Apply("beta", NAMESPACES, vec![add("quota")]),
                    Action::Rest,
                    Action::DeleteConfig("beta", Background),
                ])
        },
    ),
    (
        "a restart drops the roll-out from the status of a config that selects nobody",
        || {
            History::after_config_for(REQUESTS, [canary_then(json!({}))])
                .then([apply([misspelt_namespace()])])
        },
    ),
    (
        "a config that is never idle does not tell that its wave waits for approval",
        || {
            let previews = Churn::Previews(NAMESPACES, "prod", Duration::from_millis(500));
            History::after([add("settings"), add("aggregate"), gated()])
                .step("previews come and go", Action::Churn(previews))
                .then([apply([version("v1")])])
        },
    ),
    ("a rename releases deletions that were held", || {
        History::after([add("settings")])
            .with_tenants(13)
            .then([apply([misspelt()]), Action::Rest])
            .step("rename", Action::Noise(Noise::Rename("alpha")))
            .then([
                wait(700),
                apply([Edit::Set(
                    "labelSelector",
                    json!({"matchLabels": {"member": "true"}}),
                )]),
            ])
    }),
    ("a failing canary whose label flaps lifts a halt", || {
        let two_canaries = json!({"waves": [{"selector": {"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]}}]});
        let no_group = json!({"group": null});
        History::after([add("settings"), Edit::Set("rollout", two_canaries)])
            .then([
                annotate(no_group),
                apply([add("cluster binding")]),
                Action::Rest,
            ])
            .step(
                "flapping label",
                Action::Noise(Noise::Flap(Address::of_namespace("apple"))),
            )
    }),
    ("a large original outlives its namespace", || {
        History::after([add("merged settings")])
            .then([Action::Delete(Address::of_namespace("fig"))])
    }),
    (
        "diff does not show that a large original is put back",
        || {
            History::after([add("merged settings")])
                .previewing(Action::DeleteConfig("alpha", Background))
        },
    ),
    ("a computed lookup reaches the operator's key", || {
        History::after([add("requested secret")]).then([annotate(
            json!({"copyFrom": OWN_NAMESPACE, "copyName": KEY_SECRET}),
        )])
    }),
    ("a tenant's empty list widens resourceNames", || {
        History::after([add("role")]).step(
            "change an annotation",
            annotate(json!({"secrets": r#"{"names": []}"#})),
        )
    }),
    ("a subject's name takes over someone else's binding", || {
        History::after_config_for(REQUESTS, [add("named binding")])
            .then([Action::Create(REQUESTS.subject("owners", "prod"))])
    }),
    ("a volume claim lets a tenant keep an account", || {
        History::after([add("account")])
            .step(
                "own a volume",
                Action::Tamper(
                    Address::new("serviceaccounts", "apple", "robot-apple"),
                    Tampering::OwnVolume,
                ),
            )
            .then([leave("apple")])
    }),
    (
        "subjects are not looked after while a new account rolls out",
        || {
            History::after([add("settings")]).then([apply([
                gated(),
                Edit::Set(
                    "serviceAccountRef",
                    json!({"namespace": "hub", "name": "admin"}),
                ),
            ])])
        },
    ),
    ("waves let deletions past the budget", || {
        History::after([add("settings"), canary_then(json!({}))])
            .with_tenants(13)
            .previewing(apply([misspelt()]))
    }),
    ("a typo in subject.namespace passes the budget", || {
        History::after_config_for(REQUESTS, [add("settings")])
            .with_tenants(13)
            .then([apply([misspelt_namespace()])])
    }),
    ("an approval is used again after a revert", || {
        let stage =
            json!({"selector": {"matchLabels": {"env": "stage"}}, "approval": true, "soak": "45s"});
        History::after([add("settings"), canary_then(stage)])
            .then([
                apply([version("v1")]),
                Action::Rest,
                Action::Approve("alpha"),
                wait(9),
            ])
            .step("revert", apply([Edit::Revert]))
            .then([wait(9), apply([Edit::Revert])])
    }),
    (
        "what comes after an object does not wait while that is made again",
        || {
            History::after([
                add("password"),
                add("settings"),
                set_in("settings", "after", ["password"]),
            ])
            .then([apply([version("v1")])])
            .step("vary a template", apply([Edit::Vary(named("password"))]))
        },
    ),
    ("a misspelt key under generate destroys the value", || {
        History::after([add("password")]).step(
            "slip that is undone",
            slip(set_in("password", "generate", json!({"pasword": {}}))),
        )
    }),
    ("an empty value under a generated key is left so", || {
        let address = Address::new("secrets", "apple", "password-apple");
        let placeholder = object(&address, json!({"data": {"password": ""}}));
        History::after([])
            .step("take an object's name", Action::Create(placeholder))
            .then([apply([add("password")])])
    }),
    (
        "ending an exception stalls the config that it overrode",
        || {
            History::after([add("quota")]).then([
                exception(),
                Action::Rest,
                Action::DeleteConfig("beta", Background),
            ])
        },
    ),
    (
        "a deleted config takes the objects of a suspended subject along",
        || {
            History::after([add("settings")]).then([
                apply([Edit::Set("suspendFor", json!([{"name": "apple"}]))]),
                Action::Rest,
                Action::DeleteConfig("alpha", Background),
            ])
        },
    ),
    ("diff names an override under the config that loses", || {
        History::after([add("quota")]).previewing(exception())
    }),
    (
        "diff tells other waves than those that a size then takes",
        || {
            let waves = Edit::Set(
                "rollout",
                json!({"waves": [{"size": 1, "soak": "20s"}, {"size": "50%"}]}),
            );
            History::after_config_for(REQUESTS, [waves, add("settings"), add("aggregate")])
                .with_tenants(13)
                .then([Action::Delete(REQUESTS.address("cherry"))])
                .previewing(apply([version("v1")]))
        },
    ),
    (
        "status leaves out the literal message of a required in a secret template",
        || {
            History::after([add("requested secret")])
                .then([Action::Delete(Address::new("secrets", "hub", "source"))])
        },
    ),
    (
        "diff calls a change of strategy rejected that the operator makes",
        || History::after([add("deployment")]).previewing(apply([Edit::Vary(named("deployment"))])),
    ),
    (
        "a restore loses a roll-out's stored revision, or an approval",
        || {
            History::after([add("settings"), gated()])
                .then([apply([version("v1")]), Action::Rest])
                .step(
                    "restore",
                    Action::Noise(Noise::Restore {
                        is_beside_operator: true,
                    }),
                )
        },
    ),
    (
        "an object that is made once, and loses its marks, is not marked again",
        || {
            let job = Address::new("jobs", "apple", "seed-apple");
            History::after([add("job"), Edit::Set("wait", true.into())])
                .step("strip marks", Action::Tamper(job, Tampering::StripMarks))
        },
    ),
    (
        "an excluded value is lost when its object passes to another config",
        || {
            History::after([
                add("settings"),
                set_in("settings", "excludedPaths", [".data.mode"]),
            ])
            .step("rename", Action::Noise(Noise::Rename("alpha")))
        },
    ),
    (
        "a deletion waits for a watch of another namespace to show its subject",
        || {
            History::after_config_for(REQUESTS, [add("settings")]).then([
                Action::Apply(
                    "beta",
                    REQUESTS,
                    vec![add("settings"), misspelt_namespace()],
                ),
                Action::Rest,
                apply([Edit::Remove(named("settings"))]),
            ])
        },
    ),
    (
        "an object whose next change waits for what it comes after is repaired to that change",
        || {
            History::after([
                add("deployment"),
                add("settings"),
                set_in("settings", "after", ["deployment"]),
            ])
            .step("unhealthy version", apply([version("v1-unhealthy")]))
        },
    ),
    ("an approval in the grace period", || {
        History::after([add("settings"), gated()])
            .then([
                apply([version("v1")]),
                Action::Rest,
                leave("apple"),
                wait(2),
            ])
            .step("approve", Action::Approve("alpha"))
    }),
    ("a large fleet in the grace period", || {
        History::after([add("settings")])
            .then([leave("apple"), wait(2)])
            .step("crowd", Action::Churn(Churn::Crowd(20_000)))
    }),
    ("a volume claim in the grace period", || {
        let account = Address::new("serviceaccounts", "apple", "robot-apple");
        History::after([add("account")])
            .then([leave("apple"), wait(2)])
            .step(
                "own a volume",
                Action::Tamper(account, Tampering::OwnVolume),
            )
    }),
    ("status updates in the grace period", || {
        let updates = Churn::StatusUpdates(NAMESPACES, Duration::from_secs(1));
        History::after([add("settings")])
            .then([leave("apple"), wait(2)])
            .step("status updates", Action::Churn(updates))
    }),
    ("a split in mid roll-out", || {
        let gated = Action::Apply("beta", REQUESTS, vec![add("settings"), gated()]);
        History::after([add("settings"), add("quota")])
            .then([gated, Action::Rest])
            .step("split or merge", Action::Noise(Noise::Divide("alpha")))
    }),
    ("a restart in the middle of a split", || {
        History::after([add("settings"), add("quota")])
            .step("split or merge", Action::Noise(Noise::Divide("alpha")))
            .step("restart", Action::Noise(Noise::Restart))
    }),
    ("a reordering in the grace period", || {
        History::after([add("settings"), add("quota")])
            .then([leave("apple"), wait(2)])
            .step("reorder", Action::Noise(Noise::Reorder("alpha")))
    }),
];

/// Each failure, with the fault that its history guards against.
pub fn play(coverage: &mut Coverage) -> Vec<String> {
    let mut broken = Vec::new();
    for (fault, history) in REGRESSIONS {
        let verdict = laws::judge(&history(), false);
        coverage.add(Coverage::of(verdict.whole_run()));
        let failures = verdict.failures.iter();
        broken.extend(failures.map(|it| format!("{fault}: {}", it.detail)));
    }
    broken
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coverage::Situation;

    #[test]
    fn written_histories_count_as_meetings() {
        let mut coverage = Coverage::default();
        for (_, history) in &REGRESSIONS[REGRESSIONS.len() - 2..] {
            let verdict = laws::judge(&history(), false);
            assert!(verdict.failures.is_empty());
            coverage.add(Coverage::of(verdict.whole_run()));
        }
        let unmet = coverage.unmet_situations();
        assert!(!unmet.contains(&("split or merge", Situation::Restart)));
        assert!(!unmet.contains(&("reorder", Situation::GracePeriod)));
    }
}
