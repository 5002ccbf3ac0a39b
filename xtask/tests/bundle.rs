//! The bundle, installed with the requests that OLM sends, so that the tests need no OLM.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use nsconfig_api::{ConfigKind, crd};
use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{ControlPlane, Operator, Sandbox, consistently, eventually, run, skip};
use serde_json::{Value, json};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const POLICY: Kind = (ADMISSION, "ValidatingAdmissionPolicy");
const BINDING: Kind = (ADMISSION, "ValidatingAdmissionPolicyBinding");
const AUTHORS: &str = "nsconfig.nsconfig.authors";
/// Not the chart's namespace, on which nothing in the bundle may depend.
const NAMESPACE_OF_OPERATOR: &str = "operators";
const JSON: &str = "application/json";

const CONFIG: &str = r#"
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata: {name: main, finalizers: [namespaceconfig-controller]}
spec:
  labelSelector: {matchLabels: {test: $ID}}
  templates:
  - objectTemplate: "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: '{{ .Name }}'}, data: {a: b}}"
"#;

struct Bundle {
    csv: Value,
    others: Vec<Value>,
    catalog: Vec<Value>,
}

fn documents(file: &Path) -> Vec<Value> {
    nsconfig_yaml::parse_documents(&fs::read_to_string(file).unwrap()).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().expect("a list")
}

fn bundle(arguments: &[&str]) -> Bundle {
    let folder = tempfile::tempdir().unwrap();
    let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
    xtask.args(["bundle", "--output"]).arg(folder.path());
    run(xtask.args(arguments), "").ok();
    let files = fs::read_dir(folder.path().join("bundle/manifests")).unwrap();
    let (mut csvs, others): (Vec<_>, _) = files
        .flat_map(|file| documents(&file.unwrap().path()))
        .partition(|object| object["kind"] == "ClusterServiceVersion");
    Bundle {
        csv: csvs.remove(0),
        others,
        catalog: documents(&folder.path().join("catalog/nsconfig/catalog.yaml")),
    }
}

#[test]
fn the_catalogue_offers_the_bundle_as_an_upgrade_from_every_earlier_version() {
    let Bundle {
        csv,
        mut others,
        catalog,
    } = bundle(&["--image=example.com/a:1", "--bundle-image=example.com/b:1"]);
    let [package, channel, entry] = &catalog[..] else {
        panic!("{catalog:?}");
    };
    let earlier = concat!("<", env!("CARGO_PKG_VERSION"));
    let name = &csv["metadata"]["name"];
    assert_eq!(package["defaultChannel"], channel["name"]);
    assert_eq!(
        channel["entries"],
        json!([{"name": name, "skipRange": earlier}])
    );
    assert_eq!(entry["name"], *name);
    assert_eq!(entry["image"], "example.com/b:1");
    assert!(!csv.to_string().contains("localhost/"));
    let pod = &csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["image"], "example.com/a:1");

    let properties = items(&entry["properties"]).iter();
    let mut embedded: Vec<Value> = properties
        .filter_map(|property| property["value"]["data"].as_str())
        .map(|data| serde_json::from_slice(&BASE64_STANDARD.decode(data).unwrap()).unwrap())
        .collect();
    others.push(csv);
    embedded.sort_by_key(Value::to_string);
    others.sort_by_key(Value::to_string);
    assert_eq!(embedded, others);
}

fn cluster_role(s: &Sandbox, metadata: Value, rules: &Value) {
    let (api_version, kind) = CLUSTER_ROLE;
    let role =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules});
    s.apply(&role.to_string());
}

