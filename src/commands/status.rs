use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use nsconfig_api::{ExceptionState, RolloutStatus, Status};
use nsconfig_preview::{ConfigStatus, FailureGroup, Fleet, Holding, Retained, StatusRequest};

use crate::installation::InspectionArgs;
use crate::output;
use crate::page::{Format, Page, Tone, counted, kind_of, name_of, print_json};

const EXAMPLES: &str = "\
Examples:
  # Follow a roll-out
  nsconfig status quotas --watch

  # Every subject that fails
  nsconfig status --failing -o json | jq -r '.failures[].objects[].subject'

  # What was let go, and is still there
  nsconfig status --retained

  # Who has what
  nsconfig status --objects -o json | jq '.objects[] | select(.kind == \"RoleBinding\")'";

const BAR_WIDTH: u32 = 20;
const NAMES_PER_LINE: usize = 4;
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Show every config's progress, every failing subject, held deletions and retained objects
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Configs, each as NAME or KIND/NAME [default: all]
    #[arg(value_name = "CONFIG")]
    configs: Vec<String>,

    /// Only the failing subjects, grouped by cause
    #[arg(long)]
    failing: bool,

    /// Only the deletions that wait for approval
    #[arg(long)]
    held: bool,

    /// Only the objects that were let go, with the subjects that they came from and the configs that still fill them
    #[arg(long)]
    retained: bool,
    /// Only every object, with its config, subject and revision
    #[arg(long)]
    objects: bool,

    /// Show it again whenever it changes
    #[arg(short, long)]
    watch: bool,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    inspection: InspectionArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let shows_all = !(self.failing || self.held || self.retained || self.objects);
        let request = StatusRequest {
            configs: self.configs,
            finds_failures: shows_all || self.failing,
            finds_retained: shows_all || self.retained,
            finds_fillers: self.retained,
            finds_objects: self.objects,
        };
        let mut shown = None;
        loop {
            let start = Instant::now();
            let mut fleet = match self
                .inspection
                .clone()
                .inspect(|cluster| nsconfig_preview::status(cluster, &request))
            {
                Ok(fleet) => fleet,
                // An outage does not end a watch that has worked.
                Err(error) if shown.is_some() => Fleet {
                    warnings: vec![error.to_string()],
                    ..Fleet::default()
                },
                Err(error) => return Err(error.into()),
            };
            fleet.held.retain(|_| shows_all || self.held);
            let state = Some(serde_json::to_string(&fleet)?);
            if state != shown {
                if self.watch && self.output == Format::Text && std::io::stdout().is_terminal() {
                    output::print(CLEAR_SCREEN)?;
                }
                match self.output {
                    Format::Text => text(&fleet, shows_all).print()?,
                    Format::Json => print_json(&fleet)?,
                }
                output::warnings(&fleet.warnings);
            }
            if !self.watch {
                return Ok(ExitCode::SUCCESS);
            }
            shown = state;
            std::thread::sleep(SHORTEST_PAUSE.max(start.elapsed() * 4));
        }
    }
}

fn text(fleet: &Fleet, shows_all: bool) -> Page {
    let mut page = Page::default();
    if shows_all && !fleet.configs.is_empty() {
        let header = [
            "CONFIG", "STATE", "SUBJECTS", "FAILING", "OBJECTS", "PENDING", "HELD",
        ];
        page.table(header, fleet.configs.iter().map(row).collect());
        for ConfigStatus { config, status, .. } in &fleet.configs {
            if let Some(status) = status {
                details(&config.to_string(), status, &mut page);
            }
        }
    }
    fleet
        .failures
        .iter()
        .for_each(|group| failure(group, &mut page));
    for held in &fleet.held {
        page.gap();
        let (config, deletions) = (&held.config, counted(held.count, "deletion"));
        page.line(
            Tone::Danger,
            format!("{config}: {deletions} held {}", held.why),
        );
        page.sample(&held.objects, held.count);
        page.line(
            Tone::Plain,
            format!("    to let them go: nsconfig approve {}", config.name()),
        );
    }
    page.section(retained(&fleet.retained));
    page.section(holdings(fleet.objects.as_deref().unwrap_or_default()));
    if page.is_empty() {
        page.line(
            Tone::Plain,
            if shows_all {
                "There is no config."
            } else if !fleet.warnings.is_empty() {
                "None was found."
            } else {
                "There is none."
            },
        );
    }
    page
}

fn retained(all: &[Retained]) -> Page {
    let mut page = Page::default();
    let rows = all.iter().map(|Retained { config, object, .. }| {
        (
            Tone::Plain,
            [
                kind_of(object),
                name_of(object),
                config.to_string(),
                object.subject.to_string(),
            ],
        )
    });
    if !all.is_empty() {
        page.table(["RETAINED", "OBJECT", "CONFIG", "SUBJECT"], rows.collect());
    }
    let mut fillers = Page::default();
    for it in all.iter().filter(|it| !it.filled_by.is_empty()) {
        let configs = Vec::from_iter(it.filled_by.iter().map(ToString::to_string)).join(", ");
        fillers.line(
            Tone::Caution,
            format!("{} is still filled by {configs}", name_of(&it.object)),
        );
    }
    page.section(fillers);
    page
}

