//! A cluster that holds nothing, for the commands that work from files alone.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use nsconfig_client::{Events, Request, Transport};
use nsconfig_object::Account;
use nsconfig_protocol::{ApiError, Selection};

pub struct EmptyCluster;

impl Transport for EmptyCluster {
    fn send<'a>(
        &'a self,
        request: Request<'a>,
        _: Option<&'a Account>,
    ) -> BoxFuture<'a, Result<Bytes, ApiError>> {
        let reply = match request {
            Request::List { .. } | Request::Discover(_) => {
                Ok(Bytes::from_static(br#"{"metadata": {}}"#))
            }
            Request::Get { .. } | Request::Write { .. } => Err(no_cluster()),
        };
        ready(reply).boxed()
    }

    fn watch<'a>(
        &'a self,
        _: &'a Selection,
        _: &'a str,
        _: Duration,
        _: Option<&'a Account>,
    ) -> BoxFuture<'a, Result<Events, ApiError>> {
        ready(Err(no_cluster())).boxed()
    }

    fn report_restore(&self) {}
}

fn no_cluster() -> ApiError {
    ApiError::Unanswered("there is no cluster".to_owned())
}
