use std::process::ExitCode;

use nsconfig_api::{ConfigKind, crd, json_schema};

use crate::output::{self, ObjectPrinter};
use crate::page::print_json;

const EXAMPLES: &str = "\
Examples:
  nsconfig crds | kubectl apply --server-side -f -

  # A schema for editors and kubeconform, which rejects unknown fields
  nsconfig crds -o jsonschema > nsconfig.schema.json
  kubeconform -schema-location nsconfig.schema.json configs/";

/// Print the CustomResourceDefinitions, or a JSON schema of the configs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only these kinds, such as NamespaceConfig [default: all]
    #[arg(value_name = "KIND", value_parser = config_kind)]
    kinds: Vec<ConfigKind>,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One document for each CRD
    Yaml,
    /// One v1 List
    Json,
    /// One JSON schema for all the kinds
    Jsonschema,
}

fn config_kind(text: &str) -> Result<ConfigKind, String> {
    let found = ConfigKind::ALL
        .into_iter()
        .find(|kind| kind.is_called(text));
    found.ok_or_else(|| {
        format!(
            "expected one of {}",
            ConfigKind::ALL.map(ConfigKind::name).join(", ")
        )
    })
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let kinds = if self.kinds.is_empty() {
            &ConfigKind::ALL[..]
        } else {
            &self.kinds
        };
        let mut printer = ObjectPrinter::new(match self.output {
            Format::Yaml => output::Format::Yaml,
            Format::Json => output::Format::Json,
            Format::Jsonschema => {
                return print_json(&json_schema(kinds)).map(|()| ExitCode::SUCCESS);
            }
        });
        for kind in kinds {
            printer.print(&crd(*kind))?;
        }
        printer.finish()?;
        Ok(ExitCode::SUCCESS)
    }
}
