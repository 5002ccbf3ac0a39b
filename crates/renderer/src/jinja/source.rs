//! Checks on a template's text that minijinja leaves until it runs, or does not make.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use minijinja::machinery::{Token, tokenize};
use minijinja::{Environment, Template};
use nsconfig_gotemplate::{Budget, ErrorKind, NoHost};

use super::environment::has_filter;
use super::guards::{self, Guards};
use super::operands::Tag;
use super::{kept, variables};
use crate::context::Role;
use crate::diagnostic::{Diagnostic, HELPERS_FIELD};
use crate::limits::engine_limits;
use crate::output::Origin;

/// In one tag. minijinja compiles a chain of them by recursion.
const MAX_OPERATORS: usize = 500;

const MAX_ASSIGNMENTS: usize = 1_000;

#[derive(Default)]
pub(super) struct Source {
    /// The helpers, and then the template.
    pub text: String,
    template_start: usize,
    pub looks_up: bool,
    guards: Guards,
    /// For each `{{ }}`, by where it starts, the place of its expression.
    prints: BTreeMap<usize, Range<usize>>,
    /// The last use of each name.
    names: BTreeMap<String, Range<usize>>,
    assigned: HashSet<String>,
    assignments: usize,
    /// For each open block, how many levels it adds: one, and one for each `elif`.
    open: Vec<usize>,
}

impl Source {
    pub(super) fn check(
        field: &str,
        helpers: &str,
        text: &str,
        environment: &Environment<'_>,
    ) -> Result<Self, Diagnostic> {
        let limit = engine_limits().template_bytes;
        if text.len() > limit {
            return Err(Diagnostic::new(
                field,
                format!("the template passes the limit on size ({limit} bytes)"),
            ));
        }
        // The comment keeps a `-%}` of the helpers from trimming the template.
        let separator = if helpers.is_empty() { "" } else { "{##}" };
        let text = &[helpers, separator, text].concat();
        let mut source = Self {
            text: text.clone(),
            template_start: helpers.len() + separator.len(),
            ..Self::default()
        };
        let mut tag = Vec::new();
        // The parser will report whatever the tokenizer stumbles on.
        for (token, span) in
            tokenize(text, false, environment.syntax().clone()).map_while(Result::ok)
        {
            let span = span.start_offset as usize..span.end_offset as usize;
            match token {
                Token::TemplateData(_) | Token::VariableStart
                    if span.start < helpers.len() && source.open.is_empty() =>
                {
                    source.silence(span)?;
                }
                Token::TemplateData(_) => {}
                Token::VariableEnd | Token::BlockEnd => {
                    source.check_tag(field, &std::mem::take(&mut tag), environment)?
                }
                token => tag.push((token, span)),
            }
        }
        source.check_size(field, &tag).map(|()| source)
    }

    /// For what the helpers hold outside any macro.
    fn silence(&mut self, span: Range<usize>) -> Result<(), Diagnostic> {
        let stray = self.text[span.clone()].trim_start();
        if !stray.is_empty() {
            let error = Diagnostic::new(
                HELPERS_FIELD,
                "this is outside any macro, and would be printed by every template",
            );
            return Err(error.at(&self.text, span.end - stray.len()..span.end));
        }
        self.guards.comment_out(span);
        Ok(())
    }

    /// Points at a place in the helpers or in the template.
    pub(super) fn locate(&self, error: Diagnostic, span: Range<usize>) -> Diagnostic {
        let (helpers, template) = self.text.split_at(self.template_start);
        match span.start.checked_sub(self.template_start) {
            Some(start) => error.at(
                template,
                start..span.end.saturating_sub(self.template_start),
            ),
            None => error
                .in_field(HELPERS_FIELD)
                .at(helpers.trim_end_matches("{##}"), span),
        }
    }

    pub(super) fn assigned(&self) -> impl Iterator<Item = &str> {
        self.assigned.iter().map(String::as_str)
    }

