//! What the API server's refusals mean.

use std::time::Duration;

use nsconfig_plan::{Problem, Reason};
use serde::Deserialize;

/// The server answers a body that does not fit the schema with a 500 that starts so.
const UNFIT_FOR_SCHEMA: &str = "failed to create typed patch object";

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

/// Why a request, or a series of them, came to nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Status(Box<Status>),
    /// A write may have been carried out all the same.
    #[error("no answer from the API server: {0}")]
    Unanswered(String),
    #[error("the API server's reply cannot be read at column {column}")]
    Unreadable { column: usize },
    #[error("the lease is not held")]
    LeaseNotHeld,
    #[error("the list is larger than {} MiB", .limit >> 20)]
    TooLarge { limit: usize },
    #[error("the object changes faster than it can be written")]
    Contended,
    #[error("the config or its CRD is being replaced")]
    Replaced,
}

/// The server's own answer.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Status {
    code: u16,
    reason: String,
    message: String,
    details: Details,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    name: String,
    kind: String,
    causes: Vec<Cause>,
    retry_after_seconds: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Cause {
    reason: String,
    field: String,
}

impl ApiError {
    pub fn from_reply(code: u16, body: &[u8]) -> Self {
        let mut status: Status = serde_json::from_slice(body).unwrap_or_default();
        status.code = code;
        if status.message.is_empty() {
            status.message = format!("{code} {}", String::from_utf8_lossy(body).trim());
        }
        Self::Status(Box::new(status))
    }

    pub fn with_retry_after(mut self, seconds: Option<u64>) -> Self {
        if let (Self::Status(status), Some(seconds)) = (&mut self, seconds) {
            status.details.retry_after_seconds = seconds;
        }
        self
    }

    pub fn unanswered(cause: &(dyn std::error::Error + 'static)) -> Self {
        let root = std::iter::successors(Some(cause), |error| error.source())
            .last()
            .unwrap_or(cause);
        Self::Unanswered(root.to_string())
    }

    fn status(&self) -> Option<&Status> {
        match self {
            Self::Status(status) => Some(status),
            _ => None,
        }
    }

    fn is(&self, test: impl FnOnce(&Status) -> bool) -> bool {
        self.status().is_some_and(test)
    }

    /// The HTTP code, where the server answered.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether the object named is absent.
    pub fn is_absence(&self) -> bool {
        self.is(Status::is_absence)
    }

    /// A kind that is not served gives a 404 that names no object.
    pub fn is_unserved(&self) -> bool {
        self.is(|status| status.code == 404 && !status.is_absence())
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub fn is_already_exists(&self) -> bool {
        self.is(|status| status.reason == "AlreadyExists")
    }

    pub fn is_throttled(&self) -> bool {
        self.code() == Some(429)
    }

    /// Whether the version asked for is too old for the server or, as after a restore of etcd, too new.
    pub fn is_expired(&self) -> bool {
        self.is(|status| {
            status.code == 410
                || status.has_cause(|cause| cause.reason == "ResourceVersionTooLarge")
        })
    }

    /// Whether asking again is pointless until someone grants a right or installs a kind.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code(), Some(403..=405))
    }

    pub fn is_transient(&self) -> bool {
        self.kind_of_problem() == Reason::Unavailable
    }

    /// Whether the object named was made, changed or deleted since it was read.
    pub fn is_race(&self, name: &str) -> bool {
        self.is(|status| status.is_race(name))
    }

    pub fn is_immutable_field(&self) -> bool {
        self.is(Status::is_immutable_field)
    }

    /// Whether an admission webhook has side effects, and so refuses every dry run.
    pub fn forbids_dry_run(&self) -> bool {
        self.is(|status| status.message.contains("does not support dry run"))
    }

    pub fn retry_after(&self) -> Duration {
        let seconds = self
            .status()
            .map_or(0, |status| status.details.retry_after_seconds);
        Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER)
    }

    fn kind_of_problem(&self) -> Reason {
        match self {
            Self::Status(status) => status.kind_of_problem(),
            Self::TooLarge { .. } => Reason::Rejected,
            _ => Reason::Unavailable,
        }
    }

