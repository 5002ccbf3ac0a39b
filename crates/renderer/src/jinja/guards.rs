//! Filters that are put into a template's text before it is compiled, since minijinja has no other hooks.

use std::ops::Range;

use minijinja::machinery::Token;

use super::kept;
use super::operands::{self, Tag};

/// On what is compared or searched, which must be seen unshifted.
pub(super) const COMPARED: &str = "nsconfig_compared";
/// On a `""` that stands by itself as an argument of `lookup`.
pub(super) const ALL: &str = "nsconfig_all";
/// On what is printed, where it is more trusted than the subject.
pub(super) const LITERAL: &str = "nsconfig_literal";
pub(super) const LOOKED_UP: &str = "nsconfig_looked_up";
/// Jinja's `namespace()`, whose own name is that of a variable.
pub(super) const NAMESPACE: &str = "nsconfig_namespace";

#[derive(Default)]
pub(super) struct Guards {
    /// What is put in at which offset. Of two at one offset, the one that closes the shorter span comes first.
    insertions: Vec<((usize, usize), String)>,
}

impl Guards {
    pub(super) fn wrap(&mut self, span: Range<usize>, filter: &str) {
        self.insertions.push(((span.start, 0), "((".to_owned()));
        self.insertions
            .push(((span.end, span.len()), format!(")|{filter})")));
    }

    pub(super) fn comment_out(&mut self, span: Range<usize>) {
        self.insertions.push(((span.start, 0), "{#".to_owned()));
        self.insertions.push(((span.end, 0), "#}".to_owned()));
    }

    pub(super) fn add_for(&mut self, tag: &Tag<'_>) {
        for operand in operands::of_text_operators(tag) {
            self.wrap(operand, kept::OPERAND);
        }
        for operand in operands::of_comparisons(tag) {
            self.wrap(operand, COMPARED);
        }
        for index in 1..tag.len() {
            match &tag[index - 1..] {
                [(Token::Dot, _), ..] => {}
                [_, (Token::Ident("lookup"), _), (Token::ParenOpen, _), ..] => {
                    self.add_for_lookup(&tag[index + 1..])
                }
                [
                    _,
                    (Token::Ident("namespace"), span),
                    (Token::ParenOpen, _),
                    ..,
                ] => {
                    let prefix = NAMESPACE.trim_end_matches("namespace");
                    self.insertions.push(((span.start, 1), prefix.to_owned()));
                }
                _ => {}
            }
        }
    }

    /// `call` starts at the opening parenthesis.
    fn add_for_lookup(&mut self, call: &Tag<'_>) {
        let mut depth = 0;
        for (index, (token, _)) in call.iter().enumerate() {
            match token {
                Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
                Token::ParenClose | Token::BracketClose | Token::BraceClose => depth -= 1,
                _ => {}
            }
            match &call[index..] {
                _ if depth == 0 => return,
                [
                    (Token::Comma | Token::ParenOpen, _),
                    (Token::Str(""), span),
                    (Token::Comma | Token::ParenClose, _),
                    ..,
                ] if depth == 1 => {
                    self.wrap(span.clone(), ALL);
                }
                _ => {}
            }
        }
    }

    pub(super) fn apply(&mut self, source: &str) -> String {
        self.insertions.sort_by_key(|(place, _)| *place);
        let mut text = String::new();
        let mut start = 0;
        for ((offset, _), guard) in &self.insertions {
            text.extend([&source[start..*offset], guard]);
            start = *offset;
        }
        text + &source[start..]
    }

    pub(super) fn original_offset(&self, mut offset: usize) -> usize {
        for ((at, _), guard) in &self.insertions {
            if offset <= *at {
                break;
            }
            offset = offset.saturating_sub(guard.len()).max(*at);
        }
        offset
    }
}
