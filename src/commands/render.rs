use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::process::ExitCode;

use anyhow::{Result, bail};
use nsconfig_api::{ConfigKind, Identity, Spec, Subject, parse_spec};
use nsconfig_matcher::{Matcher, Verdict};
use nsconfig_operator::inspect::LiveCluster;
use nsconfig_renderer::{Diagnostic, GivenObjects, OfflineScopes, Renderer, Rendering};
use serde_json::Value;

use crate::cluster_source::{ClusterSource, WithCluster};
use crate::input::{Files, GivenConfig};
use crate::output::{self, Format, ObjectPrinter};

const EXAMPLES: &str = "\
Examples:
  # Configs and made-up namespaces
  nsconfig render -f config.yaml -f namespaces.yaml

  # A folder of configs, for the namespaces of a cluster
  nsconfig render -f configs/ --from-cluster

  # The configs in a Helm chart, as JSON
  helm template ./chart | nsconfig render -f - -f namespaces.yaml -o json

Exits with 1 where any config or subject failed, after printing the rest.";

/// A server gives every namespace this label.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Print the objects that configs give, with no cluster
///
/// The files hold the configs, the Namespaces, Groups, Users and Identities to select from, any
/// objects that templates look up, and CRDs that tell which custom kinds are namespaced.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    /// Also select default, openshift, kube-* and openshift-*
    #[arg(long, env = "ALLOW_SYSTEM_NAMESPACES", value_parser = clap::builder::FalseyValueParser::new())]
    allow_system_namespaces: bool,
    #[command(flatten)]
    source: ClusterSource,
}

struct Config<'a> {
    given: &'a GivenConfig,
    spec: Spec,
    matcher: Matcher,
    renderer: Renderer,
}

struct Run<'a> {
    objects: &'a GivenObjects,
    cluster: Option<&'a LiveCluster>,
    scopes: OfflineScopes,
    allow_system_namespaces: bool,
    printer: ObjectPrinter,
    /// The digest and length of each object's text.
    printed: HashSet<(u64, usize)>,
    failures: Failures,
}

