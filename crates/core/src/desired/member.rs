//! One subject of an aggregate, in its present form and in the last that worked.

use std::sync::Arc;

use nsconfig_api::Subject;
use nsconfig_object::{Name, Problem};

use super::suspects::{Suspect, Suspicion};

pub struct AggregateMember {
    /// As it was when it was last selected.
    latest: Arc<Subject>,
    /// As it is in the aggregate's last whole render.
    rendered: Option<Arc<Subject>>,
    /// As it is in the last render that the server took.
    accepted: Option<Arc<Subject>>,
    is_inherited: bool,
    may_be_written: bool,
    /// Its match fails now, or the account may no longer see it.
    is_undecided: bool,
    /// Why the server does not take the aggregate with it. It lasts until a dry run passes.
    refusal: Option<Problem>,
}

/// Reading.
impl AggregateMember {
    pub fn latest(&self) -> &Subject {
        &self.latest
    }

    pub(super) fn accepted(&self) -> Option<&Subject> {
        self.accepted.as_deref()
    }

    /// Whether leaving it out could take something out of the aggregate's objects.
    pub(super) fn may_be_written(&self) -> bool {
        self.may_be_written
    }

    pub(super) fn is_undecided(&self) -> bool {
        self.is_undecided
    }

    pub(super) fn refusal(&self) -> Option<&Problem> {
        self.refusal.as_ref()
    }

    pub(super) fn is_refused(&self) -> bool {
        self.refusal.is_some()
    }

    /// What the server has taken, and its latest form unless that is known to be refused.
    pub(super) fn forms_to_render(&self, name: &Name) -> impl Iterator<Item = Suspect> + use<> {
        self.forms(name, Some(&self.latest).filter(|_| !self.is_refused()))
    }

    /// What the server has taken, and the form that it has refused or was last sent.
    pub(super) fn forms_to_probe(&self, name: &Name) -> impl Iterator<Item = Suspect> + use<> {
        let refused = self.is_refused().then_some(&self.latest);
        self.forms(name, refused.or(self.rendered.as_ref()))
    }

    fn forms(
        &self,
        name: &Name,
        newer: Option<&Arc<Subject>>,
    ) -> impl Iterator<Item = Suspect> + use<> {
        let suspicion = match self.accepted {
            _ if self.is_refused() => Suspicion::Refused,
            None if self.is_inherited => Suspicion::Inherited,
            _ => Suspicion::Changed,
        };
        let newer = newer.filter(|it| self.accepted.as_ref() != Some(it));
        let forms = [
            (self.accepted.as_ref(), Suspicion::Accepted),
            (newer, suspicion),
        ];
        let suspects = forms.map(|(subject, suspicion)| {
            Some(Suspect {
                name: name.clone(),
                subject: subject?.clone(),
                suspicion,
            })
        });
        suspects.into_iter().flatten()
    }
}

/// Changing.
impl AggregateMember {
    /// `is_inherited` tells one that an earlier process may have written.
    pub(super) fn new(subject: Subject, is_inherited: bool) -> Self {
        Self {
            latest: Arc::new(subject),
            rendered: None,
            accepted: None,
            is_inherited,
            may_be_written: is_inherited,
            is_undecided: false,
            refusal: None,
        }
    }

    /// One that an earlier process wrote in this form.
    pub(super) fn recalled(subject: Subject) -> Self {
        let member = Self::new(subject, true);
        Self {
            accepted: Some(member.latest.clone()),
            is_undecided: true,
            ..member
        }
    }

    pub(super) fn update(&mut self, subject: Subject) {
        // An exception ends for its earlier form too, or a tenant could keep one by failing.
        for form in [&mut self.rendered, &mut self.accepted]
            .into_iter()
            .flatten()
        {
            if form.values != subject.values {
                Arc::make_mut(form).values.clone_from(&subject.values);
            }
        }
        self.latest = Arc::new(subject);
        self.is_undecided = false;
    }

    /// Returns whether that is news.
    pub(super) fn note_undecided(&mut self) -> bool {
        !std::mem::replace(&mut self.is_undecided, true)
    }

    pub(super) fn note_unread_status(&mut self, subject: &Subject) {
        let mut updated = subject.clone();
        updated.values = self.latest.values.clone();
        if updated.differs_only_in_status(&self.latest) {
            let old = std::mem::replace(&mut self.latest, Arc::new(updated));
            let forms = [&mut self.rendered, &mut self.accepted].into_iter();
            for form in forms.flatten().filter(|form| **form == old) {
                *form = self.latest.clone();
            }
        }
    }

    pub(super) fn note_rendered(&mut self) {
        self.rendered = Some(self.latest.clone());
        self.may_be_written = true;
    }

    pub(super) fn note_partly_rendered(&mut self) {
        self.may_be_written = true;
    }

    /// The aggregate was rendered with its fallback, or without it.
    pub(super) fn note_replaced(&mut self, by_fallback: bool) {
        self.rendered = self.accepted.clone().filter(|_| by_fallback);
    }

    /// The server has taken the last whole render.
    pub(super) fn accept(&mut self) {
        if self.rendered.is_some() {
            self.accepted.clone_from(&self.rendered);
        }
    }

    /// Takes in what the server said of this form of it, and returns whether the aggregate is to be rendered again.
    pub(super) fn note_verdict(&mut self, form: &Arc<Subject>, refusal: Option<Problem>) -> bool {
        if refusal.is_none() {
            return *form == self.latest && self.refusal.take().is_some();
        }
        let has_lost_fallback = self.accepted.take_if(|it| it == form).is_some();
        self.is_inherited |= has_lost_fallback;
        self.may_be_written &= self.is_inherited || self.accepted.is_some();
        let is_news = !self.is_refused();
        self.refusal = refusal;
        is_news || has_lost_fallback
    }

    pub(super) fn forget_refusal(&mut self) {
        self.refusal = None;
    }

    /// Returns whether the aggregate's objects may have held it.
    pub(super) fn leave_out(&mut self) -> bool {
        (self.rendered, self.accepted, self.is_inherited) = (None, None, false);
        std::mem::take(&mut self.may_be_written)
    }
}
