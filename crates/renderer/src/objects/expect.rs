//! Where Kubernetes wants text, whatever the text looks like.

/// What the keys that lead to a value say about its type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expect {
    Anything,
    /// Or a list of it.
    Text,
    /// A list of names in which an empty one stands for more than it seems to.
    ResourceNames,
    TextMap,
    /// Text that selects or labels something, so that leaving it out differs from leaving it empty.
    TextMapValue,
    /// A map whose `value` is text.
    NamedValue,
}

impl Expect {
    /// For the value of `key`, in a map that met this expectation. `kind` gives that map's kind.
    pub(super) fn below<'a>(self, key: &str, kind: impl FnOnce() -> Option<&'a str>) -> Self {
        match key {
            "matchLabels" => Self::TextMap,
            "matchExpressions" | "nodeSelectorTerms" => Self::Anything,
            _ if self == Self::TextMap => Self::TextMapValue,
            "labels" | "annotations" | "selector" | "nodeSelector" => Self::TextMap,
            "data" | "stringData" | "binaryData" => match kind() {
                Some("ConfigMap" | "Secret") => Self::TextMap,
                _ => Self::Anything,
            },
            "resourceNames" => Self::ResourceNames,
            "env" | "tolerations" => Self::NamedValue,
            "value" if self == Self::NamedValue => Self::Text,
            "name" | "namespace" | "namespaces" | "key" | "values" | "args" | "command"
            | "image" | "host" | "hosts" | "users" | "groups" | "description" | "subPath" => {
                Self::Text
            }
            _ if ["Name", "Names", "Namespace", "Namespaces"]
                .iter()
                .any(|end| key.ends_with(end)) =>
            {
                Self::Text
            }
            _ => Self::Anything,
        }
    }

    pub(super) fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::TextMapValue | Self::ResourceNames)
    }
}
