//! What the chart renders, and what Helm and the API server make of it.

use nsconfig_api::{ConfigKind, crd};
use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{
    ControlPlane, Sandbox, chart, eventually, render_from_chart, try_render_chart,
};
use serde_json::json;

use crate::support::server_flags;

#[test]
fn every_option_gives_objects_that_the_server_accepts() {
    let s = Sandbox::new();
    let values = "
        replicas: 2
        image: {digest: 'sha256:0000000000000000000000000000000000000000000000000000000000000000'}
        imagePullSecrets: [{name: registry}]
        watchNamespaces: [$ID-system]
        namespaceSelector: tier in (a,b)
        defaultServiceAccount: $ID-system/writer
        retainKinds: [Secret]
        extraArgs: [--concurrency=4]
        extraEnv: [{name: SYNC_PERIOD_SECONDS, value: '600'}]
        crds: {enabled: false}
        serviceAccount: {name: '123', annotations: {a: b}}
        ports: {metrics: 9000, probes: 9000}
        monitoring: {dashboard: {enabled: true}}
        podAnnotations: {a: 'no'}
        podLabels: {a: '007'}
        priorityClassName: system-cluster-critical
        tolerations: [{operator: Exists}]
        affinity: {nodeAffinity: {}}";
    let [version, policies] = server_flags(&s);
    let flags = ["-n", &s.expand("$ID-system"), &version, &policies];
    let rendered = try_render_chart(&s.expand(values), &flags).ok();
    let apply = ["create", "--dry-run=server", "--validate=strict", "-f", "-"];
    let created = s.kubectl_with_input(&apply, &rendered).ok();
    for kind in ["deployment", "poddisruptionbudget", "configmap", "role."] {
        assert!(created.contains(kind), "{created}");
    }
    assert!(!rendered.contains("helm.sh/hook"));
    s.helm(&["lint", "--strict", &chart()]).ok();
}

#[test]
fn a_mistake_in_the_values_is_refused_by_name() {
    for (values, name) in [
        ("watchNamespace: [a]", "watchNamespace"),
        ("watchNamespaces: a,b", "watchNamespaces"),
        ("watchNamespaces: ['']", "watchNamespaces"),
        ("rbac: {rule: []}", "rule"),
        ("defaultServiceAccount: writer", "defaultServiceAccount"),
    ] {
        let error = try_render_chart(values, &[]).err();
        assert!(error.contains("schema") && error.contains(name), "{error}");
    }
}

#[test]
fn an_older_cluster_goes_without_admission_policies_only_when_told_to() {
    let render = |values, version| try_render_chart(values, &["--kube-version", version]);
    let policy = "kind: ValidatingAdmissionPolicy";
    assert!(render("", "1.30.2-eks-1552ad0").ok().contains(policy));
    let refusal = render("", "1.29.4").err();
    assert!(refusal.contains("admissionPolicy.enabled=false"));
    let told = render("admissionPolicy: {enabled: false}", "1.29.4").ok();
    assert!(!told.contains(policy));
}

#[test]
fn the_roles_that_may_patch_a_config_come_only_with_the_policy() {
    let roles = |values| {
        let rendered = try_render_chart(values, &["--show-only=templates/user-roles.yaml"]).ok();
        assert!(!rendered.contains("aggregat") && !rendered.contains("Binding"));
        ["viewer", "approver", "author"]
            .map(|role| rendered.contains(&format!("nsconfig.ops:{role}")))
    };
    assert_eq!(roles(""), [true; 3]);
    assert_eq!(
        roles("admissionPolicy: {enabled: false}"),
        [true, false, false]
    );
}

#[test]
fn the_pod_passes_the_restricted_level_and_probes_the_ports_that_it_opens() {
    let s = Sandbox::new();
    s.namespace(
        "$ID",
        &[("pod-security.kubernetes.io/enforce", "restricted")],
    );
    s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: nsconfig, namespace: $ID}}");
    let mut spec = render_from_chart("Deployment", "")["spec"]["template"]["spec"].take();
    let path = "/api/v1/namespaces/$ID/pods?dryRun=All";
    let create = |spec: &_| {
        let pod = json!({"metadata": {"name": "pod"}, "spec": spec});
        s.request("POST", path, "application/json", &pod)
    };
    eventually("the pod to be admitted", || create(&spec));

    let container = &spec["containers"][0];
    let has_argument = |flag: String| container["args"].as_array().unwrap().contains(&json!(flag));
    for probe in ["livenessProbe", "readinessProbe"] {
        let port = &container[probe]["httpGet"]["port"];
        assert!(has_argument(format!("--health-probe-bind-address=:{port}")));
    }
    let port = &container["ports"][0]["containerPort"];
    assert!(has_argument(format!("--metrics-bind-address=:{port}")));
    // OpenShift refuses a user id outside the namespace's range.
    assert!(!spec.to_string().contains("runAsUser"));

    spec["securityContext"].take();
    assert!(create(&spec).unwrap_err().message.contains("PodSecurity"));
}

/// The incumbent's CRDs belong to no Helm release, and another manager owns their schema.
#[test]
fn the_chart_installs_over_the_crds_of_the_incumbent() {
    let s = Sandbox::on(ControlPlane::bare());
    for kind in ConfigKind::ALL {
        let mut old = crd(kind);
        old["metadata"]["annotations"] =
            json!({"controller-gen.kubebuilder.io/version": "v0.11.1"});
        let fields = &mut old["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
        let known = ["labelSelector", "annotationSelector", "templates"];
        let spec = fields["spec"]["properties"].as_object_mut().unwrap();
        spec.retain(|name, _| known.contains(&name.as_str()));
        s.create(&old.to_string());
    }
    let config = s.create(
        "{apiVersion: redhatcop.redhat.io/v1alpha1, kind: NamespaceConfig,
          metadata: {name: old, finalizers: [namespaceconfig-controller]},
          spec: {labelSelector: {}, templates: [{objectTemplate: '', excludedPaths: [.metadata]}]}}",
    );
    let name = ConfigKind::Namespace.crd_name();
    let before = s.get(CRD, &name);

    let is_helm_3 = s.helm(&["version", "--short"]).ok().starts_with("v3");
    let flags = ["--take-ownership", "--force-conflicts"];
    let flags = if is_helm_3 { &flags[..1] } else { &flags };
    s.install_chart("$ID-system", "", flags).ok();
    let after = s.get(CRD, &name);
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    let ours = crd(ConfigKind::Namespace);
    assert_eq!(after["spec"]["versions"], ours["spec"]["versions"]);

    s.install_chart("$ID-system", "", &[]).ok();
    s.helm(&["uninstall", "nsconfig", "-n", "$ID-system"]).ok();
    assert!(s.exists(CRD, &name));
    assert_eq!(s.get(NAMESPACE_CONFIG, "old"), config);
}
