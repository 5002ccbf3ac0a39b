//! One pass over a config's templates: for one subject, or for all of them together.

use std::ops::Range;

use serde_json::{Value, json};

use crate::context::{Context, Input};
use crate::diagnostic::Diagnostic;
use crate::lookup::{Lookup, Lookups};
use crate::objects::{Allowance, INSTANCE_LABEL, ObjectReader, ReadObject};
use crate::output::{Origin, Output};
use crate::placement::{Home, place};
use crate::relocation::Moved;
use crate::rendering::{Origins, Rendered, Rendering, Source};
use crate::scopes::Scopes;
use crate::secret_names;
use crate::template::{Template, mentions_secret};
use crate::widening::Restrictions;

pub(crate) struct ObjectTemplate {
    pub template: Template,
    pub reader: ObjectReader,
    pub may_make_secret: bool,
    pub restrictions: Option<Restrictions>,
    /// It has keys under `generate`.
    pub generates: bool,
    pub is_made_once: bool,
}

impl ObjectTemplate {
    fn check(&self, objects: &[ReadObject]) -> Result<(), Diagnostic> {
        let field = self.template.field();
        let objects = || objects.iter().map(|read| &read.object);
        let is_secret = |object: &Value| object["apiVersion"] == "v1" && object["kind"] == "Secret";
        if self.generates && objects().len() > 0 && !objects().any(is_secret) {
            return Err(no_secret_to_generate(field));
        }
        match &self.restrictions {
            Some(restrictions) => restrictions.check(field, objects()),
            None => Ok(()),
        }
    }
}

pub(crate) fn no_secret_to_generate(field: &str) -> Diagnostic {
    Diagnostic::new(
        field,
        "`generate` is only for a Secret, and the template gives none",
    )
    .with_hint("generate the value in a Secret, and pass it on with `lookup`")
}

pub(crate) struct Pass<'a> {
    context: Context<'a>,
    lookup: &'a dyn Lookup,
    scopes: &'a dyn Scopes,
    home: Home,
    is_bundle: bool,
    /// Under `targetNamespace.override`.
    moved: Option<Moved>,
    allowance: Allowance,
    rendering: Rendering,
}

struct Placed {
    object: Value,
    origin: Origins,
    is_kind_known: bool,
}

impl<'a> Pass<'a> {
    pub(crate) fn new(
        context: Context<'a>,
        lookup: &'a dyn Lookup,
        scopes: &'a dyn Scopes,
        home: Home,
        is_bundle: bool,
    ) -> Self {
        Self {
            context,
            lookup,
            scopes,
            home,
            is_bundle,
            moved: None,
            allowance: Allowance::default(),
            rendering: Rendering::default(),
        }
    }

    /// For a config that has a `targetNamespace`.
    pub(crate) fn enter_target(&mut self, creates: bool, moved: Option<Moved>) {
        match &self.home {
            Home::Namespace { name, origin, is_secret } if creates => self.rendering.objects.push(Rendered {
                source: Source::TargetNamespace,
                object: json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
                secret: *is_secret,
                origin: Origins { name: *origin, namespace: Origin::Literal },
            }),
            Home::Failed(error) => self.fail(Source::TargetNamespace, error.clone()),
            _ => {}
        }
        self.moved = moved;
    }

    pub(crate) fn fail(&mut self, source: Source, error: Diagnostic) {
        self.rendering.errors.push((source, error));
    }

    pub(crate) fn render(&mut self, source: Source, entry: &ObjectTemplate) {
        let lookups = Lookups::new(self.lookup, &self.context).knowing(self.scopes, self.is_bundle);
        let mut may_be_secret = entry.may_make_secret;
        let result = entry
            .template
            .execute(&self.context, &lookups)
            .and_then(|mut output| {
                let objects = self.read(entry, &lookups, &mut output);
                may_be_secret |= objects.is_err() && mentions_secret(&output.text);
                objects
            });
        let objects = match result {
            Ok(objects) => objects,
            Err(error) => {
                return self.fail(
                    source,
                    error.concealed_if(may_be_secret || lookups.read_a_secret()),
                );
            }
        };
        let secret = matches!(
            self.home,
            Home::Namespace {
                is_secret: true,
                ..
            }
        ) || lookups.read_a_secret()
            || objects
                .iter()
                .any(|placed| placed.object["kind"] == "Secret");
        for Placed {
            object,
            origin,
            is_kind_known,
        } in objects
        {
            let list = match is_kind_known {
                true => &mut self.rendering.objects,
                false => &mut self.rendering.unplaced,
            };
            list.push(Rendered {
                source,
                object,
                secret,
                origin,
            });
        }
    }

