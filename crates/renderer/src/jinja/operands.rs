//! Finds the operands of `~` and `in`, which minijinja turns into text before it charges for that,
//! and those of comparisons.

use std::ops::Range;

use minijinja::machinery::Token;

pub(super) type Tag<'a> = [(Token<'a>, Range<usize>)];

/// Each operand's place in the source. Plain literals are left out.
pub(super) fn of_text_operators(tag: &Tag<'_>) -> Vec<Range<usize>> {
    let mut operands = Vec::new();
    for index in 1..tag.len() {
        if matches!(tag[index].0, Token::Tilde) {
            operands.push(index - length(tag, (0..index).rev(), -1, true)..index);
            operands.push(index + 1..index + 1 + length(tag, index + 1..tag.len(), 1, true));
        } else if is_membership(tag, index) {
            let end = index - usize::from(matches!(tag[index - 1].0, Token::Ident("not")));
            operands.push(end - length(tag, (0..end).rev(), -1, false)..end);
        }
    }
    places(tag, operands)
}

/// Both sides of `==` and its like, and what `in` searches.
pub(super) fn of_comparisons(tag: &Tag<'_>) -> Vec<Range<usize>> {
    let mut operands = Vec::new();
    for index in 1..tag.len() {
        let is_comparison = matches!(
            tag[index].0,
            Token::Eq | Token::Ne | Token::Lt | Token::Lte | Token::Gt | Token::Gte
        );
        if is_comparison {
            operands.push(index - length(tag, (0..index).rev(), -1, false)..index);
        }
        if is_comparison || is_membership(tag, index) {
            operands.push(index + 1..index + 1 + length(tag, index + 1..tag.len(), 1, false));
        }
    }
    places(tag, operands)
}

/// Whether this is the operator `in`, and not the keyword of a loop.
fn is_membership(tag: &Tag<'_>, index: usize) -> bool {
    let is_in = |index: usize| matches!(tag[index].0, Token::Ident("in")) && is_keyword(tag, index);
    let is_loop = matches!(tag, [(Token::BlockStart, _), (Token::Ident("for"), _), ..]);
    is_in(index) && (!is_loop || (0..index).any(is_in))
}

fn places(tag: &Tag<'_>, mut operands: Vec<Range<usize>>) -> Vec<Range<usize>> {
    operands.retain(|tokens| {
        !matches!(
            tag[tokens.clone()],
            [] | [(Token::Str(_) | Token::String(_) | Token::Int(_), _)]
        )
    });
    operands.dedup();
    operands
        .into_iter()
        .map(|tokens| tag[tokens.start].1.start..tag[tokens.end - 1].1.end)
        .collect()
}

/// How many of these tokens belong to one operand. `opening` is 1 when going forward, and -1 when going back.
fn length(
    tag: &Tag<'_>,
    indices: impl Iterator<Item = usize>,
    opening: i32,
    ends_at_sums: bool,
) -> usize {
    let mut depth = 0;
    let belongs = |index: &usize| {
        match tag[*index].0 {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += opening,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => depth -= opening,
            _ if depth > 0 => {}
            Token::Tilde | Token::Plus => return !ends_at_sums,
            Token::Minus => return !ends_at_sums || !ends_a_value(tag, index - 1),
            Token::Ident(_) => return !is_keyword(tag, *index),
            Token::Str(_)
            | Token::String(_)
            | Token::Int(_)
            | Token::Int128(_)
            | Token::Float(_) => {}
            Token::Mul
            | Token::Div
            | Token::FloorDiv
            | Token::Pow
            | Token::Mod
            | Token::Dot
            | Token::Pipe => {}
            _ => return false,
        }
        depth >= 0
    };
    indices.take_while(belongs).count()
}

/// A tag's own name, or an operator that binds less tightly than `~`. After `.`, `|` or `is`, the same words are names.
fn is_keyword(tag: &Tag<'_>, index: usize) -> bool {
    match &tag[..=index] {
        [(Token::BlockStart, _), _] => true,
        [.., (Token::Dot | Token::Pipe | Token::Ident("is"), _), _]
        | [.., (Token::Ident("is"), _), (Token::Ident("not"), _), _] => false,
        [.., (Token::Ident(word), _)] => {
            ["in", "not", "and", "or", "if", "else", "recursive"].contains(word)
        }
        _ => false,
    }
}

fn ends_a_value(tag: &Tag<'_>, index: usize) -> bool {
    match tag[index].0 {
        Token::Ident(_) => !is_keyword(tag, index),
        Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Int128(_) | Token::Float(_) => {
            true
        }
        Token::ParenClose | Token::BracketClose | Token::BraceClose => true,
        _ => false,
    }
}
