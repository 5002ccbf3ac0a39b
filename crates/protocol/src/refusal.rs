//! What the API server's refusals mean. Where it gives no code for a cause, its wording decides.

use nsconfig_object::{Footprint, Problem, Reason, parse_quantity};
use serde::Deserialize;

/// The server answers a malformed or oversized object with a 500 that says one of these.
const MALFORMED: [&str; 6] = [
    "failed to create typed patch object",
    "failed to convert new object",
    "failed to convert merged object",
    "cannot unmarshal",
    "request is too large",
    "message larger than max",
];

/// How Kubernetes' validation, and admission checks after it, say that a field cannot be updated.
const IMMUTABLE: [&str; 15] = [
    // A CRD's rule with no message of its own is quoted.
    "oldself",
    "immutable",
    "cannot change",
    "cannot be changed",
    "can not be changed",
    "cannot be modified",
    "cannot be updated",
    "may not change",
    "may not be changed",
    "may not be modified",
    "may not be updated",
    "updates to ",
    "pod updates may not",
    "must not be changed",
    "not be less than previous value",
];

/// Causes that are told in fixed words, with no value of the object.
const PLAIN_CAUSES: [&str; 9] = [
    "quantities must match",
    "illegal base64 data",
    "field not declared in schema",
    "request is too large",
    "Request entity too large",
    "because it is being terminated",
    "violates PodSecurity",
    "failed calling webhook",
    "context deadline exceeded",
];

/// After each of these comes the name of what refused.
const REFUSERS: [(&str, &str); 4] = [
    ("exceeded quota: ", "it exceeds the quota"),
    ("failed quota: ", "it lacks what is required by the quota"),
    ("admission webhook \"", "denied by the webhook"),
    ("ValidatingAdmissionPolicy '", "denied by the policy"),
];

