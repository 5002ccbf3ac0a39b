//! Reading for someone who may not act as a config's account, as a viewer may not.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use nsconfig_client::{Events, Request, Transport};
use nsconfig_object::Account;
use nsconfig_protocol::{ApiError, Selection};

/// Reads with the caller's own rights where impersonation is refused.
pub struct ElseAsCaller<T>(pub T);

impl<T: Transport> Transport for ElseAsCaller<T> {
    fn send<'a>(
        &'a self,
        request: Request<'a>,
        account: Option<&'a Account>,
    ) -> BoxFuture<'a, Result<Bytes, ApiError>> {
        let is_accounts_read = account.is_some() && !matches!(request, Request::Write { .. });
        async move {
            match self.0.send(request, account).await {
                Err(error) if is_accounts_read && error.forbids_impersonation() => {
                    self.0.send(request, None).await
                }
                reply => reply,
            }
        }
        .boxed()
    }

    fn watch<'a>(
        &'a self,
        selection: &'a Selection,
        version: &'a str,
        duration: Duration,
        account: Option<&'a Account>,
    ) -> BoxFuture<'a, Result<Events, ApiError>> {
        self.0.watch(selection, version, duration, account)
    }

    fn report_restore(&self) {
        self.0.report_restore();
    }
}
