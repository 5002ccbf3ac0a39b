//! Takes the operator's requests, for the simulation to answer when and how it chooses.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::channel::oneshot;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use serde_json::Value;

use crate::product::{
    Account, ApiError, Events, Path, Request, Selection, Transport, Write, WriteOptions,
};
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
    pub account: Option<Account>,
    pub reply_to: oneshot::Sender<Reply>,
}

#[derive(Default)]
pub struct Outbox {
    calls: Mutex<Vec<Call>>,
    /// Where this is given, it answers every request at once.
    store: Option<Mutex<Store>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lends the store to a command, whose requests take no time and never fail.
pub fn directly<T>(store: &mut Store, command: impl FnOnce(Arc<dyn Transport>) -> T) -> T {
    let outbox = Arc::new(Outbox {
        calls: Mutex::default(),
        store: Some(Mutex::new(std::mem::take(store))),
    });
    let result = command(outbox.clone());
    *store = std::mem::take(&mut lock(outbox.store.as_ref().expect("it was lent")));
    result
}

impl Outbox {
    pub fn take(&self) -> Vec<Call> {
        std::mem::take(&mut lock(&self.calls))
    }

    fn post(&self, operation: Operation, account: Option<&Account>) -> BoxFuture<'static, Reply> {
        if let Some(store) = &self.store {
            let reply = operation.carry_out(&mut lock(store), Actor::User, account);
            return std::future::ready(reply).boxed();
        }
        let (reply_to, reply) = oneshot::channel();
        lock(&self.calls).push(Call {
            operation,
            account: account.cloned(),
            reply_to,
        });
        reply
            .map(|reply| reply.expect("every call is answered while its process lives"))
            .boxed()
    }
}

impl Transport for Outbox {
    fn send<'a>(
        &'a self,
        request: Request<'a>,
        account: Option<&'a Account>,
    ) -> BoxFuture<'a, Reply> {
        let operation = match request {
            Request::Discover(about) => Operation::Discover(reads::discover(about)),
            Request::Get { path, .. } => Operation::Get(path.clone()),
            Request::List { selection, .. } => Operation::List(selection.clone()),
            Request::Write {
                write,
                path,
                options,
                body,
            } => Operation::Write(write, path.clone(), options.clone(), body.clone()),
        };
        self.post(operation, account)
    }

    /// Only replays come here. The engine's own watches are effects.
    fn watch<'a>(
        &'a self,
        selection: &'a Selection,
        version: &'a str,
        _: Duration,
        account: Option<&'a Account>,
    ) -> BoxFuture<'a, Result<Events, ApiError>> {
        let operation = Operation::Replay(selection.clone(), version.parse().unwrap_or(0));
        let body = self.post(operation, account);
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

    fn authorize(&self, store: &Store, account: Option<&Account>) -> Result<(), ApiError> {
        let (verb, resource, namespace) = match self {
            Self::Discover(_) => return Ok(()),
            Self::Get(path) => ("get", &path.resource, &path.namespace),
            Self::List(it) | Self::Replay(it, _) => ("list", &it.resource, &it.namespace),
            Self::Write(Write::Delete, path, ..) => ("delete", &path.resource, &path.namespace),
            Self::Write(_, path, ..) => ("patch", &path.resource, &path.namespace),
        };
        (store.rights).check(account, verb, &resource.plural, namespace.as_deref())
    }

    pub fn carry_out(&self, store: &mut Store, actor: Actor, account: Option<&Account>) -> Reply {
        if let Self::Write(_, path, _, review) = self
            && path.resource.plural == "selfsubjectaccessreviews"
        {
            return Ok(store.rights.review(account, review).to_string().into());
        }
        self.authorize(store, account)?;
        let json = match self {
            Self::Discover(reply) => reply.clone()?,
            Self::Get(path) => {
                let address = locate(path)?;
                store
                    .objects()
                    .get(&address)
                    .ok_or_else(|| refusals::absent(&address))?
                    .json()
                    .to_owned()
            }
            Self::List(selection) => reads::list(store, selection)?,
            Self::Replay(selection, version) => reads::replay(store, selection, *version)?,
            Self::Write(verb, path, options, body) => {
                let mut address = locate(path)?;
                if *verb == Write::Create {
                    let stated = body["metadata"]["name"].as_str();
                    address.name = stated.map_or_else(
                        || format!("generated-{}", store.version()).into(),
                        Into::into,
                    );
                }
                let writing = Writing {
                    verb: *verb,
                    address: &address,
                    options,
                    body,
                    actor,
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

fn locate(path: &Path) -> Result<Address, ApiError> {
    let served = Served::find(&path.resource.plural).ok_or_else(refusals::unserved)?;
    let namespace = path.namespace.as_deref().unwrap_or_default();
    Ok(Address::new(served.plural, namespace, &path.name))
}
