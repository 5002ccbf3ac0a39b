//! The operator's CPU time and memory in a fleet that is too large for a real control plane on one machine.

use std::time::Duration;

use cap::Cap;
use mimalloc::MiMalloc;
use nsconfig_histories::Fault;
use serde_json::{Value, json};

use crate::product::Write;
use crate::simulation::Simulation;
use crate::store::{Actor, Address};

#[global_allocator]
static ALLOCATOR: Cap<MiMalloc> = Cap::new(MiMalloc, usize::MAX);

const NAMESPACES_PER_CONFIG: usize = 100;
const TEMPLATES: [&str; 5] = [
    "{apiVersion: v1, kind: ResourceQuota, metadata: {name: own}, spec: {hard: {pods: '20', requests.cpu: '4', requests.memory: 8Gi}}}",
    "{apiVersion: v1, kind: ServiceAccount, metadata: {name: own}, automountServiceAccountToken: false}",
    "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: own}, spec: {podSelector: {}, policyTypes: [Ingress]}}",
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: own}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: '{{ .Name }}-team'}]}",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {tenant: '{{ .Name }}', size: small}}",
];

fn create(simulation: &mut Simulation, address: &Address, object: &Value) {
    let result = (simulation.store).write(Actor::User, "kubectl", Write::Apply, address, object);
    result.expect("the fleet's objects are valid");
}

fn run_until_ready(simulation: &mut Simulation, objects: u64) {
    let ready = |simulation: &Simulation| {
        let configs = simulation.store.objects().all("namespaceconfigs");
        let counts = configs.filter_map(|(_, it)| it.object["status"]["objects"]["ready"].as_u64());
        counts.sum::<u64>()
    };
    while ready(simulation) < objects {
        simulation.run_for(Duration::from_secs(1));
    }
}

/// Prints one line of figures.
pub fn measure(namespaces: usize) {
    let mut simulation = Simulation::new(0, false);
    simulation.inject(Fault::Kill);
    simulation.network.calm();
    simulation.concurrency = Some(32);
    let configs = namespaces.div_ceil(NAMESPACES_PER_CONFIG);
    for index in 0..namespaces {
        let labels = json!({"team": format!("team-{}", index % configs)});
        let address = Address::of_namespace(&format!("tenant-{index:06}"));
        create(
            &mut simulation,
            &address,
            &json!({"metadata": {"labels": labels}}),
        );
    }
    simulation.inject(Fault::Start);
    for name in (0..configs).map(|index| format!("team-{index}")) {
        let templates = TEMPLATES.map(|text| json!({"objectTemplate": text}));
        let spec =
            json!({"labelSelector": {"matchLabels": {"team": name}}, "templates": templates});
        let address = Address::new("namespaceconfigs", "", &name);
        create(&mut simulation, &address, &json!({"spec": spec}));
    }
    let objects = (namespaces * TEMPLATES.len()) as u64;
    run_until_ready(&mut simulation, objects);
    let before = ALLOCATOR.allocated();
    simulation.inject(Fault::Kill);
    let mebibytes = (before - ALLOCATOR.allocated()) as f64 / f64::from(1 << 20);
    println!(
        "{namespaces} namespaces, {configs} configs: {:.1} s of CPU, {mebibytes:.0} MiB of heap, {:.3} requests for each object",
        simulation.operator_time.as_secs_f64(),
        simulation.counts.requests as f64 / objects as f64,
    );
}
