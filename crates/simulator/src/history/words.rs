//! A history in the words that a user would type.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use nsconfig_histories::Propagation;
use serde_json::Value;

use super::config::{Config, ConfigName, Edit};
use super::selection::items;
use super::world::TENANTS;
use super::{Action, Churn, History, Noise, Tampering};
use crate::product::{KEY_LABEL, OWN_NAMESPACE};
use crate::store::Address;

impl Display for History {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let tenants = TENANTS[..self.tenants].join(", ");
        writeln!(
            f,
            "  # Subjects: {tenants}. Their label env is dev, stage, then prod."
        )?;
        let mut configs = BTreeMap::new();
        for step in self.steps() {
            let sign = if step.is_added { '+' } else { ' ' };
            for line in words(&step.action, &mut configs).lines() {
                writeln!(f, "{sign} {line}")?;
            }
        }
        writeln!(
            f,
            "  # Then the operator comes to rest, and all that waits is approved."
        )
    }
}

/// `configs` has each config as it was first applied.
fn words(action: &Action, configs: &mut BTreeMap<ConfigName, Config>) -> String {
    match action {
        Action::Apply(name, kind, edits) if configs.contains_key(name) => {
            let edits = Vec::from_iter(edits.iter().map(Edit::to_string)).join("; ");
            let address = Address::new(kind.config_plural, "", name);
            format!("kubectl edit {address}  # {edits}")
        }
        Action::Apply(name, kind, edits) => {
            let config = Config::new(name, kind).edited(edits, None);
            let documents = Vec::from_iter(config.manifests().iter().map(yaml)).join("---\n");
            configs.insert(name, config);
            format!("kubectl apply -f - <<'EOF'\n{documents}EOF")
        }
        Action::DeleteConfig(name, propagation) => {
            let plural = configs
                .get(name)
                .map_or("config", |it| it.kind.config_plural);
            let cascade = match propagation {
                Propagation::Background => "",
                Propagation::Foreground => " --cascade=foreground",
                Propagation::Orphan => " --cascade=orphan",
            };
            format!("kubectl delete {plural}/{name}{cascade}")
        }
        Action::Previewed(action) => {
            let edit = words(action, configs);
            format!("nsconfig diff  # at rest, of the next command\n{edit}")
        }
        Action::Approve(name) => format!("nsconfig approve {name}"),
        Action::Create(object) => format!("echo '{object}' | kubectl apply -f -"),
        Action::Patch(address, patch) => {
            format!(
                "kubectl patch {address} --type merge -p '{:.200}'",
                patch.to_string()
            )
        }
        Action::Delete(address) => format!("kubectl delete {address}"),
        Action::Tamper(address, tampering) => format!("kubectl edit {address}  # {tampering}"),
        Action::Outage(namespace, true) => format!("# The Pods in {namespace} fail."),
        Action::Outage(namespace, false) => format!("# The Pods in {namespace} recover."),
        Action::InstallWebhook(webhook) if webhook.notes_time => {
            "# A webhook rewrites images, and notes the time of each write.".into()
        }
        Action::InstallWebhook(_) => "# A webhook rewrites images.".into(),
        Action::Revoke(revocation) => {
            let who = revocation.account.unwrap_or("nsconfig");
            format!(
                "# For a while, {who} has no right to {}.",
                revocation.plural
            )
        }
        Action::Fault(fault) => format!("# Fault: {fault:?}"),
        Action::Wait(duration) => format!("sleep {}", duration.as_secs_f32()),
        Action::Rest => "# The operator comes to rest.".into(),
        Action::Finish => {
            "nsconfig approve  # whenever something waits, until all is at rest".into()
        }
        Action::Noise(noise) => noise.to_string(),
        Action::Churn(churn) => format!("# From now on, {churn}."),
    }
}

