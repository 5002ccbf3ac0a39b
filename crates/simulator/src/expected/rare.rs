//! Known failures that CI's histories may well miss. Each has the history of a seed, to show that it still happens.

use super::Expected;
use crate::generator::generate;
use crate::history::History;
use crate::laws::{order, ready, same_meaning, writes};

pub struct Rare {
    pub failure: Expected,
    pub history: fn() -> History,
}

pub static RARE: &[Rare] = &[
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
