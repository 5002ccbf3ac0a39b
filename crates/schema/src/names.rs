//! Names, labels and annotations, whose rules are in no schema.

use nsconfig_api::{NameRule, Segment, bad_entries};
use serde_json::Value;

use crate::Violation;

/// The laxest, where a kind's own is not known.
pub(crate) fn rule_of(group: &str, kind: &str, has_crd: bool) -> NameRule {
    match (group, kind) {
        ("", "Namespace" | "Service") | ("apps", "StatefulSet") => NameRule::DnsLabel,
        ("batch", "Job") => NameRule::OfJob,
        ("batch", "CronJob") => NameRule::OfCronJob,
        (_, "Event" | "IPAddress") if !has_crd => NameRule::PathSegment,
        ("" | "apps" | "autoscaling" | "networking.k8s.io", _) => NameRule::DnsName,
        _ if has_crd => NameRule::DnsName,
        _ => NameRule::PathSegment,
    }
}

pub(crate) fn violations(metadata: &Value, name_rule: NameRule) -> Vec<Violation> {
    let violation = |path: &[&str], rule: &str| Violation {
        path: Vec::from_iter(
            ["metadata"]
                .iter()
                .chain(path)
                .map(|key| Segment::Key((*key).into())),
        ),
        problem: format!("is not valid: {rule}"),
        suggestion: None,
        may_be_newer: false,
    };
    let names = [("name", name_rule), ("namespace", NameRule::DnsLabel)].into_iter();
    let names = names.filter_map(|(field, rule)| {
        Some(violation(
            &[field],
            rule.broken_by(metadata[field].as_str()?)?,
        ))
    });
    let entries = bad_entries(metadata).into_iter();
    names
        .chain(entries.map(|entry| violation(&[entry.map, entry.key], entry.rule)))
        .collect()
}
