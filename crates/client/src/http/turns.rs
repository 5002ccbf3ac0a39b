//! Bounds lists and lookups, of which thousands may fall due at once, so that those which hang
//! hold up only their like.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use nsconfig_object::Account;
use nsconfig_protocol::Resource;
use tokio::sync::Semaphore;
use tokio::time::timeout;

const PLACES: usize = 16;
const PLACES_PER_RESOURCE_AND_ACCOUNT: usize = 8;
/// After this, a read counts only against its own resource and account.
const PATIENCE: Duration = Duration::from_millis(400);

type ReadLane = (Resource, Option<Account>);

pub struct Turns {
    shared: Semaphore,
    lanes: Mutex<HashMap<ReadLane, Arc<Semaphore>>>,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            shared: Semaphore::new(PLACES),
            lanes: Mutex::default(),
        }
    }
}

impl Turns {
    pub async fn take<T>(
        &self,
        resource: &Resource,
        account: Option<&Account>,
        read: impl Future<Output = T>,
    ) -> T {
        let lane = self.lane((resource.clone(), account.cloned()));
        let _own_place = lane.acquire().await;
        let shared_place = self.shared.acquire().await;
        let mut read = pin!(read);
        if let Ok(reply) = timeout(PATIENCE, &mut read).await {
            return reply;
        }
        drop(shared_place);
        read.await
    }

    fn lane(&self, key: ReadLane) -> Arc<Semaphore> {
        let mut lanes = self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(lane) = lanes.get(&key) {
            return lane.clone();
        }
        lanes.retain(|_, lane| Arc::strong_count(lane) > 1);
        let lane = Arc::new(Semaphore::new(PLACES_PER_RESOURCE_AND_ACCOUNT));
        lanes.insert(key, lane.clone());
        lane
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn hanging_reads_hold_up_only_their_own_resource_and_account() {
        let turns = Arc::<Turns>::default();
        let started = Arc::<AtomicUsize>::default();
        for index in 0..300 {
            let (turns, started) = (turns.clone(), started.clone());
            tokio::spawn(async move {
                let resource = Resource::new("v1", &format!("hanging{}", index % 3), true);
                let read = async {
                    started.fetch_add(1, Ordering::Relaxed);
                    std::future::pending::<()>().await
                };
                turns.take(&resource, None, read).await
            });
        }
        sleep(Duration::from_millis(1)).await;
        assert_eq!(started.load(Ordering::Relaxed), PLACES);

        let start = Instant::now();
        let account = "team/robot".parse().unwrap();
        let hanging = Resource::new("v1", "hanging0", true);
        turns.take(&Resource::crds(), None, async {}).await;
        turns.take(&hanging, Some(&account), async {}).await;
        assert!(start.elapsed() <= PATIENCE);

        sleep(Duration::from_secs(60)).await;
        assert_eq!(
            started.load(Ordering::Relaxed),
            3 * PLACES_PER_RESOURCE_AND_ACCOUNT
        );
    }
}
