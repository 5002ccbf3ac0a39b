//! What a template may render and look up, told from its syntax tree so that every branch counts.
//!
//! Each engine's tree becomes a [`shape::Shape`]: text with placeholders and alternatives. Its
//! variants are then read as YAML. Whatever cannot be followed is reported as unknown.

mod branches;
mod built;
mod candidates;
mod go;
mod jinja;
mod known;
mod recover;
mod shape;
mod variants;

use std::collections::HashSet;

use nsconfig_api::{Spec, TemplateEngine};
use serde_json::Value;

use crate::limits::{MAX_ANALYSED_BYTES, weight};
use crate::lookup::Query;
use crate::objects::is_list;
use known::{Allowance, Evaluator, Known, Ways};
use shape::Shape;
pub(crate) use shape::{CHOSEN_FROM_VALUES, FROM_VALUES, PLACEHOLDERS, leading_key};
pub use shape::{SUBJECT_NAME, SUBJECT_NAMESPACE, UNKNOWN, is_literal};

/// Texts in it may hold [`SUBJECT_NAME`], [`SUBJECT_NAMESPACE`] and [`UNKNOWN`].
#[derive(Debug, Default)]
pub struct Analysis {
    /// For each way through the template that was tried, its objects.
    pub variants: Vec<Vec<Value>>,
    /// Every branch was tried, but not every combination of branches.
    pub is_sampled: bool,
    /// It does not compile, so nothing here is certain.
    pub is_faulty: bool,
    pub lookups: Vec<Query>,
    /// It may render objects beyond these.
    pub has_unknown_objects: bool,
    /// It may look up kinds beyond these.
    pub has_unknown_lookups: bool,
}

/// For the templates of one config.
pub struct Analyzer<'a> {
    engine: TemplateEngine,
    helpers: &'a str,
    go_helpers: Option<nsconfig_gotemplate::Template>,
    values: Known,
    left: Allowance,
    /// For the objects of all variants.
    memory_left: usize,
}

impl<'a> Analyzer<'a> {
    /// `exceptions` are the values of each entry of `valuesFor`. What they set counts as unknown.
    pub fn new(
        engine: TemplateEngine,
        helpers: &'a str,
        values: &Value,
        exceptions: &[&Value],
    ) -> Self {
        Self {
            engine,
            helpers,
            go_helpers: go::compile(helpers)
                .ok()
                .filter(|_| engine == TemplateEngine::Go),
            values: Known::varied(values, exceptions),
            left: Allowance::default(),
            memory_left: MAX_ANALYSED_BYTES,
        }
    }

    pub fn of(spec: &'a Spec) -> Self {
        let exceptions = spec
            .values_for
            .iter()
            .map(|it| Value::Object(it.values.clone()));
        Self::with_exceptions(spec, &Vec::from_iter(exceptions))
    }

    /// An aggregate has the config's own values.
    pub(crate) fn for_aggregate(spec: &'a Spec) -> Self {
        Self::with_exceptions(spec, &[])
    }

    fn with_exceptions(spec: &'a Spec, exceptions: &[Value]) -> Self {
        let helpers = spec.helpers.as_deref().unwrap_or_default();
        let values = Value::Object(spec.values.clone());
        Self::new(
            spec.template_engine,
            helpers,
            &values,
            &Vec::from_iter(exceptions),
        )
    }

    /// For an `objectTemplate`.
    pub fn objects(&mut self, source: &str, is_raw: bool) -> Analysis {
        let (shape, analysis) = match is_raw {
            true => (Shape::text(source), Analysis::default()),
            false => self.shape(source, Ways::All),
        };
        self.with_variants(&shape, analysis)
    }

    /// The objects that an `objectTemplate` gives when no data from the subject or a lookup is missing or empty.
    pub(crate) fn filled_objects(&mut self, source: &str) -> Vec<Value> {
        let (shape, analysis) = self.shape(source, Ways::Filled);
        let shape = shape.with_one_form();
        let variants = self.with_variants(&shape, analysis).variants;
        let mut seen = HashSet::new();
        let objects = variants.into_iter().flatten();
        objects
            .filter(|object| seen.insert(object.to_string()))
            .collect()
    }

