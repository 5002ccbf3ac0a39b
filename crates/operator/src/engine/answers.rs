//! Keeping the answers to `lookup` and discovery fresh.
//!
//! An answer is fetched as narrowly as it was asked for, and again when a watch shows a change. That
//! watch, its cover, is as narrow too, until there are so many that a few wider ones take their place.
//! Covers carry no content, so a wide one caches nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nsconfig_plan::Priority;

use super::Engine;
use super::inbox::{Followed, Progress};
use crate::cluster::{Detail, WatchEvent};
use crate::sources::lookups::LookupKey;

/// For one kind and account. Past twice this, one watch covers all of the kind.
const NARROW_COVERS: usize = 16;
const MAX_COVERS: usize = 2000;
/// For an answer that failed, or that may be read but not watched.
const POLL_PERIOD: Duration = Duration::from_secs(10);
/// A source that never rests is read no more often.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Covers {
    covers: HashMap<Arc<LookupKey>, Cover>,
    fetches: HashMap<Arc<LookupKey>, Fetch>,
    due: HashMap<Arc<LookupKey>, Instant>,
    /// Wider covers that were not allowed.
    refused: HashSet<LookupKey>,
}

struct Cover {
    followed: Followed,
    questions: HashSet<Arc<LookupKey>>,
}

struct Fetch {
    cover: Option<Arc<LookupKey>>,
    is_running: bool,
    not_before: Instant,
}

impl Covers {
    fn schedule(&mut self, question: &LookupKey, time: Instant) {
        if let Some((question, fetch)) = self.fetches.get_key_value(question) {
            let time = time.max(fetch.not_before);
            self.due
                .entry(question.clone())
                .and_modify(|earlier| *earlier = time.min(*earlier))
                .or_insert(time);
        }
    }

    /// The watch for a question: one that is there already, or else the narrowest that the numbers allow.
    fn choose(&self, question: &LookupKey, may_span_namespaces: bool) -> LookupKey {
        let [all, by_name, by_namespace] = [
            question.about("", ""),
            question.about("", &question.name),
            question.about(&question.namespace, ""),
        ];
        let is_allowed = |cover: &&LookupKey| {
            !self.refused.contains(*cover)
                && (may_span_namespaces || cover.namespace == question.namespace)
        };
        let wider = || {
            [&all, &by_name, &by_namespace]
                .into_iter()
                .filter(is_allowed)
        };
        let siblings = || {
            self.covers.keys().filter(|cover| {
                cover.account == question.account && cover.resource == question.resource
            })
        };
        let is_shared = |wide: &&LookupKey| {
            **wide != all
                && siblings().any(|cover| {
                    (wide.name.is_empty() || cover.name == wide.name)
                        && (wide.namespace.is_empty() || cover.namespace == wide.namespace)
                })
        };
        let chosen = wider()
            .find(|cover| self.covers.contains_key(*cover))
            .or_else(|| match siblings().count() / NARROW_COVERS {
                0 => None,
                1 => wider().find(is_shared).or_else(|| wider().next()),
                _ => wider().next(),
            });
        chosen.unwrap_or(question).clone()
    }
}

impl Engine {
    /// Starts on what renders have just asked for.
    pub(super) fn fetch_answers(&mut self, now: Instant) {
        for api_version in self.sources.discovery.get_mut().take_due(now) {
            let cluster = self.cluster.clone();
            self.inbox.after(
                async move { (cluster.discover(&api_version).await, api_version) },
                |engine, (reply, api_version)| {
                    let news = engine.sources.discovery.get_mut().learn(
                        &api_version,
                        reply,
                        Instant::now(),
                    );
                    engine
                        .model
                        .reconsider_all(news.waiting.into_iter().collect());
                    if news.affects_all {
                        engine.model.sweep_all(Priority::Rollout);
                    }
                },
            );
        }
        let new = self.sources.lookups.get_mut().take_new();
        for question in &new {
            self.covers.fetches.insert(
                question.clone(),
                Fetch {
                    cover: None,
                    is_running: false,
                    not_before: now,
                },
            );
            self.cover(question, now);
        }
        if !new.is_empty() {
            self.refresh_answers(now);
        }
    }

