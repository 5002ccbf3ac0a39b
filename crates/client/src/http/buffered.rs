//! A read buffer under TLS. rustls asks for 4 KiB at a time, which would be a system call for each.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::MaybeHttpsStream;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use tokio::io::BufReader;
use tokio::net::TcpStream;

const CAPACITY: usize = 32 << 10;

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

pub struct Buffered(TokioIo<BufReader<TokioIo<Stream>>>);

impl Buffered {
    pub fn new(stream: Stream) -> Self {
        let reader = BufReader::with_capacity(CAPACITY, TokioIo::new(stream));
        Self(TokioIo::new(reader))
    }

    fn pinned(self: Pin<&mut Self>) -> Pin<&mut (impl Read + Write)> {
        Pin::new(&mut self.get_mut().0)
    }
}

impl Connection for Buffered {
    fn connected(&self) -> Connected {
        self.0.inner().get_ref().inner().connected()
    }
}

impl Read for Buffered {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: ReadBufCursor,
    ) -> Poll<io::Result<()>> {
        self.pinned().poll_read(context, buffer)
    }
}

impl Write for Buffered {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.pinned().poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.pinned().poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.pinned().poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.pinned().poll_shutdown(context)
    }
}
