//! Leader election. Only each process's own clock is trusted: a lease has run out when it has been
//! seen unchanged for its whole duration.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nsconfig_protocol::{ApiError, Path, Resource, Write, parse};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::cluster::Cluster;
use crate::fence::Fence;
use crate::transport::WriteOptions;

const DURATION: Duration = Duration::from_secs(15);
/// Writes end this long after the last renewal was sent, well before anyone may take over.
const WRITING_TIME: Duration = Duration::from_secs(10);
const RENEWAL_PERIOD: Duration = Duration::from_secs(2);
const POLL_PERIOD: Duration = Duration::from_millis(700);
const ATTEMPT_TIME_LIMIT: Duration = Duration::from_secs(3);

const IDENTITY_MARK: &str = "_nsconfig-";

pub struct Lease {
    /// Not itself behind `fence`.
    cluster: Cluster,
    fence: Arc<Fence>,
    namespace: String,
    name: String,
    identity: String,
    /// The lease as last read or written, and since when it has been so.
    observed: Option<(Value, Instant)>,
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

pub fn resource() -> Resource {
    Resource::new("coordination.k8s.io/v1", "leases", true)
}

/// By the local clock, which is good enough for a command. None where nobody holds it.
pub fn seconds_left(lease: &Value) -> Option<i64> {
    let spec = &lease["spec"];
    let renewed: jiff::Timestamp = spec["renewTime"].as_str()?.parse().ok()?;
    let end = renewed.as_second() + 1 + spec["leaseDurationSeconds"].as_i64()?;
    let is_held = !spec["holderIdentity"].as_str()?.is_empty();
    Some(end - jiff::Timestamp::now().as_second()).filter(|left| is_held && *left > 0)
}

/// Whether its holder is an nsconfig operator.
pub fn is_ours(lease: &Value) -> bool {
    let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
    holder.contains(IDENTITY_MARK)
}

impl Lease {
    pub fn new(cluster: Cluster, fence: Arc<Fence>, namespace: &str, name: &str) -> Self {
        fence.close();
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "nsconfig".into());
        let identity = format!("{host}{IDENTITY_MARK}{:016x}", fastrand::u64(..));
        Self {
            cluster,
            fence,
            namespace: namespace.into(),
            name: name.into(),
            identity,
            observed: None,
        }
    }

    /// Returns once the lease is ours. `on_answer` is called whenever it could be read.
    pub async fn acquire(&mut self, on_answer: impl Fn()) {
        let mut last_error = None;
        loop {
            match self.attempt(true).await {
                Ok(true) => return tracing::info!(identity = self.identity, "holding the lease"),
                Ok(false) => on_answer(),
                Err(error) if error.is_conflict() || last_error.as_ref() == Some(&error) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot take the lease; trying again");
                    last_error = Some(error);
                }
            }
            sleep(POLL_PERIOD).await;
        }
    }

    /// Returns once the lease is lost.
    pub async fn hold(&mut self) {
        let mut has_failed = false;
        loop {
            sleep(if has_failed {
                POLL_PERIOD
            } else {
                RENEWAL_PERIOD
            })
            .await;
            if self.fence.time_left().is_zero() {
                return;
            }
            match self.attempt(has_failed).await {
                Ok(true) => has_failed = false,
                Ok(false) => return self.fence.close(),
                Err(_) => has_failed = true,
            }
        }
    }

    /// Lets a standby take over at once.
    pub async fn release(&mut self) {
        self.fence.close();
        let release = async {
            let mut lease = self
                .cluster
                .get(&self.path())
                .await
                .ok()
                .filter(|lease| lease["spec"]["holderIdentity"] == self.identity)?;
            lease["spec"]["holderIdentity"] = "".into();
            self.cluster
                .write(
                    Write::Replace,
                    &self.path(),
                    &WriteOptions::default(),
                    &lease,
                )
                .await
                .ok()
        };
        timeout(ATTEMPT_TIME_LIMIT, release).await.ok();
    }

    fn path(&self) -> Path {
        resource().path(&self.namespace, &self.name)
    }

    async fn attempt(&mut self, must_read: bool) -> Result<bool, ApiError> {
        timeout(ATTEMPT_TIME_LIMIT, self.take_or_renew(must_read))
            .await
            .map_err(|error| ApiError::unanswered(&error))?
    }

    async fn take_or_renew(&mut self, must_read: bool) -> Result<bool, ApiError> {
        let version = self.version();
        let is_ours = self.try_to_hold(must_read).await;
        self.cluster.check_order(version, self.version());
        is_ours
    }

    fn version(&self) -> u64 {
        let read =
            |(lease, _): &(Value, _)| lease["metadata"]["resourceVersion"].as_str()?.parse().ok();
        self.observed.as_ref().and_then(read).unwrap_or(0)
    }

    async fn try_to_hold(&mut self, must_read: bool) -> Result<bool, ApiError> {
        let mut is_absent = false;
        if must_read {
            match self.cluster.get_if_present(&self.path()).await? {
                Some(lease)
                    if self
                        .observed
                        .as_ref()
                        .is_none_or(|(old, _)| old["spec"] != lease["spec"]) =>
                {
                    self.observed = Some((lease, Instant::now()))
                }
                Some(lease) => {
                    self.observed = self.observed.take().map(|(_, since)| (lease, since))
                }
                // Whoever held it when it was deleted still believes so.
                None => is_absent = true,
            }
        }
        let (mut lease, since) = self.observed.clone().unwrap_or((
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}),
            Instant::now(),
        ));
        let spec = &mut lease["spec"];
        if spec["holderIdentity"] != self.identity {
            let duration = spec["leaseDurationSeconds"]
                .as_u64()
                .map_or(DURATION, Duration::from_secs);
            if spec["holderIdentity"]
                .as_str()
                .is_some_and(|holder| !holder.is_empty())
                && since.elapsed() < duration
            {
                return Ok(false);
            }
            let transitions = spec["leaseTransitions"]
                .as_u64()
                .map_or(0, |count| count + 1);
            *spec = json!({"holderIdentity": self.identity, "acquireTime": now(), "leaseDurationSeconds": DURATION.as_secs(), "leaseTransitions": transitions});
        }
        spec["renewTime"] = now().into();
        let write = if is_absent {
            Write::Create
        } else {
            Write::Replace
        };
        if is_absent {
            lease["metadata"] = json!({"name": self.name});
        }
        let sent = Instant::now();
        self.observed = Some((
            parse(
                &self
                    .cluster
                    .write(write, &self.path(), &WriteOptions::default(), &lease)
                    .await?,
            )?,
            sent,
        ));
        self.fence.open_until(sent + WRITING_TIME);
        Ok(true)
    }
}
