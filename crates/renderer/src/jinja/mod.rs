//! Jinja templates, on minijinja.
//!
//! minijinja cannot follow a string back to the subject, so all that an expression prints counts
//! as untrusted. Where a macro or a helper such as `toYaml` gives a mix of structure and text, a
//! second run tells the two apart: see [`shift`].

mod calls;
mod convert;
mod diagnose;
mod environment;
mod guards;
mod helpers;
mod kept;
mod operands;
mod origins;
mod run;
mod shift;
mod source;
pub(crate) mod tree;
mod values;
mod variables;

use std::collections::HashSet;
use std::sync::Arc;

use minijinja::machinery::{Token, tokenize};
use minijinja::{Environment, ErrorKind, OutputSpanKind, Value};
use nsconfig_gotemplate::KeyWatch;

use crate::context::{Context, Role};
use crate::diagnostic::{Cause, Diagnostic, HELPERS_FIELD};
use crate::limits::engine_limits;
use crate::lookup::Lookups;
use crate::output::Output;
use calls::{LookupCall, TracedLookups};
use diagnose::{diagnose, spelled_key};
use run::{Mode, Run, with_lookups};
use source::Source;

const NAME: &str = "template";

pub(crate) struct Prelude {
    values: Value,
    helpers: String,
    /// The macros and variables that the helpers define.
    defined: HashSet<String>,
    helpers_tokens: usize,
    is_bundle: bool,
    status: Arc<KeyWatch>,
}

pub(crate) struct Program {
    environment: Environment<'static>,
    source: Source,
    lookup_calls: Vec<LookupCall>,
    role: Role,
    values: Value,
    status: Arc<KeyWatch>,
}

/// Up to the first fault, which the parser reports.
fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let tokens = tokenize(text, false, environment::shared().syntax().clone());
    tokens.map_while(Result::ok).map(|(token, _)| token)
}

impl Prelude {
    pub(crate) fn compile(
        helpers: &str,
        values: &serde_json::Value,
        is_bundle: bool,
        status: Arc<KeyWatch>,
    ) -> Result<Self, Diagnostic> {
        let mut prelude = Self {
            values: variables::trusted(values),
            helpers: helpers.to_owned(),
            defined: HashSet::new(),
            helpers_tokens: tokens(helpers).count(),
            is_bundle,
            status,
        };
        if !helpers.is_empty() {
            // By themselves first, so that a block that they leave open is not closed by a template.
            prelude.build(Role::ForSubject, HELPERS_FIELD, "", helpers, false)?;
            let program = prelude.build(Role::ForSubject, HELPERS_FIELD, helpers, "", true)?;
            prelude.defined = program.source.assigned().map(str::to_owned).collect();
        }
        Ok(prelude)
    }

    pub(crate) fn program(
        &self,
        role: Role,
        field: &str,
        text: &str,
    ) -> Result<Program, Diagnostic> {
        let helpers = if self.serves(text) { &self.helpers } else { "" };
        self.build(role, field, helpers, text, true)
    }

    /// The bytes and the tokens that compiling `text` takes. Those of the helpers count where it uses them.
    pub(crate) fn size_of(&self, text: &str) -> (usize, usize) {
        let own = (text.len(), tokens(text).count());
        match self.serves(text) {
            true => (own.0 + self.helpers.len(), own.1 + self.helpers_tokens),
            false => own,
        }
    }

    /// Whether `text` names anything that the helpers define.
    fn serves(&self, text: &str) -> bool {
        !self.defined.is_empty()
            && tokens(text)
                .any(|token| matches!(token, Token::Ident(name) if self.defined.contains(name)))
    }

