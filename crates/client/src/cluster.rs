//! Requests to the API server. [`Cluster`] says what is asked, and a [`Transport`] carries it.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use nsconfig_object::{Account, Name};
use nsconfig_protocol::{ApiError, Path, Selection, Write, parse};
use serde_json::Value;

use crate::list::Pages;
use crate::transport::{Request, Transport, WriteOptions};

/// What a list shows of how far a watch of the same objects must have come.
#[derive(Default)]
pub struct Survey {
    pub names: BTreeSet<Name>,
    /// The highest version among the objects.
    pub latest_change: u64,
    /// The list's own.
    pub version: u64,
}

/// Cheap to clone. It needs no runtime and no clock but those of its transport.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) account: Option<Arc<Account>>,
}

impl Cluster {
    pub fn new(transport: Arc<dyn Transport>) -> Self {
        Self {
            transport,
            account: None,
        }
    }

    /// The same cluster with only this account's rights, or with our own.
    pub fn acting_as(&self, account: Option<&Account>) -> Self {
        Self {
            transport: self.transport.clone(),
            account: account.cloned().map(Arc::new),
        }
    }

    /// Compares two versions in the order that the server showed them. After a restore of etcd the
    /// later is lower, and nothing that this process has learnt can be trusted.
    pub fn check_order(&self, earlier: u64, later: u64) {
        if 0 < later && later < earlier {
            self.transport.report_restore();
        }
    }

    pub(crate) async fn send(&self, request: Request<'_>) -> Result<Bytes, ApiError> {
        self.transport.send(request, self.account.as_deref()).await
    }

    pub async fn get(&self, path: &Path) -> Result<Value, ApiError> {
        parse(
            &self
                .send(Request::Get {
                    path,
                    in_turn: false,
                })
                .await?,
        )
    }

    /// None only where the server says that this object is absent.
    pub async fn get_if_present(&self, path: &Path) -> Result<Option<Value>, ApiError> {
        if_present(
            self.send(Request::Get {
                path,
                in_turn: false,
            })
            .await,
        )
    }

    /// As [`Self::get_if_present`], in turn with other reads that nobody waits for one by one.
    pub async fn get_in_turn(&self, path: &Path) -> Result<Option<Value>, ApiError> {
        if_present(
            self.send(Request::Get {
                path,
                in_turn: true,
            })
            .await,
        )
    }

    pub fn list<'a>(&'a self, selection: &'a Selection) -> Pages<'a> {
        Pages::new(self, selection)
    }

    pub async fn survey(&self, selection: &Selection) -> Result<Survey, ApiError> {
        let (mut pages, mut survey) = (self.list(selection), Survey::default());
        while let Some(items) = pages.next().await? {
            for item in items {
                survey.latest_change = survey.latest_change.max(item.version());
                survey.names.insert(item.name);
            }
        }
        survey.version = pages.resource_version.parse().unwrap_or(0);
        Ok(survey)
    }

    /// A creation takes the object's name from the body.
    pub async fn write(
        &self,
        write: Write,
        path: &Path,
        options: &WriteOptions,
        body: &Value,
    ) -> Result<Bytes, ApiError> {
        self.send(Request::Write {
            write,
            path,
            options,
            body,
        })
        .await
    }
}

fn if_present(reply: Result<Bytes, ApiError>) -> Result<Option<Value>, ApiError> {
    match reply {
        Err(error) if error.is_absence() => Ok(None),
        reply => parse(&reply?).map(Some),
    }
}
