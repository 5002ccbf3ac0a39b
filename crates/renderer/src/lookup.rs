//! How templates read other objects.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::fmt;

use nsconfig_gotemplate::{Found, Host, HostError, Text, YamlError};
use serde_json::Value;

use crate::context::{Context, Input};
use crate::diagnostic::{Cause, Diagnostic};
use crate::document::Document;
use crate::limits::MAX_LOOKUPS;
use crate::names::{is_api_version, is_kind, is_path_segment};
use crate::scopes::Scopes;
use nsconfig_api::Subject;

/// A template that has had this many answers is taken to look things up in a loop.
const LOOKUPS_OF_A_LOOP: usize = 8;

/// The arguments of `lookup`. Each is safe as a part of a URL path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Query {
    pub api_version: String,
    pub kind: String,
    /// Empty for all namespaces. To be ignored for a cluster-scoped kind.
    pub namespace: String,
    /// Empty for a list.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LookupError {
    /// The answer is being fetched, and the caller will render again.
    Pending,
    /// Refused for lack of a right.
    Forbidden(String),
    /// The server is busy or away.
    Unavailable(String),
    Failed(String),
}

pub trait Lookup {
    /// `None` where the object is absent. A list is one value with `items`.
    fn lookup(&self, query: &Query) -> Result<Option<Document>, LookupError>;

    /// The operator's own namespace, which no computed lookup may reach.
    fn reserved_namespace(&self) -> Option<&str> {
        None
    }
}

/// For `readyWhen`, which nothing would evaluate again when a looked-up object changes.
pub(crate) struct NoLookups;

impl Lookup for NoLookups {
    fn lookup(&self, _: &Query) -> Result<Option<Document>, LookupError> {
        Err(LookupError::Failed(
            "this field sees only its own object".to_owned(),
        ))
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)?;
        if !self.name.is_empty() {
            write!(f, " {:?}", self.name)?;
        }
        if !self.namespace.is_empty() {
            write!(f, " in {:?}", self.namespace)?;
        }
        Ok(())
    }
}

/// A lookup on the subject's behalf, outside any template. `field` is what asks for it.
pub fn look_up(
    source: &dyn Lookup,
    subject: &Subject,
    field: &str,
    query: &Query,
) -> Result<Option<Document>, Diagnostic> {
    let lookups = Lookups::new(source, &Context::new(Input::Subject(subject)));
    let found = lookups.get(query).unwrap_or_default();
    lookups.settle(field, Ok(found))
}

/// The lookups of one run of one template. A failure is kept here, out of the template's reach.
pub(crate) struct Lookups<'a> {
    source: &'a dyn Lookup,
    subject: Option<&'a Subject>,
    scopes: Option<&'a dyn Scopes>,
    /// A subject is, or is in, the reserved namespace.
    has_reserved_home: bool,
    is_bundle: bool,
    limit: usize,
    count: Cell<usize>,
    asked_for_secret: Cell<bool>,
    holds_secret: Cell<bool>,
    reached_the_subject: Cell<bool>,
    reached_elsewhere: Cell<bool>,
    trusts_elsewhere: Cell<bool>,
    failure: OnceCell<(Cause, String)>,
    answers: RefCell<Answers>,
    /// The last query of each kind that was answered.
    latest: RefCell<HashMap<String, Query>>,
    guesses: Cell<usize>,
    /// The latest query that found nothing, and whether a Secret may have steered it.
    absent: RefCell<Option<(Query, bool)>>,
}

pub(crate) type Answers = HashMap<Query, Option<Document>>;

impl<'a> Lookups<'a> {
    pub(crate) fn new(source: &'a dyn Lookup, context: &Context<'a>) -> Self {
        let is_secret = context.subjects().iter().any(|subject| subject.is_secret());
        Self {
            source,
            subject: match context.input {
                Input::Subject(subject) => Some(subject),
                _ => None,
            },
            scopes: None,
            has_reserved_home: source.reserved_namespace().is_some_and(|reserved| {
                context
                    .subjects()
                    .iter()
                    .any(|subject| subject.home() == Some(reserved))
            }),
            is_bundle: false,
            limit: MAX_LOOKUPS + 10 * context.subjects().len().saturating_sub(1),
            count: Cell::new(0),
            asked_for_secret: Cell::new(is_secret),
            holds_secret: Cell::new(is_secret),
            reached_the_subject: Cell::new(false),
            reached_elsewhere: Cell::new(false),
            trusts_elsewhere: Cell::new(false),
            failure: OnceCell::new(),
            answers: RefCell::default(),
            latest: RefCell::default(),
            guesses: Cell::new(0),
            absent: RefCell::default(),
        }
    }

