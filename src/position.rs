//! Where a field of an object stands in its file.

use nsconfig_api::{FieldPath, Segment};
use nsconfig_object::ObjectKey;
use nsconfig_yaml::{Content, Node, Style, line_and_column, parse_nodes};

use crate::input::GivenConfig;

/// The line of a config's `field`, or of `line` within its text.
pub fn line_in_file(config: &GivenConfig, field: &str, line: Option<usize>) -> Option<usize> {
    let path = format!(".{field}").parse::<FieldPath>().ok();
    let path = path.as_ref().map_or(&[][..], FieldPath::segments);
    line_of(&config.text, &ObjectKey::of(&config.object), path, line)
}

/// None where the text does not hold the object.
pub fn line_of_object(text: &str, key: &ObjectKey, path: &[Segment]) -> Option<usize> {
    line_of(text, key, path, None)
}

/// Where the object lacks the field, the line of the nearest thing around it.
fn line_of(text: &str, key: &ObjectKey, path: &[Segment], line: Option<usize>) -> Option<usize> {
    let documents = parse_nodes(text).ok()?;
    let mut node = documents
        .iter()
        .rev()
        .find_map(|document| find(document, key))?;
    let mut offset = node.offset;
    for segment in path {
        let Some((start, inner)) = child(node, segment) else {
            return Some(line_and_column(text, offset).0);
        };
        offset = start;
        node = inner;
    }
    let is_block = matches!(&node.content, Content::Scalar(scalar) if scalar.style == Style::Block);
    Some(line_and_column(text, offset).0 + line.filter(|_| is_block).unwrap_or_default())
}

fn find<'a>(node: &'a Node, key: &ObjectKey) -> Option<&'a Node> {
    if let Content::Sequence(items) = &node.content {
        return items.iter().rev().find_map(|item| find(item, key));
    }
    let field = |node: &'a Node, name: &str| Some(child(node, &Segment::Key(name.to_owned()))?.1);
    let is = |node: Option<&Node>, text: &str| matches!(node, Some(Node { content: Content::Scalar(scalar), .. }) if scalar.text == text);
    let metadata = |name: &str| field(field(node, "metadata")?, name);
    let is_it = is(field(node, "kind"), key.kind.name())
        && is(metadata("name"), &key.name)
        && (key.namespace.is_empty() || is(metadata("namespace"), &key.namespace));
    match is_it {
        true => Some(node),
        false => find(field(node, "items")?, key),
    }
}

/// With the offset of its key, or of the item.
fn child<'a>(node: &'a Node, segment: &Segment) -> Option<(usize, &'a Node)> {
    match (&node.content, segment) {
        (Content::Sequence(items), Segment::Index(index)) => {
            items.get(*index).map(|item| (item.offset, item))
        }
        (Content::Mapping(entries), Segment::Key(name)) => {
            let (key, value) = entries.iter().rfind(|(key, _)| key.text == *name)?;
            Some((key.span.start, value))
        }
        _ => None,
    }
}
