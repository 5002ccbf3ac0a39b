//! The planner's decisions, with no cluster: its steps are carried out by [`Step::foresee`].

mod drift;
mod merges;
mod ownership;
mod steering;
mod ties;

use nsconfig_api::{ConfigKind, Subject};
use nsconfig_renderer::{GivenObjects, OfflineScopes};
use serde_json::{Value, json};

use super::*;
use crate::desired_object::DesiredObject;
use crate::marks::{Keyring, Past};
use crate::names::{ConfigId, Kind, ObjectKey};
use crate::policy::Leaver;

const KEY: &[u8] = b"the installation's key";
const SETTINGS: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {size: small} }";
const COMPANION: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}-argo'} }";
const ITSELF: &str =
    "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}', labels: {a: b} } }";
const DEFAULT_ACCOUNT: &str =
    "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, labels: {a: b} } }";

fn pair(config: &str, subject: &str) -> Pair {
    Pair::new(ConfigId::new(ConfigKind::Namespace, config), subject.into())
}

/// What the config `a` renders for the namespace `shop`.
fn desired(template: &str) -> DesiredObject {
    desired_with(template, json!({}))
}

fn desired_with(template: &str, policies: Value) -> DesiredObject {
    desired_by(&pair("a", "shop"), template, policies)
}

fn desired_by(pair: &Pair, template: &str, mut policies: Value) -> DesiredObject {
    policies["objectTemplate"] = template.into();
    let mut object =
        json!({"metadata": {"name": pair.config.name()}, "spec": {"templates": [policies]}});
    let is_resource = pair.config.kind() == ConfigKind::Resource;
    if is_resource {
        object["spec"]["subject"] = json!({"apiVersion": "example.com/v1", "kind": "Team"});
        object["spec"]["labelSelector"] = json!({});
    }
    let spec = nsconfig_api::parse_spec(pair.config.kind(), &object).unwrap();
    let renderer = nsconfig_renderer::Renderer::compile(&spec).unwrap();
    let paths = spec.templates[0].excluded_paths.iter();
    let excluded = [Vec::from_iter(paths.map(|path| path.parse().unwrap()))];
    let uid = format!("uid-{}", pair.subject);
    let (namespace, name) = pair.subject.split_once('/').unwrap_or(("", &pair.subject));
    let subject = json!({"metadata": {"namespace": namespace, "name": name, "uid": uid}});
    let subject = Subject::new(pair.config.kind(), &subject);
    let scopes = OfflineScopes::default();
    let lookups = GivenObjects::new(Vec::new(), &scopes);
    let mut rendering = renderer.render(&subject, &lookups, &scopes);
    assert_eq!(rendering.errors, []);
    let rendered = rendering.objects.pop().or(rendering.unplaced.pop());
    let mut desired = DesiredObject::new(&spec, &excluded, pair, rendered.unwrap(), |key| {
        key.is_subject_of(pair)
    });
    desired.subject.uid = uid.into();
    desired.subject.kind = is_resource.then(|| Kind::new("example.com", "Team"));
    desired
}

fn keyring() -> Arc<Keyring> {
    Arc::new(Keyring::new(KEY, Past::default()))
}

fn goal_for(key: &ObjectKey, desired_objects: &[&DesiredObject]) -> Goal {
    let desired_objects = desired_objects.iter().copied().cloned().collect();
    let mut goal = Goal::new(key.clone(), desired_objects, None, keyring());
    goal.may_delete = true;
    goal.now = "2030-01-01T00:00:00Z"
        .parse::<jiff::Timestamp>()
        .unwrap()
        .into();
    goal.own_namespace = Some("nsconfig".into());
    goal
}

fn wanting(desired_objects: &[&DesiredObject]) -> Goal {
    goal_for(&desired_objects[0].key, desired_objects)
}

/// Whether an operator that has just listed the object knows that there is nothing to do.
fn is_proved(desired: &DesiredObject, object: &Value) -> bool {
    let mut goal = wanting(&[desired]);
    goal.remembered = Some(Observed::read(&goal.key, object, &keyring(), None, |_| {
        true
    }));
    goal.is_met()
}

fn leaving(leavers: &[&DesiredObject]) -> Goal {
    goal_for(&leavers[0].key, &[]).without(leavers)
}

trait Without {
    fn without(self, leavers: &[&DesiredObject]) -> Self;
}

impl Without for Goal {
    fn without(mut self, leavers: &[&DesiredObject]) -> Self {
        self.leavers.extend(leavers.iter().map(|desired| Leaver {
            pair: desired.pair.clone(),
            retain: desired.key.kind.holds_data() && desired.deletion_policy.is_none(),
        }));
        self
    }
}

/// What came of one turn.
struct Played {
    object: Option<Value>,
    purposes: Vec<Purpose>,
    problems: Vec<(Pair, Problem)>,
    planner: Planner,
}

impl Played {
    fn take(goal: Goal, object: Option<Value>) -> Self {
        Self::carry_on(Planner::new(goal), object)
    }

    fn carry_on(mut planner: Planner, mut object: Option<Value>) -> Self {
        let mut purposes = Vec::new();
        planner
            .generate(|_| Ok::<_, ()>(fastrand::u64(..).to_string()))
            .unwrap();
        while let Some(step) = planner.next(object.as_ref()) {
            planner.succeeded(&step, object.as_ref());
            object = step.foresee(object);
            purposes.push(step.purpose);
            assert!(purposes.len() < 20, "no end of steps: {purposes:?}");
        }
        Self {
            object,
            purposes,
            problems: planner.problems(),
            planner,
        }
    }

    fn then(&self, goal: Goal) -> Self {
        Self::take(goal, self.object.clone())
    }

    fn object(&self) -> &Value {
        self.object.as_ref().expect("the object exists")
    }

    fn marks(&self) -> Vec<&Mark> {
        let observed = self.planner.observed().into_iter();
        observed.flat_map(Observed::marks).collect()
    }

    /// The roles in the object's marks, then the reasons of the problems.
    fn summary(&self) -> String {
        if self.object.is_none() && self.problems.is_empty() {
            return "absent".into();
        }
        let roles = self
            .marks()
            .into_iter()
            .map(|mark| format!("{:?}", mark.role));
        let reasons = self
            .problems
            .iter()
            .map(|(_, problem)| problem.reason.to_string());
        roles.chain(reasons).collect::<Vec<_>>().join(" ")
    }
}

fn created(desired: &DesiredObject) -> Played {
    Played::take(wanting(&[desired]), None)
}

/// The object after another manager has applied `body` to it.
fn applied_by(
    manager: &str,
    like: &DesiredObject,
    body: Value,
    live: Option<Value>,
) -> Option<Value> {
    let action = Action::Apply(like.with_identity(body));
    let step = Step::new(&like.pair, manager, action, Purpose::Update);
    step.foresee(live)
}

/// An object of the same name that someone else made.
fn theirs(like: &DesiredObject, body: Value) -> Option<Value> {
    applied_by("them", like, body, None)
}
