//! The limits on a config as a whole. They are checked before any template is compiled.

use nsconfig_api::Spec;
use serde_json::{Map, Value};

use crate::diagnostic::{Diagnostic, HELPERS_FIELD};
use crate::jinja;
use crate::limits::{
    MAX_HELPERS_BYTES, MAX_JINJA_TOKENS, MAX_SOURCE_BYTES, MAX_TEMPLATES, MAX_VALUES_BYTES, weight,
};

/// The field, what is counted, how much of it the config has, and the limit.
type Count = (&'static str, &'static str, usize, usize);

pub(crate) fn check(spec: &Spec) -> Result<(), Diagnostic> {
    let helpers = spec.helpers.as_ref().map_or(0, String::len);
    let weigh = |values: &Map<String, Value>| values.values().map(weight).sum::<usize>();
    // Each subject with an exception has its own copy.
    let exceptions = spec.values_for.iter().map(|it| weigh(&it.values));
    let values = weigh(&spec.values) * (1 + exceptions.len()) + exceptions.sum::<usize>();
    let source = sources(spec).map(str::len).sum();
    within_limits([
        (
            "spec.templates",
            "templates",
            spec.templates.len(),
            MAX_TEMPLATES,
        ),
        (
            "spec",
            "match templates",
            match_templates(spec).count(),
            MAX_TEMPLATES,
        ),
        (
            HELPERS_FIELD,
            "bytes of helpers",
            helpers,
            MAX_HELPERS_BYTES,
        ),
        (
            "spec.values",
            "bytes of memory for values",
            values,
            MAX_VALUES_BYTES,
        ),
        ("spec", "bytes of templates", source, MAX_SOURCE_BYTES),
    ])
}

pub(crate) fn check_jinja(spec: &Spec, prelude: &jinja::Prelude) -> Result<(), Diagnostic> {
    let sizes = sources(spec).map(|source| prelude.size_of(source));
    let (bytes, tokens) = sizes.fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1));
    within_limits([
        ("spec", "bytes of templates", bytes, MAX_SOURCE_BYTES),
        ("spec", "words and operators in Jinja's tags", tokens, MAX_JINJA_TOKENS),
    ])
    .map_err(|error| {
        error.with_hint("the helpers count once for each template that uses them, so join templates or split the config")
    })
}

fn within_limits(counts: impl IntoIterator<Item = Count>) -> Result<(), Diagnostic> {
    match counts
        .into_iter()
        .find(|(_, _, count, limit)| count > limit)
    {
        Some((field, what, count, limit)) => Err(Diagnostic::new(
            field,
            format!("the config passes the limit of {limit} {what}: it has {count}"),
        )),
        None => Ok(()),
    }
}

/// The text of all that is compiled.
fn sources(spec: &Spec) -> impl Iterator<Item = &str> {
    let templates = spec.templates.iter();
    let objects = templates.clone().filter(|template| !template.raw);
    objects
        .map(|template| &template.object_template)
        .chain(templates.flat_map(|template| &template.ready_when))
        .chain(spec.target_namespace.iter().map(|target| &target.name))
        .chain(match_templates(spec))
        .map(String::as_str)
}

fn match_templates(spec: &Spec) -> impl Iterator<Item = &String> {
    let selections = spec.any_of.iter().flatten().chain([&spec.selection]);
    selections.flat_map(|selection| {
        let labels = selection.label_match_template.values();
        labels.chain(selection.annotation_match_template.values())
    })
}
