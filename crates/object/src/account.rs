//! The account that a config acts as.

use std::fmt;
use std::str::FromStr;

use nsconfig_api::{Spec, is_account_name};
use serde::{Deserialize, Serialize};

/// A ServiceAccount.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

impl Account {
    /// The one that the spec names.
    pub fn of(spec: &Spec) -> Option<Self> {
        let account = spec.service_account_ref.as_ref()?;
        Some(Self {
            namespace: account.namespace.clone(),
            name: account.name.clone(),
        })
    }
}

impl FromStr for Account {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (namespace, name) = text
            .split_once('/')
            .filter(|(namespace, name)| is_account_name(namespace) && is_account_name(name))
            .ok_or("expected NAMESPACE/NAME")?;
        Ok(Self {
            namespace: namespace.into(),
            name: name.into(),
        })
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "system:serviceaccount:{}:{}", self.namespace, self.name)
    }
}