/// All but the operator's rights. OLM replaces a CRD whole, and gives `edit` and `admin` rights over its kind.
fn install_objects(s: &Sandbox, bundle: &Bundle) {
    for mut object in bundle.others.iter().cloned() {
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        if object["kind"] == "Service" {
            object["metadata"]["namespace"] = NAMESPACE_OF_OPERATOR.into();
        }
        match s.try_get(CRD, &name) {
            Some(old) => {
                object["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
                let path = s.path(CRD, &name).unwrap();
                s.request("PUT", &path, JSON, &object).unwrap()
            }
            None => s.create(&object.to_string()),
        };
    }
    for owned in items(&bundle.csv["spec"]["customresourcedefinitions"]["owned"]) {
        let (plural, group) = owned["name"].as_str().unwrap().split_once('.').unwrap();
        let edit = json!(["create", "update", "patch", "delete"]);
        for (role, verbs) in [("edit", edit), ("admin", json!(["*"]))] {
            let labels = json!({format!("rbac.authorization.k8s.io/aggregate-to-{role}"): "true"});
            let metadata = json!({"name": format!("{plural}-{role}"), "labels": labels});
            let rule = json!({"apiGroups": [group], "resources": [plural], "verbs": verbs});
            cluster_role(s, metadata, &json!([rule]));
        }
    }
    let deployment = &bundle.csv["spec"]["install"]["spec"]["deployments"][0];
    let account = &deployment["spec"]["template"]["spec"]["serviceAccountName"];
    for ((api_version, kind), name, spec) in [
        (SERVICE_ACCOUNT, account, &Value::Null),
        (DEPLOYMENT, &deployment["name"], &deployment["spec"]),
    ] {
        let metadata = json!({"name": name, "namespace": NAMESPACE_OF_OPERATOR});
        let object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        s.create(&object.to_string());
    }
}

/// For all namespaces, OLM grants `permissions` in the whole cluster too.
fn grant_rights(s: &Sandbox, bundle: &Bundle) {
    let install = &bundle.csv["spec"]["install"]["spec"];
    let permissions = ["clusterPermissions", "permissions"].map(|field| items(&install[field]));
    for (index, permission) in permissions.concat().iter().enumerate() {
        let name = format!("granted-{index}");
        cluster_role(s, json!({"name": name}), &permission["rules"]);
        let account = permission["serviceAccountName"].as_str().unwrap();
        let role = format!("--clusterrole={name}");
        let subject = format!("--serviceaccount={NAMESPACE_OF_OPERATOR}:{account}");
        s.kubectl(&["create", "clusterrolebinding", &name, &role, &subject])
            .ok();
    }
}

/// The incumbent's CRD, a config that it holds, and the object that it made. Returns that object.
fn leave_what_the_incumbent_leaves(s: &Sandbox) -> Value {
    let mut old = crd(ConfigKind::Namespace);
    old["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    s.create(&old.to_string());
    s.create(CONFIG);
    s.namespace("shop", &[]);
    let path = "/api/v1/namespaces/shop/configmaps?fieldManager=manager";
    let settings = json!({"metadata": {"name": "settings"}, "data": {"a": "b"}});
    s.request("POST", path, JSON, &settings).unwrap()
}

fn wait_until_refused(s: &Sandbox, user: &str, reason: &str) {
    let (user, config) = (format!("--as={user}"), CONFIG.replace("main", "other"));
    eventually(&format!("a refusal of {user}"), || {
        let reply = s.kubectl_with_input(&["create", &user, "--dry-run=server", "-f-"], &config);
        let is_refused = reply.stderr.contains(reason);
        is_refused.then_some(()).ok_or(reply.stderr)
    });
}

/// One story, since it needs a control plane of its own.
#[test]
fn the_bundle_replaces_the_incumbent_and_keeps_authors_guarded() {
    let s = Sandbox::on(ControlPlane::bare());
    if !s.serves_policies() {
        return skip("the bundle needs Kubernetes 1.30");
    }
    let settings = leave_what_the_incumbent_leaves(&s);
    let bundle = bundle(&[]);
    s.kubectl(&["create", "namespace", NAMESPACE_OF_OPERATOR])
        .ok();
    install_objects(&s, &bundle);

    // With no right to install the policies, the operator says so and does no work.
    let pod = format!("{NAMESPACE_OF_OPERATOR}/nsconfig");
    let mut operator = Operator::of_deployment(&s, &pod).without("--leader-elect");
    operator.spawn();
    eventually("a complaint", || operator.logs().contains("unguarded"));
    assert_eq!(operator.probe("/readyz"), Some(503));
    grant_rights(&s, &bundle);
    eventually("readiness", || operator.probe("/readyz") == Some(200));
    let policy = s.get(POLICY, AUTHORS);

    s.nsconfig(&["adopt", "--yes"]).ok();
    s.wait_ready(NAMESPACE_CONFIG, "main");
    let examples = bundle.csv["metadata"]["annotations"]["alm-examples"].as_str();
    for example in items(&examples.unwrap().parse().unwrap()) {
        let check = ["create", "--dry-run=server", "--warnings-as-errors", "-f-"];
        s.kubectl_with_input(&check, &example.to_string()).ok();
    }

    // The rights that OLM adds to `edit` and to a namespace's `admin` make nobody an author.
    for binding in [
        "create clusterrolebinding ed --clusterrole=edit --user=ed",
        "create rolebinding ad --clusterrole=admin --user=ad -n shop",
    ] {
        s.kubectl(&Vec::from_iter(binding.split(' '))).ok();
    }
    wait_until_refused(&s, "ed", "takes the verb escalate");
    wait_until_refused(&s, "ad", "at the cluster scope");

    s.delete(BINDING, AUTHORS);
    s.wait_for(BINDING, AUTHORS);
    let nothing = json!({"objectSelector": {"matchLabels": {"matches": "nothing"}}});
    let blind = json!({"spec": {"matchConstraints": nothing}});
    assert_ne!(
        s.merge_patch(POLICY, AUTHORS, blind)["spec"],
        policy["spec"]
    );
    s.wait_until(POLICY, AUTHORS, |now| now["spec"] == policy["spec"]);

    // A restart writes nothing.
    operator.stop();
    let user = format!("system:serviceaccount:{NAMESPACE_OF_OPERATOR}:nsconfig");
    let audit = s.plane().audit().by(&user);
    operator.restart();
    consistently(Duration::from_secs(1), || {
        let mut writes = audit.writes().into_iter();
        !writes.any(|write| ADMISSION.starts_with(&format!("{}/", write.group)))
    });

    // An upgrade finds the policies of an earlier release.
    operator.stop();
    let earlier = json!({"spec": {"validations": [{"expression": "true"}]}});
    s.merge_patch(POLICY, AUTHORS, earlier);
    operator.restart();
    let upgraded = s.get(POLICY, AUTHORS);
    assert_eq!(upgraded["spec"], policy["spec"]);

    let uid = |object: &Value| object["metadata"]["uid"].clone();
    assert_eq!(uid(&upgraded), uid(&policy));
    assert_eq!(uid(&s.get(CONFIG_MAP, "shop/settings")), uid(&settings));
}
