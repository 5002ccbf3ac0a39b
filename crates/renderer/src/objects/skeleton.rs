//! A template's output with a hole in place of each piece of untrusted text.
//!
//! Its structure is the one that the template's author wrote, so the real output must have the
//! same. Most subjects give the same skeleton, which is then parsed only once.

use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use nsconfig_yaml::{Content, Node, Scalar, parse_nodes};

use crate::Diagnostic;
use crate::output::Output;

/// A private-use character, which YAML reads like a letter.
pub(super) const HOLE: char = '\u{e000}';
const KEPT_SKELETONS: usize = 4;
const LARGEST_KEPT_BYTES: usize = 256 << 10;

pub(super) struct Skeleton {
    text: String,
    /// Where each hole starts.
    holes: Vec<usize>,
    pub documents: Vec<Node>,
    /// Whether every hole lies in a scalar, and none in a comment or an anchor.
    fillable: bool,
    bytes: usize,
}

/// The latest skeletons of one template.
pub(super) struct Skeletons {
    kept: RwLock<Vec<Arc<Skeleton>>>,
    largest_kept_bytes: usize,
}

impl Skeletons {
    /// They take at most `bytes` together.
    pub(super) fn within(bytes: usize) -> Self {
        Self {
            kept: RwLock::default(),
            largest_kept_bytes: LARGEST_KEPT_BYTES.min(bytes / KEPT_SKELETONS),
        }
    }

    pub(super) fn of(&self, field: &str, output: &Output) -> Result<Arc<Skeleton>, Diagnostic> {
        let kept = self.kept.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(skeleton) = kept.iter().find(|skeleton| skeleton.fits(output)) {
            return Ok(Arc::clone(skeleton));
        }
        drop(kept);
        let skeleton = Arc::new(Skeleton::parse(field, output)?);
        if skeleton.bytes <= self.largest_kept_bytes {
            let mut kept = self.kept.write().unwrap_or_else(PoisonError::into_inner);
            kept.truncate(KEPT_SKELETONS - 1);
            kept.insert(0, Arc::clone(&skeleton));
        }
        Ok(skeleton)
    }
}

impl Skeleton {
    fn parse(field: &str, output: &Output) -> Result<Self, Diagnostic> {
        let mut skeleton = Self {
            text: String::with_capacity(output.text.len()),
            holes: Vec::with_capacity(output.marks.len()),
            documents: Vec::new(),
            fillable: true,
            bytes: 0,
        };
        let mut end = 0;
        for mark in &output.marks {
            skeleton.text.push_str(&output.text[end..mark.start]);
            skeleton.holes.push(skeleton.text.len());
            skeleton.text.push(HOLE);
            end = mark.end;
        }
        skeleton.text.push_str(&output.text[end..]);
        let documents =
            parse_nodes(&skeleton.text).map_err(|error| match parse_nodes(&output.text) {
                Err(error) => invalid_yaml(field, output, &error),
                Ok(_) => escaped(field, output, skeleton.offset_in(output, error.offset)),
            })?;
        let mut in_scalar = vec![false; output.marks.len()];
        let mut bytes = skeleton.text.len();
        for document in &documents {
            visit(document, &mut |scalar| {
                bytes += size_of::<Node>() + scalar.map_or(0, |scalar| scalar.text.len());
                if let Some(scalar) = scalar {
                    let holes = skeleton.holes_in(scalar);
                    let is_exact = scalar.text.matches(HOLE).count() == holes.len();
                    in_scalar[holes].fill(is_exact);
                }
            });
        }
        Ok(Self {
            documents,
            fillable: !in_scalar.contains(&false),
            bytes,
            ..skeleton
        })
    }

