use std::cell::RefCell;
use std::collections::BTreeSet;

use nsconfig_renderer::{Document, GivenObjects, Lookup, LookupError, OfflineScopes, Query};
use serde_json::json;

use crate::support::*;

#[test]
fn lookup_gives_an_object_a_list_or_nothing() {
    let go = r#"spec:
- {{ (lookup "v1" "ConfigMap" "infra" "settings").data.region }}
- {{ len (lookup "v1" "ConfigMap" "" "").items }}
- {{ len (lookup "v1" "ConfigMap" .Name "").items }}
- {{ if lookup "v1" "ConfigMap" "infra" "absent" }}found{{ else }}absent{{ end }}
- {{ (lookup "v1" "ConfigMap" "infra" "settings").data.nested | fromYaml | toJson }}"#;
    let jinja = r#"spec:
- {{ lookup("v1", "ConfigMap", "infra", "settings").data.region }}
- {{ lookup("v1", "ConfigMap", "", "")["items"] | length }}
- {{ lookup("v1", "ConfigMap", name, "")["items"] | length }}
- {{ "found" if lookup("v1", "ConfigMap", "infra", "absent") else "absent" }}
- {{ lookup("v1", "ConfigMap", "infra", "settings").data.nested | fromYaml }}"#;
    for (engine, body) in [(GO, go), (JINJA, jinja)] {
        assert_eq!(
            spec(engine, body, &shop()),
            json!(["eu", 2, 1, "absent", {"a": [1, 2]}])
        );
    }
}

struct Failing(LookupError);

impl Lookup for Failing {
    fn lookup(&self, _: &Query) -> Result<Option<Document>, LookupError> {
        Err(self.0.clone())
    }
}

#[test]
fn a_failed_lookup_is_never_an_empty_result() {
    for (engine, template) in [
        (GO, r#"{{ if lookup "v1" "Pod" "a" "b" }}{{ end }}"#),
        (
            JINJA,
            r#"{% if lookup("v1", "Pod", "a", "b") %}{% endif %}"#,
        ),
    ] {
        let renderer = compile_one(engine, template).unwrap();
        let error = |cause| {
            objects_of(renderer.render(&shop(), &Failing(cause), &OfflineScopes::default()))
                .unwrap_err()
        };
        let (pending, failed) = (
            error(LookupError::Pending),
            error(LookupError::Failed("forbidden".to_owned())),
        );
        assert!(
            error(LookupError::Forbidden(String::new())).is_forbidden() && !failed.is_forbidden()
        );
        assert!(pending.is_pending() && !pending.is_lookup_failure());
        assert!(failed.is_lookup_failure() && !failed.is_pending() && !failed.is_missing_key());
        assert_says(
            failed,
            "the lookup of v1 Pod \"b\" in \"a\" failed: forbidden",
        );
    }
}

#[test]
fn arguments_cannot_leave_their_place_in_a_url() {
    assert_says(
        error(GO, r#"{{ lookup "v1" "Pod" "a" "../secrets/b" }}"#),
        "no object can have",
    );
    assert_says(
        error(JINJA, r#"{{ lookup("v1/../x", "Pod", "a", "b") }}"#),
        "needs an apiVersion",
    );
}

#[test]
fn a_long_list_costs_a_template_only_what_it_reads_and_a_change_stays_its_own() {
    let scopes = OfflineScopes::default();
    let services = (0..10_000).map(|n| {
        let metadata = json!({"name": format!("s-{n}"), "namespace": "a", "labels": {"a": "b".repeat(if n == 1 { 2000 } else { 1 })}});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"port": 80}})
    });
    let given = GivenObjects::new(services, &scopes);
    for (engine, body, expected) in [
        (
            GO,
            r#"{{ len (lookup "v1" "Service" "" "").items }}"#,
            json!(10_000),
        ),
        (
            JINJA,
            r#"{% set all = lookup("v1", "Service", "", "") %}{{ all["items"] | length }}"#,
            json!(10_000),
        ),
        (
            GO,
            r#"{{ $s := (lookup "v1" "Service" "a" "s-1").spec }}{{ $_ := set $s "port" (add1 $s.port) }}{{ $s.port }}"#,
            json!(81),
        ),
        (
            GO,
            r#"{labels: {a: {{ (lookup "v1" "Service" "a" "s-1").spec.port }} }}"#,
            json!({"labels": {"a": "80"}}),
        ),
    ] {
        let renderer = compile_one(engine, &format!("{HEAD}spec: {body}")).unwrap();
        for _ in 0..10 {
            let objects = objects_of(renderer.render(&shop(), &given, &scopes));
            assert_eq!(objects.unwrap()[0]["spec"], expected, "{body}");
        }
    }
}

