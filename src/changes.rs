//! Changes and failures as blocks of lines, and which of them fit on a page.

use nsconfig_object::FieldChange;
use nsconfig_preview::{ChangeGroup, Deed, FailureGroup, Member, Ownership};
use serde_json::Value;
use similar::{DiffTag, TextDiff};

use crate::page::{Page, Tone, counted, name_of, some_of};

const MAX_REPEATS: usize = 50;
const MAX_NAMES_OF_DELETED: usize = 50;
/// Where blocks do not fit, they are cut to the first of these lengths at which they do.
const BLOCK_LENGTHS: [usize; 5] = [usize::MAX, 60, 20, 6, 1];
const LONGEST_CUT_LINE: usize = 300;

/// One group of changes or failures.
pub struct Block {
    page: Page,
    objects: usize,
    is_repeat: bool,
}

impl Block {
    /// `verb` replaces the action's own.
    pub fn of_change(group: &ChangeGroup, verb: Option<&str>) -> Self {
        let (tone, sign, own_verb) = match group.action {
            Deed::Delete => (Tone::Danger, '-', "DELETE"),
            Deed::Recreate => (Tone::Danger, '!', "DELETE AND RECREATE"),
            Deed::Retain => (Tone::Caution, '=', "retain"),
            Deed::Withdraw => (Tone::Caution, '~', "withdraw from"),
            Deed::Change => (Tone::Heading, '~', "change"),
            Deed::Create => (Tone::Heading, '+', "create"),
        };
        let is_namespace = |member: &Member| member.kind.as_deref() == Some("Namespace");
        let remark = match group.ownership {
            _ if group.action == Deed::Delete && group.objects.iter().any(is_namespace) => {
                ", with all that is in it"
            }
            Some(Ownership::Adopted) if verb.is_none() => ", which adopts it",
            Some(Ownership::TakenBack) => ", which takes it back",
            Some(Ownership::Joined) => ", which comes to own it",
            Some(Ownership::Merged) => ", which merges into it",
            _ => "",
        };
        let (verb, objects) = (verb.unwrap_or(own_verb), headline(&group.objects));
        let mut page = Page::default();
        page.line(
            tone,
            format!(
                "{sign} {verb} {objects} ({}{remark}{})",
                group.config,
                timing(group)
            ),
        );
        if matches!(group.action, Deed::Delete | Deed::Recreate) {
            for member in group.objects.iter().skip(1).take(MAX_NAMES_OF_DELETED) {
                page.line(Tone::Removed, format!("{sign}   also {}", name_of(member)));
            }
            if let more @ 1.. = group.objects.len().saturating_sub(1 + MAX_NAMES_OF_DELETED) {
                page.line(Tone::Removed, format!("{sign}   and {more} more"));
            }
        } else {
            others(&group.objects, &mut page);
        }
        group
            .fields
            .iter()
            .for_each(|change| field(change, &mut page));
        Self {
            page,
            objects: group.objects.len(),
            is_repeat: group.is_repeat,
        }
    }

    pub fn of_failure(group: &FailureGroup) -> Self {
        let (tone, word) = match group.is_error {
            true => (Tone::Danger, "failed"),
            false => (Tone::Caution, "refused"),
        };
        let mut page = Page::default();
        page.line(
            tone,
            format!("! {word}: {} ({})", headline(&group.objects), group.config),
        );
        page.line(
            Tone::Plain,
            format!("    {}: {}", group.reason, group.message),
        );
        others(&group.objects, &mut page);
        Self {
            page,
            objects: group.objects.len(),
            is_repeat: group.is_repeat,
        }
    }

    fn cut_to(&self, lines: usize) -> Page {
        match lines {
            usize::MAX => self.page.clone(),
            lines => self.page.shortened(lines, LONGEST_CUT_LINE),
        }
    }
}

/// Every shape before any repeat, in at most about `bytes`. It says what it leaves out.
pub fn fitted(blocks: &[Block], mut bytes: usize) -> Page {
    let (repeats, firsts): (Vec<&Block>, Vec<&Block>) =
        blocks.iter().partition(|block| block.is_repeat);
    let size = |lines: usize| {
        firsts
            .iter()
            .map(|block| block.cut_to(lines).size())
            .sum::<usize>()
    };
    let lines = BLOCK_LENGTHS
        .into_iter()
        .find(|lines| size(*lines) <= bytes)
        .unwrap_or(1);
    let mut page = Page::default();
    let mut left_out = Vec::new();
    for (index, block) in firsts.iter().chain(&repeats).enumerate() {
        let cut = (index < firsts.len() + MAX_REPEATS).then(|| block.cut_to(lines));
        match cut.filter(|cut| cut.size() <= bytes) {
            Some(cut) => {
                bytes -= cut.size();
                page.section(cut);
            }
            None => left_out.push(block),
        }
    }
    if !left_out.is_empty() {
        let objects = counted(
            left_out.iter().map(|block| block.objects).sum(),
            "more object",
        );
        let novelty = match left_out.iter().filter(|block| !block.is_repeat).count() {
            0 => "which differ from those above only in their values".to_owned(),
            shapes => format!("with {} not shown above", counted(shapes, "shape")),
        };
        page.gap();
        page.line(
            Tone::Caution,
            format!("... left out: {objects}, {novelty}; -o json lists all"),
        );
    }
    page
}

