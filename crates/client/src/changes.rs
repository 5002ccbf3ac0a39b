//! The events of one watch request.

use std::time::Duration;

use futures::StreamExt;
use nsconfig_protocol::{ApiError, Item, Selection, parse};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::cluster::Cluster;
use crate::transport::Events;

/// The server sends what is past at once, and gives no sign when it has caught up.
const REPLAY_TIME: Duration = Duration::from_secs(2);

pub enum WatchChange {
    Put(Item),
    Removed(Item),
    Bookmark(Item),
}

pub struct Changes {
    events: Events,
    buffer: Vec<u8>,
    /// Where the next line starts, and up to where it is known not to end.
    start: usize,
    searched: usize,
}

impl Changes {
    /// None once the server has ended the watch. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<WatchChange>, ApiError> {
        loop {
            let unsearched = &self.buffer[self.searched..];
            if let Some(length) = memchr::memchr(b'\n', unsearched) {
                let line = self.start..self.searched + length;
                self.start = line.end + 1;
                self.searched = self.start;
                if line.is_empty() {
                    continue;
                }
                return read_change(&self.buffer[line]).map(Some);
            }
            // A new buffer, so that an idle watch holds no memory from its busiest moment.
            if self.start > 0 {
                self.buffer = self.buffer.split_off(self.start);
                self.start = 0;
            }
            self.searched = self.buffer.len();
            match self.events.next().await {
                Some(piece) => self.buffer.extend_from_slice(&piece?),
                None => return Ok(None),
            }
        }
    }
}

fn read_change(line: &[u8]) -> Result<WatchChange, ApiError> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let event: Event = parse(line)?;
    Ok(match event.r#type {
        "ERROR" => return Err(ApiError::Status(parse(event.object.get().as_bytes())?)),
        "BOOKMARK" => WatchChange::Bookmark(Item::read(event.object)?),
        "DELETED" => WatchChange::Removed(Item::read(event.object)?),
        _ => WatchChange::Put(Item::read(event.object)?),
    })
}

impl Cluster {
    pub(super) async fn changes(
        &self,
        selection: &Selection,
        version: &str,
        duration: Duration,
    ) -> Result<Changes, ApiError> {
        let account = self.account.as_deref();
        let events = self
            .transport
            .watch(selection, version, duration, account)
            .await?;
        Ok(Changes {
            events,
            buffer: Vec::new(),
            start: 0,
            searched: 0,
        })
    }

    /// What has happened since a version, in order: whether the object was deleted, and its state.
    /// It fails as expired where the server no longer knows. A busy server may leave out the end.
    pub async fn replay(
        &self,
        selection: &Selection,
        version: u64,
    ) -> Result<Vec<(bool, Item)>, ApiError> {
        // Version 0 would mean "from now on".
        let version = version.max(1).to_string();
        let mut changes = self.changes(selection, &version, REPLAY_TIME).await?;
        let mut history = Vec::new();
        while let Some(change) = changes.next().await? {
            match change {
                WatchChange::Put(item) => history.push((false, item)),
                WatchChange::Removed(item) => history.push((true, item)),
                WatchChange::Bookmark(_) => {}
            }
        }
        Ok(history)
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use futures::{FutureExt, stream};

    use super::*;

    #[test]
    fn events_are_the_same_however_the_body_is_cut() {
        let body = concat!(
            r#"{"type":"ADDED","object":{"metadata":{"name":"a"}}}"#,
            "\n\n",
            r#"{"type":"DELETED","object":{"metadata":{"name":"b"}}}"#,
            "\n",
            r#"{"type":"ERROR","object":{"code":410,"message":"too old"}}"#,
            "\n",
        );
        for size in 1..=body.len() {
            let pieces = body.as_bytes().chunks(size).map(Bytes::from_static);
            let events = stream::iter(pieces.map(Ok)).boxed();
            let mut changes = Changes {
                events,
                buffer: Vec::new(),
                start: 0,
                searched: 0,
            };
            let mut next = || changes.next().now_or_never().unwrap();
            assert!(matches!(next(), Ok(Some(WatchChange::Put(item))) if item.name == "a"));
            assert!(matches!(next(), Ok(Some(WatchChange::Removed(item))) if item.name == "b"));
            assert!(next().is_err_and(|error| error.is_expired()));
            assert!(matches!(next(), Ok(None)));
        }
    }
}
