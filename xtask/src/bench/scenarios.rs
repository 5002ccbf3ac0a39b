//! The scenarios that each need a cluster of their own.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use nsconfig_testkit::kinds::{self, NAMESPACE_CONFIG};
use nsconfig_testkit::{Sandbox, repository};
use serde_json::{Value, json};

use super::process::{peak_mib, resident_mib};
use super::results::{Figures, quantile};
use super::rig::{Rig, in_parallel, is_workload_write, plane, seconds_between};
use super::workload::{self, SELECTED, Workload};

const PROBE_PERIOD: Duration = Duration::from_millis(250);
const CHURN_PERIOD: Duration = Duration::from_millis(500);
const PROBE_TIME_LIMIT: Duration = Duration::from_secs(900);

pub fn running(binary: &Path, workload: Workload) -> Result<Rig> {
    let mut rig = Rig::new(plane(), workload)?;
    rig.start_nsconfig(binary)?;
    Ok(rig)
}

fn drift(rig: &Rig, namespace: &str) -> Result<()> {
    let path = format!(
        "/api/v1/namespaces/{namespace}/configmaps/{}",
        Workload::name(0)
    );
    rig.patch(&path, &json!({"data": {"size": "drifted"}}))
}

/// New namespaces and drift while a roll-out is under way.
pub fn busy(binary: &Path, workload: Workload) -> Result<Figures> {
    let mut rig = running(binary, workload)?;
    // By namespace: when the change was sent, and for a new one how many objects it still lacks.
    let mut new: HashMap<String, (SystemTime, usize)> = HashMap::new();
    let mut drifted: HashMap<String, SystemTime> = HashMap::new();
    let (mut new_seconds, mut repair_seconds) = (Vec::new(), Vec::new());
    let (mut created, mut latest, start) = (0, None, Instant::now());
    rig.create_configs(&workload.manifests())?;
    while created < workload.objects() || !new.is_empty() || !drifted.is_empty() {
        ensure!(
            start.elapsed() < PROBE_TIME_LIMIT,
            "the roll-out or a probe did not end"
        );
        if created < workload.objects() {
            let name = format!("new-{}", new.len() + new_seconds.len());
            new.insert(
                name.clone(),
                (SystemTime::now(), workload.objects_per_namespace()),
            );
            rig.add_namespace(&name, true)?;
            if let Some(namespace) = latest.take() {
                drifted.insert(String::clone(&namespace), SystemTime::now());
                drift(&rig, &namespace)?;
            }
        }
        sleep(PROBE_PERIOD);
        for entry in rig
            .requests()?
            .into_iter()
            .filter(|entry| is_workload_write(entry) && entry.code < 300)
        {
            let is_config_map = entry.resource == "configmaps";
            if entry.code != 201 {
                let sent = is_config_map
                    .then(|| drifted.remove(&entry.namespace))
                    .flatten();
                repair_seconds.extend(sent.map(|sent| seconds_between(sent, entry.time)));
            } else if let Some((sent, lacking)) = new.get_mut(&entry.namespace) {
                *lacking -= 1;
                if *lacking == 0 {
                    new_seconds.push(seconds_between(*sent, entry.time));
                    new.remove(&entry.namespace);
                }
            } else {
                created += 1;
                latest = is_config_map.then_some(entry.namespace).or(latest);
            }
        }
    }
    ensure!(
        !repair_seconds.is_empty(),
        "the roll-out was too short for a probe"
    );
    Ok([
        ("new_samples", new_seconds.len() as f64),
        ("new_p99", quantile(&new_seconds, 0.99)),
        ("repair_samples", repair_seconds.len() as f64),
        ("repair_p99", quantile(&repair_seconds, 0.99)),
    ]
    .into())
}

