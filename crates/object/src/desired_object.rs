//! One pair's render of one object, in the form in which it is compared and applied.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::num::NonZeroU16;

use nsconfig_api::{
    AdoptionPolicy, DeletionPolicy, Enforcement, FieldPath, Generate, Spec, Template,
};
use nsconfig_renderer::{Origin, Origins, Rendered, Source};
use serde_json::Value;

use crate::digest::Digest;
use crate::fields::{
    FieldChange, Steps, concede, content, dispute, excluded, map_at, merge, normalise,
};
use crate::marks::Keyring;
use crate::names::{ConfigId, Kind, ObjectKey, Pair};
use crate::policy::{SubjectIdentity, Tenant, recreates};

/// The server treats the first as atomic, and other controllers add to both.
const LISTS_MERGED_BY_NAME: [&str; 2] = ["imagePullSecrets", "secrets"];

/// What a template says about its right to an existing object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Entitlement {
    pub adoption: Option<AdoptionPolicy>,
    /// The Namespace is the config's literal `targetNamespace`.
    pub literal_target: bool,
    /// The Namespace's name is written out in the template, so no subject chose it.
    pub literal_name: bool,
}

impl Entitlement {
    pub fn is_stated(self) -> bool {
        matches!(
            self.adoption,
            Some(AdoptionPolicy::Merge | AdoptionPolicy::Adopt)
        )
    }
}

/// What a render saw when it looked up the very object that it renders.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SelfLookup {
    Absent,
    Present {
        resource_version: String,
        content: Digest,
    },
}

