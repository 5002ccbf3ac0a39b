//! Thousands of watches for the bare client. Like the operator's, they share HTTP/2 connections.

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::rt::TokioExecutor;
use nsconfig_testkit::{Client, crypto_provider};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::{Builder, Runtime};

const STREAMS_PER_CONNECTION: usize = 90;
const CONNECTIONS_AT_ONCE: usize = 16;

/// Their events are discarded, until this is dropped.
pub struct Watches {
    _runtime: Runtime,
}

impl Watches {
    /// Returns once all are open.
    pub fn open(account: &Client, paths: &[String]) -> Result<Self> {
        let (_, certificate) = account.credentials();
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(certificate)?)?;
        let tls = ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let connections = stream::iter(paths.chunks(STREAMS_PER_CONNECTION))
            .map(|paths| open_on_one_connection(account, tls.clone(), paths))
            .buffer_unordered(CONNECTIONS_AT_ONCE);
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        runtime.block_on(connections.try_collect::<()>())?;
        Ok(Self { _runtime: runtime })
    }
}

async fn open_on_one_connection(
    account: &Client,
    tls: ClientConfig,
    paths: &[String],
) -> Result<()> {
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_only()
        .enable_http2()
        .build();
    let client = hyper_util::client::legacy::Builder::new(TokioExecutor::new()).build(connector);
    let (token, _) = account.credentials();
    for path in paths {
        let request = hyper::Request::get(format!("{}{path}", account.server()))
            .header("Authorization", format!("Bearer {token}"))
            .body(Empty::<Bytes>::new())?;
        let reply = client
            .request(request)
            .await
            .with_context(|| format!("watch {path}"))?;
        ensure!(
            reply.status().is_success(),
            "watch {path}: {}",
            reply.status()
        );
        tokio::spawn(reply.into_data_stream().for_each(|_| async {}));
    }
    Ok(())
}
