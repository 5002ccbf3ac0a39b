//! Strings that remember which of their bytes are untrusted.

use std::{
    borrow::{Borrow, Cow},
    cmp::Ordering,
    fmt,
    ops::{Deref, Range},
    sync::Arc,
};

use bstr::ByteSlice;
use smallvec::SmallVec;

/// Text under construction. Like a Go string, it may hold any bytes.
#[derive(Debug, Clone, Default)]
pub struct TextBuf {
    bytes: Vec<u8>,
    /// Ascending, not empty, and not touching each other.
    marks: SmallVec<[Range<usize>; 1]>,
    /// The missing key whose `<nil>` went into this text, which may then be compared but not printed.
    missing: Option<Text>,
    /// Written as it is in a template's source, so that it can hold no secret.
    is_literal: bool,
    /// It is the template's own key, and missing from the template's own data.
    is_mistaken_key: bool,
    /// Where empty text was put in, ascending. A list item may have vanished there.
    blanks: Vec<usize>,
    /// Empty because it lists no items, so that it leaves no blank.
    lists_nothing: bool,
}

impl TextBuf {
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(bytes),
            ..Self::default()
        }
    }

    pub fn marks(&self) -> &[Range<usize>] {
        &self.marks
    }

    pub fn is_marked(&self) -> bool {
        !self.marks.is_empty()
    }

    pub fn blanks(&self) -> &[usize] {
        &self.blanks
    }

    /// Notes that empty text was put in at the end.
    pub fn push_blank(&mut self) {
        self.blank_at(self.len());
    }

    fn blank_at(&mut self, offset: usize) {
        if self.blanks.last().is_none_or(|last| *last < offset) {
            self.blanks.push(offset);
        }
    }

    /// `range` of `source` stands at `offset`.
    #[inline]
    fn inherit_blanks(&mut self, source: &TextBuf, range: Range<usize>, offset: usize) {
        if source.is_empty() && !source.lists_nothing {
            return self.blank_at(offset);
        }
        let first = source.blanks.partition_point(|at| *at < range.start);
        for at in source.blanks[first..]
            .iter()
            .take_while(|at| **at <= range.end)
        {
            self.blank_at(offset + at - range.start);
        }
    }

    /// For text made by joining items or running a template: where it is empty, so was what it lists.
    pub(crate) fn into_listing(mut self) -> Text {
        self.lists_nothing = self.is_empty() && self.blanks.is_empty();
        self.into()
    }

    /// Appends trusted bytes.
    #[inline]
    pub fn push(&mut self, bytes: impl AsRef<[u8]>) {
        self.bytes.extend_from_slice(bytes.as_ref());
    }

    pub fn push_marked(&mut self, bytes: impl AsRef<[u8]>, marked: bool) {
        let start = self.len();
        self.push(bytes);
        if marked {
            self.mark(start..self.len());
        }
    }

    /// Appends `text` with its marks.
    #[inline]
    pub fn push_text(&mut self, text: &TextBuf) {
        let offset = self.len();
        self.push(&text.bytes);
        self.inherit_blanks(text, 0..text.len(), offset);
        self.inherit_missing(text);
        for mark in &text.marks {
            self.mark(offset + mark.start..offset + mark.end);
        }
    }

    pub(crate) fn push_slice(&mut self, text: &TextBuf, range: Range<usize>) {
        let offset = self.len();
        self.push(&text.bytes[range.clone()]);
        self.inherit_blanks(text, range.clone(), offset);
        self.inherit_missing(text);
        for mark in text.marks_within(&range) {
            let (start, end) = (mark.start.max(range.start), mark.end.min(range.end));
            self.mark(offset + start - range.start..offset + end - range.start);
        }
    }

    #[inline]
    pub(crate) fn push_char(&mut self, c: char) {
        if c.is_ascii() {
            self.bytes.push(c as u8);
        } else {
            self.push(c.encode_utf8(&mut [0; 4]));
        }
    }

    pub(crate) fn push_repeated(&mut self, byte: u8, count: usize) {
        self.bytes.resize(self.len() + count, byte);
    }

    /// Appends each character of `text` as `write` spells it, marked where it was marked.
    /// A byte that is not UTF-8 comes as `Err`.
    pub(crate) fn push_escaped(
        &mut self,
        text: &TextBuf,
        mut write: impl FnMut(&mut TextBuf, Result<char, u8>),
    ) {
        self.bytes.reserve(text.len());
        self.inherit_missing(text);
        let mut marks = text.marks.iter().peekable();
        let mut position = 0;
        self.inherit_blanks(text, 0..0, self.len());
        for c in runes(text) {
            let end = position + c.map_or(1, char::len_utf8);
            while marks.next_if(|mark| mark.end <= position).is_some() {}
            let start = self.len();
            write(self, c);
            if marks.peek().is_some_and(|mark| mark.start < end) {
                self.mark(start..self.len());
            }
            self.inherit_blanks(text, end..end, self.len());
            position = end;
        }
    }

    /// Marks `range`, which must reach at least as far as every earlier mark.
    #[inline]
    pub(crate) fn mark(&mut self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        while let Some(last) = self.marks.last_mut().filter(|last| last.end >= range.start) {
            if last.start <= range.start {
                last.end = range.end;
                return;
            }
            self.marks.pop();
        }
        self.marks.push(range);
    }

    pub(crate) fn marks_within(&self, range: &Range<usize>) -> &[Range<usize>] {
        let rest = &self.marks[self.marks.partition_point(|mark| mark.end <= range.start)..];
        &rest[..rest.partition_point(|mark| mark.start < range.end)]
    }

    pub(crate) fn missing(&self) -> Option<&Text> {
        self.missing.as_ref()
    }

    pub(crate) fn spell_missing(&mut self, key: &Text) {
        // The first key of a chain, so that no chain has to be freed.
        self.missing
            .get_or_insert_with(|| key.missing().unwrap_or(key).clone());
    }

    #[inline]
    fn inherit_missing(&mut self, source: &TextBuf) {
        if let Some(key) = source.missing() {
            self.spell_missing(key);
        }
    }

    /// For an empty range, whether a mark touches it.
    pub(crate) fn is_marked_at(&self, range: Range<usize>) -> bool {
        let reach = usize::from(range.is_empty());
        !self
            .marks_within(&(range.start.saturating_sub(reach)..range.end + reach))
            .is_empty()
    }

    /// Bytes of memory in use, marks included.
    pub(crate) fn footprint(&self) -> usize {
        self.bytes.len() + size_of_val(self.marks.as_slice()) + size_of_val(self.blanks.as_slice())
    }

    pub(crate) fn into_parts(self) -> (Vec<u8>, Vec<Range<usize>>) {
        (self.bytes, self.marks.into_vec())
    }
}

