//! Results that `tools/oracle` recorded from Go.

use std::collections::BTreeSet;

use nsconfig_gotemplate::{ErrorKind, function_names};
use serde_json::Value as Json;

use crate::cluster::run;

const DOCS: &str = include_str!("../../../../docs/go-compatibility.md");

fn lines() -> impl Iterator<Item = Json> {
    include_str!("../probes.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
}

#[test]
fn probes_give_what_go_gives_or_a_documented_difference() {
    let mut wrong = Vec::new();
    for probe in lines().skip(1) {
        let result = run(probe["template"].as_str().unwrap());
        let ours = result
            .as_ref()
            .map_or(Json::Null, |output| output.text.as_str().into());
        let fails_to_compile = result.as_ref().is_err_and(|error| {
            matches!(error.kind(), ErrorKind::Syntax | ErrorKind::Unrepeatable)
        });
        let as_expected = match probe["difference"].as_str() {
            Some(name) => {
                ours == probe["ours"]
                    && ours != probe["output"]
                    && DOCS.contains(&format!("| {name} |"))
            }
            None => ours == probe["output"] && (fails_to_compile || probe["syntax"] != true),
        };
        if !as_expected {
            wrong.push(format!(
                "{probe}\n  here: {}",
                result.map_or_else(|error| format!("error: {error}"), |_| ours.to_string())
            ));
        }
    }
    assert!(
        wrong.is_empty(),
        "{} probes:\n{}",
        wrong.len(),
        wrong.join("\n")
    );
}

#[test]
fn each_hermetic_function_of_sprig_is_here_or_refused_with_a_reason() {
    let sprig = lines().next().unwrap();
    let names = sprig["sprig"].as_array().unwrap();
    assert_eq!(names.len(), 193);
    let offered: BTreeSet<&str> = function_names().collect();
    for name in names
        .iter()
        .map(|name| name.as_str().unwrap())
        .filter(|name| !offered.contains(name))
    {
        let error = run(&format!("{{{{ if false }}}}{{{{ {name} }}}}{{{{ end }}}}")).unwrap_err();
        assert!(
            error.to_string().contains("rewritten for ever"),
            "{name}: {error}"
        );
        assert!(
            DOCS.contains(&format!("`{name}`")),
            "{name} is not in the docs"
        );
    }
}

#[test]
fn each_function_has_a_probe_that_agrees_with_go() {
    let mut unproven: BTreeSet<&str> = function_names()
        .filter(|name| !["call", "fail"].contains(name))
        .collect();
    for probe in
        lines().filter(|probe| probe["output"].is_string() && probe["difference"].is_null())
    {
        for word in probe["template"].as_str().unwrap().split([' ', '(', ')']) {
            unproven.remove(word);
        }
    }
    assert_eq!(unproven, BTreeSet::new());
}
