//! Why a request came to nothing.

use std::time::Duration;

use nsconfig_object::{Footprint, Problem, Reason};

use crate::refusal::Refusal;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

/// Why a request, or a series of them, came to nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Status(Box<Refusal>),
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
    #[error("the operating system gives no random numbers")]
    NoRandomness,
    #[error("the operator's namespace is not known")]
    NoOwnNamespace,
}

impl ApiError {
    pub fn from_reply(code: u16, body: &[u8]) -> Self {
        let mut status: Refusal = serde_json::from_slice(body).unwrap_or_default();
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

    fn status(&self) -> Option<&Refusal> {
        match self {
            Self::Status(status) => Some(status),
            _ => None,
        }
    }

    fn is(&self, test: impl FnOnce(&Refusal) -> bool) -> bool {
        self.status().is_some_and(test)
    }

    /// For what a code means when the server itself gives it. A webhook may deny with any.
    fn is_own(&self, test: impl FnOnce(&Refusal) -> bool) -> bool {
        self.is(|status| !status.is_denial() && test(status))
    }

    /// The HTTP code, where the server answered.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether the object named is absent.
    pub fn is_absence(&self) -> bool {
        self.is_own(Refusal::is_absence)
    }

    /// A kind that is not served gives a 404 that names no object.
    pub fn is_unserved(&self) -> bool {
        self.is_own(|status| status.code == 404 && !status.is_absence())
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_conflict(&self) -> bool {
        self.is_own(|status| status.code == 409)
    }

    pub fn is_already_exists(&self) -> bool {
        self.is_own(|status| status.reason == "AlreadyExists")
    }

    pub fn is_throttled(&self) -> bool {
        self.is_own(|status| status.code == 429)
    }

    /// Whether the version asked for is too old for the server or, as after a restore of etcd, too new.
    pub fn is_expired(&self) -> bool {
        self.is_own(|status| {
            status.code == 410
                || status.reason == "Expired"
                || status.has_cause(|cause| cause.reason == "ResourceVersionTooLarge")
        })
    }

    /// The oldest version that a watch can start from, where the server named it in refusing an older one.
    pub fn oldest_version(&self) -> Option<u64> {
        let Self::Status(status) = self else {
            return None;
        };
        let versions = status.message.strip_prefix("too old resource version: ")?;
        versions.split_once('(')?.1.strip_suffix(')')?.parse().ok()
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
        self.is_own(|status| status.is_race(name))
    }

    pub fn is_immutable_field(&self) -> bool {
        self.is(Refusal::is_immutable_field)
    }

    /// The fields that validation found fault with, as `spec.ports[1].name`. None for any other refusal.
    pub fn invalid_fields(&self) -> Option<Vec<&str>> {
        let status = self.status().filter(|status| status.code == 422)?;
        Some(status.fields().collect())
    }

    /// Whether a dry run of a creation was refused only because of the object that it is to replace.
    pub fn is_due_to_predecessor(&self, footprint: Footprint) -> bool {
        self.is_already_exists() || self.is(|status| status.is_due_to_predecessor(footprint))
    }

    /// Whether an admission webhook has side effects, and so refuses every dry run.
    pub fn forbids_dry_run(&self) -> bool {
        self.is(|status| status.message.contains("does not support dry run"))
    }

    /// Kubernetes' own servers ignore the version in a creation by apply. Calico's, and those like it, do not.
    pub fn forbids_version_at_creation(&self) -> bool {
        self.is(|status| {
            let message = status.message.to_lowercase();
            message.contains("resourceversion") && message.contains("not be set")
        })
    }

    pub fn forbids_impersonation(&self) -> bool {
        self.is(|status| status.message.contains("cannot impersonate"))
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
        let immutable = self.status().and_then(Refusal::immutable_fields);
        Problem::new(
            self.kind_of_problem(),
            immutable.unwrap_or(self.to_string()),
        )
    }

    /// The same without the server's words, which may quote a Secret.
    pub fn concealed_problem(&self) -> Problem {
        self.status()
            .map_or_else(|| self.problem(), Refusal::concealed_problem)
    }
}
