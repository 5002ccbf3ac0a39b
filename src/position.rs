//! Where a field of a config stands in its file.

use nsconfig_api::{FieldPath, Segment};
use nsconfig_yaml::{Content, Node, Style, line_and_column, parse_nodes};

use crate::input::GivenConfig;

/// The line of `field`, or of `line` within its text. Where the file lacks the field, that of the
/// nearest thing around it.
pub fn line_in_file(config: &GivenConfig, field: &str, line: Option<usize>) -> Option<usize> {
    let documents = parse_nodes(&config.text).ok()?;
    let mut node = documents
        .iter()
        .rev()
        .find_map(|document| find(document, config))?;
    let mut offset = node.offset;
    let path = format!(".{field}").parse::<FieldPath>().ok();
    for segment in path.iter().flat_map(FieldPath::segments) {
        let Some((start, inner)) = child(node, segment) else {
            return Some(line_and_column(&config.text, offset).0);
        };
        offset = start;
        node = inner;
    }
    let is_block = matches!(&node.content, Content::Scalar(scalar) if scalar.style == Style::Block);
    Some(line_and_column(&config.text, offset).0 + line.filter(|_| is_block).unwrap_or_default())
}

fn find<'a>(node: &'a Node, config: &GivenConfig) -> Option<&'a Node> {
    if let Content::Sequence(items) = &node.content {
        return items.iter().rev().find_map(|item| find(item, config));
    }
    let field = |node: &'a Node, name: &str| Some(child(node, &Segment::Key(name.to_owned()))?.1);
    let is = |node: Option<&Node>, text: &str| matches!(node, Some(Node { content: Content::Scalar(scalar), .. }) if scalar.text == text);
    let name = field(node, "metadata").and_then(|metadata| field(metadata, "name"));
    match is(field(node, "kind"), config.id.kind().name()) && is(name, config.id.name()) {
        true => Some(node),
        false => find(field(node, "items")?, config),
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
