//! What one template may render.

use nsconfig_api::DeletionPolicy;
use nsconfig_object::{Kind, ObjectKey};
use serde::{Deserialize, Serialize};

use super::pattern::{Binding, Pattern};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TemplateOutline {
    /// Its position. `None` for the namespace that `targetNamespace` creates.
    pub template: Option<usize>,
    pub deletion_policy: Option<DeletionPolicy>,
    pub objects: Vec<ObjectShape>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ObjectShape {
    pub group: Pattern,
    pub kind: Pattern,
    /// Where it goes, should its kind be namespaced.
    pub namespace: Pattern,
    pub name: Pattern,
    /// No branch leaves it out.
    pub always: bool,
}

impl ObjectShape {
    pub(super) fn anything() -> Self {
        Self {
            group: Pattern::anything(),
            kind: Pattern::anything(),
            namespace: Pattern::anything(),
            name: Pattern::anything(),
            always: false,
        }
    }

    pub(super) fn may_be(&self, kind: &Kind) -> bool {
        self.kind.matches(kind.name(), Binding::default())
            && self.group.matches(kind.group(), Binding::default())
    }

    pub(super) fn exact_kind(&self) -> Option<Kind> {
        Some(Kind::new(self.group.literal()?, self.kind.literal()?))
    }

    /// Where it can be this object, what is then known of the subject.
    pub(super) fn fit<'a>(
        &self,
        key: &'a ObjectKey,
        subject: Option<&'a str>,
    ) -> Option<Binding<'a>> {
        if !self.may_be(&key.kind) {
            return None;
        }
        let is_namespaced = !key.namespace.is_empty();
        let subject = match subject {
            Some(subject) => Binding::of(subject),
            None if is_namespaced => self
                .name
                .solve(&key.name)
                .or(self.namespace.solve(&key.namespace)),
            None => self.name.solve(&key.name),
        };
        let fits = self.name.matches(&key.name, subject)
            && (!is_namespaced || self.namespace.matches(&key.namespace, subject));
        fits.then_some(subject)
    }

    /// Whether the template spells out all of this object's identity.
    pub(super) fn is_exact_for(&self, key: &ObjectKey) -> bool {
        [&self.group, &self.kind, &self.name]
            .into_iter()
            .all(Pattern::is_exact)
            && (key.namespace.is_empty() || self.namespace.is_exact())
    }
}
