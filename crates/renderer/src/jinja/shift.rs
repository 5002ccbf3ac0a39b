//! Printed text, moved one UTF-16 unit at a time, into a plane that holds no characters.
//!
//! There it stays recognisable through macros, slices and concatenation. Each origin has its plane.

use std::ops::Range;

use crate::output::{Origin, Output, Provenance};

const PLANES: [(Origin, u32); 3] = [
    (Origin::Literal, 0xc),
    (Origin::LookedUp, 0xd),
    (Origin::Subject, 0xf),
];
/// Stands for a printed string that is empty.
pub(super) const EMPTY: char = '\u{100000}';
/// Stands for empty text within a helper's result.
pub(super) const BLANK: char = '\u{100001}';

fn shifted(unit: u16, origin: Origin) -> Option<char> {
    let (_, plane) = PLANES.into_iter().find(|(other, _)| *other == origin)?;
    char::from_u32(plane << 16 | u32::from(unit))
}

fn unshifted(character: char) -> Option<(u16, Origin)> {
    let code = u32::from(character);
    let (origin, _) = PLANES.into_iter().find(|(_, plane)| *plane == code >> 16)?;
    Some((code as u16, origin))
}

pub(super) fn push_shifted(out: &mut String, text: &str, origin: Origin) {
    out.extend(text.encode_utf16().filter_map(|unit| shifted(unit, origin)));
}

/// A mix, in which no part is less trusted than `origin`.
pub(super) fn capped(mix: &str, origin: Origin) -> String {
    let cap = |character: char| {
        let (unit, own) = unshifted(character)?;
        shifted(unit, own.min(origin))
    };
    mix.chars()
        .map(|character| cap(character).unwrap_or(character))
        .collect()
}

/// The text as it was, with a mark on each part that was shifted.
pub(super) fn restore(shifted: &str) -> Output {
    let mut output = Output::default();
    let mut provenance = Provenance::default();
    let mut characters = shifted.chars().peekable();
    while let Some(character) = characters.next() {
        let start = output.text.len();
        match (character, unshifted(character)) {
            (BLANK, _) => output.blanks.push(start),
            (EMPTY, _) => extend(&mut output.marks, start..start),
            (_, None) => output.text.push(character),
            (_, Some((unit, origin))) => {
                let is_half = (0xd800..0xdc00).contains(&unit);
                let second = characters.next_if(|_| is_half).and_then(unshifted);
                let units = [unit].into_iter().chain(second.map(|(unit, _)| unit));
                output.text.extend(char::decode_utf16(units).flatten());
                let range = start..output.text.len();
                extend(&mut output.marks, range.clone());
                match origin {
                    Origin::Subject => extend(&mut provenance.subject, range),
                    Origin::LookedUp => extend(&mut provenance.looked_up, range),
                    Origin::Literal => {}
                }
            }
        }
    }
    output.provenance = Some(provenance);
    output
}

fn extend(ranges: &mut Vec<Range<usize>>, range: Range<usize>) {
    match ranges.last_mut() {
        Some(last) if last.end == range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}