    /// Lets it tell which lookups are within a tenant's reach.
    pub(crate) fn knowing(self, scopes: &'a dyn Scopes, is_bundle: bool) -> Self {
        Self {
            scopes: Some(scopes),
            is_bundle,
            ..self
        }
    }

    /// As the subject, or by a lookup.
    pub(crate) fn read_a_secret(&self) -> bool {
        self.asked_for_secret.get()
    }

    /// All that has been answered, where the subject or an answer holds a Secret's values.
    pub(crate) fn answers_if_secret(&self) -> Option<Answers> {
        self.holds_secret
            .get()
            .then(|| self.answers.borrow().clone())
    }

    /// Says which lookup found nothing. Arguments that may come from a Secret must pass `is_public`.
    pub(crate) fn last_absent(&self, is_public: impl Fn(&str) -> bool) -> Option<String> {
        let (query, may_be_steered) = self.absent.borrow().clone()?;
        let arguments = [
            &query.api_version,
            &query.kind,
            &query.namespace,
            &query.name,
        ];
        Some(
            match !may_be_steered || arguments.iter().all(|it| is_public(it)) {
                true => format!("the lookup of {query} found nothing"),
                false => "a lookup found nothing".to_owned(),
            },
        )
    }

    pub(crate) fn reached_the_subject(&self) -> bool {
        self.reached_the_subject.get()
    }

    pub(crate) fn reached_elsewhere(&self) -> bool {
        self.reached_elsewhere.get()
    }

    /// From here on, what lies beyond the subject's reach comes without marks.
    pub(crate) fn trusting_elsewhere(&self) -> &Self {
        self.trusts_elsewhere.set(true);
        self
    }

    /// Whether the answer is or may hold a subject, or something in a subject's namespace.
    fn is_within_reach(&self, query: &Query) -> bool {
        let (Some(subject), Some(scopes)) = (self.subject, self.scopes) else {
            return true;
        };
        let is_namespaced = scopes.is_namespaced(&query.api_version, &query.kind) != Some(false);
        let is_of_subjects = subject.kind_name() == query.kind;
        if is_namespaced && !query.namespace.is_empty() {
            return subject.home() == Some(&query.namespace);
        }
        match query.name.as_str() {
            // A bundle has no tenants for its subjects.
            "" => !self.is_bundle && (is_namespaced || is_of_subjects),
            name => {
                (is_of_subjects && name == &*subject.name)
                    || (query.kind == "Namespace" && subject.home() == Some(name))
            }
        }
    }

    /// Whether untrusted text leads the lookup to the reserved namespace, or to an object there.
    fn is_steered_to_reserved(&self, query: &Query, computed: [bool; 4]) -> bool {
        let [api_version, kind, namespace, name] = computed;
        let Some(reserved) = self.source.reserved_namespace() else {
            return false;
        };
        let is_cluster_scoped = self.scopes.is_some_and(|scopes| {
            scopes.is_namespaced(&query.api_version, &query.kind) == Some(false)
        });
        let spans = query.namespace.is_empty() && query.name.is_empty();
        if is_cluster_scoped || !(spans || query.namespace == reserved) {
            return false;
        }
        match self.has_reserved_home {
            true if self.subject.is_some() => false,
            // Among all subjects, the text of any other could choose the object.
            true => api_version || kind || name,
            false => api_version || kind || namespace || name,
        }
    }

    /// For a second run of the same template.
    pub(crate) fn recounted(&self) -> &Self {
        self.count.set(0);
        self
    }

    fn get(&self, query: &Query) -> Result<Option<Document>, String> {
        let is_secret = query.kind.eq_ignore_ascii_case("Secret");
        self.asked_for_secret.update(|before| before || is_secret);
        self.count.update(|count| count + 1);
        let (cause, problem) = match self.refusal(query) {
            Some(problem) => (Cause::Other, problem),
            None => match self.source.lookup(query) {
                Ok(found) => {
                    let is_secret = is_secret || found.as_ref().is_some_and(Document::is_secret);
                    self.asked_for_secret.update(|before| before || is_secret);
                    self.holds_secret
                        .update(|before| before || is_secret && found.is_some());
                    if found.is_none() {
                        self.absent
                            .replace(Some((query.clone(), self.holds_secret.get())));
                    }
                    self.answers
                        .borrow_mut()
                        .insert(query.clone(), found.clone());
                    self.latest
                        .borrow_mut()
                        .insert(query.kind.clone(), query.clone());
                    return Ok(found);
                }
                Err(LookupError::Pending) => {
                    (Cause::LookupPending, "is not answered yet".to_owned())
                }
                Err(LookupError::Forbidden(why)) => (Cause::LookupForbidden, self.failed(&why)),
                Err(LookupError::Unavailable(why)) => (Cause::LookupUnavailable, self.failed(&why)),
                Err(LookupError::Failed(why)) => (Cause::LookupFailed, self.failed(&why)),
            },
        };
        let message = if self.holds_secret.get() {
            format!("a lookup {problem}")
        } else {
            format!("the lookup of {query} {problem}")
        };
        let (first_cause, message) = self.failure.get_or_init(|| (cause, message));
        let is_waiting = [cause, *first_cause] == [Cause::LookupPending; 2];
        let guess = is_waiting.then(|| self.guess(query)).flatten();
        guess.ok_or_else(|| message.clone())
    }

