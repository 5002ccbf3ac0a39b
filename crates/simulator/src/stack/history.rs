//! Histories of a small application in each namespace: a password, a server, its client and a disk.

use std::time::Duration;

use fastrand::Rng;
use nsconfig_histories::{Fault, Key};
use serde_json::{Value, json};

pub const SUBJECTS: usize = 3;
const ROUNDS: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// Of the server and the client. It only rises.
    pub version: u32,
    /// Part of the Secret's type, which is immutable.
    pub secret_type: u32,
    /// The disk's `deletionPolicy`, where it is rendered.
    pub disk: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Apply(Spec),
    /// Makes or deletes a config of higher priority, which disputes a field of the server.
    SetOverride(bool),
    /// The server's controller reports that its present version is ready.
    ReportReady(usize),
    /// A tenant puts back the marks that the disk had while it could be deleted.
    ReplayMarks(usize),
    /// The operator may not make requests for this resource, or with none, may again.
    Forbid(Option<&'static str>),
    Pause(Duration),
    Fault(Fault),
}

pub fn namespace(subject: usize) -> String {
    format!("$ID-s{subject}")
}

pub fn object(name: &str, subject: usize) -> Key {
    let resource = match name {
        "password" => "secrets",
        _ => "configmaps",
    };
    Key::new(resource, &namespace(subject), name)
}

fn config_map(name: &str, data: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{{data}}} }}")
}

fn selecting(mut spec: Value) -> Value {
    spec["labelSelector"] = json!({"matchLabels": {"member": "true"}});
    json!({"spec": spec})
}

pub fn override_manifest() -> Value {
    let template = json!({"objectTemplate": config_map("server", "mode: high")});
    selecting(json!({"priority": 10, "templates": [template]}))
}

impl Spec {
    pub fn manifest(&self) -> Value {
        let version = format!("version: v{}", self.version);
        let secret = format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: password}}, type: example.com/t{}}}",
            self.secret_type
        );
        let mut templates = vec![
            json!({"objectTemplate": secret, "recreate": true, "generate": {"pin": {"length": 16}}}),
            json!({
                "name": "server",
                "objectTemplate": config_map("server", &format!("{version}, mode: low")),
                "readyWhen": "{{ eq .data.version .metadata.annotations.ready }}",
            }),
            json!({"objectTemplate": config_map("client", &version), "after": ["server"]}),
        ];
        templates.extend(self.disk.map(
            |policy| json!({"objectTemplate": config_map("disk", "a: b"), "deletionPolicy": policy}),
        ));
        selecting(json!({"wait": true, "timeout": "2m", "templates": templates}))
    }
}

pub fn generate(seed: u64) -> Vec<Vec<Step>> {
    let mut rng = Rng::with_seed(seed);
    let mut spec = Spec {
        disk: Some("Delete"),
        ..Spec::default()
    };
    let round = |number| {
        let mut steps = match number {
            0 => vec![Step::Apply(spec.clone())],
            _ => Vec::from_iter((0..rng.u32(2..7)).map(|_| change(&mut rng, &mut spec))),
        };
        for _ in 0..rng.u32(1..4) {
            let pause = Step::Pause(Duration::from_millis([20, 300, 1000, 2500][rng.usize(..4)]));
            steps.insert(rng.usize(..=steps.len()), pause);
            let fault = Step::Fault(Fault::random(&mut rng));
            steps.insert(rng.usize(..=steps.len()), fault);
        }
        steps
    };
    (0..ROUNDS).map(round).collect()
}

fn change(rng: &mut Rng, spec: &mut Spec) -> Step {
    let anyone = rng.usize(..SUBJECTS);
    match rng.u8(..16) {
        0..3 => return Step::ReportReady(anyone),
        3..6 => return Step::ReplayMarks(anyone),
        6 => return Step::SetOverride(rng.bool()),
        7 | 8 => return Step::Forbid([None, Some("secrets"), Some("configmaps")][rng.usize(..3)]),
        9 => spec.version += 1,
        10..13 => spec.secret_type += 1,
        _ => {
            spec.disk = match spec.disk {
                Some("Retain") if rng.u8(..4) > 0 => None,
                Some("Delete") => Some("Retain"),
                _ => Some("Delete"),
            }
        }
    }
    Step::Apply(spec.clone())
}
