//! The fields in which Kubernetes takes empty for "all".

use serde_json::Value;

use crate::analysis::{CHOSEN_FROM_VALUES, FROM_VALUES, UNKNOWN, leading_key};

/// The server stores none of these empty, so no copy has them so.
const LISTS: [&str; 4] = ["resourceNames", "from", "to", "ports"];

/// The lists of a peer or an operation, in Istio's and Calico's policies.
pub(super) const OF_PEERS: [&str; 7] = [
    "hosts",
    "ipBlocks",
    "methods",
    "namespaces",
    "nets",
    "paths",
    "principals",
];

/// Kinds whose fields mean the same.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    NetworkPolicy,
    /// The network and authorization policies of other projects, such as Calico, Cilium and Istio.
    TrafficPolicy,
    OtherPolicy,
    Role,
    Service,
    /// Prometheus Operator's.
    Monitor,
    Other,
}

impl Family {
    pub(super) fn of(object: &Value) -> Self {
        match object["kind"].as_str().unwrap_or_default() {
            "NetworkPolicy" if object["apiVersion"] == "networking.k8s.io/v1" => {
                Self::NetworkPolicy
            }
            "AuthorizationPolicy" => Self::TrafficPolicy,
            "ReferenceGrant" => Self::OtherPolicy,
            "Role" | "ClusterRole" => Self::Role,
            "Service" => Self::Service,
            "ServiceMonitor" | "PodMonitor" => Self::Monitor,
            kind if kind.ends_with("NetworkPolicy") => Self::TrafficPolicy,
            kind if kind.ends_with("Policy") => Self::OtherPolicy,
            _ => Self::Other,
        }
    }

    fn is_policy(self) -> bool {
        matches!(
            self,
            Self::NetworkPolicy | Self::TrafficPolicy | Self::OtherPolicy
        )
    }
}

/// Whether a template with this text can have such a field at all.
pub(crate) fn are_mentioned_in(text: &str) -> bool {
    words(text).any(|(word, _)| narrows_some_kind(word))
}

/// Whether the text is nothing but one of these values, alone or under the key of such a field.
pub(crate) fn states_only(text: &str, values: &[&str]) -> bool {
    let value = leading_key(text)
        .filter(|key| narrows_some_kind(key) || ["matchLabels", "matchExpressions"].contains(key))
        .and(text.split_once(':'))
        .map_or(text, |(_, value)| value);
    values.contains(&value.trim().trim_end_matches(','))
}

/// The keys of such fields that `text` spells out, but for those that it states to be empty.
pub(super) fn filled_in(text: &str) -> impl Iterator<Item = &str> {
    let filled = words(text).filter(|(word, after)| {
        let value = after.trim_start_matches(['"', '\'', ':', '=', ' ']);
        narrows_some_kind(word) && !value.starts_with("{}") && !value.starts_with("[]")
    });
    filled.map(|(word, _)| word)
}

/// The lists whose key `text` holds as a string or an argument's name, which it may print or put into a map.
pub(super) fn quoted_in(text: &str) -> impl Iterator<Item = &'static str> {
    let is_quoted = |key: &&str| {
        let forms = [
            format!("\"{key}\""),
            format!("'{key}'"),
            format!("{key}="),
            format!("{key} ="),
        ];
        forms.iter().any(|it| text.contains(it))
    };
    LISTS.into_iter().chain(OF_PEERS).filter(is_quoted)
}

/// The lists that narrow each rule under this key.
pub(super) fn of_rules_under(family: Family, key: &str) -> &'static [&'static str] {
    match (family, key) {
        (Family::NetworkPolicy, "ingress") => &["from", "ports"],
        (Family::NetworkPolicy, "egress") => &["to", "ports"],
        (Family::Role, "rules") => &["resourceNames"],
        _ => &[],
    }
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
    !key.contains('.') && narrows(Family::NetworkPolicy, key)
}

/// Whether an object of this kind applies to more when it has nothing under this key.
pub(super) fn narrows(family: Family, key: &str) -> bool {
    match key {
        "resourceNames" => true,
        // With no rule in it, a policy whose `policyTypes` do not name egress leaves that alone.
        "egress" => family == Family::NetworkPolicy,
        "from" | "to" | "ports" | "port" => family.is_policy(),
        // A Service with no selector has no endpoints.
        "selector" => family != Family::Service,
        // It places a Pod, and gives access to nothing.
        "nodeSelector" => false,
        // A monitor that names no namespace watches its own.
        "namespaceSelector" => family != Family::Monitor,
        _ => is_selector(key),
    }
}

/// Whether the key is that of a restriction in some kind or peer.
pub(crate) fn may_narrow(key: &str) -> bool {
    narrows_some_kind(key) || OF_PEERS.contains(&key)
}

