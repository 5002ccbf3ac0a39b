//! Makes JSON from a skeleton and the text that belongs in its holes.

use std::ops::Range;

use nsconfig_yaml::{Content, Node, Scalar};
use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::expect::Expect;
use super::skeleton::{HOLE, Skeleton, escaped};
use crate::Diagnostic;
use crate::limits::{MAP_BYTES, MAX_OBJECT_BYTES, VALUE_BYTES};
use crate::output::Output;

/// Each method takes a part of the skeleton, and the same part of the real output where that had to be parsed.
pub(super) struct Builder<'a> {
    pub field: &'a str,
    pub output: &'a Output,
    pub skeleton: &'a Skeleton,
    pub bytes_left: &'a mut usize,
}

impl Builder<'_> {
    pub(super) fn document(
        &mut self,
        node: &Node,
        real: Option<&Node>,
    ) -> Result<Value, Diagnostic> {
        self.value(node, real, Expect::Anything)
    }

    fn value(
        &mut self,
        node: &Node,
        real: Option<&Node>,
        expect: Expect,
    ) -> Result<Value, Diagnostic> {
        self.charge(VALUE_BYTES)?;
        if let Content::Sequence(items) = &node.content {
            items
                .iter()
                .try_for_each(|item| self.refuse_empty(item, expect))?;
        }
        match (&node.content, real.map(|real| &real.content)) {
            (Content::Scalar(scalar), None) => self.scalar(scalar, None, expect),
            (Content::Scalar(scalar), Some(Content::Scalar(real))) => {
                self.scalar(scalar, Some(real), expect)
            }
            (Content::Sequence(items), None) => items
                .iter()
                .map(|item| self.value(item, None, expect))
                .collect(),
            (Content::Sequence(items), Some(Content::Sequence(real))) => {
                let values = items
                    .iter()
                    .zip(real)
                    .map(|(item, real)| self.value(item, Some(real), expect));
                let values = values.collect::<Result<_, _>>()?;
                self.check_count(items.len(), real.len(), node)
                    .map(|()| values)
            }
            (Content::Mapping(entries), None) => self.mapping(entries, None, expect),
            (Content::Mapping(entries), Some(Content::Mapping(real))) => {
                let fields = self.mapping(entries, Some(real), expect)?;
                self.check_count(entries.len(), real.len(), node)
                    .map(|()| fields)
            }
            _ => Err(self.escaped(node.offset)),
        }
    }

    /// A list that loses an item can mean more, as an empty `resourceNames` does.
    fn refuse_empty(&self, item: &Node, expect: Expect) -> Result<(), Diagnostic> {
        let Content::Scalar(scalar) = &item.content else {
            return Ok(());
        };
        let mut holes = self.skeleton.holes_in(scalar);
        let is_empty = !holes.is_empty()
            && scalar
                .text
                .chars()
                .all(|character| character == HOLE || character.is_whitespace())
            && holes.all(|hole| self.output.marked(hole).trim().is_empty());
        if is_empty && (scalar.is_bare() || expect == Expect::ResourceNames) {
            let error = self.fault("a list item prints as nothing", scalar);
            return Err(
                error.with_hint("leave the item or its rule out with `if`, or give it a `default`")
            );
        }
        Ok(())
    }

    fn mapping(
        &mut self,
        entries: &[(Scalar, Node)],
        real: Option<&[(Scalar, Node)]>,
        expect: Expect,
    ) -> Result<Value, Diagnostic> {
        self.charge(MAP_BYTES)?;
        let mut kind = None;
        let mut fields = Map::new();
        for (index, (key, node)) in entries
            .iter()
            .enumerate()
            .take(real.map_or(usize::MAX, <[_]>::len))
        {
            let (real_key, real_node) = real.map(|real| (&real[index].0, &real[index].1)).unzip();
            let (filled, holes) = self.fill(key, real_key)?;
            let name = if holes.is_empty() {
                filled
                    .into_key()
                    .map_err(|problem| self.fault(problem, key))?
            } else {
                filled.text
            };
            let expect = expect.below(&name, || *kind.get_or_insert_with(|| kind_of(entries)));
            let value = self.value(node, real_node, expect)?;
            match fields.entry(name) {
                Entry::Vacant(entry) => _ = entry.insert(value),
                Entry::Occupied(mut entry) if holes.is_empty() => _ = entry.insert(value),
                Entry::Occupied(entry) if *entry.get() == value => {}
                Entry::Occupied(_) => {
                    let error = self.fault(
                        "a key from the subject or a lookup would replace an earlier field",
                        key,
                    );
                    return Err(error.with_hint(
                        "write the template's own field last, or choose the winner with `merge`",
                    ));
                }
            }
        }
        Ok(Value::Object(fields))
    }

    fn scalar(
        &mut self,
        scalar: &Scalar,
        real: Option<&Scalar>,
        expect: Expect,
    ) -> Result<Value, Diagnostic> {
        let (filled, holes) = self.fill(scalar, real)?;
        let stays_text = if holes.is_empty() {
            expect == Expect::TextMapValue && filled.text.is_empty()
        } else {
            // Null would drop the field.
            expect.is_text()
                || matches!(filled.text.as_str(), "" | "~" | "null" | "Null" | "NULL")
                || holes
                    .clone()
                    .any(|hole| self.output.name_marks.binary_search(&hole).is_ok())
        };
        if stays_text && filled.is_bare() {
            return Ok(Value::String(filled.text));
        }
        filled
            .into_value()
            .map_err(|problem| self.fault(problem, scalar))
    }

    /// The scalar as the real output has it, and the indices of its holes.
    fn fill(
        &mut self,
        scalar: &Scalar,
        real: Option<&Scalar>,
    ) -> Result<(Scalar, Range<usize>), Diagnostic> {
        let holes = self.skeleton.holes_in(scalar);
        let text = match real {
            Some(real) if !self.corresponds(scalar, real, !holes.is_empty()) => {
                return Err(self.escaped(scalar.span.end));
            }
            Some(real) => real.text.clone(),
            None if holes.is_empty() => scalar.text.clone(),
            None => {
                let marked: usize = holes
                    .clone()
                    .map(|hole| self.output.marks[hole].len())
                    .sum();
                let mut text = String::with_capacity(scalar.text.len() + marked);
                let mut fillings = holes.clone().map(|hole| self.output.marked(hole));
                for piece in scalar.text.split(HOLE) {
                    text.push_str(piece);
                    text.push_str(fillings.next().unwrap_or_default());
                }
                text
            }
        };
        self.charge(text.len())?;
        let span = scalar.span.clone();
        Ok((
            Scalar {
                text,
                span,
                ..*scalar
            },
            holes,
        ))
    }

    /// Whether the real scalar starts and ends where the template's does. So it has swallowed
    /// nothing that follows, and none of its own text has become a comment or an anchor.
    fn corresponds(&self, scalar: &Scalar, real: &Scalar, has_holes: bool) -> bool {
        if scalar.style != real.style || scalar.tag != real.tag {
            return false;
        }
        if !has_holes {
            return scalar.text == real.text;
        }
        let [start, end] = [scalar.span.start, scalar.span.end]
            .map(|offset| self.skeleton.offset_in(self.output, offset));
        let trimmed = |span: Range<usize>| {
            let rest = self.output.text.get(span.clone())?.trim_ascii_start();
            let start = span.end - rest.len();
            (!rest.is_empty()).then(|| start..start + rest.trim_ascii_end().len())
        };
        // An omitted value has the span of the `:` or `-` before it.
        let is_omitted = real.is_bare() && real.text.is_empty();
        trimmed(start..end) == trimmed(real.span.clone()).filter(|_| !is_omitted)
    }

    fn check_count(&self, wanted: usize, found: usize, node: &Node) -> Result<(), Diagnostic> {
        if wanted == found {
            Ok(())
        } else {
            Err(self.escaped(node.offset))
        }
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Diagnostic> {
        *self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(|| {
            let limit = MAX_OBJECT_BYTES >> 20;
            Diagnostic::new(
                self.field,
                format!("the config passes the limit of {limit} MiB of objects for one subject"),
            )
        })?;
        Ok(())
    }

    fn escaped(&self, offset: usize) -> Diagnostic {
        escaped(
            self.field,
            self.output,
            self.skeleton.offset_in(self.output, offset),
        )
    }

    fn fault(&self, problem: &'static str, scalar: &Scalar) -> Diagnostic {
        let [start, end] = [scalar.span.start, scalar.span.end]
            .map(|offset| self.skeleton.offset_in(self.output, offset));
        Diagnostic::new(self.field, problem).at_output(&self.output.text, start..end)
    }
}

fn kind_of(entries: &[(Scalar, Node)]) -> Option<&str> {
    entries
        .iter()
        .rev()
        .find_map(|(key, node)| match &node.content {
            Content::Scalar(kind) if key.text == "kind" => Some(kind.text.as_str()),
            _ => None,
        })
}