    /// An answer is fetched once its cover is open, so that no change falls between the two.
    fn cover(&mut self, question: &Arc<LookupKey>, now: Instant) {
        let chosen = Arc::new(
            self.covers
                .choose(question, self.options.scope.namespaces.is_empty()),
        );
        let is_possible =
            self.covers.covers.len() < MAX_COVERS || self.covers.covers.contains_key(&chosen);
        self.covers
            .fetches
            .entry(question.clone())
            .and_modify(|fetch| fetch.cover = is_possible.then(|| chosen.clone()));
        let cover = is_possible.then(|| {
            self.covers.covers.entry(chosen.clone()).or_insert_with(|| {
                let (cluster, selection) = (
                    self.cluster.acting_as(chosen.account.as_ref()),
                    chosen.selection(Detail::Changes),
                );
                let feed = self.inbox.follow(cluster, selection, move |engine, event| {
                    engine.on_cover_event(&chosen, event)
                });
                Cover {
                    followed: Followed::new(feed),
                    questions: HashSet::new(),
                }
            })
        });
        if cover.is_none_or(|cover| {
            !cover.questions.insert(question.clone())
                || cover.followed.progress != Progress::Listing
        }) {
            self.covers.schedule(question, now);
        }
    }

    fn on_cover_event(&mut self, key: &Arc<LookupKey>, event: WatchEvent) {
        let Some(cover) = self.covers.covers.get_mut(key) else {
            return;
        };
        let (has_progressed, now) = (cover.followed.note(&event, &mut self.model), Instant::now());
        match event {
            WatchEvent::Put(item) | WatchEvent::Removed(item) => {
                for question in [
                    key.about(&item.namespace, &item.name),
                    key.about(&item.namespace, ""),
                    key.about("", ""),
                ] {
                    self.covers.schedule(&question, now);
                }
            }
            WatchEvent::Failed(error) if has_progressed => {
                if error.is_unserved() {
                    self.sources
                        .discovery
                        .get_mut()
                        .doubt(&key.resource.api_version);
                }
                let narrower: Vec<_> = cover
                    .questions
                    .extract_if(|question| question != key && error.is_forbidden())
                    .collect();
                let staying: Vec<_> = cover.questions.iter().cloned().collect();
                if staying.is_empty() {
                    self.covers.covers.remove(key);
                }
                self.covers.refused.extend(
                    (error.is_forbidden() && !narrower.is_empty()).then(|| LookupKey::clone(key)),
                );
                narrower
                    .iter()
                    .for_each(|question| self.cover(question, now));
                staying
                    .iter()
                    .for_each(|question| self.covers.schedule(question, now));
            }
            WatchEvent::ListEnded(_) => cover
                .questions
                .clone()
                .iter()
                .for_each(|question| self.covers.schedule(question, now)),
            WatchEvent::ListBegan | WatchEvent::Failed(_) => {}
        }
    }

    pub(super) fn refresh_answers(&mut self, now: Instant) {
        let Covers { fetches, due, .. } = &mut self.covers;
        let ready: Vec<_> = due
            .extract_if(|question, time| {
                *time <= now && fetches.get(question).is_none_or(|fetch| !fetch.is_running)
            })
            .collect();
        for (question, _) in ready {
            let Some(fetch) = fetches.get_mut(&question) else {
                continue;
            };
            (fetch.is_running, fetch.not_before) = (true, now + SHORTEST_INTERVAL);
            let cluster = self.cluster.clone();
            self.inbox.after(
                async move { (question.fetch(&cluster).await, question) },
                |engine, (reply, question)| {
                    let Some(fetch) = engine.covers.fetches.get_mut(&question) else {
                        return;
                    };
                    fetch.is_running = false;
                    let is_watched = fetch
                        .cover
                        .as_ref()
                        .and_then(|cover| engine.covers.covers.get(cover))
                        .is_some_and(|cover| cover.followed.is_synced());
                    let (is_answered, users) =
                        engine.sources.lookups.get_mut().answer(&question, reply);
                    if !is_answered || !is_watched {
                        engine.covers.schedule(
                            &question,
                            Instant::now() + POLL_PERIOD.mul_f64(0.5 + fastrand::f64() / 2.0),
                        );
                    }
                    engine.model.reconsider_all(users);
                },
            );
        }
    }

    pub(super) fn drop_unused_answers(&mut self, now: Instant) {
        // A sweep that is still on its way may ask again.
        if self.model.has_evaluations(false) {
            return;
        }
        for question in self.sources.lookups.get_mut().take_unused(now) {
            self.covers.due.remove(&question);
            let cover = self
                .covers
                .fetches
                .remove(&question)
                .and_then(|fetch| fetch.cover);
            cover.and_then(|cover| {
                Some(
                    self.covers
                        .covers
                        .get_mut(&cover)?
                        .questions
                        .remove(&question),
                )
            });
        }
        self.covers
            .covers
            .retain(|_, cover| !cover.questions.is_empty());
    }
}
