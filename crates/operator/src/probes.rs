//! /healthz, /readyz and /metrics.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use nsconfig_core::status::Metrics;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

const LONGEST_SILENCE: Duration = Duration::from_secs(120);
const MAX_CONNECTIONS: usize = 256;
const CONNECTION_TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Liveness {
    is_ready: AtomicBool,
    /// None on a standby.
    last_beat: Mutex<Option<Instant>>,
}

impl Liveness {
    pub fn set_ready(&self) {
        self.is_ready.store(true, Ordering::Relaxed);
    }

    pub fn beat(&self) {
        *self
            .last_beat
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    fn is_alive(&self) -> bool {
        self.last_beat
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_none_or(|beat| beat.elapsed() < LONGEST_SILENCE)
    }
}

/// What one address answers. Metrics name configs, so the probes' address does not give them.
#[derive(Clone)]
pub struct Endpoints {
    pub health: Arc<Liveness>,
    pub metrics: Option<Arc<Metrics>>,
}

impl Endpoints {
    pub async fn serve(self, listener: TcpListener) {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let endpoints = self.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(endpoints.answer(request.uri().path())))
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            tokio::spawn(async move {
                timeout(CONNECTION_TIME_LIMIT, connection).await.ok();
                drop(slot);
            });
        }
    }

    fn answer(&self, path: &str) -> Response<Full<Bytes>> {
        let verdict = |is_good: bool| {
            if is_good {
                StatusCode::OK
            } else {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        let status = match (path, &self.metrics) {
            ("/metrics", Some(metrics)) => {
                let mut response = Response::new(metrics.encode().into());
                response.headers_mut().insert(
                    CONTENT_TYPE,
                    HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"),
                );
                return response;
            }
            ("/healthz", _) => verdict(self.health.is_alive()),
            ("/readyz", _) => verdict(self.health.is_ready.load(Ordering::Relaxed)),
            _ => StatusCode::NOT_FOUND,
        };
        let mut response = Response::new(format!("{status}\n").into());
        *response.status_mut() = status;
        response
    }
}
