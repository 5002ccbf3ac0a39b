//! The companion and canary examples, told step by step on a real API server.

use std::os::unix::fs::symlink;

use anyhow::Result;
use nsconfig_testkit::kinds::{ARGO_CD, EVENT, NAMESPACE_CONFIG, RESOURCE_QUOTA};
use nsconfig_testkit::{ControlPlane, Operator, eventually, example, program, repository};
use serde_json::json;

use crate::shell;

const EXAMPLE: &str = "companion-argocd.yaml";
const QUOTA: &str = "shop-argo/argocd";

pub fn run(keep: bool) -> Result<()> {
    let binary = shell::build_nsconfig("dev")?;
    std::env::set_current_dir(repository())?;

    step("Starting etcd, kube-apiserver, kube-controller-manager and nsconfig on loopback");
    let cluster = ControlPlane::start();
    println!("A stand-in CRD takes the place of the Argo CD operator.");
    cluster.serve_stand_in(ARGO_CD, "Namespaced");
    cluster.kubectl(&["create", "namespace", "nsconfig"]).ok();
    let operator = Operator::new(&cluster).program(&binary);
    let _operator = operator.flag("--namespace", "nsconfig").start();
    let kubectl = |arguments: &str| {
        println!("$ kubectl {arguments}");
        let unquoted = arguments.split(' ').map(|word| word.trim_matches('\''));
        let printed = cluster.kubectl(&unquoted.collect::<Vec<_>>()).ok();
        println!("{}", printed.trim_end());
    };

    step("Two namespaces name the Argo CD that manages them");
    kubectl("apply -f examples/namespaces.yaml");
    kubectl("get namespaces shop infra -L argocd.argoproj.io/managed-by");

    step("One config gives a companion to each namespace that asks for its own");
    println!("{}", example(EXAMPLE));
    kubectl(&format!("apply -f examples/{EXAMPLE}"));
    cluster.wait_ready(NAMESPACE_CONFIG, "gitops-config");

    step("shop has its companion, and infra has none");
    kubectl("get namespaces");
    kubectl("get argocds,resourcequotas -n shop-argo -o name");

    step("Someone raises the quota, and nsconfig puts it back");
    let show_pods = "-o 'jsonpath={.spec.hard}'";
    let raise = r#"-p '{"spec":{"hard":{"pods":"500"}}}'"#;
    kubectl(&format!(
        "patch resourcequota argocd -n shop-argo {raise} {show_pods}"
    ));
    cluster.wait_until(RESOURCE_QUOTA, QUOTA, |quota| {
        quota["spec"]["hard"]["pods"] != "500"
    });
    kubectl(&format!(
        "get resourcequota argocd -n shop-argo {show_pods}"
    ));
    eventually("the repair's event", || {
        let events = cluster.list(EVENT, "shop-argo", "");
        events
            .iter()
            .any(|event| event["reason"] == "DriftRepaired")
    });
    kubectl("get events -n shop-argo -o custom-columns=REASON:.reason,MESSAGE:.message");

    step("A second config gives each namespace a memory quota, with infra as its canary");
    kubectl("apply -f examples/canary.yaml");
    cluster.wait_ready(NAMESPACE_CONFIG, "memory");
    let show_quotas = r"get resourcequotas -A --field-selector metadata.name=memory -o 'custom-columns=NAMESPACE:.metadata.namespace,MEMORY:.spec.hard.limits\.memory'";
    kubectl(show_quotas);

    step("A bad edit fails at the canary, and is tried nowhere else");
    let set_memory = |amount: &str| {
        let patch = json!({"spec": {"values": {"memory": amount}}});
        kubectl(&format!(
            "patch namespaceconfig memory --type merge -p '{patch}'"
        ));
    };
    set_memory("16GB");
    cluster.wait_condition(NAMESPACE_CONFIG, "memory", "Stalled");
    let status = nsconfig_testkit::run(&mut cluster.command(&binary, &["status"]), "");
    println!("$ nsconfig status\n{}{}", status.stdout, status.stderr);

    step("A second bad edit is stopped there too");
    set_memory("16GiB");
    eventually("the second edit to halt", || {
        let rollout = &cluster.get(NAMESPACE_CONFIG, "memory")["status"]["rollout"];
        rollout["revision"] == "3" && rollout["waitingFor"] == "Recovery"
    });
    kubectl(show_quotas);

    step("The corrected edit passes the canary, and then reaches the rest");
    set_memory("16Gi");
    cluster.wait_ready(NAMESPACE_CONFIG, "memory");
    kubectl(show_quotas);
    let history = nsconfig_testkit::run(&mut cluster.command(&binary, &["history", "memory"]), "");
    println!(
        "$ nsconfig history memory\n{}{}",
        history.stdout, history.stderr
    );
    kubectl("get namespaceconfigs");

    if !keep {
        step("Done. `cargo xtask demo --keep` leaves the cluster running");
        return Ok(());
    }
    step("The cluster runs until Ctrl-C, which also removes it. In another terminal:");
    println!("export KUBECONFIG='{}'", cluster.kubeconfig().display());
    let tools = cluster.folder().join("bin");
    std::fs::create_dir(&tools)?;
    symlink(program("kubectl"), tools.join("kubectl"))?;
    symlink(std::path::absolute(&binary)?, tools.join("nsconfig"))?;
    println!("export PATH='{}':\"$PATH\"", tools.display());
    println!("\ndocs/tutorial.md goes on from here.");
    loop {
        std::thread::park();
    }
}

fn step(title: &str) {
    println!("\n==> {title}");
}
