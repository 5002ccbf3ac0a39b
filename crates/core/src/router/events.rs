//! Which part hears of which event.

use nsconfig_object::Time;
use nsconfig_protocol::{ApiError, WatchEvent};

use super::{Router, notices};
use crate::messages::Event;
use crate::queue::Priority;
use crate::store::Shelf;
use crate::watches::{WatchNews, Watched};

impl Router {
    pub fn handle(&mut self, event: Event, now: Time) {
        let now = self.charge_and_advance(now);
        self.timers.last_event = now;
        match event {
            Event::Watch(id, event) => {
                if let Some(origin) = self.watches.note(id, &event, now) {
                    self.handle_watch(&origin, event, now);
                }
            }
            Event::Reconciled(key, report) => self.handle_report(&key, *report),
            Event::Discovered(api_version, reply) => {
                let news = self
                    .sources
                    .discovery
                    .borrow_mut()
                    .learn(&api_version, reply, now);
                self.reconsider_all(news.waiting.into_iter().collect());
                if news.affects_all {
                    self.sweep_all(Priority::Rollout);
                }
                self.follow_subjects();
            }
            Event::Located(kind, found) => self.handle_location(&kind, found),
            Event::Searched(kind, occupied) => {
                self.objects
                    .end_search(&kind, &occupied, &mut self.watches, now);
                self.request_review();
            }
            Event::LookedUp(answers, asked_at) => {
                let mut users = Vec::new();
                for (key, reply) in answers {
                    let (is_answered, pairs) =
                        self.sources.lookups.borrow_mut().answer(&key, reply);
                    self.lookups
                        .fetched(&key, is_answered, asked_at, &self.watches, now);
                    users.extend(pairs);
                }
                for key in self.sources.lookups.borrow_mut().take_evicted() {
                    self.lookups.refresh(&key, now);
                }
                self.reconsider_all(users);
            }
            Event::AccessReviewed(review, clearance) => self.handle_clearance(&review, clearance),
            Event::Probed(id, answer) => self.handle_probe(&id, answer),
            Event::Checked(id, result) => self.handle_readings(&id, result),
            Event::Inquired(inquiry, finding) => self.handle_finding(&inquiry, finding),
            Event::Saved(address, result) => {
                let problem = |error: ApiError| match address.shelf {
                    Shelf::Records => error.problem(),
                    _ => error.concealed_problem(),
                };
                self.finish_save(&address, result.map_err(problem));
            }
            Event::StatusWritten {
                config,
                uid,
                status,
                reply,
            } => {
                let verdict = self.status.written(&config, &uid, *status, reply, now);
                let notice = verdict.map(|it| notices::of_condition(&config, &it, self.view()));
                self.tasks.extend(notice);
            }

            Event::ConditionWritten(key, reply) => self.conditions.note_reply(&key, reply, now),
            Event::Posted(path, result) => {
                self.failure_events.note_reply(result.is_err());
                result.unwrap_or_else(
                    |error| tracing::debug!(%path, %error, "cannot write an Event"),
                );
            }
        }
        self.follow_modes();
    }

    fn handle_watch(&mut self, origin: &WatchNews, event: WatchEvent, now: Time) {
        if let (WatchEvent::Failed(error), Some(watch)) =
            (&event, self.watches.get(&origin.watched))
            && error.is_unserved()
            && origin.is_news
        {
            self.sources
                .discovery
                .borrow_mut()
                .doubt(&watch.resource().api_version);
        }

        match &origin.watched {
            Watched::Configs(kind) => self.handle_config(*kind, origin, event),
            Watched::Stored(shelf) => self.handle_stored(*shelf, origin, event),
            Watched::Subjects(of) => self.handle_subject(of, event, origin.list_began),
            Watched::Identities => self.handle_identity(event, origin.list_began),
            Watched::Objects(kind, place) => {
                self.handle_object(kind, place.as_ref(), origin, event)
            }
            Watched::Sources(key) => {
                self.timers.is_tick_awaited |= matches!(event, WatchEvent::ListEnded(_));
                let may_span = self.settings.may_span_namespaces();
                self.lookups
                    .handle(key, event, origin.is_news, may_span, &mut self.watches, now);
            }
        }
    }
}
