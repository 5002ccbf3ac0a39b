//! One connection to the API server, over HTTP/1.1 or HTTP/2.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http::header::HOST;
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_rustls::MaybeHttpsStream;
use hyper_util::client::legacy::connect::Connection as _;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tower::BoxError;

use super::buffered::Buffered;
use super::server::Body;

/// Under the 100 that HTTP/2 recommends as the least. It bounds what one connection may buffer.
const MAX_STREAMS: usize = 90;
/// A connection that is silent for this long is pinged, and dropped if it stays so for as long again.
const PING_PERIOD: Duration = Duration::from_secs(15);

pub type Stream = MaybeHttpsStream<Buffered>;

/// The server has not begun to handle the request, so even a write can be sent again.
#[derive(Debug, thiserror::Error)]
#[error("the server turned the request away")]
pub struct TurnedAway;

pub struct Link {
    sender: Sender,
    has_replied: AtomicBool,
    /// It finishes what it has begun, and takes no more.
    is_draining: AtomicBool,
}

enum Sender {
    Http1(tokio::sync::Mutex<http1::SendRequest<Body>>),
    Http2 {
        sender: http2::SendRequest<Body>,
        /// Shared with the task that drives it, since only it knows the server's limit on streams.
        connection: Arc<Mutex<http2::Connection<Stream, Body, TokioExecutor>>>,
    },
}

impl Link {
    /// The server may send `stream_window` bytes of each reply before they are read.
    pub async fn over(stream: Stream, stream_window: u32) -> hyper::Result<Self> {
        let sender = match stream.connected().is_negotiated_h2() {
            true => start_http2(stream, stream_window).await?,
            false => {
                let (sender, connection) = http1::handshake(stream).await?;
                tokio::spawn(connection);
                Sender::Http1(sender.into())
            }
        };
        Ok(Self {
            sender,
            has_replied: AtomicBool::new(false),
            is_draining: AtomicBool::new(false),
        })
    }

    pub fn is_multiplexed(&self) -> bool {
        matches!(self.sender, Sender::Http2 { .. })
    }

    pub fn is_usable(&self) -> bool {
        let is_closed = match &self.sender {
            Sender::Http1(sender) => sender.try_lock().is_ok_and(|sender| sender.is_closed()),
            Sender::Http2 { sender, .. } => sender.is_closed(),
        };
        !is_closed && !self.is_draining.load(Ordering::Relaxed)
    }

    /// How many requests it can carry at once.
    pub fn capacity(&self) -> usize {
        let Sender::Http2 { connection, .. } = &self.sender else {
            return 1;
        };
        let connection = connection.lock().unwrap_or_else(PoisonError::into_inner);
        connection.current_max_send_streams().min(MAX_STREAMS)
    }

    /// Whether the server may be about to allow more than the first stream.
    pub fn awaits_settings(&self) -> bool {
        self.is_multiplexed() && self.capacity() == 1 && !self.has_replied.load(Ordering::Relaxed)
    }

    /// Fails with [`TurnedAway`] only where that is certain.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let reply = match &self.sender {
            Sender::Http2 { sender, .. } => sender.clone().try_send_request(request).await,
            Sender::Http1(sender) => {
                let mut sender = sender.lock().await;
                sender.ready().await.map_err(|_| TurnedAway)?;
                sender.try_send_request(in_origin_form(request)?).await
            }
        };
        self.has_replied.store(true, Ordering::Relaxed);
        reply.map_err(|error| self.explain(error))
    }

    fn explain(&self, mut error: TrySendError<Request<Body>>) -> BoxError {
        let was_unsent = error.take_message().is_some();
        let error = error.into_error();
        let cause = std::error::Error::source(&error);
        let frame = cause.and_then(|cause| cause.downcast_ref::<h2::Error>());
        let frame = frame.filter(|frame| frame.is_remote());
        // h2 fails a stream with the GOAWAY only where it is past the last that the server will handle.
        let is_past_goaway = frame.is_some_and(h2::Error::is_go_away);
        let is_refused = frame.and_then(h2::Error::reason) == Some(h2::Reason::REFUSED_STREAM);
        if was_unsent || is_past_goaway {
            self.is_draining.store(true, Ordering::Relaxed);
        }
        match was_unsent || is_past_goaway || is_refused {
            true => TurnedAway.into(),
            false => error.into(),
        }
    }
}

async fn start_http2(stream: Stream, stream_window: u32) -> hyper::Result<Sender> {
    let (sender, connection) = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_PERIOD)
        .keep_alive_timeout(PING_PERIOD)
        .keep_alive_while_idle(true)
        // Until the server states its limit. A request past that would wait for a watch to end.
        .initial_max_send_streams(1)
        .initial_stream_window_size(stream_window)
        // Room for all, so that a reply which is not being read holds up no other.
        .initial_connection_window_size(stream_window * MAX_STREAMS as u32)
        .handshake(stream)
        .await?;
    let connection = Arc::new(Mutex::new(connection));
    let driven = Arc::clone(&connection);
    tokio::spawn(poll_fn(move |context| {
        let mut connection = driven.lock().unwrap_or_else(PoisonError::into_inner);
        Pin::new(&mut *connection).poll(context)
    }));
    Ok(Sender::Http2 { sender, connection })
}

/// HTTP/1.1 has only the path in a request's first line, and the host in a header.
fn in_origin_form(mut request: Request<Body>) -> Result<Request<Body>, BoxError> {
    let parts = std::mem::take(request.uri_mut()).into_parts();
    if let Some(authority) = parts.authority {
        let host = authority.as_str().rsplit('@').next().unwrap_or_default();
        request.headers_mut().insert(HOST, host.try_into()?);
    }
    *request.uri_mut() = parts.path_and_query.map(Uri::from).unwrap_or_default();
    Ok(request)
}