/// One more config renders a Secret, so that the operator has to watch that kind.
pub fn secrets(binary: &Path, workload: Workload, count: usize) -> Result<Figures> {
    let mut rig = running(binary, workload)?;
    rig.roll_out()?;
    let template = workload::template(
        kinds::SECRET,
        "bench-secret",
        "stringData: {token: bench}\n",
    );
    let start = SystemTime::now();
    rig.sandbox
        .apply(&workload::config("bench-secret", [template].into_iter()).to_string());
    rig.until_written(start, workload.namespaces, "")?;
    rig.until_quiet()?;
    rig.restart()?;
    let before = peak_mib(rig.operator_id())?;
    in_parallel(count, |index| {
        let secret = json!({"metadata": {"name": format!("unrelated-{index}")}, "stringData": {"token": "x".repeat(1024)}});
        rig.create(
            &format!(
                "/api/v1/namespaces/{}/secrets",
                workload::tenant(index % workload.namespaces)
            ),
            &secret,
        )
    })?;
    let watching = peak_mib(rig.operator_id())?;
    rig.restart()?;
    let after = watching.max(peak_mib(rig.operator_id())?);
    Ok([
        ("secrets", count as f64),
        ("before_mib", before),
        ("after_mib", after),
    ]
    .into())
}

/// Drift, lost and regained matches, and namespaces that come and go under ever new names.
pub fn churn(binary: &Path, workload: Workload, period: Duration) -> Result<Figures> {
    let mut rig = running(binary, workload)?;
    rig.roll_out()?;
    let (mut memory, mut visitors, mut writes, start) =
        (Vec::new(), VecDeque::new(), 0, Instant::now());
    let half = workload.namespaces / 2;
    ensure!(half > 0, "churn needs two namespaces");
    for turn in (0..).take_while(|_| start.elapsed() < period) {
        drift(&rig, &workload::tenant(half + turn % half))?;
        let label = json!({"metadata": {"labels": {SELECTED: (turn % 4 >= 2).to_string()}}});
        rig.patch(
            &format!("/api/v1/namespaces/{}", workload::tenant(turn / 4 % half)),
            &label,
        )?;
        if turn % 10 == 0 {
            visitors.push_back(format!("visitor-{turn}"));
            rig.add_namespace(&format!("visitor-{turn}"), true)?;
        }
        if visitors.len() > 2 {
            rig.sandbox
                .delete(kinds::NAMESPACE, &visitors.pop_front().unwrap_or_default());
        }
        sleep(CHURN_PERIOD);
        memory.push(resident_mib(rig.operator_id())?);
        writes += rig
            .requests()?
            .into_iter()
            .filter(is_workload_write)
            .count();
    }
    rig.sandbox.wait_ready(NAMESPACE_CONFIG, &Workload::name(0));
    let third = memory.len().div_ceil(3);
    Ok([
        ("minutes", period.as_secs_f64() / 60.0),
        ("writes", writes as f64),
        ("before_mib", quantile(&memory[..third], 1.0)),
        ("after_mib", quantile(&memory[memory.len() - third..], 1.0)),
    ]
    .into())
}

/// With rights in each namespace and none across them, so that each kind is watched in each.
pub fn restricted(plane: nsconfig_testkit::ControlPlane, workload: Workload) -> Result<Rig> {
    let rig = Rig::in_sandbox(Sandbox::on(plane).restricted(), workload)?;
    let rules = std::fs::read_to_string(repository().join("charts/nsconfig/files/rules.yaml"))?;
    let rules = &nsconfig_yaml::parse_documents(&rules)?[0]["cluster"];
    let own = rig.sandbox.expand("$ID-system");
    let binding = |role: &str| -> Value {
        let subjects = json!([{"kind": "ServiceAccount", "name": "operator", "namespace": own}]);
        json!({"metadata": {"name": "operator"}, "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects})
    };
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    rig.create(
        &format!("{rbac}/clusterroles"),
        &json!({"metadata": {"name": "operator"}, "rules": rules}),
    )?;
    rig.create(&format!("{rbac}/clusterrolebindings"), &binding("operator"))?;
    let grant = |namespace: &str| {
        rig.create(
            &format!("{rbac}/namespaces/{namespace}/rolebindings"),
            &binding("cluster-admin"),
        )
    };
    grant(&own)?;
    in_parallel(workload.namespaces, |index| grant(&workload::tenant(index)))?;
    Ok(rig)
}

pub fn fallback(binary: &Path, workload: Workload) -> Result<Figures> {
    let mut rig = restricted(plane(), workload)?;
    rig.start_nsconfig(binary)?;
    let mut figures = rig.roll_out()?;
    rig.sandbox.wait_ready(NAMESPACE_CONFIG, &Workload::name(0));
    figures.insert("connections", rig.connections()?);
    Ok(figures)
}
