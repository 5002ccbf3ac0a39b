//! The steps that put a desired object in place.

use nsconfig_api::{AdoptionPolicy, GROUP, VERSION, is_system_namespace};
use serde_json::{Value, json};

use super::edit::{Edit, RELEASED_MANAGER, add_mark};
use super::{Action, Goal, Live, Purpose, Step, named_lists};
use crate::fieldset::{Coverage, FieldSet};
use crate::mark::{self, Details, Tenancy};
use crate::namespace::{Access, Visitor};
use crate::observed::{mark_paths, role_by_manager};
use crate::{DesiredObject, Digest, Mark, Metadata, Observed, Problem, Reason, Role, excluded};

/// No object has this version, so an apply that names it can only create. That we made the object is then certain.
const CREATE_ONLY: &str = "1";

impl Goal {
    /// The role in which `desired` joins an existing object, or none where it has nothing to add.
    pub(super) fn role_of(
        &self,
        desired: &DesiredObject,
        observed: &Observed,
        metadata: Option<&Metadata>,
    ) -> Result<Option<Role>, Problem> {
        match self.role_unless_refused(desired, observed, metadata) {
            Ok(Some(Role::Merged))
                if desired.entitlement.adoption == Some(AdoptionPolicy::Refuse)
                    && !(self.key.is_default_service_account()
                        && observed.mark(&desired.pair).is_some()) =>
            {
                Err(Problem::new(
                    Reason::Conflict,
                    "the object exists, and the adoptionPolicy is Refuse",
                ))
            }
            role => role,
        }
    }

    fn role_unless_refused(
        &self,
        desired: &DesiredObject,
        observed: &Observed,
        metadata: Option<&Metadata>,
    ) -> Result<Option<Role>, Problem> {
        let key = &self.key;
        let adopts = desired.entitlement.adoption == Some(AdoptionPolicy::Adopt);
        let marks_were_stripped = observed.mark(&desired.pair).is_none()
            && metadata.is_some_and(|metadata| {
                role_by_manager(key, metadata, &desired.pair) == Some(Role::Owner)
            });
        if key.is_default_service_account() {
            return Ok(Some(Role::Merged));
        }
        if marks_were_stripped {
            return Ok(Some(Role::Owner));
        }
        if key.kind.is_namespace() {
            let visitor = Visitor {
                pair: &desired.pair,
                subject_uid: &desired.subject_uid,
                renders_it: true,
                entitlement: desired.entitlement,
            };
            let may_be_owned = !key.is_subject_of(&desired.pair)
                && !is_system_namespace(&key.name)
                && !self.protected;
            return match visitor.access(&key.name, Some(observed)) {
                Access::Own => Ok(Some(Role::Owner)),
                Access::Guest if adopts && may_be_owned => Ok(Some(Role::Owner)),
                Access::Guest if desired.bare_target && observed.mark(&desired.pair).is_none() => {
                    Ok(None)
                }
                Access::Guest => Ok(Some(Role::Merged)),
                Access::Conflict(problem) | Access::Forfeited(problem) => Err(problem),
            };
        }
        let is_owned =
            !key.is_subject_of(&desired.pair) && (adopts || observed.marks().any(Mark::is_makers));
        Ok(Some(if is_owned { Role::Owner } else { Role::Merged }))
    }