    fn with_variants(&mut self, shape: &Shape, mut analysis: Analysis) -> Analysis {
        let Some(variants) = variants::of(shape, &mut self.left.bytes) else {
            analysis.has_unknown_objects = true;
            return analysis;
        };
        analysis.is_sampled = variants.is_sampled;
        for text in variants.texts {
            let mut objects = Vec::new();
            let documents = self.parse(&variants::as_yaml(&text));
            let is_known = documents.is_some_and(|all| collect(all, &mut objects));
            analysis.has_unknown_objects |= !is_known;
            analysis.variants.push(objects);
        }
        analysis
    }

    fn parse(&mut self, yaml: &str) -> Option<Value> {
        if self.memory_left == 0 {
            return None;
        }
        match nsconfig_yaml::parse_documents(yaml) {
            Ok(documents) => {
                let documents = Value::from(documents);
                self.memory_left = self.memory_left.saturating_sub(weight(&documents));
                Some(documents).filter(|_| self.memory_left > 0)
            }
            Err(error) if error.is_limit => {
                self.memory_left = 0;
                None
            }
            Err(_) => None,
        }
    }

    /// For a template that gives one name, such as that of `targetNamespace`.
    pub fn name(&mut self, source: &str) -> (String, Analysis) {
        let (shape, analysis) = self.shape(source, Ways::All);
        (shape.pattern().trim().to_owned(), analysis)
    }

    /// The source, or what is left of it once its faulty tags stand for unknown text.
    fn parsable(&mut self, source: &str) -> Option<String> {
        let mut source = source.to_owned();
        for _ in 0..recover::MAX_REPAIRS {
            self.left.bytes = self.left.bytes.checked_sub(source.len())?;
            let fault = match self.engine {
                TemplateEngine::Go => go::compile(&source)
                    .err()
                    .map(|error| Some(error.span()?.start)),
                TemplateEngine::Jinja => crate::jinja::tree::parse(&source).err(),
            };
            match fault {
                None => return Some(source),
                Some(offset) => source = recover::repaired(self.engine, &source, offset?)?,
            }
        }
        None
    }

    fn shape(&mut self, given: &str, ways: Ways) -> (Shape, Analysis) {
        let source = self.parsable(given).unwrap_or_else(|| UNKNOWN.to_owned());
        let mut evaluator = Evaluator::new(ways, self.values.clone(), &mut self.left);
        let shape = match self.engine {
            TemplateEngine::Go => go::shape(&source, self.go_helpers.as_ref(), &mut evaluator),
            TemplateEngine::Jinja => jinja::shape(&source, self.helpers, &mut evaluator),
        };
        let (lookups, has_all_lookups) = evaluator.into_lookups();
        let analysis = Analysis {
            lookups,
            has_unknown_lookups: shape.is_none() || !has_all_lookups || source != given,
            is_faulty: source != given,
            ..Analysis::default()
        };
        (shape.unwrap_or_else(Shape::unknown), analysis)
    }
}

impl Analysis {
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.variants.iter().flatten()
    }
}

/// Returns whether `value` can give no objects but those that were added.
fn collect(mut value: Value, objects: &mut Vec<Value>) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => {
            let mut is_known = true;
            for item in items {
                is_known &= collect(item, objects);
            }
            is_known
        }
        Value::Object(_) if is_list(&value) => collect(value["items"].take(), objects),
        Value::Object(ref fields) => {
            // Unknown text among an object's own fields may as well begin another document.
            let is_closed = fields.keys().all(|key| !key.contains(UNKNOWN));
            let has_kind = value["kind"].as_str().is_some_and(is_literal);
            crate::openshift::to_kubernetes(&mut value);
            objects.push(value);
            is_closed && has_kind
        }
        _ => false,
    }
}
