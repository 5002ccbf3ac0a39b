//! What a config's templates say, for the subjects that it selects. It is not what must then happen.

use std::rc::Rc;

use serde_json::Value;

use super::config::{Config, ConfigName, STAMP, Template, USUAL_SIZE};
use super::holes::{self, Scene};
use super::selection::{items, selects};
use crate::product::{Name, Time};
use crate::store::kinds::Served;
use crate::store::{Address, Objects};

const POLICIES: [&str; 2] = ["resourcequotas", "networkpolicies"];
/// Kinds whose objects start nothing.
const PASSIVE: [&str; 6] = [
    "configmaps",
    "secrets",
    "serviceaccounts",
    "roles",
    "rolebindings",
    "clusterrolebindings",
];

/// One template of one revision, for one subject.
#[derive(Clone)]
pub struct Statement {
    pub config: Rc<Config>,
    template: usize,
    /// Empty for `scope: Config`.
    pub subject: Name,
    pub address: Address,
    /// None where the render fails, or the laws do not follow it.
    pub object: Option<Value>,
    /// Its subject is terminating and it is no policy or binding, so it is not made where it is absent.
    pub is_winding_down: bool,
}

/// What stays the same of a statement from one revision to the next.
pub type Claim<'a> = (ConfigName, &'a Name, &'a Address);

impl Statement {
    pub fn template(&self) -> &Template {
        &self.config.templates[self.template]
    }

    pub fn claim(&self) -> Claim<'_> {
        (self.config.name, &self.subject, &self.address)
    }

    pub fn is_suspended(&self, now: Time) -> bool {
        self.config.suspends(&self.subject, now)
    }
}

impl Config {
    /// Status and `suspendFor` put a subject's namespace before its name.
    pub fn shown_name(&self, subject: &str) -> String {
        match self.kind.address(subject).namespace.as_str() {
            "" => subject.into(),
            namespace => format!("{namespace}/{subject}"),
        }
    }

    pub fn suspends(&self, subject: &str, now: Time) -> bool {
        let names_it = |entry: &Value| {
            let until = entry["until"].as_str();
            entry["name"] == self.shown_name(subject)
                && until.is_none_or(|until| *now.to_string() < *until)
        };
        self.is("suspend") || items(&self.fields["suspendFor"]).any(names_it)
    }

    /// The subject's value `size`. None around the end of its exception, when it may have either.
    pub fn size_of(&self, subject: &str, now: Time) -> Option<&str> {
        let mut entries = items(&self.fields["valuesFor"]);
        let Some(entry) = entries.find(|it| it["name"] == self.shown_name(subject)) else {
            return Some(USUAL_SIZE);
        };
        let lasts_until = |time: Time| {
            entry["until"]
                .as_str()
                .is_none_or(|end| *time.to_string() < *end)
        };
        match (
            lasts_until(now),
            lasts_until(Time::from_unix_seconds(now.unix_seconds() - 20)),
        ) {
            (true, _) => entry["values"]["size"].as_str(),
            (_, true) => None,
            _ => Some(USUAL_SIZE),
        }
    }

    /// Whether a suspension or an exception ends by itself.
    pub fn has_deadline(&self) -> bool {
        ["suspendFor", "valuesFor"]
            .iter()
            .any(|field| self.fields[field][0]["until"].is_string())
    }

    /// In order of name. Only a Namespace is no subject while it terminates.
    pub fn subjects<'a>(&self, objects: &'a Objects) -> Vec<&'a Value> {
        let namespace = self.fields["subject"]["namespace"].as_str();
        let all = objects.all(self.kind.plural).filter(|(address, stored)| {
            namespace.is_none_or(|namespace| address.namespace == namespace)
                && !(address.plural == "namespaces" && stored.is_terminating())
        });
        let is_selected = |subject: &&Value| {
            let scene = Scene {
                subject,
                members: &[],
                objects,
                version: &self.version,
                size: None,
            };
            selects(&self.fields, scene)
        };
        all.map(|(_, it)| &it.object).filter(is_selected).collect()
    }

    /// Such a subject may be the config's own doing, and gets only its policies.
    fn made_controller_of(&self, subject: &Value, objects: &Objects) -> bool {
        let metadata = &subject["metadata"];
        items(&metadata["ownerReferences"]).any(|owner| {
            let plural = Served::of(owner).plural;
            let [namespace, name] =
                [&metadata["namespace"], &owner["name"]].map(|it| it.as_str().unwrap_or_default());
            let owner = objects.value(&Address::new(plural, namespace, name));
            !PASSIVE.contains(&plural)
                && !POLICIES.contains(&plural)
                && owner["metadata"]["annotations"][format!("{STAMP}{}", self.name)].is_string()
        })
    }

    pub fn address_of(&self, template: &Template, subject: &str) -> Address {
        let (blueprint, target) = (template.blueprint, &self.fields["targetNamespace"]);
        let subject_address = self.kind.address(subject);
        let namespace = match target["name"].as_str() {
            _ if Served::find(blueprint.plural).is_some_and(|it| !it.namespaced) => "",
            _ if !blueprint.namespace.is_empty() && target["override"] != true => {
                blueprint.namespace
            }
            Some(name) => name,
            None if self.kind.plural == "namespaces" => subject,
            None => &subject_address.namespace,
        };
        let [namespace, name] = [namespace, blueprint.name].map(|it| it.replace("<name>", subject));
        Address::new(blueprint.plural, &namespace, &name)
    }

    /// Exceptions act at once, so they are those of the `latest` revision.
    pub fn statements(
        self: &Rc<Self>,
        latest: &Self,
        objects: &Objects,
        now: Time,
    ) -> Vec<Statement> {
        let selected = self.subjects(objects);
        let mut members = selected.clone();
        members.retain(|it| !self.made_controller_of(it, objects));
        let mut statements = Vec::new();
        for (index, template) in self.templates.iter().enumerate() {
            let text = self.text(template).replace("<version>", &self.version);
            let subjects = if template.is_aggregate() {
                &[&Value::Null]
            } else if POLICIES.contains(&template.blueprint.plural) {
                selected.as_slice()
            } else {
                members.as_slice()
            };
            for subject in subjects {
                let name = subject["metadata"]["name"].as_str().unwrap_or_default();
                let scene = Scene {
                    subject,
                    members: &members,
                    objects,
                    version: &self.version,
                    size: latest.size_of(name, now),
                };
                let guard = template.blueprint.guard;
                let is_rendered = guard.map_or(Some(true), |guard| (guard.holds)(scene));
                if is_rendered == Some(false) {
                    continue;
                }
                let address = self.address_of(template, name);
                let sized = scene.size.map(|size| text.replace("<size>", size));
                let object = is_rendered
                    .and(sized)
                    .and_then(|text| holes::fill(&text, scene))
                    .map(|text| {
                        let object = text.parse().expect("a filled template is JSON");
                        super::world::object(&address, object)
                    });
                let is_winding_down = subject["metadata"]["deletionTimestamp"].is_string()
                    && !POLICIES.contains(&address.plural)
                    && !address.plural.ends_with("rolebindings");
                statements.push(Statement {
                    is_winding_down,
                    config: self.clone(),
                    template: index,
                    subject: name.into(),
                    address,
                    object,
                });
            }
        }
        statements
    }
}
