//! Requests to the API server: each with a deadline, counted, and if it writes, fenced by the lease.

mod discovery;
mod error;
mod fence;
mod list;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout_at};

pub use error::ApiError;
pub use fence::Fence;
pub use list::{Detail, Item, Selection, metadata_in};
pub use nsconfig_plan::{Account, Resource, escape};
pub use watch::{WatchEvent, follow};

use crate::metrics::Metrics;
use crate::pace::backoff;

const JSON: &str = "application/json";
const REQUEST_TIME_LIMIT: Duration = Duration::from_secs(35);
const MAX_REPLY_BYTES: usize = 256 << 20;
const MAX_BACKGROUND_READS: usize = 8;
const READ_ATTEMPTS: u32 = 3;

/// Where to find the cluster, beyond what kubectl would find by itself.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    Create,
    Replace,
    Apply,
    MergePatch,
    JsonPatch,
    Delete,
}

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    metrics: Arc<Metrics>,
    fence: Arc<Fence>,
    account: Option<Arc<Account>>,
    /// Bounds lists and lookups, of which thousands may fall due at once.
    background_reads: Arc<Semaphore>,
}

impl Cluster {
    pub async fn connect(
        connection: &Connection,
        metrics: Arc<Metrics>,
        fence: Arc<Fence>,
    ) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let options = KubeConfigOptions {
            context: connection.context.clone(),
            ..KubeConfigOptions::default()
        };
        let mut config = match connection {
            Connection {
                kubeconfig: Some(path),
                ..
            } => {
                kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            Connection {
                context: Some(_), ..
            } => kube::Config::from_kubeconfig(&options).await?,
            _ => kube::Config::infer().await?,
        };
        // Its retries would outlast the lease, and hide the server's requests to slow down.
        config.default_retry = false;
        config.headers.push((
            USER_AGENT,
            HeaderValue::from_static(concat!("nsconfig/", env!("CARGO_PKG_VERSION"))),
        ));
        Ok(Self {
            client: config.try_into()?,
            metrics,
            fence,
            account: None,
            background_reads: Arc::new(Semaphore::new(MAX_BACKGROUND_READS)),
        })
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The same cluster with only this account's rights, or with our own.
    pub fn acting_as(&self, account: Option<&Account>) -> Self {
        Self {
            account: account.cloned().map(Arc::new),
            ..self.clone()
        }
    }

    /// Sends a request, and returns the body of a successful reply unread.
    async fn open(
        &self,
        verb: &'static str,
        request: http::request::Builder,
        body: Vec<u8>,
        deadline: Instant,
    ) -> Result<Body, ApiError> {
        let request = match &self.account {
            Some(account) => request.header("Impersonate-User", account.to_string()),
            None => request,
        };
        let request = request
            .body(body.into())
            .map_err(|error| ApiError::unanswered(&error))?;
        let reply = within(deadline, self.client.send(request)).await;
        self.metrics.count_request(
            verb,
            reply.as_ref().map_or(0, |reply| reply.status().as_u16()),
        );
        let reply = reply?;
        if reply.status().is_success() {
            return Ok(reply.into_body());
        }
        Err(ApiError::from_reply(
            reply.status().as_u16(),
            &read_all(reply.into_body(), deadline).await?,
        ))
    }

    /// A read, tried again a few times where that may help.
    async fn read(
        &self,
        verb: &'static str,
        path: &str,
        accept: &'static str,
    ) -> Result<Bytes, ApiError> {
        let mut attempts = 0;
        loop {
            let deadline = Instant::now() + REQUEST_TIME_LIMIT;
            let reply = async {
                read_all(
                    self.open(
                        verb,
                        Request::get(path).header(ACCEPT, accept),
                        Vec::new(),
                        deadline,
                    )
                    .await?,
                    deadline,
                )
                .await
            };
            attempts += 1;
            match reply.await {
                Err(error)
                    if error.is_transient() && error.code != 410 && attempts < READ_ATTEMPTS =>
                {
                    sleep(backoff(attempts, Duration::MAX).max(error.retry_after())).await
                }
                reply => return reply,
            }
        }
    }

    pub async fn get(&self, path: &str) -> Result<Value, ApiError> {
        parse(&self.read("get", path, JSON).await?)
    }

    /// None only where the server says that this object is absent.
    pub async fn get_if_present(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.get(path).await {
            Err(error) if error.is_absence() => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// As [`Self::get_if_present`], in turn with other reads that nobody waits for one by one.
    pub async fn get_in_turn(&self, path: &str) -> Result<Option<Value>, ApiError> {
        let _turn = self.background_reads.acquire().await;
        self.get_if_present(path).await
    }

    /// `query` is empty, or starts with `&`.
    pub async fn write(
        &self,
        write: Write,
        path: &str,
        query: &str,
        body: &Value,
    ) -> Result<Bytes, ApiError> {
        let (verb, method, content_type) = match write {
            Write::Create => ("create", Method::POST, JSON),
            Write::Replace => ("update", Method::PUT, JSON),
            Write::Apply => ("patch", Method::PATCH, "application/apply-patch+yaml"),
            Write::MergePatch => ("patch", Method::PATCH, "application/merge-patch+json"),
            Write::JsonPatch => ("patch", Method::PATCH, "application/json-patch+json"),
            Write::Delete => ("delete", Method::DELETE, JSON),
        };
        let allowed = self.fence.time_left().min(REQUEST_TIME_LIMIT);
        if allowed.is_zero() {
            return Err(ApiError::local("the lease is not held"));
        }
        let deadline = Instant::now() + allowed;
        // An apply refuses unknown fields anyway. Validation would only parse it again to find repeated ones.
        let options = if write == Write::Apply {
            "&force=true&fieldValidation=Ignore"
        } else {
            ""
        };
        // The server gives up when we do, so that no write lands after the lease has ended.
        let uri = format!(
            "{path}?timeout={}ms{query}{options}",
            allowed.as_millis() + 1
        );
        let request = Request::builder()
            .method(method)
            .uri(uri)
            .header(CONTENT_TYPE, content_type)
            .header(ACCEPT, JSON);
        let body = if write == Write::Apply {
            as_yaml(body)
        } else {
            body.to_string()
        };
        read_all(
            self.open(verb, request, body.into_bytes(), deadline)
                .await?,
            deadline,
        )
        .await
    }
}

/// The server reads an apply as YAML, which refuses or alters some characters that JSON leaves unescaped.
fn as_yaml(object: &Value) -> String {
    let is_special = |c: char| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    let text = serde_json::to_string(object).unwrap_or_default();
    if (text.is_ascii() && !text.as_bytes().contains(&0x7f)) || !text.contains(is_special) {
        return text;
    }
    text.chars()
        .map(|c| {
            if is_special(c) {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.into()
            }
        })
        .collect()
}

async fn within<T, E: std::error::Error + 'static>(
    deadline: Instant,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, ApiError> {
    timeout_at(deadline, work)
        .await
        .map_err(|error| ApiError::unanswered(&error))?
        .map_err(|error| ApiError::unanswered(&error))
}

async fn read_all(body: Body, deadline: Instant) -> Result<Bytes, ApiError> {
    within(deadline, async {
        Limited::new(body, MAX_REPLY_BYTES)
            .collect()
            .await
            .map_err(std::io::Error::other)
    })
    .await
    .map(|body| body.to_bytes())
}

/// serde's messages quote values, so only the place of a fault is told.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(json).map_err(|error| {
        ApiError::local(format!(
            "the API server's reply cannot be read at column {}",
            error.column()
        ))
    })
}