/// Whether a field takes the place of this restriction, as one form of a peer does of another.
pub(crate) fn stands_for(key: &str, restriction: &str) -> bool {
    let names_peers = |key: &str| is_selector(key) || key == "ipBlock" || OF_PEERS.contains(&key);
    key == restriction || (names_peers(restriction) && names_peers(key))
}

fn is_selector(key: &str) -> bool {
    key == "selector" || key.ends_with("Selector") || key.ends_with("Selectors")
}

/// Whether an object applies to more without this holder of restrictions, as a policy's binding does.
pub(super) fn is_scope(key: &str) -> bool {
    [
        "spec",
        "conditions",
        "match",
        "matchConstraints",
        "matchResources",
    ]
    .contains(&key)
}

/// Whether the empty list is suspect even where the template does not spell out its key.
pub(super) fn is_never_stored_empty(key: &str) -> bool {
    LISTS.contains(&key)
}

/// Whether a policy of another project has its rules or peers under this key.
pub(super) fn holds_peers(family: Family, key: &str) -> bool {
    let is_direction = |start: &str| {
        let rest = key.strip_prefix(start);
        rest.is_some_and(|rest| !rest.starts_with(char::is_lowercase))
    };
    match family {
        Family::TrafficPolicy if ["rules", "ingress", "egress", "subject"].contains(&key) => true,
        Family::TrafficPolicy | Family::OtherPolicy => is_direction("from") || is_direction("to"),
        _ => false,
    }
}

/// The same as [`narrows`], within such a rule or peer. `notNamespaces` and its like only take some out.
pub(super) fn narrows_peer(peer: &Value, key: &str) -> bool {
    // A rule's name is only for people, where that of a ReferenceGrant's peer selects.
    let is_caption = key == "name" && !peer["action"].is_null();
    crate::analysis::is_literal(key)
        && !["not", "except"].iter().any(|start| key.starts_with(start))
        && ![
            "matchExpressions",
            "metadata",
            "description",
            "group",
            "endPort",
        ]
        .contains(&key)
        && !is_caption
}

/// The same as [`is_open`], for a field of `map`. Cilium takes port 0 for all, and `int` makes that of nothing.
pub(super) fn is_open_at(map: &Value, key: &str) -> bool {
    is_open(&map[key])
        || (key == "port" && (map[key] == 0 || map[key] == "0"))
        || (is_selector(key) && is_hollow(&map[key]))
}

/// Whether it holds no value at any depth, as `{namespace: {matchNames: []}}` does not.
pub(super) fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(is_hollow),
        Value::Object(fields) => fields.values().all(is_hollow),
        Value::String(text) => is_authors_choice(text),
        other => other.is_null(),
    }
}

/// Whether leaving it out is narrower than leaving it empty: a NetworkPolicy's peer then stays in its own namespace.
pub(super) fn may_be_absent(family: Family, key: &str) -> bool {
    (family, key) == (Family::NetworkPolicy, "namespaceSelector")
}

/// Whether the value of such a field stands for "all". In a pattern, what comes from the config's values may.
pub(super) fn is_open(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty() || is_authors_choice(text),
        // One item that stands for all opens the whole list.
        Value::Array(items) => items.iter().all(is_open) || items.iter().any(is_empty),
        Value::Object(fields) => fields.iter().all(|(key, value)| match key.as_str() {
            "matchLabels" | "matchExpressions" => is_open(value),
            // The two halves of a ClusterResourceQuota's selector.
            "labels" | "annotations" => is_open(value),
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

/// Whether the subject has no say in which fields the pattern has.
pub(super) fn has_authors_keys(pattern: &Value) -> bool {
    let is_authors = |(key, value): (&String, &Value)| {
        crate::analysis::is_literal(key) || (is_from_values(key) && is_whole_from_values(value))
    };
    match pattern {
        Value::Object(fields) => fields.iter().all(is_authors),
        other => is_whole_from_values(other),
    }
}

fn is_from_values(text: &str) -> bool {
    (text.contains(FROM_VALUES) || text.contains(CHOSEN_FROM_VALUES)) && !text.contains(UNKNOWN)
}

fn is_authors_choice(text: &str) -> bool {
    is_from_values(text) && !text.contains(CHOSEN_FROM_VALUES)
}

pub(super) fn is_empty(item: &Value) -> bool {
    let selects = |key: &String| ["matchLabels", "matchExpressions"].contains(&key.as_str());
    match item {
        Value::Object(fields) => fields.iter().all(|(key, value)| {
            (selects(key) && is_open(value)) || key == "protocol" || value.is_null()
        }),
        item => item.is_null() || item == "",
    }
}
