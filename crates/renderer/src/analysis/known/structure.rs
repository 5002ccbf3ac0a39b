//! Follows restrictions through the functions and variables that build structure. Only [`Ways::Filled`] does.

use nsconfig_gotemplate::{List, Value};

use super::{Evaluator, Known, Ways};
use crate::analysis::built::{BuiltId, Content};
use crate::analysis::candidates::Candidates;
use crate::analysis::shape::{CHOSEN_FROM_VALUES, Shape, starts_with_item};
use crate::widening;

/// Functions and filters whose result holds nothing but what their arguments hold.
const PASS_ON: [&str; 14] = [
    "coalesce", "compact", "concat", "deepcopy", "default", "d", "or", "reverse", "select",
    "ternary", "uniq", "unique", "reject", "chain",
];
/// The same, for their first argument.
const TAKE_AWAY: [&str; 6] = ["omit", "pick", "unset", "without", "rest", "initial"];
/// Those that change some words of a text, and leave its fields.
const REWORD: [&str; 10] = [
    "replace",
    "regexreplaceall",
    "regexreplaceallliteral",
    "trimall",
    "trimprefix",
    "trimsuffix",
    "string",
    "tostring",
    "println",
    "format",
];
/// More would give too many variants.
const MOST_CALLEES: usize = 32;

/// Whether the function changes its first argument.
pub(in crate::analysis) fn changes_a_map(name: &str) -> bool {
    ["set", "merge", "mergeoverwrite"].contains(&plain(name).as_str())
}

/// `mustAppend` builds what `append` does.
fn plain(name: &str) -> String {
    name.strip_prefix("must").unwrap_or(name).to_lowercase()
}

fn restriction_in(values: &[Known]) -> Option<&Known> {
    values.iter().rev().find(
        |value| matches!(value, Known::Text(shape) if shape.has_text(&widening::are_mentioned_in)),
    )
}