impl Deref for TextBuf {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Lets `write!` append trusted text.
impl TextBuf {
    pub(crate) fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) {
        // Writing to a vector cannot fail.
        let _ = std::io::Write::write_fmt(&mut self.bytes, arguments);
    }
}

/// The characters of `bytes` as Go counts them: each invalid byte is one.
pub(crate) fn runes(bytes: &[u8]) -> impl Iterator<Item = Result<char, u8>> {
    <[u8]>::utf8_chunks(bytes).flat_map(|chunk| {
        chunk
            .valid()
            .chars()
            .map(Ok)
            .chain(chunk.invalid().iter().copied().map(Err))
    })
}

/// Immutable, shared text. Comparisons ignore marks.
#[derive(Clone, Default)]
pub struct Text(Arc<TextBuf>);

impl Text {
    /// Text that is marked as a whole, or not at all.
    pub fn new(bytes: impl Into<Vec<u8>>, marked: bool) -> Self {
        let mut text = TextBuf {
            bytes: bytes.into(),
            ..TextBuf::default()
        };
        if marked {
            text.mark(0..text.len());
        }
        text.into()
    }

    /// Text as it stands in a template's source.
    pub fn literal(bytes: impl Into<Vec<u8>>) -> Self {
        TextBuf {
            bytes: bytes.into(),
            is_literal: true,
            ..TextBuf::default()
        }
        .into()
    }

    pub(crate) fn as_mistaken_key(&self) -> Self {
        TextBuf {
            is_mistaken_key: true,
            ..TextBuf::clone(self)
        }
        .into()
    }

    pub(crate) fn is_mistaken_key(&self) -> bool {
        self.0.is_mistaken_key
    }

    pub(crate) fn is_literal(&self) -> bool {
        self.0.is_literal
    }

    /// Untrusted text.
    pub fn marked(bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(bytes, true)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    pub fn to_str_lossy(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.as_bytes())
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        if range.len() == self.len() {
            return self.clone();
        }
        let mut part = TextBuf::default();
        part.push_slice(self, range);
        part.into()
    }

    /// Text that is shared was not made from `source`, only chosen beside it.
    pub(crate) fn derive_from(&mut self, source: &Text) {
        if (source.missing().is_some() || source.lists_nothing)
            && let Some(text) = Arc::get_mut(&mut self.0)
        {
            text.inherit_missing(source);
            text.lists_nothing |= source.lists_nothing && text.blanks.is_empty();
        }
    }

    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl Deref for Text {
    type Target = TextBuf;

    fn deref(&self) -> &TextBuf {
        &self.0
    }
}

impl From<TextBuf> for Text {
    fn from(text: TextBuf) -> Self {
        Self(Arc::new(text))
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self::new(text, false)
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self::new(text, false)
    }
}

impl Borrow<[u8]> for Text {
    fn borrow(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Eq for Text {}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Text {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_bytes().cmp(other.as_bytes())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_bytes().as_bstr(), f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_bytes().as_bstr(), f)
    }
}
