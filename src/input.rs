//! What `-f` names: files, folders and standard input, read as Kubernetes objects.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nsconfig_api::ConfigKind;
use nsconfig_object::ConfigId;
use nsconfig_preview::Given;
use nsconfig_renderer::is_list;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::test_files::TestFiles;

const KINDS: &str = "NamespaceConfig, GroupConfig, UserConfig or ResourceConfig";

#[derive(clap::Args)]
pub struct Files {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    pub paths: Vec<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Input {
    /// In the order given. Of two with one kind and name, the later.
    pub configs: Vec<GivenConfig>,
    /// Everything else, with lists unpacked. Each has an apiVersion and a kind.
    pub objects: Vec<Value>,
    /// The name and the text of each, for messages.
    pub files: Vec<(String, Rc<str>)>,
}

#[derive(Clone)]
pub struct GivenConfig {
    pub id: ConfigId,
    /// The file's name, for messages.
    pub origin: String,
    /// All of that file.
    pub text: Rc<str>,
    pub object: Value,
}

/// The context of an error in a file.
#[derive(Debug)]
pub struct FileName(pub String);

impl std::fmt::Display for FileName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

struct File<'a> {
    name: &'a str,
    text: Rc<str>,
    found: Found,
}

/// A folder may also hold files such as `Chart.yaml`, which are passed over.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    ByName,
    InFolder,
}

impl Files {
    pub fn read(&self) -> Result<Input> {
        let mut input = Input::default();
        for path in &self.paths {
            if path == Path::new("-") {
                let mut bytes = Vec::new();
                std::io::stdin()
                    .read_to_end(&mut bytes)
                    .context("cannot read standard input")?;
                input.add_text("standard input", &bytes, Found::ByName)?;
            } else if path.is_dir() {
                input.add_folder(path)?;
            } else {
                input.add_file(path, Found::ByName)?;
            }
        }
        Ok(input)
    }

    /// For a command that has nothing to do without a config.
    pub fn read_configs(&self) -> Result<Input> {
        let input = self.read()?;
        ensure!(!input.configs.is_empty(), "the files hold no {KINDS}");
        Ok(input)
    }
}

impl GivenConfig {
    /// `NamespaceConfig quotas (quotas.yaml)`
    pub fn label(&self) -> String {
        format!("{} {} ({})", self.id.kind(), self.id.name(), self.origin)
    }
}

impl Input {
    /// Leaves the configs, for messages.
    pub fn take_given(&mut self) -> Given {
        let configs = self
            .configs
            .iter()
            .map(|config| (config.id.clone(), config.object.clone()));
        Given {
            configs: configs.collect(),
            objects: std::mem::take(&mut self.objects),
        }
    }

    pub fn with_file(mut self, path: &Path) -> Result<Self> {
        self.add_file(path, Found::ByName).map(|()| self)
    }

    /// A test's made-up objects are no part of the configs beside them.
    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let files = files_in(folder)?;
        let mut files = files.iter().filter(|file| TestFiles::of(file).is_none());
        files.try_for_each(|file| self.add_file(file, Found::InFolder))
    }

    fn add_file(&mut self, path: &Path, found: Found) -> Result<()> {
        self.add_text(&path.display().to_string(), &read(path)?, found)
    }

    fn add_text(&mut self, name: &str, bytes: &[u8], found: Found) -> Result<()> {
        self.add_documents(name, bytes, found)
            .context(FileName(name.to_owned()))
    }

    fn add_documents(&mut self, name: &str, bytes: &[u8], found: Found) -> Result<()> {
        let text: Rc<str> = decode(bytes)?.into();
        self.files.push((name.to_owned(), Rc::clone(&text)));
        let file = File { name, text, found };
        for (index, document) in parse(&file.text)?.into_iter().enumerate() {
            self.add(&file, document)
                .with_context(|| format!("document {}", index + 1))?;
        }
        Ok(())
    }

    fn add(&mut self, file: &File, mut value: Value) -> Result<()> {
        if is_list(&value) {
            value = list_items(value);
        }
        match value {
            Value::Null => {}
            Value::Array(items) => {
                for (index, item) in items.into_iter().enumerate() {
                    self.add(file, item)
                        .with_context(|| format!("item {}", index + 1))?;
                }
            }
            _ if is_unrelated(&value, file.found) => {}
            _ => self.add_object(file, value)?,
        }
        Ok(())
    }

    fn add_object(&mut self, file: &File, object: Value) -> Result<()> {
        let (Some(api_version), Some(kind)) =
            (object["apiVersion"].as_str(), object["kind"].as_str())
        else {
            bail!("this is no Kubernetes object: it needs an apiVersion and a kind");
        };
        let config_kind = ConfigKind::ALL
            .into_iter()
            .find(|known| known.name() == kind)
            // Other projects have a ResourceConfig too.
            .filter(|known| {
                *known != ConfigKind::Resource
                    || object["spec"]["templates"].is_array()
                    || api_version.starts_with(known.group())
            });
        // The group also holds other operators' kinds, but none of those has this field.
        let has_templates = object["spec"]["templates"][0]["objectTemplate"].is_string();
        ensure!(
            config_kind.is_some()
                || !has_templates
                || ConfigKind::ALL
                    .iter()
                    .all(|known| !api_version.starts_with(known.group())),
            "the kind is {kind:?}, but a config is a {KINDS}"
        );
        let is_subject = ConfigKind::ALL
            .iter()
            .any(|known| known.subject_type() == Some((api_version, kind)));
        if config_kind.is_none() && !is_subject {
            self.objects.push(object);
            return Ok(());
        }
        let name = checked_name(&object)
            .with_context(|| kind.to_owned())?
            .to_owned();
        let Some(kind) = config_kind else {
            self.objects.push(object);
            return Ok(());
        };
        ensure!(
            api_version == kind.api_version(),
            "{kind} {name}: apiVersion must be {}",
            kind.api_version()
        );
        let config = GivenConfig {
            id: ConfigId::new(kind, &name),
            origin: file.name.to_owned(),
            text: Rc::clone(&file.text),
            object,
        };
        match self.configs.iter_mut().find(|other| other.id == config.id) {
            Some(earlier) => {
                if earlier.object["spec"] != config.object["spec"] {
                    crate::output::warning(format_args!(
                        "{} replaces the one in {}",
                        config.label(),
                        earlier.origin
                    ));
                }
                *earlier = config;
            }
            None => self.configs.push(config),
        }
        Ok(())
    }
}

