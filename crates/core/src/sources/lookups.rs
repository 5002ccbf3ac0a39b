//! The answers to `lookup`, and who depends on each. Only what was asked for is held.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use nsconfig_object::{
    Account, ConfigId, Name, Pair, Time, holds_secret, mark_annotations, remove_marks,
};
use nsconfig_protocol::{ApiError, Detail, Resource, Selection};
use nsconfig_renderer::{Document, LookupError, Query};
use serde_json::Value;

use crate::prune::Names;

const MAX_LIST_BYTES: usize = 16 << 20;
/// For all answers together, as JSON.
const MAX_HELD_BYTES: usize = 64 << 20;
/// An answer outlives its last user briefly, as a config that is edited asks again.
const LINGER: Duration = Duration::from_secs(3);

/// With the account in it, no config is shown what only another could read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LookupKey {
    pub account: Option<Account>,
    pub resource: Resource,
    pub kind: Name,
    /// None for all namespaces, or a cluster-scoped kind.
    pub namespace: Option<Name>,
    /// None for a list.
    pub name: Option<Name>,
}

/// None where the object is absent.
pub type Found = Option<Document>;

struct CachedAnswer {
    /// None until it has been fetched.
    value: Option<Result<Found, LookupError>>,
    size: usize,
    users: BTreeSet<Pair>,
    unused_since: Option<Time>,
}

#[derive(Default)]
pub struct Lookups {
    answers: BTreeMap<Arc<LookupKey>, CachedAnswer>,
    asked_by: BTreeMap<Pair, BTreeSet<Arc<LookupKey>>>,
    new: Vec<Arc<LookupKey>>,
    held_bytes: usize,
}

impl Lookups {
    pub fn ask(&mut self, pair: &Pair, key: LookupKey) -> Result<Option<Document>, LookupError> {
        let key = self
            .answers
            .get_key_value(&key)
            .map_or_else(|| Arc::new(key.clone()), |(known, _)| known.clone());
        let answer = self.answers.entry(key.clone()).or_insert_with(|| {
            self.new.push(key.clone());
            CachedAnswer {
                value: None,
                size: 0,
                users: BTreeSet::new(),
                unused_since: None,
            }
        });
        answer.users.insert(pair.clone());
        self.asked_by.entry(pair.clone()).or_default().insert(key);
        answer.value.clone().unwrap_or(Err(LookupError::Pending))
    }

    pub fn forget(&mut self, pair: &Pair) {
        for key in self.asked_by.remove(pair).into_iter().flatten() {
            if let Some(answer) = self.answers.get_mut(&key) {
                answer.users.remove(pair);
                answer.unused_since = None;
            }
        }
    }

    pub fn forget_config(&mut self, config: &ConfigId) {
        let pairs = Vec::from_iter(self.of_config(config).map(|(pair, _)| pair.clone()));
        pairs.iter().for_each(|pair| self.forget(pair));
    }

    fn of_config(
        &self,
        config: &ConfigId,
    ) -> impl Iterator<Item = (&Pair, &BTreeSet<Arc<LookupKey>>)> {
        let first = Pair::new(config.clone(), Name::default());
        self.asked_by
            .range(first..)
            .take_while(move |(pair, _)| pair.config == *config)
    }

    /// Whether the pair has looked up nothing outside this namespace.
    pub fn are_within(&self, pair: &Pair, namespace: &str) -> bool {
        self.asked_by
            .get(pair)
            .into_iter()
            .flatten()
            .all(|key| key.namespace.as_deref() == Some(namespace))
    }

    pub fn is_used_by(&self, config: &ConfigId) -> bool {
        self.of_config(config).next().is_some()
    }

    /// The lookups of these subjects of these configs.
    pub fn keys_of(&self, users: &BTreeMap<ConfigId, Names>) -> Vec<Arc<LookupKey>> {
        let mut keys = BTreeSet::new();
        for (config, subjects) in users {
            match subjects {
                Names::All => keys.extend(self.of_config(config).flat_map(|(_, keys)| keys)),
                Names::Only(subjects) => {
                    let pair = |subject: &Name| Pair::new(config.clone(), subject.clone());
                    keys.extend(
                        subjects
                            .iter()
                            .filter_map(|name| self.asked_by.get(&pair(name)))
                            .flatten(),
                    );
                }
            }
        }
        keys.into_iter().cloned().collect()
    }