    fn read(
        &mut self,
        entry: &ObjectTemplate,
        lookups: &Lookups<'_>,
        output: &mut Output,
    ) -> Result<Vec<Placed>, Diagnostic> {
        let field = entry.template.field();
        let subject = match self.context.input {
            Input::Subject(subject) => Some(subject),
            _ => None,
        };
        // A template that fails leaves its share to the others.
        let mut allowance = self.allowance;
        let mut objects = entry.reader.read(
            field,
            output,
            &mut allowance,
            subject.map(|subject| &*subject.uid),
        )?;
        for read in &mut objects {
            crate::openshift::to_kubernetes(&mut read.object);
        }
        entry.check(&objects)?;
        let naming = objects.iter().flat_map(ReadObject::naming_marks);
        secret_names::refuse(&entry.template, &self.context, lookups, output, naming)?;
        // A change of what is made once would have it made again.
        let noted = objects.iter_mut().map(|read| &mut read.object);
        let noted = noted.filter(|object| !entry.is_made_once && object["kind"] != "Job");
        secret_names::note_secret_metadata(&self.context, lookups, output, noted.collect());

        // Most names hold nothing that is marked, or the subject's own name, and need no tracing.
        let own_name = subject
            .filter(|_| !self.is_bundle)
            .map(|subject| &*subject.name);
        let is_settled = |marks: &Range<usize>| {
            marks.is_empty()
                || marks
                    .clone()
                    .any(|mark| Some(output.marked(mark)) == own_name)
        };
        if output.provenance.is_some()
            || !objects
                .iter()
                .flat_map(ReadObject::identity_marks)
                .all(is_settled)
        {
            entry
                .template
                .trace(&self.context, lookups, self.is_bundle, output);
        }
        if objects.iter().any(|object| object.inherits_instance_label) {
            self.rendering.warnings.push(format!(
                "{field} copies the label {INSTANCE_LABEL}; where Argo CD tracks by that label it may delete the copies, so leave it out with `omit`"
            ));
        }
        let placed = objects
            .into_iter()
            .map(|object| self.place(field, object, output));
        let placed = placed.collect::<Result<_, _>>()?;
        self.allowance = allowance;
        Ok(placed)
    }

    fn place(
        &mut self,
        field: &str,
        read: ReadObject,
        output: &Output,
    ) -> Result<Placed, Diagnostic> {
        let origin = |marks: Option<Range<usize>>| {
            marks.map_or(Origin::Subject, |marks| output.origin(marks))
        };
        let mut object = read.object;
        let text = |name: &str| object[name].as_str().unwrap_or_default();
        let namespaced = self.scopes.is_namespaced(text("apiVersion"), text("kind"));
        if let Some(moved) = self.moved.as_mut().filter(|_| namespaced != Some(false)) {
            moved.note(&object);
            if let Some(metadata) = object["metadata"].as_object_mut() {
                metadata.remove("namespace");
            }
        }
        let stated = &object["metadata"]["namespace"];
        let namespace = match (namespaced, &self.home) {
            (Some(false), _) => Origin::Literal,
            (_, Home::Namespace { origin, .. }) if stated.is_null() || stated == "" => *origin,
            _ => origin(read.namespace),
        };
        if let Some(namespaced) = namespaced {
            place(field, &mut object, namespaced, &self.home)?;
        }
        // Its references would point at the namespaces that the other objects left.
        if self.moved.is_some() && matches!(self.home, Home::Failed(_)) {
            self.home.name(field, "a reference")?;
        }
        Ok(Placed {
            object,
            origin: Origins {
                name: origin(read.name).max(origin(read.kind)),
                namespace,
            },
            is_kind_known: namespaced.is_some(),
        })
    }

    pub(crate) fn finish(mut self) -> Rendering {
        if let (Some(moved), Home::Namespace { name, origin, .. }) = (&self.moved, &self.home) {
            for rendered in &mut self.rendering.objects {
                if moved.redirect(&mut rendered.object, name) {
                    rendered.origin.name = *origin;
                }
            }
        }
        self.rendering
    }
}
