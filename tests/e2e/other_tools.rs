//! docs/other-tools.md: its configs adopt what Kyverno, Capsule and HNC leave, and its removals delete none of that.

use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{ControlPlane, Sandbox, program, run};
use serde_json::{Value, json};

use crate::support::*;

const GUIDE: &str = include_str!("../../docs/other-tools.md");
const TENANT: Kind = ("capsule.clastix.io/v1beta2", "Tenant");
const GLOBAL_RESOURCE: Kind = (TENANT.0, "GlobalTenantResource");
const TENANT_RESOURCE: Kind = (TENANT.0, "TenantResource");
const ANCHOR: Kind = ("hnc.x-k8s.io/v1alpha2", "SubnamespaceAnchor");
const HIERARCHY: Kind = (ANCHOR.0, "HierarchyConfiguration");

/// These tests share a control plane of their own, as the guide's names have no `$ID` and the
/// garbage collector must know the tools' kinds from its start.
fn sandbox() -> Sandbox {
    static PLANE: Mutex<Weak<ControlPlane>> = Mutex::new(Weak::new());
    let mut shared = PLANE.lock().unwrap();
    let plane = shared.upgrade().unwrap_or_else(|| {
        Arc::new(ControlPlane::start_with(|plane| {
            plane.install_crds();
            for kind in [TENANT, GLOBAL_RESOURCE] {
                plane.serve_stand_in(kind, "Cluster");
            }
            for kind in [TENANT_RESOURCE, ANCHOR, HIERARCHY] {
                plane.serve_stand_in(kind, "Namespaced");
            }
        }))
    });
    *shared = Arc::downgrade(&plane);
    Sandbox::on(plane)
}

/// The last block in this language under the guide's heading for a tool.
fn block(tool: &str, language: &str) -> &'static str {
    let mut sections = GUIDE.split("\n## ");
    let section = sections.find(|section| section.starts_with(tool)).unwrap();
    let blocks = section.split("```").skip(1).step_by(2);
    let texts = blocks.filter_map(|block| block.strip_prefix(language));
    texts.last().unwrap()
}

fn run_removal(s: &Sandbox, tool: &str) {
    let kubectl = program("kubectl");
    let mut shell = s.command(Path::new("/bin/sh"), &["-ec", block(tool, "sh")]);
    run(shell.env("PATH", kubectl.parent().unwrap()), "").ok();
}

/// Applies a config, and adopts while its operator runs. Returns what `adopt` printed.
fn adopt(s: &Sandbox, config: &str) -> String {
    let config = s.apply(config);
    let name = config["metadata"]["name"].as_str().unwrap();
    s.wait_until(NAMESPACE_CONFIG, name, |config| {
        config["status"]["objects"]["merged"].as_u64() > Some(0)
    });
    let arguments = ["adopt", name, "--yes", "--config-selector=test=$ID"];
    let printed = s.account().nsconfig(&arguments).ok();
    s.wait_ready(NAMESPACE_CONFIG, name);
    printed
}

/// A plain creation under a tool's field manager.
fn create_as(s: &Sandbox, manager: &str, kind: Kind, mut object: Value) -> Value {
    (object["apiVersion"], object["kind"]) = (kind.0.into(), kind.1.into());
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    let path = s.path(kind, &format!("{namespace}/")).unwrap();
    let path = format!("{path}?fieldManager={manager}");
    s.request("POST", &path, "application/json", &object)
        .unwrap()
}

/// The object is the same one, is not on its way out, is nsconfig's alone, and has just these other labels.
#[track_caller]
fn assert_taken_over(s: &Sandbox, before: &Value, mut labels: Value) {
    let text = |pointer| before.pointer(pointer).unwrap().as_str().unwrap();
    let name = format!("{}/{}", text("/metadata/namespace"), text("/metadata/name"));
    let now = s.get((text("/apiVersion"), text("/kind")), &name);
    assert_eq!(uid(&now), uid(before));
    assert_eq!(roles(&now), ["Owner"]);
    labels["nsconfig.io/managed"] = "true".into();
    assert_eq!(now["metadata"]["labels"], labels);
    for field in ["ownerReferences", "deletionTimestamp"] {
        assert_eq!(now["metadata"][field], Value::Null, "{name}");
    }
}

