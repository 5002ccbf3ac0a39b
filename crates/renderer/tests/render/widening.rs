//! Data that is empty or missing never turns a restriction into "all".

use nsconfig_api::{ConfigKind, Subject};
use nsconfig_renderer::Diagnostic;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

const ROLE: &str =
    "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: a}\nrules:\n";
const RULE: &str = "- apiGroups: ['']\n  resources: [secrets]\n  verbs: [get]\n";
const POLICY: &str =
    "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: a}\nspec:\n";
const GO_HELPERS: &str = r#"{{ define "items" }}{{ range . }}
- {{ . }}{{ end }}{{ end }}
{{- define "tier.basic" }}resourceNames: [db]{{ end }}
{{- define "tier.full" }}resourceNames: [db, api]{{ end }}"#;
const JINJA_HELPERS: &str =
    "{% macro items(all) %}{% for x in all %}\n- {{ x }}{% endfor %}{% endmacro %}";

/// Ways to give the field `KEY`, at a depth of two spaces, the items of the subject's `spec.x`.
const LISTS: [(&str, &str); 19] = [
    (
        GO,
        "  KEY:\n  {{- range .Object.spec.x }}\n  - {{ toJson . }}\n  {{- end }}\n",
    ),
    (
        GO,
        "  KEY:\n  {{- range .Object.spec.x }}\n  - {{ toJson . }}\n  {{- else }} []\n  {{- end }}\n",
    ),
    (GO, "  KEY: {{ toJson .Object.spec.x }}\n"),
    (
        GO,
        "  KEY: {{ .Object.spec.x | default list | uniq | toJson }}\n",
    ),
    (GO, "  KEY:{{ toYaml .Object.spec.x | nindent 4 }}\n"),
    (
        GO,
        "  KEY: [{{ range .Object.spec.x }}{{ toJson . }},{{ end }}]\n",
    ),
    (
        GO,
        "  KEY: [{{ range $i, $x := .Object.spec.x }}{{ if $i }},{{ end }}{{ toJson $x }}{{ end }}]\n",
    ),
    (
        GO,
        "  {{- with .Object.spec.x }}\n  KEY: {{ toJson . }}\n  {{- end }}\n",
    ),
    (
        GO,
        "  {{- if .Object.spec.x }}\n  KEY:\n  {{- range .Object.spec.x }}\n  - {{ toJson . }}\n  {{- end }}\n  {{- end }}\n",
    ),
    (
        GO,
        "  {{- $all := list }}{{ range .Object.spec.x }}{{ $all = append $all . }}{{ end }}\n  KEY: {{ toJson $all }}\n",
    ),
    (
        GO,
        "  {{- dict \"KEY\" .Object.spec.x | toYaml | nindent 2 }}\n",
    ),
    (
        GO,
        "  KEY: {{ if .Object.spec.x }}{{ toJson .Object.spec.x }}{{ else }}[]{{ end }}\n",
    ),
    (
        JINJA,
        "  KEY:\n  {%- for x in object.spec.x %}\n  - {{ x }}\n  {%- endfor %}\n",
    ),
    (JINJA, "  KEY: {{ object.spec.x | default([]) }}\n"),
    (
        JINJA,
        "  KEY: {{ object.spec.x | default([]) | select | list | tojson }}\n",
    ),
    (
        JINJA,
        "  KEY:{{ object.spec.x | default([]) | toYaml | nindent(4) }}\n",
    ),
    (
        JINJA,
        "  {%- if object.spec.x %}\n  KEY: {{ object.spec.x }}\n  {%- endif %}\n",
    ),
    (JINJA, "  KEY:{{ items(object.spec.x) | indent(2) }}\n"),
    (
        JINJA,
        "  {{- {'KEY': object.spec.x | default([])} | toYaml | nindent(2) }}\n",
    ),
];

fn rendered(engine: &str, template: &str, spec: Value) -> Result<Vec<Value>, Diagnostic> {
    let helpers = if engine == GO {
        GO_HELPERS
    } else {
        JINJA_HELPERS
    };
    let values = json!({"none": [], "allowed": ["db", "api"], "rules": [{"resources": ["pods"]}, {"resources": ["jobs"], "names": ["a"]}], "peers": [{"podSelector": {}}],
        "scopes": {"all": {}, "web": {"matchLabels": {"app": "web"}}},
        "tiers": {"basic": {"resourceNames": ["db"]}, "full": {"resourceNames": ["db", "api"], "verbs": ["get"]}},
        "snippets": {"basic": "resourceNames: [db]", "own": "resourceNames: [{{ .Name }}]"},
        "profiles": {"web": {"ports": [{"port": 80}]}, "near": {"from": [{"podSelector": {}}]}}});
    let renderer = compile(
        json!({"templateEngine": engine, "helpers": helpers, "values": values, "templates": [{"objectTemplate": template}]}),
    )?;
    let subject = json!({"apiVersion": "example.org/v1", "kind": "App", "metadata": {"name": "web", "namespace": "shop"}, "spec": spec});
    objects_of(render(
        &renderer,
        &Subject::new(ConfigKind::Resource, &subject),
    ))
}

/// It renders with `filled` as `spec.x`, and fails with each of the others.
#[track_caller]
fn assert_guards(engine: &str, template: &str, filled: Value, empty: &[Value], path: &str) {
    if let Err(error) = rendered(engine, template, json!({"x": filled})) {
        panic!("{template}\n{error}");
    }
    for spec in empty {
        let error = rendered(engine, template, spec.clone()).expect_err(template);
        if error.is_missing_key() {
            continue;
        }
        assert_says(&error, &format!("{path} of the"));
        assert_says(
            &error,
            "comes out empty, which Kubernetes takes for \"all\"",
        );
    }
}

#[test]
fn a_list_fails_when_it_comes_out_empty_however_it_was_built() {
    let egress = format!("{POLICY} podSelector: {{}}\n egress:\n - ports: [{{port: 53}}]\n -\n");
    let peer = json!({"ipBlock": {"cidr": "10.0.0.0/8"}});
    for (head, key, item, path) in [
        (
            format!("{ROLE}{RULE}"),
            "resourceNames",
            json!("tls"),
            ".rules[0].resourceNames",
        ),
        (egress.clone(), "to", peer, ".spec.egress[1].to"),
        (
            egress,
            "ports",
            json!({"port": 443}),
            ".spec.egress[1].ports",
        ),
    ] {
        for (engine, list) in LISTS {
            let template = format!("{head}{}", list.replace("KEY", key));
            assert_guards(
                engine,
                &template,
                json!([item]),
                &[json!({"x": []}), json!({})],
                path,
            );
        }
    }
}

#[test]
fn a_list_fails_when_its_helper_or_its_conditions_leave_nothing() {
    for list in [
        "  resourceNames:{{ include \"items\" .Object.spec.x | indent 2 }}\n",
        "  resourceNames: [{{ join \", \" .Object.spec.x }}]\n",
        "  resourceNames:\n  {{- if has \"tls\" .Object.spec.x }}\n  - tls\n  {{- end }}\n",
        "  resourceNames: {{ toJson (concat .Values.none .Object.spec.x) }}\n",
    ] {
        let template = format!("{ROLE}{RULE}{list}");
        assert_guards(
            GO,
            &template,
            json!(["tls"]),
            &[json!({"x": []})],
            "resourceNames",
        );
    }
}

