//! Dicts that stay JSON text until they are read, since a parsed tree is many times as large.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::value::RawValue;

use super::Entries;
use crate::{List, Map, Text, Value};

/// A smaller dict is parsed each time that it is read, and so never grows.
const KEPT_FROM_BYTES: usize = 1024;

pub(super) struct JsonMap {
    document: Arc<Document>,
    range: Range<usize>,
    entries: OnceLock<Arc<Entries>>,
}

struct Document {
    json: Arc<str>,
    marked: bool,
    watch: Option<Arc<KeyWatch>>,
}

/// Notices whether a template has read certain keys of a document, at any depth.
#[derive(Debug)]
pub struct KeyWatch {
    keys: &'static [&'static str],
    was_read: AtomicBool,
}

impl KeyWatch {
    pub fn new(keys: &'static [&'static str]) -> Self {
        Self {
            keys,
            was_read: AtomicBool::new(false),
        }
    }

    pub fn was_read(&self) -> bool {
        self.was_read.load(Ordering::Relaxed)
    }

    pub fn note_reading(&self) {
        self.was_read.store(true, Ordering::Relaxed);
    }

    /// Like [`Value::from_json_text`], marked. Reading a dict whole counts for each key within it.
    pub fn value(self: &Arc<Self>, json: &Arc<str>) -> Value {
        let document = Arc::new(Document {
            json: Arc::clone(json),
            marked: true,
            watch: Some(Arc::clone(self)),
        });
        document.value(json.trim())
    }
}

impl Value {
    /// Like [`Value::from_json`], for text that is parsed only as far as it is read.
    pub fn from_json_text(json: &Arc<str>, marked: bool) -> Self {
        let document = Arc::new(Document {
            json: Arc::clone(json),
            marked,
            watch: None,
        });
        document.value(json.trim())
    }
}

impl Document {
    fn note_reading(&self, is_read: impl Fn(&str) -> bool) {
        if let Some(watch) = &self.watch
            && !watch.was_read()
            && watch.keys.iter().any(|key| is_read(key))
        {
            watch.note_reading();
        }
    }

    /// `part` lies within the document's text.
    fn value(self: &Arc<Self>, part: &str) -> Value {
        match part.as_bytes().first() {
            Some(b'{') => {
                let start = part.as_ptr().addr() - self.json.as_ptr().addr();
                let map = JsonMap {
                    document: Arc::clone(self),
                    range: start..start + part.len(),
                    entries: OnceLock::new(),
                };
                Map::of_json(map).into()
            }
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(part).unwrap_or_default();
                List::new(items.iter().map(|item| self.value(item.get())).collect()).into()
            }
            _ => Value::from_json(&serde_json::from_str(part).unwrap_or_default(), self.marked),
        }
    }
}

impl JsonMap {
    fn text(&self) -> &str {
        &self.document.json[self.range.clone()]
    }

    fn members(&self) -> BTreeMap<String, &RawValue> {
        serde_json::from_str(self.text()).unwrap_or_default()
    }

    /// What each reading parses anew.
    pub(super) fn transient_bytes(&self) -> usize {
        if self.is_kept() { 0 } else { self.range.len() }
    }

    fn is_kept(&self) -> bool {
        self.range.len() >= KEPT_FROM_BYTES
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text()[1..].trim_start().starts_with('}')
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<Value> {
        self.document
            .note_reading(|watched| watched.as_bytes() == key);
        if self.is_kept() {
            return self.parsed().get(key).cloned();
        }
        let members = self.members();
        Some(
            self.document
                .value(members.get(str::from_utf8(key).ok()?)?.get()),
        )
    }

    pub(super) fn entries(&self) -> Arc<Entries> {
        self.document
            .note_reading(|watched| self.text().contains(&format!("\"{watched}\":")));
        self.parsed()
    }

    fn parsed(&self) -> Arc<Entries> {
        let parse = || {
            let members = self.members().into_iter();
            let entries = members.map(|(key, member)| {
                (
                    Text::new(key, self.document.marked),
                    self.document.value(member.get()),
                )
            });
            Arc::new(entries.collect())
        };
        match self.is_kept() {
            true => Arc::clone(self.entries.get_or_init(parse)),
            false => parse(),
        }
    }
}
