//! The names of kinds, objects, configs and (config, subject) pairs. All are cheap to clone.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use nsconfig_api::{ConfigKind, is_system_namespace};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::digest::Digest;
use crate::pool::Pool;

pub type Name = smol_str::SmolStr;

const RBAC: &str = "rbac.authorization.k8s.io";

/// A group and kind. It has no version: an object whose `apiVersion` changes is the same object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "String")]
pub struct Kind(Arc<(Name, Name)>);

/// Nearly all equal kinds are one allocation, and every look into the index compares some.
impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.0, &other.0) {
            Ordering::Equal
        } else {
            self.0.cmp(&other.0)
        }
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Kind {
    pub fn new(group: &str, name: &str) -> Self {
        Self(Arc::new((group.into(), name.into())))
    }

    pub fn of(api_version: &str, name: &str) -> Self {
        Self::new(
            api_version.split_once('/').map_or("", |(group, _)| group),
            name,
        )
    }

    pub fn namespace() -> Self {
        static KIND: LazyLock<Kind> = LazyLock::new(|| Kind::new("", "Namespace"));
        KIND.clone()
    }

    pub fn job() -> Self {
        static KIND: LazyLock<Kind> = LazyLock::new(|| Kind::new("batch", "Job"));
        KIND.clone()
    }

    /// `None` where the spec names it.
    pub fn of_subjects(kind: ConfigKind) -> Option<Self> {
        let (api_version, name) = kind.subject_type()?;
        Some(Self::of(api_version, name))
    }

    pub fn group(&self) -> &str {
        &self.0.0
    }

    pub fn name(&self) -> &str {
        &self.0.1
    }

    fn parts(&self) -> (&str, &str) {
        (self.group(), self.name())
    }

    pub fn is_namespace(&self) -> bool {
        self.parts() == ("", "Namespace")
    }

    pub fn is_crd(&self) -> bool {
        self.parts() == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn is_secret(&self) -> bool {
        self.parts() == ("", "Secret")
    }

    pub fn is_service_account(&self) -> bool {
        self.parts() == ("", "ServiceAccount")
    }

    /// Deleting one of these destroys more than the object itself.
    pub fn holds_data(&self) -> bool {
        self.is_namespace()
            || self.is_crd()
            || matches!(
                self.parts(),
                ("", "PersistentVolume" | "PersistentVolumeClaim")
            )
    }

    /// These fence a namespace in, so they stay for as long as a retained one does.
    pub fn is_guard(&self) -> bool {
        matches!(
            self.parts(),
            ("", "ResourceQuota" | "LimitRange") | ("networking.k8s.io", "NetworkPolicy")
        )
    }

    /// A guard, or a custom kind that is called a policy, as those of network plugins and meshes are.
    pub fn is_policy(&self) -> bool {
        self.is_guard() || self.name().ends_with("Policy")
    }

    /// Nothing runs or is made for one of these, so its fields are all there is to it.
    pub fn is_passive(&self) -> bool {
        matches!(
            self.parts(),
            ("", "ConfigMap" | "Secret" | "ServiceAccount")
        ) || self.is_guard()
            || self.is_rbac()
    }

    pub fn is_rbac(&self) -> bool {
        self.group() == RBAC
    }

    pub fn is_binding(&self) -> bool {
        matches!(self.parts(), (RBAC, "RoleBinding" | "ClusterRoleBinding"))
    }

    /// Whether the API server has a complete schema for it.
    pub fn is_built_in(&self) -> bool {
        const GROUPS: [&str; 11] = [
            "admissionregistration",
            "apiregistration",
            "certificates",
            "coordination",
            "discovery",
            "flowcontrol.apiserver",
            "networking",
            "node",
            "rbac.authorization",
            "scheduling",
            "storage",
        ];
        let name = self.group().strip_suffix(".k8s.io");
        !self.group().contains('.') || name.is_some_and(|name| GROUPS.contains(&name))
    }

    /// Lower ranks are written first: what holds objects, what others refer to, then the rest.
    pub fn rank(&self) -> u8 {
        if self.is_namespace() || self.is_crd() {
            0
        } else if self.is_guard()
            || matches!(
                self.parts(),
                ("", "ServiceAccount" | "Secret" | "ConfigMap") | (RBAC, "Role" | "ClusterRole")
            )
        {
            1
        } else {
            2
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            ("", name) => f.write_str(name),
            (group, name) => write!(f, "{name}.{group}"),
        }
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl From<String> for Kind {
    fn from(text: String) -> Self {
        let (name, group) = text.split_once('.').unwrap_or((&text, ""));
        Self::new(group, name)
    }
}

/// The kinds that are retained by default: those that hold data, and those that the user lists.
#[derive(Clone, Debug, Default)]
pub struct RetainKinds(Vec<Kind>);

impl RetainKinds {
    /// Each name is a kind or its plural, in any case, with or without `.group`.
    pub fn new(names: &[String]) -> Self {
        Self(
            names
                .iter()
                .map(|name| name.trim().to_lowercase().into())
                .collect(),
        )
    }

    pub fn contains(&self, kind: &Kind) -> bool {
        kind.holds_data()
            || self.0.iter().any(|listed| {
                let name = kind.name().to_lowercase();
                let plurals = [
                    format!("{name}s"),
                    format!("{name}es"),
                    format!("{}ies", name.trim_end_matches('y')),
                ];
                (listed.group().is_empty() || listed.group() == kind.group())
                    && (listed.name() == name
                        || plurals.iter().any(|plural| plural == listed.name()))
            })
    }
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectName {
    /// Empty for a cluster-scoped object. It comes first, so that a namespace's keys sort together.
    pub namespace: Name,
    pub kind: Kind,
    pub name: Name,
}

/// Without a weak count, a key fits into 64 bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectKey(triomphe::Arc<ObjectName>);

impl ObjectKey {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self(triomphe::Arc::new(ObjectName {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }))
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&(&self.kind, &self.namespace, &self.name))
    }

    pub fn of(object: &Value) -> Self {
        fn text(value: &Value) -> &str {
            value.as_str().unwrap_or_default()
        }
        let metadata = &object["metadata"];
        Self::new(
            Kind::of(text(&object["apiVersion"]), text(&object["kind"])),
            text(&metadata["namespace"]),
            text(&metadata["name"]),
        )
    }

    /// The namespace that this object is, or is in.
    pub fn home(&self) -> Option<&Name> {
        if self.kind.is_namespace() {
            Some(&self.name)
        } else {
            Some(&self.namespace).filter(|name| !name.is_empty())
        }
    }

    /// A pair does not tell a ResourceConfig's kind, so for those ask [`crate::Config::is_subject`].
    pub fn is_subject_of(&self, pair: &Pair) -> bool {
        self.name == pair.subject
            && match pair.config.kind() {
                ConfigKind::Namespace => self.kind.is_namespace(),
                kind => Some(&self.kind) == Kind::of_subjects(kind).as_ref(),
            }
    }

    pub fn is_undeletable_for(&self, pair: &Pair) -> bool {
        self.is_subject_of(pair)
            || self.is_default_service_account()
            || (self.kind.is_namespace() && is_system_namespace(&self.name))
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::new(Kind::namespace(), "", name)
    }

    pub fn is_default_service_account(&self) -> bool {
        self.kind.is_service_account() && self.name == "default"
    }
}

impl std::ops::Deref for ObjectKey {
    type Target = ObjectName;

    fn deref(&self) -> &ObjectName {
        &self.0
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(
            f,
            "{} {}{separator}{}",
            self.kind.name(),
            self.namespace,
            self.name
        )
    }
}

/// The entries of one kind, in one namespace or all.
pub fn of_kind<'a, T>(
    map: &'a BTreeMap<ObjectKey, T>,
    kind: &'a Kind,
    namespace: Option<&'a Name>,
) -> impl Iterator<Item = (&'a ObjectKey, &'a T)> {
    let first = ObjectKey::new(kind.clone(), namespace.map_or("", Name::as_str), "");
    map.range(first..)
        .take_while(move |(key, _)| {
            namespace.is_none_or(|name| key.namespace == *name && key.kind == *kind)
        })
        .filter(move |(key, _)| key.kind == *kind)
}

/// The entries in one namespace.
pub fn within<'a, T>(
    map: &'a BTreeMap<ObjectKey, T>,
    namespace: &'a str,
) -> impl Iterator<Item = (&'a ObjectKey, &'a T)> {
    map.range(ObjectKey::new(Kind::new("", ""), namespace, "")..)
        .take_while(move |(key, _)| key.namespace == namespace)
}

