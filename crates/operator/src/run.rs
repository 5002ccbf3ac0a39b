//! An operator process from start to stop.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use nsconfig_client::{Cluster, ConnectError, Fence, Http, Lease, Protocol, Server, Traffic};
use nsconfig_core::Settings;
use nsconfig_core::router::Router;
use nsconfig_core::status::Metrics;
use nsconfig_object::{Keyring, backoff};
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, oneshot};

use crate::admission::Policies;
use crate::driver::drive;
use crate::key;
use crate::options::Options;
use crate::pace::Nap;
use crate::probes::{Endpoints, Liveness};

/// Without HTTP/2 each watch is a connection, and there is one for each namespace and kind where rights are narrow.
const WANTED_OPEN_FILES: u64 = 16_384;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("cannot find the cluster: {0}")]
    Connect(#[from] ConnectError),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("cannot start: {0}")]
    Start(#[from] io::Error),
    #[error("the lease was lost")]
    LeaseLost,
    #[error(
        "the cluster has gone back to an earlier state, as after a restore of etcd; stopping, to start afresh"
    )]
    Restored,
}

/// Runs until SIGTERM or SIGINT. The engine has a thread to itself, so that no amount of rendering
/// delays the lease or the probes.
pub fn run(options: &Options) -> Result<(), RunError> {
    rlimit::increase_nofile_limit(WANTED_OPEN_FILES).ok();
    Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(supervise(options))
}

async fn supervise(options: &Options) -> Result<(), RunError> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let mut signalled = Box::pin(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    });
    let traffic = Traffic::default();
    let metrics = Arc::new(Metrics::beside(|registry| traffic.register(registry)));
    let health = Arc::<Liveness>::default();
    let fence = Arc::<Fence>::default();
    let restored = Arc::<Notify>::default();
    let server = Arc::new(Server::find(&options.connection).await?);
    let http = |protocol| {
        Http::new(server.clone(), protocol, traffic.clone()).on_restore(restored.clone())
    };
    // With HTTP/1, an attempt that times out drops its connection, and the next gets a new one.
    let for_lease = Cluster::new(Arc::new(http(Protocol::Http1)));
    let cluster = Cluster::new(Arc::new(http(Protocol::Http2).behind(fence.clone())));
    let namespace = options
        .settings
        .own_namespace
        .as_ref()
        .map(ToString::to_string)
        .unwrap_or_else(|| server.default_namespace().to_owned());
    let mut addresses = vec![&options.metrics_address, &options.probe_address];
    addresses.dedup();
    for address in addresses.into_iter().filter(|address| !address.is_empty()) {
        let listener = TcpListener::bind(&address[..])
            .await
            .map_err(|error| RunError::Listen(address[0], error))?;
        let metrics = (options.metrics_address == *address).then(|| metrics.clone());
        tokio::spawn(
            Endpoints {
                health: health.clone(),
                metrics,
            }
            .serve(listener),
        );
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace, "starting");

    let mut lease = options
        .lease
        .as_ref()
        .map(|name| Lease::new(for_lease, fence.clone(), &namespace, name));
    if let Some(lease) = &mut lease {
        tokio::select! {
            () = lease.acquire(|| health.set_ready()) => {}
            () = &mut signalled => return Ok(()),
        }
    }
    // A restore while standing by has cost nothing.
    restored.notified().now_or_never();
    metrics.leader.set(1);
    let (stop, stopped) = oneshot::channel();
    let options = options.clone();
    let (end, mut ended) = oneshot::channel();
    let nap = Arc::<Nap>::default();
    let napper = nap.clone();
    let engine = move || {
        Builder::new_current_thread()
            .on_thread_park(move || napper.take())
            .enable_all()
            .build()?
            .block_on(async {
                lead(
                    &options,
                    &namespace,
                    cluster,
                    (metrics, health, nap),
                    stopped,
                )
                .await;
                Ok(())
            })
    };
    std::thread::Builder::new()
        .name("engine".into())
        .stack_size(16 << 20)
        .spawn(move || end.send(engine()))?;

    let work = async {
        tokio::select! {
            result = &mut ended => return result,
            () = signalled => stop.send(()).ok(),
        };
        ended.await
    };
    let lost = async {
        match &mut lease {
            Some(lease) => lease.hold().await,
            None => std::future::pending().await,
        }
    };
    let result = tokio::select! {
        result = work => result.unwrap_or_else(|_| Err(io::Error::other("the engine ended unexpectedly").into())),
        () = lost => return Err(RunError::LeaseLost),
        () = restored.notified() => return Err(RunError::Restored),
    };
    if let Some(lease) = &mut lease {
        lease.release().await;
    }
    tracing::info!("stopped");
    result
}

/// Runs the engine until it is stopped. It starts afresh when a key is restored, as more marks verify then.
async fn lead(
    options: &Options,
    namespace: &str,
    cluster: Cluster,
    (metrics, health, nap): (Arc<Metrics>, Arc<Liveness>, Arc<Nap>),
    stopped: oneshot::Receiver<()>,
) {
    let stopped = stopped.shared();
    if options.installs_policies {
        let policies = tokio::select! { biased;
            _ = stopped.clone() => return,
            policies = Policies::install(&cluster) => policies,
        };
        tokio::spawn(async move { policies.keep().await });
    }
    let mut earlier: Option<Arc<Keyring>> = None;
    loop {
        let keyring = tokio::select! { biased;
            _ = stopped.clone() => return,
            keyring = wait_for_key(&cluster, namespace, &options.settings) => keyring,
        };
        let keyring = Arc::new(keyring.following(earlier.as_deref()));
        earlier = Some(keyring.clone());
        let settings = Settings {
            keyring,
            own_namespace: Some(namespace.into()),
            ..options.settings.clone()
        };
        let engine = Router::watching(
            settings,
            options.concurrency,
            options.sync_period,
            metrics.clone(),
        );
        let stop = stopped.clone().map(drop);
        drive(engine, cluster.clone(), health.clone(), nap.clone(), stop).await;
    }
}

/// Without its key the operator can tell nothing of what is its own, so it does nothing.
async fn wait_for_key(cluster: &Cluster, namespace: &str, settings: &Settings) -> Keyring {
    let mut failures = 0;
    loop {
        match key::read_or_make(cluster, namespace, &settings.config_selector).await {
            Ok(keyring) => return keyring,
            Err(error) => tracing::error!(namespace, "{error}"),
        }
        failures += 1;
        tokio::time::sleep(backoff(failures, Duration::from_secs(10))).await;
    }
}
