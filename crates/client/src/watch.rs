//! A list followed by a watch, for as long as it is wanted, through any failure.

use std::time::Duration;

use nsconfig_api::GROUP;
use nsconfig_object::{Name, backoff};
use nsconfig_protocol::{ApiError, Detail, Selection, WatchEvent};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::changes::{Changes, WatchChange};
use crate::cluster::Cluster;

/// Something between us and the server may have lost a watch and kept its connection.
const SILENCE_LIMIT: Duration = Duration::from_secs(70);
const LONGEST_PAUSE: Duration = Duration::from_secs(12);
const LONGEST_PAUSE_WHILE_DOWN: Duration = Duration::from_secs(5);
/// A server that has just started refuses for a moment what it will then allow.
const FAILURES_BEFORE_NEWS: u32 = 4;

enum WatcherState {
    Listing,
    Watching(Name),
    /// The server ended the watch before its time, as it does when it stops.
    Interrupted(Name),
    /// Only watch requests are sent until one is allowed, so that an idle operator stays quiet.
    Refused(Option<u16>),
}

struct Watcher<'a, S> {
    cluster: &'a Cluster,
    selection: &'a Selection,
    reconnect: &'a Notify,
    sink: S,
    state: WatcherState,
    failures: u32,
    has_listed: bool,
    /// The latest that the server has shown.
    version: u64,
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
        state: WatcherState::Listing,
        failures: 0,
        has_listed: false,
        version: 0,
    };
    loop {
        let start = Instant::now();
        match watcher.advance().await {
            // A server that ends every watch at once must not be asked in a tight loop.
            Ok(())
                if matches!(
                    watcher.state,
                    WatcherState::Watching(_) | WatcherState::Interrupted(_)
                ) =>
            {
                sleep(Duration::from_millis(200).saturating_sub(start.elapsed())).await
            }
            Ok(()) => {}
            Err(error) => watcher.recover(error).await,
        }
    }
}