impl SelfLookup {
    pub fn of(object: Option<&Value>) -> Self {
        object.map_or(Self::Absent, |object| Self::Present {
            resource_version: object["metadata"]["resourceVersion"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
            content: Digest::of(&(&object["metadata"]["uid"], content(object.clone()))),
        })
    }

    /// Either half is enough: a status changes only the version, and another `apiVersion` only the content.
    pub(crate) fn is_current(&self, live: Option<&Value>) -> bool {
        match (self, Self::of(live)) {
            (
                Self::Present {
                    resource_version,
                    content,
                },
                Self::Present {
                    resource_version: live_version,
                    content: live_content,
                },
            ) => {
                *content == live_content
                    || (*resource_version == live_version && !live_version.is_empty())
            }
            (looked_up, live) => *looked_up == live,
        }
    }
}

/// The objects of one kind from one template.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TemplateId(ConfigId, Option<usize>, Kind);

#[derive(Clone, Debug)]
pub struct DesiredObject {
    pub key: ObjectKey,
    pub pair: Pair,
    pub api_version: String,
    /// The enforced fields, without apiVersion, kind, name and namespace.
    pub body: Value,
    /// It would confirm a guess at a Secret, so it is stored only in its keyed form.
    pub digest: Digest,
    /// Its values must reach no log, event, status or diff.
    pub secret: bool,
    pub deletion_policy: Option<DeletionPolicy>,
    pub exact: bool,
    /// None for the namespace that `targetNamespace` creates.
    template: Option<usize>,
    /// In bytes of JSON.
    pub size: usize,
    /// The body with the fields that are set only at creation, where it has any.
    pub initial: Option<Value>,
    /// Beside the status, which always is.
    pub(crate) excluded: Vec<FieldPath>,
    /// It follows the template until someone else scales.
    pub(crate) replicas: Option<Value>,
    pub(crate) cleared: Vec<Steps>,
    pub(crate) named: BTreeMap<String, Vec<Value>>,
    pub(crate) generate: BTreeMap<String, Generate>,
    /// Keys that an earlier template generated.
    pub(crate) kept: BTreeSet<String>,
    /// It would be rendered if it were absent.
    pub is_default: bool,
    pub(crate) recreate: bool,
    pub(crate) priority: i64,
    pub entitlement: Entitlement,
    pub(crate) origin: Origins,
    pub self_lookup: Option<SelfLookup>,
    /// A selected subject that has gone must not be made again; a bundle's namespace must.
    /// It is the pair's subject itself.
    pub is_subject: bool,
    pub may_create: bool,
    pub subject: SubjectIdentity,
    pub lineage: BTreeSet<ConfigId>,
    /// The whole object as it will be once its subject's exceptions have run out, where that differs. `null` where it will go.
    pub after_exceptions: Option<Box<str>>,
    /// This and the rest are filled in once all of an object's claims are known.
    pub shared: bool,
    pub owner_uid: Option<String>,
    /// Its account has written nothing of the object, and the server may yet refuse it.
    pub is_untried: bool,
    /// Of the config, which this is a render of.
    pub revision: Option<NonZeroU16>,
    /// It is in the subject's own namespace, or in one that was made for the subject.
    pub is_at_home: bool,
    pub(crate) keyed_digest: Digest,
    /// The UID of an object that is to be made again, although it holds this render.
    pub(crate) replaces: Option<Digest>,
}

impl DesiredObject {
    /// `excluded` has each template's `excludedPaths`, and `is_subject` tells the pair's own subject.
    pub fn new(
        spec: &Spec,
        excluded: &[Vec<FieldPath>],
        pair: &Pair,
        rendered: Rendered,
        is_subject: impl Fn(&ObjectKey) -> bool,
    ) -> Self {
        let Rendered {
            source,
            object: mut body,
            secret,
            origin,
            ..
        } = rendered;
        let key = ObjectKey::of(&body);
        let api_version = body["apiVersion"].as_str().unwrap_or_default().to_owned();
        let target = spec.target_namespace.as_ref();
        let target = Template {
            deletion_policy: target.and_then(|target| target.deletion_policy),
            ..Template::default()
        };
        let (template, stated) = match source {
            Source::Template(index) => (&spec.templates[index], &excluded[index][..]),
            Source::TargetNamespace => (&target, &[][..]),
        };
        let generate = if key.kind.is_secret() {
            template.generate.clone()
        } else {
            BTreeMap::new()
        };
        let is_namespace = key.kind.is_namespace();
        let is_subject = is_subject(&key);
        let mut desired = Self {
            pair: pair.clone(),
            api_version,
            digest: Digest::default(),
            secret: secret || key.kind.is_secret(),
            deletion_policy: template
                .deletion_policy
                .or((!generate.is_empty()).then_some(DeletionPolicy::Retain)),
            exact: match template.enforcement {
                Some(chosen) => chosen == Enforcement::Exact,
                None => key.kind.is_guard() || key.kind.is_rbac(),
            },
            template: match source {
                Source::Template(index) => Some(index),
                Source::TargetNamespace => None,
            },
            size: 0,
            initial: None,
            excluded: excluded_paths(&key, &body, stated, &generate),
            replicas: None,
            cleared: normalise(&key.kind, &mut body),
            body,
            named: BTreeMap::new(),
            generate,
            kept: BTreeSet::new(),
            is_default: false,
            recreate: recreates(template, &key.kind),
            priority: spec.priority.into(),
            entitlement: Entitlement {
                adoption: template.adoption_policy,
                literal_target: is_namespace && spec.literal_target() == Some(&key.name),
                literal_name: is_namespace && origin.name == Origin::Literal,
            },
            origin,
            self_lookup: None,
            is_subject,
            may_create: !is_subject || spec.bundle_namespace().is_some(),
            subject: SubjectIdentity::default(),
            lineage: BTreeSet::new(),
            after_exceptions: None,
            shared: false,
            owner_uid: None,
            is_untried: false,
            revision: None,
            replaces: None,
            is_at_home: key
                .home()
                .is_some_and(|home| pair.namespace() == Some(home)),
            keyed_digest: Digest::default(),
            key,
        };
        desired.set_aside_unenforced();
        desired.update_digest();
        desired
    }

    /// Takes out of the body all that is not simply applied.
    fn set_aside_unenforced(&mut self) {
        let (status, replicas) = (excluded::status(), excluded::replicas());
        let is_stated = |path: &FieldPath| excluded::get(&self.body, path.segments()).is_some();
        let has_excluded = self
            .excluded
            .iter()
            .chain([status, replicas])
            .any(is_stated);
        let is_account = self.key.kind.is_service_account();
        let has_list = is_account
            && LISTS_MERGED_BY_NAME
                .iter()
                .any(|list| self.body.get(list).is_some());
        if !has_list && !has_excluded {
            return;
        }
        self.initial = Some(self.body.clone());
        for path in self.excluded.iter().chain([status]) {
            excluded::remove(&mut self.body, path.segments());
        }
        self.replicas = excluded::get(&self.body, replicas.segments()).cloned();
        excluded::remove(&mut self.body, replicas.segments());
        for list in LISTS_MERGED_BY_NAME.into_iter().filter(|_| is_account) {
            // Anything malformed stays in the body, for the server to refuse.
            if let Some(Value::Array(entries)) = self.body.get(list)
                && entries.iter().all(|entry| entry["name"].is_string())
            {
                let path = FieldPath::of_keys(&[list]);
                self.named.insert(list.to_owned(), entries.clone());
                excluded::remove(&mut self.body, path.segments());
                self.excluded.push(path);
            }
        }
    }