    /// Has each of these `{{ }}`, given by an offset within it, tell its origin when it prints.
    pub(super) fn label_prints(&mut self, prints: Vec<(usize, Origin)>) {
        for (offset, origin) in prints {
            let filter = if origin == Origin::Literal {
                guards::LITERAL
            } else {
                guards::LOOKED_UP
            };
            if let Some((_, place)) = self.prints.range(..=offset).next_back() {
                self.guards.wrap(place.clone(), filter);
            }
        }
    }

    fn check_tag(
        &mut self,
        field: &str,
        tag: &Tag<'_>,
        environment: &Environment<'_>,
    ) -> Result<(), Diagnostic> {
        self.check_size(field, tag)?;
        self.check_blocks(field, tag)?;
        for pair in tag.windows(2) {
            let [(before, _), (Token::Ident(name), span)] = pair else {
                continue;
            };
            self.looks_up |= *name == "lookup";
            match before {
                Token::Pipe if !has_filter(environment, name) => {
                    return Err(self.unknown(
                        field,
                        "filter",
                        name,
                        span,
                        nsconfig_gotemplate::function_names()
                            .chain(["default", "length", "tojson"]),
                    ));
                }
                Token::Pipe | Token::Dot => {}
                _ => _ = self.names.insert((*name).to_owned(), span.clone()),
            }
        }
        self.guards.add_for(tag);
        if let [(Token::VariableStart, start), rest @ ..] = tag
            && let (Some((_, first)), Some((_, last))) = (rest.first(), rest.last())
        {
            self.prints.insert(start.start, first.start..last.end);
        }
        if let [
            (Token::BlockStart, _),
            (Token::Ident("set" | "macro"), _),
            rest @ ..,
        ] = tag
        {
            self.note_assignment(rest);
        }
        if self.assignments > MAX_ASSIGNMENTS {
            let message = format!("the template passes the limit of {MAX_ASSIGNMENTS} `set` tags");
            return Err(Diagnostic::new(field, message));
        }
        Ok(())
    }

    fn check_blocks(&mut self, field: &str, tag: &Tag<'_>) -> Result<(), Diagnostic> {
        let [
            (Token::BlockStart, _),
            (Token::Ident(keyword), span),
            rest @ ..,
        ] = tag
        else {
            return Ok(());
        };
        match (*keyword, self.open.last_mut()) {
            ("set", _) if rest.iter().any(|(token, _)| matches!(token, Token::Assign)) => {}
            ("if" | "for" | "with" | "set" | "macro" | "call" | "filter" | "autoescape", _) => {
                self.open.push(1)
            }
            ("elif", Some(levels)) => *levels += 1,
            _ if keyword.starts_with("end") => _ = self.open.pop(),
            _ => {}
        }
        let nesting = engine_limits().nesting;
        if self.open.iter().sum::<usize>() > nesting {
            let message = format!(
                "the template passes the limit on nesting ({nesting} levels of blocks and `elif`)"
            );
            return Err(self.locate(Diagnostic::new(field, message), span.clone()));
        }
        Ok(())
    }

