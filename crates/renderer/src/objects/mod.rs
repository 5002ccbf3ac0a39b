//! Reads a template's output as objects.

mod build;
mod expect;
mod inherited;
mod parts;
mod skeleton;

use serde_json::Value;
use std::ops::Range;

use crate::Diagnostic;
use crate::limits::{MAX_CACHED_BYTES, MAX_OBJECT_BYTES, MAX_OBJECTS};
use crate::names::{is_api_version, is_kind, is_path_segment};
use crate::output::Output;
use build::Builder;
pub(crate) use inherited::INSTANCE_LABEL;
use parts::Part;
use skeleton::Skeletons;

/// What one config may still render for one subject.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    objects: usize,
    bytes: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            objects: MAX_OBJECTS,
            bytes: MAX_OBJECT_BYTES,
        }
    }
}

/// An object, with the indices of the marks in its identity. `None` where they cannot be told.
pub(crate) struct ReadObject {
    pub object: Value,
    pub kind: Option<Range<usize>>,
    pub name: Option<Range<usize>>,
    pub namespace: Option<Range<usize>>,
    pub inherits_instance_label: bool,
    /// The indices of the marks in its keys, at any depth, and in its `apiVersion`.
    keys: Vec<usize>,
}

impl ReadObject {
    fn new(mut object: Value, part: Option<Part>, subject_uid: Option<&str>) -> Self {
        let metadata = part.and_then(|part| part.field("metadata"));
        let marks = |holder: Option<Part>, name: &str| Some(holder?.field(name)?.marks());
        let has_marks = part.is_some_and(|part| !part.output.marks.is_empty());
        let inherits_instance_label = match (object["metadata"].as_object_mut(), metadata) {
            (Some(fields), Some(part)) if has_marks => {
                inherited::drop_inherited(fields, part, subject_uid)
            }
            _ => false,
        };
        let mut keys = Vec::new();
        if let Some(part) = part.filter(|_| has_marks) {
            part.collect_marks_in_keys(&mut keys);
            keys.extend(marks(Some(part), "apiVersion").into_iter().flatten());
        }
        Self {
            object,
            keys,
            kind: marks(part, "kind"),
            name: marks(metadata, "name"),
            namespace: marks(metadata, "namespace"),
            inherits_instance_label,
        }
    }

    /// The indices of the marks in what is shown even of a secret object: its identity and its keys.
    pub(crate) fn naming_marks(&self) -> impl Iterator<Item = usize> {
        let identity = self.identity_marks().cloned().flatten();
        identity.chain(self.keys.iter().copied())
    }

    pub(crate) fn identity_marks(&self) -> impl Iterator<Item = &Range<usize>> {
        [&self.kind, &self.name, &self.namespace]
            .into_iter()
            .flatten()
    }
}

/// One for each template.
pub(crate) struct ObjectReader {
    skeletons: Skeletons,
}

impl ObjectReader {
    /// For one of a config's `templates`, which share the memory for what they keep.
    pub(crate) fn one_of(templates: usize) -> Self {
        Self {
            skeletons: Skeletons::within(MAX_CACHED_BYTES / templates),
        }
    }

    pub(crate) fn read(
        &self,
        field: &str,
        output: &Output,
        allowance: &mut Allowance,
        subject_uid: Option<&str>,
    ) -> Result<Vec<ReadObject>, Diagnostic> {
        let skeleton = self.skeletons.of(field, output)?;
        let parsed = skeleton.parse_unless_plain(field, output)?;
        let mut objects = Vec::with_capacity(1);
        for (index, document) in skeleton.documents.iter().enumerate() {
            let mut builder = Builder {
                field,
                output,
                skeleton: &skeleton,
                bytes_left: &mut allowance.bytes,
            };
            let value =
                builder.document(document, parsed.as_ref().map(|documents| &documents[index]))?;
            let part = Part {
                skeleton: &skeleton,
                output,
                node: document,
            };
            collect(field, value, Some(part), &mut objects, allowance).map_err(|error| {
                let offset = skeleton.offset_in(output, document.offset);
                error.at_output(&output.text, offset..offset)
            })?;
        }
        let read = |(object, part)| ReadObject::new(object, part, subject_uid);
        Ok(objects.into_iter().map(read).collect())
    }
}

fn collect<'a>(
    field: &str,
    mut value: Value,
    part: Option<Part<'a>>,
    objects: &mut Vec<(Value, Option<Part<'a>>)>,
    allowance: &mut Allowance,
) -> Result<(), Diagnostic> {
    match value {
        Value::Null => Ok(()),
        Value::Array(items) => {
            let mut parts = part.into_iter().flat_map(Part::items);
            items
                .into_iter()
                .try_for_each(|item| collect(field, item, parts.next(), objects, allowance))
        }
        Value::Object(_) if is_list(&value) => {
            let items = part.and_then(|part| part.field("items"));
            collect(field, value["items"].take(), items, objects, allowance)
        }
        _ => {
            check_identity(field, &value)?;
            allowance.objects = allowance.objects.checked_sub(1).ok_or_else(|| {
                Diagnostic::new(
                    field,
                    format!("the config passes the limit of {MAX_OBJECTS} objects for one subject"),
                )
            })?;
            objects.push((value, part));
            Ok(())
        }
    }
}

/// Whether this is a `v1 List`, or a list of one kind as a server sends it.
pub fn is_list(object: &Value) -> bool {
    match object["kind"].as_str() {
        Some("List") if object["apiVersion"] == "v1" => object.get("items").is_some(),
        Some(kind) => {
            kind.ends_with("List")
                && object["items"].is_array()
                && object["metadata"]["name"].is_null()
        }
        None => false,
    }
}

fn check_identity(field: &str, object: &Value) -> Result<(), Diagnostic> {
    if !object.is_object() {
        return Err(Diagnostic::new(
            field,
            "the template gives a single value where an object is needed",
        )
        .with_hint(
            "a template gives one object, a list of objects, several documents, or nothing",
        ));
    }
    let check = |path: &str, value: &Value, is_valid: fn(&str) -> bool, hint: &'static str| {
        let error = match value {
            Value::String(text) if is_valid(text) => return Ok(()),
            Value::Null => Diagnostic::new(field, format!("an object has no {path}")),
            _ => Diagnostic::new(field, format!("an object's {path} is not valid"))
                .with_detail(format!("an object's {path} is {value}, which is not valid")),
        };
        Err(error.with_hint(hint))
    };
    check(
        "apiVersion",
        &object["apiVersion"],
        is_api_version,
        "give one such as `v1` or `apps/v1`",
    )?;
    check(
        "kind",
        &object["kind"],
        is_kind,
        "give one such as `ConfigMap`",
    )?;
    let name_rule = "every object needs a fixed name: text without `/`, `%`, `?` or `#`";
    check(
        "metadata.name",
        &object["metadata"]["name"],
        is_path_segment,
        name_rule,
    )
}
