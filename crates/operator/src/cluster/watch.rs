//! A list followed by a watch, for as long as it is wanted, through any failure.

use std::time::Duration;

use http::Request;
use http::header::ACCEPT;
use http_body_util::BodyExt;
use kube::client::Body;
use nsconfig_plan::Name;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::{ApiError, Cluster, Detail, Item, JSON, REQUEST_TIME_LIMIT, Selection, escape, parse};
use crate::pace::backoff;

/// The server sends a bookmark every minute, so a watch that is silent for longer may be cut off.
const SILENCE_LIMIT: Duration = Duration::from_secs(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(12);
const LONGEST_PAUSE_WHILE_DOWN: Duration = Duration::from_secs(5);
/// A server that has just started refuses for a moment what it will then allow.
const FAILURES_BEFORE_NEWS: u32 = 4;

pub enum WatchEvent {
    ListBegan,
    Put(Item),
    Removed(Item),
    /// The list is whole as of this version, and the watch is open.
    ListEnded(u64),
    /// What was shown so far may be out of date. A new list follows once that is possible.
    Failed(ApiError),
}

enum State {
    Listing,
    Watching(Name),
    /// Only watch requests are sent until one is allowed, so that an idle operator stays quiet.
    Refused(u16),
}

struct Watcher<'a, S> {
    cluster: &'a Cluster,
    selection: &'a Selection,
    reconnect: &'a Notify,
    sink: S,
    state: State,
    failures: u32,
    has_listed: bool,
}

/// Never returns. `reconnect` replaces a watch that is known to be behind.
pub async fn follow<F: Future<Output = ()>>(
    cluster: &Cluster,
    selection: &Selection,
    reconnect: &Notify,
    sink: impl Fn(WatchEvent) -> F,
) {
    let mut watcher = Watcher {
        cluster,
        selection,
        reconnect,
        sink,
        state: State::Listing,
        failures: 0,
        has_listed: false,
    };
    loop {
        let start = Instant::now();
        match watcher.advance().await {
            // A server that ends every watch at once must not be asked in a tight loop.
            Ok(()) if matches!(watcher.state, State::Watching(_)) => {
                sleep(Duration::from_millis(200).saturating_sub(start.elapsed())).await
            }
            Ok(()) => {}
            Err(error) => watcher.recover(error).await,
        }
    }
}

impl<F: Future<Output = ()>, S: Fn(WatchEvent) -> F> Watcher<'_, S> {
    async fn advance(&mut self) -> Result<(), ApiError> {
        let body = match &self.state {
            State::Refused(_) => {
                self.open("0").await?;
                self.state = State::Listing;
                return Ok(());
            }
            State::Watching(version) => self.open(version).await?,
            State::Listing => {
                (self.sink)(WatchEvent::ListBegan).await;
                let mut pages = self.cluster.list(self.selection);
                while let Some(items) = pages.next().await? {
                    for item in items
                        .into_iter()
                        .filter(|_| self.selection.detail != Detail::Changes)
                    {
                        (self.sink)(WatchEvent::Put(item)).await;
                    }
                }
                let body = self.open(&pages.resource_version).await?;
                (self.sink)(WatchEvent::ListEnded(
                    pages.resource_version.parse().unwrap_or(0),
                ))
                .await;
                (self.state, self.has_listed) = (State::Watching(pages.resource_version), true);
                body
            }
        };
        let _open = self.cluster.metrics.count_watch();
        self.watch(body).await
    }

    async fn recover(&mut self, error: ApiError) {
        self.failures += 1;
        let pause = backoff(
            self.failures,
            if error.is_refusal() {
                LONGEST_PAUSE
            } else {
                LONGEST_PAUSE_WHILE_DOWN
            },
        )
        .max(error.retry_after());
        let is_news =
            self.failures >= FAILURES_BEFORE_NEWS || (error.is_refusal() && !self.has_listed);
        let is_watching = matches!(self.state, State::Watching(_));
        let is_told =
            matches!(self.state, State::Refused(code) if code == error.code || !error.is_refusal());
        if self.failures == FAILURES_BEFORE_NEWS && !error.is_refusal() {
            tracing::warn!(resource = %self.selection.resource.plural, namespace = %self.selection.namespace, %error, "cannot watch; trying again");
        }
        // After a restore of etcd, our version is in the server's future.
        if error.code == 410 || error.message.contains("Too large resource version") {
            self.state = State::Listing;
        } else if is_news && !is_told && (error.is_refusal() || !is_watching) {
            self.state = if error.is_refusal() {
                State::Refused(error.code)
            } else {
                State::Listing
            };
            (self.sink)(WatchEvent::Failed(error)).await;
        }
        timeout(pause, self.reconnect.notified()).await.ok();
    }

    async fn open(&self, version: &str) -> Result<Body, ApiError> {
        // Rights are checked only when a watch opens, and another account's may be revoked.
        let seconds = if self.cluster.account.is_some() {
            fastrand::u32(15..20)
        } else {
            fastrand::u32(300..600)
        };
        let uri = self.selection.uri(&format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={}",
            escape(version)
        ));
        let accept = if self.selection.detail == Detail::Whole {
            JSON
        } else {
            "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
        };
        let _turn = self.cluster.background_reads.acquire().await;
        self.cluster
            .open(
                "watch",
                Request::get(uri).header(ACCEPT, accept),
                Vec::new(),
                Instant::now() + REQUEST_TIME_LIMIT,
            )
            .await
    }

    async fn watch(&mut self, mut body: Body) -> Result<(), ApiError> {
        let mut unread = Vec::new();
        loop {
            let frame = tokio::select! {
                frame = timeout(SILENCE_LIMIT, body.frame()) => frame,
                () = self.reconnect.notified() => return Ok(()),
            };
            let Ok(Some(frame)) = frame else {
                self.failures = 0;
                return Ok(());
            };
            let Ok(data) = frame
                .map_err(|error| ApiError::unanswered(&error))?
                .into_data()
            else {
                continue;
            };
            let whole = data
                .iter()
                .rposition(|byte| *byte == b'\n')
                .map(|end| unread.len() + end);
            unread.extend_from_slice(&data);
            let Some(end) = whole else { continue };
            let rest = unread.split_off(end + 1);
            for line in std::mem::replace(&mut unread, rest)
                .split(|byte| *byte == b'\n')
                .filter(|line| !line.is_empty())
            {
                if let Some(event) = self.read_event(line)? {
                    (self.sink)(event).await;
                }
            }
        }
    }

    fn read_event(&mut self, line: &[u8]) -> Result<Option<WatchEvent>, ApiError> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let event: Event = parse(line)?;
        if event.r#type == "ERROR" {
            return Err(parse(event.object.get().as_bytes())?);
        }
        let item = Item::read(event.object)?;
        (self.state, self.failures) = (State::Watching(item.resource_version.clone()), 0);
        Ok(match event.r#type {
            "BOOKMARK" => None,
            "DELETED" => Some(WatchEvent::Removed(item)),
            _ => Some(WatchEvent::Put(item)),
        })
    }
}
