//! Takes the operator's requests, for the simulation to answer when and how it chooses.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::channel::oneshot;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use nsconfig_client::{Events, Request, Transport, WriteOptions};
use nsconfig_object::{Account, Time};
use nsconfig_protocol::{ApiError, Path, Selection, Write};
use serde_json::Value;

use crate::store::kinds::Served;
use crate::store::writes::Writing;
use crate::store::{Actor, Address, Store, reads, refusals};

pub type Reply = Result<Bytes, ApiError>;

pub enum Operation {
    /// Discovery never changes, so it is answered when it is asked.
    Discover(Result<String, ApiError>),
    Get(Path),
    List(Selection),
    Replay(Selection, u64),
    Write(Write, Path, WriteOptions, Value),
}

pub struct Call {
    pub operation: Operation,
    pub reply_to: oneshot::Sender<Reply>,
}

#[derive(Default)]
pub struct Outbox(Mutex<Vec<Call>>);

impl Outbox {
    pub fn take(&self) -> Vec<Call> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn post(&self, operation: Operation) -> BoxFuture<'static, Reply> {
        let (reply_to, reply) = oneshot::channel();
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(Call {
                operation,
                reply_to,
            });
        reply
            .map(|reply| reply.expect("every call is answered while its process lives"))
            .boxed()
    }
}

impl Transport for Outbox {
    fn send<'a>(&'a self, request: Request<'a>, _: Option<&'a Account>) -> BoxFuture<'a, Reply> {
        self.post(match request {
            Request::Discover(about) => Operation::Discover(reads::discover(about)),
            Request::Get { path, .. } => Operation::Get(path.clone()),
            Request::List { selection, .. } => Operation::List(selection.clone()),
            Request::Write {
                write,
                path,
                options,
                body,
            } => Operation::Write(write, path.clone(), options.clone(), body.clone()),
        })
    }

    /// Only replays come here. The engine's own watches are effects.
    fn watch<'a>(
        &'a self,
        selection: &'a Selection,
        version: &'a str,
        _: Duration,
        _: Option<&'a Account>,
    ) -> BoxFuture<'a, Result<Events, ApiError>> {
        let body = self.post(Operation::Replay(
            selection.clone(),
            version.parse().unwrap_or(0),
        ));
        body.map_ok(|body| stream::iter([Ok(body)]).boxed()).boxed()
    }

    fn report_restore(&self) {
        panic!("the store's versions only rise");
    }
}

impl Operation {
    pub fn is_write(&self) -> bool {
        matches!(self, Self::Write(_, _, options, _) if !options.is_dry_run)
    }

    pub fn resource(&self) -> Option<&str> {
        match self {
            Self::Discover(_) => None,
            Self::Get(path) | Self::Write(_, path, ..) => Some(&path.resource.plural),
            Self::List(it) | Self::Replay(it, _) => Some(&it.resource.plural),
        }
    }

    pub fn carry_out(&self, store: &mut Store, actor: Actor, now: Time) -> Reply {
        let json = match self {
            Self::Discover(reply) => reply.clone()?,
            Self::Get(path) => {
                let (_, address) = locate(path)?;
                store
                    .get(&address)
                    .ok_or_else(|| refusals::absent(&address))?
                    .json()
                    .to_owned()
            }
            Self::List(selection) => reads::list(store, selection)?,
            Self::Replay(selection, version) => reads::replay(store, selection, *version)?,
            Self::Write(verb, path, options, body) => {
                let (served, mut address) = locate(path)?;
                if *verb == Write::Create {
                    let stated = body["metadata"]["name"].as_str();
                    address.name = stated.map_or_else(
                        || format!("generated-{}", store.version()).into(),
                        Into::into,
                    );
                }
                let writing = Writing {
                    verb: *verb,
                    served,
                    address: &address,
                    options,
                    body,
                    actor,
                    now,
                };
                writing.carry_out(store)?.json().to_owned()
            }
        };
        Ok(json.into())
    }
}

impl std::fmt::Display for Operation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Discover(_) => write!(f, "Discover"),
            Self::Get(path) => write!(f, "Get {path}"),
            Self::List(it) => write!(
                f,
                "List {} {:?} {:?}",
                it.resource.plural, it.namespace, it.name
            ),
            Self::Replay(it, version) => write!(f, "Replay {:?} from {version}", it.name),
            Self::Write(verb, path, _, body) if f.alternate() => {
                write!(f, "{verb:?} {path} {body}")
            }
            Self::Write(verb, path, ..) => write!(f, "{verb:?} {path}"),
        }
    }
}

fn locate(path: &Path) -> Result<(&'static Served, Address), ApiError> {
    let served = Served::find(&path.resource.plural).ok_or_else(refusals::unserved)?;
    let namespace = path.namespace.clone().unwrap_or_default();
    Ok((
        served,
        Address {
            plural: served.plural,
            namespace,
            name: path.name.clone(),
        },
    ))
}
