//! Exceptions that run out.

use serde_json::json;

use crate::rig::{Rig, id};
use crate::waves::{having, sized};

#[test]
fn an_exception_ends_although_its_subject_has_come_to_fail() {
    let template =
        sized("{{ .Values.size }}") + "  a: {{ .Labels.need }}\n  b: x{{ len .Labels }}\n";
    let exception =
        json!({"name": "shop", "values": {"size": "big"}, "until": "2030-01-01T00:01:00Z"});
    let spec = json!({"values": {"size": "small"}, "valuesFor": [exception]});
    for (labels, restarts) in [
        (&["a"][..], false),
        (&["a"], true),
        (&["a", "need", "c"], false),
    ] {
        let mut rig = Rig::new();
        rig.is_invalid = |object| object["data"]["b"] == "x3";
        rig.namespace("shop", &["a", "need"]);
        rig.config("a", &[&template], spec.clone());
        rig.run_for(5);
        rig.namespace("shop", labels);
        rig.run_for(5);
        if restarts {
            rig.restart();
            rig.namespace("shop", labels);
            rig.config("a", &[&template], spec.clone());
            rig.list("ConfigMap");
        }
        rig.run_for(45);
        assert_eq!(having(&rig, "big"), 1);
        rig.run_for(20);
        assert_eq!(having(&rig, "small"), 1, "{labels:?} {restarts}");
        assert_eq!(rig.tally("a").subjects.failed, 1);
        rig.namespace("shop", &["a", "need"]);
        rig.run_for(5);
        assert_eq!(rig.tally("a").subjects.failed, 0);
    }
}

#[test]
fn an_exception_is_not_given_where_its_end_could_not_be_stored() {
    let template = sized("{{ .Values.size }}") + "  a: {{ repeat 400000 \"x\" }}\n";
    let exception =
        json!({"name": "shop", "values": {"size": "big"}, "until": "2030-01-01T00:01:00Z"});
    let mut rig = Rig::new();
    rig.namespace("shop", &["a"]);
    let spec = json!({"values": {"size": "small"}, "valuesFor": [exception]});
    rig.config("a", &[&template], spec);
    rig.run_for(5);
    assert_eq!(
        (having(&rig, "big"), rig.tally("a").subjects.failed),
        (0, 1)
    );
    rig.run_for(60);
    assert_eq!(having(&rig, "small"), 1);
}

#[test]
fn what_only_an_exception_gave_goes_with_it_although_its_subject_fails_and_its_config_is_renamed() {
    let need = "  need: '{{ .Labels.need }}'\n";
    let extra = sized("extra").replace("own", "extra");
    let template = format!(
        "{}{need}{{{{ if eq .Values.size \"big\" }}}}---\n{extra}{{{{ end }}}}",
        sized("{{ .Values.size }}")
    );
    let exception =
        json!({"name": "shop", "values": {"size": "big"}, "until": "2030-01-01T00:01:00Z"});
    let selector = json!({"matchLabels": {"a": "on"}});
    let spec =
        json!({"labelSelector": selector, "values": {"size": "small"}, "valuesFor": [exception]});
    for is_renamed in [false, true] {
        let mut rig = Rig::new();
        rig.namespace("shop", &["a", "need"]);
        rig.config("a", &[&template], spec.clone());
        rig.run_for(5);
        rig.namespace("shop", &["a"]);
        rig.run_for(5);
        if is_renamed {
            rig.config("b", &[&template], spec.clone());
            rig.router.assume_deleted(&id("a"));
        }
        rig.run_for(45);
        assert_eq!((having(&rig, "big"), having(&rig, "extra")), (1, 1));
        rig.run_for(60);
        assert_eq!(
            (having(&rig, "small"), rig.objects.len()),
            (1, 1),
            "{is_renamed}"
        );
    }
}
