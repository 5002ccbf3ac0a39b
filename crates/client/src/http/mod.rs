//! The transport to a real API server. Each request has a deadline, is counted, and if it writes,
//! is fenced by the lease.

mod buffered;
mod credentials;
mod encode;
mod kubeconfig;
mod link;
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
use http::Response;
use http::header::RETRY_AFTER;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
pub use kubeconfig::Connection;
use link::{Link, TurnedAway};
use nsconfig_object::{Account, backoff};
use nsconfig_protocol::{ApiError, REQUEST_TIME_LIMIT, Selection};
use pool::ConnectionPool;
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
/// As in client-go.
const THROTTLED_ATTEMPTS: u32 = 10;
/// A request that was turned away this often goes on with pauses, so that a server which takes none is not flooded.
const PROMPT_RESENDS: u32 = 8;
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);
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
    waits_out_throttling: bool,
}

impl Http {
    pub fn new(server: Arc<Server>, protocol: Protocol, traffic: Traffic) -> Self {
        Self {
            requests: server.pool(protocol, REPLY_WINDOW),
            watches: server.pool(protocol, WATCH_WINDOW),
            server,
            traffic,
            fence: Arc::default(),
            turns: Turns::default(),
            restored: Arc::default(),
            waits_out_throttling: false,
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

    /// Sends a throttled request again after the pause that the server asks for. It is for a
    /// command: the operator needs to hear of a 429, to slow down as a whole.
    pub fn waiting_out_throttling(self) -> Self {
        Self {
            waits_out_throttling: true,
            ..self
        }
    }

    /// Sends a request until the server takes it. `encode` gets the time that is left.
    async fn deliver(
        &self,
        pool: &ConnectionPool,
        encode: impl Fn(Duration) -> Encoded,
        account: Option<&Account>,
        deadline: Instant,
    ) -> Result<(Response<Incoming>, Arc<Link>), BoxError> {
        let mut resends = 0;
        loop {
            let link = pool.take().await?;
            let Encoded { head, body, .. } = encode(deadline - Instant::now());
            let request = head.body(body.into())?;
            match self.server.send(&link, request, account).await {
                Err(error) if error.is::<TurnedAway>() => resends += 1,
                reply => return Ok((reply?, link)),
            }
            if resends > PROMPT_RESENDS {
                sleep(backoff(resends - PROMPT_RESENDS, LONGEST_BACKOFF)).await;
            }
        }
    }

    /// Returns the body of a successful reply unread, and the place that it takes on its connection.
    async fn open(
        &self,
        pool: &ConnectionPool,
        verb: &'static str,
        encode: impl Fn(Duration) -> Encoded,
        account: Option<&Account>,
        deadline: Instant,
    ) -> Result<(Incoming, Arc<Link>), ApiError> {
        let reply = within(deadline, self.deliver(pool, encode, account, deadline)).await;
        let code = reply
            .as_ref()
            .map_or(0, |(reply, _)| reply.status().as_u16());
        self.traffic.count_request(verb, code);
        let (reply, place) = reply?;
        if reply.status().is_success() {
            return Ok((reply.into_body(), place));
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
    ) -> Result<Bytes, ApiError> {
        let time_limit = match request {
            Request::Write { .. } => self.fence.time_left().min(REQUEST_TIME_LIMIT),
            _ => REQUEST_TIME_LIMIT,
        };
        if time_limit.is_zero() {
            return Err(ApiError::LeaseNotHeld);
        }
        let deadline = Instant::now() + time_limit;
        let encode = |time_left| encode::request(request, time_left);
        let verb = encode::verb(request);
        let (body, _place) = self
            .open(&self.requests, verb, encode, account, deadline)
            .await?;
        read_all(body, deadline).await
    }

    /// Tries again where that may help and can do no harm.
    async fn persist(
        &self,
        request: Request<'_>,
        account: Option<&Account>,
    ) -> Result<Bytes, ApiError> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            match self.attempt(request, account).await {
                Err(error) if attempts < self.attempts_for(request, &error) => {
                    sleep(backoff(attempts, LONGEST_BACKOFF).max(error.retry_after())).await
                }
                reply => return reply,
            }
        }
    }

    fn attempts_for(&self, request: Request<'_>, error: &ApiError) -> u32 {
        let is_read = !matches!(request, Request::Write { .. });
        if error.is_throttled() && self.waits_out_throttling {
            THROTTLED_ATTEMPTS
        } else if is_read && error.is_transient() && !error.is_expired() {
            READ_ATTEMPTS
        } else {
            1
        }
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
                .take(resource, account, self.persist(request, account))
        };
        match request {
            Request::List { selection, .. } => in_turn(&selection.resource).boxed(),
            Request::Get {
                path,
                in_turn: true,
            } => in_turn(&path.resource).boxed(),
            _ => self.persist(request, account).boxed(),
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
            let encode = |_| encode::watch(selection, version, duration);
            let deadline = Instant::now() + REQUEST_TIME_LIMIT;
            let (body, place) = self
                .open(&self.watches, "watch", encode, account, deadline)
                .await?;
            let counted = self.traffic.count_watch();
            let events = body.into_data_stream().map(move |piece| {
                let _while_open = (&counted, &place);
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
