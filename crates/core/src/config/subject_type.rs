//! Where a config's subjects come from: one list and watch.

use std::sync::LazyLock;

use nsconfig_api::{ConfigKind, Spec};
use nsconfig_object::{Account, Kind, Name, ObjectKey};

use crate::settings::Settings;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubjectType {
    pub config_kind: ConfigKind,
    pub api_version: Name,
    pub kind: Name,
    pub namespace: Option<Name>,
    stated_account: Option<Account>,
}

impl SubjectType {
    pub fn of_spec(spec: &Spec) -> Self {
        let (api_version, kind) = spec.subject_type();
        Self {
            config_kind: spec.kind,
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: spec
                .subject
                .as_ref()
                .and_then(|subject| subject.namespace.as_ref())
                .map(Name::new),
            stated_account: Account::of(spec).filter(|_| spec.subject.is_some()),
        }
    }

    /// For a kind of config other than ResourceConfig.
    pub fn built_in(kind: ConfigKind) -> Self {
        Self::of_spec(&Spec {
            kind,
            ..Spec::default()
        })
    }

    pub fn namespaces() -> &'static Self {
        static TYPE: LazyLock<SubjectType> =
            LazyLock::new(|| SubjectType::built_in(ConfigKind::Namespace));
        &TYPE
    }

    pub(super) fn read_with_account_of(&mut self, other: &Self) {
        self.stated_account.clone_from(&other.stated_account);
    }

    pub fn kind(&self) -> Kind {
        Kind::of(&self.api_version, &self.kind)
    }

    /// Whose rights they are read with. A ResourceConfig sees its subjects whole, so it gets no
    /// more of them than its account may read.
    pub fn account<'a>(&'a self, settings: &'a Settings) -> Option<&'a Account> {
        let account = self
            .stated_account
            .as_ref()
            .or(settings.default_account.as_ref());
        account.filter(|_| self.config_kind == ConfigKind::Resource)
    }

    /// What a pair calls the object: `name`, or `namespace/name`. To a ResourceConfig, a Namespace is in itself.
    pub fn name_of(&self, namespace: &str, name: &str) -> Name {
        match namespace {
            _ if self.config_kind != ConfigKind::Resource => name.into(),
            "" if self.kind() == Kind::namespace() => format!("{name}/{name}").into(),
            "" => name.into(),
            namespace => format!("{namespace}/{name}").into(),
        }
    }

    /// The object that a pair calls so.
    pub fn key_of(&self, subject: &str) -> ObjectKey {
        let shown = self.shown_name(subject);
        let parts = shown
            .split_once('/')
            .filter(|_| self.config_kind == ConfigKind::Resource);
        let (namespace, name) = parts.unwrap_or(("", shown));
        ObjectKey::new(self.kind(), namespace, name)
    }

    /// Whether its list would hold this object.
    pub fn covers(&self, key: &ObjectKey) -> bool {
        self.kind() == key.kind
            && self
                .namespace
                .as_ref()
                .is_none_or(|name| *name == key.namespace)
    }

    /// What people call a pair's subject. A pair names a Namespace twice, since its scope and
    /// confinement must be known from a mark alone.
    pub fn shown_name<'a>(&self, subject: &'a str) -> &'a str {
        match subject.split_once('/') {
            Some((_, name)) if self.kind().is_namespace() => name,
            _ => subject,
        }
    }

    /// The reverse of [`Self::shown_name`].
    pub fn name_in_pairs(&self, shown: &str) -> Name {
        self.name_of("", self.shown_name(shown))
    }
}
