//! What is known of a value without a subject, and what the functions of both engines make of that.

mod structure;

use std::collections::BTreeMap;

use nsconfig_gotemplate::{Budget, ErrorKind, Limits, NoHost, Value};
use serde_json::Value as Json;

use super::built::{Built, BuiltId};
use super::candidates::Candidates;
use super::shape::{
    CHOSEN_FROM_VALUES, FROM_VALUES, SUBJECT_NAME, SUBJECT_NAMESPACE, Shape, fits, is_literal,
    is_subjects_choice, starts_with_item, without_comments,
};
use crate::lookup::Query;
use crate::widening;
pub(super) use structure::changes_a_map;

/// The text that all variants of one config's templates may add up to.
const MAX_BYTES: usize = 16 << 20;
/// Of calls to defines and macros, which may be recursive.
const MAX_CALL_DEPTH: usize = 4;
/// What one evaluated expression counts for, in bytes.
const STEP_BYTES: usize = 32;
const WIDEST_INDENT: usize = 64;

#[derive(Clone)]
pub(super) enum Known {
    /// The subject, or a part of it that leads to its name.
    Subject,
    Constant(Value),
    Text(std::rc::Rc<Shape>),
    /// A map of the config's values, in which some differ from subject to subject.
    Varied(std::rc::Rc<BTreeMap<String, Known>>),
    /// Made of constants alone.
    FromValues,
    /// A part of the config's values that the subject or a lookup picks.
    ChosenFromValues(Candidates),
    Built(BuiltId),
    Unknown,
}

impl Known {
    pub(super) fn constant(json: &Json) -> Self {
        Self::Constant(Value::from_json(json, false))
    }

    /// What is known of `value` whichever of the `exceptions` are merged over it.
    pub(super) fn varied(value: &Json, exceptions: &[&Json]) -> Self {
        if exceptions.is_empty() {
            return Self::constant(value);
        }
        let maps = Option::<Vec<_>>::from_iter(exceptions.iter().map(|it| it.as_object()));
        let (Some(fields), Some(maps)) = (value.as_object(), maps) else {
            return Self::FromValues;
        };
        let field = |(name, value): (&String, &Json)| {
            let exceptions = Vec::from_iter(maps.iter().filter_map(|map| map.get(name)));
            (name.clone(), Self::varied(value, &exceptions))
        };
        Self::Varied(BTreeMap::from_iter(fields.iter().map(field)).into())
    }

    pub(super) fn text(shape: Shape) -> Self {
        Self::Text(shape.into())
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        match self {
            Self::Constant(Value::String(text)) => str::from_utf8(text).ok(),
            _ => None,
        }
    }

    /// Whether it may be this text.
    pub(super) fn may_be(&self, text: &str) -> bool {
        fits(text, &self.shape().pattern())
    }

    fn is_own(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::Varied(_) | Self::FromValues)
    }

    fn shape(&self) -> Shape {
        match self {
            Self::FromValues => Shape::text(FROM_VALUES),
            Self::ChosenFromValues(_) => Shape::text(CHOSEN_FROM_VALUES),
            Self::Text(shape) => Shape::clone(shape),
            Self::Constant(Value::String(text)) => Shape::text(text.to_str_lossy()),
            Self::Constant(Value::Int(number) | Value::Int64(number)) => {
                Shape::text(number.to_string())
            }
            _ => Shape::unknown(),
        }
    }
}

/// Which ways through a template count.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ways {
    All,
    /// Those that it takes when no data from the subject or a lookup is missing or empty.
    Filled,
}

/// What the analysis of one config may still use.
pub(super) struct Allowance {
    pub bytes: usize,
    /// For functions whose arguments are all constants. `None` once one of them has passed a limit.
    calls: Option<Budget>,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            bytes: MAX_BYTES,
            calls: Some(Budget::new(Limits::default())),
        }
    }
}

