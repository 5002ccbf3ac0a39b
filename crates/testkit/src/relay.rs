//! A TCP relay on loopback to a test's API server, which counts connections and can delay or lose them.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use crate::Client;

pub struct Relay {
    address: SocketAddr,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    accepted: AtomicUsize,
    open: AtomicUsize,
    /// Connections with a lower number carry nothing more.
    silenced: AtomicUsize,
    /// In each direction.
    delay: Duration,
}

impl Relay {
    /// It also serves as an HTTP proxy, which leads to this server whatever is asked for.
    pub fn to(client: &Client) -> Self {
        Self::distant(client, Duration::ZERO)
    }

    /// One that puts the server this far away, there and back.
    pub fn distant(client: &Client, round_trip: Duration) -> Self {
        let upstream = client.server().trim_start_matches("https://").to_owned();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        let relay = Self {
            address: listener.local_addr().expect("an address"),
            counts: Arc::new(Counts {
                delay: round_trip / 2,
                ..Counts::default()
            }),
        };
        let counts = relay.counts.clone();
        spawn(move || {
            for socket in listener.incoming().flatten() {
                let (counts, upstream) = (counts.clone(), upstream.clone());
                spawn(move || {
                    counts.open.fetch_add(1, SeqCst);
                    counts.serve(&socket, &upstream).ok();
                    counts.open.fetch_sub(1, SeqCst);
                });
            }
        });
        relay
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn accepted_connections(&self) -> usize {
        self.counts.accepted.load(SeqCst)
    }

    pub fn open_connections(&self) -> usize {
        self.counts.open.load(SeqCst)
    }

    /// Drops all that the present connections carry and keeps them open, as a firewall may.
    pub fn silence(&self) {
        self.counts
            .silenced
            .store(self.counts.accepted.load(SeqCst), SeqCst);
    }
}

impl Counts {
    fn serve(&self, mut client: &TcpStream, upstream: &str) -> io::Result<()> {
        let number = self.accepted.fetch_add(1, SeqCst);
        let mut from_client = BufReader::new(client);
        if from_client.fill_buf()?.starts_with(b"CONNECT") {
            for line in from_client.by_ref().lines() {
                if line?.is_empty() {
                    break;
                }
            }
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        }
        let server = TcpStream::connect(upstream)?;
        std::thread::scope(|scope| {
            scope.spawn(|| self.copy(number, &server, client));
            self.copy(number, from_client, &server);
        });
        Ok(())
    }

    fn copy(&self, number: usize, mut from: impl Read, mut to: &TcpStream) {
        to.set_nodelay(true).ok();
        let (sender, on_the_way) = mpsc::channel::<(Instant, Vec<u8>)>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for (arrival, bytes) in on_the_way {
                    sleep(arrival.saturating_duration_since(Instant::now()));
                    if number >= self.silenced.load(SeqCst) && to.write_all(&bytes).is_err() {
                        break;
                    }
                }
                to.shutdown(Shutdown::Both).ok();
            });
            let mut buffer = [0; 64 << 10];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let arrival = Instant::now() + self.delay;
                if sender.send((arrival, buffer[..length].to_vec())).is_err() {
                    break;
                }
            }
            drop(sender);
        });
    }
}
