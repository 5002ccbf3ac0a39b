//! What a config's templates may render, and their deletion policies.
//!
//! It stands in where no render is to be had: for a config that fails, does not compile or is
//! gone. It holds kinds and names, and nothing else of a template.

mod pattern;
mod read;
mod shape;

use std::collections::BTreeSet;

use nsconfig_api::DeletionPolicy;
use nsconfig_object::{Digest, Kind, Name, ObjectKey, RetainKinds, retains};
use nsconfig_renderer::Source;
pub(crate) use pattern::{Binding, Pattern};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use shape::{ObjectShape, TemplateOutline};

use crate::migrate::FormerOutline;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Whenever the template renders for such a subject.
    Yes,
    No,
    Unknown,
}

/// The subjects whose render could give an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Candidates {
    None,
    Only(Vec<Name>),
    Any,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Outline(Form);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Form {
    #[serde(rename_all = "camelCase")]
    Parsed {
        templates: Vec<TemplateOutline>,
        /// Its subjects may be called `namespace/name`.
        has_namespaced_subjects: bool,
    },
    Former(FormerOutline),
    Unreadable,
}

/// Renders nothing.
impl Default for Outline {
    fn default() -> Self {
        Self(Form::Parsed {
            templates: Vec::new(),
            has_namespaced_subjects: false,
        })
    }
}

impl Outline {
    pub fn of(config: &Value) -> Self {
        Self(match read::templates(config) {
            Some(templates) => Form::Parsed {
                templates,
                has_namespaced_subjects: !config["spec"]["subject"].is_null(),
            },
            None => Form::Unreadable,
        })
    }

    /// One that is larger as JSON gives way to one that may render anything.
    pub fn at_most(self, bytes: usize) -> Self {
        let fits = serde_json::to_vec(&self).is_ok_and(|json| json.len() <= bytes);
        if fits { self } else { Self(Form::Unreadable) }
    }

    /// `None` where anything may be rendered.
    fn templates(&self) -> Option<&[TemplateOutline]> {
        match &self.0 {
            Form::Parsed { templates, .. } => Some(templates),
            Form::Former(former) if former.is_empty() => Some(&[]),
            Form::Former(_) | Form::Unreadable => None,
        }
    }

    /// False only where the templates rule the kind out.
    pub fn may_render_kind(&self, kind: &Kind) -> bool {
        self.templates()
            .is_none_or(|templates| shapes(templates, None).any(|shape| shape.may_be(kind)))
    }

    /// False only where all that it renders is [passive](Kind::is_passive).
    pub(crate) fn may_render_active_kind(&self) -> bool {
        let is_passive = |shape: &ObjectShape| shape.exact_kind().is_some_and(|it| it.is_passive());
        !self
            .templates()
            .is_some_and(|templates| shapes(templates, None).all(is_passive))
    }

    /// `None` stands for any template, and for any subject.
    pub fn renders(
        &self,
        source: Option<Source>,
        key: &ObjectKey,
        subject: Option<&str>,
    ) -> Answer {
        let Some(templates) = self.templates() else {
            return Answer::Unknown;
        };
        let mut answer = Answer::No;
        for shape in shapes(templates, source).filter(|shape| shape.fit(key, subject).is_some()) {
            if shape.always && shape.is_exact_for(key) {
                return Answer::Yes;
            }
            answer = Answer::Unknown;
        }
        answer
    }

    /// Of the kinds and names that the template may render.
    pub(super) fn digest_of_template(&self, index: usize) -> Digest {
        let own = shapes(
            self.templates().unwrap_or_default(),
            Some(Source::Template(index)),
        );
        Digest::of(&Vec::from_iter(
            own.map(|it| [&it.group, &it.kind, &it.name]),
        ))
    }

    /// A digest for each object that a template names. None where it may render just any.
    pub(super) fn shapes_of_template(&self, index: usize) -> Option<BTreeSet<Digest>> {
        let own = shapes(self.templates()?, Some(Source::Template(index)));
        let digest = |it: &ObjectShape| {
            let kind = it.exact_kind().filter(|_| !it.name.is_anything())?;
            Some(Digest::of(&(kind, &it.namespace, &it.name)))
        };
        let all: BTreeSet<Digest> = own.map(digest).collect::<Option<_>>()?;
        (!all.is_empty()).then_some(all)
    }

    /// Whether a template names this very object, whoever the subject is.
    pub(crate) fn names_for_all(&self, key: &ObjectKey) -> bool {
        let is_for_all = |shape: &ObjectShape| {
            shape.is_exact_for(key) && shape.fit(key, None).is_some_and(|it| it.name.is_none())
        };
        self.templates()
            .is_some_and(|templates| shapes(templates, None).any(is_for_all))
    }

    pub fn subjects_for(&self, key: &ObjectKey) -> Candidates {
        let Some(templates) = self.templates() else {
            return Candidates::Any;
        };
        let is_namespaced = matches!(
            self.0,
            Form::Parsed {
                has_namespaced_subjects: true,
                ..
            }
        );
        let mut names: Vec<Name> = Vec::new();
        for subject in shapes(templates, None).filter_map(|shape| shape.fit(key, None)) {
            names.push(match (subject.name, subject.namespace) {
                (Some(name), _) if !is_namespaced => name.into(),
                (Some(name), Some("")) => name.into(),
                (Some(name), Some(namespace)) => format!("{namespace}/{name}").into(),
                _ => return Candidates::Any,
            });
        }
        names.sort();
        names.dedup();
        match names.is_empty() {
            true => Candidates::None,
            false => Candidates::Only(names),
        }
    }

    /// Whether the latest templates retain this object, whose mark may predate them. Those that
    /// point at it decide; where none does, one that may render it and retains is enough.
    pub fn retains(&self, key: &ObjectKey, subject: &str, kinds: &RetainKinds) -> bool {
        // For each template that may render it: whether it points at it, and its policy.
        let candidates: Vec<(bool, Option<DeletionPolicy>)> = match &self.0 {
            Form::Parsed { templates, .. } => templates
                .iter()
                .flat_map(|template| {
                    let fitting = template
                        .objects
                        .iter()
                        .filter(|shape| shape.fit(key, Some(subject)).is_some());
                    fitting.map(|shape| (shape.is_exact_for(key), template.deletion_policy))
                })
                .collect(),
            Form::Former(former) => former.policies(key, subject),
            Form::Unreadable => Vec::new(),
        };
        let is_pointed_at = candidates.iter().any(|(points, _)| *points);
        let mut deciding = candidates
            .iter()
            .filter(|(points, _)| *points == is_pointed_at);
        deciding.any(|(_, policy)| retains(*policy, key, kinds))
    }
}

fn shapes(
    templates: &[TemplateOutline],
    source: Option<Source>,
) -> impl Iterator<Item = &ObjectShape> {
    let is_meant = move |template: &&TemplateOutline| match source {
        None => true,
        Some(Source::TargetNamespace) => template.template.is_none(),
        Some(Source::Template(index)) => template.template == Some(index),
    };
    templates
        .iter()
        .filter(is_meant)
        .flat_map(|template| &template.objects)
}
