//! What a test gives, in the form of its `NAME.expected.yaml`.

use anyhow::{Context, Result};
use nsconfig_object::ObjectKey;
use nsconfig_preview::Finding;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Expectation {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failures: Vec<Remark>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_selected: Vec<Remark>,
    objects: Vec<Value>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Remark {
    config: String,
    /// None for a template with `scope: Config`.
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    why: String,
}

impl Expectation {
    /// From the documents of a file.
    pub fn read(documents: Vec<Value>) -> Result<Self> {
        let mut all = Self::default();
        for document in documents.into_iter().filter(|document| !document.is_null()) {
            let part = Self::deserialize(document)
                .context("this is no expectation; --update writes one")?;
            all.failures.extend(part.failures);
            all.not_selected.extend(part.not_selected);
            all.objects.extend(part.objects);
        }
        Ok(all)
    }

    /// Gives back a finding that no test can expect, such as a misspelt field.
    pub fn take_in(&mut self, finding: Finding) -> Result<Option<Finding>> {
        match finding {
            Finding::Object(json) => self.objects.push(serde_json::from_str(&json)?),
            // Without its line, which any edit above it would change.
            Finding::Fault(fault) => self.failures.push(Remark {
                config: fault.config.to_string(),
                subject: fault.subject,
                why: format!(
                    "{}: {}",
                    fault.diagnostic.field(),
                    fault.diagnostic.message()
                ),
            }),
            Finding::NotSelected {
                config,
                subject,
                why,
            } => self.not_selected.push(Remark {
                config: config.to_string(),
                subject: Some(subject),
                why,
            }),
            other => return Ok(Some(other)),
        }
        Ok(None)
    }

    /// The same text for the same content, in whatever order it came.
    pub fn into_yaml(mut self) -> String {
        self.failures.sort();
        self.not_selected.sort();
        self.objects.sort_by_cached_key(|object| {
            let key = ObjectKey::of(object);
            (
                key.namespace.clone(),
                key.kind.name().to_owned(),
                key.name.clone(),
                object.to_string(),
            )
        });
        self.objects.dedup();
        let mut text = String::new();
        nsconfig_yaml::write_document(&mut text, &json!(self));
        text
    }
}
