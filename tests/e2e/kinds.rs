//! History does not matter, kind by kind: after any edit of a template, and any edit by someone
//! else, an object equals one that was made fresh.
//!
//! A run takes a seeded share of the histories. `NSCONFIG_KINDS=all` takes them all, and `NSCONFIG_SEED` replays one.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use nsconfig_testkit::kinds::EVENT;
use nsconfig_testkit::{Sandbox, eventually_within};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

const VARIANTS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(120);
/// What the server allocates, and what controllers write.
const NOT_OURS: [&str; 8] = [
    "clusterIP",
    "clusterIPs",
    "nodePort",
    "healthCheckNodePort",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
];
/// Where lists are merged, another value in one of these adds an item, and changes none of ours.
const LIST_KEYS: [&str; 4] = ["name", "port", "containerPort", "mountPath"];

#[derive(Deserialize)]
struct Sample {
    r#type: (String, String),
    #[serde(default)]
    metadata: serde_json::Map<String, Value>,
    variants: [Value; VARIANTS],
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Drift {
    Update,
    MergePatch,
    JsonPatch,
    StrategicPatch,
    Apply,
    /// An update with nothing but the changed template, so without marks.
    Replace,
    Delete,
    DeleteInForeground,
}

const DRIFTS: [Drift; 8] = [
    Drift::Update,
    Drift::MergePatch,
    Drift::JsonPatch,
    Drift::StrategicPatch,
    Drift::Apply,
    Drift::Replace,
    Drift::Delete,
    Drift::DeleteInForeground,
];

impl Sample {
    fn object(&self, variant: usize, subject: &str) -> Value {
        let mut object = self.variants[variant].clone();
        object["apiVersion"] = json!(self.r#type.0);
        object["kind"] = json!(self.r#type.1);
        object["metadata"]["name"] = json!("sample");
        object["metadata"]["labels"]["sample"] = json!("yes");
        for (name, value) in &self.metadata {
            object["metadata"][name] = value.clone();
        }
        serde_json::from_str(&object.to_string().replace("$NS", subject)).unwrap()
    }

    fn template(&self) -> String {
        let branch = |variant: usize| {
            // Indented, so that no two closing braces meet.
            let object =
                serde_json::to_string_pretty(&self.object(variant, "{{ .Name }}")).unwrap();
            format!("{{{{ if eq .Labels.variant \"{variant}\" }}}}\n{object}\n{{{{ end }}}}\n")
        };
        (0..VARIANTS).map(branch).collect()
    }

    fn path(&self, s: &Sandbox, subject: &str) -> String {
        let metadata = &self.object(0, subject)["metadata"];
        let namespace = metadata["namespace"].as_str().unwrap_or(subject);
        let name = format!("{namespace}/{}", metadata["name"].as_str().unwrap());
        s.path((&s.expand(&self.r#type.0), &self.r#type.1), &name)
            .unwrap()
    }

    fn read(&self, s: &Sandbox, subject: &str) -> Option<Value> {
        s.request("GET", &self.path(s, subject), "", &Value::Null)
            .ok()
    }

    /// The object as it would read for any subject.
    fn content(&self, s: &Sandbox, subject: &str) -> Value {
        let Some(mut object) = self.read(s, subject) else {
            return Value::Null;
        };
        let metadata = &object["metadata"];
        object["metadata"] = json!({"labels": metadata["labels"], "annotations": metadata["annotations"], "going": metadata["deletionTimestamp"], "roles": roles(&object)});
        object["status"].take();
        remove_not_ours(&mut object);
        serde_json::from_str(&object.to_string().replace(subject, "$NS")).unwrap()
    }
}

fn remove_not_ours(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_not_ours),
        Value::Object(fields) => {
            fields.retain(|name, value| {
                !name.starts_with("nsconfig.io/claim-")
                    && (!NOT_OURS.contains(&name.as_str()) || value == "None")
            });
            fields.values_mut().for_each(remove_not_ours);
        }
        _ => {}
    }
}

/// The JSON pointers of all scalars.
fn scalars(value: &Value, pointer: String) -> Vec<String> {
    match value {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(name, value)| {
                scalars(value, format!("{pointer}/{}", name.replace('/', "~1")))
            })
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(index, item)| scalars(item, format!("{pointer}/{index}")))
            .collect(),
        Value::Null => Vec::new(),
        _ => vec![pointer],
    }
}

fn changed(object: &Value, pointer: &str) -> Option<Value> {
    let mut object = object.clone();
    let value = object.pointer_mut(pointer)?;
    *value = match &*value {
        Value::Bool(flag) => json!(!flag),
        Value::Number(number) => json!(number.as_i64()? + 1),
        text if text.as_str()?.parse::<u32>().is_ok() => json!("77"),
        text => json!(format!("{}xxxx", text.as_str()?)),
    };
    Some(object)
}

/// Changes one value that the template states, the first that the server lets us. False where it lets us change none.
fn drift(
    s: &Sandbox,
    sample: &Sample,
    variant: usize,
    subject: &str,
    how: Drift,
    rng: &mut Rng,
) -> bool {
    let path = format!("{}?fieldManager=meddler", sample.path(s, subject));
    let policy = match how {
        Drift::Delete => Some("Background"),
        Drift::DeleteInForeground => Some("Foreground"),
        _ => None,
    };
    if let Some(policy) = policy {
        return s
            .request(
                "DELETE",
                &path,
                "application/json",
                &json!({"propagationPolicy": policy}),
            )
            .is_ok();
    }
    let rendered = sample.object(variant, subject);
    let merges_lists = matches!(how, Drift::StrategicPatch | Drift::Apply);
    let mut pointers = scalars(&rendered, String::new());
    pointers.retain(|pointer| {
        let is_key = LIST_KEYS
            .iter()
            .any(|key| pointer.ends_with(&format!("/{key}")));
        // Others may scale, and may add to a ServiceAccount's lists.
        let is_theirs =
            pointer == "/spec/replicas" || (is_key && sample.r#type.1 == "ServiceAccount");
        let is_identity = [
            "/apiVersion",
            "/kind",
            "/metadata/name",
            "/metadata/namespace",
        ]
        .contains(&pointer.as_str());
        !(is_identity || is_theirs || (is_key && merges_lists))
    });
    rng.shuffle(&mut pointers);
    pointers.sort_by_key(|pointer| pointer == "/metadata/labels/sample");
    pointers.iter().any(|pointer| {
        let mut live = sample.read(s, subject).unwrap();
        live["metadata"]
            .as_object_mut()
            .unwrap()
            .remove("resourceVersion");
        let (Some(edited), Some(mut template)) =
            (changed(&live, pointer), changed(&rendered, pointer))
        else {
            return false;
        };
        let (method, content_type, body) = match how {
            Drift::Update | Drift::Replace => {
                let mut body = if how == Drift::Update {
                    edited
                } else {
                    template
                };
                body["metadata"]["resourceVersion"] =
                    sample.read(s, subject).unwrap()["metadata"]["resourceVersion"].take();
                ("PUT", "application/json", body)
            }
            Drift::MergePatch => ("PATCH", "application/merge-patch+json", edited),
            Drift::JsonPatch => {
                let operation =
                    json!({"op": "replace", "path": pointer, "value": edited.pointer(pointer)});
                ("PATCH", "application/json-patch+json", json!([operation]))
            }
            Drift::StrategicPatch => ("PATCH", "application/strategic-merge-patch+json", template),
            _ => {
                template["metadata"]["uid"] = live["metadata"]["uid"].clone();
                ("PATCH", "application/apply-patch+yaml", template)
            }
        };
        let force = if how == Drift::Apply {
            "&force=true"
        } else {
            ""
        };
        s.request(method, &format!("{path}{force}"), content_type, &body)
            .is_ok()
    })
}

fn subject(s: &Sandbox, name: &str, variant: usize) -> String {
    let name = s.expand(&format!("$ID-{name}"));
    s.namespace(&name, &[("kinds", "on"), ("variant", &variant.to_string())]);
    name
}

/// Waits until each of these objects is like the fresh one of its variant, or says which are not.
fn converge(s: &Sandbox, seed: u64, fresh: &[String], mut open: Vec<(&Sample, &str, usize)>) {
    eventually_within(
        PATIENCE,
        &format!("fresh objects, with seed {seed}"),
        || {
            let mut differences = String::new();
            open.retain(|(sample, subject, variant)| {
                let (actual, expected) = (
                    sample.content(s, subject),
                    sample.content(s, &fresh[*variant]),
                );
                if actual != expected {
                    differences += &format!(
                        "\n{} for {subject}\n is     {actual}\n is not {expected}",
                        sample.r#type.1
                    );
                }
                actual != expected
            });
            if open.is_empty() {
                Ok(())
            } else {
                Err(differences)
            }
        },
    );
}

#[test]
fn every_kind_ends_like_a_fresh_object_whatever_its_history() {
    let seed =
        std::env::var("NSCONFIG_SEED").map_or(fastrand::u64(..), |seed| seed.parse().unwrap());
    let is_full = std::env::var("NSCONFIG_KINDS").is_ok_and(|share| share == "all");
    let mut rng = Rng::with_seed(seed);
    let samples = nsconfig_yaml::parse_documents(include_str!("kinds.yaml"))
        .unwrap()
        .remove(0);
    let samples: Vec<Sample> = serde_json::from_value(samples).unwrap();
    let s = Sandbox::new();
    s.apply(&open_crd("Widget", &["v1"]));
    let mut operator = s.operator().start();

    let mut edits = Vec::from_iter(
        (0..VARIANTS)
            .flat_map(|from| (1..VARIANTS).map(move |step| (from, (from + step) % VARIANTS))),
    );
    let mut drifts = Vec::from_iter(
        DRIFTS
            .iter()
            .flat_map(|how| (0..VARIANTS).map(|variant| (*how, variant))),
    );
    if !is_full {
        rng.shuffle(&mut edits);
        rng.shuffle(&mut drifts);
        edits.truncate(2);
        drifts.truncate(2);
    }
    let fresh = Vec::from_iter(
        (0..VARIANTS).map(|variant| subject(&s, &format!("fresh{variant}"), variant)),
    );
    let edited = Vec::from_iter(
        edits
            .iter()
            .map(|(from, to)| subject(&s, &format!("from{from}to{to}"), *from)),
    );
    let name = |(how, variant): &(Drift, usize)| {
        subject(&s, &format!("{how:?}{variant}").to_lowercase(), *variant)
    };
    let drifted = Vec::from_iter(drifts.iter().map(name));
    let mut kinds = config("kinds");
    for sample in &samples {
        kinds = kinds.template(&sample.template()).policy("recreate", true);
        if sample.r#type.1 == "Job" {
            kinds = kinds.policy("enforcement", "Declared");
        }
    }
    kinds.enforce(&s);

    let mut open = Vec::new();
    for ((from, to), name) in edits.iter().zip(&edited) {
        subject(&s, &format!("from{from}to{to}"), *to);
        open.extend(samples.iter().map(|sample| (sample, name.as_str(), *to)));
    }
    let edit_count = open.len();
    converge(&s, seed, &fresh, open);

    let mut open = Vec::new();
    for ((how, variant), name) in drifts.iter().zip(&drifted) {
        // Deleting the Namespace would take the quota's and the limit range's Events along.
        let is_deletion = matches!(how, Drift::Delete | Drift::DeleteInForeground);
        for sample in samples
            .iter()
            .filter(|sample| !(is_deletion && sample.r#type.1 == "Namespace"))
        {
            if drift(&s, sample, *variant, name, *how, &mut rng) {
                open.push((sample, name.as_str(), *variant));
            }
        }
    }
    assert!(
        open.len() * 10 >= drifts.len() * samples.len() * 9,
        "only {} drifts were accepted",
        open.len()
    );
    converge(&s, seed, &fresh, open.clone());
    eventually_within(
        PATIENCE,
        &format!("an Event for each repair, with seed {seed}"),
        || {
            let events = s
                .list(EVENT, "", "")
                .into_iter()
                .filter(|event| event["reason"] == "DriftRepaired");
            let repaired =
                BTreeSet::from_iter(events.map(|event| event["involvedObject"]["uid"].to_string()));
            let has_event = |sample: &Sample, subject| {
                repaired.contains(&sample.read(&s, subject).unwrap()["metadata"]["uid"].to_string())
            };
            let silent = open
                .iter()
                .filter(|(sample, subject, _)| !has_event(sample, subject));
            let silent = Vec::from_iter(
                silent.map(|(sample, subject, _)| format!("{} for {subject}", sample.r#type.1)),
            );
            if silent.is_empty() {
                Ok(())
            } else {
                Err(silent.join(", "))
            }
        },
    );
    kinds.ready(&s);

    operator.stop();
    let audit = s.audit();
    operator.restart();
    wait_for_a_prune(&s);
    let entries = audit.entries().into_iter();
    let single = entries.filter(|entry| !["list", "watch"].contains(&entry.verb.as_str()));
    let about_samples = single.filter(|entry| {
        fresh
            .iter()
            .chain(&edited)
            .chain(&drifted)
            .any(|subject| entry.uri.contains(subject))
    });
    let requests = Vec::from_iter(about_samples.map(|entry| {
        format!(
            "{} {} {}/{}",
            entry.verb, entry.resource, entry.namespace, entry.name
        )
    }));
    assert_eq!(
        requests, [""; 0],
        "a restart proves every object from its lists, with seed {seed}"
    );
    let kind_count = BTreeSet::from_iter(samples.iter().map(|sample| &sample.r#type)).len();
    println!(
        "{kind_count} kinds, {edit_count} edits and {} drifts, with seed {seed}",
        open.len()
    );
}
