//! Limits on a template, and what one execution has left of them.

use std::{collections::BTreeMap, sync::Arc};

use regex_automata::meta::Regex;

use crate::{Error, ErrorKind, Result, Text, Value};

/// A regular expression, or what is wrong with it.
pub(crate) type Compiled = std::result::Result<Arc<Regex>, String>;

/// How deep lists and dicts may nest for anything that walks them.
const MAX_VALUE_DEPTH: usize = 100;
/// Reading this many bytes of text costs one step.
const BYTES_PER_STEP: usize = 16;
/// Roughly what a new string or dict entry occupies besides its text.
const ITEM_BYTES: usize = 96;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub template_bytes: usize,
    /// Of blocks and parentheses in the source.
    pub nesting: usize,
    /// Of blocks, parentheses and template calls together, while executing.
    pub depth: usize,
    /// One for each action, call, loop turn, visited value and 16 bytes read.
    pub steps: usize,
    /// Allocated in all, whether or not freed since.
    pub allocated_bytes: usize,
    pub output_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            template_bytes: 2 << 20,
            nesting: 64,
            depth: 200,
            steps: 1_000_000,
            allocated_bytes: 64 << 20,
            output_bytes: 8 << 20,
        }
    }
}

/// What is left to spend. Executions and calls that share a budget share its limits.
#[derive(Debug, Clone)]
pub struct Budget {
    limits: Limits,
    steps: usize,
    bytes: usize,
    missing_key: Option<Text>,
    compared_missing: bool,
    shares_lookups: bool,
    marks_numbers: bool,
    /// Some of the regular expressions that have been paid for.
    pub(crate) patterns: BTreeMap<Text, Compiled>,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            steps: limits.steps,
            bytes: limits.allocated_bytes,
            missing_key: None,
            compared_missing: false,
            shares_lookups: false,
            marks_numbers: false,
            patterns: BTreeMap::new(),
        }
    }

    /// `lookup` then gives the host's own value, at no cost, in place of a copy.
    pub fn sharing_lookups(mut self) -> Self {
        self.shares_lookups = true;
        self
    }

    pub(crate) fn shares_lookups(&self) -> bool {
        self.shares_lookups
    }

    /// A number or a boolean carries no mark. Once one may be untrusted, all are marked when printed.
    pub fn mark_numbers(&mut self) {
        self.marks_numbers = true;
    }

    pub(crate) fn marks_numbers(&self) -> bool {
        self.marks_numbers
    }

    /// Whether `eq` or `ne` was given what an absent key gave.
    pub fn compared_missing_key(&self) -> bool {
        self.compared_missing
    }

    pub(crate) fn note_comparison(&mut self, a: &Value, b: &Value) {
        self.compared_missing |= matches!((a, b), (Value::Missing(_), other) | (other, Value::Missing(_)) if !matches!(other, Value::Nil));
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The first absent map key that was read as a field, or by `index` or `get`.
    pub fn missing_key(&self) -> Option<&Text> {
        self.missing_key.as_ref()
    }

    pub(crate) fn note_missing(&mut self, key: &Text) {
        self.missing_key.get_or_insert_with(|| key.clone());
    }

    #[inline]
    pub fn step(&mut self, count: usize) -> Result<()> {
        match self.steps.checked_sub(count) {
            Some(left) => self.steps = left,
            None => return Err(exceeded("work", self.limits.steps, "steps")),
        }
        Ok(())
    }

    /// Charges for reading `bytes` of text.
    #[inline]
    pub fn scan(&mut self, bytes: usize) -> Result<()> {
        self.step(bytes / BYTES_PER_STEP)
    }

    #[inline]
    pub fn allocate(&mut self, bytes: usize) -> Result<()> {
        self.afford(bytes)?;
        self.bytes -= bytes;
        Ok(())
    }

    /// Checks, without charging, that a result of this size could be paid for.
    #[inline]
    pub(crate) fn afford(&self, bytes: usize) -> Result<()> {
        if bytes > self.bytes {
            return Err(exceeded("memory", self.limits.allocated_bytes, "bytes"));
        }
        Ok(())
    }

    /// Charges for making `count` strings or dict entries.
    pub(crate) fn items(&mut self, count: usize) -> Result<()> {
        self.step(count.saturating_mul(2))?;
        self.allocate(count.saturating_mul(ITEM_BYTES))
    }

    /// Charges for making a dict, whose smallest table has room for several entries.
    pub(crate) fn dict(&mut self, entries: usize) -> Result<()> {
        self.step(entries + 4)?;
        self.allocate((entries / 2 + 5) * ITEM_BYTES)
    }

    /// Charges for a result that is new: one that nothing else refers to.
    pub(crate) fn pay_for(&mut self, value: Value) -> Result<Value> {
        match &value {
            Value::String(text) if !text.is_shared() => {
                self.scan(text.footprint())?;
                self.allocate(ITEM_BYTES + text.footprint())?;
            }
            Value::List(list) if !list.is_shared() => {
                self.step(list.len() / 8)?;
                self.allocate(ITEM_BYTES + size_of_val::<[Value]>(list))?;
            }
            Value::Struct(_) => self.allocate(2 * ITEM_BYTES)?,
            _ => {}
        }
        Ok(value)
    }

    /// Charges for visiting a value that lies `depth` lists or dicts down.
    pub(crate) fn visit(&mut self, depth: usize) -> Result<()> {
        if depth > MAX_VALUE_DEPTH {
            return Err(exceeded(
                "nesting of lists and dicts",
                MAX_VALUE_DEPTH,
                "levels",
            ));
        }
        self.step(1)
    }
}

#[cold]
pub(crate) fn exceeded(what: &str, limit: usize, unit: &str) -> Error {
    Error::new(
        ErrorKind::Limit,
        format!("the template passes the limit on {what} ({limit} {unit})"),
    )
}
