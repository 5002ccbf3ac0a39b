//! How I/O reports back. It runs in tasks of its own, and hands the engine what is to be done with the result.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;

use super::Engine;
use crate::cluster::{Cluster, Selection, WatchEvent, follow};

/// Small, so that a list is read no faster than it is taken in.
const CAPACITY: usize = 128;

pub type Message = Box<dyn FnOnce(&mut Engine) + Send>;

#[derive(Clone)]
pub struct Inbox(mpsc::Sender<Message>);

/// A running list and watch. Nothing more is heard of it once this is dropped.
pub struct Feed {
    task: AbortHandle,
    signals: Arc<Signals>,
}

#[derive(Default)]
struct Signals {
    is_stopped: AtomicBool,
    reconnect: Notify,
}

impl Feed {
    pub fn reconnect(&self) {
        self.signals.reconnect.notify_one();
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.signals.is_stopped.store(true, Ordering::Relaxed);
        self.task.abort();
    }
}

impl Inbox {
    pub fn new() -> (Self, mpsc::Receiver<Message>) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self(sender), receiver)
    }

    pub fn after<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
        then: impl FnOnce(&mut Engine, T) + Send + 'static,
    ) {
        let sender = self.0.clone();
        tokio::spawn(async move {
            let result = work.await;
            sender
                .send(Box::new(move |engine| then(engine, result)))
                .await
                .ok();
        });
    }

    pub fn follow(
        &self,
        cluster: Cluster,
        selection: Selection,
        handle: impl Fn(&mut Engine, WatchEvent) + Send + Sync + 'static,
    ) -> Feed {
        let signals = Arc::<Signals>::default();
        let (sender, shared) = (self.0.clone(), Arc::new((signals.clone(), handle)));
        let task = tokio::spawn(async move {
            let sink = |event| {
                let (sender, shared) = (&sender, shared.clone());
                let message: Message = Box::new(move |engine| {
                    if !shared.0.is_stopped.load(Ordering::Relaxed) {
                        (shared.1)(engine, event);
                    }
                });
                async move { drop(sender.send(message).await) }
            };
            follow(&cluster, &selection, &shared.0.reconnect, sink).await;
        });
        Feed {
            task: task.abort_handle(),
            signals,
        }
    }
}

/// A feed, and how far it has come.
pub struct Followed {
    pub feed: Feed,
    pub progress: Progress,
    /// The model's clock when the latest list began.
    pub began: u32,
    /// Every change up to this version has been seen.
    pub version: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Listing,
    Synced,
    Failed(crate::cluster::ApiError),
}

impl Followed {
    pub fn new(feed: Feed) -> Self {
        Self {
            feed,
            progress: Progress::Listing,
            began: 0,
            version: 0,
        }
    }

    /// Returns whether its progress has changed.
    pub fn note(&mut self, event: &WatchEvent, model: &mut nsconfig_plan::Model) -> bool {
        let progress = match event {
            WatchEvent::ListBegan => {
                // A list is in the order of names, so its items say nothing of how far it has come.
                (self.began, self.version) = (model.begin_list(), 0);
                return false;
            }
            WatchEvent::Put(item) | WatchEvent::Removed(item) => {
                self.version = if self.version == 0 { 0 } else { item.version() };
                return false;
            }
            WatchEvent::ListEnded(version) => {
                self.version = *version;
                Progress::Synced
            }
            WatchEvent::Failed(error) => Progress::Failed(error.clone()),
        };
        std::mem::replace(&mut self.progress, progress) != self.progress
    }

    pub fn is_synced(&self) -> bool {
        self.progress == Progress::Synced
    }

    pub fn is_unserved(&self) -> bool {
        matches!(&self.progress, Progress::Failed(error) if error.is_unserved())
    }

    pub fn is_refused(&self) -> bool {
        matches!(&self.progress, Progress::Failed(error) if error.is_refusal())
    }
}