    fn build(
        &self,
        role: Role,
        field: &str,
        helpers: &str,
        text: &str,
        checks_names: bool,
    ) -> Result<Program, Diagnostic> {
        let mut environment = environment::shared().clone();
        environment.set_fuel(Some(role.limits().steps as u64));
        let mut source = Source::check(field, helpers, text, &environment)?;
        let tree = minijinja::machinery::parse(&source.text, NAME, environment.syntax().clone());
        let trace = tree.map(|tree| origins::trace(&[tree], source.text.len(), self.is_bundle));
        let trace = trace.unwrap_or_default();
        source.label_prints(trace.prints);
        environment
            .add_template_owned(NAME, source.guarded())
            .map_err(|error| diagnose(field, &source, &error, role))?;
        let program = Program {
            environment,
            source,
            lookup_calls: trace.lookups,
            role,
            values: self.values.clone(),
            status: Arc::clone(&self.status),
        };
        if checks_names {
            program
                .source
                .check_names(field, role, &program.template(), &program.environment)?;
        }
        Ok(program)
    }
}

impl Program {
    pub(crate) fn execute(
        &self,
        field: &str,
        context: &Context<'_>,
        lookups: &Lookups<'_>,
    ) -> Result<Output, Diagnostic> {
        let variables = context
            .jinja
            .get_or_init(|| variables::of(context, &self.status));
        let own_values = context.own_values().map(variables::trusted);
        let values = own_values.as_ref().unwrap_or(&self.values);
        match self.source.looks_up {
            true => with_lookups(
                &TracedLookups {
                    lookups,
                    calls: &self.lookup_calls,
                },
                || self.output(field, variables, values),
            ),
            false => self.output(field, variables, values),
        }
    }

    /// The template's text, after that of the helpers where it uses them.
    pub(crate) fn source(&self) -> &str {
        &self.source.text
    }

    fn template(&self) -> minijinja::Template<'_, '_> {
        self.environment
            .get_template(NAME)
            .expect("it was added by `compile`")
    }

    fn output(&self, field: &str, variables: &Value, values: &Value) -> Result<Output, Diagnostic> {
        let template = self.template();
        let start = |mode| Run::start(mode, self.role, variables, values);
        let (plain, context) = start(Mode::Plain);
        let (text, spans) = template.render_with_spans(context).map_err(|error| {
            let diagnostic = diagnose(field, &self.source, &error, self.role);
            // Then the config is at fault, and no subject.
            match spelled_key(&error).is_some_and(|key| plain.misses.contains(key)) {
                true => diagnostic.with_cause(Cause::Other),
                false => diagnostic,
            }
        })?;
        // `object.status.phase != "Failed"` does not hold of an object that has no phase yet.
        if self.role == Role::Readiness && plain.compared_undefined() {
            return Err(Diagnostic::new(field, "a key is missing").with_cause(Cause::MissingKey));
        }
        let limit = engine_limits().output_bytes;
        if text.len() > limit {
            return Err(Diagnostic::new(
                field,
                format!("the template passes the limit on output ({limit} bytes)"),
            ));
        }
        if plain.printed_a_mix() {
            let (_, context) = start(Mode::Shifted);
            match template
                .render(context)
                .map(|shifted| shift::restore(&shifted))
            {
                Ok(output) if output.text == text => return Ok(output),
                Err(error) if error.kind() == ErrorKind::OutOfFuel => {
                    return Err(diagnose(field, &self.source, &error, self.role));
                }
                // A template that examines shifted text can take another course, and then tells nothing.
                _ => {}
            }
        }
        let printed = spans
            .iter()
            .filter(|span| span.kind() == OutputSpanKind::Expression);
        let (blanks, marks): (Vec<_>, Vec<_>) = printed
            .map(|span| span.output_range())
            .partition(|range| range.is_empty());
        // Which of them were meant to be empty cannot be told.
        let blanks = blanks
            .into_iter()
            .filter(|_| plain.printed_a_mix())
            .map(|range| range.start);
        Ok(Output {
            text,
            marks,
            blanks: blanks.collect(),
            ..Output::default()
        })
    }
}