    /// The mark that `desired` should have. Without `live`, what a merge overwrote is taken as already recorded.
    pub(super) fn mark_for(
        &self,
        desired: &DesiredObject,
        role: Role,
        observed: Option<&Observed>,
        live: Option<&Live>,
    ) -> Mark {
        let old = observed.and_then(|observed| observed.mark(&desired.pair));
        let mut details = Details {
            added: named_lists::added(desired, observed, live.map(|live| live.object)),
            ..Details::default()
        };
        match (role, live, old) {
            (Role::Merged, _, Some(old)) if old.digest == desired.digest => {
                (details.originals, details.signature) = (
                    old.details().originals.clone(),
                    old.details().signature.clone(),
                );
            }
            (Role::Merged, live, _) => {
                self.record_originals(&mut details, &desired.pair, self.originals(desired, live))
            }
            _ => {
                details.config_uid = desired.owner_uid.clone();
                details.lineage = desired.lineage.clone();
                details.tenancy = (self.key.kind.is_namespace()
                    && !self.key.is_subject_of(&desired.pair))
                .then(|| Tenancy {
                    companion: desired.makes_companion(),
                    subject_uid: desired.subject_uid.clone(),
                    uid: observed
                        .filter(|_| desired.makes_companion())
                        .map(|observed| observed.uid),
                });
            }
        }
        let mut mark = Mark::new(
            desired.pair.clone(),
            role,
            desired.deletion_policy,
            desired.digest,
        )
        .with_details(details);
        mark.shared = desired.shared || old.is_some_and(|old| old.shared);
        mark
    }

    fn apply(
        &self,
        desired: &DesiredObject,
        body: Value,
        mark: &Mark,
        resource_version: &str,
        purpose: Purpose,
    ) -> Step {
        let mut object = desired.with_identity(body);
        add_mark(&mut object, &self.key, mark);
        object["metadata"]["resourceVersion"] = resource_version.into();
        if let Some(uid) = &mark.details().config_uid {
            let config = &desired.pair.config;
            let owner = json!({"apiVersion": format!("{GROUP}/{VERSION}"), "kind": config.kind(), "name": config.name(), "uid": uid});
            let others = object["metadata"]["ownerReferences"]
                .as_array()
                .into_iter()
                .flatten()
                .cloned();
            object["metadata"]["ownerReferences"] = others.chain([owner]).collect();
        }
        let manager = mark::manager(&self.key, &desired.pair, mark.role);
        Step {
            pair: desired.pair.clone(),
            manager,
            action: Action::Apply(object),
            purpose,
            forgets: vec![desired.pair.clone()],
        }
    }

    pub(super) fn create(&self, desired: &DesiredObject) -> Step {
        let role = if self.key.is_default_service_account() {
            Role::Merged
        } else {
            Role::Owner
        };
        let was_in_place = self
            .remembered
            .as_ref()
            .and_then(|observed| observed.mark(&desired.pair))
            .is_some_and(|mark| mark.digest == desired.digest && mark.role != Role::Retained);
        let body = desired
            .initial
            .clone()
            .unwrap_or_else(|| desired.body.clone());
        self.apply(
            desired,
            body,
            &self.mark_for(desired, role, None, None),
            CREATE_ONLY,
            if was_in_place {
                Purpose::Repair
            } else {
                Purpose::Create
            },
        )
    }

    /// A changed template's apply, for an object that is ours alone and has nothing to carry over.
    pub(super) fn update_unread(
        &self,
        desired: &DesiredObject,
        observed: &Observed,
    ) -> Option<Step> {
        let [holding] = &*observed.holdings else {
            return None;
        };
        let is_plain = holding.mark.pair == desired.pair
            && holding.mark.role == Role::Owner
            && holding.mark.digest != desired.digest
            && holding.intact
            && !(observed.overlapped
                || observed.terminating
                || observed.version == 0
                || self.key.kind.is_namespace())
            && (desired.initial.is_none()
                && desired.named.is_empty()
                && holding.mark.details().added.is_empty())
            && !desired
                .excluded
                .iter()
                .any(|path| excluded::needs_carrying(path, &holding.fields));
        is_plain.then(|| {
            self.apply(
                desired,
                desired.body.clone(),
                &self.mark_for(desired, Role::Owner, Some(observed), None),
                &observed.version.to_string(),
                Purpose::Update,
            )
        })
    }