fn reference_to(owner: &Value) -> Value {
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": uid(owner)})
}

#[test]
fn kyvernos_objects_are_adopted_and_outlive_their_policy() {
    let s = sandbox();
    let _operator = s.operator().start();
    s.namespace("platform", &[]);
    let trigger = s.namespace("shop", &[("team", "sales")]);
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: licence, namespace: platform}, data: {key: YQ==}}");
    let metadata = |name: &str| {
        json!({"name": name, "namespace": "shop", "labels": {
            "app.kubernetes.io/managed-by": "kyverno",
            "generate.kyverno.io/policy-name": "team-defaults",
            "generate.kyverno.io/policy-namespace": "",
            "generate.kyverno.io/rule-name": name,
            "generate.kyverno.io/trigger-kind": "Namespace",
            "generate.kyverno.io/trigger-uid": uid(&trigger),
        }})
    };
    // Kyverno applies under `useServerSideApply`, and otherwise creates.
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("settings"), "data": {"team": "sales", "region": "north"}});
    let settings = s.apply_as("kyverno-generate", &settings.to_string());
    let [licence, _] = ["licence", "not-moved"].map(|name| {
        let secret = json!({"metadata": metadata(name), "data": {"key": "YQ=="}});
        create_as(&s, "background-controller", SECRET, secret)
    });

    let config = block("Kyverno", "yaml");
    assert!(adopt(&s, config).contains("2 adopted"));
    // Kyverno finds by this label what to delete with a policy.
    let selector = "--selector=generate.kyverno.io/policy-name=team-defaults";
    let deleted = s.kubectl(&["delete", "configmaps,secrets", "-A", "-oname", selector]);
    assert_eq!(deleted.ok().trim(), "secret/not-moved");
    for object in [&settings, &licence] {
        assert_taken_over(&s, object, json!({}));
    }

    s.apply(&config.replace("region: north", ""));
    s.wait_until(CONFIG_MAP, "shop/settings", |settings| {
        settings["data"] == json!({"team": "sales"})
    });
}

