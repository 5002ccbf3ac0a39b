//! Paged lists.

use nsconfig_plan::{Metadata, Name, Sighting, Time};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{ApiError, Cluster, Detail, Request, Selection, parse};

const PAGE_SIZE: usize = 500;
/// Objects that we wrote can be a MiB each, so their first page is small, and each tells how large the next may be.
const FIRST_PAGE_SIZE: usize = 32;
const MIN_PAGE_SIZE: usize = 8;
const PAGE_BYTES: usize = 4 << 20;
/// For objects that we wrote. At a start, a page of each of their kinds is held at once.
const MARKED_PAGE_BYTES: usize = 256 << 10;

/// An object that is read no further than its name and version until someone needs more.
#[derive(Clone)]
pub struct Item {
    pub namespace: Name,
    pub name: Name,
    pub resource_version: Name,
    json: Box<RawValue>,
}

#[derive(Deserialize)]
struct Envelope<T> {
    metadata: T,
}

impl Item {
    pub fn read(json: &RawValue) -> Result<Self, ApiError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Header {
            namespace: Name,
            name: Name,
            resource_version: Name,
        }
        let Header {
            namespace,
            name,
            resource_version,
        } = parse::<Envelope<Header>>(json.get().as_bytes())?.metadata;
        Ok(Self {
            namespace,
            name,
            resource_version,
            json: json.to_owned(),
        })
    }

    /// Zero where the server's versions are not numbers.
    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }

    pub fn into_sighting(self, list_began: Time) -> Sighting {
        Sighting::Present {
            version: self.version(),
            json: self.json,
            list_began,
        }
    }

    pub fn size(&self) -> usize {
        self.json.get().len()
    }

    pub fn value(&self) -> Result<Value, ApiError> {
        parse(self.json.get().as_bytes())
    }
}

pub fn metadata_in(json: &[u8]) -> Result<Metadata, ApiError> {
    Ok(parse::<Envelope<Metadata>>(json)?.metadata)
}

/// A list that is being read.
pub struct Pages<'a> {
    cluster: &'a Cluster,
    selection: &'a Selection,
    token: Option<String>,
    limit: usize,
    page_bytes: usize,
    has_ended: bool,
    pub resource_version: Name,
}

impl<'c> Pages<'c> {
    pub(super) fn new(cluster: &'c Cluster, selection: &'c Selection) -> Self {
        let (limit, page_bytes) = if selection.label.is_some() && selection.detail == Detail::Whole
        {
            (FIRST_PAGE_SIZE, MARKED_PAGE_BYTES)
        } else {
            (PAGE_SIZE, PAGE_BYTES)
        };
        Self {
            cluster,
            selection,
            token: None,
            limit,
            page_bytes,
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
        let reply = self.cluster.send(request).await?;
        let page: Page = parse(&reply)?;
        let count = page.items.as_ref().map_or(0, Vec::len);
        self.limit = (count * self.page_bytes / reply.len().max(1)).clamp(MIN_PAGE_SIZE, PAGE_SIZE);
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

/// Objects may be Secrets, so only their names are shown.
impl std::fmt::Debug for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}/{}@{}",
            self.namespace, self.name, self.resource_version
        )
    }
}
