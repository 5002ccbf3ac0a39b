//! The API server's audit log: an exact record of who asked for what.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

/// Leaves out the server's own requests, and the controller manager's reads.
pub(crate) const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, users: [system:apiserver]}
- {level: None, users: [controller-manager], verbs: [get, list, watch, deletecollection]}
- {level: Metadata, verbs: [watch], omitStages: [ResponseComplete]}
- {level: Metadata, omitStages: [ResponseStarted]}
";

/// One request. Fields that do not apply to it are empty.
#[derive(Clone, Debug, PartialEq)]
pub struct AuditEntry {
    pub user: String,
    pub impersonated_user: String,
    /// get, list, watch, create, update, patch, delete or deletecollection.
    pub verb: String,
    pub group: String,
    /// The plural, as in RBAC rules.
    pub resource: String,
    pub subresource: String,
    /// For a request about one Namespace, this is its name too.
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub code: u16,
    pub dry_run: bool,
    /// When the response ended, or for a watch, began.
    pub time: SystemTime,
}

impl AuditEntry {
    /// Whether it asked to change something, whatever the answer.
    pub fn is_write(&self) -> bool {
        !self.dry_run && !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    fn from_json(event: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let object = &event["objectRef"];
        let uri = text(&event["requestURI"]);
        Self {
            user: text(&event["user"]["username"]),
            impersonated_user: text(&event["impersonatedUser"]["username"]),
            verb: text(&event["verb"]),
            group: text(&object["apiGroup"]),
            resource: text(&object["resource"]),
            subresource: text(&object["subresource"]),
            namespace: text(&object["namespace"]),
            name: text(&object["name"]),
            code: event["responseStatus"]["code"].as_u64().unwrap_or(0) as u16,
            dry_run: uri.contains("dryRun=All"),
            time: humantime::parse_rfc3339(&text(&event["stageTimestamp"])).expect("a timestamp"),
            uri,
        }
    }
}

/// The log from a position on.
#[derive(Clone, Debug)]
pub struct Audit {
    log: PathBuf,
    start: u64,
    user: Option<String>,
}

impl Audit {
    pub(crate) fn from_now(log: &Path) -> Self {
        Self {
            log: log.to_owned(),
            start: log.metadata().map_or(0, |metadata| metadata.len()),
            user: None,
        }
    }

    /// Only this user's requests.
    pub fn by(self, user: &str) -> Self {
        let user = Some(user.to_owned());
        Self { user, ..self }
    }

    pub fn entries(&self) -> Vec<AuditEntry> {
        let mut log = File::open(&self.log).expect("open the audit log");
        log.seek(SeekFrom::Start(self.start)).expect("seek");
        let user = self.user.as_deref();
        let mut ids = HashSet::new();
        BufReader::new(log)
            .lines()
            .map_while(Result::ok)
            .filter(|line| user.is_none_or(|user| line.contains(user)))
            // The server may have been in the middle of the first line, or be in that of the last.
            .filter_map(|line| serde_json::from_str::<Value>(&line).ok())
            // Kubernetes 1.30 logs the start of some watches twice.
            .filter(|event| ids.insert(event["auditID"].to_string()))
            .map(|event| AuditEntry::from_json(&event))
            .filter(|entry| user.is_none_or(|user| entry.user == user))
            .collect()
    }

    /// Moves on to the end of the log, and returns the requests on the way whose line holds `text`.
    pub fn advance(&mut self, text: &str) -> Vec<AuditEntry> {
        let mut log = BufReader::new(File::open(&self.log).expect("open the audit log"));
        log.seek(SeekFrom::Start(self.start)).expect("seek");
        let (mut entries, mut line) = (Vec::new(), String::new());
        while log.read_line(&mut line).is_ok() && line.ends_with('\n') {
            self.start += line.len() as u64;
            if line.contains(text) {
                let event = serde_json::from_str(&line).ok();
                entries.extend(event.as_ref().map(AuditEntry::from_json));
            }
            line.clear();
        }
        entries.retain(|entry| self.user.as_ref().is_none_or(|user| entry.user == *user));
        entries
    }

    pub fn writes(&self) -> Vec<AuditEntry> {
        let mut entries = self.entries();
        entries.retain(AuditEntry::is_write);
        entries
    }
}