pub(super) struct Evaluator<'a> {
    ways: Ways,
    values: Known,
    built: Built,
    lookups: Vec<Query>,
    has_all_lookups: bool,
    /// How many choices so far rest on the subject or a lookup.
    foreign_choices: usize,
    call_depth: usize,
    left: &'a mut Allowance,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(ways: Ways, values: Known, left: &'a mut Allowance) -> Self {
        Self {
            ways,
            values,
            built: Built::default(),
            lookups: Vec::new(),
            has_all_lookups: true,
            foreign_choices: 0,
            call_depth: 0,
            left,
        }
    }

    /// Also whether there can be no others.
    pub(super) fn into_lookups(self) -> (Vec<Query>, bool) {
        (self.lookups, self.has_all_lookups)
    }

    pub(super) fn forget_lookups(&mut self) {
        self.lookups.clear();
    }

    /// `None` ends the analysis, with nothing known.
    pub(super) fn spend(&mut self, bytes: usize) -> Option<()> {
        self.left.bytes = self.left.bytes.checked_sub(bytes + STEP_BYTES)?;
        Some(())
    }

    /// For a call that cannot be followed.
    pub(super) fn lose_track(&mut self) -> Known {
        self.has_all_lookups = false;
        Known::Unknown
    }

    /// Whether a define or macro may be followed. If so, [`Self::leave`] must come after it.
    pub(super) fn enter(&mut self) -> bool {
        let may_enter = self.call_depth < MAX_CALL_DEPTH;
        self.call_depth += usize::from(may_enter);
        may_enter
    }

    pub(super) fn leave(&mut self) {
        self.call_depth -= 1;
    }

    /// A value that is computed from these, in a way that is not followed.
    pub(super) fn derived(&self, inputs: &[Known]) -> Known {
        let is_of_values = |it: &Known| it.is_own() || matches!(it, Known::ChosenFromValues(_));
        match () {
            _ if self.ways == Ways::All || !inputs.iter().all(is_of_values) => Known::Unknown,
            _ if inputs.iter().all(Known::is_own) => Known::FromValues,
            _ => Known::ChosenFromValues(Candidates::default()),
        }
    }

    pub(super) fn foreign_choices(&self) -> usize {
        self.foreign_choices
    }

    /// For a loop, which has made the choices since there were `before`. If the subject can pass over each turn, the loop is its choice too.
    pub(super) fn repetition(
        &mut self,
        before: usize,
        mut conditions: Vec<Known>,
        mut branches: Vec<Shape>,
    ) -> Shape {
        conditions.extend((self.foreign_choices > before).then_some(Known::Unknown));
        // An `else` with only this keeps the YAML valid where there is nothing to list.
        if self.ways == Ways::Filled && !conditions.iter().all(Known::is_own) {
            branches.retain(|branch| !states_only(branch, &["{}"]));
        }
        // A loop that gives a field, and no rule or object, picks the turn that is to give it.
        let picks_restriction = |body: &&mut Shape| {
            let start = body.first_text().unwrap_or_default();
            is_field_with_restriction(start) && !start.contains("apiVersion")
        };
        if self.ways == Ways::Filled
            && !conditions.iter().all(Known::is_own)
            && let Some(body) = branches.first_mut().filter(picks_restriction)
        {
            body.fill_throughout();
            *body = body.replaced(FROM_VALUES, CHOSEN_FROM_VALUES);
        }
        let shape = self.choice(&conditions, branches);
        match self.ways {
            Ways::Filled => shape.map_first_branch(|body| self.with_every_item(body)),
            Ways::All => shape,
        }
    }

    /// One list may hold each form of a loop's item, so its pattern must too.
    fn with_every_item(&mut self, body: Shape) -> Shape {
        let is_item = |text: &str| starts_with_item(text) || text.trim().is_empty();
        if !body.first_text().is_some_and(is_item) {
            return body;
        }
        let forms = body.with_one_form();
        match super::variants::of(&forms, &mut self.left.bytes) {
            Some(all) if all.texts.len() > 1 && all.texts.iter().all(|it| is_item(it)) => {
                Shape::text(all.texts.concat())
            }
            _ => body,
        }
    }

    /// For an `if` or a loop, whose course `conditions` decide.
    pub(super) fn choice(&mut self, conditions: &[Known], mut branches: Vec<Shape>) -> Shape {
        // An author who puts a whole restriction under a condition has chosen to go without it otherwise.
        let is_whole_restriction =
            |branch: &Shape| branch.fixed_text().is_some_and(is_field_with_restriction);
        // The values may let the subject decide, and that way must not pass for the one on which they do not.
        let hands_on = |branch: &Shape| {
            let is_computed =
                |text: &str| is_subjects_choice(text) && is_field_with_restriction(text);
            branch.is_only_choices() && branch.has_text(&is_computed)
        };
        let is_foreign = self.ways == Ways::Filled
            && (!conditions.iter().all(Known::is_own) || branches.iter().any(hands_on));
        self.foreign_choices += usize::from(is_foreign);
        let is_filled = is_foreign
            && !branches
                .iter()
                .all(|branch| branch.is_void() || is_whole_restriction(branch));
        if is_filled {
            branches.retain(|branch| {
                !branch.is_void() && !states_only(branch, &["", "[]", "null", "~"])
            });
            for branch in &mut branches {
                branch.fill(&is_field_with_restriction);
            }
            super::branches::expect_in_all(&mut branches, &mut self.left.bytes);
            // In a whole rule, a restriction that the values leave empty is still the author's choice.
            for items in branches
                .iter_mut()
                .filter(|it| !it.has_text(&widening::are_mentioned_in))
            {
                *items = items.replaced(FROM_VALUES, CHOSEN_FROM_VALUES);
            }
        }
        Shape::one_of(branches)
    }

    pub(super) fn print(&mut self, value: &Known) -> Option<Shape> {
        let shape = match value {
            Known::ChosenFromValues(all) if let Some(texts) = all.snippets() => {
                Shape::one_of(texts.into_iter().map(Shape::text).collect())
            }
            Known::Built(_) | Known::ChosenFromValues(_) => self.printed(value, false)?,
            Known::Constant(Value::List(_) | Value::Map(_)) if self.ways == Ways::Filled => {
                self.fold("toJson", std::slice::from_ref(value))?.shape()
            }
            _ => value.shape(),
        };
        self.spend(shape.size()).map(|()| shape)
    }

    /// By Go's names and by Jinja's.
    pub(super) fn field(&self, holder: &Known, name: &str) -> Known {
        match (holder, name) {
            (Known::Subject, "Name" | "name") => Known::text(Shape::text(SUBJECT_NAME)),
            (Known::Subject, "Namespace" | "namespace") => {
                Known::text(Shape::text(SUBJECT_NAMESPACE))
            }
            (Known::Subject, "ObjectMeta" | "Object" | "object" | "metadata") => Known::Subject,
            (Known::Subject, "Values" | "values") => self.values.clone(),
            (Known::Constant(Value::Map(map)), _) => match map.get(name.as_bytes()) {
                None if self.ways == Ways::All => Known::Unknown,
                value => Known::Constant(value.unwrap_or(Value::Nil)),
            },
            (Known::Constant(Value::Nil), _) if self.ways == Ways::Filled => holder.clone(),
            (Known::Built(id), _) => self.built.field(*id, name),
            (Known::Varied(fields), _) => match fields.get(name) {
                None | Some(Known::FromValues) => self.derived(&[]),
                Some(known) => known.clone(),
            },
            (Known::FromValues, _) => holder.clone(),
            (Known::ChosenFromValues(all), _) => Known::ChosenFromValues(all.field(name)),
            _ => Known::Unknown,
        }
    }

    pub(super) fn concatenate(&mut self, values: &[Known]) -> Option<Known> {
        let mut shape = Shape::default();
        for value in values {
            shape.push(self.print(value)?);
        }
        Some(Known::text(shape))
    }

    /// With `margin` after each line break.
    pub(super) fn indent(&mut self, value: &Known, width: &Known) -> Option<(Known, String)> {
        let Known::Constant(Value::Int(width) | Value::Int64(width)) = width else {
            // It may stand at any depth, the object's own included.
            return Some((Known::Unknown, String::new()));
        };
        let margin = " ".repeat(
            usize::try_from(*width)
                .ok()
                .filter(|width| *width <= WIDEST_INDENT)?,
        );
        let shape = self.print(value)?.indented(&margin);
        Some((Known::text(shape), margin))
    }

    /// One of Go's functions, with the arguments in Go's order.
    pub(super) fn call(&mut self, name: &str, args: &[Known]) -> Option<Known> {
        if let Some(result) = self.structure(name, args).or_else(|| self.fold(name, args)) {
            return Some(result);
        }
        let text = |text: &str| Known::text(Shape::text(text));
        let is_word = |value: &Known| !value.shape().holds(&['\n', '\\', '"', ' ']);
        match (name, args) {
            ("lookup", [_, _, _, _]) => Some(self.lookup(args)),
            ("lookup", _) => Some(self.lose_track()),
            ("required", [_, value]) => Some(value.clone()),
            ("toString" | "trim", [value @ Known::Text(_)]) if is_word(value) => {
                Some(value.clone())
            }
            ("quote", [value]) if is_word(value) => {
                self.concatenate(&[text("\""), value.clone(), text("\"")])
            }
            ("print", _)
                if args
                    .iter()
                    .all(|arg| matches!(arg, Known::Text(_)) || arg.as_str().is_some()) =>
            {
                self.concatenate(args)
            }
            ("printf", [format, rest @ ..]) => {
                match format.as_str().and_then(|format| formatted(format, rest)) {
                    Some(pieces) => self.concatenate(&pieces),
                    None => Some(self.derived(args)),
                }
            }
            ("indent" | "nindent", [width, value]) => {
                let (indented, margin) = self.indent(value, width)?;
                let line_break = if name == "nindent" { "\n" } else { "" };
                self.concatenate(&[text(line_break), text(&margin), indented])
            }
            ("fail", _) => Some(text("")),
            // A template may fill these later.
            ("dict" | "namespace", _) => Some(Known::Unknown),
            _ => Some(self.derived(args)),
        }
    }

    fn fold(&mut self, name: &str, args: &[Known]) -> Option<Known> {
        let constants = args.iter().map(|arg| match arg {
            Known::Constant(value) => Some(value.clone()),
            _ => None,
        });
        let constants: Vec<Value> = constants.collect::<Option<_>>()?;
        let result =
            nsconfig_gotemplate::call(name, &constants, &NoHost, self.left.calls.as_mut()?);
        if result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Limit)
        {
            self.left.calls = None;
        }
        match result.ok()? {
            // A template may change a dict later.
            Value::Map(_) | Value::List(_) => None,
            value => Some(Known::Constant(value)),
        }
    }

    fn lookup(&mut self, args: &[Known]) -> Known {
        let pattern = |index: usize| args[index].shape().pattern();
        let query = Query {
            api_version: pattern(0),
            kind: pattern(1),
            namespace: pattern(2),
            name: pattern(3),
        };
        if !is_literal(&query.api_version) || !is_literal(&query.kind) {
            return self.lose_track();
        }
        self.lookups.push(query);
        Known::Unknown
    }
}

