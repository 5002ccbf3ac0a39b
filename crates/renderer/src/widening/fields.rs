//! The fields in which Kubernetes takes empty for "all".

use serde_json::Value;

use crate::analysis::{CHOSEN_FROM_VALUES, FROM_VALUES, UNKNOWN};

const OF_POLICIES: [&str; 4] = ["from", "to", "ports", "port"];

/// Whether a template with this text can have such a field at all.
pub(crate) fn are_mentioned_in(text: &str) -> bool {
    words(text).any(|(word, _)| narrows_some_kind(word))
}

/// The keys of such fields that `text` spells out, but for those that it states to be empty.
pub(super) fn filled_in(text: &str) -> impl Iterator<Item = &str> {
    let filled = words(text).filter(|(word, after)| {
        let value = after.trim_start_matches(['"', '\'', ':', '=', ' ']);
        narrows_some_kind(word) && !value.starts_with("{}") && !value.starts_with("[]")
    });
    filled.map(|(word, _)| word)
}

/// Each word and the text after it. `.spec.ports` reads a field, and so counts as one word.
fn words(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let words = text.split(|character: char| !character.is_alphanumeric() && character != '.');
    words.map(move |word| {
        let end = word.as_ptr().addr() - text.as_ptr().addr() + word.len();
        (word, &text[end..])
    })
}

fn narrows_some_kind(key: &str) -> bool {
    !key.contains('.') && narrows("NetworkPolicy", key)
}

/// Whether an object of this kind applies to more when it has nothing under this key.
pub(super) fn narrows(kind: &str, key: &str) -> bool {
    match key {
        "resourceNames" => true,
        // With no rule in it, a policy that states no `policyTypes` leaves egress alone.
        "egress" => kind == "NetworkPolicy",
        _ if OF_POLICIES.contains(&key) => kind.ends_with("Policy"),
        // A Service with no selector has no endpoints.
        "selector" => kind != "Service",
        // It places a Pod, and gives access to nothing.
        "nodeSelector" => false,
        _ => key.ends_with("Selector") || key.ends_with("Selectors"),
    }
}

/// Whether a policy of another project has its peers or operations under this key, as Istio's and Cilium's do.
pub(super) fn holds_peers(kind: &str, key: &str) -> bool {
    let is_direction = |start: &str| {
        let rest = key.strip_prefix(start);
        rest.is_some_and(|rest| !rest.starts_with(char::is_lowercase))
    };
    kind != "NetworkPolicy"
        && kind.ends_with("Policy")
        && (is_direction("from") || is_direction("to"))
}

/// The same as [`narrows`], within such a peer. `notNamespaces` and its like only take some out.
pub(super) fn narrows_peer(key: &str) -> bool {
    crate::analysis::is_literal(key) && !key.starts_with("not") && key != "matchExpressions"
}

/// Whether leaving it out is narrower than leaving it empty: a NetworkPolicy's peer then stays in its own namespace.
pub(super) fn may_be_absent(kind: &str, key: &str) -> bool {
    (kind, key) == ("NetworkPolicy", "namespaceSelector")
}

/// Whether the value of such a field stands for "all". In a pattern, what comes from the config's values may.
pub(super) fn is_open(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty() || is_authors_choice(text),
        // One item that stands for all opens the whole list.
        Value::Array(items) => items.iter().all(is_open) || items.iter().any(is_empty),
        Value::Object(fields) => fields.iter().all(|(key, value)| match key.as_str() {
            "matchLabels" | "matchExpressions" => is_open(value),
            // The server drops a null.
            key => is_authors_choice(key) || value.is_null(),
        }),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Whether a pattern stands for structure that the config's values give, and so for its author's choice.
pub(super) fn is_whole_from_values(pattern: &Value) -> bool {
    match pattern {
        Value::String(text) => is_from_values(text),
        Value::Object(fields) => !fields.is_empty() && fields.keys().all(|key| is_from_values(key)),
        _ => false,
    }
}

fn is_from_values(text: &str) -> bool {
    (text.contains(FROM_VALUES) || text.contains(CHOSEN_FROM_VALUES)) && !text.contains(UNKNOWN)
}

fn is_authors_choice(text: &str) -> bool {
    is_from_values(text) && !text.contains(CHOSEN_FROM_VALUES)
}

pub(super) fn is_empty(item: &Value) -> bool {
    let is_selector = |key: &String| ["matchLabels", "matchExpressions"].contains(&key.as_str());
    match item {
        Value::Object(fields) => fields.iter().all(|(key, value)| {
            (is_selector(key) && is_open(value)) || key == "protocol" || value.is_null()
        }),
        item => item.is_null() || item == "",
    }
}
