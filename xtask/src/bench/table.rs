//! The goals, each beside its figure, as Markdown.

use super::matrix::commands::COMMANDS;
use super::results::Saved;

/// What allocators vary by between two runs of one program.
const NOISE_MIB: f64 = 1.0;

/// A figure as text, and whether its goal holds where it has one.
type Cell = (String, Option<bool>);

struct Measure {
    name: &'static str,
    goal: &'static str,
    scenario: &'static str,
    figure: fn(&Saved, &str) -> Option<Cell>,
}

fn growth(saved: &Saved, who: &str, cause: String) -> Option<Cell> {
    let (before, after) = (
        saved.median(who, "before_mib")?,
        saved.median(who, "after_mib")?,
    );
    Some((
        format!("{before:.1} to {after:.1} MiB, {cause}"),
        Some(after <= before + NOISE_MIB),
    ))
}

fn p99(saved: &Saved, who: &str, probe: &str) -> Option<Cell> {
    let (p99, samples) = (
        saved.median(who, &format!("{probe}_p99"))?,
        saved.median(who, &format!("{probe}_samples"))?,
    );
    Some((format!("{p99:.2} s, of {samples} samples"), Some(p99 < 1.0)))
}

/// A figure that is to be at most `limit`.
fn at_most(figure: f64, limit: f64, unit: &str) -> Option<Cell> {
    Some((format!("{figure:.2} {unit}"), Some(figure <= limit)))
}

fn amid_storm(saved: &Saved, who: &str) -> Option<Cell> {
    let [rate, minutes, edit, revocation] =
        ["rate", "minutes", "edit_slowdown", "revocation_slowdown"]
            .map(|figure| saved.median(who, figure));
    let (memory, is_flat) = growth(
        saved,
        who,
        format!("at {:.0} a second for {:.1} minutes", rate?, minutes?),
    )?;
    let text = format!(
        "edit {:.2} x, revocation {:.2} x, {memory}",
        edit?, revocation?
    );
    Some((text, Some(is_flat? && edit?.max(revocation?) <= 2.0)))
}

