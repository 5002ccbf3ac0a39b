//! A compiled template.

use std::{fmt, ops::Range, sync::Arc};

use crate::{Budget, Error, Host, Limits, Result, Text, Value, exec, syntax};

/// Compiled once, and executed from any number of threads.
pub struct Template {
    program: syntax::Program,
    helpers: Option<Arc<Template>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    pub text: String,
    /// The bytes of `text` that came from marked text: ascending, not empty, not touching.
    pub marks: Vec<Range<usize>>,
    /// Where empty text was printed, ascending.
    pub blanks: Vec<usize>,
}

impl Template {
    pub fn compile(source: &str, limits: &Limits) -> Result<Self> {
        let program = syntax::parse(&Text::from(source), limits)?;
        Ok(Self {
            program,
            helpers: None,
        })
    }

    /// Lets it call what `helpers` defines. Its own definitions come first.
    pub fn with_helpers(self, helpers: Option<Arc<Self>>) -> Self {
        Self { helpers, ..self }
    }

    pub fn program(&self) -> &syntax::Program {
        &self.program
    }

    /// Afterwards, [`Budget::missing_key`] tells whether an absent key was read.
    pub fn execute(&self, data: &Value, host: &dyn Host, budget: &mut Budget) -> Result<Output> {
        let helpers = self.helpers.as_ref().map(|helpers| &helpers.program);
        let output = exec::run(&self.program, helpers, data, host, budget)?;
        let blanks = output.blanks().to_vec();
        let (bytes, mut marks) = output.into_parts();
        let text = String::from_utf8(bytes).map_err(|_| {
            Error::execution("the output is not UTF-8")
                .with_hint("binary data needs `b64enc`; `trunc` and `substr` count bytes")
        })?;
        // Pieces cut by bytes can meet again as one character.
        for mark in &mut marks {
            *mark = text.floor_char_boundary(mark.start)..text.ceil_char_boundary(mark.end);
        }
        marks.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = next.end;
            }
            touches
        });
        Ok(Output {
            text,
            marks,
            blanks,
        })
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Template").finish_non_exhaustive()
    }
}