impl<F: Future<Output = ()>, S: Fn(WatchEvent) -> F> Watcher<'_, S> {
    async fn advance(&mut self) -> Result<(), ApiError> {
        // Rights are checked only when a watch opens, and another account's may be revoked.
        let seconds = if self.cluster.account.is_some() {
            15..20
        } else {
            300..600
        };
        let duration = Duration::from_secs(fastrand::u64(seconds));
        let (cluster, selection) = (self.cluster, self.selection);
        let end = Instant::now() + duration;
        let changes = match &self.state {
            WatcherState::Refused(_) => {
                cluster.changes(selection, "0", duration).await?;
                self.state = WatcherState::Listing;
                return Ok(());
            }
            WatcherState::Interrupted(version) => {
                self.state = self.resume(version.clone()).await?;
                return Ok(());
            }
            WatcherState::Watching(version) => {
                cluster.changes(selection, version, duration).await?
            }
            WatcherState::Listing => {
                let version = self.list().await?;
                let changes = cluster.changes(selection, &version, duration).await;
                // While the server fails only the watches, its lists stand in for them.
                if !changes.as_ref().is_err_and(ApiError::is_refusal) {
                    (self.sink)(WatchEvent::ListEnded(self.version)).await;
                    self.state = WatcherState::Watching(version);
                    self.has_listed = true;
                }
                changes?
            }
        };
        self.watch(changes, end).await
    }

    async fn list(&mut self) -> Result<Name, ApiError> {
        (self.sink)(WatchEvent::ListBegan).await;
        let mut pages = self.cluster.list(self.selection);
        while let Some(items) = pages.next().await? {
            self.note_listed(&pages.resource_version);
            if self.selection.detail != Detail::Changes {
                for item in items {
                    (self.sink)(WatchEvent::Put(item)).await;
                }
            }
        }
        Ok(pages.resource_version)
    }

    /// A watch from a version in the server's future would wait in silence, so a list of one item asks first.
    async fn resume(&mut self, version: Name) -> Result<WatcherState, ApiError> {
        let first_item = Selection {
            detail: Detail::Changes,
            ..self.selection.clone()
        };
        let mut pages = self.cluster.list(&first_item);
        pages.next().await?;
        let is_ahead = pages
            .resource_version
            .parse()
            .is_ok_and(|now: u64| now < self.version);
        Ok(if is_ahead {
            WatcherState::Listing
        } else {
            WatcherState::Watching(version)
        })
    }

    fn note_listed(&mut self, version: &str) {
        let version = version.parse().unwrap_or(0);
        // Other groups may be served by an extension, whose versions need not rise.
        let group = self.selection.resource.api_version.split_once('/');
        if group.is_none_or(|(group, _)| group == GROUP || !group.contains('.')) {
            self.cluster.check_order(self.version, version);
        }
        self.version = version;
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
        let is_watching = matches!(
            self.state,
            WatcherState::Watching(_) | WatcherState::Interrupted(_)
        );
        let is_told = matches!(self.state, WatcherState::Refused(code) if code == error.code() || !error.is_refusal());
        if self.failures == FAILURES_BEFORE_NEWS && !error.is_refusal() {
            tracing::warn!(resource = %self.selection.resource.plural, namespace = self.selection.namespace.as_deref(), %error, "cannot watch; trying again");
        }
        // Not every server says that a version has expired. And one that was out of reach may have
        // been restored, and have passed our version again.
        let is_briefly_throttled = error.is_throttled() && !is_news;
        let may_have_missed_changes = is_watching && !is_briefly_throttled && !error.is_refusal();
        if error.is_expired() || may_have_missed_changes {
            self.state = WatcherState::Listing;
        } else if is_news && !is_told && (error.is_refusal() || !is_watching) {
            self.state = if error.is_refusal() {
                WatcherState::Refused(error.code())
            } else {
                WatcherState::Listing
            };
            (self.sink)(WatchEvent::Failed(error)).await;
        }
        timeout(pause, self.reconnect.notified()).await.ok();
    }

    async fn watch(&mut self, mut changes: Changes, end: Instant) -> Result<(), ApiError> {
        loop {
            let change = tokio::select! {
                change = timeout(SILENCE_LIMIT, changes.next()) => change,
                () = self.reconnect.notified() => return Ok(()),
            };
            let Ok(change) = change else {
                self.failures = 0;
                return Ok(());
            };
            let change = change?;
            self.failures = 0;
            let Some(change) = change else {
                if let WatcherState::Watching(version) = &self.state
                    && Instant::now() + Duration::from_secs(1) < end
                {
                    self.state = WatcherState::Interrupted(version.clone());
                }
                return Ok(());
            };
            let (WatchChange::Put(item) | WatchChange::Removed(item) | WatchChange::Bookmark(item)) =
                &change;
            self.state = WatcherState::Watching(item.resource_version.clone());
            self.version = item.version();
            match change {
                WatchChange::Put(item) => (self.sink)(WatchEvent::Put(item)).await,
                WatchChange::Removed(item) => (self.sink)(WatchEvent::Removed(item)).await,
                WatchChange::Bookmark(_) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::sync::{Arc, Mutex};

    use bytes::Bytes;
    use futures::future::{BoxFuture, ready};
    use futures::{FutureExt, StreamExt, stream};
    use nsconfig_object::Account;
    use nsconfig_protocol::Resource;
    use serde_json::{Value, json};

    use super::*;
    use crate::transport::{Events, Request, Transport};

    /// Its first watch ends in an error event, and later ones stay open.
    struct FailingOnce {
        status: Value,
        asked: Mutex<Vec<&'static str>>,
    }

    impl Transport for FailingOnce {
        fn send<'a>(
            &'a self,
            _: Request<'a>,
            _: Option<&'a Account>,
        ) -> BoxFuture<'a, Result<Bytes, ApiError>> {
            self.asked.lock().unwrap().push("list");
            ready(Ok(
                r#"{"metadata": {"resourceVersion": "5"}, "items": []}"#.into()
            ))
            .boxed()
        }

        fn watch<'a>(
            &'a self,
            _: &'a Selection,
            _: &'a str,
            _: Duration,
            _: Option<&'a Account>,
        ) -> BoxFuture<'a, Result<Events, ApiError>> {
            let mut asked = self.asked.lock().unwrap();
            let event = format!("{}\n", json!({"type": "ERROR", "object": self.status}));
            let events = (!asked.contains(&"watch")).then(|| Ok(event.into()));
            asked.push("watch");
            ready(Ok(stream::iter(events).chain(stream::pending()).boxed())).boxed()
        }

        fn report_restore(&self) {}
    }

    /// It answers lists, and fails every watch with this code.
    struct Unwatchable(u16);

    impl Transport for Unwatchable {
        fn send<'a>(
            &'a self,
            _: Request<'a>,
            _: Option<&'a Account>,
        ) -> BoxFuture<'a, Result<Bytes, ApiError>> {
            ready(Ok(
                r#"{"metadata": {"resourceVersion": "5"}, "items": []}"#.into()
            ))
            .boxed()
        }

        fn watch<'a>(
            &'a self,
            _: &'a Selection,
            _: &'a str,
            _: Duration,
            _: Option<&'a Account>,
        ) -> BoxFuture<'a, Result<Events, ApiError>> {
            let status = serde_json::from_value(json!({"code": self.0})).unwrap();
            ready(Err(ApiError::Status(status))).boxed()
        }

        fn report_restore(&self) {}
    }

    #[tokio::test(start_paused = true)]
    async fn lists_stand_in_for_a_watch_that_fails_but_not_for_one_that_is_forbidden() {
        for (code, is_polled) in [(500, true), (429, true), (403, false)] {
            let cluster = Cluster::new(Arc::new(Unwatchable(code)));
            let selection = Selection::all(Resource::namespaces(), Detail::Whole);
            let (reconnect, lists) = (Notify::new(), Cell::new(0));
            let following = follow(&cluster, &selection, &reconnect, |event| {
                lists.update(|count| count + u32::from(matches!(event, WatchEvent::ListEnded(_))));
                ready(())
            });
            timeout(Duration::from_secs(60), following)
                .await
                .unwrap_err();
            assert_eq!(
                (lists.get() > 0, lists.get() > 5),
                (is_polled, is_polled),
                "{code}"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_follows_every_error_in_a_watch_but_throttling() {
        for (status, next) in [
            (json!({"code": 410, "reason": "Expired"}), "list"),
            (
                json!({"reason": "InternalError", "message": "too old"}),
                "list",
            ),
            (json!({}), "list"),
            (json!({"code": 400}), "list"),
            (json!({"code": 500}), "list"),
            (json!({"code": "gone"}), "list"),
            (json!({"code": 429}), "watch"),
        ] {
            let server = Arc::new(FailingOnce {
                status,
                asked: Mutex::default(),
            });
            let cluster = Cluster::new(server.clone());
            let selection = Selection::all(Resource::namespaces(), Detail::Whole);
            let reconnect = Notify::new();
            let following = follow(&cluster, &selection, &reconnect, |_| ready(()));
            timeout(Duration::from_secs(30), following)
                .await
                .unwrap_err();
            assert_eq!(
                server.asked.lock().unwrap()[..3],
                ["list", "watch", next],
                "{}",
                server.status
            );
        }
    }
}
