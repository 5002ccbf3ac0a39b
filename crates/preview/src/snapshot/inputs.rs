//! What renders rest on: subjects, kinds and lookups, from the cluster and from what is laid over it.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use nsconfig_api::ConfigKind;
use nsconfig_core::Priority;
use nsconfig_core::config::{Config, SubjectType};
use nsconfig_core::desired::Listing;
use nsconfig_core::observed::Sighting;
use nsconfig_core::router::Router;
use nsconfig_core::sources::Clearance;
use nsconfig_core::watches::{failed_listing, subject_selection};
use nsconfig_object::{
    Kind, Name, ObjectKey, Pair, Problem, Reason, Time, as_applied_over, content,
};
use nsconfig_operator::{fetch_all, review_access};
use nsconfig_protocol::{Detail, Resource, Selection};
use nsconfig_renderer::{Document, Scopes};
use serde_json::Value;

use super::Snapshot;
use crate::Error;
use crate::as_stored::{as_admitted, as_stored, count_generation};
use crate::read::{Batch, each, list};

/// A server gives every namespace this label.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// Longer than an aggregate waits for more changes.
const QUIET_TIME: Duration = Duration::from_secs(1);

/// Subjects.
impl Snapshot<'_> {
    pub async fn list_inputs_of(&mut self, config: &Config) -> Result<(), Error> {
        let of = &config.subjects;
        if !self.subject_types.contains(of) {
            let ask = |snapshot: &mut Self| {
                subject_selection(&config.id, of, snapshot.overlay.sources.discovery.get_mut())
            };
            if self.overlay.has_cluster() && ask(self) == Err(Listing::Pending) {
                self.discover().await;
            }
            let selection = ask(self);
            self.list_subjects(of, selection).await?;
        }
        if config.needs_identities() && !std::mem::replace(&mut self.has_identities, true) {
            let selection = Selection::all(Resource::identities(), Detail::Whole);
            let listing = match list(self.cluster.clone(), selection).await {
                Err(error) if error.is_unserved() => {
                    failed_listing(&error, "Identity", &of.api_version)
                }
                reply => {
                    for item in reply.map_err(Error::reading("identities"))? {
                        let object = item.value().map_err(Error::reading("an Identity"))?;
                        self.router.observe_identity(&item.name, &object);
                    }
                    Listing::Complete
                }
            };
            self.router.set_identity_listing(listing);
        }
        Ok(())
    }

    /// Without a selection, `Err` says why there is none.
    pub(super) async fn list_subjects(
        &mut self,
        of: &SubjectType,
        selection: Result<Selection, Listing>,
    ) -> Result<(), Error> {
        if !self.subject_types.insert(of.clone()) {
            return Ok(());
        }
        self.progress
            .begin(&format!("reading {} objects", of.kind), None);
        let cluster = self.cluster.acting_as(of.account(self.installation));
        let listed = match selection {
            Ok(selection) => match list(cluster, selection).await {
                Err(error) if error.is_unserved() => {
                    Err(failed_listing(&error, &of.kind, &of.api_version))
                }
                Err(error) if error.is_forbidden() => {
                    let listing = failed_listing(&error, &of.kind, &of.api_version);
                    self.refused_subjects.insert(of.clone(), error);
                    self.router.set_listing(of, listing);
                    return Ok(());
                }
                reply => Ok(reply.map_err(Error::reading(format!("{} objects", of.kind)))?),
            },
            Err(listing) => Err(listing),
        };
        for item in listed.iter().flatten() {
            self.router
                .observe_listed_subject(of, item, Time::default());
        }
        let is_known = |_: &Listing| !self.overlay.stands_in_for(&of.api_version, &of.kind);
        let listing = listed.err().filter(is_known).unwrap_or(Listing::Complete);
        self.router.set_listing(of, listing);
        Ok(())
    }

    /// Lays the files' objects over the cluster as a GitOps tool would apply them. Returns the pairs that this bears on.
    /// One that is in `base` too, and that the caller may not read, is left to the cluster.
    pub async fn lay_over(&mut self, objects: Vec<Value>, base: &HashSet<&Value>) -> Vec<Pair> {
        let mut by_type = BTreeMap::<(String, String), Vec<(Value, bool)>>::new();
        for object in objects {
            let is_in_base = base.contains(&object);
            let text = |name: &str| object[name].as_str().unwrap_or_default().to_owned();
            by_type
                .entry((text("apiVersion"), text("kind")))
                .or_default()
                .push((object, is_in_base));
        }
        let mut stirred = Vec::new();
        for ((api_version, kind), mut objects) in by_type {
            let served = self
                .cluster
                .discover(&api_version)
                .await
                .unwrap_or_default()
                .remove(&kind);
            let is_namespaced = served.as_ref().map(|resource| resource.namespaced);
            let is_namespaced = is_namespaced.or(self.overlay.is_namespaced(&api_version, &kind));
            objects.retain(|(object, _)| object["metadata"]["name"].is_string());
            objects
                .iter_mut()
                .for_each(|(object, _)| settle_namespace(object, is_namespaced));
            // Of two statements of one object, an apply leaves the later.
            let mut seen = HashSet::new();
            objects.reverse();
            objects.retain(|(object, _)| seen.insert(ObjectKey::of(object)));
            objects.reverse();
            let mut stored = Batch::default();
            if let Some(resource) = served.clone() {
                self.read_schema(&resource, &kind).await;
                let kind = Kind::of(&api_version, &kind);
                stored =
                    Batch::read(self.cluster.clone(), resource, kind, seen, self.may_span()).await;
            }
            let is_exact = |key: &ObjectKey| key.kind.is_guard() || key.kind.is_rbac();
            let mut files = Vec::new();
            for (mut object, is_in_base) in objects {
                let key = ObjectKey::of(&object);
                // With no cluster, `check` reports such a field.
                if self.overlay.has_cluster() {
                    self.overlay.schemas.prune(&mut object);
                }
                let live = stored.take(&key);
                let before = live.as_ref().ok().cloned().flatten();
                let object = match live {
                    Ok(Some(live)) => as_applied_over(live, object),
                    Ok(None) if self.overlay.has_cluster() => as_created(&key, object),
                    // Only a field's manager tells it from a default, which `Exact` leaves.
                    Ok(None) if is_exact(&key) && object["metadata"]["managedFields"].is_null() => {
                        as_created(&key, object)
                    }
                    Err(_) if is_in_base => continue,
                    // One who may not read it can still be shown what the file says.
                    _ => object,
                };
                let mut object = as_stored(&key, object, &self.overlay.schemas);
                count_generation(before.as_ref(), &mut object);
                let is_changed = before.clone().map(content) != Some(content(object.clone()));
                if is_changed {
                    self.overwritten.insert(key.clone());
                }
                let is_tried = is_changed && !self.overlay.stands_in_for(&api_version, &kind);
                let resource = served.clone().filter(|_| is_tried);
                files.push(as_admitted(
                    self.cluster.clone(),
                    resource,
                    before.is_some(),
                    object,
                ));
            }
            for (object, refusal) in each(files, || {}).await {
                self.gaps.extend(refusal);
                stirred.extend(self.put(&ObjectKey::of(&object), Some(&object)).1);
            }
        }
        stirred
    }

    /// Has the operator look at the objects of its own that files change or delete. Returns their pairs.
    pub async fn notice_overwritten(&mut self) -> Result<Vec<Pair>, Error> {
        let mut kinds = self.recorded_kinds(|_| true);
        kinds.retain(|kind| self.overwritten.iter().any(|key| key.kind == *kind));
        self.list_kinds(&kinds).await?;
        let mut pairs = Vec::new();
        for key in &self.overwritten {
            let marks = self.router.view().observed.marks(key);
            pairs.extend(marks.map(|mark| mark.pair.clone()));
            self.router.observe(key, Sighting::Lost { version: 0 });
        }
        Ok(pairs)
    }

    /// Subjects of these kinds go with their CRD, which deletes nothing that they were given.
    pub fn stop_serving(&mut self, kinds: &HashSet<Kind>) {
        for of in self
            .subject_types
            .iter()
            .filter(|of| kinds.contains(&of.kind()))
        {
            let why = format!("the CRD of {} is no longer in the files", of.kind);
            self.router.set_listing(
                of,
                Listing::Failed(Problem::new(Reason::KindNotServed, why)),
            );
        }
    }

    /// Gives stored subjects the defaults that a CRD in the files adds. Returns the pairs that this bears on.
    pub fn fill_new_defaults(&mut self) -> Vec<Pair> {
        let subjects = self.router.view().subjects;
        let types = self.subject_types.iter();
        let all = types.filter(|of| self.overlay.stands_in_for(&of.api_version, &of.kind));
        let all = all.flat_map(|of| {
            subjects
                .all(of)
                .map(|(name, it)| (of.key_of(name), it.object()))
        });
        let fill = |(key, stored): (ObjectKey, Value)| {
            let mut filled = stored.clone();
            self.overlay.schemas.fill_defaults(&mut filled);
            (filled != stored).then_some((key, filled))
        };
        let changed = Vec::from_iter(all.filter_map(fill));
        changed
            .iter()
            .flat_map(|(key, object)| self.put(key, Some(object)).1)
            .collect()
    }

    /// Takes those of these objects for deleted that are not laid over the cluster. Returns the pairs that this bears on.
    pub async fn take_away(&mut self, objects: Vec<Value>) -> Vec<Pair> {
        let (mut stirred, mut served) = (Vec::new(), BTreeMap::new());
        for mut object in objects {
            let text = |name: &str| object[name].as_str().unwrap_or_default().to_owned();
            let (api_version, kind) = (text("apiVersion"), text("kind"));
            if !served.contains_key(&api_version) {
                let kinds = self
                    .cluster
                    .discover(&api_version)
                    .await
                    .unwrap_or_default();
                served.insert(api_version.clone(), kinds);
            }
            let Some(resource) = served[&api_version].get(&kind) else {
                continue;
            };
            settle_namespace(&mut object, Some(resource.namespaced));
            let key = ObjectKey::of(&object);
            if self.overlay.get(&key).is_none() {
                let contents = match () {
                    _ if key.kind.is_namespace() => Some("all that is in it"),
                    _ if key.kind.is_crd() => Some("all objects of its kind"),
                    _ => None,
                };
                self.notes.extend(contents.map(|it| format!("{key} is no longer in the files; deleting it also deletes {it}, generated and retained data too")));
                stirred.extend(self.put(&key, None).1);
                self.overwritten.insert(key);
            }
        }
        stirred
    }

    /// Reads the CRD of a custom kind for its defaults, unless the files hold it.
    pub async fn read_schema(&mut self, resource: &Resource, kind: &str) {
        let group = Kind::of(&resource.api_version, kind).group().to_owned();
        // A config's defaults are in code.
        let is_config = ConfigKind::ALL
            .iter()
            .any(|known| (known.group(), known.name()) == (&*group, kind));
        if is_config || !self.overlay.schemas.lacks(&resource.api_version, kind) {
            return;
        }
        let name = format!("{}.{group}", resource.plural);
        match self
            .cluster
            .get_if_present(&Resource::crds().path("", &name))
            .await
        {
            // An aggregated API has none.
            Ok(crd) => self.overlay.schemas.learn(&crd.unwrap_or_default()),
            Err(error) => self.notes.push(format!(
                "new {kind} objects lack their defaults, so give their CRD with -f: {error}"
            )),
        }
    }

    /// Whether the object is in the files or was written by a turn, or a render may have read it.
    pub fn is_input(&self, key: &ObjectKey) -> bool {
        self.overlay.get(key).is_some()
            || self.overlay.is_looked_up(key)
            || self.subject_types.iter().any(|of| of.kind() == key.kind)
    }

    /// Shows an object to whatever selects it, looks it up, or is of the kind that it defines.
    /// Returns it as it is kept, and the pairs that it bears on.
    pub fn put(
        &mut self,
        key: &ObjectKey,
        object: Option<&Value>,
    ) -> (Option<Document>, Vec<Pair>) {
        let document = object.map(Document::new);
        let mut stirred = self.overlay.put(key, document.clone());
        self.router.reconsider_all(stirred.clone());
        if key.kind.is_crd() && object.is_some_and(|crd| self.overlay.learn(crd)) {
            self.router.sweep_all(Priority::Rollout);
        }
        for of in self.subject_types.iter().filter(|of| of.covers(key)) {
            let subject = of.name_of(&key.namespace, &key.name);
            let known =
                |router: &Router| Some(router.view().subjects.get(of, &subject)?.subject.clone());
            let before = known(&self.router);
            match object {
                Some(object) => {
                    self.router
                        .observe_subject(of, &subject, object.clone(), Time::default())
                }
                None => self.router.observe_subject_deletion(of, &subject, 0),
            }
            let (after, view) = (known(&self.router), self.router.view());
            let is_concerned = |config: &Config| {
                let concerns =
                    |it: &Option<_>| view.desired.concerns(config, &subject, it.as_ref());
                config.subjects == *of && (concerns(&before) || concerns(&after))
            };
            if before != after {
                for config in view.configs.active().filter(|it| is_concerned(it)) {
                    stirred.push(Pair::new(config.id.clone(), subject.clone()));
                    stirred.push(Pair::aggregate(&config.id));
                }
            }
        }
        if key.kind.is_namespace() && object.is_none() {
            let subjects = self.router.view().subjects;
            let within = self
                .subject_types
                .iter()
                .flat_map(|of| subjects.all(of).map(|(name, _)| of.key_of(name)));
            for inside in Vec::from_iter(within.filter(|it| it.namespace == key.name)) {
                stirred.extend(self.put(&inside, None).1);
            }
        }
        if let Some(identity) =
            object.filter(|_| key.kind == Kind::new("user.openshift.io", "Identity"))
        {
            self.router.observe_identity(&key.name, identity);
            let subject = Name::new(identity["user"]["name"].as_str().unwrap_or_default());
            let configs = self
                .router
                .view()
                .configs
                .active()
                .filter(|config| config.needs_identities());
            stirred.extend(configs.map(|config| Pair::new(config.id.clone(), subject.clone())));
        }
        (document, stirred)
    }
}

