//! The flags that describe an installation of the operator.

use clap::builder::BoolishValueParser;
use nsconfig_operator::Account;
use nsconfig_operator::inspect::Inspection;
use nsconfig_plan::{LabelSelector, Name, RetainKinds, Scope, Settings};

use crate::connection::ConnectionArgs;
use crate::progress::ProgressBar;

/// The settings that decide what an installation selects and deletes.
#[derive(clap::Args)]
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
    #[arg(long, env = "ALLOW_SYSTEM_NAMESPACES", value_parser = BoolishValueParser::new())]
    allow_system_namespaces: bool,
}

/// For the commands that foresee the operator's work in a cluster.
#[derive(clap::Args)]
#[command(next_help_heading = "The operator's settings, as given to `run`")]
pub struct InspectionArgs {
    /// The operator's own namespace [default: the one that holds its records]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// The account of the configs that name none
    #[arg(long, value_name = "NAMESPACE/NAME")]
    default_service_account: Option<Account>,

    #[command(flatten)]
    installation: InstallationArgs,

    #[command(flatten)]
    connection: ConnectionArgs,
}

impl InspectionArgs {
    /// Asks a question, with a progress bar for as long as that takes.
    pub fn inspect<T>(self, question: impl FnOnce(&Inspection) -> T) -> T {
        question(&Inspection {
            connection: self.connection.into(),
            installation: Settings {
                own_namespace: self.namespace.map(Into::into),
                default_account: self.default_service_account,
                ..self.installation.into()
            },
            progress: &ProgressBar::new(),
        })
    }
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