fn holdings(all: &[Holding]) -> Page {
    let mut page = Page::default();
    let rows = all.iter().map(
        |Holding {
             config,
             object,
             role,
             revision,
         }| {
            let revision = revision.map_or("-".into(), |number| number.to_string());
            let cells = [
                object.subject.to_string(),
                config.to_string(),
                revision,
                kind_of(object),
                name_of(object),
                format!("{role:?}"),
            ];
            (Tone::Plain, cells)
        },
    );
    if !all.is_empty() {
        page.table(
            ["SUBJECT", "CONFIG", "REVISION", "KIND", "OBJECT", "ROLE"],
            rows.collect(),
        );
    }
    page
}

fn row(config: &ConfigStatus) -> (Tone, [String; 7]) {
    let name = config.config.to_string();
    let Some(status) = &config.status else {
        return (
            Tone::Caution,
            [&name, "Deleted", "-", "-", "-", "-", "-"].map(str::to_owned),
        );
    };
    let holds = |name: &str| {
        status
            .conditions
            .iter()
            .any(|condition| condition.r#type == name && condition.status == "True")
    };
    let ready = status
        .conditions
        .iter()
        .find(|condition| condition.r#type == "Ready");
    let (tone, state) = match ready.filter(|_| config.is_current) {
        None => (Tone::Caution, "Not seen yet"),
        Some(_) if holds("Ready") => (Tone::Added, "Ready"),
        Some(ready) if holds("Stalled") => (Tone::Removed, ready.reason.as_str()),
        Some(ready) => (Tone::Caution, ready.reason.as_str()),
    };
    let Status {
        subjects, objects, ..
    } = status;
    let cells = [
        name,
        state.to_owned(),
        subjects.selected.to_string(),
        subjects.failed.to_string(),
        format!("{}/{}", objects.ready, objects.desired),
        objects.pending.to_string(),
        objects.held.to_string(),
    ];
    (tone, cells)
}

/// What stalls the config as a whole, its warnings and its waves.
fn details(name: &str, status: &Status, page: &mut Page) {
    let mut conditions = status.conditions.iter();
    let stalled =
        conditions.find(|condition| condition.r#type == "Stalled" && condition.status == "True");
    let is_told_below = |reason: &str| {
        status.objects.held > 0
            || status
                .failures
                .iter()
                .any(|failure| failure.reason == reason)
    };
    let obstacle = stalled.filter(|stalled| !is_told_below(&stalled.reason));
    for message in obstacle
        .map(|stalled| &stalled.message)
        .into_iter()
        .chain(&status.warnings)
    {
        page.gap();
        page.line(Tone::Caution, format!("{name}: {message}"));
    }
    let mut exceptions = Page::default();
    for it in status
        .exceptions
        .iter()
        .filter(|it| it.state == ExceptionState::InForce)
    {
        let end = it
            .until
            .as_ref()
            .map_or("with no end".into(), |end| format!("until {end}"));
        exceptions.line(
            Tone::Plain,
            format!("{name}: {} has values of its own, {end}", it.name),
        );
    }
    page.section(exceptions);
    if let Some(end) = &status.grace_ends {
        page.gap();
        page.line(
            Tone::Caution,
            format!("{name}: the next grace period ends at {end}"),
        );
    }
    if let Some(rollout) = &status.rollout {
        page.gap();
        waves(name, rollout, page);
    }
}

fn waves(name: &str, rollout: &RolloutStatus, page: &mut Page) {
    let RolloutStatus {
        revision,
        updated,
        total,
        ..
    } = rollout;
    page.line(
        Tone::Heading,
        format!("{name}: {updated} of {total} subjects have revision {revision}"),
    );
    for share in rollout
        .revisions
        .iter()
        .filter(|share| share.revision != *revision)
    {
        page.line(
            Tone::Plain,
            format!(
                "    {} of {total} still have revision {}",
                share.subjects, share.revision
            ),
        );
    }
    let held: u32 = rollout.revisions.iter().map(|share| share.subjects).sum();
    if held < *total {
        let rest = total - held;
        page.line(
            Tone::Plain,
            format!("    {rest} of {total} have none yet, or are suspended and behind"),
        );
    }
    let until = rollout
        .soak_ends
        .as_ref()
        .map(|end| format!(" until {end}"))
        .unwrap_or_default();
    for (wave, progress) in (1..).zip(&rollout.progress) {
        let filled = (progress.ready * BAR_WIDTH)
            .checked_div(progress.subjects)
            .unwrap_or(BAR_WIDTH)
            .min(BAR_WIDTH);
        let bar = "#".repeat(filled as usize) + &".".repeat((BAR_WIDTH - filled) as usize);
        let line = format!(
            "    wave {wave}  [{bar}]  {}/{}",
            progress.ready, progress.subjects
        );
        match rollout
            .waiting_for
            .as_ref()
            .filter(|_| wave == rollout.wave)
        {
            Some(cause) => page.line(Tone::Caution, format!("{line}  waiting for {cause}{until}")),
            None => page.line(Tone::Plain, line),
        }
    }
}

fn failure(group: &FailureGroup, page: &mut Page) {
    page.gap();
    page.line(
        Tone::Removed,
        format!(
            "{}: {} ({})",
            group.config,
            group.reason,
            group.objects.len()
        ),
    );
    page.line(Tone::Plain, format!("    {}", group.message));
    let names = group.objects.iter().map(|member| match &member.kind {
        Some(kind) => format!("{} ({kind} {})", member.subject, name_of(member)),
        None => member.subject.to_string(),
    });
    for names in Vec::from_iter(names).chunks(NAMES_PER_LINE) {
        page.line(Tone::Plain, format!("      {}", names.join(", ")));
    }
}
