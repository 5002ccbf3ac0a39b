//! Jinja templates, on minijinja.
//!
//! minijinja cannot follow a string back to the subject, so all that an expression prints counts
//! as untrusted. Where a macro or a helper such as `toYaml` gives a mix of structure and text, a
//! second run tells the two apart: see [`shift`].

mod convert;
mod diagnose;
mod environment;
mod helpers;
mod kept;
mod operands;
mod run;
mod shift;
mod source;
pub(crate) mod tree;

use std::sync::{Arc, mpsc};

use minijinja::{Environment, ErrorKind, OutputSpanKind};

use crate::Diagnostic;
use crate::limits::engine_limits;
use crate::lookup::Lookups;
use crate::output::Output;
use diagnose::diagnose;
pub(crate) use run::Variables;
use run::{Mode, Request, Run};
use source::Source;

const NAME: &str = "template";

pub(crate) struct Program {
    environment: Environment<'static>,
    source: Source,
}

impl Program {
    pub(crate) fn compile(field: &str, text: &str) -> Result<Self, Diagnostic> {
        let mut environment = environment::shared().clone();
        let source = Source::check(field, text, &environment)?;
        environment
            .add_template_owned(NAME, source.guarded())
            .map_err(|error| diagnose(field, &source, &error))?;
        let program = Self {
            environment,
            source,
        };
        program
            .source
            .check_names(field, &program.template(), &program.environment)?;
        Ok(program)
    }

    pub(crate) fn execute(
        &self,
        field: &str,
        variables: &Arc<Variables>,
        lookups: &Lookups<'_>,
    ) -> Result<Output, Diagnostic> {
        if !self.source.looks_up {
            return self.output(field, variables, None);
        }
        // minijinja's functions cannot borrow, so the template runs aside and asks this thread.
        let (sender, requests) = mpsc::channel::<Request>();
        std::thread::scope(|scope| {
            let worker = std::thread::Builder::new()
                .spawn_scoped(scope, move || self.output(field, variables, Some(sender)));
            requests
                .into_iter()
                .for_each(|request| request.answer(lookups));
            match worker.map(|worker| worker.join()) {
                Ok(Ok(result)) => result,
                _ => Err(Diagnostic::new(field, "the template's thread failed")),
            }
        })
    }

    fn template(&self) -> minijinja::Template<'_, '_> {
        self.environment
            .get_template(NAME)
            .expect("it was added by `compile`")
    }

    fn output(
        &self,
        field: &str,
        variables: &Arc<Variables>,
        lookups: Option<mpsc::Sender<Request>>,
    ) -> Result<Output, Diagnostic> {
        let template = self.template();
        let (plain, context) = Run::start(Mode::Plain, variables, lookups.clone());
        let (text, spans) = template
            .render_with_spans(context)
            .map_err(|error| diagnose(field, &self.source, &error))?;
        let limit = engine_limits().output_bytes;
        if text.len() > limit {
            return Err(Diagnostic::new(
                field,
                format!("the template passes the limit on output ({limit} bytes)"),
            ));
        }
        if plain.printed_a_mix() {
            let (_, context) = Run::start(Mode::Shifted, variables, lookups);
            match template
                .render(context)
                .map(|shifted| shift::restore(&shifted))
            {
                Ok(output) if output.text == text => return Ok(output),
                Err(error) if error.kind() == ErrorKind::OutOfFuel => {
                    return Err(diagnose(field, &self.source, &error));
                }
                // A template that examines shifted text can take another course, and then tells nothing.
                _ => {}
            }
        }
        let printed = spans
            .iter()
            .filter(|span| span.kind() == OutputSpanKind::Expression);
        let marks = printed
            .map(|span| span.output_range())
            .filter(|range| !range.is_empty())
            .collect();
        Ok(Output {
            text,
            marks,
            name_marks: Vec::new(),
        })
    }
}
