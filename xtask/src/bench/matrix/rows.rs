//! The workloads. Each is a change to measure, from one set of configs to another.

use nsconfig_testkit::kinds::{self, Kind};
use serde_json::{Value, json};

use crate::bench::workload::{SELECTED, Workload, config, template};

pub const WIDGET: Kind = ("example.com/v1", "Widget");
/// The namespace of what all subjects share.
pub const HUB: &str = "bench-hub";
const WIDE: usize = 25;
const LOOPED: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Usual,
    /// Each namespace has a ConfigMap `own`, and the hub has one for each namespace.
    WithSources,
    /// Each namespace has a Widget.
    WithWidgets,
    /// Each namespace has an annotation of 16 KiB.
    WithAnnotations,
    /// The operator has rights only in single namespaces.
    Restricted,
}

pub struct Row {
    pub name: String,
    pub setting: Setting,
    /// Rolled out before the clock starts.
    pub before: Vec<Value>,
    /// With none, the operator is restarted.
    pub after: Vec<Value>,
}

fn with(mut config: Value, field: &str, value: Value) -> Value {
    config["spec"][field] = value;
    config
}

fn one(kind: Kind, rest: &str) -> Value {
    config("bench-0", [template(kind, "bench-0", rest)].into_iter())
}

fn printing(text: &str) -> Value {
    one(kinds::CONFIG_MAP, &format!("data:\n  value: \"{text}\"\n"))
}

pub fn plain() -> Value {
    Workload {
        namespaces: 0,
        configs: 1,
    }
    .manifests()
    .remove(0)
}

pub fn replacing(config: &Value, from: &str, to: &str) -> Value {
    config
        .to_string()
        .replace(from, to)
        .parse()
        .expect("still JSON")
}

pub fn in_jinja(config: &Value) -> Value {
    with(
        replacing(config, "{{ .Name }}", "{{ name }}"),
        "templateEngine",
        "Jinja".into(),
    )
}

fn companions() -> Vec<Value> {
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}-tools', labels: {tools: 'true'}}}";
    let maker = config("bench-maker", [namespace.to_owned()].into_iter());
    vec![
        maker,
        with(
            printing("a"),
            "labelSelector",
            json!({"matchLabels": {"tools": "true"}}),
        ),
    ]
}

fn for_widgets() -> Value {
    let mut config = config(
        "bench-0",
        ["{apiVersion: v1, kind: ConfigMap, metadata: {name: 'bench-{{ .Name }}'}}".to_owned()]
            .into_iter(),
    );
    config["apiVersion"] = "nsconfig.io/v1alpha1".into();
    config["kind"] = "ResourceConfig".into();
    with(
        config,
        "subject",
        json!({"apiVersion": WIDGET.0, "kind": WIDGET.1}),
    )
}

fn aggregate() -> Value {
    let text = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: bench-0, namespace: {HUB}}}, data: {{names: '{}'}} }}",
        "{{ range .Subjects }}{{ .Name }} {{ end }}"
    );
    with(
        plain(),
        "templates",
        json!([{"objectTemplate": text, "scope": "Config"}]),
    )
}

/// A second config, which takes a field of the first one's objects.
fn overruling() -> Value {
    let mut config = with(printing("high"), "priority", 10.into());
    config["metadata"]["name"] = "bench-high".into();
    config
}

/// Three objects that are made once and in order, from values and a helper.
fn chained() -> Value {
    let step = |index: usize| {
        let name = format!("bench-{index}");
        let data = "data: {{ include \"hosts\" . }}\n";
        let after = Vec::from_iter(index.checked_sub(1).map(|last| format!("bench-{last}")));
        let text = template(kinds::CONFIG_MAP, &name, data);
        json!({"name": name, "after": after, "enforcement": "Once", "objectTemplate": text})
    };
    let hosts = r#"{{ define "hosts" }}{{ range .Values.zones }}
  {{ . }}: {{ $.Name }}.{{ . }}.example.com{{ end }}{{ end }}"#;
    let config = with(plain(), "templates", (0..3).map(step).collect());
    let config = with(
        config,
        "values",
        json!({"zones": ["north", "south", "west"]}),
    );
    with(config, "helpers", hosts.into())
}