    pub fn problem(&self) -> Problem {
        Problem::new(self.kind_of_problem(), self.to_string())
    }

    /// The same without the server's words, which may quote a Secret.
    pub fn concealed_problem(&self) -> Problem {
        self.status()
            .map_or_else(|| self.problem(), Status::concealed_problem)
    }
}

impl Status {
    fn is_absence(&self) -> bool {
        self.code == 404 && !self.details.name.is_empty()
    }

    fn is_transient(&self) -> bool {
        matches!(self.code, 401 | 408 | 410 | 429 | 500..)
            && !self.message.contains(UNFIT_FOR_SCHEMA)
    }

    fn is_race(&self, name: &str) -> bool {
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

    fn is_immutable_field(&self) -> bool {
        const SIGNS: [&str; 4] = [
            "immutable",
            "cannot change roleRef",
            "may not change once set",
            "updates to statefulset spec",
        ];
        self.code == 422 && SIGNS.iter().any(|sign| self.message.contains(sign))
    }

    fn has_cause(&self, test: impl Fn(&Cause) -> bool) -> bool {
        self.details.causes.iter().any(test)
    }

    /// The part of the message that names the missing right. Quotas and admission answer 403 too.
    fn missing_right(&self) -> Option<&str> {
        let start = [" is forbidden: User \"", " is forbidden: user \""]
            .iter()
            .find_map(|sign| self.message.find(sign))
            .filter(|_| self.code == 403)?;
        Some(self.message[start..].trim_start_matches(" is forbidden: "))
    }

    fn kind_of_problem(&self) -> Reason {
        match self.code {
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

    fn concealed_problem(&self) -> Problem {
        let reason = self.kind_of_problem();
        // A refused escalation goes on to list the rules of the role.
        if let Some(right) = self.missing_right() {
            return Problem::new(reason, right.lines().next().unwrap_or_default());
        }
        let is_word = |text: &str| text.chars().all(char::is_alphanumeric);
        let causes = self
            .details
            .causes
            .iter()
            .filter(|cause| is_word(&cause.reason) && !cause.field.contains(' '));
        let mut places: Vec<String> = causes
            .map(|cause| format!(" {}: {};", cause.field, cause.reason))
            .collect();
        let unfit = self
            .message
            .strip_prefix(UNFIT_FOR_SCHEMA)
            .and_then(|rest| rest.split_once("): .")?.1.split([':', '[']).next());
        places.extend(unfit.map(|path| format!(" .{path} does not fit the schema;")));
        Problem::new(
            reason,
            format!(
                "the API server answered {};{} its message is withheld, as it may quote a Secret",
                self.code,
                places.concat()
            ),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn error(code: u16, status: serde_json::Value) -> ApiError {
        ApiError::from_reply(code, status.to_string().as_bytes())
    }

    #[test]
    fn a_schema_error_is_final_and_its_value_can_be_withheld() {
        let message = "failed to create typed patch object (a/s; /v1, Kind=Secret): .data.pin: expected string, got &value.valueUnstructured{Value:4711}";
        let problem = error(500, json!({"message": message})).concealed_problem();
        assert_eq!(problem.reason, Reason::Rejected);
        assert!(
            problem.message.contains(".data.pin") && !problem.message.contains("4711"),
            "{problem}"
        );
    }

    #[test]
    fn only_a_missing_right_is_forbidden() {
        let reason = |status| error(403, status).problem().reason;
        assert_eq!(
            reason(
                json!({"message": "secrets is forbidden: User \"u\" cannot list resource \"secrets\""})
            ),
            Reason::Forbidden
        );
        assert_eq!(
            reason(json!({"message": "secrets \"s\" is forbidden: exceeded quota: q"})),
            Reason::Rejected
        );
        assert_eq!(
            reason(
                json!({"message": "x", "details": {"causes": [{"reason": "NamespaceTerminating"}]}})
            ),
            Reason::Terminating
        );
    }

    #[test]
    fn an_unserved_path_is_not_an_absent_object() {
        assert!(!ApiError::from_reply(404, b"404 page not found").is_absence());
        assert!(error(404, json!({"message": "x", "details": {"name": "a"}})).is_absence());
    }
}
