//! One condition of one subject: what it should say, and the patch that makes it so.

use nsconfig_object::{ConfigId, Digest, Pair, Problem, Time};
use serde_json::{Value, json};

use crate::config::SubjectType;

const TERMINATING: &str = "Terminating";

/// Why a condition is False, in words that the subject's tenant may read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    reason: String,
    message: String,
}

impl Cause {
    pub fn new(config: &ConfigId, reason: &str, text: &str) -> Self {
        Self {
            reason: reason.into(),
            message: format!("{config}: {text}"),
        }
    }

    pub fn terminating(config: &ConfigId) -> Self {
        Self::new(config, TERMINATING, "the subject is being deleted")
    }
}

/// How a subject stands under a config, from the least to the most telling.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Unselected,
    /// Its config is missing and may return, so the condition is not removed.
    Kept,
    Well,
    /// The condition stays as it is.
    Unknown,
    /// An object is absent and waits for its turn. If that lasts, a condition that is True turns False.
    Queued(Cause),
    /// If it lasts, the condition is False.
    Late(Cause),
    Unwell(Cause),
}

impl Verdict {
    /// While some are not settled, a cause counts only if it lasts, since a worse one may come first.
    pub fn worst(all: &[Self]) -> Self {
        let is_unsettled =
            |it: &Self| matches!(it, Self::Unknown | Self::Queued(_) | Self::Late(_));
        match all.iter().cloned().fold(Self::Unselected, Self::or_worse) {
            Self::Unwell(cause) if all.iter().any(is_unsettled) => Self::Late(cause),
            worst => worst,
        }
    }

    /// Whether only a change of the subject or of a config can end it.
    pub(super) fn is_final(&self) -> bool {
        match self {
            Self::Unwell(cause) => cause.reason == TERMINATING,
            other => matches!(other, Self::Well | Self::Unselected),
        }
    }

    /// Of two of one sort the first counts, so that the cause changes only when that one ends.
    fn or_worse(self, other: Self) -> Self {
        let is_same_sort = std::mem::discriminant(&self) == std::mem::discriminant(&other);
        if is_same_sort { self } else { self.max(other) }
    }
}

/// All that is known of one condition.
pub struct Reading {
    /// The subject, as its watch showed it.
    pub object: Value,
    /// The pair with whose rights it is written, and where its subjects are listed.
    pub writer: Option<(Pair, SubjectType)>,
    /// Those that select the subject, or may.
    pub(super) configs: Vec<ConfigId>,
    /// The pairs whose account may not write it.
    pub refused: Vec<(Pair, Problem)>,
    verdicts: Vec<Verdict>,
    /// The worst of them.
    verdict: Verdict,
    /// Begins the message of a condition that is ours.
    prefix: String,
}

impl Reading {
    pub fn new(object: Value, prefix: String) -> Self {
        Self {
            object,
            prefix,
            writer: None,
            configs: Vec::new(),
            refused: Vec::new(),
            verdicts: Vec::new(),
            verdict: Verdict::Unselected,
        }
    }

    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    pub fn add(&mut self, pair: &Pair, verdict: Verdict) {
        if verdict > Verdict::Kept {
            self.configs.push(pair.config.clone());
        }
        self.verdicts.push(verdict);
        self.verdict = Verdict::worst(&self.verdicts);
    }

    pub fn has_own(&self, r#type: &str) -> bool {
        let message = self.stored(r#type).and_then(|it| it["message"].as_str());
        message.is_some_and(|text| text.starts_with(&self.prefix))
    }

    /// Identifies all that a patch is conditional on.
    pub(super) fn basis(&self) -> Digest {
        let metadata = &self.object["metadata"];
        Digest::of(&(&metadata["uid"], &metadata["generation"], self.conditions()))
    }

    fn conditions(&self) -> &Value {
        &self.object["status"]["conditions"]
    }

    pub(super) fn stored(&self, r#type: &str) -> Option<&Value> {
        find(self.conditions(), r#type)
    }

    /// True where there is no `cause`. It has no time yet.
    pub(super) fn condition(&self, r#type: &str, cause: Option<&Cause>) -> Value {
        let (status, reason, text) = match cause {
            Some(cause) => ("False", cause.reason.as_str(), cause.message.as_str()),
            None => ("True", "Reconciled", "every object is in place"),
        };
        let message = format!("{}{text}", self.prefix);
        let mut condition =
            json!({"type": r#type, "status": status, "reason": reason, "message": message});
        if let Some(generation) = self.object["metadata"]["generation"].as_i64() {
            condition["observedGeneration"] = generation.into();
        }
        condition
    }

    /// A JSON patch that puts `wanted` in the place of the condition, or removes that if it is null.
    /// It fails unless the subject and all of its conditions are as they were read.
    pub(super) fn patch(&self, r#type: &str, wanted: &Value, now: Time) -> Value {
        let test =
            |path: &str| json!({"op": "test", "path": path, "value": self.object.pointer(path)});
        let mut conditions = self.conditions().as_array().cloned().unwrap_or_default();
        let place = conditions.iter().position(|it| it["type"] == r#type);
        let old = place.map(|place| conditions.remove(place));
        if !wanted.is_null() {
            let since = old.as_ref().filter(|old| old["status"] == wanted["status"]);
            let since = since.and_then(|old| old["lastTransitionTime"].as_str());
            let mut condition = wanted.clone();
            condition["lastTransitionTime"] = since.map_or(now.to_string(), Into::into).into();
            conditions.insert(place.unwrap_or(conditions.len()), condition);
        }
        let (path, value) = match self.object["status"].is_object() {
            true => ("/status/conditions", json!(conditions)),
            false => ("/status", json!({"conditions": conditions})),
        };
        let change = json!({"op": "add", "path": path, "value": value});
        json!([
            test("/metadata/uid"),
            test("/metadata/generation"),
            test(path),
            change
        ])
    }
}

pub(super) fn find<'a>(conditions: &'a Value, r#type: &str) -> Option<&'a Value> {
    conditions
        .as_array()?
        .iter()
        .find(|it| it["type"] == r#type)
}

/// A kind's schema may drop the reason and the generation.
pub(super) fn holds(stored: &Value, wanted: &Value) -> bool {
    let is_same = |field: &str| stored[field] == wanted[field];
    let mut optional = ["reason", "observedGeneration"].into_iter();
    is_same("status")
        && is_same("message")
        && optional.all(|field| stored[field].is_null() || is_same(field))
}
