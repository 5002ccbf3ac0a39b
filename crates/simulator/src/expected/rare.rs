//! Known failures that CI's histories may well miss. Each has a history, shrunk or from its seed, to show that it still happens.

use serde_json::json;

use super::Expected;
use crate::generator::generate;
use crate::history::blueprints::named;
use crate::history::builder::{REQUESTS, add, apply, gated, misspelt, set_in, version};
use crate::history::config::Edit;
use crate::history::world::NAMESPACES;
use crate::history::{Action, History};
use crate::laws::{order, preview, ready, same_meaning, writes};

pub struct Rare {
    pub failure: Expected,
    pub history: fn() -> History,
}

pub static RARE: &[Rare] = &[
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
            what: "beside a webhook that rewrites images, two configs' Deployment is not taken to be as stated",
            rules: &[ready::IN_PLACE],
            is_it: |it| it.did("webhook") && it.says(".containers") && it.is_about_shared_object(),
        },
        history: || generate(1160),
    },
    Rare {
        failure: Expected {
            what: "a restart saves the record of a config that was orphaned while watches expired",
            rules: &[writes::QUIET],
            is_it: |it| {
                it.says("configmap/resourceconfig-")
                    && it.did("delete a config")
                    && it.run.counts.faults > 0
            },
        },
        history: || generate(1048),
    },
    Rare {
        failure: Expected {
            what: "a generated key that an undone typo added stays, as no edit removes a generated value",
            rules: &[same_meaning::NOTHING_CHANGES],
            is_it: |it| it.says(".data.pasword"),
        },
        history: || generate(1051),
    },
    Rare {
        failure: Expected {
            what: "a rename asks for approval where a subject's template fails",
            rules: &[
                same_meaning::NO_APPROVAL,
                same_meaning::NOTHING_GOES,
                same_meaning::SAME_RESULT,
            ],
            is_it: |it| it.did("rename") && it.reported("RenderFailed"),
        },
        history: || generate(1337),
    },
    Rare {
        failure: Expected {
            what: "an object whose change waits is repaired to that change, where what it looked up has changed",
            rules: &[order::COMES_AFTER],
            is_it: |it| it.says("configmap/client-") && it.says("-unhealthy at"),
        },
        history: || generate(1495),
    },
    Rare {
        failure: Expected {
            what: "an object whose change is refused is repaired only if what it comes after drifts too",
            rules: &[same_meaning::NOTHING_CHANGES, same_meaning::SAME_RESULT],
            is_it: |it| it.says("differs in .spec.chart, .spec.size") && it.uses("after"),
        },
        history: || generate(1458),
    },
];