/// The server's own answer.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Refusal {
    pub(super) code: u16,
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) details: StatusDetails,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct StatusDetails {
    name: String,
    kind: String,
    causes: Vec<StatusCause>,
    pub retry_after_seconds: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct StatusCause {
    pub reason: String,
    field: String,
    message: String,
}

impl Refusal {
    pub(super) fn is_absence(&self) -> bool {
        self.code == 404 && !self.details.name.is_empty()
    }

    fn is_transient(&self) -> bool {
        let is_malformed = MALFORMED.iter().any(|sign| self.message.contains(sign))
            && !self.message.contains("webhook");
        matches!(self.code, 401 | 408 | 410 | 429 | 500..) && !is_malformed
    }

    pub(super) fn is_race(&self, name: &str) -> bool {
        self.code == 409
            || (self.is_absence()
                && self.details.name == name
                && self.details.kind != "namespaces"
                && !self.is_about_role())
            || self.has_cause(|cause| cause.field == "metadata.uid")
    }

    /// A binding to a role that is absent is refused with a 404 for that role, often of the same name.
    fn is_about_role(&self) -> bool {
        self.message.starts_with("role.") || self.message.starts_with("clusterrole.")
    }

    /// What an admission webhook or policy gave as its reason.
    fn denial(&self) -> Option<&str> {
        let signs = [" denied the request", " denied request"];
        let mut splits = signs
            .iter()
            .filter_map(|sign| self.message.split_once(sign));
        splits.next().map(|(_, reason)| reason)
    }

    /// Whether an admission webhook or policy refused, and chose the code.
    pub(super) fn is_denial(&self) -> bool {
        self.denial().is_some() && self.refuser().is_some()
    }

    pub(super) fn is_immutable_field(&self) -> bool {
        match self.denial() {
            Some(reason) => matches!(self.code, 400 | 403 | 422) && says_immutable(reason),
            None => self.code == 422 && says_immutable(&self.message),
        }
    }

    /// The same refusal without the values, which Kubernetes prints as Go structs.
    pub(super) fn immutable_fields(&self) -> Option<String> {
        let causes = self.details.causes.iter();
        let mut fields: Vec<&str> = causes
            .filter(|cause| is_path(&cause.field) && says_immutable(&cause.message))
            .map(|cause| cause.field.as_str())
            .collect();
        fields.dedup();
        (self.is_immutable_field() && self.denial().is_none() && !fields.is_empty())
            .then(|| immutable_change(&fields.join(", ")))
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &str> {
        let fields = self.details.causes.iter().map(|cause| cause.field.as_str());
        fields.filter(|field| is_path(field))
    }

    pub(super) fn is_due_to_predecessor(&self, footprint: Footprint) -> bool {
        let causes = &self.details.causes;
        let is_allocated = |cause: &StatusCause| cause.message.contains("already allocated");
        let wants_its_addresses =
            footprint.same_addresses && !causes.is_empty() && causes.iter().all(is_allocated);
        wants_its_addresses || self.fits_quota_in_its_place(footprint) == Some(true)
    }

    /// Quotas are the last admission check, so all others have passed. The message reads
    /// `exceeded quota: q, requested: a=1,b=1, used: a=4,b=2, limited: a=4,b=2`.
    fn fits_quota_in_its_place(&self, footprint: Footprint) -> Option<bool> {
        let (_, figures) = self.message.split_once("exceeded quota: ")?;
        let (used, limited) = figures
            .split_once(", used: ")?
            .1
            .split_once(", limited: ")?;
        for (used, limited) in used.split(',').zip(limited.split(',')) {
            let (resource, used) = used.split_once('=')?;
            let is_count = resource.starts_with("count/") || !resource.contains('.');
            let is_count = is_count && !["cpu", "memory", "ephemeral-storage"].contains(&resource);
            let used = parse_quantity(used)?;
            let limited = parse_quantity(limited.split_once('=')?.1)?;
            if used > limited || !(is_count || footprint.same_resources) {
                return Some(false);
            }
        }
        Some(self.code == 403)
    }

    pub(super) fn has_cause(&self, test: impl Fn(&StatusCause) -> bool) -> bool {
        self.details.causes.iter().any(test)
    }

    /// The part of the message that names the missing right. Quotas and admission answer 403 too.
    fn missing_right(&self) -> Option<&str> {
        let start = [" is forbidden: User \"", " is forbidden: user \""]
            .iter()
            .find_map(|sign| self.message.find(sign))
            .filter(|_| self.code == 403 && self.denial().is_none())?;
        Some(self.message[start..].trim_start_matches(" is forbidden: "))
    }

    pub(super) fn kind_of_problem(&self) -> Reason {
        match self.code {
            _ if self.is_denial() => Reason::Rejected,
            _ if self.is_transient() => Reason::Unavailable,
            403 if self.has_cause(|cause| cause.reason == "NamespaceTerminating") => {
                Reason::Terminating
            }
            403 if self.missing_right().is_some() => Reason::Forbidden,
            404 if self.details.kind == "namespaces" => Reason::NamespaceMissing,
            404 if !self.is_absence() => Reason::KindNotServed,
            _ => Reason::Rejected,
        }
    }

    /// Only names, field paths and fixed words.
    pub(super) fn concealed_problem(&self) -> Problem {
        let reason = self.kind_of_problem();
        // A refused escalation goes on to list the rules of the role.
        if let Some(right) = self.missing_right() {
            return Problem::new(reason, right.lines().next().unwrap_or_default());
        }
        if let Some(fields) = self.immutable_fields() {
            return Problem::new(reason, fields);
        }
        let mut facts = vec![format!("the API server answered {}", self.code)];
        facts.extend(self.refuser());
        let plain = PLAIN_CAUSES
            .iter()
            .filter(|words| self.message.contains(**words));
        facts.extend(plain.map(|words| (*words).to_owned()));
        for cause in &self.details.causes {
            if is_path(&cause.field) && cause.reason.chars().all(char::is_alphanumeric) {
                facts.push(format!("{}: {}", cause.field, cause.reason));
            }
        }
        if let Some(path) = self.unfit_field() {
            facts.push(format!(".{path} does not fit the schema"));
        }
        facts.push("its message is withheld, as it may quote a Secret".into());
        Problem::new(reason, facts.join("; "))
    }

    /// The sign must come before any of the object's values, which could imitate it.
    fn refuser(&self) -> Option<String> {
        let forbidden = self.message.split_once(" is forbidden: ");
        let starts = [Some(&*self.message), forbidden.map(|(_, rest)| rest)];
        starts.into_iter().flatten().find_map(|start| {
            REFUSERS.iter().find_map(|(sign, words)| {
                let name = start
                    .strip_prefix(sign)?
                    .split([',', ':', '"', '\''])
                    .next()?;
                Some(format!("{words} {name}"))
            })
        })
    }

    fn unfit_field(&self) -> Option<&str> {
        let (_, rest) = self
            .message
            .strip_prefix(MALFORMED[0])?
            .split_once("): .")?;
        rest.split([':', '[']).next()
    }
}

pub fn immutable_change(fields: &str) -> String {
    format!("{fields} cannot be changed, being immutable")
}

fn is_path(field: &str) -> bool {
    !field.is_empty() && !field.contains([' ', '<'])
}

/// Names and values are quoted, and say nothing of the cause.
fn says_immutable(message: &str) -> bool {
    let unescaped = message.replace("\\\\", "").replace("\\\"", "");
    let mut unquoted = unescaped.split('"').step_by(2);
    unquoted.any(|text| {
        let text = text.to_lowercase();
        IMMUTABLE.iter().any(|sign| text.contains(sign))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::error::ApiError;

    fn error(code: u16, message: &str) -> ApiError {
        detailed(code, message, json!({}))
    }

    fn detailed(code: u16, message: &str, details: Value) -> ApiError {
        let status = json!({"message": message, "details": details});
        ApiError::from_reply(code, status.to_string().as_bytes())
    }

    #[test]
    fn each_refusal_has_its_reason() {
        let rows = [
            (
                500,
                "failed to convert new object (a/q; /v1, Kind=ResourceQuota) to proper version: quantities must match the regular expression",
                Reason::Rejected,
            ),
            (
                500,
                "failed to convert new object (a/w) to proper version: conversion webhook for w failed",
                Reason::Unavailable,
            ),
            (500, "etcdserver: request is too large", Reason::Rejected),
            (500, "etcdserver: leader changed", Reason::Unavailable),
            (
                403,
                r#"secrets is forbidden: User "u" cannot list resource "secrets""#,
                Reason::Forbidden,
            ),
            (
                403,
                r#"secrets "s" is forbidden: exceeded quota: q"#,
                Reason::Rejected,
            ),
            (404, "404 page not found", Reason::KindNotServed),
        ];
        for (code, message, reason) in rows {
            assert_eq!(error(code, message).problem().reason, reason, "{message}");
        }
        let terminating = json!({"causes": [{"reason": "NamespaceTerminating"}]});
        let problem = detailed(403, "x", terminating).problem();
        assert_eq!(problem.reason, Reason::Terminating);
        assert!(detailed(404, "x", json!({"name": "a"})).is_absence());
    }

    #[test]
    fn a_denial_is_a_rejection_whatever_code_it_carries() {
        for message in [
            r#"admission webhook "w" denied the request: the parent has one"#,
            r#"admission webhook "w" denied the request without explanation"#,
            r#"pods "a" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no"#,
        ] {
            for code in [400, 401, 403, 404, 409, 410, 429, 500] {
                let denial = detailed(code, message, json!({"name": "a"}));
                assert_eq!(denial.problem(), Problem::new(Reason::Rejected, message));
                let meanings = [
                    denial.is_race("a"),
                    denial.is_conflict(),
                    denial.is_absence(),
                    denial.is_throttled(),
                    denial.is_expired(),
                ];
                assert_eq!(meanings, [false; 5], "{code} {message}");
            }
        }
        let named_like_one = r#"Operation cannot be fulfilled on roles "w denied the request": the object has been modified"#;
        assert!(error(409, named_like_one).is_race("w denied the request"));
    }

    #[test]
    fn a_concealed_refusal_names_its_cause_and_no_value() {
        let rows = [
            (
                500,
                "failed to create typed patch object (a/s; /v1, Kind=Secret): .data.pin: expected string, got &value.valueUnstructured{Value:4711}",
                ".data.pin",
            ),
            (
                403,
                r#"pods "p" is forbidden: exceeded quota: small, requested: cpu=4711"#,
                "quota small",
            ),
            (
                400,
                r#"admission webhook "check.example.com" denied the request: 4711 is weak"#,
                "check.example.com",
            ),
            (
                422,
                r#"secrets "s" is forbidden: ValidatingAdmissionPolicy 'rule' with binding 'b' denied request: 4711"#,
                "policy rule",
            ),
            (
                422,
                r#"Secret "s" is invalid: a: Invalid value: "exceeded quota: 4711""#,
                "422",
            ),
        ];
        for (code, message, cause) in rows {
            let told = error(code, message).concealed_problem().message;
            assert!(told.contains(cause) && !told.contains("4711"), "{told}");
        }
    }

    #[test]
    fn an_immutable_field_is_known_by_the_servers_words_and_not_by_the_objects() {
        let rows = [
            (
                422,
                "parameters: Forbidden: updates to parameters are forbidden.",
                true,
            ),
            (
                422,
                "value: Forbidden: may not be changed in an update.",
                true,
            ),
            (
                422,
                "spec: Forbidden: pod updates may not change fields other than",
                true,
            ),
            (
                400,
                r#"admission webhook "w" denied the request: spec.size is Immutable"#,
                true,
            ),
            (
                400,
                r#"admission webhook "immutable" denied the request: too large"#,
                false,
            ),
            (
                422,
                r#"Pod "immutable" is invalid: a: Invalid value: "\"immutable""#,
                false,
            ),
            (403, r#"User "u" cannot change anything"#, false),
        ];
        for (code, message, expected) in rows {
            assert_eq!(
                error(code, message).is_immutable_field(),
                expected,
                "{message}"
            );
        }
        let message = "Invalid value: v1.LabelSelector{MatchLabels:map}: field is immutable";
        let causes = json!({"causes": [{"field": "spec.selector", "message": message}]});
        assert_eq!(
            detailed(422, message, causes).problem().message,
            "spec.selector cannot be changed, being immutable"
        );
    }

    #[test]
    fn a_successor_fits_a_quota_that_its_predecessor_fills_but_does_not_pass() {
        let fits = |resource: &str, used: &str, same_resources: bool| {
            let message = format!(
                "x is forbidden: exceeded quota: q, requested: {resource}=1, used: {resource}={used}, limited: {resource}=2"
            );
            let footprint = Footprint {
                same_resources,
                same_addresses: false,
            };
            error(403, &message).is_due_to_predecessor(footprint)
        };
        assert!(fits(
            "count/rolebindings.rbac.authorization.k8s.io",
            "2",
            false
        ));
        assert!(!fits("secrets", "3", true));
        assert!(fits("requests.cpu", "1500m", true));
        assert!(!fits("requests.cpu", "1500m", false));
    }
}