/// A fault is shown in full once, and then in one line for each further subject.
#[derive(Default)]
struct Failures(HashSet<(String, String)>);

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut input = self.files.read()?;
        let cluster = self.source.add_subjects(&mut input)?;
        let mut scopes = OfflineScopes::default();
        for object in &input.objects {
            scopes.learn(object);
        }
        let config_objects = input.configs.iter().map(|config| config.object.clone());
        let objects = GivenObjects::new(input.objects.into_iter().chain(config_objects), &scopes);
        let mut failures = Failures::default();
        let mut configs = Vec::from_iter(
            input
                .configs
                .iter()
                .filter_map(|given| Config::compile(given, &mut failures)),
        );
        // Bundles bring the CRDs that tell the scopes of other configs' objects.
        configs.sort_by_key(|config| config.bundle_namespace().is_none());
        if cluster.is_none() {
            check_for_subjects(&configs, &objects)?;
        }

        let mut run = Run {
            objects: &objects,
            cluster: cluster.as_ref(),
            scopes,
            allow_system_namespaces: self.allow_system_namespaces,
            printer: ObjectPrinter::new(self.output),
            printed: HashSet::new(),
            failures,
        };
        let mut subjects = HashMap::new();
        for config in &configs {
            let (kind, name_label) = (config.given.kind, config.selects_on_name_label());
            let subjects = subjects
                .entry((kind, name_label))
                .or_insert_with(|| subjects_of(kind, name_label, &objects));
            run.config(config, subjects)?;
        }
        run.printer.finish()?;
        Ok(if run.failures.0.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

impl<'a> Config<'a> {
    fn compile(given: &'a GivenConfig, failures: &mut Failures) -> Option<Self> {
        let compile = || {
            let spec = parse_spec(given.kind, &given.object)
                .map_err(|error| Diagnostic::new(&error.field, error.problem))?;
            Ok(Self {
                given,
                matcher: Matcher::compile(&spec)?,
                renderer: Renderer::compile(&spec)?,
                spec,
            })
        };
        compile()
            .inspect_err(|error| failures.report(given, None, error))
            .ok()
    }

    fn bundle_namespace(&self) -> Option<&str> {
        self.spec
            .bundle_namespace()
            .filter(|_| self.given.kind == ConfigKind::Namespace)
    }

    fn selects_on_name_label(&self) -> bool {
        let spec = &self.given.object["spec"];
        self.given.kind == ConfigKind::Namespace
            && ["labelSelector", "labelMatchTemplate", "matchRegex"]
                .iter()
                .any(|field| spec[field].to_string().contains(NAME_LABEL))
    }
}

fn check_for_subjects(configs: &[Config<'_>], objects: &GivenObjects) -> Result<()> {
    let lacks_subjects = |config: &&Config<'_>| {
        let (api_version, kind) = config.given.kind.subject_type().unwrap_or_default();
        config.bundle_namespace().is_none() && objects.of_kind(api_version, kind).next().is_none()
    };
    let mut kinds = Vec::from_iter(
        configs
            .iter()
            .filter(lacks_subjects)
            .map(|config| config.given.kind.subject_type().unwrap_or_default().1),
    );
    let is_total = kinds.len() == configs.len();
    kinds.sort_unstable();
    kinds.dedup();
    if !kinds.is_empty() {
        let message = format!(
            "the files hold no {} to render for: add some with -f, or take a cluster's with --from-cluster",
            kinds.join(" or ")
        );
        if is_total {
            bail!(message);
        }
        output::warning(message);
    }
    Ok(())
}

/// Subjects stay as given, except that a selector finds the label that a server would add.
fn subjects_of(kind: ConfigKind, name_label: bool, objects: &GivenObjects) -> Vec<Subject> {
    let subject = |mut object: Value| {
        if !name_label {
            return Subject::new(kind, &object);
        }
        object["metadata"]["labels"][NAME_LABEL] = object["metadata"]["name"].clone();
        Subject::new(kind, &object)
    };
    let (api_version, subject_kind) = kind.subject_type().unwrap_or_default();
    objects
        .of_kind(api_version, subject_kind)
        .map(subject)
        .collect()
}

impl Run<'_> {
    fn config(&mut self, config: &Config<'_>, subjects: &[Subject]) -> Result<()> {
        if let Some(name) = config.bundle_namespace() {
            let absent = Subject::absent_namespace(name);
            return self.render(
                config,
                subjects
                    .iter()
                    .find(|subject| *subject.name == *name)
                    .unwrap_or(&absent),
            );
        }
        let mut identities: HashMap<String, Vec<Identity>> = HashMap::new();
        if config.given.kind == ConfigKind::User {
            for identity in self
                .objects
                .of_kind("user.openshift.io/v1", "Identity")
                .map(|identity| Identity::from_json(&identity))
            {
                identities
                    .entry(identity.user_name.clone())
                    .or_default()
                    .push(identity);
            }
        }
        let mut mismatches = 0;
        for subject in subjects {
            let mut identities = identities.remove(&*subject.name).unwrap_or_default();
            identities.retain(|identity| identity.belongs_to(subject));
            match config.matcher.decide(
                subject,
                &identities,
                self.allow_system_namespaces,
                &WithCluster(self.objects, self.cluster),
            ) {
                Verdict::Match => self.render(config, subject)?,
                Verdict::Undecided(error) => {
                    self.failures.report(config.given, Some(subject), &error)
                }
                Verdict::NoMatch(why) => {
                    mismatches += 1;
                    if mismatches == subjects.len() {
                        let (label, name) = (config.given.label(), &subject.name);
                        output::tell(format_args!(
                            "note: {label} selects nothing; for {name:?}, {why}"
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    fn rendering(&self, config: &Config<'_>, subject: &Subject) -> Rendering {
        let lookup = WithCluster(self.objects, self.cluster);
        let scopes = WithCluster(&self.scopes, self.cluster);
        config.renderer.render(subject, &lookup, &scopes)
    }

    fn render(&mut self, config: &Config<'_>, subject: &Subject) -> Result<()> {
        let mut rendering = self.rendering(config, subject);
        let new_kinds = rendering
            .objects
            .iter()
            .filter(|rendered| self.scopes.learn(&rendered.object))
            .count();
        if new_kinds > 0 && !rendering.unplaced.is_empty() {
            rendering = self.rendering(config, subject);
        }
        for (_, error) in &rendering.errors {
            self.failures.report(config.given, Some(subject), error);
        }
        rendering.objects.append(&mut rendering.unplaced);
        rendering.objects.sort_by_key(|rendered| rendered.source);
        rendering
            .objects
            .iter()
            .try_for_each(|rendered| self.print(&rendered.object))
    }

    /// An object that several subjects or configs render alike is printed once.
    fn print(&mut self, object: &Value) -> Result<()> {
        self.printer.print_if(object, |text| {
            let digest = self.printed.hasher().hash_one(text);
            self.printed.insert((digest, text.len()))
        })
    }
}

impl Failures {
    fn report(&mut self, config: &GivenConfig, subject: Option<&Subject>, error: &Diagnostic) {
        let label = config.label();
        let subject = subject.map(|subject| {
            format!(
                "{} {}",
                subject.kind.subject_type().unwrap_or_default().1,
                subject.name.escape_debug()
            )
        });
        if self.0.insert((label.clone(), error.to_string())) {
            output::tell(error.report(&label, subject.as_deref(), output::stderr_has_colour()));
        } else {
            output::error(format_args!(
                "{label}, for {}: {error}",
                subject.unwrap_or_default()
            ));
        }
    }
}