    pub(super) fn contribute(
        &self,
        desired: &DesiredObject,
        role: Role,
        live: &Live,
        has_applied: bool,
    ) -> Option<Step> {
        let manager = mark::manager(&self.key, &desired.pair, role);
        let edit = || Edit::of(&self.key, live);
        (self.take_over(desired, role, live))
            .or_else(|| {
                self.put_back_dropped(desired, live, edit()).into_step(
                    &desired.pair,
                    RELEASED_MANAGER,
                    Purpose::Update,
                )
            })
            .or_else(|| {
                self.end_sharing(desired, role, live)?.into_step(
                    &desired.pair,
                    &manager,
                    Purpose::Bookkeeping,
                )
            })
            .or_else(|| self.enforce(desired, role, live, has_applied))
            .or_else(|| {
                let purpose = if has_applied {
                    Purpose::Update
                } else {
                    Purpose::Repair
                };
                named_lists::add_missing(desired, edit()).into_step(
                    &desired.pair,
                    RELEASED_MANAGER,
                    purpose,
                )
            })
    }

    /// Moves the marks and fields of those who are leaving to `desired`, whose apply then changes the
    /// object in place. It also renames the pair's own manager when its role changes.
    fn take_over(&self, desired: &DesiredObject, role: Role, live: &Live) -> Option<Step> {
        let is_new = live
            .observed
            .mark(&desired.pair)
            .is_none_or(|mark| mark.role == Role::Retained);
        let predecessors: Vec<&Mark> = (live.observed.marks())
            .filter(|mark| {
                is_new && mark.pair != desired.pair && mark.is_makers() == (role == Role::Owner)
            })
            .filter(|mark| mark.role == Role::Retained || self.leaver(&mark.pair).is_some())
            .collect();
        let has_changed_role = role_by_manager(&self.key, &live.metadata, &desired.pair)
            .is_some_and(|named| named != role);
        if predecessors.is_empty() && !has_changed_role {
            return None;
        }
        let manager = mark::manager(&self.key, &desired.pair, role);
        let mut edit = Edit::of(&self.key, live);
        if let Some(own) = edit.take_fields(&desired.pair) {
            edit.give_fields(own, &manager, "Apply");
        }
        let mut mark = self.mark_for(desired, role, Some(&live.observed), Some(live));
        let mut details = mark.details().clone();
        for predecessor in predecessors {
            let same_config = predecessor.pair.config == desired.pair.config;
            let is_retained = predecessor.role == Role::Retained
                || self
                    .leaver(&predecessor.pair)
                    .is_some_and(|leaver| leaver.retain);
            edit.remove_mark(&predecessor.pair);
            match edit.take_fields(&predecessor.pair) {
                // Another config may render only part of it, and the rest is data that was to stay.
                Some(fields)
                    if is_retained && role == Role::Owner && !same_config && !desired.exact =>
                {
                    edit.give_fields(fields, RELEASED_MANAGER, "Update")
                }
                Some(fields) => edit.give_fields(fields, &manager, "Apply"),
                None => {}
            }
            mark.shared |= same_config && predecessor.shared;
            self.inherit(&mut details, &desired.pair, predecessor);
        }
        // The object is not yet as the desired object has it.
        mark.digest = Digest::default();
        edit.write_mark(&mark.with_details(details));
        edit.into_step(&desired.pair, &manager, Purpose::Bookkeeping)
    }

