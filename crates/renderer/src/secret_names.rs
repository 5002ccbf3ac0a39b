//! Keeps a Secret's values out of names and keys, which logs, status and diffs show.
//!
//! No engine can follow a value through every function. So the template runs again with other
//! values in its Secrets, and text that it then no longer prints came from them.

use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nsconfig_api::Subject;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::context::{Context, Input};
use crate::lookup::{Answers, Lookups};
use crate::output::Output;
use crate::{Diagnostic, Document, Lookup, LookupError, Query, Template};

/// It repeats a Secret's values among its metadata.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Begins the name of an annotation that gives the key of a label or annotation with a Secret's text.
const SECRET_KEY: &str = "nsconfig.io/secret-";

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

/// Notes on each object which of its labels and annotations hold a Secret's text, for the templates that read it.
pub(crate) fn note_secret_metadata(
    context: &Context<'_>,
    lookups: &Lookups<'_>,
    output: &Output,
    objects: Vec<&mut Value>,
) {
    let has_entries = |object: &&mut Value| entries(&object["metadata"]).next().is_some();
    if !lookups.read_a_secret() || !objects.iter().any(has_entries) {
        return;
    }
    let Some(answers) = lookups.answers_if_secret() else {
        return;
    };
    let printed = (0..output.marks.len()).flat_map(|mark| words_of(output.marked(mark)));
    let words =
        &(&secret_words(context, &answers) - &public_words(context, &answers)) & &printed.collect();
    for object in objects {
        let is_secret = |(key, text): &(&String, &Value)| {
            !key.starts_with(SECRET_KEY)
                && words_of(text.as_str().unwrap_or_default()).any(|word| words.contains(&word))
        };
        let keys = entries(&object["metadata"]).filter(is_secret);
        for key in Vec::from_iter(keys.map(|(key, _)| key.clone())) {
            // Configs that share an object must agree, so the name follows from the key alone.
            let [a, b, c, d, ..] = <[u8; 32]>::from(Sha256::digest(&key));
            let name = format!("{SECRET_KEY}{:08x}", u32::from_be_bytes([a, b, c, d]));
            object["metadata"]["annotations"][name] = key.into();
        }
    }
}

/// The labels and annotations.
fn entries(metadata: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let maps = ["labels", "annotations"].map(|name| metadata[name].as_object());
    maps.into_iter().flatten().flatten()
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

/// For an object or a list of them: all text but what identifies an object, and labels it with no Secret's text.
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
                let noted = entries(metadata).filter(|(name, _)| name.starts_with(SECRET_KEY));
                let keys = noted
                    .filter_map(|(_, key)| key.as_str())
                    .chain([LAST_APPLIED]);
                for key in Vec::from_iter(keys.map(str::to_owned)) {
                    for map in ["labels", "annotations"] {
                        if let Some(text) = metadata.get_mut(map).and_then(|it| it.get_mut(&key)) {
                            visit_text(text, each);
                        }
                    }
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
