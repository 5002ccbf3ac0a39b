//! What can be asked of an API server, apart from how it gets there.

use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use nsconfig_object::Account;
use nsconfig_protocol::{ApiError, Path, Selection, Write};
use serde_json::Value;

/// The body of a watch: lines of JSON, in pieces of any size.
pub type Events = BoxStream<'static, Result<Bytes, ApiError>>;

/// Carries requests with an account's rights, or with our own. Replies are the server's JSON.
pub trait Transport: Send + Sync {
    fn send<'a>(
        &'a self,
        request: Request<'a>,
        account: Option<&'a Account>,
    ) -> BoxFuture<'a, Result<Bytes, ApiError>>;

    /// The changes after a version, until the server ends the watch after `duration`.
    fn watch<'a>(
        &'a self,
        selection: &'a Selection,
        version: &'a str,
        duration: Duration,
        account: Option<&'a Account>,
    ) -> BoxFuture<'a, Result<Events, ApiError>>;

    /// The server has shown a version lower than one that it showed before.
    fn report_restore(&self);
}

#[derive(Clone, Copy, Debug)]
pub enum Request<'a> {
    Discover(DiscoveryRequest<'a>),
    Get {
        path: &'a Path,
        /// Whether it may wait for other reads, as lists do.
        in_turn: bool,
    },
    List {
        selection: &'a Selection,
        limit: usize,
        /// From the page before, if any.
        token: Option<&'a str>,
    },
    Write {
        write: Write,
        path: &'a Path,
        options: &'a WriteOptions,
        body: &'a Value,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum DiscoveryRequest<'a> {
    Groups,
    Versions { group: &'a str },
    Resources { api_version: &'a str },
}

/// What the server does about unknown and repeated fields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Validation {
    Strict,
    Ignore,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WriteOptions {
    pub manager: Option<String>,
    pub is_dry_run: bool,
    pub validation: Option<Validation>,
}

impl WriteOptions {
    pub fn by(manager: &str) -> Self {
        Self {
            manager: Some(manager.to_owned()),
            ..Self::default()
        }
    }

    pub fn dry_run(self) -> Self {
        Self {
            is_dry_run: true,
            ..self
        }
    }

    pub fn validation(self, validation: Validation) -> Self {
        Self {
            validation: Some(validation),
            ..self
        }
    }
}
