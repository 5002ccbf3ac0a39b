//! YAML as Kubernetes reads it: `yes` is true, `0644` is octal, `<<` merges, and the last of two
//! equal keys wins. The result is always JSON.

mod emit;
mod resolve;
mod tree;

use serde_json::Value;

pub use emit::write_document;
pub use resolve::reads_as_text;
pub use tree::{
    Content, MAX_ALIAS_BYTES, MAX_DEPTH, MAX_NODES, Node, Scalar, Style, Tag, parse_nodes,
};

/// Reads every document of a stream. An empty document is null.
pub fn parse_documents(text: &str) -> Result<Vec<Value>, Error> {
    values(text, usize::MAX).collect()
}

/// Reads a file as kubectl does. That ends the last line, which a block scalar there keeps, and
/// lets a comment follow a closing quote or bracket with no space.
pub fn parse_manifests(text: &str) -> Result<Vec<Value>, Error> {
    /// Each costs another reading.
    const MAX_CLOSE_COMMENTS: usize = 100;
    let mut text = text.to_owned();
    if !text.ends_with('\n') {
        text.push('\n');
    }
    for _ in 0..MAX_CLOSE_COMMENTS {
        match parse_documents(&text) {
            Err(error) if is_close_comment(&text, error.offset) => text.insert(error.offset, ' '),
            result => return result,
        }
    }
    parse_documents(&text)
}

/// The parser has no option for these.
fn is_close_comment(text: &str, offset: usize) -> bool {
    let parts = text.split_at_checked(offset);
    parts.is_some_and(|(before, after)| {
        after.starts_with('#') && before.ends_with(['"', '\'', ']', '}'])
    })
}

/// Reads the first document, up to [`MAX_NODES`]. It is null where there is none.
pub fn parse_first(text: &str) -> Result<Value, Error> {
    values(text, MAX_NODES).next().unwrap_or(Ok(Value::Null))
}

fn values(text: &str, max_nodes: usize) -> impl Iterator<Item = Result<Value, Error>> {
    tree::Documents::new(text, max_nodes).map(|node| {
        let value = node?.into_value();
        value.map_err(|(offset, problem)| Error::at(text, offset, problem))
    })
}

/// A fault in YAML text. The message quotes nothing from the text but one stray character.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    pub message: String,
    /// In bytes from the start of the text.
    pub offset: usize,
    pub line: usize,
    pub column: usize,
    /// Whether the text is refused for its size or depth, and may well be valid.
    pub is_limit: bool,
}

impl Error {
    fn at(text: &str, offset: usize, message: impl Into<String>) -> Self {
        let (line, column) = line_and_column(text, offset);
        Self {
            message: message.into(),
            offset,
            line,
            column,
            is_limit: false,
        }
    }

    fn limit(text: &str, offset: usize, message: String) -> Self {
        Self {
            is_limit: true,
            ..Self::at(text, offset, message)
        }
    }
}

/// The place of a byte offset, counted from 1 and in characters.
pub fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line_start = before.rfind('\n').map_or(0, |index| index + 1);
    (
        before.matches('\n').count() + 1,
        before[line_start..].chars().count() + 1,
    )
}
