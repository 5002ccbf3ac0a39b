//! The answers to `lookup`, and who depends on each. Only what was asked for is held.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nsconfig_plan::{ConfigId, Name, Pair, remove_marks};
use nsconfig_renderer::LookupError;
use serde_json::{Value, json};

use crate::cluster::{Account, ApiError, Cluster, Detail, Resource, Selection};

const MAX_LIST_BYTES: usize = 16 << 20;
/// For all answers together, as JSON. They take several times that as values.
const MAX_HELD_BYTES: usize = 64 << 20;
/// An answer outlives its last user briefly, as a config that is edited asks again.
const LINGER: Duration = Duration::from_secs(3);

/// With the account in it, no config is shown what only another could read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LookupKey {
    pub account: Option<Account>,
    pub resource: Resource,
    pub kind: Name,
    pub namespace: Name,
    pub name: Name,
}

/// What was found, with its size as JSON.
pub type Found = Option<(Value, usize)>;

struct Answer {
    /// None until it has been fetched.
    value: Option<Result<Option<Arc<Value>>, String>>,
    size: usize,
    users: BTreeSet<Pair>,
    last_used: Instant,
}

#[derive(Default)]
pub struct Lookups {
    answers: HashMap<Arc<LookupKey>, Answer>,
    asked_by: HashMap<Pair, HashSet<Arc<LookupKey>>>,
    new: Vec<Arc<LookupKey>>,
    held_bytes: usize,
}

impl Lookups {
    pub fn ask(
        &mut self,
        pair: &Pair,
        question: LookupKey,
    ) -> Result<Option<Arc<Value>>, LookupError> {
        let question = self
            .answers
            .get_key_value(&question)
            .map_or_else(|| Arc::new(question.clone()), |(known, _)| known.clone());
        let answer = self.answers.entry(question.clone()).or_insert_with(|| {
            self.new.push(question.clone());
            Answer {
                value: None,
                size: 0,
                users: BTreeSet::new(),
                last_used: Instant::now(),
            }
        });
        answer.users.insert(pair.clone());
        self.asked_by
            .entry(pair.clone())
            .or_default()
            .insert(question);
        answer
            .value
            .clone()
            .ok_or(LookupError::Pending)?
            .map_err(LookupError::Failed)
    }

    pub fn forget(&mut self, pair: &Pair) {
        for question in self.asked_by.remove(pair).into_iter().flatten() {
            if let Some(answer) = self.answers.get_mut(&question) {
                answer.users.remove(pair);
                answer.last_used = Instant::now();
            }
        }
    }

    pub fn forget_config(&mut self, config: &ConfigId) {
        let pairs: Vec<Pair> = self
            .asked_by
            .keys()
            .filter(|pair| pair.config == *config)
            .cloned()
            .collect();
        pairs.iter().for_each(|pair| self.forget(pair));
    }

    /// The questions that were asked for the first time since the last call.
    pub fn take_new(&mut self) -> Vec<Arc<LookupKey>> {
        std::mem::take(&mut self.new)
    }

    pub fn take_unused(&mut self, now: Instant) -> Vec<Arc<LookupKey>> {
        let unused = self
            .answers
            .extract_if(|_, answer| answer.users.is_empty() && now - answer.last_used > LINGER);
        unused
            .inspect(|(_, answer)| self.held_bytes -= answer.size)
            .map(|(question, _)| question)
            .collect()
    }

    /// Returns whether the answer is one, and the pairs that must be rendered again.
    pub fn answer(
        &mut self,
        question: &LookupKey,
        reply: Result<Found, ApiError>,
    ) -> (bool, Vec<Pair>) {
        let Some(answer) = self.answers.get_mut(question) else {
            return (true, Vec::new());
        };
        self.held_bytes -= std::mem::take(&mut answer.size);
        let value = match reply {
            Ok(Some((_, size))) if self.held_bytes + size > MAX_HELD_BYTES => Err(format!(
                "all lookups together hold more than {} MiB",
                MAX_HELD_BYTES >> 20
            )),
            Ok(found) => Ok(found.map(|(value, size)| {
                answer.size = size;
                Arc::new(value)
            })),
            Err(error) => Err(format!("{}: {error}", error.problem().reason)),
        };
        self.held_bytes += answer.size;
        let is_answered = value.is_ok();
        let has_changed = answer.value.as_ref() != Some(&value);
        answer.value = Some(value);
        (
            is_answered,
            answer
                .users
                .iter()
                .filter(|_| has_changed)
                .cloned()
                .collect(),
        )
    }
}

impl LookupKey {
    pub fn selection(&self, detail: Detail) -> Selection {
        Selection {
            namespace: Some(self.namespace.clone()).filter(|name| !name.is_empty()),
            name: Some(self.name.clone()).filter(|name| !name.is_empty()),
            ..Selection::all(self.resource.clone(), detail)
        }
    }

    pub fn about(&self, namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            ..self.clone()
        }
    }

    pub async fn fetch(&self, cluster: &Cluster) -> Result<Found, ApiError> {
        let cluster = cluster.acting_as(self.account.as_ref());
        if !self.name.is_empty() {
            let found = cluster
                .get_in_turn(&self.resource.path(&self.namespace, &self.name))
                .await?;
            return Ok(found.map(|object| self.tidy(object)).map(|object| {
                let size = object.to_string().len();
                (object, size)
            }));
        }
        let selection = self.selection(Detail::Whole);
        let (mut pages, mut items, mut size) = (cluster.list(&selection), Vec::new(), 0);
        while let Some(page) = pages.next().await? {
            for item in page {
                size += item.size();
                if size > MAX_LIST_BYTES {
                    return Err(ApiError::TooLarge {
                        limit: MAX_LIST_BYTES,
                    });
                }
                items.push(self.tidy(item.value()?));
            }
        }
        Ok(Some((
            json!({"apiVersion": self.resource.api_version, "kind": format!("{}List", self.kind), "metadata": {}, "items": items}),
            size,
        )))
    }

    fn tidy(&self, mut object: Value) -> Value {
        remove_marks(&mut object);
        if let Some(fields) = object.as_object_mut() {
            fields.insert(
                "apiVersion".into(),
                self.resource.api_version.as_str().into(),
            );
            fields.insert("kind".into(), self.kind.as_str().into());
        }
        object
    }
}
