//! The watches of subjects. Groups, Users and Identities are watched only while a config selects from them.

use nsconfig_api::ConfigKind;
use nsconfig_plan::{Listing, Problem, Reason};

use super::Engine;
use super::inbox::Followed;
use crate::cluster::{ApiError, Detail, Resource, Selection, WatchEvent};

fn failed(error: &ApiError, what: &str) -> Listing {
    Listing::Failed(if error.is_unserved() {
        Problem::new(
            Reason::KindNotServed,
            format!("the cluster does not serve {what}"),
        )
    } else {
        error.problem()
    })
}

impl Engine {
    pub(super) fn follow_subjects(&mut self) {
        let compiled = || {
            self.tracked
                .values()
                .filter_map(|tracked| tracked.present.as_ref()?.compiled.as_ref().ok())
        };
        let are_needed = ConfigKind::ALL.map(|kind| {
            kind == ConfigKind::Namespace || compiled().any(|config| config.id.kind() == kind)
        });
        let needs_identities = compiled().any(|config| config.needs_identities());
        for (kind, is_needed) in ConfigKind::ALL.into_iter().zip(are_needed) {
            let feed = &mut self.subject_feeds[kind as usize];
            if is_needed && feed.is_none() {
                let selection = Selection::all(Resource::of_subjects(kind), Detail::Whole);
                *feed = Some(Followed::new(self.inbox.follow(
                    self.cluster.clone(),
                    selection,
                    move |engine, event| engine.on_subject_event(kind, event),
                )));
            } else if !is_needed && feed.take().is_some() {
                self.model.set_listing(kind, Listing::Pending);
            }
        }
        if needs_identities && self.identity_feed.is_none() {
            let selection = Selection::all(Resource::identities(), Detail::Whole);
            self.identity_feed = Some(Followed::new(self.inbox.follow(
                self.cluster.clone(),
                selection,
                Self::on_identity_event,
            )));
        } else if !needs_identities && self.identity_feed.take().is_some() {
            self.model.set_identity_listing(Listing::Pending);
        }
    }

    fn on_subject_event(&mut self, kind: ConfigKind, event: WatchEvent) {
        let Some(feed) = &mut self.subject_feeds[kind as usize] else {
            return;
        };
        feed.note(&event, &mut self.model);
        let (api_version, name) = kind.subject_type();
        match event {
            WatchEvent::ListBegan => {}
            WatchEvent::Put(item) => match item.value() {
                Ok(mut object) => {
                    // Items of a list leave these out, and a subject must not differ by how it came.
                    (object["apiVersion"], object["kind"]) = (api_version.into(), name.into());
                    self.model.put_subject(kind, object);
                }
                Err(error) => {
                    tracing::warn!(kind = name, name = %item.name, %error, "cannot read a subject")
                }
            },
            WatchEvent::Removed(item) => {
                self.model.remove_subject(kind, &item.name, item.version())
            }
            WatchEvent::ListEnded(_) => self.model.end_subject_list(kind, feed.began),
            WatchEvent::Failed(error) => self
                .model
                .set_listing(kind, failed(&error, &format!("{name} in {api_version}"))),
        }
    }

    fn on_identity_event(&mut self, event: WatchEvent) {
        let Some(feed) = &mut self.identity_feed else {
            return;
        };
        feed.note(&event, &mut self.model);
        match event {
            WatchEvent::ListBegan => {}
            WatchEvent::Put(item) => item
                .value()
                .iter()
                .for_each(|object| self.model.put_identity(object)),
            WatchEvent::Removed(item) => self.model.remove_identity(&item.name),
            WatchEvent::ListEnded(_) => self.model.end_identity_list(feed.began),
            WatchEvent::Failed(error) => self
                .model
                .set_identity_listing(failed(&error, "Identity in user.openshift.io/v1")),
        }
    }
}