/// For a terminal, which has room for every shape.
pub fn listed(groups: &[ChangeGroup], verb: Option<&str>) -> Page {
    fitted(
        &Vec::from_iter(groups.iter().map(|group| Block::of_change(group, verb))),
        usize::MAX,
    )
}

fn headline(members: &[Member]) -> String {
    let first = members.first().map(|member| {
        format!(
            "{} {}",
            member.kind.as_deref().unwrap_or("subject"),
            name_of(member)
        )
    });
    match members.len() {
        0 | 1 => first.unwrap_or_default(),
        count => format!("{} and {} more", first.unwrap_or_default(), count - 1),
    }
}

fn timing(group: &ChangeGroup) -> String {
    let waves = std::collections::BTreeSet::from_iter(
        group.objects.iter().filter_map(|member| member.wave),
    );
    let mut in_waves = match waves.len() {
        0 => String::new(),
        1 => format!(", in wave {}", some_of(waves.iter())),
        _ => format!(", in waves {}", some_of(waves.iter())),
    };
    in_waves.extend(group.waves_of.iter().map(|config| format!(" of {config}")));
    if !group.after.is_empty() {
        in_waves += &format!(", once {} is healthy", group.after.join(" and "));
    }
    match group.suspended {
        true => format!(", once resumed{in_waves}"),
        false => in_waves,
    }
}

fn others(members: &[Member], page: &mut Page) {
    if let [_, others @ ..] = members
        && !others.is_empty()
    {
        page.line(
            Tone::Plain,
            format!("    also {}", some_of(others.iter().map(name_of))),
        );
    }
}

fn field(
    FieldChange {
        path,
        before,
        after,
    }: &FieldChange,
    page: &mut Page,
) {
    let is_long_text = |value: &Value| {
        value
            .as_str()
            .is_some_and(|text| text.lines().nth(1).is_some())
    };
    if let (Some(Value::String(old)), Some(Value::String(new))) = (before, after)
        && before.iter().chain(after).any(is_long_text)
    {
        return lines_of_text(path, old, new, page);
    }
    for (tone, sign, value) in [(Tone::Removed, '-', before), (Tone::Added, '+', after)] {
        match value {
            Some(value @ Value::String(text)) if is_long_text(value) => {
                page.line(tone, format!("{sign}   {path}: |"));
                text.lines()
                    .for_each(|line| page.line(tone, format!("{sign}     {line}")));
            }
            Some(value) => page.line(tone, format!("{sign}   {path}: {value}")),
            None => {}
        }
    }
}

/// Only the lines that differ.
fn lines_of_text(path: &str, old: &str, new: &str, page: &mut Page) {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split('\n')));
    let diff = TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_slices(&old, &new);
    for (tag, removed, added) in diff.ops().iter().map(|operation| operation.as_tag_tuple()) {
        if tag == DiffTag::Equal {
            continue;
        }
        page.line(
            Tone::Plain,
            format!("    {path}, from line {}:", removed.start + 1),
        );
        old[removed]
            .iter()
            .for_each(|line| page.line(Tone::Removed, format!("-     {line}")));
        new[added]
            .iter()
            .for_each(|line| page.line(Tone::Added, format!("+     {line}")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_long_text_only_the_lines_that_differ_are_shown() {
        let mut page = Page::default();
        lines_of_text(".a", "1\n2\n3\n4\n", "1\nx\n3\n4\ny\n", &mut page);
        let expected = "    .a, from line 2:\n-     2\n+     x\n    .a, from line 5:\n+     y";
        assert_eq!(page.markdown(), format!("```diff\n{expected}\n```\n"));
    }

    #[test]
    fn every_shape_gets_room_before_a_long_block_or_a_repeat_does() {
        let block = |name: &str, lines: usize, is_repeat| {
            let mut page = Page::default();
            (0..lines).for_each(|_| page.line(Tone::Plain, name.repeat(20)));
            Block {
                page,
                objects: 2,
                is_repeat,
            }
        };
        let mut blocks = vec![block("long", 5000, false)];
        blocks.extend((0..500).map(|_| block("again", 3, true)));
        blocks.push(block("rare", 3, false));
        let page = fitted(&blocks, 8000);
        let text = page.markdown();
        assert!(page.size() < 8200, "{}", page.size());
        assert!(text.find("rare").unwrap() < text.find("again").unwrap());
        assert!(
            text.contains("4940 more lines") && text.contains("left out: "),
            "{text}"
        );
    }
}