const MEASURES: &[Measure] = &[
    Measure {
        name: "Roll-out, 100 ms from the server",
        goal: "at most 0.5 x what a fixed window of 32 allows",
        scenario: "distant",
        figure: |saved, who| at_most(saved.median(who, "over_fixed_window")?, 0.5, "x"),
    },
    Measure {
        name: "New namespace there",
        goal: "at most 2 round trips",
        scenario: "distant",
        figure: |saved, who| at_most(saved.median(who, "new_round_trips")?, 2.0, "round trips"),
    },
    Measure {
        name: "Restart there",
        goal: "at most 60 round trips",
        scenario: "distant",
        figure: |saved, who| {
            at_most(
                saved.median(who, "restart_round_trips")?,
                60.0,
                "round trips",
            )
        },
    },
    Measure {
        name: "Commands there",
        goal: "",
        scenario: "distant",
        figure: |saved, who| {
            let time = |(name, ..): (&str, &str, i32)| {
                Some(format!("{name} {:.1} s", saved.median(who, name)?))
            };
            Some((
                Vec::from_iter(COMMANDS.into_iter().filter_map(time)).join(", "),
                None,
            ))
        },
    },
    Measure {
        name: "Roll-out under a priority level that rejects",
        goal: "at least 80% of the bare client's best rate, under 5% refused",
        scenario: "throttled",
        figure: |saved, who| {
            let [rate, bare, refused] =
                ["rate", "bare_rate", "refused_share"].map(|figure| saved.median(who, figure));
            let (share, refused) = (100.0 * rate? / bare?, 100.0 * refused?);
            let text = format!("{share:.0}% ({:.0} a second), {refused:.1}% refused", rate?);
            Some((text, Some(share >= 80.0 && refused < 5.0)))
        },
    },
    Measure {
        name: "CPU with a config for each team",
        goal: "at most 3 x that of one config",
        scenario: "teams",
        figure: |saved, who| {
            let ratio =
                saved.median(who, "cpu_seconds")? / saved.median(who, "cpu_seconds_of_one")?;
            at_most(
                ratio,
                3.0,
                &format!("x, for {} configs", saved.median(who, "teams")?),
            )
        },
    },
    Measure {
        name: "New namespace beside those configs",
        goal: "at most 2 x as long as beside one",
        scenario: "teams",
        figure: |saved, who| {
            at_most(
                saved.median(who, "new_seconds")? / saved.median(who, "new_seconds_of_one")?,
                2.0,
                "x",
            )
        },
    },
    Measure {
        name: "Memory for a subject that is not selected",
        goal: "at most 1 KiB",
        scenario: "unselected",
        figure: |saved, who| at_most(saved.median(who, "kib_each")?, 1.0, "KiB"),
    },
    Measure {
        name: "Amid namespaces that come and go",
        goal: "at most 2 x as long as in quiet, with flat memory",
        scenario: "visitors",
        figure: amid_storm,
    },
    Measure {
        name: "Amid status updates",
        goal: "at most 2 x as long as in quiet, with flat memory",
        scenario: "updates",
        figure: amid_storm,
    },
    Measure {
        name: "Config created to last object written",
        goal: "at most 1.1 x the bare client",
        scenario: "rollout",
        figure: |saved, who| {
            let (ratio, runs) = (
                saved.ratio(who, "seconds")?,
                saved.values(who, "seconds").len(),
            );
            let (own, bare) = (
                saved.median(who, "seconds")?,
                saved.median("bare", "seconds")?,
            );
            Some((
                format!("{ratio:.2} x ({own:.1} s, bare {bare:.1} s; runs: {runs})"),
                Some(ratio <= 1.1),
            ))
        },
    },
    Measure {
        name: "The same, each divided by its control plane's CPU time",
        goal: "",
        scenario: "rollout",
        figure: |saved, who| {
            let (ratio, cpu) = (
                saved.ratio(who, "seconds_per_plane_cpu")?,
                saved.ratio(who, "plane_cpu_seconds")?,
            );
            Some((format!("{ratio:.2} x (that CPU time: {cpu:.2} x)"), None))
        },
    },
    Measure {
        name: "Requests per object",
        goal: "at most 1.02",
        scenario: "rollout",
        figure: |saved, who| {
            let requests = saved.median(who, "requests_per_object")?;
            Some((format!("{requests:.3}"), Some(requests <= 1.02)))
        },
    },
    Measure {
        name: "Operator CPU",
        goal: "at most 10% of the control plane's",
        scenario: "rollout",
        figure: |saved, who| {
            let (share, seconds) = (
                100.0 * saved.median(who, "cpu_share")?,
                saved.median(who, "cpu_seconds")?,
            );
            Some((format!("{share:.1}% ({seconds:.2} s)"), Some(share <= 10.0)))
        },
    },
    Measure {
        name: "Peak RSS, restart included",
        goal: "28 MiB at 1,000; 56 MiB at 10,000",
        scenario: "rollout",
        figure: |saved, who| {
            let peak = saved.peak_mib(who)?;
            let limit = match (saved.workload.configs, saved.workload.namespaces) {
                (1, 1_000) => Some(28.0),
                (1, 10_000) => Some(56.0),
                _ => None,
            };
            let note = if saved.median(who, "peak_mib_with_restart").is_some() {
                ""
            } else {
                ", with no restart"
            };
            Some((
                format!("{peak:.1} MiB{note}"),
                limit.map(|limit| peak <= limit),
            ))
        },
    },
    Measure {
        name: "Peak RSS with unrelated Secrets",
        goal: "no growth, within 1 MiB",
        scenario: "secrets",
        figure: |saved, who| {
            growth(
                saved,
                who,
                format!("with {} Secrets", saved.median(who, "secrets")?),
            )
        },
    },
    Measure {
        name: "RSS under churn, first third to last",
        goal: "no growth, within 1 MiB",
        scenario: "churn",
        figure: |saved, who| {
            growth(
                saved,
                who,
                format!(
                    "over {:.1} minutes and {} writes",
                    saved.median(who, "minutes")?,
                    saved.median(who, "writes")?
                ),
            )
        },
    },
    Measure {
        name: "New namespace to its last object",
        goal: "at most 3 x a bare client's six requests",
        scenario: "rollout",
        figure: |saved, who| {
            let (own, bare) = (
                1e3 * saved.median(who, "new_seconds")?,
                1e3 * saved.median(who, "new_bare_seconds")?,
            );
            Some((
                format!("{:.2} x ({own:.0} ms, bare {bare:.0} ms)", own / bare),
                Some(own <= 3.0 * bare),
            ))
        },
    },
    Measure {
        name: "The operator's requests for it",
        goal: "at most 7",
        scenario: "rollout",
        figure: |saved, who| {
            saved
                .median(who, "new_requests")
                .map(|requests| (requests.to_string(), Some(requests <= 7.0)))
        },
    },
    Measure {
        name: "New namespace during a roll-out",
        goal: "p99 under 1 s",
        scenario: "busy",
        figure: |saved, who| p99(saved, who, "new"),
    },
    Measure {
        name: "Drift repair during a roll-out",
        goal: "p99 under 1 s",
        scenario: "busy",
        figure: |saved, who| p99(saved, who, "repair"),
    },
    Measure {
        name: "One template of five edited",
        goal: "writes to that template's objects only",
        scenario: "rollout",
        figure: |saved, who| {
            let [objects, writes, others] = ["edit_objects", "edit_writes", "edit_other_writes"]
                .map(|figure| saved.median(who, figure));
            Some((
                format!(
                    "{} writes to its {} objects, {} to others",
                    writes?, objects?, others?
                ),
                Some(others? == 0.0),
            ))
        },
    },
    Measure {
        name: "Idle",
        goal: "no requests but leases and watch renewals",
        scenario: "rollout",
        figure: |saved, who| {
            let (requests, seconds) = (
                saved.median(who, "idle_requests")?,
                saved.median(who, "idle_seconds")?,
            );
            Some((
                format!("{requests} others in {seconds} s"),
                Some(requests == 0.0),
            ))
        },
    },
    Measure {
        name: "Restart with nothing changed",
        goal: "no writes; requests grow with list pages, not objects",
        scenario: "rollout",
        figure: |saved, who| {
            let [all, lists, writes, reads] = ["requests", "lists", "writes", "reads_of_objects"]
                .map(|figure| saved.median(who, &format!("restart_{figure}")));
            let text = format!(
                "{} requests: {} list pages, {} writes, {} reads of single objects",
                all?, lists?, writes?, reads?
            );
            Some((text, Some(writes? + reads? == 0.0)))
        },
    },
    Measure {
        name: "`nsconfig diff --sample`, one template changed",
        goal: "under 10 s",
        scenario: "rollout",
        figure: |saved, who| {
            saved
                .median(who, "diff_seconds")
                .map(|seconds| (format!("{seconds:.1} s"), Some(seconds < 10.0)))
        },
    },
    Measure {
        name: "Roll-out with a watch for each namespace and kind",
        goal: "",
        scenario: "fallback",
        figure: |saved, who| {
            let (seconds, connections) = (
                saved.median(who, "seconds")?,
                saved.median(who, "connections")?,
            );
            Some((
                format!(
                    "{seconds:.1} s, {:.1} MiB, {connections} connections",
                    saved.peak_mib(who)?
                ),
                None,
            ))
        },
    },
];

