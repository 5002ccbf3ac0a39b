//! What a render reads from the cluster.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};

use nsconfig_object::{
    Kind, Mark, ObjectKey, Observed, Pair, Problem, Seal, SelfLookup, SubjectIdentity, Tenant,
};
use nsconfig_renderer::{Document, Lookup, LookupError, Query, Rendered, Rendering, Scopes};
use serde_json::Value;

use crate::settings::Settings;

/// What rendering needs from the cluster. Whoever gives an answer that may change must have the
/// pair rendered again when it does.
pub trait Environment: Scopes {
    /// The pair is about to be rendered, and no longer depends on earlier answers.
    fn forget(&self, pair: &Pair);

    fn lookup(&self, pair: &Pair, query: &Query) -> Result<Option<Document>, LookupError>;

    /// Why a kind has no known scope, or none while that is being found out.
    fn why_unserved(&self, pair: &Pair, api_version: &str, kind: &str) -> Option<Problem>;
}

/// For the render of an earlier spec, which has no lookups of its own.
pub struct LentLookups<'a> {
    environment: &'a dyn Environment,
    /// With none, they are refused.
    lender: Option<&'a Pair>,
}

impl<'a> LentLookups<'a> {
    pub fn new(environment: &'a dyn Environment, lender: Option<&'a Pair>) -> Self {
        Self {
            environment,
            lender,
        }
    }
}

impl Scopes for LentLookups<'_> {
    fn is_namespaced(&self, api_version: &str, kind: &str) -> Option<bool> {
        self.environment.is_namespaced(api_version, kind)
    }
}

impl Environment for LentLookups<'_> {
    fn forget(&self, _: &Pair) {}

    fn lookup(&self, _: &Pair, query: &Query) -> Result<Option<Document>, LookupError> {
        let refusal = || LookupError::Forbidden("the revision has another account".into());
        self.environment
            .lookup(self.lender.ok_or_else(refusal)?, query)
    }

    fn why_unserved(&self, pair: &Pair, api_version: &str, kind: &str) -> Option<Problem> {
        self.environment
            .why_unserved(self.lender.unwrap_or(pair), api_version, kind)
    }
}

/// How a render may have gone without something that it looks up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    /// It read a list, from which something may have gone.
    ListItem,
    /// It asked for an object that is not there.
    Object,
}

/// One pair's lookups.
pub struct LookupFor<'a> {
    environment: &'a dyn Environment,
    pair: &'a Pair,
    settings: &'a Settings,
    /// Of the pair's subject, where there is one to render for.
    identity: Option<&'a SubjectIdentity>,
    lack: Cell<Option<Lack>>,
    /// A list has no name.
    answers: RefCell<BTreeMap<ObjectKey, Option<Document>>>,
    /// These are answered as if they were absent.
    hidden: &'a [ObjectKey],
}

impl<'a> LookupFor<'a> {
    pub(super) fn lack(&self) -> Option<Lack> {
        self.lack.get()
    }

    /// The objects that were asked for by name, and are not there.
    pub(super) fn absent(&self) -> Vec<ObjectKey> {
        let answers = self.answers.borrow();
        let absent = answers.iter().filter(|(_, found)| found.is_none());
        absent.map(|(key, _)| key.clone()).collect()
    }

    pub fn new(environment: &'a dyn Environment, pair: &'a Pair, settings: &'a Settings) -> Self {
        Self {
            environment,
            pair,
            settings,
            identity: None,
            lack: Cell::new(None),
            answers: RefCell::default(),
            hidden: &[],
        }
    }

    /// Adds the objects that would be rendered but for their own existence, and names them.
    /// To delete one would only have it made again.
    pub fn render(&self, render: impl Fn(&LookupFor) -> Rendering) -> (Rendering, Vec<ObjectKey>) {
        let mut rendering = render(self);
        let mut own = self.own_objects();
        own.retain(|(key, _)| {
            rendering
                .objects
                .iter()
                .all(|it| ObjectKey::of(&it.object) != *key)
        });
        let has_default = own.iter().any(|(_, is_default)| *is_default);
        let mut dropped = Vec::from_iter(own.into_iter().map(|(key, _)| key));
        if !dropped.is_empty() {
            let Rendering {
                mut objects,
                mut errors,
                mut unplaced,
                ..
            } = render(&LookupFor {
                hidden: &dropped,
                identity: self.identity,
                ..LookupFor::new(self.environment, self.pair, self.settings)
            });
            // One condition may stand around several objects, of which it tests only one.
            let key_of = |it: &Rendered| ObjectKey::of(&it.object);
            let returning = objects.iter().filter(|it| dropped.contains(&key_of(it)));
            let sources = Vec::from_iter(returning.map(|it| it.source));
            let rendered = HashSet::<ObjectKey>::from_iter(rendering.objects.iter().map(key_of));
            objects.retain(|it| sources.contains(&it.source) && !rendered.contains(&key_of(it)));
            unplaced.retain(|it| {
                sources.contains(&it.source)
                    && rendering.unplaced.iter().all(|own| own.object != it.object)
            });
            rendering.unplaced.extend(unplaced);
            dropped = objects.iter().map(key_of).collect();
            // A failure leaves open whether a default is still wanted.
            errors.retain(|(source, diagnostic)| {
                let is_news = rendering.errors.iter().all(|(known, _)| known != source);
                diagnostic.is_pending() || (has_default && is_news)
            });
            rendering.objects.extend(objects);
            rendering.errors.extend(errors);
        }
        (rendering, dropped)
    }