#[test]
fn capsules_objects_are_adopted_and_outlive_their_tenant() {
    let s = sandbox();
    let _operator = s.operator().start();
    let [kept, replication, dropped] = [
        (TENANT, "web"),
        (GLOBAL_RESOURCE, "mirror"),
        (TENANT, "ads"),
    ]
    .map(|(kind, name)| {
        let finalizers = ["controller.projectcapsule.dev/finalize"];
        let metadata = json!({"name": name, "finalizers": finalizers});
        create_as(&s, "controller", kind, json!({"metadata": metadata}))
    });
    let metadata = json!({"name": "web-shop", "labels": {"capsule.clastix.io/tenant": "web"}, "ownerReferences": [reference_to(&kept)]});
    let namespace = create_as(&s, "kubectl", NAMESPACE, json!({"metadata": metadata}));
    let policy_of = |tenant: &Value| {
        let name = tenant["metadata"]["name"].as_str().unwrap();
        let mut owner = reference_to(tenant);
        (owner["controller"], owner["blockOwnerDeletion"]) = (true.into(), true.into());
        let labels = json!({"projectcapsule.dev/managed-by": "controller", "projectcapsule.dev/tenant": name, "capsule.clastix.io/network-policy": "0"});
        let metadata = json!({"name": format!("capsule-{name}-0"), "namespace": "web-shop", "labels": labels, "ownerReferences": [owner]});
        let spec = json!({"podSelector": {}, "policyTypes": ["Ingress"]});
        let policy = json!({"metadata": metadata, "spec": spec});
        create_as(&s, "controller", NETWORK_POLICY, policy)
    };
    let [policy, _] = [&kept, &dropped].map(policy_of);
    // A replica is applied, and then given its labels and its owner.
    let mirror = |metadata: &str| config_map(&format!("name: mirror, {metadata}"), "url: a");
    s.apply_as("3k1x/web-shop/web/0/", &mirror("namespace: web-shop"));
    let labels = json!({"projectcapsule.dev/created-by": "replications", "projectcapsule.dev/managed-by": "replications"});
    let patch =
        json!({"metadata": {"labels": labels, "ownerReferences": [reference_to(&replication)]}});
    let replica = s.merge_patch(CONFIG_MAP, "web-shop/mirror", patch);

    let template = json!({"objectTemplate": mirror("")});
    let printed = adopt(&s, &format!("{}  - {template}", block("Capsule", "yaml")));
    for expected in ["2 adopted", "namespaces stay owned by a Tenant"] {
        assert!(printed.contains(expected), "{expected} in {printed}");
    }
    assert!(!printed.contains("objects stay owned"), "{printed}");
    let assert_both_taken_over = || {
        assert_taken_over(&s, &policy, json!({"projectcapsule.dev/tenant": "web"}));
        assert_taken_over(&s, &replica, json!({}));
    };
    assert_both_taken_over();

    // The garbage collector is at work: what was not adopted goes with a Tenant that is simply deleted.
    s.merge_patch(TENANT, "ads", json!({"metadata": {"finalizers": null}}));
    s.delete(TENANT, "ads");
    s.wait_gone(NETWORK_POLICY, "web-shop/capsule-ads-0");

    run_removal(&s, "Capsule");
    assert!(!s.exists(TENANT, "web") && !s.exists(GLOBAL_RESOURCE, "mirror"));
    assert_both_taken_over();
    let now = s.get(NAMESPACE, "web-shop");
    assert_eq!(uid(&now), uid(&namespace));
    assert_eq!(now["status"]["phase"], "Active");
    assert_eq!(now["metadata"]["ownerReferences"], Value::Null);
}

#[test]
fn hncs_copies_are_adopted_and_follow_their_original_without_it() {
    let s = sandbox();
    let _operator = s.operator().start();
    s.namespace("web", &[("web.tree.hnc.x-k8s.io/depth", "0")]);
    s.namespace("web-dev", &[("web.tree.hnc.x-k8s.io/depth", "1")]);
    for (kind, name, finalizer) in [
        (ANCHOR, "web-dev", "hnc.x-k8s.io"),
        (HIERARCHY, "hierarchy", "hnc.x-k8s.io/hasSubnamespace"),
    ] {
        let metadata = json!({"name": name, "namespace": "web", "finalizers": [finalizer]});
        create_as(&s, "manager", kind, json!({"metadata": metadata}));
    }
    let binding = |namespace: &str, labels: Value| {
        let metadata = json!({"name": "viewers", "namespace": namespace, "labels": labels});
        json!({"metadata": metadata, "roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "Group", "name": "web"}]})
    };
    create_as(&s, "kubectl", ROLE_BINDING, binding("web", json!({})));
    let labels = json!({"hnc.x-k8s.io/inherited-from": "web", "app.kubernetes.io/managed-by": "hnc.x-k8s.io"});
    let copy = create_as(&s, "manager", ROLE_BINDING, binding("web-dev", labels));

    assert!(adopt(&s, block("HNC", "yaml")).contains("1 adopted"));
    run_removal(&s, "HNC");
    assert!(!s.exists(ANCHOR, "web/web-dev") && !s.exists(HIERARCHY, "web/hierarchy"));

    let patch = json!({"subjects": [{"kind": "Group", "name": "ops"}]});
    let original = s.merge_patch(ROLE_BINDING, "web/viewers", patch);
    s.wait_until(ROLE_BINDING, "web-dev/viewers", |copy| {
        copy["subjects"] == original["subjects"]
    });
    assert_taken_over(&s, &copy, json!({}));
    assert_eq!(roles(&original), [""; 0]);
}
