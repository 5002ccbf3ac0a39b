//! The transport to a real API server. Each request has a deadline, is counted, and if it writes,
//! is fenced by the lease.

mod buffered;
mod credentials;
mod encode;
mod kubeconfig;
mod pool;
mod proxy;
mod server;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use encode::Encoded;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use http::header::RETRY_AFTER;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
pub use kubeconfig::Connection;
use nsconfig_object::{Account, backoff};
use nsconfig_protocol::{ApiError, REQUEST_TIME_LIMIT, Selection};
use pool::ConnectionPool;
use server::Client;
pub use server::{ConnectError, Protocol, Server};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};
use tower::BoxError;
use turns::Turns;

use crate::fence::Fence;
use crate::traffic::Traffic;
use crate::transport::{Events, Request, Transport};

const MAX_REPLY_BYTES: usize = 256 << 20;
const READ_ATTEMPTS: u32 = 3;
const REPLY_WINDOW: u32 = 2 << 20;
/// Small, since events that the engine has no time for yet take our memory up to this.
const WATCH_WINDOW: u32 = 256 << 10;

/// Its connections are driven by the runtime that first uses them, so each thread has its own.
pub struct Http {
    server: Arc<Server>,
    requests: ConnectionPool,
    watches: ConnectionPool,
    traffic: Traffic,
    fence: Arc<Fence>,
    turns: Turns,
    restored: Arc<Notify>,
}

impl Http {
    pub fn new(server: Arc<Server>, protocol: Protocol, traffic: Traffic) -> Self {
        Self {
            requests: ConnectionPool::new(server.connector(protocol), REPLY_WINDOW),
            watches: ConnectionPool::new(server.connector(protocol), WATCH_WINDOW),
            server,
            traffic,
            fence: Arc::default(),
            turns: Turns::default(),
            restored: Arc::default(),
        }
    }

    /// Writes only while the fence is open.
    pub fn behind(self, fence: Arc<Fence>) -> Self {
        Self { fence, ..self }
    }

    /// Notifies when the cluster is found to have gone back to an earlier state.
    pub fn on_restore(self, restored: Arc<Notify>) -> Self {
        Self { restored, ..self }
    }

    /// Sends a request, and returns the body of a successful reply unread.
    async fn open(
        &self,
        client: &Client,
        request: Encoded,
        account: Option<&Account>,
        deadline: Instant,
    ) -> Result<Incoming, ApiError> {
        let Encoded { verb, head, body } = request;
        let request = head
            .body(body.into())
            .map_err(|error| ApiError::unanswered(&error))?;
        let reply = within(deadline, self.server.send(client, request, account)).await;
        let code = reply.as_ref().map_or(0, |reply| reply.status().as_u16());
        self.traffic.count_request(verb, code);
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
        let client = self.requests.take();
        read_all(
            self.open(&client, request, account, deadline).await?,
            deadline,
        )
        .await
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
            let client = self.watches.take();
            let body = self.open(&client, request, account, deadline).await?;
            let counted = self.traffic.count_watch();
            let events = body.into_data_stream().map(move |piece| {
                let _while_open = (&counted, &client);
                piece.map_err(|error| ApiError::unanswered(&error))
            });
            // The server should have ended it by then.
            let overdue = sleep(duration + REQUEST_TIME_LIMIT);
            Ok(events.take_until(overdue).boxed())
        };
        self.turns.take(&selection.resource, account, open).boxed()
    }

    fn report_restore(&self) {
        self.restored.notify_one();
    }
}

async fn within<T>(
    deadline: Instant,
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, ApiError> {
    timeout_at(deadline, work)
        .await
        .map_err(|error| ApiError::unanswered(&error))?
        .map_err(|error| ApiError::unanswered(&*error))
}

async fn read_all(body: Incoming, deadline: Instant) -> Result<Bytes, ApiError> {
    let body = within(deadline, Limited::new(body, MAX_REPLY_BYTES).collect()).await?;
    Ok(body.to_bytes())
}
