//! The transport to a real API server. Each request has a deadline, is counted, and if it writes,
//! is fenced by the lease.

mod encode;
mod turns;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use http::HeaderValue;
use http::header::{RETRY_AFTER, USER_AGENT};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::time::{Instant, sleep, timeout_at};

use self::encode::Encoded;
use self::turns::Turns;
use super::{Account, ApiError, Events, Fence, Request, Selection, Transport};
use crate::metrics::Metrics;
use crate::pace::backoff;

const REQUEST_TIME_LIMIT: Duration = Duration::from_secs(35);
const MAX_REPLY_BYTES: usize = 256 << 20;
const READ_ATTEMPTS: u32 = 3;

/// Where to find the cluster, beyond what kubectl would find by itself.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

pub struct Http {
    client: kube::Client,
    metrics: Arc<Metrics>,
    fence: Arc<Fence>,
    turns: Turns,
}

impl Http {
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
            turns: Turns::default(),
        })
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Sends a request, and returns the body of a successful reply unread.
    async fn open(
        &self,
        request: Encoded,
        account: Option<&Account>,
        deadline: Instant,
    ) -> Result<Body, ApiError> {
        let Encoded {
            verb,
            mut head,
            body,
        } = request;
        if let Some(account) = account {
            head = head.header("Impersonate-User", account.to_string());
        }
        let request = head
            .body(body.into())
            .map_err(|error| ApiError::unanswered(&error))?;
        let reply = within(deadline, self.client.send(request)).await;
        let code = reply.as_ref().map_or(0, |reply| reply.status().as_u16());
        self.metrics.count_request(verb, code);
        let reply = reply?;
        if reply.status().is_success() {
            return Ok(reply.into_body());
        }
        // Priority and fairness answers in plain text, and names the pause only here.
        let header = reply.headers().get(RETRY_AFTER);
        let pause = header.and_then(|seconds| seconds.to_str().ok()?.trim().parse().ok());
        let body = read_all(reply.into_body(), deadline).await?;
        Err(ApiError::from_reply(code, &body).with_retry_after(pause))
    }

    /// The server gives a write up when we do, so that none lands after the lease has ended.
    async fn attempt(
        &self,
        request: Request<'_>,
        account: Option<&Account>,
        time_limit: Duration,
    ) -> Result<Bytes, ApiError> {
        let deadline = Instant::now() + time_limit;
        let request = encode::request(request, time_limit);
        read_all(self.open(request, account, deadline).await?, deadline).await
    }

    /// A read, tried again a few times where that may help.
    async fn read(
        &self,
        request: Request<'_>,
        account: Option<&Account>,
    ) -> Result<Bytes, ApiError> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            match self.attempt(request, account, REQUEST_TIME_LIMIT).await {
                Err(error)
                    if error.is_transient() && !error.is_expired() && attempts < READ_ATTEMPTS =>
                {
                    sleep(backoff(attempts, Duration::MAX).max(error.retry_after())).await
                }
                reply => return reply,
            }
        }
    }

    async fn write(
        &self,
        request: Request<'_>,
        account: Option<&Account>,
    ) -> Result<Bytes, ApiError> {
        let time_limit = self.fence.time_left().min(REQUEST_TIME_LIMIT);
        if time_limit.is_zero() {
            return Err(ApiError::LeaseNotHeld);
        }
        self.attempt(request, account, time_limit).await
    }
}

impl Transport for Http {
    fn send<'a>(
        &'a self,
        request: Request<'a>,
        account: Option<&'a Account>,
    ) -> BoxFuture<'a, Result<Bytes, ApiError>> {
        let in_turn = |resource| {
            self.turns
                .take(resource, account, self.read(request, account))
        };
        match request {
            Request::Write { .. } => self.write(request, account).boxed(),
            Request::List { selection, .. } => in_turn(&selection.resource).boxed(),
            Request::Get {
                path,
                in_turn: true,
            } => in_turn(&path.resource).boxed(),
            Request::Get { .. } | Request::Discover(_) => self.read(request, account).boxed(),
        }
    }

    fn watch<'a>(
        &'a self,
        selection: &'a Selection,
        version: &'a str,
        duration: Duration,
        account: Option<&'a Account>,
    ) -> BoxFuture<'a, Result<Events, ApiError>> {
        let open = async move {
            let request = encode::watch(selection, version, duration);
            let deadline = Instant::now() + REQUEST_TIME_LIMIT;
            let body = self.open(request, account, deadline).await?;
            let counted = self.metrics.count_watch();
            let events = body.into_data_stream().map(move |piece| {
                let _while_open = &counted;
                piece.map_err(|error| ApiError::unanswered(&error))
            });
            // The server should have ended it by then.
            let overdue = sleep(duration + REQUEST_TIME_LIMIT);
            Ok(events.take_until(overdue).boxed())
        };
        self.turns.take(&selection.resource, account, open).boxed()
    }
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
