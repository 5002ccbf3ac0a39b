//! An API server that was found: its address, the way there and our credentials.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Response, Uri};
use hyper::body::Incoming;
use hyper_rustls::{
    FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream,
};
use hyper_util::client::legacy::connect::HttpConnector;
use kube::client::middleware::BaseUriLayer;
use nsconfig_object::Account;
use rustls::pki_types::{InvalidDnsNameError, ServerName};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::buffered::Buffered;
use super::credentials::{Credentials, CredentialsError};
use super::kubeconfig::{Connection, FindError, find};
use super::link::Link;
use super::pool::ConnectionPool;
use super::proxy::Dialer;

pub type Body = http_body_util::Full<bytes::Bytes>;
pub type Connector = HttpsConnector<BufferedDialer>;
type BufferedDialer = BoxCloneSyncService<Uri, Buffered, BoxError>;

const CONNECT_TIME_LIMIT: Duration = Duration::from_secs(30);
/// Where HTTP/2 and its pings are not to be had, TCP finds a dead connection in about a minute.
const TCP_IDLE_TIME: Duration = Duration::from_secs(30);
const TCP_PROBE_PERIOD: Duration = Duration::from_secs(10);
const TCP_PROBES: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Find(#[from] FindError),
    #[error(transparent)]
    Credentials(#[from] CredentialsError),
    #[error("the kubeconfig's tls-server-name is not valid: {0}")]
    ServerName(#[from] InvalidDnsNameError),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http1,
    /// Where the server offers it.
    Http2,
}

/// One serves a whole process. It holds no connection.
pub struct Server {
    address: Uri,
    server_name: Option<ServerName<'static>>,
    dialer: BufferedDialer,
    credentials: Credentials,
    default_namespace: String,
}

impl Server {
    pub async fn find(connection: &Connection) -> Result<Self, ConnectError> {
        let (config, proxy) = find(connection).await?;
        let server_name = config
            .tls_server_name
            .clone()
            .filter(|name| !name.is_empty());
        let credentials = Credentials::of(config.clone())?;
        let tcp = tcp_connector();
        let dialer = match proxy {
            Some(proxy) => {
                let tls = HttpsConnectorBuilder::new().with_tls_config(credentials.tls.clone());
                proxy.dialer(
                    tls.https_or_http()
                        .enable_http1()
                        .wrap_connector(tcp.clone()),
                    tcp,
                )
            }
            None => Dialer::new(
                tcp.map_response(MaybeHttpsStream::Http)
                    .map_err(BoxError::from),
            ),
        };
        Ok(Self {
            address: config.cluster_url,
            server_name: server_name.map(ServerName::try_from).transpose()?,
            dialer: BufferedDialer::new(dialer.map_response(Buffered::new)),
            credentials,
            default_namespace: config.default_namespace,
        })
    }

    pub fn default_namespace(&self) -> &str {
        &self.default_namespace
    }

    pub(super) fn pool(&self, protocol: Protocol, stream_window: u32) -> ConnectionPool {
        ConnectionPool::new(
            self.connector(protocol),
            self.address.clone(),
            stream_window,
        )
    }

    fn connector(&self, protocol: Protocol) -> Connector {
        let tls = HttpsConnectorBuilder::new().with_tls_config(self.credentials.tls.clone());
        let mut tls = tls.https_or_http();
        if let Some(name) = &self.server_name {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        match protocol {
            Protocol::Http1 => tls.enable_http1().wrap_connector(self.dialer.clone()),
            Protocol::Http2 => tls
                .enable_all_versions()
                .wrap_connector(self.dialer.clone()),
        }
    }

    /// Sends a request that has only a path, as this account or as ourselves.
    pub(super) async fn send(
        &self,
        link: &Arc<Link>,
        mut request: Request<Body>,
        account: Option<&Account>,
    ) -> Result<Response<Incoming>, BoxError> {
        const AGENT: &str = concat!("nsconfig/", env!("CARGO_PKG_VERSION"));
        let headers = request.headers_mut();
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        if let Some(file) = &self.credentials.token_file {
            headers.insert(AUTHORIZATION, file.header());
        }
        if let Some(account) = account {
            headers.insert("impersonate-user", account.to_string().try_into()?);
        }
        let impersonation = account.is_none().then_some(&self.credentials.impersonation);
        let link = Arc::clone(link);
        let send = move |request| {
            let link = Arc::clone(&link);
            async move { link.send(request).await }.boxed()
        };
        let service = ServiceBuilder::new()
            .layer(BaseUriLayer::new(self.address.clone()))
            .option_layer(self.credentials.authorization.as_ref())
            .option_layer(impersonation)
            .service_fn(send);
        let reply: futures::future::BoxFuture<_> = Box::pin(service.oneshot(request));
        reply.await
    }
}

fn tcp_connector() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIME_LIMIT));
    tcp.set_keepalive(Some(TCP_IDLE_TIME));
    tcp.set_keepalive_interval(Some(TCP_PROBE_PERIOD));
    tcp.set_keepalive_retries(Some(TCP_PROBES));
    tcp
}
