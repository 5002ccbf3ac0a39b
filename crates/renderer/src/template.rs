//! One template, in either language.

use std::sync::Arc;

use nsconfig_api::{Spec, Subject, TemplateEngine};
use nsconfig_gotemplate::KeyWatch;
use serde_json::Value;

use crate::context::{Context, Input, Role};
use crate::diagnostic::Diagnostic;
use crate::lookup::{Lookup, Lookups, NoLookups};
use crate::output::{Output, Provenance};
use crate::{go, jinja, size};

/// What all templates of a config share: the engine, the values and the helpers.
pub struct Prelude {
    engine: Engine,
    helpers_mention_secret: bool,
    status: Arc<KeyWatch>,
}

/// Notices when any template of a [`Prelude`] reads a subject's status.
pub struct StatusWatch(Arc<KeyWatch>);

impl StatusWatch {
    /// Whether any render so far may have depended on a subject's status or `resourceVersion`.
    pub fn was_read(&self) -> bool {
        self.0.was_read()
    }
}

enum Engine {
    Go(Arc<go::Prelude>),
    Jinja(jinja::Prelude),
}

pub struct Template {
    field: String,
    program: Program,
    may_make_secret: bool,
}

enum Program {
    Go(Box<go::Program>),
    Jinja(Box<jinja::Program>),
    Raw(String),
}

pub struct RenderedText {
    pub text: String,
    /// Whether the template read a Secret, so that the text may not be shown.
    pub secret: bool,
}

impl Prelude {
    pub fn compile(spec: &Spec) -> Result<Self, Diagnostic> {
        let helpers = spec.helpers.as_deref().unwrap_or_default();
        size::check(spec)?;
        let values = Value::Object(spec.values.clone());
        let status = Arc::new(KeyWatch::new(Subject::STATUS_KEYS));
        let engine = match spec.template_engine {
            TemplateEngine::Go => go::Prelude::compile(helpers, &values, status.clone())
                .map(|go| Engine::Go(go.into())),
            TemplateEngine::Jinja => {
                let is_bundle = spec.bundle_namespace().is_some();
                jinja::Prelude::compile(helpers, &values, is_bundle, status.clone())
                    .map(Engine::Jinja)
            }
        };
        let helpers_mention_secret = mentions_secret(helpers);
        let engine = engine.map_err(|error| error.concealed_if(helpers_mention_secret))?;
        if let Engine::Jinja(prelude) = &engine {
            size::check_jinja(spec, prelude)?;
        }
        Ok(Self {
            engine,
            helpers_mention_secret,
            status,
        })
    }

    pub fn status_watch(&self) -> StatusWatch {
        StatusWatch(Arc::clone(&self.status))
    }

    /// A template for one subject. `field` names it in errors, as `spec.templates[0].objectTemplate` does.
    pub fn template(&self, field: &str, source: &str) -> Result<Template, Diagnostic> {
        self.template_for(Role::ForSubject, field, source)
    }

    pub(crate) fn template_for(
        &self,
        role: Role,
        field: &str,
        source: &str,
    ) -> Result<Template, Diagnostic> {
        let may_make_secret = mentions_secret(source) || self.helpers_mention_secret;
        let program = match &self.engine {
            Engine::Go(prelude) => {
                go::Program::compile(prelude, role, field, source).map(|go| Program::Go(go.into()))
            }
            Engine::Jinja(prelude) => prelude
                .program(role, field, source)
                .map(|jinja| Program::Jinja(jinja.into())),
        };
        Ok(Template {
            field: field.to_owned(),
            program: program.map_err(|error| error.concealed_if(may_make_secret))?,
            may_make_secret,
        })
    }
}

impl Template {
    /// A template for one subject, with no values and no helpers.
    pub fn compile(engine: TemplateEngine, field: &str, source: &str) -> Result<Self, Diagnostic> {
        let spec = Spec {
            template_engine: engine,
            ..Spec::default()
        };
        Prelude::compile(&spec)?.template(field, source)
    }

    pub(crate) fn raw(field: &str, text: &str) -> Self {
        Self {
            field: field.to_owned(),
            program: Program::Raw(text.to_owned()),
            may_make_secret: mentions_secret(text),
        }
    }

    /// For a template whose result is plain text, not YAML.
    pub fn render_text(
        &self,
        subject: &Subject,
        lookup: &dyn Lookup,
    ) -> Result<RenderedText, Diagnostic> {
        let context = Context::new(Input::Subject(subject));
        let lookups = Lookups::new(lookup, &context);
        let result = self.run(&context, &lookups);
        let secret = lookups.read_a_secret();
        match result {
            Ok(Output { text, .. }) => Ok(RenderedText { text, secret }),
            Err(error) => Err(error.concealed_if(secret)),
        }
    }