/// Each in Go and in Jinja.
fn lookups() -> [(&'static str, String, String); 4] {
    [
        (
            "shared-lookup",
            format!(r#"{{{{ (lookup "v1" "ConfigMap" "{HUB}" "tenant-000000").data.size }}}}"#),
            format!("{{{{ lookup('v1', 'ConfigMap', '{HUB}', 'tenant-000000').data.size }}}}"),
        ),
        (
            "own-lookup",
            r#"{{ (lookup "v1" "ConfigMap" .Name "own").data.size }}"#.into(),
            "{{ lookup('v1', 'ConfigMap', name, 'own').data.size }}".into(),
        ),
        (
            "list-lookup",
            format!(r#"{{{{ len (lookup "v1" "ConfigMap" "{HUB}" "").items }}}}"#),
            format!("{{{{ lookup('v1', 'ConfigMap', '{HUB}', '')['items'] | length }}}}"),
        ),
        (
            "looped-lookup",
            format!(
                r#"{{{{ range until {LOOPED} }}}}{{{{ len (lookup "v1" "ConfigMap" $.Name (print "own" .)) }}}}{{{{ end }}}}"#
            ),
            format!(
                "{{% for n in range({LOOPED}) %}}{{{{ lookup('v1', 'ConfigMap', name, 'own' ~ n) | length }}}}{{% endfor %}}"
            ),
        ),
    ]
}

pub fn all() -> Vec<Row> {
    use Setting::*;
    let row = |name: &str, setting, before: &[Value], after: &[Value]| Row {
        name: name.into(),
        setting,
        before: before.to_vec(),
        after: after.to_vec(),
    };
    let unlimited = with(plain(), "pruneLimit", u32::MAX.into());
    let nobody = with(
        unlimited.clone(),
        "labelSelector",
        json!({"matchLabels": {SELECTED: "nobody"}}),
    );
    let merge = config(
        "bench-0",
        [template(kinds::CONFIG_MAP, "own", "data: {added: a}\n")].into_iter(),
    );
    let wide = (0..WIDE).map(|index| {
        template(
            kinds::CONFIG_MAP,
            &format!("bench-{index}"),
            "data: {a: b}\n",
        )
    });
    let waves = with(
        with(plain(), "wait", true.into()),
        "rollout",
        json!({"waves": [{"size": 1}, {"size": "10%"}]}),
    );
    let mut rows = vec![
        row("plain", Usual, &[], &[plain()]),
        row("plain-jinja", Usual, &[], &[in_jinja(&plain())]),
        row("companions", Usual, &[], &companions()),
        row(
            "custom-kind",
            Usual,
            &[],
            &[one(WIDGET, "spec: {size: small}\n")],
        ),
        row("merges", WithSources, &[], &[merge]),
        row(
            "edit",
            Usual,
            &[plain()],
            &[replacing(&plain(), "size: small", "size: large")],
        ),
        row("unmatch", Usual, &[unlimited], &[nobody]),
        row(
            "recreation",
            Usual,
            &[plain()],
            &[replacing(&plain(), "name: view", "name: edit")],
        ),
        row("restart", Usual, &[plain()], &[]),
        row("wide", Usual, &[], &[config("bench-0", wide)]),
        row(
            "large-objects",
            Usual,
            &[],
            &[printing(&"x".repeat(64 << 10))],
        ),
        row("large-annotations", WithAnnotations, &[], &[plain()]),
        row("waves", Usual, &[], &[waves]),
        row("resource-config", WithWidgets, &[], &[for_widgets()]),
        row("aggregate", Usual, &[], &[aggregate()]),
        row("fallback", Restricted, &[], &[plain()]),
        row("priority", Usual, &[printing("low")], &[overruling()]),
        row("dependencies", Usual, &[], &[chained()]),
    ];
    for (name, go, jinja) in lookups() {
        rows.push(row(name, WithSources, &[], &[printing(&go)]));
        rows.push(row(
            &format!("{name}-jinja"),
            WithSources,
            &[],
            &[in_jinja(&printing(&jinja))],
        ));
    }
    rows
}
