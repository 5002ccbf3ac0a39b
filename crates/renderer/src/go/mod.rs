//! Go templates.

mod subject;
mod time;
mod types;

use std::sync::Arc;

use nsconfig_api::{ConfigKind, Subject};
use nsconfig_gotemplate::syntax::Node;
use nsconfig_gotemplate::{Budget, Error, ErrorKind, KeyWatch, List, Map, Template, Value};

use crate::context::{Context, Input, Role};
use crate::diagnostic::{Cause, Diagnostic, HELPERS_FIELD};
use crate::limits::engine_limits;
use crate::lookup::Lookups;
use crate::output::Output;
use subject::subject_value;

pub(crate) struct Prelude {
    values: Value,
    helpers: Arc<Template>,
    helpers_source: String,
    status: Arc<KeyWatch>,
}

pub(crate) struct Program {
    template: Template,
    source: String,
    role: Role,
    prelude: Arc<Prelude>,
}

impl Prelude {
    pub(crate) fn compile(
        helpers: &str,
        values: &serde_json::Value,
        status: Arc<KeyWatch>,
    ) -> Result<Self, Diagnostic> {
        let template = compile(HELPERS_FIELD, helpers)?;
        let stray = template
            .program()
            .main
            .body
            .iter()
            .find_map(|node| match node {
                Node::Text(text, _) if text.trim_ascii().is_empty() => None,
                Node::Text(text, span) => Some(span.end - text.trim_ascii_start().len()..span.end),
                Node::Template { span, .. } => Some(span.clone()),
                Node::Action(pipeline) | Node::Range { over: pipeline, .. } => {
                    Some(pipeline.span.clone())
                }
                Node::Choice { branches, .. } => Some(branches.first()?.0.span.clone()),
                Node::Break | Node::Continue => None,
            });
        if let Some(span) = stray {
            let error = Diagnostic::new(
                HELPERS_FIELD,
                "this is outside any `define`, and would never run",
            );
            return Err(error.at(helpers, span));
        }
        Ok(Self {
            values: Value::from_own_json(values),
            helpers: template.into(),
            helpers_source: helpers.to_owned(),
            status,
        })
    }

    fn data(&self, context: &Context<'_>) -> Value {
        let subject = |subject: &Subject| {
            let own = subject.values.as_deref().map(Value::from_own_json);
            subject_value(
                subject,
                context.marks_name,
                own.as_ref().unwrap_or(&self.values),
                &self.status,
            )
        };
        match context.input {
            Input::Subject(one) => subject(one),
            Input::Subjects(all) => {
                let subjects = List::new(all.iter().copied().map(subject).collect());
                Map::new([
                    ("Subjects".into(), subjects.into()),
                    ("Values".into(), self.values.clone()),
                ])
                .into()
            }
            Input::Object(object, _) => Value::from_json(object, true),
        }
    }
}

impl Program {
    pub(crate) fn compile(
        prelude: &Arc<Prelude>,
        role: Role,
        field: &str,
        source: &str,
    ) -> Result<Self, Diagnostic> {
        Ok(Self {
            template: compile(field, source)?.with_helpers(Some(Arc::clone(&prelude.helpers))),
            source: source.to_owned(),
            role,
            prelude: Arc::clone(prelude),
        })
    }

    /// The template's text, and that of its helpers.
    pub(crate) fn sources(&self) -> [&str; 2] {
        [&self.source, &self.prelude.helpers_source]
    }

    pub(crate) fn execute(
        &self,
        field: &str,
        context: &Context<'_>,
        lookups: &Lookups<'_>,
    ) -> Result<Output, Diagnostic> {
        let data = context.go.get_or_init(|| self.prelude.data(context));
        let mut copying = Budget::new(self.role.limits());
        if context
            .subjects()
            .first()
            .is_some_and(|subject| subject.kind == ConfigKind::Resource)
        {
            copying.mark_numbers();
        }
        let mut budget = copying.clone().sharing_lookups();
        let mut result = self.template.execute(data, lookups, &mut budget);
        if result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Shared)
        {
            result = self
                .template
                .execute(data, lookups.recounted(), &mut copying);
        }
        // `ne .status.phase "Failed"` does not hold of an object that has no phase yet.
        let is_premature =
            budget.compared_missing_key() || (result.is_err() && budget.missing_key().is_some());
        if self.role == Role::Readiness && is_premature {
            return Err(Diagnostic::new(field, "a key is missing").with_cause(Cause::MissingKey));
        }
        match result {
            Ok(output) => Ok(Output {
                text: output.text,
                marks: output.marks,
                blanks: output.blanks,
                ..Output::default()
            }),
            Err(error) if error.is_in_helpers() => Err(diagnose(
                HELPERS_FIELD,
                &self.prelude.helpers_source,
                &error,
            )),
            Err(error) => Err(diagnose(field, &self.source, &error)),
        }
    }
}

fn compile(field: &str, source: &str) -> Result<Template, Diagnostic> {
    Template::compile(source, &engine_limits()).map_err(|error| diagnose(field, source, &error))
}

pub(crate) fn diagnose(field: &str, source: &str, error: &Error) -> Diagnostic {
    let mut diagnostic = Diagnostic::new(field, error.redacted().to_owned());
    let message = error.to_string();
    if message != error.redacted() {
        diagnostic = diagnostic.with_detail(message);
    }
    if let Some(span) = error.span() {
        diagnostic = diagnostic.at(source, span);
    }
    if let Some(hint) = error.hint() {
        diagnostic = diagnostic.with_hint(hint.to_owned());
    }
    match error.kind() {
        ErrorKind::MissingKey => diagnostic.with_cause(Cause::MissingKey),
        ErrorKind::Failed => diagnostic.with_cause(Cause::Raised),
        _ => diagnostic,
    }
}