#[test]
fn a_list_fails_when_the_subject_chooses_none_of_the_values() {
    let each = "{{- range .Values.allowed }}";
    let is_chosen = "has . $.Object.spec.x";
    for (engine, items) in [
        (GO, format!("\n  {each}{{{{ if {is_chosen} }}}}\n  - ITEM\n  {{{{- end }}}}{{{{ end }}}}")),
        (GO, format!("\n  {each}{{{{ if not ({is_chosen}) }}}}{{{{ continue }}}}{{{{ end }}}}\n  - ITEM\n  {{{{- end }}}}")),
        (GO, format!(" [{each}{{{{ if {is_chosen} }}}}ITEM,{{{{ end }}}}{{{{ end }}}}]")),
        (GO, format!("\n  {{{{- if has \"db\" .Object.spec.x }}}}{each}\n  - ITEM\n  {{{{- end }}}}{{{{ end }}}}")),
        (JINJA, "\n  {%- for it in values.allowed if it in object.spec.x %}\n  - ITEM\n  {%- endfor %}".into()),
        (JINJA, "\n  {%- for it in values.allowed %}{% if it in object.spec.x %}\n  - ITEM\n  {%- endif %}{% endfor %}".into()),
    ] {
        let name = if engine == GO { "{{ . }}" } else { "{{ it }}" };
        let peer = format!("{{podSelector: {{matchLabels: {{app: {name} }} }} }}");
        for (head, item, path) in [
            (format!("{ROLE}{RULE}  resourceNames:"), name, ".rules[0].resourceNames"),
            (format!("{POLICY}  ingress:\n  - ports: [{{port: 80}}]\n    from:"), &peer, ".spec.ingress[0].from"),
        ] {
            let margin = if item == name { "\n" } else { "\n  " };
            let template = head + &items.replace("ITEM", item).replace('\n', margin) + "\n";
            assert_guards(engine, &template, json!(["db"]), &[json!({"x": ["other"]})], path);
        }
    }
}

#[test]
fn one_of_several_whole_objects_may_state_an_empty_selector() {
    let branch = |x: &str, selector: &str| {
        format!(
            "{{{{ if eq .Object.spec.x \"{x}\" }}}}\n{{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {{name: a}}, spec: {{podSelector: {selector} }} }}\n{{{{ end }}}}\n"
        )
    };
    let template = branch("all", "{}") + &branch("some", "{matchLabels: {a: b} }");
    let objects = rendered(GO, &template, json!({"x": "all"})).unwrap();
    assert_eq!(objects[0]["spec"]["podSelector"], json!({}));
}

#[test]
fn a_rule_fails_when_a_function_would_have_put_its_restriction_in() {
    let rule = r#"{{ $r := dict "resources" (list "secrets") "verbs" (list "get") }}"#;
    let with = "{{ with .Object.spec.x }}";
    for rules in [
        format!(
            "{RULE}  {with}{{{{ dict \"resourceNames\" . | toYaml | nindent 2 }}}}{{{{ end }}}}"
        ),
        format!(
            "{rule}{with}{{{{ $_ := set $r \"resourceNames\" . }}}}{{{{ end }}}}\n- {{{{ toJson $r }}}}"
        ),
    ] {
        let template = format!("{ROLE}{rules}\n- {{resources: [pods], verbs: [get]}}\n");
        let empty = [json!({"x": []})];
        assert_guards(
            GO,
            &template,
            json!(["db"]),
            &empty,
            ".rules[0].resourceNames",
        );
    }
}

/// Ways to build a map that has `BASE`, and `KEY` only where the subject's `spec.x` is filled. Each prints it on one line.
const BUILT_MAPS: [(&str, &str); 16] = [
    (
        GO,
        r#"{{ $m := dict BASE }}{{ with .Object.spec.x }}{{ $_ := set $m "KEY" . }}{{ end }}{{ toJson $m }}"#,
    ),
    (
        GO,
        r#"{{ $m := dict BASE }}{{ with .Object.spec.x }}{{ $m = merge $m (dict "KEY" .) }}{{ end }}{{ toJson $m }}"#,
    ),
    (
        GO,
        r#"{{ $m := dict BASE "KEY" .Object.spec.x }}{{ if not .Object.spec.x }}{{ $m = omit $m "KEY" }}{{ end }}{{ toJson $m }}"#,
    ),
    (
        GO,
        r#"{{ ternary (dict BASE "KEY" .Object.spec.x) (dict BASE) (not (empty .Object.spec.x)) | toJson }}"#,
    ),
    (
        GO,
        r#"{{ $m := dict BASE }}{{ $all := dict "m" $m }}{{ with .Object.spec.x }}{{ $_ := set $all.m "KEY" . }}{{ end }}{{ mustToJson $m }}"#,
    ),
    (
        GO,
        r#"{{ define "add" }}{{ if .x }}{{ $_ := set .to "KEY" .x }}{{ end }}{{ end }}{{ $m := dict BASE }}{{ include "add" (dict "to" $m "x" .Object.spec.x) }}{{ toJson $m }}"#,
    ),
    (
        GO,
        r#"{{ $m := fromJson (toJson (dict BASE)) }}{{ with .Object.spec.x }}{{ $_ := set $m "KEY" . }}{{ end }}{{ toJson $m }}"#,
    ),
    (
        GO,
        r#"{{ $m := dict BASE }}{{ if .Values.allowed }}{{ with .Object.spec.x }}{{ $_ := set $m "KEY" . }}{{ end }}{{ end }}{{ toJson $m }}"#,
    ),
    (
        GO,
        r#"{{ $m := dict BASE }}{{ with .Object.spec.x }}{{ $_ := set $m "KEY" . }}{{ end }}{{ range append list $m }}{{ toJson . }}{{ end }}"#,
    ),
    (
        GO,
        r#"{{ $t := "" }}{{ with .Object.spec.x }}{{ $t = printf ", KEY: %s" (toJson .) }}{{ end }}{ TEXT{{ $t }} }"#,
    ),
    (
        GO,
        r#"{ TEXT{{ if .Values.allowed }}{{ with .Object.spec.x }}, KEY: {{ toJson . }}{{ end }}{{ end }} }"#,
    ),
    (
        GO,
        r#"{ TEXT{{ range slice .Values.allowed 1 }}{{ with $.Object.spec.x }}, KEY: {{ toJson . }}{{ end }}{{ end }} }"#,
    ),
    (
        JINJA,
        "{{ { TEXT, 'KEY': object.spec.x} if object.spec.x else { TEXT } }}",
    ),
    (
        JINJA,
        "{% set m = { TEXT } %}{% if object.spec.x %}{% set m = dict(m, KEY=object.spec.x) %}{% endif %}{{ m | tojson }}",
    ),
    (
        JINJA,
        "{% set ns = namespace(m={ TEXT }) %}{% for _ in [1] if object.spec.x %}{% set ns.m = dict(ns.m, KEY=object.spec.x) %}{% endfor %}{{ ns.m }}",
    ),
    (
        JINJA,
        "{% macro m(x) %}{{ merge({ TEXT }, {'KEY': x} if x else {}) | tojson }}{% endmacro %}{{ m(object.spec.x) }}",
    ),
];