pub fn markdown(results: &[Saved]) -> String {
    let mut table =
        "| Measure | Size | Goal | nsconfig | Holds | Peer |\n|---|---|---|---|---|---|\n"
            .to_owned();
    let mut add = |name: &str, size: &str, goal: &str, (figure, holds): Cell, peer: &str| {
        let holds = holds.map_or("", |holds| if holds { "yes" } else { "**no**" });
        table += &format!("| {name} | {size} | {goal} | {figure} | {holds} | {peer} |\n");
    };
    for &Measure {
        name,
        goal,
        scenario,
        figure,
    } in MEASURES
    {
        let runs = results.iter().filter(|saved| saved.scenario == scenario);
        let cells: Vec<_> = runs
            .filter_map(|saved| Some((saved, figure(saved, "nsconfig")?)))
            .collect();
        if cells.is_empty() {
            add(name, "", goal, ("not measured".into(), None), "");
        }
        for (saved, cell) in cells {
            add(
                name,
                &saved.size(),
                goal,
                cell,
                &figure(saved, "peer").unwrap_or_default().0,
            );
        }
    }
    let sizes = results
        .iter()
        .filter(|saved| saved.scenario == "rollout" && saved.workload.configs == 1);
    let cpu: Vec<_> = sizes
        .filter_map(|saved| {
            Some((
                saved.workload.namespaces,
                saved.median("nsconfig", "cpu_seconds")?,
            ))
        })
        .collect();
    for (small, large) in cpu.iter().zip(cpu.iter().skip(1)) {
        let (growth, limit) = (large.1 / small.1, 1.1 * large.0 as f64 / small.0 as f64);
        let cell = (format!("{growth:.1} x"), Some(growth <= limit));
        add(
            "Growth of operator CPU",
            &format!("{} to {}", small.0, large.0),
            &format!("at most {limit:.0} x"),
            cell,
            "",
        );
    }
    table
}