    fn check_size(&self, field: &str, tag: &Tag<'_>) -> Result<(), Diagnostic> {
        let nesting = engine_limits().nesting;
        let (mut depth, mut operators) = (0_usize, 0);
        for (token, span) in tag {
            match token {
                Token::ParenOpen | Token::BracketOpen => {
                    (depth, operators) = (depth + 1, operators + 1)
                }
                Token::BraceOpen => depth += 1,
                Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                    depth = depth.saturating_sub(1)
                }
                Token::Ident("and" | "or" | "not" | "if" | "is" | "in") => operators += 1,
                Token::Ident(_)
                | Token::Str(_)
                | Token::String(_)
                | Token::Int(_)
                | Token::Float(_)
                | Token::Comma
                | Token::Colon => {}
                _ => operators += 1,
            }
            let what = match (depth > nesting, operators > MAX_OPERATORS) {
                (true, _) => format!("nesting ({nesting} levels)"),
                (_, true) => format!("operators in one tag ({MAX_OPERATORS})"),
                _ => continue,
            };
            let error = Diagnostic::new(field, format!("the template passes the limit on {what}"));
            return Err(self.locate(error, span.clone()));
        }
        Ok(())
    }

    /// `rest` is what follows `set` or `macro`.
    fn note_assignment(&mut self, rest: &Tag<'_>) {
        let (mut depth, mut filter) = (0, kept::CHECK);
        for (index, (token, span)) in rest.iter().enumerate() {
            match token {
                Token::Ident(name) => _ = self.assigned.insert((*name).to_owned()),
                Token::Dot => filter = kept::COPY,
                Token::ParenOpen => depth += 1,
                Token::ParenClose => depth -= 1,
                Token::Assign if depth == 0 => {
                    if let Some((_, last)) = rest[index + 1..].last() {
                        self.assignments += 1;
                        self.guards.wrap(span.end..last.end, filter);
                    }
                    return;
                }
                _ => {}
            }
        }
    }

    /// A name that nothing defines is a typo. Left until the template runs, it would count as a
    /// missing key, and so as no match.
    pub(super) fn check_names(
        &self,
        field: &str,
        role: Role,
        template: &Template<'_, '_>,
        environment: &Environment<'_>,
    ) -> Result<(), Diagnostic> {
        let known = || {
            let given = variables::names(role).map(|name| -> &str { name });
            given
                .chain(environment.globals().map(|(name, _)| name))
                .chain(["caller", "loop"])
        };
        let used = template.undeclared_variables(false);
        let mut unknown = self
            .names
            .iter()
            .filter(|(name, _)| used.contains(*name) && !self.assigned.contains(*name));
        // One macro may be for subjects, and another for `scope: Config`.
        let is_in_some_role = |name: &str| {
            let roles = [Role::ForSubject, Role::ForConfig];
            roles
                .into_iter()
                .flat_map(variables::names)
                .any(|known| known == name)
        };
        let is_unknown = |name: &str, span: &Range<usize>| {
            known().all(|known| known != name)
                && !(span.start < self.template_start && is_in_some_role(name))
        };
        match unknown.find(|(name, span)| is_unknown(name, span)) {
            Some((name, span)) => Err(self.unknown(field, "name", name, span, known())),
            None => Ok(()),
        }
    }

    fn unknown<'a>(
        &self,
        field: &str,
        what: &str,
        name: &str,
        span: &Range<usize>,
        known: impl Iterator<Item = &'a str>,
    ) -> Diagnostic {
        // Go's engine says why a function such as `now` is left out.
        let refusal =
            nsconfig_gotemplate::call(name, &[], &NoHost, &mut Budget::new(engine_limits())).err();
        if let Some(refusal) = refusal.filter(|error| error.kind() == ErrorKind::Unrepeatable) {
            return self.locate(crate::go::diagnose(field, "", &refusal), span.clone());
        }
        let error = self.locate(
            Diagnostic::new(field, format!("the {what} `{name}` is not defined")),
            span.clone(),
        );
        let start = name[..name.floor_char_boundary(64)].to_lowercase();
        match known
            .map(|candidate| {
                (
                    strsim::osa_distance(&start, &candidate.to_lowercase()),
                    candidate.len().abs_diff(name.len()),
                    candidate,
                )
            })
            .min()
        {
            Some((distance, _, candidate)) if distance <= start.len().div_ceil(3) => {
                error.with_hint(format!("did you mean `{candidate}`?"))
            }
            _ => error,
        }
    }

    /// The text to compile.
    pub(super) fn guarded(&mut self) -> String {
        self.guards.apply(&self.text)
    }

    /// The place in the user's text for one in the guarded text.
    pub(super) fn original_offset(&self, offset: usize) -> usize {
        self.guards.original_offset(offset)
    }
}