    /// Those of the objects found that have the pair's own mark, or one of a config that it may be the successor of.
    /// Each with whether it is known to be a default.
    fn own_objects(&self) -> Vec<(ObjectKey, bool)> {
        let mut own = Vec::new();
        for (asked, found) in self.answers.borrow().iter() {
            let Some(found) = found.as_ref().filter(|it| !it.marks().is_empty()) else {
                continue;
            };
            let keys = match asked.name.is_empty() {
                true => Vec::from_iter(found.items().into_iter().map(|item| key_of(asked, item))),
                false => vec![asked.clone()],
            };
            let marks = found.marks().iter();
            let marks = marks
                .filter_map(|(name, text)| Some((name, serde_json::from_str::<Mark>(text).ok()?)));
            let defaults = Vec::from_iter(marks.filter(|(_, mark)| {
                mark.details().is_default && mark.pair.subject == self.pair.subject
            }));
            own.extend(keys.into_iter().filter_map(|key| {
                let is_on_it =
                    |name: &String, pair: &Pair| *name == Seal::new(&key, pair).annotation;
                let is_default = defaults
                    .iter()
                    .any(|(name, mark)| is_on_it(name, &mark.pair));
                let is_own = found
                    .marks()
                    .iter()
                    .any(|(name, _)| is_on_it(name, self.pair));
                (is_own || is_default).then_some((key, is_default))
            }));
        }
        own
    }

    fn hide(&self, query: &Query, asked: &ObjectKey, found: Document) -> Option<Document> {
        if !asked.name.is_empty() || self.hidden.iter().all(|key| key.kind != asked.kind) {
            return Some(found).filter(|_| !self.hidden.contains(asked));
        }
        let mut items = found.items();
        items.retain(|item| !self.hidden.contains(&key_of(asked, item)));
        Some(Document::list(&query.api_version, &query.kind, items).secret_if(found.is_secret()))
    }

    pub(super) fn for_subject(self, identity: &'a SubjectIdentity) -> Self {
        Self {
            identity: Some(identity),
            ..self
        }
    }

    /// A template that passes such data on would give it to the wrong subject.
    fn is_predecessors_data(&self, found: &Document) -> bool {
        let Some(identity) = self.identity.filter(|_| !found.marks().is_empty()) else {
            return false;
        };
        let may_be_personal = |(_, text): &(String, String)| Mark::may_name_tenant(text);
        if !found.marks().iter().any(may_be_personal) {
            return false;
        }
        let object = with_marks(found);
        let key = ObjectKey::of(&object);
        let observed = Observed::read(&key, &object, &self.settings.keyring, None, |_| false);
        let tenant = Tenant {
            pair: self.pair,
            identity,
        };
        !key.kind.is_namespace() && tenant.meets_predecessors_data(&observed)
    }

    /// What the lookups showed of this very object. A list that lacks it says nothing of it.
    pub(super) fn of_itself(&self, key: &ObjectKey) -> Option<SelfLookup> {
        let answers = self.answers.borrow();
        let answer = |namespace: &str, name: &str| {
            answers.get(&ObjectKey::new(key.kind.clone(), namespace, name))
        };
        if answers.is_empty() {
            return None;
        }
        if let Some(found) = answer(&key.namespace, &key.name) {
            return Some(SelfLookup::of(
                found.as_ref().map(Document::to_value).as_ref(),
            ));
        }
        let list = answer(&key.namespace, "")
            .or_else(|| answer("", ""))?
            .as_ref()?;
        Some(SelfLookup::of(Some(&list.item(&key.namespace, &key.name)?)))
    }
}

/// The object, with the marks that templates do not see.
pub(super) fn with_marks(found: &Document) -> Value {
    let mut object = found.to_value();
    for (name, text) in found.marks() {
        object["metadata"]["annotations"][name] = text.as_str().into();
    }
    object
}

impl Lookup for LookupFor<'_> {
    fn reserved_namespace(&self) -> Option<&str> {
        self.settings.own_namespace.as_deref()
    }

    fn lookup(&self, query: &Query) -> Result<Option<Document>, LookupError> {
        let mut answer = self.environment.lookup(self.pair, query);
        if answer
            .iter()
            .flatten()
            .any(|found| self.is_predecessors_data(found))
        {
            return Err(LookupError::Failed(format!(
                "it holds the data of an earlier {}; delete it, or run `nsconfig adopt`",
                self.pair.subject
            )));
        }
        let lack = match &answer {
            Ok(None) => Some(Lack::Object),
            _ => query.name.is_empty().then_some(Lack::ListItem),
        };
        self.lack.set(self.lack.get().max(lack));
        if let Ok(found) = &mut answer {
            let is_namespaced = self
                .environment
                .is_namespaced(&query.api_version, &query.kind);
            let namespace = if is_namespaced == Some(false) {
                ""
            } else {
                &query.namespace
            };
            let key = ObjectKey::new(
                Kind::of(&query.api_version, &query.kind),
                namespace,
                &query.name,
            );
            *found = found.take().and_then(|it| self.hide(query, &key, it));
            self.answers.borrow_mut().insert(key, found.clone());
        }
        answer
    }
}

fn key_of(list: &ObjectKey, item: &str) -> ObjectKey {
    let item: serde_json::Value = serde_json::from_str(item).unwrap_or_default();
    let text = |field: &str| item["metadata"][field].as_str().unwrap_or_default();
    ObjectKey::new(list.kind.clone(), text("namespace"), text("name"))
}
