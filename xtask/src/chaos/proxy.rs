//! A proxy on loopback between one operator and the API server, which fails on request.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{sleep, spawn};
use std::time::Duration;

use nsconfig_histories::{RequestFault, WatchFault};
use nsconfig_testkit::{Client, Operator};
use serde_json::{Value, json};

use super::{Tally, lock};

struct Armed {
    fault: RequestFault,
    after: u32,
    count: u32,
    has_hit: bool,
}

struct Watch {
    path: String,
    socket: Mutex<TcpStream>,
    holds: AtomicU32,
    was_held: AtomicBool,
}

pub struct Proxy {
    upstream: Client,
    address: SocketAddr,
    operator: Mutex<Option<Operator>>,
    armed: Mutex<VecDeque<Armed>>,
    watches: Mutex<Vec<Weak<Watch>>>,
    /// Requests and watch faults that are under way.
    busy: AtomicU32,
    is_closed: AtomicBool,
    tally: Arc<Tally>,
}

struct Request {
    method: String,
    path: String,
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

impl Proxy {
    pub fn start(upstream: Client, tally: Arc<Tally>) -> io::Result<Arc<Self>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let proxy = Arc::new(Self {
            upstream,
            address: listener.local_addr()?,
            operator: Mutex::default(),
            armed: Mutex::default(),
            watches: Mutex::default(),
            busy: AtomicU32::default(),
            is_closed: AtomicBool::default(),
            tally,
        });
        let server = proxy.clone();
        spawn(move || {
            for socket in listener
                .incoming()
                .flatten()
                .take_while(|_| !server.is_closed.load(SeqCst))
            {
                let server = server.clone();
                spawn(move || server.serve(&socket).ok());
            }
        });
        Ok(proxy)
    }

    pub fn kubeconfig(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", self.address)}}],
            "users": [{"name": "proxy", "user": {"token": self.upstream.credentials().0}}],
        })
    }

    /// Returns the one that was attached before.
    pub fn attach(&self, operator: Operator) -> Option<Operator> {
        lock(&self.operator).replace(operator)
    }

    /// Lets an operator that is no longer attached run for this long.
    pub fn retire(self: &Arc<Self>, operator: Operator, delay: Duration) {
        self.busy.fetch_add(1, SeqCst);
        let proxy = self.clone();
        spawn(move || {
            sleep(delay);
            drop(operator);
            proxy.busy.fetch_sub(1, SeqCst);
        });
    }

    pub fn with_operator<T>(&self, action: impl FnOnce(&mut Operator) -> T) -> Option<T> {
        lock(&self.operator).as_mut().map(action)
    }

    pub fn close(&self) {
        lock(&self.operator).take();
        self.is_closed.store(true, SeqCst);
        TcpStream::connect(self.address).ok();
    }

    pub fn is_quiet(&self) -> bool {
        self.busy.load(SeqCst) == 0
    }

    pub fn fail_requests(&self, fault: RequestFault, after: u32, count: u32) {
        lock(&self.armed).push_back(Armed {
            fault,
            after,
            count,
            has_hit: false,
        });
    }

    pub fn fail_watches(self: &Arc<Self>, fault: WatchFault, of: Option<&str>) {
        let mut watches: Vec<_> = lock(&self.watches)
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        watches.retain(|watch| {
            of.is_none_or(|resource| watch.path.contains(&format!("/{resource}?")))
        });
        let (name, delay) = match fault {
            WatchFault::Drop => ("dropped watch", Duration::ZERO),
            WatchFault::Stall(delay) => ("stalled watch", delay),
            WatchFault::Gone(delay) => ("410 Gone", delay),
        };
        watches.retain(|watch| watch.is_open());
        for watch in &watches {
            watch.holds.fetch_add(1, SeqCst);
        }
        self.busy.fetch_add(1, SeqCst);
        let proxy = self.clone();
        spawn(move || {
            sleep(delay);
            let hit = watches.iter().filter(|watch| watch.release(fault)).count() as u32;
            proxy.tally.count(name, hit.min(1), hit);
            proxy.busy.fetch_sub(1, SeqCst);
        });
    }

    fn next_fault(&self, request: &Request) -> Option<RequestFault> {
        let mut armed = lock(&self.armed);
        let needs_write = |fault| {
            matches!(
                fault,
                RequestFault::LostReply | RequestFault::KillAfterWrite
            )
        };
        let place = armed
            .iter()
            .position(|armed| request.method != "GET" || !needs_write(armed.fault))?;
        let next = &mut armed[place];
        if next.after > 0 {
            next.after -= 1;
            return None;
        }
        let name = match next.fault {
            RequestFault::TooManyRequests => "429",
            RequestFault::ServerError => "500",
            RequestFault::Stall(_) => "stalled request",
            RequestFault::LostReply => "lost reply",
            RequestFault::KillAfterWrite => "SIGKILL during a write",
        };
        self.tally.count(name, u32::from(!next.has_hit), 1);
        (next.has_hit, next.count) = (true, next.count - 1);
        let fault = next.fault;
        armed.retain(|armed| armed.count > 0);
        Some(fault)
    }

    fn serve(&self, mut socket: &TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut reader = BufReader::new(socket);
        loop {
            let request = Request::read(&mut reader)?;
            if request.headers.get("authorization")
                != Some(&format!("Bearer {}", self.upstream.credentials().0))
            {
                return socket.write_all(&refusal(401, "Unauthorized"));
            }
            let fault = self.next_fault(&request);
            let (code, mut body) = match fault {
                Some(RequestFault::TooManyRequests) => {
                    socket.write_all(&refusal(429, "TooManyRequests"))?;
                    continue;
                }
                Some(RequestFault::ServerError) => {
                    socket.write_all(&refusal(500, "InternalError"))?;
                    continue;
                }
                _ => self.forward(&request, fault)?,
            };
            if code == 200 && request.path.contains("watch=true") {
                return self.relay(request.path, socket, body);
            }
            let mut content = Vec::new();
            body.read_to_end(&mut content)?;
            match fault {
                Some(RequestFault::LostReply) => return Ok(()),
                Some(RequestFault::KillAfterWrite) => {
                    self.with_operator(Operator::spawn);
                    return Ok(());
                }
                _ => socket.write_all(&reply(code, &content))?,
            }
        }
    }

    fn forward(
        &self,
        request: &Request,
        fault: Option<RequestFault>,
    ) -> io::Result<(u16, impl Read + use<>)> {
        self.busy.fetch_add(1, SeqCst);
        if let Some(RequestFault::Stall(delay)) = fault {
            sleep(delay);
        }
        let passed_on = ["accept", "content-type", "user-agent"].into_iter();
        let headers: Vec<_> = passed_on
            .filter_map(|name| Some((name, request.headers.get(name)?.as_str())))
            .collect();
        let reply = self
            .upstream
            .stream(&request.method, &request.path, &headers, &request.body);
        self.busy.fetch_sub(1, SeqCst);
        reply
    }

    fn relay(&self, path: String, mut socket: &TcpStream, events: impl Read) -> io::Result<()> {
        socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n")?;
        socket.set_read_timeout(Some(Duration::from_millis(1)))?;
        let watch = Arc::new(Watch {
            path,
            socket: socket.try_clone()?.into(),
            holds: 0.into(),
            was_held: false.into(),
        });
        lock(&self.watches).push(Arc::downgrade(&watch));
        for event in BufReader::new(events).lines() {
            let event = event?;
            while watch.holds.load(SeqCst) > 0 {
                watch.was_held.store(true, SeqCst);
                sleep(Duration::from_millis(50));
            }
            watch.send(&event)?;
        }
        socket.write_all(b"0\r\n\r\n")
    }
}