    fn fits(&self, output: &Output) -> bool {
        let (own, other) = (self.text.as_bytes(), output.text.as_bytes());
        let (mut own_start, mut other_start) = (0, 0);
        self.holes.len() == output.marks.len()
            && self.holes.iter().zip(&output.marks).all(|(&hole, mark)| {
                let is_same = own[own_start..hole] == other[other_start..mark.start];
                (own_start, other_start) = (hole + HOLE.len_utf8(), mark.end);
                is_same
            })
            && own[own_start..] == other[other_start..]
    }

    /// The real output's documents, one for each of the skeleton's. `None` where all untrusted
    /// text means nothing to YAML, and can be put straight into the holes.
    pub(super) fn parse_unless_plain(
        &self,
        field: &str,
        output: &Output,
    ) -> Result<Option<Vec<Node>>, Diagnostic> {
        if self.fillable && (0..output.marks.len()).all(|index| is_plain(output.marked(index))) {
            return Ok(None);
        }
        match parse_nodes(&output.text) {
            Ok(documents) if documents.len() == self.documents.len() => Ok(Some(documents)),
            Ok(_) => Err(escaped(field, output, output.text.len())),
            Err(error) if error.is_limit => Err(invalid_yaml(field, output, &error)),
            // The skeleton is valid, so the untrusted text broke it.
            Err(error) => Err(escaped(field, output, error.offset)),
        }
    }

    /// The indices of the holes in one of its scalars, which are those of the output's marks.
    pub(super) fn holes_in(&self, scalar: &Scalar) -> Range<usize> {
        self.holes_before(scalar.span.start)..self.holes_before(scalar.span.end)
    }

    /// The place in the real output that corresponds to `offset`.
    pub(super) fn offset_in(&self, output: &Output, offset: usize) -> usize {
        match self.holes_before(offset).checked_sub(1) {
            Some(last) => {
                output.marks[last].end + offset.saturating_sub(self.holes[last] + HOLE.len_utf8())
            }
            None => offset,
        }
    }

    fn holes_before(&self, offset: usize) -> usize {
        self.holes.partition_point(|&hole| hole < offset)
    }
}

/// Calls `each` for every key and value, with the scalar where it is one.
fn visit(node: &Node, each: &mut impl FnMut(Option<&Scalar>)) {
    match &node.content {
        Content::Scalar(scalar) => return each(Some(scalar)),
        Content::Sequence(items) => items.iter().for_each(|item| visit(item, each)),
        Content::Mapping(entries) => entries.iter().for_each(|(key, value)| {
            each(Some(key));
            visit(value, each);
        }),
    }
    each(None);
}

/// Whether YAML reads this text as it would one letter, wherever it stands.
fn is_plain(text: &str) -> bool {
    text.starts_with(|character: char| character.is_ascii_alphanumeric())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_./@+=".contains(&byte))
}

fn invalid_yaml(field: &str, output: &Output, error: &nsconfig_yaml::Error) -> Diagnostic {
    let diagnostic = if error.is_limit {
        Diagnostic::new(
            field,
            format!("the output passes a limit: {}", error.message),
        )
    } else {
        Diagnostic::new(field, "the output is not valid YAML")
            .with_detail(format!("the output is not valid YAML: {}", error.message))
    };
    diagnostic.at_output(&output.text, error.offset..error.offset)
}

/// Untrusted text left its scalar, which showed at `offset` of the real output.
pub(super) fn escaped(field: &str, output: &Output, offset: usize) -> Diagnostic {
    let suspects = || {
        (0..output.marks.len())
            .filter(|&index| !is_plain(output.marked(index)))
            .map(|index| &output.marks[index])
    };
    let culprit = suspects()
        .rfind(|mark| mark.start <= offset)
        .or_else(|| suspects().next());
    Diagnostic::new(
        field,
        "text from the subject or a lookup does not stay within one YAML value",
    )
    .with_hint(
        "print it through `quote`; to use it as structure, pass it through `fromYaml` and `toYaml`",
    )
    .at_output(&output.text, culprit.cloned().unwrap_or(offset..offset))
}
