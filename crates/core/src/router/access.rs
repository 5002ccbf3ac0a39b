//! Asking the server what accounts may do, and following its answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Router;
use super::pairs::MAX_LIVE_BATCH;
use crate::messages::AccessRequest;
use crate::queue::Priority;
use crate::sources::{AccessReview, Applicant, Clearance, Discovery};

impl Router {
    /// Each must be answered through [`Self::handle_clearance`].
    pub fn take_access_requests(&self, discovery: &Discovery) -> Vec<AccessRequest> {
        let request = |review: Arc<AccessReview>| {
            let kinds = review.any_of.iter().map(|permission| &permission.kind);
            let resources = kinds.filter_map(|kind| {
                let resource = discovery
                    .resource_of(kind)
                    .or(self.objects.resource(kind))?;
                Some((kind.clone(), resource.clone()))
            });
            AccessRequest {
                resources: BTreeMap::from_iter(resources),
                review,
            }
        };
        let due = self.sources.access.borrow_mut().take_due();
        due.into_iter().map(request).collect()
    }

    pub fn handle_clearance(&mut self, review: &AccessReview, clearance: Clearance) {
        let applicants = self
            .sources
            .access
            .borrow_mut()
            .answer(review, clearance, self.now);
        let (mut pairs, mut keys) = (Vec::new(), Vec::new());
        for applicant in applicants {
            match applicant {
                Applicant::Pair(pair) => pairs.push(pair),
                Applicant::Object(key) => keys.push(key),
                Applicant::Recurring => self.request_review(),
            }
        }
        self.reconsider_all(pairs);
        let are_few = keys.len() <= MAX_LIVE_BATCH;
        self.enqueue_all(
            keys,
            if are_few {
                Priority::Live
            } else {
                Priority::Rollout
            },
        );
    }

    /// Asks again for refusals whose time has come.
    pub fn tidy_clearances(&mut self) {
        self.sources.access.borrow_mut().tidy(self.now);
    }
}
