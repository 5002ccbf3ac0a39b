//! The Helm chart, and its pod on a cluster that has no kubelet.

use std::process::Command;

use serde_json::Value;

use crate::kinds::DEPLOYMENT;
use crate::{Client, Operator, Output, chart, program, run};

/// `helm template` of the release `nsconfig` in the namespace `ops`, with these values.
pub fn try_render_chart(values: &str, arguments: &[&str]) -> Output {
    let mut helm = Command::new(program("helm"));
    helm.env_clear().env("KUBECONFIG", "/dev/null");
    helm.args(["template", "nsconfig", &chart(), "-n", "ops", "-f", "-"]);
    run(helm.args(arguments), values)
}

/// The first object of this kind among what the chart renders.
#[track_caller]
pub fn render_from_chart(kind: &str, values: &str) -> Value {
    let objects = nsconfig_yaml::parse_documents(&try_render_chart(values, &[]).ok());
    let mut objects = objects.expect("YAML").into_iter();
    objects.find(|object| object["kind"] == kind).expect(kind)
}

impl Operator {
    /// The operator as a pod of this Deployment would run it: with its arguments, environment and
    /// ServiceAccount. Only the addresses differ, which become free ports on loopback.
    #[track_caller]
    pub fn of_deployment(client: &Client, name: &str) -> Self {
        let deployment = client.get(DEPLOYMENT, name);
        let text = |value: &Value| value.as_str().expect("text").to_owned();
        let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let namespace = text(&deployment["metadata"]["namespace"]);
        let pod = &deployment["spec"]["template"]["spec"];
        let container = &pod["containers"][0];

        let account = client.as_service_account(&namespace, &text(&pod["serviceAccountName"]));
        let mut operator = Operator::new(&account);
        let arguments: Vec<String> = items(&container["args"]).iter().map(text).collect();
        assert_eq!(arguments[0], "run");
        for argument in &arguments[1..] {
            operator = match argument.split_once("-bind-address=:") {
                Some((flag, _)) => {
                    let port = match flag {
                        "--metrics" => operator.metrics_port(),
                        _ => operator.probe_port(),
                    };
                    let address = format!("127.0.0.1:{port}");
                    operator.flag(&format!("{flag}-bind-address"), &address)
                }
                None => operator.arg(argument),
            };
        }
        for variable in items(&container["env"]) {
            let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
                Some("metadata.namespace") => namespace.clone(),
                _ => text(&variable["value"]),
            };
            operator = operator.env(&text(&variable["name"]), &value);
        }
        operator
    }
}