#[test]
fn only_a_literal_lookup_reaches_the_operators_namespace() {
    struct Reserving;
    impl Lookup for Reserving {
        fn lookup(&self, _: &Query) -> Result<Option<Document>, LookupError> {
            Ok(Some(Document::new(&json!({"data": {"key": "found"}}))))
        }

        fn reserved_namespace(&self) -> Option<&str> {
            Some("blue")
        }
    }
    for (engine, subject, call, expected) in [
        (GO, "shop", r#"lookup "v1" "Secret" "blue" "key""#, "found"),
        (
            GO,
            "shop",
            r#"lookup "v1" "Secret" .Values.home "key""#,
            "found",
        ),
        (GO, "blue", r#"lookup "v1" "Secret" .Name "key""#, "found"),
        (GO, "shop", r#"lookup "v1" "Secret" "" """#, "found"),
        (JINJA, "shop", r#"lookup("v1", "Secret", "", "")"#, "found"),
        (
            GO,
            "shop",
            r#"lookup "v1" "Secret" .Labels.team "key""#,
            "nothing",
        ),
        (GO, "shop", r#"lookup "v1" "Secret" "blue" .Name"#, "fails"),
        (GO, "Secret", r#"lookup "v1" .Name "" """#, "fails"),
        (
            JINJA,
            "shop",
            r#"lookup("v1", "Secret", "blue", "key")"#,
            "found",
        ),
        (
            JINJA,
            "shop",
            r#"lookup("v1", "Secret", values.home, "key")"#,
            "found",
        ),
        (
            JINJA,
            "shop",
            r#"lookup("v1", "Secret", labels.team, "key")"#,
            "nothing",
        ),
        (
            JINJA,
            "shop",
            r#"lookup("v1", "Secret", "blue", "key-" ~ name)"#,
            "fails",
        ),
        (
            JINJA,
            "shop",
            r#"[lookup("v1", "Secret", name, "key"), lookup("v1", "Secret", "blue", "key")]"#,
            "found",
        ),
        (
            JINJA,
            "shop",
            r#"[lookup][0]("v1", "Secret", labels.team, "key")"#,
            "fails",
        ),
    ] {
        let templates = json!([{"objectTemplate": format!("{HEAD}spec: {{{{ {call} }}}}").replace(" }}", " | toJson }}")}]);
        let spec =
            json!({"templateEngine": engine, "values": {"home": "blue"}, "templates": templates});
        let subject = namespace(json!({"name": subject, "labels": {"team": "blue"}}));
        let rendering =
            compile(spec)
                .unwrap()
                .render(&subject, &Reserving, &OfflineScopes::default());
        let outcome = match objects_of(rendering) {
            Ok(objects) if objects[0].to_string().contains("found") => "found",
            Ok(_) => "nothing",
            Err(error) => {
                assert!(error.to_string().contains("own namespace"), "{error}");
                "fails"
            }
        };
        assert_eq!(outcome, expected, "{call}");
    }
}

/// Answers only what it was asked before the last render.
#[derive(Default)]
struct Lagging {
    answered: BTreeSet<Query>,
    asked: RefCell<BTreeSet<Query>>,
}

impl Lookup for Lagging {
    fn lookup(&self, query: &Query) -> Result<Option<Document>, LookupError> {
        self.asked.borrow_mut().insert(query.clone());
        let object = json!({"data": {"k": query.name}});
        match self.answered.contains(query) {
            true => Ok(Some(Document::new(&object))),
            false => Err(LookupError::Pending),
        }
    }
}

#[test]
fn lookups_in_a_loop_take_few_renders_and_no_guess_shows() {
    let head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: all}\ndata:\n";
    let go = r#"{{ range until 1000 }}  n{{ . }}: {{ (lookup "v1" "ConfigMap" "infra" (print "n" .)).data.k }}{{ "\n" }}{{ end }}"#;
    let jinja = "{% for i in range(1000) %}  n{{ i }}: {{ lookup('v1', 'ConfigMap', 'infra', 'n' ~ i).data.k }}\n{% endfor %}";
    for (engine, body) in [(GO, go), (JINJA, jinja)] {
        let renderer = compile_one(engine, &format!("{head}{body}")).unwrap();
        let (mut cluster, mut renders) = (Lagging::default(), 0);
        let objects = loop {
            renders += 1;
            match objects_of(renderer.render(&shop(), &cluster, &OfflineScopes::default())) {
                Ok(objects) => break objects,
                Err(error) => assert!(error.is_pending(), "{error}"),
            }
            cluster.answered = cluster.asked.borrow().clone();
        };
        assert!(renders < 20, "{renders}");
        let data = objects[0]["data"].as_object().unwrap();
        assert!(data.len() == 1000 && data.iter().all(|(name, value)| value == name));
        assert_eq!(cluster.answered.len(), 1000);
    }
}