    /// Whoever first created an adopted or restored object still shares its fields, and would keep
    /// a field that the template drops.
    fn end_sharing<'a>(
        &'a self,
        desired: &DesiredObject,
        role: Role,
        live: &'a Live,
    ) -> Option<Edit<'a>> {
        let ours = &live
            .observed
            .holding(&desired.pair)
            .filter(|_| role == Role::Owner && live.observed.overlapped)?
            .fields;
        let mut edit = Edit::of(&self.key, live);
        edit.change_managers(
            |entry| {
                !entry.is_ours()
                    && !entry.is_apply()
                    && !entry.is_status()
                    && entry.fields.overlaps(ours)
            },
            |fields| fields.minus_items(ours),
        );
        Some(edit)
    }

    fn enforce(
        &self,
        desired: &DesiredObject,
        role: Role,
        live: &Live,
        has_applied: bool,
    ) -> Option<Step> {
        let mark = self.mark_for(desired, role, Some(&live.observed), Some(live));
        let holding = live.observed.holding(&desired.pair);
        let is_unchanged = holding.is_some_and(|holding| holding.mark == mark);
        if let Some(holding) = holding.filter(|_| is_unchanged) {
            let all = || {
                FieldSet::union(
                    live.metadata
                        .managed_fields
                        .iter()
                        .map(|entry| &entry.fields),
                )
            };
            let is_covered = || match holding
                .fields
                .covers(&desired.body, self.key.kind.is_built_in())
            {
                Coverage::Whole => true,
                Coverage::Unsure => holding
                    .fields
                    .covers_live(&desired.body, live.object, &all()),
                Coverage::Broken => false,
            };
            let has_owner =
                mark.details().config_uid.as_ref().is_none_or(|uid| {
                    owner_references(live.object).any(|owner| owner["uid"] == **uid)
                });
            if has_applied || (holding.intact && has_owner && is_covered()) {
                return None;
            }
        }
        let mut ours = live.metadata.fields_of(&self.key, &desired.pair);
        for path in mark_paths(&self.key, &desired.pair) {
            ours.remove(&path);
        }
        ours.remove(&["f:metadata".into(), "f:ownerReferences".into()]);
        let mut body = desired.body.clone();
        excluded::carry(&mut body, &desired.excluded, live.object, &ours);
        let purpose = match holding {
            _ if is_unchanged => Purpose::Repair,
            Some(holding) if holding.mark.digest == desired.digest && holding.mark.role == role => {
                Purpose::Bookkeeping
            }
            _ => Purpose::Update,
        };
        let mut step = self.apply(
            desired,
            body,
            &mark,
            &live.metadata.resource_version,
            purpose,
        );
        if let Action::Apply(object) = &mut step.action {
            // With only a version, an apply would make the object again if it had just been deleted.
            object["metadata"]["uid"] = live.metadata.uid.as_str().into();
        }
        Some(step)
    }

    /// What `Exact` removes.
    pub(super) fn foreign_fields(
        &self,
        desired: &DesiredObject,
        role: Role,
        observed: &Observed,
    ) -> Option<FieldSet> {
        let mut foreign = observed
            .foreign
            .as_deref()
            .filter(|_| desired.exact && role == Role::Owner)?
            .clone();
        for path in self
            .desired_objects
            .iter()
            .flat_map(|desired| &desired.excluded)
        {
            foreign.remove(&excluded::fields_of(path));
        }
        for list in self
            .desired_objects
            .iter()
            .flat_map(|desired| desired.named.keys())
        {
            foreign.remove(&[crate::fieldset::field(list)]);
        }
        (!foreign.is_empty()).then_some(foreign)
    }

    pub(super) fn remove_foreign_fields(
        &self,
        desired: &DesiredObject,
        role: Role,
        live: &Live,
    ) -> Option<Step> {
        let foreign = self.foreign_fields(desired, role, &live.observed)?;
        let mut edit = Edit::of(&self.key, live);
        foreign.erase(
            &mut edit.object,
            &FieldSet::union(
                live.observed
                    .holdings
                    .iter()
                    .map(|holding| &*holding.fields),
            ),
        );
        // The server puts a defaulted field straight back, and would leave it with its manager.
        edit.change_managers(
            |entry| !entry.is_ours() && !entry.is_status(),
            |fields| fields.minus(&foreign),
        );
        edit.into_step(&desired.pair, RELEASED_MANAGER, Purpose::Repair)
    }
}

pub(super) fn owner_references(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten()
}