fn yaml(manifest: &Value) -> String {
    let mut text = String::new();
    for field in ["apiVersion", "kind", "metadata"] {
        text += &format!("{field}: {}\n", manifest[field]);
    }
    text += "spec:\n";
    let fields = manifest["spec"].as_object().into_iter().flatten();
    for (name, value) in fields.filter(|(name, _)| *name != "templates") {
        text += &format!("  {name}: {value}\n");
    }
    text += "  templates:\n";
    for entry in items(&manifest["spec"]["templates"]) {
        let body = entry["objectTemplate"].as_str().unwrap_or_default();
        text += &format!("  - objectTemplate: '{body}'\n");
        let fields = entry.as_object().into_iter().flatten();
        for (name, value) in fields.filter(|(name, _)| *name != "objectTemplate") {
            text += &format!("    {name}: {value}\n");
        }
    }
    text
}

impl Display for Edit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(name, value) => write!(f, "{name}: {value}"),
            Self::Add(blueprint) => write!(f, "add the template {:?}", blueprint.feature),
            Self::Remove(blueprint) => write!(f, "remove the template {:?}", blueprint.feature),
            Self::SetIn(blueprint, name, value) => {
                write!(f, "in {:?}, {name}: {value}", blueprint.feature)
            }
            Self::Vary(blueprint) => {
                let [usual, varied] = [false, true].map(blueprint.body);
                write!(f, "swap {usual} and {varied} in {:?}", blueprint.feature)
            }
            Self::Version(version) => write!(f, "values.version: {version}"),
            Self::UseHelpers => write!(f, "print the version through a helper"),
            Self::SyntaxError(true) => write!(f, "add a template with a syntax error"),
            Self::SyntaxError(false) => write!(f, "mend any syntax error"),
            Self::Split => write!(f, "split it in two"),
            Self::Revert => write!(f, "revert the last edit"),
        }
    }
}

impl Display for Tampering {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Impersonate(patch) => write!(f, "{patch}, as the operator's field manager"),
            Self::StripMarks => write!(f, "remove nsconfig's labels and annotations"),
            Self::ReplayMarks => write!(f, "put back its first annotations"),
            Self::CopyMarks => write!(f, "copy it, with its marks, to another name"),
            Self::Control(subject) => write!(f, "name it as the controller of {subject}"),
            Self::OwnVolume => write!(f, "name it as the owner of a new volume claim"),
        }
    }
}

impl Display for Noise {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rename(name) => write!(f, "kubectl apply --prune  # {name} is now {name}-new"),
            Self::Divide(name) => {
                write!(
                    f,
                    "kubectl apply --prune  # {name} is split in two, or merged again"
                )
            }
            Self::Reorder(name) => write!(f, "kubectl edit {name}  # reverse its templates"),
            Self::ForceSync(name) => write!(f, "kubectl replace --force -f {name}.yaml"),
            Self::Remake(address) => {
                write!(
                    f,
                    "kubectl get {address} -o yaml | kubectl replace --force -f -"
                )
            }
            Self::Flap(address) => {
                let label = format!("kubectl label {address} member");
                write!(f, "{label}-; sleep 8; {label}=true")
            }
            Self::Slip(name, edit) => write!(f, "kubectl edit {name}  # {edit}; undo it after 8 s"),
            Self::Restart => write!(f, "kubectl rollout restart deployment/nsconfig"),
            Self::FailOver => write!(f, "# Another replica takes over."),
            Self::Restore { is_beside_operator } => {
                let order = if *is_beside_operator {
                    "after"
                } else {
                    "before"
                };
                write!(
                    f,
                    "velero restore create  # into an empty cluster, {order} the operator starts"
                )
            }
            Self::DeleteStored | Self::DeleteKey => {
                let sign = if matches!(self, Self::DeleteKey) {
                    ""
                } else {
                    "!"
                };
                let what = format!("secrets,configmaps -n {OWN_NAMESPACE} -l '{sign}{KEY_LABEL}'");
                write!(f, "kubectl delete {what}; sleep 60\n{}", Self::Restart)
            }
        }
    }
}

impl Display for Churn {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::StatusUpdates(kind, period) => {
                write!(
                    f,
                    "the status of one of the {} changes every {period:?}",
                    kind.plural
                )
            }
            Self::Previews(kind, env, period) => {
                write!(
                    f,
                    "every {period:?} one of the {} with env={env} comes, and one goes",
                    kind.plural
                )
            }
            Self::Edits(period) => write!(f, "another config is edited every {period:?}"),
            Self::Crowd(count) => write!(f, "the operator looks after {count} more objects"),
        }
    }
}
