//! The answers to `lookup`, and who depends on each. Only what was asked for is held.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use nsconfig_object::{
    Account, ConfigId, KEY_SECRET, Name, Pair, Time, hide_marks, holds_secret, mark_annotations,
};
use nsconfig_protocol::{ApiError, Detail, Resource, Selection};
use nsconfig_renderer::{Document, LookupError, Query};
use serde_json::Value;

use crate::prune::Names;
use crate::store::Shelf;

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

/// Whose share of the room an answer takes: a tenant has a namespace, and a team an account.
type Holder = (Option<Account>, Option<Name>);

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
    shares: BTreeMap<Holder, usize>,
    /// Answers that had to make room, and must be fetched again.
    evicted: Vec<Arc<LookupKey>>,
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
        self.of(pair)
            .all(|key| key.namespace.as_deref() == Some(namespace))
    }

    pub fn of(&self, pair: &Pair) -> impl Iterator<Item = &LookupKey> + use<'_> {
        self.asked_by
            .get(pair)
            .into_iter()
            .flatten()
            .map(Arc::as_ref)
    }

    pub fn is_empty(&self) -> bool {
        self.answers.is_empty()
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
        let unused = Vec::from_iter(unused);
        for (key, answer) in &unused {
            self.count(key, answer.size, 0);
        }
        unused.into_iter().map(|(key, _)| key).collect()
    }

    pub fn take_evicted(&mut self) -> Vec<Arc<LookupKey>> {
        std::mem::take(&mut self.evicted)
    }

    fn count(&mut self, key: &LookupKey, old_size: usize, new_size: usize) {
        self.held_bytes = self.held_bytes + new_size - old_size;
        let share = self.shares.remove(&key.holder()).unwrap_or(0) + new_size - old_size;
        self.shares
            .extend((share > 0).then(|| (key.holder(), share)));
    }

    /// Returns the pairs for which that is news.
    fn set(&mut self, key: &LookupKey, value: Result<Found, LookupError>) -> Vec<Pair> {
        let Some(answer) = self
            .answers
            .get_mut(key)
            .filter(|it| it.value.as_ref() != Some(&value))
        else {
            return Vec::new();
        };
        let size = size_of_answer(&value);
        let old_size = std::mem::replace(&mut answer.size, size);
        answer.value = Some(value);
        let users = answer.users.iter().cloned().collect();
        self.count(key, old_size, size);
        users
    }

    /// The largest answer of whoever holds the most, unless that would be the holder of `key`, with `growth` more.
    fn to_evict(&self, key: &LookupKey, growth: usize) -> Option<Arc<LookupKey>> {
        let own = self.shares.get(&key.holder()).unwrap_or(&0) + growth;
        let (holder, _) = self
            .shares
            .iter()
            .filter(|(_, share)| **share > own)
            .max_by_key(|(_, share)| **share)?;
        let held = self
            .answers
            .iter()
            .filter(|(key, _)| (&key.account, &key.namespace) == (&holder.0, &holder.1));
        held.max_by_key(|(_, answer)| answer.size)
            .map(|(key, _)| key.clone())
    }

    /// Returns whether the answer is one, and the pairs that must be rendered again.
    pub fn answer(&mut self, key: &LookupKey, reply: Result<Found, ApiError>) -> (bool, Vec<Pair>) {
        let Some(old_size) = self.answers.get(key).map(|answer| answer.size) else {
            return (true, Vec::new());
        };
        let no_room = || {
            let limit = MAX_HELD_BYTES >> 20;
            Err(LookupError::Failed(format!(
                "all lookups together hold more than {limit} MiB, and those in this namespace hold the most"
            )))
        };
        let mut value = reply.map_err(|error| lookup_error(&error));
        let mut users = Vec::new();
        let growth = size_of_answer(&value).saturating_sub(old_size);
        while self.held_bytes + growth > MAX_HELD_BYTES {
            let Some(largest) = self.to_evict(key, growth) else {
                value = no_room();
                break;
            };
            users.extend(self.set(&largest, no_room()));
            self.evicted.push(largest);
        }
        let is_answered = value.is_ok();
        users.extend(self.set(key, value));
        (is_answered, users)
    }
}