impl Evaluator<'_> {
    /// What a condition gives, where the config's values alone settle it.
    pub(in crate::analysis) fn truth(&self, condition: &Known) -> Option<bool> {
        match condition {
            Known::Constant(value) if self.ways == Ways::Filled => Some(value.is_true()),
            _ => None,
        }
    }

    /// For a variable or the dot, which [`Self::read`] then reads.
    pub(in crate::analysis) fn bind(&mut self, value: Known) -> Known {
        match self.ways {
            Ways::Filled => self.built.bind(value),
            Ways::All => value,
        }
    }

    pub(in crate::analysis) fn read(&self, bound: &Known) -> Known {
        self.built.read(bound)
    }

    /// What a turn of a loop may have for its key and its item.
    pub(in crate::analysis) fn turns(&mut self, list: &Known) -> Vec<(Known, Known)> {
        let picked = self.picked_restrictions(list).unwrap_or_default();
        if !picked.is_empty() {
            let turn = |key: String| (Known::Constant(key.as_str().into()), Known::Unknown);
            return picked.into_iter().map(turn).collect();
        }
        let key = self.derived(std::slice::from_ref(list));
        self.items(list)
            .into_iter()
            .map(|item| (key.clone(), item))
            .collect()
    }

    /// The keys of the restrictions that a map has, whichever of the values the subject picks for it.
    fn picked_restrictions(&mut self, map: &Known) -> Option<Vec<String>> {
        if !matches!(map, Known::Built(_) | Known::ChosenFromValues(_)) {
            return None;
        }
        let outline = self.built.outline(map, &mut self.left.bytes)?;
        let fields = outline.as_object()?.iter();
        let picked = fields
            .filter(|(key, value)| *value == CHOSEN_FROM_VALUES && widening::are_mentioned_in(key));
        Some(picked.map(|(key, _)| key.clone()).collect())
    }

    fn items(&mut self, list: &Known) -> Vec<Known> {
        match list {
            Known::Built(id) => (self.built.items(*id))
                .unwrap_or_else(|| vec![self.built.create([Content::OneOf(*id)])]),
            // The subject picks the list, and the author has written its items.
            Known::ChosenFromValues(_) => vec![Known::FromValues],
            _ => vec![self.derived(std::slice::from_ref(list))],
        }
    }

    /// The entries of a list or map that the author has written, for a loop that makes an item of each, and has made the subject's
    /// choices since there were `before`. One turn for all would not show which entries let the subject choose.
    pub(in crate::analysis) fn entries(
        &self,
        list: &Known,
        before: usize,
        turns: &[Shape],
    ) -> Option<Vec<(Known, Known)>> {
        let start = turns.first()?.first_text()?;
        if self.foreign_choices() == before
            || !starts_with_item(start)
            || matches!(list, Known::Unknown)
        {
            return None;
        }
        let entries = self.built.entries(list)?;
        Some(entries).filter(|it| (1..=MOST_CALLEES).contains(&it.len()))
    }

    /// The text of a template that `tpl` runs. Its lookups are not followed.
    pub(in crate::analysis) fn inner_template<'t>(&self, text: &'t Known) -> Option<&'t str> {
        text.as_str().filter(|_| self.ways == Ways::Filled)
    }

    /// Whether a call is followed into each of so many helpers or texts, of which the subject may pick one.
    pub(in crate::analysis) fn follows_pick_of(&self, count: usize) -> bool {
        self.ways == Ways::Filled && (1..=MOST_CALLEES).contains(&count)
    }

    /// What such a call gives. As among the values, an empty one excuses nothing.
    pub(in crate::analysis) fn picked(&mut self, results: &[Known]) -> Option<Known> {
        let mut shapes = Option::<Vec<_>>::from_iter(results.iter().map(|it| self.print(it)))?;
        shapes.retain(|shape| !shape.is_void());
        Some(Known::text(Shape::one_of(shapes)))
    }

    /// For an argument that a call does not give.
    pub(in crate::analysis) fn omitted(&self) -> Known {
        self.derived(&[])
    }

    /// For a variable that has several values, of which the subject may choose.
    pub(in crate::analysis) fn reassigned(
        &mut self,
        earlier: Option<&Known>,
        now: &Known,
    ) -> Known {
        let values = earlier.into_iter().chain([now, &Known::Unknown]);
        let values = Vec::from_iter(values.map(|value| self.read(value)));
        let has_rules = |value: &Known| matches!(value, Known::Constant(Value::List(list)) if list.iter().any(|it| matches!(it, Value::Map(_))));
        match self.ways == Ways::Filled && values.iter().any(has_rules) {
            true => self.built.union(&values),
            false => self.any_of(&values),
        }
    }

    /// For a field of one of Jinja's namespaces.
    pub(in crate::analysis) fn assign_field(&mut self, holder: BuiltId, name: &str, value: &Known) {
        let value = self.reassigned(Some(&self.built.field(holder, name)), value);
        self.built.push(holder, Content::Field(name.into(), value));
    }

    /// A value that is one of these, or is put together from them.
    pub(in crate::analysis) fn any_of(&mut self, values: &[Known]) -> Known {
        if values.iter().any(|value| matches!(value, Known::Built(_))) {
            return self.built.union(values);
        }
        match restriction_in(values).filter(|_| self.ways == Ways::Filled) {
            Some(text) => text.clone(),
            None => self.derived(values),
        }
    }

    /// `None` for a function that builds no structure, and where the analysis has run out.
    pub(in crate::analysis) fn structure(&mut self, name: &str, args: &[Known]) -> Option<Known> {
        if self.ways == Ways::All {
            return None;
        }
        Some(match (plain(name).as_str(), args) {
            ("and", _) if args.iter().any(|it| self.truth(it) == Some(false)) => {
                Known::Constant(false.into())
            }
            ("dict", _) => self.map(args),
            ("list" | "tuple", _) => self.list(args),
            ("set", [holder, key, value]) => {
                // A fixed restriction under a condition is the author's choice, as it is when written out.
                let is_restriction = key.as_str().is_some_and(widening::are_mentioned_in);
                let value = match (value.is_own(), is_restriction) {
                    (true, true) => Known::FromValues,
                    (true, false) if !matches!(value, Known::Constant(_)) => Known::Unknown,
                    _ => value.clone(),
                };
                let key = key.as_str().map_or(Known::Unknown, |_| key.clone());
                let field = self.map(&[key, value]);
                self.change(holder, &[field])
            }
            ("merge" | "mergeoverwrite", [holder, others @ ..]) => self.change(holder, others),
            ("append" | "push" | "prepend", [list, item]) => {
                let item = self.list(std::slice::from_ref(item));
                self.any_of(&[list.clone(), item])
            }
            ("deepcopy", [value @ Known::Constant(_)]) => {
                let json = self.built.outline(value, &mut self.left.bytes)?;
                self.built.copy(&json)
            }
            ("first", [Known::Built(list)]) => self.built.items(*list)?.first()?.clone(),
            ("last", [Known::Built(list)]) => self.built.items(*list)?.pop()?,
            ("index", [Known::Built(list), Known::Constant(Value::Int(index))]) => self
                .built
                .items(*list)?
                .get(usize::try_from(*index).ok()?)?
                .clone(),
            ("get" | "index", [holder @ Known::Built(_), key]) => self.field(holder, key.as_str()?),
            ("get" | "index", [holder, keys @ ..])
                if holder.is_own() && !keys.iter().all(Known::is_own) =>
            {
                Known::ChosenFromValues(match (holder, keys) {
                    (Known::Constant(holder), [_]) => Candidates::within(holder),
                    _ => Candidates::default(),
                })
            }
            (
                name @ ("toyaml" | "tojson" | "torawjson" | "toprettyjson"),
                [value @ (Known::Built(_) | Known::ChosenFromValues(_))],
            ) => Known::text(self.printed(value, name == "toyaml")?),
            ("fromyaml" | "fromjson" | "fromyamlarray" | "fromjsonarray", [Known::Text(text)]) => {
                self.parsed(text)?
            }
            ("trim", [Known::Text(text)]) => {
                self.spend(text.size())?;
                Known::text(text.trimmed())
            }
            ("pick", [Known::Subject | Known::Unknown, keys @ ..]) => {
                let fields = keys.iter().flat_map(|key| [key.clone(), Known::Unknown]);
                self.map(&Vec::from_iter(fields))
            }
            (name, _) if REWORD.contains(&name) => restriction_in(args)?.clone(),
            (name, [first @ Known::Built(_), ..]) if TAKE_AWAY.contains(&name) => first.clone(),
            (name, _) if PASS_ON.contains(&name) && !args.iter().all(Known::is_own) => {
                self.any_of(args)
            }
            _ => return None,
        })
    }

    pub(super) fn printed(&mut self, structure: &Known, is_yaml: bool) -> Option<Shape> {
        match structure {
            Known::Built(id) => self.built.print(*id, is_yaml, &mut self.left.bytes),
            other => {
                let built = self.built.union(std::slice::from_ref(other));
                self.printed(&built, is_yaml)
            }
        }
    }

    fn map(&mut self, args: &[Known]) -> Known {
        let field =
            |[key, value]: &[Known; 2]| Content::Field(key.shape().pattern(), value.clone());
        self.built.create(args.as_chunks().0.iter().map(field))
    }

    fn list(&mut self, items: &[Known]) -> Known {
        let constants = items.iter().map(|item| match item {
            Known::Constant(value) => Some(value.clone()),
            _ => None,
        });
        match Option::<Vec<Value>>::from_iter(constants) {
            Some(values) => Known::Constant(Value::List(List::new(values))),
            None if items.iter().all(Known::is_own) => Known::FromValues,
            None => self.built.create(items.iter().cloned().map(Content::Item)),
        }
    }

    fn change(&mut self, holder: &Known, others: &[Known]) -> Known {
        // It may be a part of the values, which then are no longer the author's alone.
        if holder.is_own() {
            self.values = Known::Unknown;
        }
        self.built.extend(holder, others)
    }

    /// For the text of a helper that is read as structure again.
    fn parsed(&mut self, text: &Shape) -> Option<Known> {
        let variants = crate::analysis::variants::of(text, &mut self.left.bytes)?;
        let mut values = vec![Known::Unknown, Known::Unknown];
        for text in variants.texts {
            let yaml = crate::analysis::variants::as_yaml(&text);
            for document in nsconfig_yaml::parse_documents(&yaml).ok()? {
                self.spend(crate::limits::weight(&document))?;
                values.push(Known::constant(&document));
            }
        }
        Some(self.built.union(&values))
    }
}