    pub(crate) fn update_digest(&mut self) {
        let content = (
            &self.api_version,
            &self.body,
            &self.named,
            &self.replicas,
            &self.cleared,
        );
        let text = serde_json::to_vec(&content).unwrap_or_default();
        self.digest = Digest::of_bytes(&text);
        self.size = text.len();
    }

    /// Folds in a second render of the same object by the same pair. Fails with the field in dispute.
    pub fn absorb(&mut self, other: Self) -> Result<(), String> {
        if self.is_bare_target() {
            *self = Self {
                deletion_policy: other.deletion_policy.or(self.deletion_policy),
                ..other
            };
            return Ok(());
        }
        if let Some(path) = dispute(&self.body, &other.body) {
            return Err(path);
        }
        if self.initial.is_some() || other.initial.is_some() {
            let initial = self.initial.get_or_insert_with(|| self.body.clone());
            merge(initial, other.initial.unwrap_or_else(|| other.body.clone()));
        }
        merge(&mut self.body, other.body);
        for (list, entries) in other.named {
            self.named.entry(list).or_default().extend(entries);
        }
        if other.deletion_policy == Some(DeletionPolicy::Retain) {
            self.deletion_policy = other.deletion_policy;
        }
        self.excluded.extend(other.excluded);
        self.cleared.extend(other.cleared);
        self.generate.extend(other.generate);
        self.replicas = self.replicas.take().or(other.replicas);
        self.secret |= other.secret;
        // A template that names the object literally lends nothing to one that computes the name.
        self.origin.name = self.origin.name.max(other.origin.name);
        self.origin.namespace = self.origin.namespace.max(other.origin.namespace);
        if !other.entitlement.is_stated()
            && other.origin.name.max(other.origin.namespace) == Origin::Subject
        {
            self.entitlement.adoption = self
                .entitlement
                .adoption
                .filter(|policy| *policy == AdoptionPolicy::Refuse);
        }
        self.update_digest();
        Ok(())
    }

    /// Takes the values that a config with a higher priority has written, wherever both set a field.
    pub(crate) fn concede_to(
        &mut self,
        values: &Value,
        replicas: Option<&Value>,
        are_secret: bool,
    ) {
        let replicas = replicas.filter(|_| self.replicas.is_some());
        if dispute(&self.body, values).is_none() && replicas.is_none() {
            return;
        }
        for body in self.initial.iter_mut().chain([&mut self.body]) {
            concede(body, values);
        }
        self.replicas = replicas.cloned().or(self.replicas.take());
        self.secret |= are_secret;
        self.update_digest();
    }

    /// The paths of the fields in which a render with a higher priority has its way.
    pub fn overridden_by(&self, other: &Self) -> Vec<String> {
        let whole = |it: &Self| it.initial.clone().unwrap_or_else(|| it.body.clone());
        let mut conceded = whole(self);
        if other.priority > self.priority {
            concede(&mut conceded, &whole(other));
        }
        let changes = FieldChange::between(&whole(self), &conceded).into_iter();
        changes.map(|change| change.path).collect()
    }

    pub(crate) fn keep_generated(&mut self, names: BTreeSet<String>) {
        let path = |name: &String| FieldPath::of_keys(&["data", name]);
        // Their paths come last.
        self.excluded
            .truncate(self.excluded.len() - self.kept.len());
        self.excluded.extend(names.iter().map(path));
        for placeholder in names.iter().map(path) {
            excluded::remove(&mut self.body, placeholder.segments());
        }
        self.kept = names;
    }

    /// All of it is set at creation, and then left to others.
    pub fn leave_to_others(&mut self) {
        let whole = self.initial.get_or_insert_with(|| self.body.clone());
        let names = whole
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys());
        self.excluded
            .extend(names.map(|name| FieldPath::of_keys(&[name])));
        self.body = serde_json::json!({});
        (self.replicas, self.exact) = (None, false);
        self.is_default = true;
        self.named.clear();
        self.cleared.clear();
        self.update_digest();
    }

    /// For an object that was made once, by this pair or by one that it follows: only its mark is written.
    pub fn only_mark(&mut self) {
        self.leave_to_others();
        self.forbid_creation();
    }