fn size_of_answer(value: &Result<Found, LookupError>) -> usize {
    value.iter().flatten().map(Document::len).sum()
}

fn lookup_error(error: &ApiError) -> LookupError {
    let message = format!("{}: {error}", error.problem().reason);
    if error.is_forbidden() {
        LookupError::Forbidden(message)
    } else if error.is_transient() {
        LookupError::Unavailable(error.to_string())
    } else {
        LookupError::Failed(message)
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

    fn holder(&self) -> Holder {
        (self.account.clone(), self.namespace.clone())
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
    hide_marks(&mut object);
    Document::new(&object)
        .secret_if(is_secret)
        .with_marks(marks)
}

pub fn list_of(api_version: &str, kind: &str, items: &[Document]) -> Document {
    // Each render that reads the list looks through them for its own.
    const MOST_WITH_MARKS: usize = 64;
    let items = Vec::from_iter(items.iter().filter(|item| !is_own_secret(kind, item)));
    let marked = items.iter().filter(|_| items.len() <= MOST_WITH_MARKS);

    Document::list(api_version, kind, items.iter().map(|item| item.json()))
        .with_marks(marked.flat_map(|item| item.marks()).cloned().collect())
        .secret_if(items.iter().any(|item| item.is_secret()))
}

/// A tenant's text can choose among the items of a list, so none is the signing key or the stored state.
fn is_own_secret(kind: &str, item: &Document) -> bool {
    kind == "Secret" && item.json().contains("nsconfig") && {
        let metadata = &item.to_value()["metadata"];
        let is_on = |shelf: Shelf| metadata["labels"].get(shelf.label()).is_some();
        metadata["name"] == KEY_SECRET || is_on(Shelf::Keys) || is_on(Shelf::States)
    }
}

#[cfg(test)]
mod tests {
    use nsconfig_api::ConfigKind;

    use super::*;

    #[test]
    fn a_list_of_secrets_has_neither_the_key_nor_the_state() {
        let secrets = [
            serde_json::json!({"metadata": {"name": KEY_SECRET}}),
            Shelf::Keys.address("copy").holding("data", Value::Null),
            Shelf::States.address("state").holding("data", Value::Null),
            serde_json::json!({"metadata": {"name": "nsconfig-pull"}}),
        ];
        let list = list_of("v1", "Secret", &secrets.clone().map(as_looked_up));
        assert_eq!(list.to_value()["items"], Value::from(&secrets[3..]));
    }

    #[test]
    fn whoever_holds_the_most_makes_room() {
        let mut lookups = Lookups::default();
        let mebibyte = Document::from_json(" ".repeat(1 << 20));
        let mut fetch = |namespace: &str, number: usize| {
            let key = LookupKey {
                account: None,
                resource: Resource::new("v1", "configmaps", true),
                kind: "ConfigMap".into(),
                namespace: Some(namespace.into()),
                name: Some(number.to_string().into()),
            };
            let pair = Pair::new(ConfigId::new(ConfigKind::Namespace, "a"), namespace.into());
            assert_eq!(lookups.ask(&pair, key.clone()), Err(LookupError::Pending));
            let (is_answered, users) = lookups.answer(&key, Ok(Some(mebibyte.clone())));
            (is_answered, users.len())
        };
        assert!((0..64).all(|number| fetch("shop", number) == (true, 1)));
        assert_eq!(fetch("shop", 64), (false, 1));
        assert_eq!(fetch("bank", 0), (true, 2));
        assert_eq!(lookups.held_bytes, MAX_HELD_BYTES);
        assert_eq!(lookups.take_evicted()[0].namespace.as_deref(), Some("shop"));
    }
}