/// A config's kind and name. It has no UID, so a config that is made again is the same config.
/// Only one that takes the name with another account is told apart, as `name@suffix`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct ConfigId(Arc<(ConfigKind, Name)>);

impl ConfigId {
    pub fn new(kind: ConfigKind, name: &str) -> Self {
        Self(Arc::new((kind, name.into())))
    }

    pub fn kind(&self) -> ConfigKind {
        self.0.0
    }

    /// As the cluster knows it.
    pub fn name(&self) -> &str {
        let full = self.full_name();
        full.split_once('@').map_or(full, |(name, _)| name)
    }

    /// With its suffix, where it has one.
    pub fn full_name(&self) -> &str {
        &self.0.1
    }

    pub fn is_namesake_of(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.name() == other.name()
    }

    /// For the config with this UID, which has taken this one's name.
    pub fn namesake(&self, uid: &str) -> Self {
        let digest = Digest::of(&uid).to_string();
        Self::new(self.kind(), &format!("{}@{digest:.8}", self.name()))
    }
}

impl fmt::Display for ConfigId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind(), self.full_name())
    }
}

impl Serialize for ConfigId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl TryFrom<String> for ConfigId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (kind, name) = text.split_once('/').ok_or("expected Kind/name")?;
        let kind = ConfigKind::ALL
            .into_iter()
            .find(|known| known.name() == kind)
            .ok_or("not a config kind")?;
        Ok(Self::new(kind, name))
    }
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PairName {
    pub config: ConfigId,
    pub subject: Name,
}