    /// Nor is it then deleted to be made again.
    pub fn forbid_creation(&mut self) {
        (self.may_create, self.recreate) = (false, false);
    }

    /// Takes the object over whatever the template says, as `nsconfig adopt` does.
    pub fn adopt(&mut self) {
        self.entitlement.adoption = Some(AdoptionPolicy::Adopt);
    }

    /// As a template would give it.
    pub fn whole(&self) -> Value {
        let mut object = self.initial.as_ref().unwrap_or(&self.body).clone();
        object["apiVersion"] = self.api_version.as_str().into();
        object["kind"] = self.key.kind.name().into();
        object["metadata"]["name"] = self.key.name.as_str().into();
        if !self.key.namespace.is_empty() {
            object["metadata"]["namespace"] = self.key.namespace.as_str().into();
        }
        object
    }

    /// As its mark holds it.
    pub fn digest_under(&self, keyring: &Keyring) -> Digest {
        let key = &self.key;
        keyring.digest(&(&key.kind, &key.namespace, &key.name, self.digest))
    }

    /// Whether it only asks that a target namespace exists.
    pub(crate) fn is_bare_target(&self) -> bool {
        self.template.is_none()
    }

    /// Has the object with this UID deleted and made again, as someone has asked.
    pub fn replace(&mut self, uid: Digest) {
        (self.recreate, self.replaces) = (true, Some(uid));
    }

    pub fn template_id(&self) -> TemplateId {
        TemplateId(
            self.pair.config.clone(),
            self.template,
            self.key.kind.clone(),
        )
    }

    pub fn tenant(&self) -> Tenant<'_> {
        Tenant {
            pair: &self.pair,
            identity: &self.subject,
        }
    }

    /// Whether the subject is a Namespace, and the object is in it or in its companion.
    pub(crate) fn is_within_subject(&self) -> bool {
        self.is_at_home && self.tenant().is_namespace()
    }

    pub(crate) fn makes_companion(&self) -> bool {
        self.pair.has_companions() && !self.entitlement.literal_target && !self.is_subject
    }

    /// All that the planner reads of it. Renders that agree in this can share one mark.
    pub fn terms(&self) -> impl Hash + PartialEq {
        let is_personal =
            self.is_subject || (self.key.kind.is_namespace() && self.makes_companion());
        let subject = is_personal.then_some(&self.pair.subject);
        let content = (self.digest, self.secret, &self.excluded, &self.self_lookup);
        let policies = (
            self.deletion_policy,
            self.exact,
            self.recreate,
            self.priority,
        );
        let rights = (
            self.entitlement,
            self.origin,
            self.is_at_home,
            self.is_bare_target(),
            self.may_create,
        );
        (
            content,
            policies,
            rights,
            &self.lineage,
            subject,
            &self.subject.kind,
        )
    }

    /// The labels and annotations that the template declares, where `excludedPaths` covers all of `.metadata`.
    pub fn unenforced_metadata(&self) -> Option<&Value> {
        let declared = self.initial.as_ref()?.get("metadata");
        declared.filter(|_| self.body.get("metadata").is_none())
    }

    /// `body` as a whole object.
    pub fn with_identity(&self, mut body: Value) -> Value {
        let metadata = map_at(&mut body, "metadata");
        metadata["name"] = self.key.name.as_str().into();
        if !self.key.namespace.is_empty() {
            metadata["namespace"] = self.key.namespace.as_str().into();
        }
        body["apiVersion"] = self.api_version.as_str().into();
        body["kind"] = self.key.kind.name().into();
        body
    }
}

fn excluded_paths(
    key: &ObjectKey,
    rendered: &Value,
    stated: &[FieldPath],
    generate: &BTreeMap<String, Generate>,
) -> Vec<FieldPath> {
    let stated = stated
        .iter()
        .filter(|path| *path != excluded::status())
        .cloned();
    let mut paths: Vec<FieldPath> = if key.kind.is_secret() {
        stated
            .flat_map(|path| excluded::as_stored_in_secret(path, rendered))
            .collect()
    } else {
        stated.collect()
    };
    paths.extend(
        generate
            .keys()
            .map(|name| FieldPath::of_keys(&["data", name])),
    );
    if key.kind.is_rbac()
        && rendered
            .get("aggregationRule")
            .is_some_and(Value::is_object)
    {
        paths.push(FieldPath::of_keys(&["rules"]));
    }
    paths
}
