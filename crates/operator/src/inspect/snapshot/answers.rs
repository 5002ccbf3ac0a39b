//! Rendering, and fetching what renders ask for.

use std::collections::HashMap;
use std::sync::Arc;

use nsconfig_plan::{Kind, ObjectKey, Pair, remove_marks};
use serde_json::Value;

use super::Snapshot;
use crate::cluster::ApiError;
use crate::inspect::read::{Batch, each};
use crate::sources::lookups::{Found, LookupKey};

impl Snapshot<'_> {
    /// Matches and renders all that is queued, with the answers that this needs.
    pub async fn evaluate(&mut self) {
        if self.model.has_evaluations() {
            self.progress.begin("rendering", None);
        }
        loop {
            let mut count = 0;
            // Early on, nearly every render would only wait for discovery.
            while count < 64 && self.model.evaluate_next(&self.sources).is_some() {
                self.model.advance(self.clock.now());
                count += 1;
            }
            self.progress.advance(count);
            self.discover().await;
            if !self.model.has_evaluations() {
                self.look_up().await;
                if !self.model.has_evaluations() {
                    return;
                }
            }
        }
    }

    async fn discover(&mut self) {
        let now = self.model.advance(self.clock.now());
        for api_version in self.sources.discovery.get_mut().take_due(now) {
            let planned = self.planned_kinds.get(&api_version).cloned();
            let reply = self.cluster.discover(&api_version).await;
            let reply = reply.map(|served| planned.into_iter().flatten().chain(served).collect());
            let discovery = self.sources.discovery.get_mut();
            let news = discovery.learn(&api_version, reply, now);
            let waiting = news.waiting.into_iter().collect();
            self.model.reconsider_all(waiting);
        }
    }

    async fn look_up(&mut self) {
        let mut by_kind = HashMap::<LookupKey, HashMap<ObjectKey, Arc<LookupKey>>>::new();
        let mut lists = Vec::new();
        for question in self.sources.lookups.get_mut().take_new() {
            let Some(name) = &question.name else {
                let cluster = self.cluster.clone();
                lists.push(async move { (question.fetch(&cluster).await, question) });
                continue;
            };
            let kind = Kind::of(&question.resource.api_version, &question.kind);
            let key = ObjectKey::new(
                kind,
                question.namespace.as_deref().unwrap_or_default(),
                name,
            );
            let asked = self.questions.entry(key.clone()).or_default();
            asked.push(question.clone());
            let alike = by_kind.entry(question.about(None, None)).or_default();
            alike.insert(key, question);
        }
        for (reply, question) in each(lists, || ()).await {
            self.answer(&question, reply);
        }
        for (all, questions) in by_kind {
            let cluster = self.cluster.acting_as(all.account.as_ref());
            let kind = Kind::of(&all.resource.api_version, &all.kind);
            let keys = questions.keys().cloned().collect();
            let mut batch = Batch::read(cluster, all.resource, kind, keys, self.may_span()).await;
            for (key, question) in questions {
                self.answer(&question, batch.take(&key).map(as_answer));
            }
        }
    }

    /// Shows a planned write to the templates that look that object up, and returns their pairs.
    pub fn revise_answers(&mut self, key: &ObjectKey, object: Option<&Value>) -> Vec<Pair> {
        let questions = self.questions.get(key).cloned().unwrap_or_default();
        let revise =
            |question: &Arc<LookupKey>| self.answer(question, Ok(as_answer(object.cloned())));
        questions.iter().flat_map(revise).collect()
    }

    fn answer(&mut self, question: &LookupKey, reply: Result<Found, ApiError>) -> Vec<Pair> {
        let (_, users) = self.sources.lookups.get_mut().answer(question, reply);
        self.model.reconsider_all(users.clone());
        users
    }
}

fn as_answer(object: Option<Value>) -> Found {
    object.map(|mut object| {
        remove_marks(&mut object);
        nsconfig_renderer::Document::new(&object)
    })
}
