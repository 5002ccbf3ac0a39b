//! Paged lists.

use std::time::{Duration, Instant};

use nsconfig_object::Name;
use nsconfig_protocol::{ApiError, Detail, Item, Selection, parse};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::cluster::Cluster;
use crate::transport::Request;

const PAGE_SIZE: usize = 500;
/// Objects in namespaces can be a MiB each, so their first page is small, and each tells how large the next may be.
const FIRST_PAGE_SIZE: usize = 32;
const MIN_PAGE_SIZE: usize = 8;
const PAGE_BYTES: usize = 4 << 20;
/// For objects that we wrote. At a start, a page of each of their kinds is held at once.
const MARKED_PAGE_BYTES: usize = 256 << 10;
/// A server that takes this long for a first page is far away, so round trips cost more than memory does.
const DISTANT: Duration = Duration::from_millis(80);
const DISTANT_PAGE_BYTES: usize = 1 << 20;
const DISTANT_PAGE_SIZE: usize = 2000;

/// A list that is being read.
pub struct Pages<'a> {
    cluster: &'a Cluster,
    selection: &'a Selection,
    token: Option<String>,
    limit: usize,
    page_bytes: usize,
    most_items: usize,
    has_ended: bool,
    pub resource_version: Name,
}

impl<'c> Pages<'c> {
    pub(super) fn new(cluster: &'c Cluster, selection: &'c Selection) -> Self {
        let (limit, page_bytes) = match selection.detail {
            Detail::Whole if selection.label.is_some() => (FIRST_PAGE_SIZE, MARKED_PAGE_BYTES),
            Detail::Whole if selection.resource.namespaced => (FIRST_PAGE_SIZE, PAGE_BYTES),
            _ => (PAGE_SIZE, PAGE_BYTES),
        };
        Self {
            cluster,
            selection,
            token: None,
            limit,
            page_bytes,
            most_items: PAGE_SIZE,
            has_ended: false,
            resource_version: Name::default(),
        }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Item>>, ApiError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: Position,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Position {
            resource_version: Name,
            r#continue: Option<String>,
        }
        if self.has_ended {
            return Ok(None);
        }
        let wants_items = self.selection.detail != Detail::Changes;
        let request = Request::List {
            selection: self.selection,
            limit: if wants_items { self.limit } else { 1 },
            token: self.token.as_deref(),
        };
        let start = Instant::now();
        let reply = self.cluster.send(request).await?;
        if self.token.is_none() && start.elapsed() >= DISTANT {
            (self.page_bytes, self.most_items) =
                (self.page_bytes.max(DISTANT_PAGE_BYTES), DISTANT_PAGE_SIZE);
        }
        let page: Page = parse(&reply)?;
        let count = page.items.as_ref().map_or(0, Vec::len);
        self.limit =
            (count * self.page_bytes / reply.len().max(1)).clamp(MIN_PAGE_SIZE, self.most_items);
        self.resource_version = page.metadata.resource_version;
        self.token = page.metadata.r#continue.filter(|token| !token.is_empty());
        self.has_ended = self.token.is_none() || !wants_items;
        page.items
            .into_iter()
            .flatten()
            .map(Item::read)
            .collect::<Result<_, _>>()
            .map(Some)
    }
}
