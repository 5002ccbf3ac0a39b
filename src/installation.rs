//! The flags that describe an installation of the operator.

use std::ffi::OsStr;

use clap::builder::{BoolishValueParser, TypedValueParser};
use nsconfig_operator::inspect::{Access, Inspection};
use nsconfig_operator::{Account, Connection};
use nsconfig_plan::{LabelSelector, Name, RetainKinds, Scope, Settings};

use crate::connection::ConnectionArgs;
use crate::progress::ProgressBar;

/// The settings that decide what an installation selects and deletes.
#[derive(Clone, clap::Args)]
pub struct InstallationArgs {
    /// Select only these namespaces, and look into no other unless a template names it
    #[arg(long, env = "WATCH_NAMESPACE", value_name = "NAMES", value_delimiter = ',', value_parser = namespace_name)]
    watch_namespaces: Vec<Name>,

    /// Select only namespaces with these labels. One that loses them keeps its objects
    #[arg(long, value_name = "SELECTOR")]
    namespace_selector: Option<LabelSelector>,

    /// Look after only the configs with these labels
    #[arg(long, value_name = "SELECTOR")]
    config_selector: Option<LabelSelector>,

    /// More kinds to retain by default, such as secrets,clusters.postgresql.cnpg.io
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    retain_kinds: Vec<String>,

    /// Let configs select default, openshift, kube-* and openshift-*
    #[arg(long, env = "ALLOW_SYSTEM_NAMESPACES", value_parser = switch)]
    allow_system_namespaces: bool,

    /// Write and look up with this account's rights, for configs that name none
    #[arg(long, value_name = "NAMESPACE/NAME")]
    default_service_account: Option<Account>,
}

/// For the commands that foresee the operator's work in a cluster.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "The operator's settings, as given to `run`")]
pub struct InspectionArgs {
    /// The operator's own namespace [default: the one that holds its records]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    #[command(flatten)]
    installation: InstallationArgs,

    #[command(flatten)]
    connection: ConnectionArgs,
}

impl InspectionArgs {
    pub fn inspect<T>(self, work: impl FnOnce(&Inspection) -> T) -> T {
        let settings = Settings {
            own_namespace: self.namespace.map(Into::into),
            ..self.installation.into()
        };
        inspect(settings, Some(self.connection.into()), work)
    }
}

impl InstallationArgs {
    /// With no connection, the files are all there is.
    pub fn inspect<T>(
        self,
        connection: Option<Connection>,
        work: impl FnOnce(&Inspection) -> T,
    ) -> T {
        inspect(self.into(), connection, work)
    }
}

/// Shows a progress bar for as long as the work takes.
fn inspect<T>(
    installation: Settings,
    connection: Option<Connection>,
    work: impl FnOnce(&Inspection) -> T,
) -> T {
    work(&Inspection {
        access: connection.map(Access::Kubeconfig),
        installation,
        progress: &ProgressBar::new(),
    })
}

/// An empty variable counts as unset, and a misspelt one is an error.
fn switch(text: &str) -> Result<bool, &'static str> {
    let parse =
        || BoolishValueParser::new().parse_ref(&clap::Command::default(), None, OsStr::new(text));
    Ok(!text.is_empty() && parse().map_err(|_| "expected true or false")?)
}

impl From<InstallationArgs> for Settings {
    fn from(args: InstallationArgs) -> Self {
        let listed = args.watch_namespaces.into_iter();
        Self {
            scope: Scope {
                namespaces: listed.filter(|name| !name.is_empty()).collect(),
                selector: args.namespace_selector.unwrap_or_default(),
            },
            config_selector: args.config_selector.unwrap_or_default(),
            allow_system_namespaces: args.allow_system_namespaces,
            default_account: args.default_service_account,
            retain_kinds: RetainKinds::new(&args.retain_kinds),
            ..Self::default()
        }
    }
}

pub fn namespace_name(text: &str) -> Result<Name, &'static str> {
    let name = text.trim();
    let is_name = name
        .bytes()
        .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_name
        .then(|| name.into())
        .ok_or("expected names of namespaces, separated by commas")
}