/// Rendering.
impl Snapshot<'_> {
    /// Matches and renders all that is queued, with the answers that this needs.
    pub async fn evaluate(&mut self) {
        if self.router.has_evaluations() {
            self.progress.begin("rendering", None);
        }
        loop {
            let mut count = 0;
            // Early on, nearly every render would only wait for discovery.
            while count < 64 && self.router.evaluate_next(&self.overlay).is_some() {
                self.router.advance(self.clock.now());
                count += 1;
            }
            self.progress.advance(count);
            self.discover().await;
            if !self.router.has_evaluations() {
                self.look_up().await;
                self.review_access().await;
            }
            if !self.router.has_evaluations() {
                self.router.advance(self.router.view().now + QUIET_TIME);
                self.router.end_waits();
            }
            if !self.router.has_evaluations() {
                return;
            }
        }
    }

    async fn discover(&mut self) {
        let now = self.clock.now();
        let discovery = self.overlay.sources.discovery.get_mut();
        for api_version in discovery.take_due(now) {
            let reply = self.cluster.discover(&api_version).await;
            let news = discovery.learn(&api_version, reply, now);
            self.router
                .reconsider_all(news.waiting.into_iter().collect());
        }
    }

    /// Finds out what the configs' accounts may do, and returns whether anything was asked.
    pub async fn review_access(&mut self) -> bool {
        let mut has_asked = false;
        loop {
            let requests = self
                .router
                .take_access_requests(self.overlay.sources.discovery.get_mut());
            if requests.is_empty() {
                return has_asked;
            }
            has_asked = true;
            let (cluster, has_cluster) = (&self.cluster, self.overlay.has_cluster());
            let ask = |request| async move {
                match has_cluster {
                    true => review_access(cluster, request).await,
                    false => Ok(Clearance::Granted),
                }
            };
            let replies = each(requests.iter().map(ask), || ()).await;
            for (request, reply) in requests.iter().zip(replies) {
                let account = &request.review.account;
                let note = format!(
                    "{account} is taken to have the rights that it needs, as they cannot be reviewed"
                );
                if reply.is_err() && self.unreviewed.insert(account.clone()) {
                    self.notes.push(note);
                }
                self.router
                    .handle_clearance(&request.review, reply.unwrap_or(Clearance::Granted));
            }
        }
    }

    async fn look_up(&mut self) {
        let may_span = self.may_span();
        let lookups = self.overlay.sources.lookups.get_mut();
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for key in lookups.take_new() {
            let batch = match key.name {
                Some(_) if may_span => (true, key.about(None, None)),
                _ => (false, (*key).clone()),
            };
            batches.entry(batch).or_default().push(key);
        }
        let fetches = batches
            .into_values()
            .map(|keys| fetch_all(&self.cluster, keys));
        for (key, reply) in each(fetches, || ()).await.into_iter().flatten() {
            let (_, users) = lookups.answer(&key, reply);
            self.router.reconsider_all(users);
        }
    }
}

/// As with `kubectl apply`, a namespaced object that names no namespace is in `default`.
fn settle_namespace(object: &mut Value, is_namespaced: Option<bool>) {
    let Some(metadata) = object["metadata"].as_object_mut() else {
        return;
    };
    match is_namespaced {
        Some(false) => _ = metadata.remove("namespace"),
        Some(true)
            if metadata
                .get("namespace")
                .is_none_or(|name| name.is_null() || name == "") =>
        {
            metadata.insert("namespace".into(), "default".into());
        }
        _ => {}
    }
}

fn as_created(key: &ObjectKey, given: Value) -> Value {
    let metadata = serde_json::json!({"name": key.name});
    let mut blank = serde_json::json!({"apiVersion": given["apiVersion"], "kind": given["kind"], "metadata": metadata});
    if !key.namespace.is_empty() {
        blank["metadata"]["namespace"] = key.namespace.as_str().into();
    }
    as_applied_over(blank, given)
}

pub fn with_name_label(key: &ObjectKey, mut object: Value) -> Value {
    let labels = &object["metadata"]["labels"];
    if key.kind.is_namespace() && (labels.is_null() || labels.is_object()) {
        object["metadata"]["labels"][NAME_LABEL] = key.name.as_str().into();
    }
    object
}