/// The YAML and JSON files at any depth, but for hidden ones.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let mut files = Vec::new();
    for entry in entries.into_iter().filter_entry(is_visible) {
        let entry = entry?;
        let extension = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file()
            && ["yaml", "yml", "json"]
                .iter()
                .any(|known| extension.eq_ignore_ascii_case(known))
        {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// For a file that holds something else than Kubernetes objects.
pub fn read_documents<T>(
    path: &Path,
    interpret: impl FnOnce(Vec<Value>) -> Result<T>,
) -> Result<T> {
    let documents = decode(&read(path)?).and_then(|text| parse(&text));
    documents
        .and_then(interpret)
        .context(FileName(path.display().to_string()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn decode(bytes: &[u8]) -> Result<String> {
    // A byte order mark selects UTF-16, which PowerShell writes.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let (line, _) =
            nsconfig_yaml::line_and_column(&text, text.find('\u{fffd}').unwrap_or_default());
        bail!("line {line}: the text is not UTF-8; save the file as UTF-8");
    }
    // Files that were joined into one stream bring their marks along.
    Ok(text.replace("\n\u{feff}", "\n"))
}

/// As in kubectl, JSON may be several values in a row, which YAML does not allow.
fn parse(text: &str) -> Result<Vec<Value>> {
    match serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect()
    {
        Ok(values) => Ok(values),
        Err(_) => Ok(nsconfig_yaml::parse_manifests(text)?),
    }
}

/// A server leaves the type out of the items of a list such as `NamespaceList`.
fn list_items(mut list: Value) -> Value {
    let mut items = list["items"].take();
    let kind = list["kind"]
        .as_str()
        .and_then(|kind| kind.strip_suffix("List"));
    if let Some(kind) = kind.filter(|kind| !kind.is_empty()) {
        for item in items
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            item.entry("apiVersion")
                .or_insert_with(|| list["apiVersion"].clone());
            item.entry("kind").or_insert_with(|| kind.into());
        }
    }
    items
}

fn is_unrelated(value: &Value, found: Found) -> bool {
    // `helm template` prints this first for a chart from a registry.
    let is_helm_notice = value["Pulled"].is_string() && value["Digest"].is_string();
    let is_typed = value["kind"].is_string() && value["metadata"].is_object();
    !is_typed && (is_helm_notice || found == Found::InFolder && value["spec"].is_null())
}

/// The object's name, if a server would accept its metadata.
fn checked_name(object: &Value) -> Result<&str> {
    let metadata = &object["metadata"];
    let name = match &metadata["name"] {
        Value::String(name) if !name.is_empty() => name,
        Value::String(_) | Value::Null => bail!("metadata.name is missing"),
        other => bail!("metadata.name reads as {other}, which is not text; put it in quotes"),
    };
    for map in ["labels", "annotations"]
        .into_iter()
        .filter(|map| !metadata[map].is_null())
    {
        let entries = metadata[map]
            .as_object()
            .ok_or_else(|| anyhow!("{name}: metadata.{map} is not a map"))?;
        if let Some((key, value)) = entries
            .iter()
            .find(|(_, value)| !value.is_string() && !value.is_null())
        {
            bail!(
                "{name}: metadata.{map}['{key}'] reads as {value}, which is not text; put it in quotes"
            );
        }
    }
    Ok(name)
}
