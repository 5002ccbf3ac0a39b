//! The texts that a shape can give.

use super::shape::{CHOSEN_FROM_VALUES, FROM_VALUES, Part, Shape, UNKNOWN, uncommented};

/// Up to this many, every combination of branches is tried.
const MAX_COMBINATIONS: usize = 16;
const MAX_SAMPLES: usize = 256;

pub(super) struct Variants {
    pub texts: Vec<String>,
    pub is_sampled: bool,
}

/// `None` where they are too many, or larger than `bytes_left`.
pub(super) fn of(shape: &Shape, bytes_left: &mut usize) -> Option<Variants> {
    let is_sampled = combinations(shape) > MAX_COMBINATIONS;
    let count = match is_sampled {
        true => samples(shape),
        false => combinations(shape),
    };
    if count > MAX_SAMPLES {
        return None;
    }
    *bytes_left = bytes_left.checked_sub(count * shape.size())?;
    let texts = (0..count).map(|index| {
        let mut text = String::new();
        write(shape, index, is_sampled, &mut text);
        text
    });
    Some(Variants {
        texts: texts.collect(),
        is_sampled,
    })
}

fn combinations(shape: &Shape) -> usize {
    let ways = shape.parts().iter().map(|part| match part {
        Part::Text(_) => 1,
        Part::OneOf(branches) => branches
            .iter()
            .map(combinations)
            .fold(0, usize::saturating_add),
    });
    ways.fold(1, usize::saturating_mul)
}

/// How many texts it takes to pass through every branch once.
fn samples(shape: &Shape) -> usize {
    let ways = shape.parts().iter().map(|part| match part {
        Part::Text(_) => 1,
        Part::OneOf(branches) => branches.iter().map(samples).sum(),
    });
    ways.max().unwrap_or(1)
}

fn write(shape: &Shape, mut index: usize, is_sampled: bool, text: &mut String) {
    let count = if is_sampled { samples } else { combinations };
    for part in shape.parts() {
        match part {
            Part::Text(piece) => text.push_str(piece),
            // Samples would miss some ways to spell a name.
            Part::OneOf(branches)
                if is_sampled && branches.iter().all(Shape::is_within_a_value) =>
            {
                text.push_str(UNKNOWN);
            }
            Part::OneOf(branches) => {
                let ways: usize = branches.iter().map(count).sum();
                let mut way = index % ways;
                if !is_sampled {
                    index /= ways;
                }
                for branch in branches {
                    match way.checked_sub(count(branch)) {
                        Some(later) => way = later,
                        None => {
                            write(branch, way, is_sampled, text);
                            break;
                        }
                    }
                }
            }
        }
    }
}

/// Unknown text on a line of its own becomes a list item or a field, to fit the lines around it.
pub(super) fn as_yaml(text: &str) -> String {
    let lines: Vec<Line> = text.lines().map(Line::new).collect();
    let mut yaml = String::with_capacity(text.len());
    for (index, line) in lines.iter().enumerate() {
        yaml.push_str(line.margin);
        if line.is_unknown() {
            let before = line.neighbour(lines[..index].iter().rev());
            let after = line.neighbour(lines[index + 1..].iter());
            yaml.push_str(&line.fitted(before, after));
        } else {
            yaml.push_str(line.content);
        }
        yaml.push('\n');
    }
    yaml
}

struct Line<'a> {
    margin: &'a str,
    content: &'a str,
}

impl<'a> Line<'a> {
    fn new(line: &'a str) -> Self {
        let (margin, content) = line.split_at(line.len() - line.trim_start_matches(' ').len());
        Self { margin, content }
    }

    fn stated(&self) -> &'a str {
        uncommented(self.content).trim()
    }

    fn is_unknown(&self) -> bool {
        let rest = self.stated().split(UNKNOWN);
        let rest = rest.flat_map(|piece| piece.split(FROM_VALUES));
        let mut rest = rest.flat_map(|piece| piece.split(CHOSEN_FROM_VALUES));
        !self.stated().is_empty() && rest.all(|piece| piece.trim().is_empty())
    }

    fn is_item(&self) -> bool {
        self.content.starts_with("- ") || self.stated() == "-"
    }

    /// The nearest line that says something and is not indented further.
    fn neighbour(&self, others: impl Iterator<Item = &'a Self>) -> Option<&'a Self> {
        const FURTHEST: usize = 1000;
        others.take(FURTHEST).find(|other| {
            !other.stated().is_empty()
                && !other.is_unknown()
                && other.margin.len() <= self.margin.len()
        })
    }

    fn fitted(&self, before: Option<&Self>, after: Option<&Self>) -> String {
        let is_level = |other: &&Self| other.margin == self.margin;
        let is_item = match (before.filter(is_level), after.filter(is_level)) {
            (Some(before), _) if before.is_item() => !self.margin.is_empty(),
            (Some(before), _) => before.stated().ends_with(':'),
            (None, after) => after.is_some_and(Self::is_item),
        };
        let mut placeholders = [UNKNOWN, CHOSEN_FROM_VALUES].into_iter();
        let text = placeholders
            .find(|it| self.content.contains(it))
            .unwrap_or(FROM_VALUES);
        match is_item {
            true => format!("- {text}"),
            false => format!("{text}: {text}"),
        }
    }
}
