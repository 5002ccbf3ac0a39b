//! Every example, applied as it is written.

use std::sync::{Arc, LazyLock};

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{ControlPlane, Operator, Sandbox, eventually, example, repository};
use serde_json::{Value, json};

use crate::argocd::health;

const GROUP: Kind = ("user.openshift.io/v1", "Group");

/// Examples have fixed names and select widely, so they share a cluster only with each other.
pub fn start() -> (Sandbox, Operator) {
    static PLANE: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| {
        let plane = ControlPlane::start();
        plane.serve_stand_in(ARGO_CD, "Namespaced");
        plane.serve_stand_in(GROUP, "Cluster");
        plane.apply(&example("namespaces.yaml"));
        plane.into()
    });
    let s = Sandbox::on(PLANE.clone());
    let operator = s.operator().start();
    (s, operator)
}

pub fn apply_until_ready(s: &Sandbox, file: &str) {
    let config = s.apply(&example(file));
    let kind = (NAMESPACE_CONFIG.0, config["kind"].as_str().unwrap());
    s.wait_ready(kind, config["metadata"]["name"].as_str().unwrap());
}

fn files_in(folder: &str) -> Vec<String> {
    let entries = repository().join("examples").join(folder).read_dir();
    let names = entries.unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn no_example_lacks_a_test_or_a_line_in_the_index() {
    let tests = [
        include_str!("examples.rs"),
        include_str!("argocd.rs"),
        include_str!("authors.rs"),
        include_str!("recipes.rs"),
        include_str!("tenant_life.rs"),
    ]
    .concat();
    let index = include_str!("../../docs/recipes.md");
    for name in files_in("") {
        assert!(
            name == "tests" || tests.contains(&format!("\"{name}")),
            "{name}"
        );
        let is_listed = index.contains(&format!("examples/{name}"));
        assert!(name == "README.md" || is_listed, "{name}");
    }
}

#[test]
fn companion_argocd() {
    let (s, _operator) = start();
    apply_until_ready(&s, "companion-argocd.yaml");
    assert!(s.exists(ARGO_CD, "shop-argo/argocd") && s.exists(RESOURCE_QUOTA, "shop-argo/argocd"));
    assert!(!s.exists(NAMESPACE, "infra-argo") && !s.exists(NAMESPACE, "openshift-gitops"));
}

#[test]
fn pull_secret() {
    let (s, _operator) = start();
    let original = |content: &str| {
        let secret = s.apply(&format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: registry, namespace: default}},
               type: kubernetes.io/dockerconfigjson, stringData: {{.dockerconfigjson: '{content}'}}}}"
        ));
        secret["data"].clone()
    };
    let first = original(r#"{"auths": {}}"#);
    s.wait_for(SERVICE_ACCOUNT, "shop/default");
    let own_entry = json!({"imagePullSecrets": [{"name": "own"}]});
    s.merge_patch(SERVICE_ACCOUNT, "shop/default", own_entry.clone());
    apply_until_ready(&s, "pull-secret.yaml");
    assert_eq!(s.get(SECRET, "infra/registry")["data"], first);
    let entries = &s.get(SERVICE_ACCOUNT, "shop/default")["imagePullSecrets"];
    assert_eq!(*entries, json!([{"name": "own"}, {"name": "registry"}]));

    let second = original(r#"{"auths": {"registry.example.com": {}}}"#);
    s.wait_until(SECRET, "shop/registry", |copy| copy["data"] == second);
    s.delete(SECRET, "default/registry");
    s.wait_condition(NAMESPACE_CONFIG, "pull-secret", "Stalled");
    assert_eq!(s.get(SECRET, "shop/registry")["data"], second);

    s.delete(NAMESPACE_CONFIG, "pull-secret");
    s.wait_gone(SECRET, "shop/registry");
    s.wait_until(SERVICE_ACCOUNT, "shop/default", |account| {
        account["imagePullSecrets"] == own_entry["imagePullSecrets"]
    });
}

#[test]
fn pod_security() {
    const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
    let (s, _operator) = start();
    let before = s.namespace("$ID", &[(ENFORCE, "baseline")]);
    apply_until_ready(&s, "pod-security.yaml");
    let level = |name| s.get(NAMESPACE, name)["metadata"]["labels"][ENFORCE].take();
    assert_eq!(
        [level("$ID"), level("infra")],
        [json!("restricted"), json!(null)]
    );

    s.delete(NAMESPACE_CONFIG, "pod-security");
    s.wait_until(NAMESPACE, "$ID", |namespace| {
        namespace["metadata"]["labels"] == before["metadata"]["labels"]
    });
}

#[test]
fn quota_jinja() {
    let (s, _operator) = start();
    apply_until_ready(&s, "quota-jinja.yaml");
    let large = s.get(RESOURCE_QUOTA, "shop/compute");
    assert_eq!(
        large["spec"]["hard"],
        json!({"requests.cpu": "16", "requests.memory": "64Gi"})
    );
    let smallest = json!({"requests.cpu": "4", "requests.memory": "16Gi"});
    assert_eq!(
        s.get(RESOURCE_QUOTA, "infra/compute")["spec"]["hard"],
        smallest
    );

    let relabel = json!({"metadata": {"labels": {"example.com/size": "misspelt"}}});
    s.merge_patch(NAMESPACE, "shop", relabel);
    let small = s.wait_until(RESOURCE_QUOTA, "shop/compute", |quota| {
        quota["spec"]["hard"]["requests.cpu"] == "4"
    });
    assert_eq!(small["metadata"]["uid"], large["metadata"]["uid"]);
}

#[test]
fn canary() {
    let (s, _operator) = start();
    apply_until_ready(&s, "canary.yaml");
    s.apply(&example("canary.yaml").replace("memory: 8Gi", "memory: 16GB"));
    let halted = s.wait_condition(NAMESPACE_CONFIG, "memory", "Stalled");
    assert!(health(&halted).starts_with("Degraded"));
    let failures = halted["status"]["failures"].as_array().unwrap();
    assert!(
        failures.iter().all(|failure| failure["subject"] == "infra"),
        "{failures:?}"
    );

    apply_until_ready(&s, "canary.yaml");
    let gated = "waves:\n      - {size: 1, approval: true}";
    s.apply(
        &example("canary.yaml")
            .replace("8Gi", "9Gi")
            .replace("waves:", gated),
    );
    s.wait_until(NAMESPACE_CONFIG, "memory", |config| {
        health(config).starts_with("Suspended")
    });
    assert_eq!(
        s.get(RESOURCE_QUOTA, "shop/memory")["spec"]["hard"]["limits.memory"],
        "8Gi"
    );
}

#[test]
fn bundle() {
    let (s, _operator) = start();
    apply_until_ready(&s, "bundle.yaml");
    assert!(s.exists(SERVICE_ACCOUNT, "inventory/scanner"));
    let binding = s.get(CLUSTER_ROLE_BINDING, "inventory-scanner");
    assert_eq!(binding["subjects"][0]["namespace"], "inventory");
}

#[test]
fn group_sandbox() {
    let (s, _operator) = start();
    for name in ["team-blue", "auditors"] {
        s.apply(
            &json!({"apiVersion": GROUP.0, "kind": GROUP.1, "metadata": {"name": name}})
                .to_string(),
        );
    }
    apply_until_ready(&s, "group-sandbox.yaml");
    let binding = s.get(ROLE_BINDING, "team-blue-sandbox/members");
    assert_eq!(binding["subjects"][0]["name"], "team-blue");
    assert!(!s.exists(NAMESPACE, "auditors-sandbox"));
}

/// Stands in for Argo CD: applies what an Application points at, and the Applications in that.
fn sync(s: &Sandbox, application: &Value) {
    let text = |pointer| application.pointer(pointer).unwrap().as_str().unwrap();
    let (path, namespace) = (
        text("/spec/source/path"),
        text("/spec/destination/namespace"),
    );
    let spec = &application["spec"];
    if spec["syncPolicy"]["syncOptions"]
        .to_string()
        .contains("CreateNamespace=true")
    {
        s.namespace(namespace, &[]);
    }
    let manifests = match path.strip_prefix("examples/") {
        Some(folder) => {
            let read = |name: &String| example(&format!("{folder}/{name}"));
            files_in(folder)
                .iter()
                .map(read)
                .collect::<Vec<_>>()
                .join("---\n")
        }
        None => {
            assert_eq!(
                (path, text("/metadata/name")),
                ("charts/nsconfig", "nsconfig")
            );
            let values = spec["source"]["helm"]["valuesObject"].to_string();
            let [version, policies] = crate::support::server_flags(s);
            nsconfig_testkit::try_render_chart(&values, &["-n", namespace, &version, &policies])
                .ok()
        }
    };
    for object in nsconfig_yaml::parse_documents(&manifests).unwrap() {
        match object["kind"].as_str() {
            Some("Application") => sync(s, &object),
            _ => drop(s.apply_as("argocd-controller", &object.to_string())),
        }
    }
}

#[test]
fn gitops_layout() {
    let s = Sandbox::on(ControlPlane::bare());
    sync(
        &s,
        &nsconfig_yaml::parse_documents(&example("gitops/root.yaml")).unwrap()[1],
    );
    let _operator = Operator::of_deployment(&s, "nsconfig/nsconfig").start();
    for name in ["access", "baseline"] {
        eventually("a healthy config", || {
            let health = health(&s.get(NAMESPACE_CONFIG, name));
            health.starts_with("Healthy").then_some(()).ok_or(health)
        });
    }
    let binding = s.get(ROLE_BINDING, "billing/team");
    assert_eq!(binding["subjects"][0]["name"], "team-finance");
    assert!(
        s.exists(NETWORK_POLICY, "catalog/same-team") && s.exists(LIMIT_RANGE, "catalog/defaults")
    );
    s.namespace("no-team", &[]);
    let policy = s.wait_for(NETWORK_POLICY, "no-team/same-team");
    assert_eq!(
        policy["spec"]["ingress"],
        json!([{"from": [{"podSelector": {}}]}])
    );
    for crd in s.list(CRD, "", "") {
        let options = &crd["metadata"]["annotations"]["argocd.argoproj.io/sync-options"];
        assert_eq!(options, "Prune=false,Delete=false");
    }
}

#[test]
fn argocd_patches() {
    let (s, _operator) = start();
    s.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, namespace: $ID-system}, data: {url: kept}}");
    s.apply("{apiVersion: argoproj.io/v1beta1, kind: ArgoCD, metadata: {name: argocd, namespace: $ID-system}}");
    let patch = |object: &str, file: &str| -> Value {
        let file = format!(
            "--patch-file={}",
            repository().join("examples").join(file).display()
        );
        let patch = [
            "patch",
            object,
            "-n=$ID-system",
            "--type=merge",
            "-o=json",
            &file,
        ];
        s.kubectl(&patch).ok().parse().unwrap()
    };
    let map = patch("configmap/argocd-cm", "argocd/argocd-cm.patch.yaml");
    let instance = patch("argocd/argocd", "argocd/argocd-operator.patch.yaml");
    assert_eq!(map["data"]["url"], "kept");
    let checks = instance["spec"]["resourceHealthChecks"].as_array().unwrap();
    assert_eq!(checks.len(), 4);
    for check in checks {
        let [group, kind] = ["group", "kind"].map(|field| check[field].as_str().unwrap());
        let key = format!("resource.customizations.health.{group}_{kind}");
        assert_eq!(check["check"], map["data"][key]);
    }
}
