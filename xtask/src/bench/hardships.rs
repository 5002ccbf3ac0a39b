//! Clusters unlike the one next door: far away, throttled, or full of configs or of other objects.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nsconfig_testkit::kinds;
use serde_json::{Value, json};

use super::matrix::commands;
use super::process::resident_mib;
use super::results::Figures;
use super::rig::{CONCURRENCY, Rig, in_parallel, plane, with_workers};
use super::scenarios::running;
use super::workload::{self, Workload, tenant};
use super::{NEW_NAMESPACES, steady};

const ROUND_TRIP: Duration = Duration::from_millis(100);
/// The server takes up a new priority level within this.
const FLOW_CONTROL_LAG: Duration = Duration::from_secs(2);
/// The bare client's best rate under a priority level is sought with so many of each.
const BARE_WORKERS: [usize; 3] = [1, 2, 3];
const BARE_NAMESPACES: usize = 200;

/// A roll-out, new namespaces, a restart and every command, 100 ms from the server.
pub fn distant(binary: &Path, workload: Workload) -> Result<Figures> {
    let mut rig = Rig::new(plane(), workload)?;
    rig.move_away(ROUND_TRIP);
    rig.start_nsconfig(binary)?;
    let mut figures = rig.roll_out()?;
    figures.extend(steady::new_namespaces(&mut rig, NEW_NAMESPACES)?);
    figures.extend(steady::restart(&mut rig)?);
    let round_trips = |figure| figures[figure] / ROUND_TRIP.as_secs_f64();
    let windows = workload.objects().div_ceil(CONCURRENCY) as f64;
    figures.extend([
        ("over_fixed_window", round_trips("seconds") / windows),
        ("new_round_trips", round_trips("new_seconds")),
        ("restart_round_trips", round_trips("restart_seconds")),
    ]);
    commands::write_files(&rig, &workload.manifests()[0])?;
    for (name, line, code) in commands::COMMANDS {
        let of_command = commands::measure(&mut rig, binary, line, code)?;
        figures.insert(name, of_command["seconds"]);
    }
    Ok(figures)
}

/// Under a priority level that has a few seats and no queue.
pub fn throttled(binary: &Path, workload: Workload) -> Result<Figures> {
    let mut rig = running(binary, workload)?;
    let limited = json!({"nominalConcurrencyShares": 1, "lendablePercent": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let everything = json!({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": true, "namespaces": ["*"]});
    let rule = json!({"subjects": [{"kind": "User", "user": {"name": rig.sandbox.user()}}], "resourceRules": [everything]});
    let level = json!({"type": "Limited", "limited": limited});
    let schema = json!({"priorityLevelConfiguration": {"name": "narrow"}, "matchingPrecedence": 2, "rules": [rule]});
    for (plural, spec) in [
        ("prioritylevelconfigurations", level),
        ("flowschemas", schema),
    ] {
        let collection = format!("/apis/flowcontrol.apiserver.k8s.io/v1/{plural}");
        rig.create(
            &collection,
            &json!({"metadata": {"name": "narrow"}, "spec": spec}),
        )?;
    }
    sleep(FLOW_CONTROL_LAG);
    let audit = rig.sandbox.audit();
    let mut figures = rig.roll_out()?;
    let requests = audit.entries();
    let refused = requests.iter().filter(|entry| entry.code == 429).count();
    let mut bare_rate = 0.0;
    for workers in BARE_WORKERS {
        bare_rate = rate_of_bare_client(&rig, workers)?.max(bare_rate);
    }
    figures.extend([
        ("rate", workload.objects() as f64 / figures["seconds"]),
        ("bare_rate", bare_rate),
        ("refused_share", refused as f64 / requests.len() as f64),
    ]);
    Ok(figures)
}

/// Objects a second, in namespaces that no config selects.
fn rate_of_bare_client(rig: &Rig, workers: usize) -> Result<f64> {
    let name = |index| format!("bare-{workers}-{index}");
    in_parallel(BARE_NAMESPACES, |index| {
        rig.add_namespace(&name(index), false)
    })?;
    let applies = rig.workload.ready_made((0..BARE_NAMESPACES).map(name));
    let start = Instant::now();
    with_workers(workers, applies.len(), |index| {
        rig.apply_bare(&applies[index])
    })?;
    Ok(applies.len() as f64 / start.elapsed().as_secs_f64())
}

/// The same objects from one config, and from one for each team of a few namespaces.
pub fn teams(binary: &Path, workload: Workload, teams: usize) -> Result<Figures> {
    let measure = |configs: &[Value]| -> Result<Figures> {
        let mut rig = running(binary, workload)?;
        let mut figures = rig.roll_out_with(configs)?;
        figures.extend(steady::new_namespaces(&mut rig, NEW_NAMESPACES)?);
        figures.extend(steady::restart(&mut rig)?);
        Ok(figures)
    };
    let plain = workload.manifests().pop().context("no config")?;
    let of_team = |team: usize| {
        let newcomers = (0..NEW_NAMESPACES)
            .filter(|_| team == 0)
            .map(steady::newcomer);
        let names = (team..workload.namespaces).step_by(teams).map(tenant);
        let own = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": Vec::from_iter(names.chain(newcomers))});
        let mut config = plain.clone();
        config["metadata"]["name"] = Workload::name(team).into();
        config["spec"]["labelSelector"] = json!({"matchExpressions": [own]});
        config
    };
    let one = measure(std::slice::from_ref(&plain))?;
    let mut figures = measure(&Vec::from_iter((0..teams).map(of_team)))?;
    figures.extend([
        ("teams", teams as f64),
        ("cpu_seconds_of_one", one["cpu_seconds"]),
        ("new_seconds_of_one", one["new_seconds"]),
    ]);
    Ok(figures)
}

/// A ResourceConfig selects one Secret, and this many others of 4 KiB come.
pub fn unselected(binary: &Path, workload: Workload, count: usize) -> Result<Figures> {
    let mut rig = running(binary, workload)?;
    let add = |rig: &Rig, name: String, is_selected: bool| {
        let metadata =
            json!({"name": name, "labels": {workload::SELECTED: is_selected.to_string()}});
        let secret = json!({"metadata": metadata, "stringData": {"token": "x".repeat(4 << 10)}});
        rig.create(
            &workload::collection(kinds::SECRET, "secrets", Some(&tenant(0))),
            &secret,
        )
    };
    add(&rig, "selected".into(), true)?;
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: bench-0}}".to_owned();
    let mut config = workload::config(&Workload::name(0), [template].into_iter());
    (config["apiVersion"], config["kind"]) = (
        kinds::RESOURCE_CONFIG.0.into(),
        kinds::RESOURCE_CONFIG.1.into(),
    );
    config["spec"]["subject"] = json!({"apiVersion": "v1", "kind": "Secret"});
    rig.sandbox.apply(&config.to_string());
    rig.sandbox
        .wait_ready(kinds::RESOURCE_CONFIG, &Workload::name(0));
    let before = resident_mib(rig.operator_id())?;
    in_parallel(count, |index| add(&rig, format!("other-{index}"), false))?;
    rig.until_quiet()?;
    let grown = resident_mib(rig.operator_id())? - before;
    Ok([
        ("secrets", count as f64),
        ("kib_each", 1024.0 * grown / count as f64),
    ]
    .into())
}