#[test]
fn a_restriction_is_expected_wherever_a_function_would_have_put_it() {
    let webhooks = "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {name: a}\nwebhooks:\n";
    let istio = "apiVersion: security.istio.io/v1\nkind: AuthorizationPolicy\nmetadata: {name: a}\nspec:\n rules:\n";
    let peers = format!("{POLICY} ingress:\n - from:\n");
    let selector = json!({"matchLabels": {"a": "b"}});
    for (head, margin, key, filled) in [
        (ROLE, "", "resourceNames", json!(["db"])),
        (webhooks, "", "objectSelector", selector.clone()),
        (
            istio,
            " ",
            "from",
            json!([{"source": {"namespaces": ["a"]}}]),
        ),
        (&peers, "   ", "podSelector", selector),
    ] {
        for (engine, map) in BUILT_MAPS {
            let map = map.replace("BASE", r#""name" "a""#).replace("KEY", key);
            let map = map.replace("TEXT", r#""name": "a""#);
            // The second item is open by the author's choice.
            let template = format!("{head}{margin}- {map}\n{margin}- {{name: b}}\n");
            let error = rendered(engine, &template, json!({"x": []})).expect_err(&template);
            assert_says(&error, &format!("[0].{key} of the"));
            assert_guards(engine, &template, filled.clone(), &[], key);
        }
    }
}

#[test]
fn what_functions_leave_open_by_the_authors_choice_stays_open() {
    let pods = r#"(dict "resources" (list "pods"))"#;
    let secrets = r#"(dict "resources" (list "secrets") "resourceNames" (list .Name))"#;
    for template in [
        format!("{ROLE}{{{{ toYaml (list {pods} {secrets}) }}}}"),
        format!("{ROLE}{{{{ range list {pods} {secrets} }}}}\n- {{{{ toJson . }}}}{{{{ end }}}}"),
        format!("{ROLE}{{{{ concat .Values.rules (list {secrets}) | toYaml }}}}"),
        format!(
            r#"{ROLE}{{{{ $r := {pods} }}}}{{{{ if .Values.strict }}}}{{{{ $_ := set $r "resourceNames" .Object.spec.x }}}}{{{{ end }}}}- {{{{ toJson $r }}}}"#
        ),
        format!(
            r#"{ROLE}{{{{ $r := {pods} }}}}{{{{ if .Object.spec.x }}}}{{{{ $_ := set $r "resourceNames" (list "a") }}}}{{{{ end }}}}- {{{{ toJson $r }}}}"#
        ),
        format!(r#"{POLICY}  {{{{ dict "podSelector" dict "ingress" (list dict) | toJson }}}}"#),
        format!("{HEAD}data: {{selector: '{{{{ join \",\" .Object.spec.x }}}}'}}"),
    ] {
        if let Err(error) = rendered(GO, &template, json!({"x": []})) {
            panic!("{template}\n{error}");
        }
    }
}

#[test]
fn a_helpers_optional_restriction_is_expected_only_of_calls_that_take_it_from_the_subject() {
    let go = "{{ with .n }}, resourceNames: {{ toJson . }}{{ end }}";
    let go = format!("\n- {{resources: [{{{{ .r }}}}]{go} }}");
    let jinja = "\n- {resources: [{{ r }}]{% if n %}, resourceNames: {{ n }}{% endif %} }";
    let (pods, secrets) = (
        r#"(dict "r" "pods")"#,
        r#"(dict "r" "secrets" "n" .Object.spec.x)"#,
    );
    let item = "{% set r = it.r %}".to_owned() + &jinja.replace(" n ", " it.n ");
    for (engine, rules) in [
        (
            GO,
            format!(
                r#"{{{{ define "r" }}}}{go}{{{{ end }}}}{{{{ include "r" {pods} }}}}{{{{ include "r" {secrets} }}}}"#
            ),
        ),
        (
            GO,
            format!("{{{{ range list {pods} {secrets} }}}}{go}{{{{ end }}}}"),
        ),
        (
            JINJA,
            format!(
                "{{% macro m(r, n=[]) %}}{jinja}{{% endmacro %}}{{{{ m('pods') }}}}{{{{ m('secrets', n=object.spec.x) }}}}"
            ),
        ),
        (
            JINJA,
            format!(
                "{{% macro m(r, n) %}}{jinja}{{% endmacro %}}{{% for r in values.allowed[:1] %}}{{{{ m(r, values.none) }}}}{{% endfor %}}{{{{ m('secrets', object.spec.x) }}}}"
            ),
        ),
        (
            JINJA,
            format!(
                "{{% for it in [{{'r': 'pods'}}, {{'r': 'secrets', 'n': object.spec.x}}] %}}{item}{{% endfor %}}"
            ),
        ),
    ] {
        let template = format!("{ROLE}{rules}\n");
        assert_guards(
            engine,
            &template,
            json!(["db"]),
            &[json!({"x": []})],
            ".rules[1].resourceNames",
        );
    }
}

#[test]
fn a_restriction_fails_in_any_fragment_that_gives_it() {
    let none = json!({"x": {"resourceNames": []}});
    for (fields, empty) in [
        ("{{ toYaml .Object.spec.x | nindent 2 }}", none.clone()),
        (
            "{{ with pick .Object.spec.x \"resourceNames\" }}{{ toYaml . | nindent 2 }}{{ end }}",
            json!({"x": {}}),
        ),
        (
            "{{ with .Object.spec.x.resourceNames }}{{ tpl \"resourceNames: {{ toJson . }}\" . }}{{ end }}",
            none.clone(),
        ),
        (
            "{{ with .Object.spec.x.resourceNames }}resourceNames: {{ toJson . }}{{ else }}# none{{ end }}",
            none,
        ),
    ] {
        let template = format!("{ROLE}{RULE}  {fields}\n");
        assert_guards(
            GO,
            &template,
            json!({"resourceNames": ["db"]}),
            &[empty],
            "resourceNames",
        );
    }
}

#[test]
fn a_map_that_holds_itself_does_not_hang_the_analysis() {
    let doubled = r#"{{ $_ := set $m "a" $m }}{{ $_ := set $m "b" $m }}"#;
    let template = format!(
        "{ROLE}{RULE}  resourceNames: {{{{ toJson .Object.spec.x }}}}\n{{{{ if .Object.spec.y }}}}{{{{ $m := dict }}}}{doubled}- {{{{ toJson $m }}}}{{{{ end }}}}"
    );
    let empty = [json!({"x": []})];
    assert_guards(GO, &template, json!(["a"]), &empty, "resourceNames");
}

#[test]
fn a_policys_rule_fails_when_it_is_empty_as_a_whole() {
    let template = format!("{POLICY}  ingress:\n  - {{{{ toJson .Object.spec.x }}}}\n");
    let rule = json!({"ports": [{"port": 80}]});
    let empty = [json!({"x": {}}), json!({})];
    assert_guards(GO, &template, rule, &empty, ".spec.ingress[0]");
}

#[test]
fn a_policy_fails_when_it_would_leave_egress_alone() {
    let rules = "  egress:\n  {{- range .Object.spec.x }}\n  - to: [{ipBlock: {cidr: {{ . }} } }]\n  {{- end }}\n";
    let empty = json!({"x": []});
    let template = format!("{POLICY}{rules}");
    assert_guards(
        GO,
        &template,
        json!(["10.0.0.0/8"]),
        std::slice::from_ref(&empty),
        ".spec.egress",
    );
    let types = "  policyTypes: [Ingress{{ if .Object.spec.x }}, Egress{{ end }}]\n";
    let unnamed = rendered(GO, &format!("{template}{types}"), empty.clone());
    assert_says(unnamed.unwrap_err(), ".spec.egress");
    rendered(GO, &format!("{template}  policyTypes: [Egress]\n"), empty).unwrap();
}

#[test]
fn a_peer_of_another_projects_policy_fails_when_a_field_comes_out_empty() {
    let x = "{{ toJson .Object.spec.x }}";
    for (kind, spec, filled, empty, key) in [
        (
            "AuthorizationPolicy",
            format!(
                "rules: [{{from: [{{source: {{namespaces: {x}, notPrincipals: {{{{ toJson .Object.spec.y }}}} }} }}] }}]"
            ),
            json!(["a"]),
            json!([]),
            "namespaces",
        ),
        (
            "CiliumNetworkPolicy",
            format!("ingress: [{{fromEndpoints: [{{matchLabels: {x} }}] }}]"),
            json!({"a": "b"}),
            json!({}),
            "fromEndpoints",
        ),
        (
            "CiliumNetworkPolicy",
            format!("egress: [{{toFQDNs: {x} }}]"),
            json!([{"matchName": "a"}]),
            json!(null),
            "toFQDNs",
        ),
        (
            "CiliumNetworkPolicy",
            "egress: [{toPorts: [{ports: [{port: {{ .Object.spec.x | int | quote }} }]}]}]".into(),
            json!(80),
            json!(null),
            "port",
        ),
        (
            "AuthorizationPolicy",
            format!("rules: [{{when: {x} }}]"),
            json!([{"key": "a"}]),
            json!([]),
            "when",
        ),
        (
            "NetworkPolicy",
            format!("ingress: [{{source: {{nets: {x} }} }}]"),
            json!(["10.0.0.0/8"]),
            json!([]),
            "nets",
        ),
        (
            "AdminNetworkPolicy",
            format!("subject: {{namespaces: {{matchLabels: {x} }} }}"),
            json!({"a": "b"}),
            json!({}),
            "namespaces",
        ),
        (
            "ReferenceGrant",
            format!("to: [{{group: '', kind: Service, name: {x} }}]"),
            json!("tls"),
            json!(null),
            "name",
        ),
        (
            "ClusterResourceQuota",
            format!("selector: {{labels: {{matchLabels: {x} }} }}"),
            json!({"a": "b"}),
            json!({}),
            "selector",
        ),
    ] {
        let template = format!(
            "apiVersion: example.org/v1\nkind: {kind}\nmetadata: {{name: a}}\nspec:\n  {spec}\n"
        );
        assert_guards(GO, &template, filled, &[json!({"x": empty})], key);
    }
}

#[test]
fn values_that_the_subject_picks_are_the_authors_unless_it_picks_none() {
    for (engine, picked) in [
        (GO, "index .Values .Object.spec.x | toJson"),
        (JINJA, "values[object.spec.x] | tojson"),
    ] {
        let pods = if engine == GO {
            "toJson .Values.none"
        } else {
            "values.none"
        };
        let template = format!(
            "{POLICY}  podSelector: {{matchExpressions: {{{{ {pods} }}}} }}\n  ingress:\n  - from: {{{{ {picked} }}}}\n"
        );
        assert_guards(
            engine,
            &template,
            json!("peers"),
            &[json!({"x": "none"})],
            "from",
        );
    }
}

#[test]
fn a_restriction_that_the_subject_picks_from_the_values_is_no_fixed_one() {
    for (engine, field) in [
        (
            GO,
            "{{ with index .Values .Object.spec.x }}resourceNames: {{ toJson . }}{{ end }}",
        ),
        (
            GO,
            "{{ if hasKey .Values .Object.spec.x }}resourceNames: {{ get .Values .Object.spec.x | toJson }}{{ end }}",
        ),
        (
            GO,
            "{{ with index .Values .Object.spec.x }}resourceNames: [{{ range . }}{{ . }},{{ end }}]{{ end }}",
        ),
        (
            GO,
            "{{ range $k, $v := .Values }}{{ if eq $k $.Object.spec.x }}resourceNames: {{ toJson $v }}{{ end }}{{ end }}",
        ),
        (
            GO,
            "{{ range $k, $v := .Values }}{{ if eq $k $.Object.spec.x }}resourceNames:{{ range $v }}\n  - {{ . }}{{ end }}{{ end }}{{ end }}",
        ),
        (
            JINJA,
            "{% for k in values if k == object.spec.x %}resourceNames: {{ values[k] }}{% endfor %}",
        ),
        (
            JINJA,
            "{% for k in values %}{% if k == object.spec.x %}resourceNames: {{ values[k] }}{% endif %}{% endfor %}",
        ),
        (
            JINJA,
            "{% if object.spec.x in values %}resourceNames: {{ values[object.spec.x] }}{% endif %}",
        ),
        (
            JINJA,
            "{% set s = values[object.spec.x] %}{% if s %}resourceNames: {{ s | tojson }}{% endif %}",
        ),
    ] {
        let template = format!("{ROLE}{RULE}  {field}\n");
        let empty = [json!({"x": "none"}), json!({"x": "other"})];
        assert_guards(engine, &template, json!("allowed"), &empty, "resourceNames");
    }
}

#[test]
fn a_pick_from_the_values_is_as_narrow_as_one_of_them() {
    let rules = format!("{POLICY}  podSelector: {{matchLabels: {{a: b}} }}\n  ingress:\n  - ");
    let secrets = format!("{ROLE}- resources: [secrets]\n  ");
    for (engine, head, pick, known, path) in [
        (
            GO,
            &rules,
            "{{ index .Values.profiles .Object.spec.x | toJson }}",
            "near",
            ".spec.ingress[0]",
        ),
        (
            GO,
            &rules,
            "{{ get .Values.profiles .Object.spec.x | default dict | toYaml | nindent 4 }}",
            "near",
            ".spec.ingress[0]",
        ),
        (
            JINJA,
            &rules,
            "{{ values.profiles[object.spec.x] | default({}) }}",
            "web",
            ".spec.ingress[0]",
        ),
        (
            GO,
            &secrets,
            "{{ with get .Values.tiers .Object.spec.x }}{{ toYaml . | nindent 2 }}{{ end }}",
            "basic",
            "resourceNames",
        ),
        (
            GO,
            &secrets,
            "{{ merge (dict \"verbs\" (list \"get\")) (get .Values.tiers .Object.spec.x | default dict) | toYaml | nindent 2 }}",
            "full",
            "resourceNames",
        ),
    ] {
        assert_guards(
            engine,
            &format!("{head}{pick}\n"),
            json!(known),
            &[json!({"x": "other"})],
            path,
        );
    }
}

#[test]
fn a_restriction_fails_when_the_subject_picks_none_of_the_snippets_or_helpers_that_give_it() {
    let macros =
        "{% macro basic() %}resourceNames: [db]{% endmacro %}{% set all = {'basic': basic} %}";
    for (engine, line) in [
        (
            GO,
            r#"{{ get .Values.snippets (.Object.spec.x | default "") }}"#.into(),
        ),
        (
            GO,
            r#"{{ tpl (get .Values.snippets (.Object.spec.x | default "")) . }}"#.into(),
        ),
        (
            GO,
            "{{ with .Object.spec.x }}{{ get $.Values.snippets . }}{{ end }}".into(),
        ),
        (
            GO,
            r#"{{ with .Object.spec.x }}{{ include (printf "tier.%s" .) $ }}{{ end }}"#.into(),
        ),
        (
            JINJA,
            format!("{macros}{{% if object.spec.x %}}{{{{ all[object.spec.x]() }}}}{{% endif %}}"),
        ),
        (
            JINJA,
            format!(
                "{macros}{{% if object.spec.x %}}{{% set it = all[object.spec.x] %}}{{{{ it() }}}}{{% endif %}}"
            ),
        ),
    ] {
        let template = format!("{ROLE}{RULE}  {line}\n");
        let empty = [json!({"x": ""})];
        assert_guards(engine, &template, json!("basic"), &empty, "resourceNames");
    }
}

#[test]
fn a_rule_may_go_without_its_caption_or_the_end_of_its_range() {
    for (kind, rule) in [
        (
            "AdminNetworkPolicy",
            "action: Deny, {{ with .Object.spec.x }}name: {{ . }}{{ end }}",
        ),
        (
            "CiliumNetworkPolicy",
            "toPorts: [{ports: [{port: '80', {{ with .Object.spec.x }}endPort: {{ . }}{{ end }} }]}]",
        ),
    ] {
        let head = format!("apiVersion: example.org/v1\nkind: {kind}\nmetadata: {{name: a}}\n");
        let template = format!("{head}spec: {{egress: [{{ {rule} }}]}}\n");
        assert_eq!(rendered(GO, &template, json!({"x": ""})).unwrap().len(), 1);
    }
}

#[test]
fn a_restriction_whose_key_is_computed_is_expected_of_rules_with_computed_keys() {
    for (engine, fields) in [
        (
            GO,
            r#"{{ range $k, $v := dict "resourceNames" .Object.spec.x }}{{ if $v }}{{ $k }}: {{ toJson $v }}{{ end }}{{ end }}"#,
        ),
        (
            GO,
            r#"{{ range $k := list "resourceNames" }}{{ with $.Object.spec.x }}{{ $k }}: {{ toJson . }}{{ end }}{{ end }}"#,
        ),
        (
            JINJA,
            "{% for k, v in {'resourceNames': object.spec.x}.items() if v %}{{ k }}: {{ v }}{% endfor %}",
        ),
    ] {
        let template = format!("{ROLE}- {{resources: [pods]}}\n{RULE}  {fields}\n");
        assert_guards(
            engine,
            &template,
            json!(["db"]),
            &[json!({"x": []})],
            ".rules[1].resourceNames",
        );
    }
}

#[test]
fn an_else_may_state_an_empty_selector_where_a_loops_else_may_not() {
    let template = |opening: &str, labels: &str| {
        format!(
            "{POLICY}  podSelector:\n  {{{{- {opening} }}}}\n    matchLabels: {labels}\n  {{{{- else }}}} {{}}\n  {{{{- end }}}}\n"
        )
    };
    let chosen = template("with .Object.spec.x", "{{ toJson . }}");
    let objects = rendered(GO, &chosen, json!({"x": {}})).unwrap();
    assert_eq!(objects[0]["spec"]["podSelector"], json!({}));
    let listed = template("range .Object.spec.x", "{app: {{ . }} }");
    assert_guards(
        GO,
        &listed,
        json!(["a"]),
        &[json!({"x": []})],
        "podSelector",
    );
}

#[test]
fn a_restriction_with_several_forms_fails_when_the_subject_takes_none() {
    let (dev, prod) = ("resourceNames: [dev]", "resourceNames: [prod]");
    for (engine, fields) in [
        (
            GO,
            format!(
                "{{{{ if eq .Object.spec.x 1 }}}}{dev}{{{{ else if eq .Object.spec.x 2 }}}}{prod}{{{{ end }}}}"
            ),
        ),
        (
            GO,
            format!(
                "{{{{ if eq .Object.spec.x 1 }}}}\n  {dev}\n  {{{{ end }}}}\n  {{{{ if eq .Object.spec.x 2 }}}}\n  {prod}\n  {{{{ end }}}}"
            ),
        ),
        (
            JINJA,
            format!(
                "{{% if object.spec.x == 1 %}}{dev}{{% elif object.spec.x == 2 %}}{prod}{{% endif %}}"
            ),
        ),
    ] {
        let template = format!("{ROLE}{RULE}  {fields}\n");
        assert_guards(
            engine,
            &template,
            json!(2),
            &[json!({"x": 3})],
            "resourceNames",
        );
    }
}

#[test]
fn what_the_values_leave_open_within_a_pick_stays_open_and_an_empty_pick_fails() {
    let names = "{{ with .names }}, resourceNames: {{ toJson . }}{{ end }}";
    let rules = format!(
        "{ROLE}{{{{ range index .Values .Object.spec.x }}}}\n- {{resources: {{{{ toJson .resources }}}}{names} }}{{{{ end }}}}"
    );
    let objects = rendered(GO, &rules, json!({"x": "rules"})).unwrap();
    assert_eq!(objects[0]["rules"][0], json!({"resources": ["pods"]}));
    let selector =
        format!("{POLICY}  podSelector: {{{{ index .Values.scopes .Object.spec.x | toJson }}}}");
    let empty = [json!({"x": "all"}), json!({"x": "unknown"})];
    assert_guards(GO, &selector, json!("web"), &empty, "podSelector");
    let listed = format!(
        "{ROLE}{RULE}  resourceNames:{{{{ range index .Values .Object.spec.x }}}}\n  - {{{{ . }}}}{{{{ end }}}}"
    );
    assert_guards(
        GO,
        &listed,
        json!("allowed"),
        &[json!({"x": "none"})],
        "resourceNames",
    );
}

#[test]
fn the_items_of_one_loop_may_take_different_branches() {
    let peers = "  ingress:\n  - from:\n    {{- range .Object.spec.x }}\n    - namespaceSelector: {matchLabels: {{ toJson .team }} }\n      {{- if .app }}\n      podSelector: {matchLabels: {app: {{ .app }} } }\n      {{- else }}\n      podSelector: {}\n      {{- end }}\n    {{- end }}\n";
    let (some, all) = (
        json!({"team": {"a": "b"}, "app": "web"}),
        json!({"team": {"a": "c"}}),
    );
    let empty = [json!({"x": [some, {"team": {}}]})];
    assert_guards(
        GO,
        &format!("{POLICY}{peers}"),
        json!([some, all]),
        &empty,
        "namespaceSelector",
    );
}

#[test]
fn a_restriction_fails_when_it_goes_with_its_parent_or_its_computed_key() {
    let with = "{{ with .Object.spec.x }}";
    for (kind, spec, key) in [
        ("ValidatingAdmissionPolicyBinding", format!("{{policyName: p, {with}matchResources: {{namespaceSelector: {{matchExpressions: {{{{ toJson . }}}} }} }}{{{{ end }}}} }}"), "matchResources"),
        ("AuthorizationPolicy", "{rules: [{to: [{operation: {ports: ['80'], {{ range $k := list \"paths\" }}{{ with $.Object.spec.x }}{{ $k }}: {{ toJson . }}{{ end }}{{ end }} } }] }] }".into(), "paths"),
    ] {
        let template = format!("apiVersion: example.org/v1\nkind: {kind}\nmetadata: {{name: a}}\nspec: {spec}\n");
        assert_guards(GO, &template, json!(["a"]), &[json!({"x": []})], key);
    }
}

#[test]
fn a_branch_with_only_an_empty_list_does_not_mean_all() {
    let (names, none) = (
        "resourceNames: {{ toJson $.Object.spec.x }}",
        "resourceNames: []",
    );
    for opening in ["if", "with", "range"] {
        let template = format!(
            "{ROLE}{RULE}  {{{{ {opening} .Object.spec.x }}}}{names}{{{{ else }}}}{none}{{{{ end }}}}\n"
        );
        assert_guards(
            GO,
            &template,
            json!(["a"]),
            &[json!({"x": []})],
            "resourceNames",
        );
    }
}

#[test]
fn a_selector_of_any_form_fails_when_it_holds_nothing_or_goes_with_its_holder() {
    let (x, with) = ("{{ toJson .Object.spec.x }}", "{{ with .Object.spec.x }}");
    for (fields, filled, empty, key) in [
        (format!("spec: {{selector: {{dnsZones: {x} }} }}"), json!(["a"]), json!([]), "selector"),
        (format!("spec: {{selector: {{issuerRef: {{}}, namespace: {{matchNames: {x} }} }} }}"), json!(["a"]), json!(null), "selector"),
        (format!("spec: {{selector: {x} }}"), json!("app == 'a'"), json!(" "), "selector"),
        (format!("{with}spec: {{podSelector: {{{{ toJson . }}}} }}{{{{ end }}}}"), json!({"matchLabels": {"a": "b"}}), json!({}), "spec"),
        ("spec:\n  conditions:{{ range .Object.spec.x }}\n  - namespaceSelector: {matchLabels: {a: {{ . }} } }{{ end }}".into(), json!(["a"]), json!([]), "conditions"),
    ] {
        let template = format!("apiVersion: example.org/v1\nkind: Store\nmetadata: {{name: a}}\n{fields}\n");
        assert_guards(GO, &template, filled, &[json!({"x": empty})], key);
    }
}

#[test]
fn a_monitor_may_name_no_namespace() {
    let template = "apiVersion: monitoring.coreos.com/v1\nkind: PodMonitor\nmetadata: {name: a}\nspec: {namespaceSelector: {matchNames: {{ toJson .Object.spec.x }} } }\n";
    let objects = rendered(GO, template, json!({"x": []})).unwrap();
    assert_eq!(
        objects[0]["spec"]["namespaceSelector"],
        json!({"matchNames": []})
    );
}

#[test]
fn the_values_say_which_rules_take_a_restriction_from_the_subject() {
    let go = "{{ range $i, $rule := .Values.rules }}\n- resources: {{ toJson .resources }}{{ if .names }}{{ with $.Object.spec.x }}\n  resourceNames: {{ toJson . }}{{ end }}{{ end }}{{ end }}";
    let jinja = "{% for rule in values.rules %}\n- resources: {{ rule.resources }}\n{% if rule.names %}{% if object.spec.x %}\n  resourceNames: {{ object.spec.x }}\n{% endif %}{% endif %}{% endfor %}";
    for (engine, rules) in [(GO, go), (JINJA, jinja)] {
        let empty = [json!({"x": []})];
        assert_guards(
            engine,
            &format!("{ROLE}{rules}"),
            json!(["a"]),
            &empty,
            ".rules[1].resourceNames",
        );
    }
}

#[test]
fn branches_that_exclude_each_other_hide_no_restriction_and_invent_none() {
    let (first, second, end) = (
        "{{ if not .Object.spec.y }}",
        "{{ if .Object.spec.y }}",
        "{{ end }}",
    );
    let names = "{{ with .Object.spec.x }}\n  resourceNames: {{ toJson . }}{{ end }}\n";
    for template in [
        format!(
            "{ROLE}- apiGroups: ['']{first}\n  verbs: [get, update]{end}\n  resources: [secrets]{second}\n  verbs: [get]{end}{names}"
        ),
        format!("{first}{ROLE}{RULE}{names}{end}\n{second}{ROLE}- nonResourceURLs: [/]\n{end}"),
    ] {
        assert_guards(
            GO,
            &template,
            json!(["a"]),
            &[json!({"x": []})],
            "resourceNames",
        );
    }
    let role = |rule: &str| {
        format!(
            r#"{{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {{"name": "a"}}, "rules": [{{ {rule} }}] }}"#
        )
    };
    let (open, narrow) = (
        role(r#""resources": ["pods"]"#),
        role(r#""resourceNames": ["a"]"#),
    );
    let objects = rendered(
        GO,
        &format!("{first}{open}{end}\n{second}{narrow}{end}"),
        json!({}),
    )
    .unwrap();
    assert_eq!(objects[0]["rules"], json!([{"resources": ["pods"]}]));
}

#[test]
fn a_restriction_is_expected_through_blocks_and_filters_that_reshape_its_text() {
    let names = "{% if object.spec.x %}resourceNames: {{ object.spec.x }}{% endif %}";
    let set = format!("{{% set text %}}{names}{{% endset %}}");
    for fields in [
        format!("{set}{{{{ text | indent(2, true) }}}}"),
        format!("{set}{{{{ text | indent(first=true, width=2) }}}}"),
        format!("{set}{{{{ text | string | indent(2, true) }}}}"),
        format!("{{% set text | indent(2, true) %}}{names}{{% endset %}}{{{{ text }}}}"),
        format!("{{% filter trim | indent(2, true) %}}{names}{{% endfilter %}}"),
        format!(
            "{{% macro field() %}}{{{{ caller() | indent(2, true) }}}}{{% endmacro %}}{{% call field() %}}{names}{{% endcall %}}"
        ),
    ] {
        let template = format!("{ROLE}{RULE}{fields}\n");
        assert_guards(
            JINJA,
            &template,
            json!(["a"]),
            &[json!({"x": []})],
            "resourceNames",
        );
    }
}

#[test]
fn a_rule_of_the_values_stays_open_in_a_list_that_the_subject_adds_to() {
    let template = format!(
        r#"{ROLE}{{{{ $rules := .Values.rules }}}}{{{{ $rules = append $rules (dict "resources" (list "pods" "secrets") "resourceNames" .Object.spec.x) }}}}{{{{ toYaml $rules }}}}"#
    );
    assert_guards(
        GO,
        &template,
        json!(["a"]),
        &[json!({"x": []})],
        ".rules[2].resourceNames",
    );
}

#[test]
fn a_restriction_is_expected_of_any_part_of_a_copy_that_it_is_set_in() {
    let set = |holder: &str| {
        format!(
            r#"{{{{ if $.Object.spec.x }}}}{{{{ $_ := set {holder} "resourceNames" $.Object.spec.x }}}}{{{{ end }}}}"#
        )
    };
    for change in [
        set("(first $rules)"),
        set("(index $rules 0)"),
        format!("{{{{ range $rules }}}}{}{{{{ end }}}}", set(".")),
    ] {
        let template = format!(
            "{ROLE}{{{{ $rules := deepCopy .Values.rules }}}}{change}{{{{ toYaml $rules }}}}"
        );
        assert_guards(
            GO,
            &template,
            json!(["a"]),
            &[json!({"x": []})],
            ".rules[0].resourceNames",
        );
    }
}

#[test]
fn a_pick_is_expected_to_give_its_restriction_field_by_field_too() {
    let pick = "values.tiers.get(object.spec.x, {})";
    for (engine, rule) in [
        (
            GO,
            format!(
                "{RULE}{{{{ range $k, $v := omit (get .Values.tiers .Object.spec.x | default dict) \"verbs\" }}}}  {{{{ $k }}}}: {{{{ toJson $v }}}}\n{{{{ end }}}}"
            ),
        ),
        (
            JINJA,
            format!(
                "{RULE}{{% for k, v in {pick}.items() %}}\n  {{{{ k }}}}: {{{{ v }}}}\n{{% endfor %}}"
            ),
        ),
        (
            JINJA,
            format!("- {{{{ dict(resources=['secrets'], **{pick}) }}}}"),
        ),
    ] {
        assert_guards(
            engine,
            &format!("{ROLE}{rule}"),
            json!("basic"),
            &[json!({"x": "other"})],
            "resourceNames",
        );
    }
}

#[test]
fn an_else_that_writes_something_else_does_not_excuse_a_restriction() {
    let names = "{{- with .Object.spec.x }}\n  resourceNames: {{ toJson . }}\n{{- else }}\n";
    for other in ["- resources: [pods]", "  apiGroups: [apps]"] {
        let template = format!("{ROLE}{RULE}{names}{other}\n{{{{- end }}}}\n");
        assert_guards(
            GO,
            &template,
            json!(["a"]),
            &[json!({"x": []})],
            ".rules[0].resourceNames",
        );
    }
    let verbs = format!(
        "{ROLE}- resources: [secrets]\n{{{{- with .Object.spec.x }}}}\n  verbs: [update]\n  resourceNames: {{{{ toJson . }}}}\n{{{{- else }}}}\n  verbs: [get]\n{{{{- end }}}}\n"
    );
    assert_guards(
        GO,
        &verbs,
        json!(["a"]),
        &[json!({"x": []})],
        "resourceNames",
    );
    let ports = format!(
        "{POLICY}  ingress:\n  - ports:\n    - port: 80\n{{{{- with .Object.spec.x }}}}\n    from: {{{{ toJson . }}}}\n{{{{- else }}}}\n    - port: 443\n{{{{- end }}}}\n"
    );
    assert_guards(
        GO,
        &ports,
        json!([{"podSelector": {}}]),
        &[json!({"x": []})],
        "from",
    );
    let peer = "  ingress:\n  - from:\n    - {{ with .Object.spec.x }}podSelector: {{ toJson . }}{{ else }}ipBlock: {cidr: 10.0.0.0/8}{{ end }}\n";
    let objects = rendered(GO, &format!("{POLICY}{peer}"), json!({"x": {}})).unwrap();
    assert_eq!(
        objects[0]["spec"]["ingress"][0]["from"],
        json!([{"ipBlock": {"cidr": "10.0.0.0/8"}}])
    );
}

#[test]
fn one_item_of_a_literal_list_may_take_a_restriction_from_the_subject() {
    let go = "{{ range list \"pods\" \"secrets\" }}\n- resources: [{{ . }}]{{ if and (eq . \"secrets\") $.Object.spec.x }}\n  resourceNames: {{ toJson $.Object.spec.x }}{{ end }}{{ end }}";
    let jinja = "{% for kind in ['pods', 'secrets'] %}\n- resources: [{{ kind }}]\n{% if kind == 'secrets' and object.spec.x %}\n  resourceNames: {{ object.spec.x }}\n{% endif %}{% endfor %}";
    for (engine, rules) in [(GO, go), (JINJA, jinja)] {
        let empty = [json!({"x": []})];
        assert_guards(
            engine,
            &format!("{ROLE}{rules}"),
            json!(["a"]),
            &empty,
            ".rules[1].resourceNames",
        );
    }
}

#[test]
fn a_fixed_entry_of_a_table_of_rules_stays_open_however_the_table_is_built() {
    let names = "{{ with $names }}\n  resourceNames: {{ toJson . }}{{ end }}{{ end }}";
    for rules in [
        r#"{{ range $kind, $names := dict "pods" list "secrets" .Object.spec.x }}"#,
        r#"{{ $all := list (dict "kind" "pods") }}{{ $all = append $all (dict "kind" "secrets" "names" .Object.spec.x) }}{{ range $all }}{{ $kind := .kind }}{{ $names := get . "names" }}"#,
    ] {
        let template = format!("{ROLE}{rules}\n- resources: [{{{{ $kind }}}}]{names}");
        assert_guards(
            GO,
            &template,
            json!(["a"]),
            &[json!({"x": []})],
            ".rules[1].resourceNames",
        );
    }
}

#[test]
fn a_comment_hides_no_restriction() {
    let (with, names) = (
        "{{- with .Object.spec.x }}\n",
        "  resourceNames: {{ toJson . }}\n",
    );
    for fields in [
        format!("{with}  resourceNames: # its own\n  {{{{- toYaml . | nindent 2 }}}}\n"),
        format!("{with}{names}{{{{- else }}}}\n  resourceNames: [] # none\n"),
        format!("{with}{names}{{{{- else }}}}\n  # note: none\n  resourceNames: []\n"),
        format!(
            "{with}  # note: its own\n{names}{{{{- else }}}}\n# pods only\n- resources: [pods]\n"
        ),
        "  resourceNames:{{ range .Object.spec.x }}\n  - {{ . }}{{ else }} [] # none\n".into(),
    ] {
        let template = format!("{ROLE}{RULE}{fields}{{{{- end }}}}\n");
        assert_guards(
            GO,
            &template,
            json!(["a"]),
            &[json!({"x": []})],
            "resourceNames",
        );
    }
}

#[test]
fn a_restriction_that_is_an_arguments_name_is_expected_of_a_rule_with_computed_keys() {
    let rule = "-\n{% for k, v in dict(resources=['secrets'], resourceNames=object.spec.x) | items if v %}\n  {{ k }}: {{ v }}\n{% endfor %}";
    assert_guards(
        JINJA,
        &format!("{ROLE}{rule}"),
        json!(["a"]),
        &[json!({"x": []})],
        "resourceNames",
    );
}

#[test]
fn an_else_with_an_empty_field_is_no_whole_rule() {
    let choice = |filled: &str, empty: &str| {
        format!(
            "{{{{- with .Object.spec.x }}}}\n{filled}: {{{{ toJson . }}}}\n{{{{- else }}}}\n{empty}\n{{{{- end }}}}\n"
        )
    };
    for (head, fields, key) in [
        (
            format!("{ROLE}{RULE}"),
            choice("  resourceNames", "  resourceNames:"),
            "resourceNames",
        ),
        (
            format!("{ROLE}- resources: [secrets]\n"),
            choice(
                "  verbs: [update]\n  resourceNames",
                "  verbs: [get]\n  resourceNames: []",
            ),
            "resourceNames",
        ),
        (
            format!("{POLICY}  ingress:\n"),
            "  - {{ with .Object.spec.x }}from: [{podSelector: {matchLabels: {a: {{ first . }} } } }]{{ else }}ports: [{port: 80}]{{ end }}\n".into(),
            "from",
        ),
        (
            format!("{POLICY}  podSelector:\n"),
            choice("    matchExpressions", "    matchExpressions: []"),
            "podSelector",
        ),
    ] {
        assert_guards(
            GO,
            &(head + &fields),
            json!(["a"]),
            &[json!({"x": []})],
            key,
        );
    }
}

#[test]
fn one_empty_item_opens_a_list() {
    let ports = format!("{POLICY}  ingress:\n  - ports: {{{{ toJson .Object.spec.x }}}}\n");
    assert_guards(
        GO,
        &ports,
        json!([{"port": 80}]),
        &[
            json!({"x": [{"port": 80}, {}]}),
            json!({"x": [{"protocol": "TCP"}]}),
        ],
        "ports",
    );
    let labels =
        format!("{POLICY}  podSelector: {{matchLabels: {{{{ toJson .Object.spec.x }}}} }}\n");
    assert_guards(
        GO,
        &labels,
        json!({"a": "b"}),
        &[json!({"x": {"a": null}})],
        "podSelector",
    );
    let port = format!(
        "{POLICY}  ingress:\n  - ports: [{{protocol: TCP, port: {{{{ toJson .Object.spec.x }}}} }}]\n"
    );
    assert_guards(GO, &port, json!(80), &[json!({})], "ingress[0].ports");
}

#[test]
fn a_selector_fails_when_it_comes_out_empty() {
    let webhook = "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {name: a}\nwebhooks:\n- name: a\n";
    let budget = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: a}\nspec:\n  maxUnavailable: 0\n";
    let peer = format!(
        "{POLICY} podSelector: {{}}\n ingress:\n - ports: [{{port: 53}}]\n   from: [{{namespaceSelector: {{}}}}]\n - from:\n   -\n"
    );
    for (head, margin, key) in [
        (POLICY, "", "podSelector"),
        (webhook, "", "objectSelector"),
        (budget, "", "selector"),
        (&peer, "   ", "namespaceSelector"),
    ] {
        for (engine, selector) in [
            (GO, "  KEY: {matchLabels: {{ toJson .Object.spec.x }} }\n"),
            (
                GO,
                "  KEY:\n    matchLabels:\n    {{- range $k, $v := .Object.spec.x }}\n      {{ $k }}: {{ $v }}\n    {{- end }}\n",
            ),
            (
                GO,
                "  KEY: {{ dict \"matchLabels\" .Object.spec.x | toJson }}\n",
            ),
            (JINJA, "  KEY: {matchLabels: {{ object.spec.x }} }\n"),
        ] {
            let lines = selector.lines().map(|line| format!("{margin}{line}\n"));
            let template = format!("{head}{}", String::from_iter(lines).replace("KEY", key));
            assert_guards(
                engine,
                &template,
                json!({"app": ""}),
                &[json!({"x": {}})],
                key,
            );
        }
    }
}

#[test]
fn one_objects_open_selector_does_not_excuse_anothers() {
    let named = |name: &str| POLICY.replace("name: a", &format!("name: '{{{{ .Name }}}}-{name}'"));
    let template = format!(
        "{}  podSelector: {{}}\n---\n{}  podSelector: {{{{ toJson .Object.spec.x }}}}\n",
        named("deny"),
        named("allow")
    );
    assert_guards(
        GO,
        &template,
        json!({"matchLabels": {"a": "b"}}),
        &[json!({"x": {}})],
        "podSelector",
    );
}

#[test]
fn what_the_author_leaves_open_stays_open() {
    let service = "apiVersion: v1\nkind: Service\nmetadata: {name: a}\nspec:\n";
    for (engine, template) in [
        (GO, format!("{ROLE}{RULE}  resourceNames: []\n")),
        (
            GO,
            format!("{ROLE}{RULE}  resourceNames: {{{{ toJson .Values.none }}}}\n"),
        ),
        (
            GO,
            format!(
                "{ROLE}{RULE}  resourceNames:\n  {{{{- range .Values.none }}}}\n  - {{{{ . }}}}\n  {{{{- end }}}}\n"
            ),
        ),
        (
            GO,
            format!(
                "{ROLE}{{{{- range .Values.rules }}}}\n- resources: {{{{ toJson .resources }}}}\n  {{{{- with .names }}}}\n  resourceNames: {{{{ toJson . }}}}\n  {{{{- end }}}}\n{{{{- end }}}}\n"
            ),
        ),
        (
            JINJA,
            format!(
                "{ROLE}{{%- for rule in values.rules %}}\n- resources: {{{{ rule.resources }}}}\n  resourceNames: {{{{ rule.names | default([]) }}}}\n{{%- endfor %}}\n"
            ),
        ),
        // The whole rule goes with its names.
        (
            GO,
            format!(
                "{ROLE}{{{{- with .Object.spec.x }}}}\n{RULE}  resourceNames: {{{{ toJson . }}}}\n{{{{- end }}}}\n"
            ),
        ),
        (
            GO,
            format!(
                "{ROLE}{{{{- with .Object.spec.x }}}}\n{RULE}  resourceNames: {{{{ toJson . }}}}\n{{{{- else }}}}\n{RULE}{{{{- end }}}}\n"
            ),
        ),
        (
            GO,
            format!(
                "{ROLE}{RULE}  {{{{- if .Object.spec.strict }}}}\n  resourceNames: [{{{{ .Name }}}}]\n  {{{{- end }}}}\n"
            ),
        ),
        (
            GO,
            format!(
                "{POLICY}  podSelector: {{}}\n  ingress:\n  {{{{- range .Object.spec.x }}}}\n  - from: [{{{{ toJson . }}}}]\n  {{{{- end }}}}\n"
            ),
        ),
        (
            GO,
            format!(
                "{POLICY}  podSelector: {{matchLabels: {{a: b}}}}\n  ingress:\n  - from: {{{{ toJson .Values.peers }}}}\n"
            ),
        ),
        (
            GO,
            format!(
                "{POLICY}  podSelector: {{}}\n  ingress:\n  - from:\n    - podSelector: {{}}\n      {{{{- with .Object.spec.x }}}}\n      namespaceSelector: {{{{ toJson . }}}}\n      {{{{- end }}}}\n"
            ),
        ),
        // A copy has the fields of its original.
        (
            GO,
            format!("{POLICY}  {{{{- toYaml .Object.spec.copy | nindent 2 }}}}\n"),
        ),
        (
            GO,
            format!(
                "{service}  selector: {{{{ toJson .Object.spec.x }}}}\n  ports: {{{{ toJson .Object.spec.x }}}}\n"
            ),
        ),
        (
            GO,
            format!("{HEAD}spec: {{nodeSelector: {{{{ toJson .Object.spec.x }}}} }}\n"),
        ),
    ] {
        let spec = json!({"x": [], "copy": {"podSelector": {}, "ingress": [{"from": [{"podSelector": {}}]}, {}]}});
        if let Err(error) = rendered(engine, &template, spec) {
            panic!("{template}\n{error}");
        }
    }
}

#[test]
fn a_long_list_that_the_template_spells_out_is_within_the_limits() {
    let peers =
        (0..5000).map(|n| format!("    - ipBlock: {{cidr: 10.{}.{}.0/24}}\n", n / 256, n % 256));
    let template = format!(
        "{POLICY}  ingress:\n  - ports: {{{{ toJson .Object.spec.x }}}}\n    from:\n{}",
        String::from_iter(peers)
    );
    assert_guards(
        GO,
        &template,
        json!([{"port": 80}]),
        &[json!({"x": []})],
        "ports",
    );
}

proptest! {
    /// Each rule is open by the template's text, or takes its names from a list of the subject's.
    #[test]
    fn a_role_fails_exactly_when_a_computed_rule_has_no_names(
        rules in prop::collection::vec((prop::option::of(0..12_usize), any::<bool>()), 1..7),
    ) {
        let mut template = ROLE.to_owned();
        let mut spec = json!({});
        for (index, (way, is_filled)) in rules.iter().enumerate() {
            template += &RULE.replace("secrets", &format!("things{index}"));
            if let Some(way) = way {
                template += &LISTS[*way].1.replace("KEY", "resourceNames").replace("spec.x", &format!("spec.x{index}"));
            }
            spec[format!("x{index}")] = if *is_filled { json!(["a", "b"]) } else { json!([]) };
        }
        let widens = rules.iter().any(|(way, is_filled)| way.is_some() && !is_filled);
        let result = rendered(GO, &template, spec.clone());
        prop_assert_eq!(result.is_err(), widens, "{}\n{}\n{:?}", template, spec, result);
    }
}
