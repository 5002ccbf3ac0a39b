//! An OLM bundle, and a file-based catalogue that offers it.

mod catalog;
mod manifests;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::generate::stream;
use crate::rendered::{self, NAME, kind};
use crate::shell;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CHANNEL: &str = "stable";

#[derive(clap::Args)]
pub struct Args {
    /// The operator's image [default: the chart's]
    #[arg(long)]
    image: Option<String>,
    /// Where the bundle's own image will be pushed. OLM v1 installs only from there
    #[arg(long, value_name = "IMAGE")]
    bundle_image: Option<String>,
    /// The folder in which bundle/ and catalog/ are replaced [default: target/olm]
    #[arg(long)]
    output: Option<PathBuf>,
}

pub fn run(arguments: Args) -> Result<()> {
    let output = (arguments.output).unwrap_or(shell::target_folder()?.join("olm"));
    let manifests = manifests::from_chart(rendered::objects()?, arguments.image.as_deref())?;
    let entries = catalog::entries(&manifests, arguments.bundle_image.as_deref());
    replace(&output.join("bundle"), bundle_files(&manifests))?;
    let catalog = (format!("{NAME}/catalog.yaml"), stream(&entries));
    replace(&output.join("catalog"), vec![catalog])?;
    println!("bundle/ and catalog/ are in {}", output.display());
    Ok(())
}

/// The name of this version, by which the catalogue knows its ClusterServiceVersion.
fn versioned_name() -> String {
    format!("{NAME}.v{VERSION}")
}

fn bundle_files(manifests: &[Value]) -> Vec<(String, String)> {
    let settings = [
        ("mediatype.v1", "registry+v1"),
        ("manifests.v1", "manifests/"),
        ("metadata.v1", "metadata/"),
        ("package.v1", NAME),
        ("channels.v1", CHANNEL),
        ("channel.default.v1", CHANNEL),
    ];
    let mut annotations = Map::new();
    let mut dockerfile =
        String::from("FROM scratch\nCOPY manifests /manifests/\nCOPY metadata /metadata/\n");
    for (key, value) in settings {
        let key = format!("operators.operatorframework.io.bundle.{key}");
        dockerfile += &format!("LABEL {key}={value}\n");
        annotations.insert(key, value.into());
    }
    let annotations = stream(&[json!({"annotations": annotations})]);
    let mut files = vec![
        ("Dockerfile".to_owned(), dockerfile),
        ("metadata/annotations.yaml".to_owned(), annotations),
    ];
    for object in manifests {
        // OLM unpacks the files into a ConfigMap, whose keys cannot hold a colon.
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let stem = format!("{}.{}", name.replace(':', "-"), kind(object).to_lowercase());
        let text = stream(std::slice::from_ref(object));
        files.push((format!("manifests/{stem}.yaml"), text));
    }
    files
}

/// Empties the folder first, as a file of an earlier version would become part of this one.
fn replace(folder: &Path, files: Vec<(String, String)>) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)?;
    }
    Ok(())
}