fn states_only(branch: &Shape, values: &[&str]) -> bool {
    (branch.fixed_text()).is_some_and(|text| widening::states_only(&without_comments(text), values))
}

/// Whether the text holds a restriction, and is fields or a whole object and not a list's item.
fn is_field_with_restriction(text: &str) -> bool {
    let text = &without_comments(text);
    let start = text.trim_start().trim_start_matches([',', ' ']);
    let is_item =
        start.starts_with('-') || (start.starts_with('{') && !text.contains("apiVersion"));
    !is_item && widening::are_mentioned_in(text)
}

/// The pieces of `printf`'s result, where it has only plain verbs.
fn formatted(format: &str, args: &[Known]) -> Option<Vec<Known>> {
    let mut texts = format.split('%');
    let mut pieces = vec![Known::text(Shape::text(texts.next()?))];
    let mut args = args.iter();
    for text in texts {
        let rest = text.strip_prefix(['s', 'v', 'd', 'q'])?;
        let quote = if text.starts_with('q') { "\"" } else { "" };
        let [before, after] = [quote, &format!("{quote}{rest}")].map(Shape::text);
        pieces.extend([
            Known::text(before),
            args.next()?.clone(),
            Known::text(after),
        ]);
    }
    args.next().is_none().then_some(pieces)
}
