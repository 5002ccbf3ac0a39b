//! The templates that histories put into configs.

use serde_json::{Value, json};

use crate::key::{self as kinds, Key, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Template {
    Quota,
    Settings,
    DenyAll,
    Viewers,
    /// Its `roleRef` changes with every version, so it is made again.
    Editors,
    Reader,
    /// One object for all subjects, and for two configs.
    Shared,
    Volume,
    Kept,
    /// Some namespaces have this object already.
    Merged,
    /// The same, with `Refuse`.
    Taken,
    /// A label on the subject itself.
    Guard,
    Companion,
    /// Looks up a Secret, and renders nothing without it.
    Copy,
    /// Named after a label, and fails without it.
    Tagged,
}

impl Template {
    pub fn of(config: &str) -> &'static [Self] {
        use Template::*;
        match config {
            "base" => &[
                Viewers, Editors, Reader, Shared, Volume, Kept, Merged, Taken, Guard,
            ],
            "extra" => &[Companion, Shared, Copy, Tagged],
            _ => &[Quota, Settings, DenyAll],
        }
    }

    pub fn entry(self, config: &str, version: u8) -> Value {
        let object = |(api_version, kind): Kind, metadata: &str, rest: &str| {
            format!(
                "apiVersion: {api_version}\nkind: {kind}\nmetadata: {{ {metadata}, labels: {{test: $ID}} }}\n{rest}\n"
            )
        };
        let config_map = |metadata, data: &str| {
            object(kinds::CONFIG_MAP, metadata, &format!("data: {{ {data} }}"))
        };
        let namespace = |name: &str, guard: &str| {
            format!(
                "apiVersion: v1\nkind: Namespace\nmetadata: {{name: '{name}', labels: {{test: $ID, guard: {guard} }} }}\n"
            )
        };
        let sized = format!("size: v{version}");
        let text = match self {
            Self::Quota => object(
                kinds::RESOURCE_QUOTA,
                "name: quota",
                &format!("spec: {{hard: {{pods: {} }} }}", pods(config, version)),
            ),
            Self::Settings => config_map(
                "name: settings",
                &format!("from: {config}, {config}{version}: x"),
            ),
            Self::DenyAll => object(
                kinds::NETWORK_POLICY,
                "name: deny-all",
                "spec: {podSelector: {}, policyTypes: [Ingress]}",
            ),
            Self::Viewers => object(
                kinds::ROLE_BINDING,
                "name: viewers",
                &format!(
                    "roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}\nsubjects: [{{kind: Group, name: v{version}}}]"
                ),
            ),
            Self::Editors => object(
                kinds::ROLE_BINDING,
                "name: editors",
                &format!(
                    "roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: v{version}}}\nsubjects: [{{kind: Group, name: v{version}}}]"
                ),
            ),
            Self::Reader => object(
                kinds::CLUSTER_ROLE,
                "name: '{{ .Name }}-reader'",
                "rules: [{apiGroups: [''], resources: [namespaces], resourceNames: ['{{ .Name }}'], verbs: [get]}]",
            ),
            Self::Shared => config_map("name: shared, namespace: $ID-hub", "for: all"),
            Self::Volume => object(
                kinds::PERSISTENT_VOLUME_CLAIM,
                "name: data",
                "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
            ),
            Self::Kept => config_map("name: kept", &sized),
            Self::Merged => config_map("name: merged", &format!("{sized}, added: x")),
            Self::Taken => config_map("name: taken", &sized),
            Self::Guard => namespace("{{ .Name }}", &format!("v{version}")),
            Self::Companion => {
                namespace("{{ .Name }}-tools", "tools")
                    + "---\n"
                    + &config_map("name: tools, namespace: '{{ .Name }}-tools'", &sized)
            }
            Self::Copy => format!(
                "{{{{ with lookup \"v1\" \"Secret\" \"$ID-hub\" \"source\" }}}}\n{}{{{{ end }}}}\n",
                object(
                    kinds::SECRET,
                    "name: copy",
                    "data: {token: '{{ .data.token }}'}"
                )
            ),
            Self::Tagged => config_map("name: 'tag-{{ .Labels.tag }}'", &sized),
        };
        match self {
            Self::Kept => json!({"objectTemplate": text, "deletionPolicy": "Retain"}),
            Self::Taken => json!({"objectTemplate": text, "adoptionPolicy": "Refuse"}),
            _ => json!({"objectTemplate": text}),
        }
    }
}

/// Whether this is among the objects that two configs have a template for.
pub fn could_render(config: &str, key: &Key) -> bool {
    let template = match &*key.name {
        "quota" => Template::Quota,
        "settings" => Template::Settings,
        "deny-all" => Template::DenyAll,
        "shared" => Template::Shared,
        _ => return false,
    };
    Template::of(config).contains(&template)
}

pub fn pods(config: &str, version: u8) -> u32 {
    u32::from(version) + if config == "large" { 100 } else { 10 }
}