impl Watch {
    /// The operator sends nothing more on a watch, so anything to read is its end.
    fn is_open(&self) -> bool {
        lock(&self.socket)
            .peek(&mut [0])
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn send(&self, event: &str) -> io::Result<()> {
        lock(&self.socket).write_all(format!("{:x}\r\n{event}\n\r\n", event.len() + 1).as_bytes())
    }

    /// Ends a hold, and says whether the fault reached the operator.
    fn release(&self, fault: WatchFault) -> bool {
        let expired = json!({"type": "ERROR", "object": status(410, "Expired")});
        let end = || lock(&self.socket).shutdown(Shutdown::Both).is_ok();
        let has_hit = match fault {
            WatchFault::Stall(_) => self.was_held.swap(false, SeqCst),
            WatchFault::Drop => self.is_open() && end(),
            WatchFault::Gone(_) => {
                self.is_open() && self.send(&expired.to_string()).is_ok() && end()
            }
        };
        self.holds.fetch_sub(1, SeqCst);
        has_hit
    }
}

impl Request {
    fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let mut lines = reader.lines();
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, path) = words
            .next()
            .zip(words.next())
            .ok_or(io::ErrorKind::InvalidData)?;
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = lines
            .next()
            .ok_or(io::ErrorKind::UnexpectedEof)??
            .split_once(": ")
        {
            headers.insert(name.to_lowercase(), value.to_owned());
        }
        let length = headers
            .get("content-length")
            .and_then(|length| length.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        Ok(Self {
            method,
            path,
            headers,
            body,
        })
    }
}

fn status(code: u16, reason: &str) -> Value {
    let details = (code == 429).then(|| json!({"retryAfterSeconds": 1}));
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "an injected fault", "details": details})
}

fn refusal(code: u16, reason: &str) -> Vec<u8> {
    reply(code, status(code, reason).to_string().as_bytes())
}

fn reply(code: u16, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 {code} -\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}
