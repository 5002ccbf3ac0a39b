//! Releasing strays. A watch that is behind would make a wanted object look unwanted, so configs and
//! subjects are first read directly, and the release waits until their watches have caught up.

use std::time::{Duration, Instant};

use nsconfig_api::ConfigKind;
use nsconfig_plan::{ConfigId, Deletions, Review};
use tokio::time::sleep;

use super::Engine;
use super::departure::Departure;
use super::inbox::Followed;
use crate::cluster::{ApiError, Detail, Resource, Selection};

/// Lets the second half of a move arrive, as when one `kubectl apply` edits two configs.
const SETTLING_TIME: Duration = Duration::from_millis(300);
const RECONNECT_AFTER: Duration = Duration::from_secs(2);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// For more subjects than this, one list of all is cheaper.
const MAX_SINGLE_READS: usize = 8;

#[derive(Clone, Copy)]
enum Watched {
    Configs(ConfigKind),
    Subjects(ConfigKind),
}

#[derive(Default)]
enum Check {
    #[default]
    None,
    Reading,
    /// For these watches to reach these versions, since this time.
    Waiting(Vec<(Watched, u64)>, Instant),
}

#[derive(Default)]
pub struct Pruning {
    check: Check,
    next_review: Option<Instant>,
}

impl Engine {
    pub(super) fn prune(&mut self, now: Instant) {
        self.await_watches(now);
        if !self.model.needs_review() || self.pruning.next_review.is_some_and(|time| now < time) {
            return;
        }
        let surveyed: Vec<ConfigId> = self
            .tracked
            .keys()
            .filter(|id| self.survey_of(id).0)
            .cloned()
            .collect();
        let mut review = self.model.review(|id| surveyed.binary_search(id).is_ok());
        if !review.unconfirmed.is_empty() && matches!(self.pruning.check, Check::None) {
            self.check(&review);
        }
        for id in &surveyed {
            self.admit(id, review.deletions.remove(id).unwrap_or_default());
        }
        // However many strays there are, reviewing them takes a small share of the time.
        self.pruning.next_review = Some(Instant::now() + 20 * now.elapsed());
    }

    fn followed(&self, watched: Watched) -> Option<&Followed> {
        match watched {
            Watched::Configs(kind) => Some(&self.config_feeds[kind as usize]),
            Watched::Subjects(kind) => self.subject_feeds[kind as usize].as_ref(),
        }
    }

    fn check(&mut self, review: &Review) {
        let mut reads = Vec::new();
        for kind in ConfigKind::ALL {
            reads.push((
                Watched::Configs(kind),
                Selection::all(Resource::of_configs(kind), Detail::Metadata),
            ));
            let all = Selection::all(Resource::of_subjects(kind), Detail::Metadata);
            if review.has_common_objects || review.unconfirmed.len() > MAX_SINGLE_READS {
                reads.push((Watched::Subjects(kind), all));
            } else {
                let pairs = review
                    .unconfirmed
                    .iter()
                    .filter(|pair| pair.config.kind() == kind);
                reads.extend(pairs.map(|pair| {
                    (
                        Watched::Subjects(kind),
                        Selection {
                            name: Some(pair.subject.clone()),
                            ..all.clone()
                        },
                    )
                }));
            }
        }
        // Configs that we can no longer read may have changed, so the check fails with them.
        let has_configs = |kind: ConfigKind| {
            self.tracked
                .iter()
                .any(|(id, tracked)| id.kind() == kind && tracked.present.is_some())
        };
        reads.retain(|(watched, _)| self.followed(*watched).is_some_and(|feed| !feed.is_refused() || matches!(watched, Watched::Configs(kind) if has_configs(*kind) && !feed.is_unserved())));
        let cluster = self.cluster.clone();
        let work = async move {
            sleep(SETTLING_TIME).await;
            let mut versions = Vec::new();
            for (watched, selection) in reads {
                versions.push((watched, cluster.latest_version(&selection).await?));
            }
            Ok::<_, ApiError>(versions)
        };
        self.model.begin_check(review);
        self.pruning.check = Check::Reading;
        self.inbox.after(work, |engine, versions| match versions {
            Ok(versions) => engine.pruning.check = Check::Waiting(versions, Instant::now()),
            Err(error) => {
                tracing::warn!(%error, "cannot confirm that objects are no longer wanted; they stay for now");
                engine.pruning = Pruning { check: Check::None, next_review: Some(Instant::now() + RETRY_PERIOD) };
                engine.model.end_check(false);
            }
        });
    }

    fn await_watches(&mut self, now: Instant) {
        let Check::Waiting(versions, since) = &self.pruning.check else {
            return;
        };
        let mut behind = versions
            .iter()
            .filter_map(|(watched, version)| {
                self.followed(*watched)
                    .filter(|feed| feed.version < *version)
            })
            .peekable();
        let has_caught_up = behind.peek().is_none();
        if has_caught_up || now - *since > RECONNECT_AFTER {
            behind.for_each(|followed| followed.feed.reconnect());
            self.pruning.check = Check::None;
            self.model.end_check(has_caught_up);
        }
    }

    fn admit(&mut self, id: &ConfigId, deletions: Deletions) {
        let Some(tracked) = self.tracked.get_mut(id) else {
            return;
        };
        let Some(limit) = tracked.slot.record().prune_limit else {
            tracked.held = 0;
            return deletions
                .due
                .iter()
                .for_each(|(key, _)| self.model.approve(key));
        };
        if deletions.is_partial || (deletions.coming > 0 && tracked.slot.record().ledger.is_held) {
            return;
        }
        if deletions.due.is_empty() {
            tracked.held = 0;
            if deletions.coming == 0
                && tracked.slot.record().ledger.is_held
                && self.model.is_certain(id)
            {
                tracked.slot.edit().ledger.is_held = false;
            }
            return;
        }
        let approvals = [
            tracked
                .present
                .as_ref()
                .and_then(|present| present.approval.clone()),
            tracked.slot.approval.clone(),
        ];
        let approvals: Vec<&str> = approvals.iter().flatten().map(String::as_str).collect();
        let (due, earlier) = (
            deletions.due.len(),
            tracked.offers.latest().map(|offer| offer.token.clone()),
        );
        let admitted = tracked.slot.edit().ledger.admit(
            deletions,
            limit,
            &approvals,
            &mut tracked.offers,
            jiff::Timestamp::now().as_second(),
        );
        tracked.held = due - admitted.len();
        // A config that has gone has no status to say so in.
        let is_news = tracked.departure == Departure::Gone
            && tracked.offers.latest().map(|offer| &offer.token) != earlier.as_ref();
        if let Some(problem) = self.hold_of(id).filter(|_| is_news) {
            tracing::warn!(config = %id, reason = %problem.reason, "{problem}");
        }
        admitted.iter().for_each(|key| self.model.approve(key));
    }
}
