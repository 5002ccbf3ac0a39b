//! The objects that are rolled out, as configs for an operator and ready-made for the bare client.

use nsconfig_testkit::kinds::{self, Kind};
use serde_json::{Value, json};

pub const SELECTED: &str = "bench";
const NAME: &str = "{{ .Name }}";

/// Each kind's plural, and what follows `metadata` in its template.
pub const TEMPLATES: [(Kind, &str, &str); 5] = [
    (
        kinds::RESOURCE_QUOTA,
        "resourcequotas",
        "spec:\n  hard:\n    pods: \"20\"\n    requests.cpu: \"4\"\n    requests.memory: 8Gi\n",
    ),
    (
        kinds::LIMIT_RANGE,
        "limitranges",
        "spec:\n  limits:\n  - type: Container\n    default: {cpu: 500m, memory: 512Mi}\n    defaultRequest: {cpu: 100m, memory: 128Mi}\n",
    ),
    (
        kinds::NETWORK_POLICY,
        "networkpolicies",
        "spec:\n  podSelector: {}\n  policyTypes: [Ingress]\n  ingress:\n  - from:\n    - podSelector: {}\n",
    ),
    (
        kinds::ROLE_BINDING,
        "rolebindings",
        "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}\nsubjects:\n- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: \"{{ .Name }}-team\"}\n",
    ),
    (
        kinds::CONFIG_MAP,
        "configmaps",
        "data:\n  tenant: \"{{ .Name }}\"\n  size: small\n",
    ),
];

#[derive(Clone, Copy)]
pub struct Workload {
    pub namespaces: usize,
    /// One config has all five templates. Of several, each has one.
    pub configs: usize,
}

/// A request that applies one object.
pub struct Apply {
    pub path: String,
    pub body: String,
}

pub fn collection((api_version, _): Kind, plural: &str, namespace: Option<&str>) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    let scope = namespace
        .map(|name| format!("/namespaces/{name}"))
        .unwrap_or_default();
    format!("/{root}/{api_version}{scope}/{plural}")
}

pub fn tenant(index: usize) -> String {
    format!("tenant-{index:06}")
}

pub fn namespace(name: &str, is_selected: bool) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {SELECTED: is_selected.to_string()}}})
}

pub fn config(name: &str, templates: impl Iterator<Item = String>) -> Value {
    let templates: Vec<Value> = templates
        .map(|text| json!({"objectTemplate": text}))
        .collect();
    json!({
        "apiVersion": kinds::NAMESPACE_CONFIG.0,
        "kind": kinds::NAMESPACE_CONFIG.1,
        "metadata": {"name": name},
        "spec": {"labelSelector": {"matchLabels": {SELECTED: "true"}}, "templates": templates},
    })
}

pub fn template((api_version, kind): Kind, name: &str, rest: &str) -> String {
    format!(
        "apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\n  namespace: \"{NAME}\"\n{rest}"
    )
}

impl Workload {
    /// A config and each of its objects have one name.
    pub fn name(config: usize) -> String {
        format!("bench-{config}")
    }

    fn templates_of(
        self,
        config: usize,
    ) -> impl Iterator<Item = (Kind<'static>, &'static str, String)> {
        let own = TEMPLATES
            .iter()
            .enumerate()
            .filter(move |(index, _)| self.configs == 1 || *index == config % TEMPLATES.len());
        own.map(move |(_, (kind, plural, rest))| {
            (*kind, *plural, template(*kind, &Self::name(config), rest))
        })
    }

    pub fn objects_per_namespace(self) -> usize {
        if self.configs == 1 {
            TEMPLATES.len()
        } else {
            self.configs
        }
    }

    pub fn objects(self) -> usize {
        self.namespaces * self.objects_per_namespace()
    }

    pub fn manifests(self) -> Vec<Value> {
        let manifest = |index| {
            config(
                &Self::name(index),
                self.templates_of(index).map(|(.., text)| text),
            )
        };
        (0..self.configs).map(manifest).collect()
    }

    pub fn ready_made(self, namespaces: impl Iterator<Item = String>) -> Vec<Apply> {
        let patterns: Vec<Apply> = (0..self.configs)
            .flat_map(|config| {
                self.templates_of(config)
                    .map(move |template| (config, template))
            })
            .map(|(config, (kind, plural, text))| Apply {
                path: format!(
                    "{}/{}?fieldManager=bare&force=true&fieldValidation=Ignore",
                    collection(kind, plural, Some(NAME)),
                    Self::name(config)
                ),
                body: nsconfig_yaml::parse_documents(&text).expect("the templates are YAML")[0]
                    .to_string(),
            })
            .collect();
        let mut applies = Vec::new();
        for namespace in namespaces {
            let fill = |text: &str| text.replace(NAME, &namespace);
            applies.extend(patterns.iter().map(|pattern| Apply {
                path: fill(&pattern.path),
                body: fill(&pattern.body),
            }));
        }
        applies
    }
}