    /// The lookups that were asked for the first time since the last call.
    pub fn take_new(&mut self) -> Vec<Arc<LookupKey>> {
        std::mem::take(&mut self.new)
    }

    pub fn take_unused(&mut self, now: Time) -> Vec<Arc<LookupKey>> {
        let unused = self.answers.extract_if(.., |_, answer| {
            answer.users.is_empty() && now.since(*answer.unused_since.get_or_insert(now)) > LINGER
        });
        unused
            .inspect(|(_, answer)| self.held_bytes -= answer.size)
            .map(|(key, _)| key)
            .collect()
    }

    /// Returns whether the answer is one, and the pairs that must be rendered again.
    pub fn answer(&mut self, key: &LookupKey, reply: Result<Found, ApiError>) -> (bool, Vec<Pair>) {
        let Some(answer) = self.answers.get_mut(key) else {
            return (true, Vec::new());
        };
        self.held_bytes -= std::mem::take(&mut answer.size);
        let value = match reply {
            Ok(Some(found)) if self.held_bytes + found.len() > MAX_HELD_BYTES => {
                let limit = MAX_HELD_BYTES >> 20;
                Err(LookupError::Failed(format!(
                    "all lookups together hold more than {limit} MiB"
                )))
            }
            Ok(found) => {
                answer.size = found.as_ref().map_or(0, Document::len);
                Ok(found)
            }
            Err(error) => Err(lookup_error(&error)),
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

fn lookup_error(error: &ApiError) -> LookupError {
    let message = format!("{}: {error}", error.problem().reason);
    match error.is_forbidden() {
        true => LookupError::Forbidden(message),
        false => LookupError::Failed(message),
    }
}

impl LookupKey {
    pub fn new(
        account: Option<Account>,
        resource: Resource,
        query: &Query,
    ) -> Result<Self, LookupError> {
        let given = |text: &str| (!text.is_empty()).then(|| Name::new(text));
        let namespace = given(&query.namespace).filter(|_| resource.namespaced);
        let name = given(&query.name);
        if resource.namespaced && namespace.is_none() && name.is_some() {
            let kind = &query.kind;
            return Err(LookupError::Failed(format!(
                "a {kind} is looked up in a namespace, and none was given"
            )));
        }
        Ok(Self {
            account,
            resource,
            kind: Name::new(&query.kind),
            namespace,
            name,
        })
    }

    pub fn selection(&self, detail: Detail) -> Selection {
        Selection {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            ..Selection::all(self.resource.clone(), detail)
        }
    }

    pub fn about(&self, namespace: Option<&Name>, name: Option<&Name>) -> Self {
        Self {
            namespace: namespace.cloned(),
            name: name.cloned(),
            ..self.clone()
        }
    }

    pub fn check_size(size: usize) -> Result<(), ApiError> {
        if size > MAX_LIST_BYTES {
            return Err(ApiError::TooLarge {
                limit: MAX_LIST_BYTES,
            });
        }
        Ok(())
    }

    pub fn answer_from(&self, object: Value) -> Found {
        Some(self.tidy(object))
    }

    pub fn tidy(&self, mut object: Value) -> Document {
        if let Some(fields) = object.as_object_mut() {
            fields.insert(
                "apiVersion".into(),
                self.resource.api_version.as_str().into(),
            );
            fields.insert("kind".into(), self.kind.as_str().into());
        }
        as_looked_up(object)
    }
}

/// Templates do not see marks, but what those say of secrecy and descent stays with the object.
pub fn as_looked_up(mut object: Value) -> Document {
    let is_secret = holds_secret(&object);
    let marks = mark_annotations(&object).map(|(name, text)| (name.clone(), text.to_owned()));
    let marks = marks.collect();
    remove_marks(&mut object);
    Document::new(&object)
        .secret_if(is_secret)
        .with_marks(marks)
}

pub fn list_of(api_version: &str, kind: &str, items: &[Document]) -> Document {
    // Each render that reads the list looks through them for its own.
    const MOST_WITH_MARKS: usize = 64;
    let marked = items.iter().filter(|_| items.len() <= MOST_WITH_MARKS);

    Document::list(api_version, kind, items.iter().map(Document::json))
        .with_marks(marked.flat_map(Document::marks).cloned().collect())
        .secret_if(items.iter().any(Document::is_secret))
}
