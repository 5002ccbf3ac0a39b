//! The objects that configs select from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use nsconfig_api::{ConfigKind, Identity, Subject};
use nsconfig_object::{
    ConfigId, Digest, Keyring, Kind, Mark, Metadata, Name, ObjectKey, Pair, Problem,
    RETAINED_LABEL, Reason, SubjectIdentity, Time, believed_marks, hide_marks, holds_secret,
    mark_annotations,
};
use serde_json::{Value, json};

use super::conditions;
use super::descent::lineage_in;
use super::label_index::LabelIndex;
use crate::config::{Config, SubjectType};
use crate::settings::Scope;

/// Whether all objects of a kind are known.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Listing {
    #[default]
    Pending,
    Failed(Problem),
    Complete,
}

/// How much of a subject is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Whole,
    /// Only its metadata and conditions, as the rest is nested too deep to be read.
    Unreadable,
    /// Only what selectors read, as those ruled it out when it was seen.
    Abridged,
}

pub struct KnownSubject {
    pub subject: Subject,
    /// The configs that it descends from. They are remembered even if its marks are stripped.
    pub lineage: BTreeSet<ConfigId>,
    pub extent: Extent,
    content: Option<Digest>,
    created: Option<i64>,
    observed_at: Time,
    /// All of its conditions as JSON, where some are ours and so hidden from `subject`.
    conditions: Option<Box<str>>,
}

impl KnownSubject {
    pub fn observed_at(&self) -> Time {
        self.observed_at
    }

    /// The object with our conditions in it.
    pub fn object(&self) -> Value {
        let mut object = self.subject.object();
        if let Some(conditions) = &self.conditions {
            object["status"]["conditions"] = serde_json::from_str(conditions).unwrap_or_default();
        }
        object
    }
}

/// How a subject differs from what was known under its name.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum SubjectChange {
    None,
    /// Only its status has been updated.
    Status,
    Content,
    /// It is new, or has begun to terminate.
    Life,
    /// It has the name of an earlier one.
    Replacement,
}

#[derive(Default)]
struct List {
    known: BTreeMap<Name, Box<KnownSubject>>,
    by_label: LabelIndex,
    listing: Listing,
    /// Where the kind was not served for a while, the subjects that have been deleted since it is
    /// again. Others that are missing went with their CRD.
    deleted_since_outage: Option<BTreeSet<Name>>,
}

#[derive(Default)]
pub struct Subjects {
    lists: BTreeMap<SubjectType, List>,
    /// By user, then by the identity's own name.
    identities: BTreeMap<(Name, Name), (Identity, Time)>,
    identity_users: BTreeMap<Name, Name>,
    identity_listing: Listing,
}

impl Subjects {
    pub fn get(&self, of: &SubjectType, name: &str) -> Option<&KnownSubject> {
        Some(self.lists.get(of)?.known.get(name)?)
    }