    /// What a loop is given in place of an answer that is still to come: the last one of that kind.
    /// The run counts for nothing, but goes on to ask for as many again as it has had. So 1,000
    /// lookups take a dozen runs, and not 1,000.
    fn guess(&self, query: &Query) -> Option<Option<Document>> {
        let answers = self.answers.borrow();
        let has_allowance =
            answers.len() >= LOOKUPS_OF_A_LOOP && self.guesses.get() < answers.len();
        let latest = self.latest.borrow();
        let alike = latest.get(&query.kind).filter(|_| has_allowance)?;
        self.guesses.update(|count| count + 1);
        answers.get(alike).cloned()
    }

    /// The server's message repeats the arguments, which may come from a Secret.
    fn failed(&self, why: &str) -> String {
        match self.holds_secret.get() {
            true => "failed".to_owned(),
            false => format!("failed: {why}"),
        }
    }

    fn refusal(&self, query: &Query) -> Option<String> {
        let is_optional_name = |name: &str| name.is_empty() || is_path_segment(name);
        if self.count.get() > self.limit {
            Some(format!("is past the limit of {} lookups", self.limit))
        } else if !is_api_version(&query.api_version) || !is_kind(&query.kind) {
            Some("needs an apiVersion and a kind, such as \"v1\" \"ConfigMap\"".to_owned())
        } else if !is_optional_name(&query.namespace) || !is_optional_name(&query.name) {
            Some("has a namespace or name that no object can have".to_owned())
        } else {
            None
        }
    }

    /// The template's result, unless a lookup failed.
    pub(crate) fn settle<T>(
        &self,
        field: &str,
        result: Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let Some((cause, message)) = self.failure.get() else {
            return result;
        };
        let diagnostic = result.err().unwrap_or_else(|| Diagnostic::new(field, ""));
        Err(diagnostic.reworded(message.clone()).with_cause(*cause))
    }
}

impl Lookups<'_> {
    /// `computed` tells which of the arguments hold untrusted text.
    pub(crate) fn for_template(
        &self,
        arguments: [&Text; 4],
        computed: [bool; 4],
    ) -> Result<Option<Found>, HostError> {
        let [api_version, kind, namespace, name] = arguments.map(Text::to_string);
        let query = Query {
            api_version,
            kind,
            namespace,
            name,
        };
        if self.is_steered_to_reserved(&query, computed) {
            // A loop over all namespaces comes by the operator's own, and finds nothing there.
            if computed == [false, false, true, false] && !query.namespace.is_empty() {
                let empty = || Document::list(&query.api_version, &query.kind, Vec::new());
                let value = query.name.is_empty().then(|| empty().template_value(false));
                return Ok(value.map(|value| Found {
                    value,
                    is_marked: false,
                }));
            }
            let message = "a computed lookup may not reach the operator's own namespace; only a literal one does";
            let (_, message) = self
                .failure
                .get_or_init(|| (Cause::Other, message.to_owned()));
            return Err(message.clone().into());
        }
        let Some(document) = self.get(&query)? else {
            return Ok(None);
        };
        let is_within_reach = self.is_within_reach(&query);
        let reached = if is_within_reach {
            &self.reached_the_subject
        } else {
            &self.reached_elsewhere
        };
        reached.set(true);
        let is_steered = arguments.iter().any(|argument| argument.is_marked());
        let is_marked = is_within_reach || is_steered || !self.trusts_elsewhere.get();
        Ok(Some(Found {
            value: document.template_value(is_marked),
            is_marked,
        }))
    }
}

impl Host for Lookups<'_> {
    fn lookup(&self, arguments: [&Text; 4]) -> Result<Option<Found>, HostError> {
        self.for_template(arguments, arguments.map(|argument| argument.is_marked()))
    }

    fn parse_yaml(&self, text: &str) -> Result<Value, YamlError> {
        parse_yaml(text)
    }
}

pub(crate) fn parse_yaml(text: &str) -> Result<Value, YamlError> {
    nsconfig_yaml::parse_first(text).map_err(|error| {
        if error.is_limit {
            YamlError::Abort(error.into())
        } else {
            YamlError::Syntax(error.to_string())
        }
    })
}
