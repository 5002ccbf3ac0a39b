//! Finds which marks lie in which part of an object.

use std::ops::Range;

use nsconfig_yaml::{Content, Node, Scalar};

use super::skeleton::{HOLE, Skeleton};
use crate::output::{Origin, Output};

/// A value of the skeleton. The builder has checked that the real value has the same structure.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub skeleton: &'a Skeleton,
    pub output: &'a Output,
    pub node: &'a Node,
}

impl<'a> Part<'a> {
    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        let items = match &self.node.content {
            Content::Sequence(items) => &items[..],
            _ => &[],
        };
        items.iter().map(move |node| Self { node, ..self })
    }

    fn entries(self) -> &'a [(Scalar, Node)] {
        match &self.node.content {
            Content::Mapping(entries) => entries,
            _ => &[],
        }
    }

    /// The last entry with this key. `None` also where untrusted text spells it with escapes.
    fn entry(self, name: &str) -> Option<&'a (Scalar, Node)> {
        self.entries().iter().rfind(|(key, _)| {
            let mut fillings = self
                .skeleton
                .holes_in(key)
                .map(|hole| self.output.marked(hole));
            let mut pieces = key
                .text
                .split(HOLE)
                .flat_map(|piece| [piece, fillings.next().unwrap_or_default()]);
            pieces.try_fold(name, |rest, piece| rest.strip_prefix(piece)) == Some("")
        })
    }

    pub(super) fn field(self, name: &str) -> Option<Self> {
        self.entry(name).map(|(_, node)| Self { node, ..self })
    }

    /// The indices of the marks in a scalar.
    pub(super) fn marks(self) -> Range<usize> {
        match &self.node.content {
            Content::Scalar(scalar) => self.skeleton.holes_in(scalar),
            _ => 0..0,
        }
    }

    pub(super) fn collect_marks_in_keys(self, marks: &mut Vec<usize>) {
        for (key, node) in self.entries() {
            if key.text.contains(HOLE) {
                marks.extend(self.skeleton.holes_in(key));
            }
            Self { node, ..self }.collect_marks_in_keys(marks);
        }
        for item in self.items() {
            item.collect_marks_in_keys(marks);
        }
    }

    /// Whether the template's own text does not state this key.
    pub(super) fn has_foreign_key(self, name: &str) -> bool {
        self.entry(name).is_none_or(|(key, _)| self.is_foreign(key))
    }

    /// Whether it is a scalar that holds none of the template's own text.
    pub(super) fn is_foreign_text(self) -> bool {
        let is_all_holes = |scalar: &Scalar| scalar.text.chars().all(|character| character == HOLE);
        matches!(&self.node.content, Content::Scalar(scalar) if is_all_holes(scalar) && self.is_foreign(scalar))
    }

    fn is_foreign(self, scalar: &Scalar) -> bool {
        self.output.origin(self.skeleton.holes_in(scalar)) > Origin::Literal
    }
}