/// The unit of matching and rendering.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Pair(Arc<PairName>);

impl std::ops::Deref for Pair {
    type Target = PairName;

    fn deref(&self) -> &PairName {
        &self.0
    }
}

/// No object has this name.
pub const ALL_SUBJECTS: &str = "*";

impl Pair {
    pub fn new(config: ConfigId, subject: Name) -> Self {
        Self(Arc::new(PairName { config, subject }))
    }

    pub fn intern(&mut self, pool: &mut Pool<PairName>) {
        pool.intern(&mut self.0);
    }

    /// The pair for the config's templates with `scope: Config`.
    pub fn aggregate(config: &ConfigId) -> Self {
        Self::new(config.clone(), ALL_SUBJECTS.into())
    }

    /// Stands for the config itself, in what is asked and reported of no subject.
    pub fn whole(config: &ConfigId) -> Self {
        Self::new(config.clone(), Name::default())
    }

    pub fn is_whole(&self) -> bool {
        self.subject.is_empty()
    }

    pub fn is_aggregate(&self) -> bool {
        self.subject == ALL_SUBJECTS
    }

    /// Whether namespaces that are made for the subject are its alone. Tenants choose such subjects' names.
    pub fn has_companions(&self) -> bool {
        !self.is_aggregate()
            && matches!(
                self.config.kind(),
                ConfigKind::Namespace | ConfigKind::Resource
            )
    }

    /// The namespace that the subject is, or is in.
    pub fn namespace(&self) -> Option<&str> {
        match self.config.kind() {
            _ if self.is_aggregate() => None,
            ConfigKind::Namespace => Some(&self.subject),
            _ => self.subject.split_once('/').map(|(namespace, _)| namespace),
        }
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {}", self.config, self.subject)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retained_kinds_are_named_as_kubectl_names_them() {
        let kinds = RetainKinds::new(&[
            "secrets".into(),
            "NetworkPolicies".into(),
            "Cluster.postgresql.cnpg.io".into(),
        ]);
        assert!(kinds.contains(&Kind::of("v1", "Secret")));
        assert!(kinds.contains(&Kind::of("networking.k8s.io/v1", "NetworkPolicy")));
        assert!(kinds.contains(&Kind::of("postgresql.cnpg.io/v1", "Cluster")));
        assert!(kinds.contains(&Kind::namespace()));
        assert!(!kinds.contains(&Kind::of("cluster.x-k8s.io/v1", "Cluster")));
        assert!(!kinds.contains(&Kind::of("v1", "ConfigMap")));
    }
}
