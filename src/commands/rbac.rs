use std::process::ExitCode;

use anyhow::{Result, ensure};
use nsconfig_core::Settings;
use nsconfig_object::Name;
use nsconfig_preview::{Grantee, Rights, Setup};
use nsconfig_renderer::{GivenObjects, OfflineScopes};

use crate::faults::Faults;
use crate::input::Files;
use crate::installation::{InstallationArgs, namespace_name};
use crate::output::{self, Format, ObjectPrinter};

const EXAMPLES: &str = "\
Examples:
  # For the chart's account, installed with rbac.create=false
  nsconfig rbac -f configs/ | kubectl apply -f -

  # For an operator that looks after two namespaces
  nsconfig rbac -f configs/ --watch-namespaces shop,infra -n platform --service-account operator

# For the account that runs `nsconfig diff` in CI
  nsconfig rbac -f configs/ --previewer ci/preview

Give all of the installation's configs at once. Exits with 1, after printing the rest, where a
template's kinds cannot be told from its text or from the subjects in the files.";

/// Print the smallest roles that configs need, with their bindings
///
/// It needs no cluster. With --watch-namespaces, rights over rendered objects are given in Roles. CRDs in the files tell the scopes and plurals of custom kinds.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    files: Files,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    /// The operator's own namespace
    #[arg(short, long, value_name = "NAME", default_value = "nsconfig", value_parser = namespace_name)]
    namespace: Name,

    /// The operator's ServiceAccount, in that namespace
    #[arg(long, value_name = "NAME", default_value = "nsconfig")]
    service_account: Name,

    /// Print instead the roles that this ServiceAccount needs for `diff`. They read no Secrets
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = grantee)]
    previewer: Option<Grantee>,

    #[command(flatten)]
    installation: InstallationArgs,
}

fn grantee(text: &str) -> Result<Grantee, &'static str> {
    let parts = text
        .split_once('/')
        .filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    let (namespace, name) = parts.ok_or("give NAMESPACE/NAME")?;
    Ok(Grantee {
        namespace: namespace.into(),
        name: name.into(),
    })
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let input = self.files.read_configs()?;
        let mut faults = Faults::default();
        let compiled = Vec::from_iter(input.configs.iter().map(|config| faults.compile(config)));
        ensure!(
            compiled.iter().all(Option::is_some),
            "no roles were printed"
        );
        let mut scopes = OfflineScopes::default();
        for object in &input.objects {
            scopes.learn(object);
        }
        let objects = GivenObjects::new(input.objects, &scopes);
        let setup = Setup {
            operator: Grantee {
                namespace: self.namespace.clone(),
                name: self.service_account,
            },
            settings: Settings {
                own_namespace: Some(self.namespace),
                ..self.installation.into()
            },
        };
        let configs = Vec::from_iter(compiled.into_iter().flatten());
        let mut rights = Rights::needed_by(&configs, &setup, scopes, &objects);
        if let Some(previewer) = &self.previewer {
            rights = rights.for_previewer(previewer);
        }
        let mut printer = ObjectPrinter::new(self.output);
        rights
            .roles()
            .iter()
            .try_for_each(|role| printer.print(role))?;
        printer.finish()?;
        output::warnings(&rights.warnings);
        output::errors(&rights.errors);
        Ok(u8::from(!rights.errors.is_empty()).into())
    }
}