    pub fn all(&self, of: &SubjectType) -> impl Iterator<Item = (&Name, &Subject)> + use<'_> {
        let known = self.lists.get(of).into_iter().flat_map(|list| &list.known);
        known.map(|(name, known)| (name, &known.subject))
    }

    pub fn has_kind(&self, kind: &Kind) -> bool {
        self.lists.keys().any(|of| of.kind == kind.name())
    }

    pub fn identity(&self, of: &SubjectType, name: &str) -> SubjectIdentity {
        let known = self.get(of, name);
        SubjectIdentity {
            kind: (of.config_kind == ConfigKind::Resource).then(|| of.kind()),
            uid: known.map_or_else(Name::default, |known| Name::new(&known.subject.uid)),
            content: known.and_then(|known| known.content),
            created: known.and_then(|known| known.created),
        }
    }

    pub fn namespace(&self, name: &str) -> Option<&Subject> {
        let known = self.get(SubjectType::namespaces(), name);
        known.map(|known| &known.subject)
    }

    pub fn is_namespace_in_scope(&self, name: &str, scope: &Scope) -> bool {
        scope.is_everything() || scope.contains(name, self.namespace(name))
    }

    pub fn is_in_scope(&self, pair: &Pair, scope: &Scope) -> bool {
        pair.namespace()
            .is_none_or(|name| self.is_namespace_in_scope(name, scope))
    }

    /// The subjects of ResourceConfigs that are in this namespace.
    pub fn within(&self, namespace: &str) -> Vec<(SubjectType, Name)> {
        // `0` follows `/`.
        let names = Name::from(format!("{namespace}/"))..Name::from(format!("{namespace}0"));
        let lists = self
            .lists
            .iter()
            .filter(|(of, _)| of.config_kind == ConfigKind::Resource);
        let subjects = lists.flat_map(|(of, list)| {
            list.known
                .range(names.clone())
                .map(|(name, _)| (of.clone(), name.clone()))
        });
        subjects.collect()
    }

    /// The subjects whose names come after this one, or all of them.
    pub(super) fn after(
        &self,
        of: &SubjectType,
        name: Option<&Name>,
    ) -> impl Iterator<Item = (&Name, &Subject)> + use<'_> {
        let start = name.map_or(Bound::Unbounded, Bound::Excluded);
        let rest = self
            .lists
            .get(of)
            .map(|list| list.known.range::<Name, _>((start, Bound::Unbounded)));
        rest.into_iter()
            .flatten()
            .map(|(name, known)| (name, &known.subject))
    }

    /// The same, but only those with the label that the config requires. None unless that is [indexed](Self::index_for).
    pub(super) fn labelled_after<'a>(
        &'a self,
        config: &'a Config,
        name: Option<&Name>,
    ) -> Option<impl Iterator<Item = (&'a Name, &'a Subject)> + use<'a>> {
        let list = self.lists.get(&config.subjects)?;
        let names = list
            .by_label
            .after(config.matcher.required_label()?, name)?;
        Some(names.map(|name| (name, &list.known[name].subject)))
    }

    pub(crate) fn index_for(&mut self, config: &Config) {
        if let Some((list, (key, _))) = self
            .lists
            .get_mut(&config.subjects)
            .zip(config.matcher.required_label())
        {
            list.by_label
                .add_key(key, list.known.iter().map(|(name, it)| (name, &it.subject)));
        }
    }

    pub fn listing_of(&self, of: &SubjectType) -> &Listing {
        self.lists
            .get(of)
            .map_or(&Listing::Pending, |list| &list.listing)
    }

    /// Of all that the config selects from.
    pub fn listing(&self, config: &Config) -> &Listing {
        match self.listing_of(&config.subjects) {
            Listing::Complete if config.needs_identities() => &self.identity_listing,
            listing => listing,
        }
    }

    /// Whether the subject is missing because its kind was removed, so that a restore may bring it back.
    pub fn went_with_its_kind(&self, of: &SubjectType, name: &str) -> bool {
        self.lists.get(of).is_some_and(|list| {
            let deleted = list.deleted_since_outage.as_ref();
            list.known
                .get(name)
                .is_none_or(|known| known.subject.terminating)
                && deleted.is_some_and(|deleted| !deleted.contains(name))
        })
    }

    /// Whether the config made the subject, or the namespace that it is in, through some chain of configs.
    pub fn descends_from(&self, known: &KnownSubject, config: &ConfigId) -> bool {
        let namespace = known.subject.namespace.as_deref();
        let namespace = namespace.and_then(|name| self.get(SubjectType::namespaces(), name));
        [known]
            .into_iter()
            .chain(namespace)
            .any(|known| known.lineage.contains(config))
    }

    pub fn identities_of(&self, user: &Subject) -> Vec<Identity> {
        self.identities
            .range((Name::new(&user.name), Name::default())..)
            .take_while(|((name, _), _)| *name == *user.name)
            .map(|(_, (identity, _))| identity)
            .filter(|identity| user.kind == ConfigKind::User && identity.belongs_to(user))
            .cloned()
            .collect()
    }

    pub(crate) fn put(
        &mut self,
        of: &SubjectType,
        name: &Name,
        mut object: Value,
        extent: impl FnOnce(&Subject) -> Extent,
        keyring: &Keyring,
        now: Time,
    ) -> SubjectChange {
        let marks = marks_on(of, &object, keyring);
        let mut lineage = lineage_in(of.config_kind, &marks);
        let holds_secret = holds_secret(&object);
        hide_marks(&mut object);
        // A tenant may have added or removed the label.
        if marks.iter().any(Mark::is_owners) {
            let labels = object["metadata"]
                .get_mut("labels")
                .and_then(Value::as_object_mut);
            labels.map(|labels| labels.remove(RETAINED_LABEL));
        } else if marks.iter().any(Mark::is_retained) {
            object["metadata"]["labels"][RETAINED_LABEL] = "true".into();
        }
        let conditions = conditions::hide_own(&mut object);
        let mut subject = Subject::new(of.config_kind, &object);
        subject.holds_secret = holds_secret;
        let extent = match extent(&subject) {
            // Our condition must still be taken off it.
            Extent::Abridged if conditions.is_some() => Extent::Whole,
            extent => extent,
        };
        if extent == Extent::Abridged {
            subject = subject.abridged();
        }
        let created = object["metadata"]["creationTimestamp"].as_str();
        let created = created
            .and_then(|text| text.parse().ok())
            .map(jiff::Timestamp::as_second);
        let content = (extent != Extent::Unreadable && !of.kind().is_namespace())
            .then(|| keyring.digest(&as_authored(object)));
        let List {
            known, by_label, ..
        } = self.lists.entry(of.clone()).or_default();
        by_label.replace(name, known.get(name).map(|it| &it.subject), Some(&subject));
        let change = match known.get(name) {
            None => SubjectChange::Life,
            Some(old) if old.subject.uid != subject.uid => SubjectChange::Replacement,
            Some(old) => {
                if marks.iter().all(|mark| mark.is_enforced()) {
                    lineage.extend(old.lineage.iter().cloned());
                }
                let is_own_write = old.conditions != conditions
                    && conditions::are_alike([old.subject.object(), subject.object()]);
                if old.subject.terminating != subject.terminating {
                    SubjectChange::Life
                } else if old.lineage != lineage || old.extent != extent {
                    SubjectChange::Content
                } else if old.subject == subject || is_own_write {
                    SubjectChange::None
                } else if old.subject.differs_only_in_status(&subject) {
                    SubjectChange::Status
                } else {
                    SubjectChange::Content
                }
            }
        };
        known.insert(
            name.clone(),
            Box::new(KnownSubject {
                subject,
                lineage,
                extent,
                content,
                created,
                observed_at: now,
                conditions,
            }),
        );
        change
    }

    pub(crate) fn remove(&mut self, of: &SubjectType, name: &Name) {
        if let Some(list) = self.lists.get_mut(of) {
            let old = list.known.remove(name);
            list.by_label
                .replace(name, old.as_ref().map(|it| &it.subject), None);
            if let (Some(deleted), Listing::Complete) =
                (&mut list.deleted_since_outage, &list.listing)
            {
                deleted.insert(name.clone());
            }
        }
    }

    /// They are no longer watched.
    pub(crate) fn forget(&mut self, of: &SubjectType) {
        self.lists.remove(of);
    }

    pub(crate) fn missed_by_list(&self, of: &SubjectType, began: Time) -> Vec<Name> {
        let known = self.lists.get(of).into_iter().flat_map(|list| &list.known);
        let missed = known.filter(|(_, known)| known.observed_at < began);
        missed.map(|(name, _)| name.clone()).collect()
    }

    /// Returns whether that is a change.
    pub(crate) fn set_listing(&mut self, of: &SubjectType, listing: Listing) -> bool {
        if matches!(&listing, Listing::Failed(problem) if problem.reason == Reason::KindNotServed) {
            self.note_outage(of);
        }
        let list = self.lists.entry(of.clone()).or_default();
        std::mem::replace(&mut list.listing, listing) != list.listing
    }

    pub(crate) fn note_outage(&mut self, of: &SubjectType) {
        self.lists
            .entry(of.clone())
            .or_default()
            .deleted_since_outage = Some(BTreeSet::new());
    }

    /// Returns its user.
    pub(crate) fn put_identity(&mut self, name: &Name, object: &Value, now: Time) -> Name {
        let identity = Identity::from_json(object);
        let user = Name::new(&identity.user_name);
        self.identities
            .insert((user.clone(), name.clone()), (identity, now));
        self.identity_users.insert(name.clone(), user.clone());
        user
    }

    /// Returns its user.
    pub(crate) fn remove_identity(&mut self, name: &Name) -> Option<Name> {
        let user = self.identity_users.remove(name)?;
        self.identities.remove(&(user.clone(), name.clone()));
        Some(user)
    }

    pub(crate) fn identities_missed_by_list(&self, began: Time) -> Vec<Name> {
        let missed = self
            .identities
            .iter()
            .filter(|(_, (_, time))| *time < began);
        missed.map(|((_, name), _)| name.clone()).collect()
    }

    /// Returns whether that is a change.
    pub(crate) fn set_identity_listing(&mut self, listing: Listing) -> bool {
        std::mem::replace(&mut self.identity_listing, listing) != self.identity_listing
    }
}

/// What a forced sync puts back: all but the status, and of the metadata the labels and annotations.
fn as_authored(mut object: Value) -> Value {
    let fields = object.as_object_mut();
    let metadata = fields.and_then(|fields| {
        fields.retain(|name, _| !["apiVersion", "status"].contains(&name.as_str()));
        fields.remove("metadata")
    });
    let metadata = metadata.unwrap_or_default();
    let [mut labels, mut annotations] =
        ["labels", "annotations"].map(|map| metadata[map].as_object().cloned().unwrap_or_default());
    labels.remove(RETAINED_LABEL);
    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    json!([object, labels, annotations])
}

fn marks_on(of: &SubjectType, object: &Value, keyring: &Keyring) -> Vec<Mark> {
    if mark_annotations(object).next().is_none() {
        return Vec::new();
    }
    let metadata = &Metadata::of(object);
    let key = ObjectKey::new(
        Kind::of(&of.api_version, &of.kind),
        &metadata.namespace,
        &metadata.name,
    );
    let marks = believed_marks(keyring, &key, metadata).into_iter();
    marks.map(|believed| believed.mark).collect()
}
