//! Keeps a Secret's values out of names and keys, which logs, status and diffs show.
//!
//! No engine can follow a value through every function. So the template runs again with other
//! values in its Secrets, and text that it then no longer prints came from them.

use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nsconfig_api::Subject;
use serde_json::Value;

use crate::context::{Context, Input};
use crate::lookup::{Answers, Lookups};
use crate::output::Output;
use crate::{Diagnostic, Document, Lookup, LookupError, Query, Template};

/// It repeats a Secret's values among its metadata.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// `naming` has the indices of the marks in `output` that lie in a name or a key.
pub(crate) fn refuse(
    template: &Template,
    context: &Context<'_>,
    lookups: &Lookups<'_>,
    output: &Output,
    naming: impl Iterator<Item = usize>,
) -> Result<(), Diagnostic> {
    if !lookups.read_a_secret() {
        return Ok(());
    }
    let subjects = context.subjects().iter();
    let names = subjects.flat_map(|subject| [Some(&*subject.name), subject.home()]);
    let names: HashSet<&str> = names.flatten().chain([""]).collect();
    let mut suspects = Vec::from_iter(naming.filter(|mark| !names.contains(output.marked(*mark))));
    let Some(answers) = lookups.answers_if_secret().filter(|_| !suspects.is_empty()) else {
        return Ok(());
    };
    let again = run_disguised(template, context, &answers);
    if let Some(again) = &again {
        let printed: HashSet<&str> = (0..again.marks.len())
            .map(|mark| again.marked(mark))
            .collect();
        suspects.retain(|mark| !printed.contains(output.marked(*mark)));
    }
    // A template that parses a value or branches on one takes another course, which proves nothing.
    if !suspects.is_empty() && again.is_none_or(|again| again.marks.len() != output.marks.len()) {
        let words = secret_words(context, &answers);
        let public = public_words(context, &answers);
        let is_secret = |word: &str| words.contains(word) && !public.contains(word);
        suspects.retain(|mark| words_of(output.marked(*mark)).any(|word| is_secret(&word)));
    }
    let Some(&mark) = suspects.first() else {
        return Ok(());
    };
    let message = "a value from a Secret is used as a name or a key, which cannot be kept secret";
    Err(Diagnostic::new(template.field(), message)
        .with_hint("spell the name or key out, or take it from a label or an annotation")
        .at_output(&output.text, output.marks[mark].clone())
        .concealed_if(true))
}

fn run_disguised(template: &Template, context: &Context<'_>, answers: &Answers) -> Option<Output> {
    let subjects = context
        .subjects()
        .iter()
        .map(|&subject| match subject.is_secret() {
            true => Subject::new(subject.kind, &disguise(subject.object())),
            false => subject.clone(),
        });
    let subjects = Vec::from_iter(subjects);
    let subjects = Vec::from_iter(&subjects);
    let context = Context::new(match context.input {
        Input::Subject(_) => Input::Subject(subjects[0]),
        _ => Input::Subjects(&subjects),
    });
    let source = Disguised(answers);
    template
        .run(&context, &Lookups::new(&source, &context))
        .ok()
}

/// Answers what was asked before, and so sends no request for a name that was made up.
struct Disguised<'a>(&'a Answers);

impl Lookup for Disguised<'_> {
    fn lookup(&self, query: &Query) -> Result<Option<Document>, LookupError> {
        let answer = self.0.get(query).ok_or(LookupError::Pending)?.as_ref();
        Ok(answer.map(|document| match is_secret(query, document) {
            true => document.disguised(disguise),
            false => document.clone(),
        }))
    }
}

fn is_secret(query: &Query, document: &Document) -> bool {
    query.kind.eq_ignore_ascii_case("Secret") || document.is_secret()
}

/// The object, with each letter and digit of its secret values replaced by the next.
fn disguise(mut object: Value) -> Value {
    let next = |byte: &mut u8| {
        *byte = match *byte {
            b'z' => b'a',
            b'Z' => b'A',
            b'9' => b'0',
            other if other.is_ascii_alphanumeric() => other + 1,
            other => other,
        }
    };
    visit_secret_values(&mut object, &mut |text| {
        let decoded = BASE64_STANDARD.decode(&text).ok();
        let mut bytes = decoded.clone().unwrap_or_else(|| text.clone().into_bytes());
        // Bytes that are no text have no syntax to keep.
        match str::from_utf8(&bytes) {
            Ok(_) => bytes.iter_mut().for_each(next),
            Err(_) => bytes.iter_mut().for_each(|byte| *byte = !*byte),
        }
        *text = match decoded {
            Some(_) => BASE64_STANDARD.encode(bytes),
            None => String::from_utf8_lossy(&bytes).into_owned(),
        };
    });
    object
}

/// For an object or a list of them: all text but what identifies and labels an object.
fn visit_secret_values(object: &mut Value, each: &mut dyn FnMut(&mut String)) {
    let is_list = crate::is_list(object);
    for (key, field) in object.as_object_mut().into_iter().flatten() {
        match (key.as_str(), field) {
            ("apiVersion" | "kind" | "type", _) => {}
            ("items", Value::Array(items)) if is_list => {
                items
                    .iter_mut()
                    .for_each(|item| visit_secret_values(item, each));
            }
            ("metadata", metadata) => {
                let annotations = metadata.get_mut("annotations");
                if let Some(copy) = annotations.and_then(|all| all.get_mut(LAST_APPLIED)) {
                    visit_text(copy, each);
                }
            }
            (_, field) => visit_text(field, each),
        }
    }
}

fn visit_text(value: &mut Value, each: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => each(text),
        Value::Array(items) => items.iter_mut().for_each(|item| visit_text(item, each)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| visit_text(field, each)),
        _ => {}
    }
}

/// All that the template was given, each with whether it is secret.
fn inputs<'a>(
    context: &'a Context<'_>,
    answers: &'a Answers,
) -> impl Iterator<Item = (Value, bool)> {
    let subjects = context.subjects().iter();
    let found = answers.iter().filter_map(|(query, answer)| {
        let document = answer.as_ref()?;
        Some((document.to_value(), is_secret(query, document)))
    });
    subjects
        .map(|subject| (subject.object(), subject.is_secret()))
        .chain(found)
}

fn secret_words(context: &Context<'_>, answers: &Answers) -> HashSet<String> {
    let mut words = HashSet::new();
    for (mut object, _) in inputs(context, answers).filter(|(_, is_secret)| *is_secret) {
        visit_secret_values(&mut object, &mut |text| {
            let decoded = BASE64_STANDARD.decode(&text).unwrap_or_default();
            words.extend(words_of(text).chain(words_of(&String::from_utf8_lossy(&decoded))));
        });
    }
    words
}

fn public_words(context: &Context<'_>, answers: &Answers) -> HashSet<String> {
    let mut words = HashSet::new();
    for (mut object, is_secret) in inputs(context, answers) {
        if is_secret {
            visit_secret_values(&mut object, &mut String::clear);
        }
        words.extend(words_of(&object.to_string()));
    }
    words
}

fn words_of(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|character: char| !character.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase)
}