    /// For `readyWhen`. An error quotes nothing of the object, which may be secret.
    pub(crate) fn holds_for(
        &self,
        object: &Value,
        own_values: Option<&Value>,
    ) -> Result<bool, Diagnostic> {
        let context = Context::new(Input::Object(object, own_values));
        let text = match self.run(&context, &Lookups::new(&NoLookups, &context)) {
            Ok(output) => output.text,
            Err(error) if error.is_missing_key() => return Ok(false),
            Err(error) => return Err(error.without_values()),
        };
        match text.trim() {
            "true" | "True" => Ok(true),
            "false" | "False" | "" => Ok(false),
            _ => Err(Diagnostic::new(
                &self.field,
                "the result is neither true nor false",
            )),
        }
    }

    pub(crate) fn field(&self) -> &str {
        &self.field
    }

    pub(crate) fn may_make_secret(&self) -> bool {
        self.may_make_secret
    }

    pub(crate) fn execute(
        &self,
        context: &Context<'_>,
        lookups: &Lookups<'_>,
    ) -> Result<Output, Diagnostic> {
        let mut output = self.run(context, lookups)?;
        output.mark_blank_items();
        // The name `123` is text and the label `123` may be a number. A run in which the name
        // leaves no mark tells them apart.
        let mut subjects = context.subjects().iter();
        if subjects.any(|subject| !nsconfig_yaml::reads_as_text(&subject.name)) {
            let others = self
                .run(&context.with_unmarked_names(), lookups.recounted())?
                .marks;
            let is_name = |index: &usize| {
                let mark = &output.marks[*index];
                let other = others.binary_search_by_key(&(mark.start, mark.end), |other| {
                    (other.start, other.end)
                });
                other.is_err() && !mark.is_empty()
            };
            output.name_marks = (0..output.marks.len()).filter(is_name).collect();
        }
        output.unmark_escaped_spaces();
        Ok(output)
    }

    /// Settles who chose the marked text. Go has one kind of mark, so it runs again with fewer
    /// inputs marked; Jinja has told already, but for what its lookups reached.
    pub(crate) fn trace(
        &self,
        context: &Context<'_>,
        lookups: &Lookups<'_>,
        is_bundle: bool,
        output: &mut Output,
    ) {
        if let Some(provenance) = &mut output.provenance {
            if lookups.reached_the_subject() {
                provenance.subject.append(&mut provenance.looked_up);
                provenance.subject.sort_by_key(|range| range.start);
            }
            return;
        }
        if !matches!(self.program, Program::Go(_)) || !(is_bundle || lookups.reached_elsewhere()) {
            return;
        }
        let unnamed = context.with_unmarked_names();
        let context = if is_bundle { &unnamed } else { context };
        let marks = |lookups: &Lookups<'_>| match self.run(context, lookups.recounted()) {
            Ok(again) if again.text == output.text => again.marks,
            _ => output.marks.clone(),
        };
        let looked_up = if is_bundle {
            marks(lookups)
        } else {
            output.marks.clone()
        };
        let subject = marks(lookups.trusting_elsewhere());
        output.provenance = Some(Provenance { subject, looked_up });
    }

    pub(crate) fn run(
        &self,
        context: &Context<'_>,
        lookups: &Lookups<'_>,
    ) -> Result<Output, Diagnostic> {
        let result = match &self.program {
            Program::Go(program) => program.execute(&self.field, context, lookups),
            Program::Jinja(program) => program.execute(&self.field, context, lookups),
            Program::Raw(text) => Ok(Output {
                text: text.clone(),
                ..Output::default()
            }),
        };
        let result = result.map_err(|error| self.explained(error, context, lookups));
        lookups.settle(&self.field, result)
    }

    /// Adds what may be told even where a Secret is involved, since the template's own text says as much.
    fn explained(
        &self,
        error: Diagnostic,
        context: &Context<'_>,
        lookups: &Lookups<'_>,
    ) -> Diagnostic {
        let is_public = |name: &str| {
            let is_subjects =
                |subject: &&Subject| &*subject.name == name || subject.home() == Some(name);
            name.is_empty() || self.spells(name) || context.subjects().iter().any(is_subjects)
        };
        let absent = lookups.last_absent(is_public);
        let absent = absent.filter(|_| error.is_missing_key() || error.raised_message().is_some());
        let error = match error
            .raised_message()
            .is_some_and(|message| self.spells(message))
        {
            true => error.disclosed(),
            false => error,
        };
        match absent {
            Some(note) => error.with_note(note),
            None => error,
        }
    }

    /// Whether the template or its helpers have this very text as a string.
    fn spells(&self, text: &str) -> bool {
        let sources = match &self.program {
            Program::Go(program) => program.sources().to_vec(),
            Program::Jinja(program) => vec![program.source()],
            Program::Raw(_) => Vec::new(),
        };
        let spellings = [
            format!("{text:?}"),
            format!("'{text}'"),
            format!("`{text}`"),
        ];
        let is_in = |source: &&str| spellings.iter().any(|spelling| source.contains(spelling));
        sources.iter().any(is_in)
    }
}

/// Whether `text` has a word that a Secret's manifest has, unlike `imagePullSecrets`. It serves
/// for text that cannot be parsed.
pub(crate) fn mentions_secret(text: &str) -> bool {
    text.split(|character: char| !character.is_ascii_alphanumeric())
        .any(|word| word == "Secret" || word == "stringData")
}
