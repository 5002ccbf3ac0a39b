//! The values that histories give to each field of a spec and of a template.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::history::config::{Config, Template};
use crate::history::world::{HUB, REQUESTS, TENANTS};
use crate::history::{Feature, LAST_SUSPENSION_END, holes};
use crate::simulation::moment_after;
use crate::store::rights::{ADMIN, DEPLOYER};

/// Configs mostly share one.
const CONDITION_TYPES: [&str; 3] = ["Provisioned", "Provisioned", "Secured"];

pub struct SpecField {
    pub name: Feature,
    /// In how many of 100 new configs it is set.
    pub chance: u32,
    /// Null where the config cannot have the field.
    pub value: fn(&mut Rng, &Config) -> Value,
}

pub struct TemplateField {
    pub name: Feature,
    /// In how many of 100 new templates it is set.
    pub chance: u32,
    /// Null where the template cannot have the field.
    pub value: fn(&mut Rng, &Config, &Template) -> Value,
}

pub fn one_of<const N: usize>(rng: &mut Rng, choices: [impl Into<Value>; N]) -> Value {
    rng.choice(choices).expect("there are choices").into()
}

fn only_if(condition: bool, value: Value) -> Value {
    if condition { value } else { Value::Null }
}

/// Takes what has this value, in one of several spellings.
fn selector(rng: &mut Rng, key: &str, value: &str) -> Value {
    let is_in = json!({"key": key, "operator": "In", "values": [value]});
    let harmless = one_of(
        rng,
        [
            json!({"key": key, "operator": "Exists"}),
            json!({"key": key, "operator": "NotIn", "values": ["other"]}),
            json!({"key": "exempt", "operator": "DoesNotExist"}),
        ],
    );
    let by_label = json!({"matchLabels": {key: value}});
    one_of(
        rng,
        [by_label, json!({"matchExpressions": [is_in, harmless]})],
    )
}

fn waves(rng: &mut Rng) -> Value {
    let mut wave = |env, soak| json!({"selector": selector(rng, "env", env), "soak": soak});
    let (dev, stage, misspelt) = (wave("dev", "20s"), wave("stage", "10s"), wave("dve", "20s"));
    let gate = json!({"approval": true});
    let mut gated_stage = stage.clone();
    gated_stage["approval"] = true.into();
    gated_stage["soak"] = "45s".into();
    match rng.u8(..16) {
        0..3 => json!([dev]),
        3..6 => json!([dev, stage]),
        6..9 => json!([dev, gate]),
        9..11 => json!([dev, gated_stage]),
        11..13 => json!([dev, stage, gate]),
        13 => json!([{"size": 1, "soak": "20s"}, {"size": "50%"}]),
        14 => json!([dev, {"size": 1}, gate]),
        _ => json!([{"selector": misspelt["selector"], "soak": "20s", "optional": rng.bool()}]),
    }
}

/// Names a subject, and perhaps an end.
fn entry_for_one(rng: &mut Rng, config: &Config) -> Value {
    let mut entry = json!({"name": config.shown_name(TENANTS[rng.usize(..4)])});
    if rng.bool() {
        let until = moment_after(LAST_SUSPENSION_END / rng.u32(1..6));
        entry["until"] = until.to_string().into();
    }
    entry
}

const fn field(name: Feature, chance: u32, value: fn(&mut Rng, &Config) -> Value) -> SpecField {
    SpecField {
        name,
        chance,
        value,
    }
}

/// The fields that `anyOf` takes too.
pub static SELECTION_FIELDS: &[SpecField] = &[
    field("labelSelector", 20, |rng, _| {
        selector(rng, "member", "true")
    }),
    field("annotationSelector", 8, |rng, _| {
        selector(rng, "plan", "paid")
    }),
    field("labelMatchTemplate", 8, |_, _| json!({"tenant": "<name>"})),
    field(
        "annotationMatchTemplate",
        8,
        |_, _| json!({"group": "<name>-devs"}),
    ),
    field("matchRegex", 8, |rng, _| {
        let by_name = json!({"name": "[^c].*"});
        let by_label = json!({"labels": {"env": "dev|prod"}});
        one_of(
            rng,
            [by_name, by_label, json!({"annotations": {"plan": "p.*"}})],
        )
    }),
    field("providerName", 50, |_, config| {
        only_if(config.kind.plural == "users", "sso".into())
    }),
    field("identityExtraFieldSelector", 50, |rng, config| {
        only_if(
            config.kind.plural == "users",
            selector(rng, "site", "north"),
        )
    }),
];

pub static SPEC_FIELDS: &[SpecField] = &[
    field("anyOf", 8, |rng, config| {
        let mut entry = |_| {
            let choice = &SELECTION_FIELDS[rng.usize(..SELECTION_FIELDS.len())];
            match (choice.value)(rng, config) {
                Value::Null => json!({"labelSelector": selector(rng, "env", "prod")}),
                value => json!({choice.name: value}),
            }
        };
        [0, 1].map(&mut entry).into()
    }),
    field("templateEngine", 35, |rng, _| {
        one_of(rng, ["Jinja", "Jinja", "Jinja", "Go"])
    }),
    field("rollout", 45, |rng, _| json!({"waves": waves(rng)})),
    field("wait", 45, |_, _| true.into()),
    field("timeout", 15, |_, _| "50s".into()),
    field("deletionGrace", 10, |rng, _| one_of(rng, ["20s", "45s"])),
    field("pruneLimit", 10, |rng, _| one_of(rng, [0, 2])),
    field("priority", 12, |rng, _| one_of(rng, [-1, 10])),
    field("ownerReferences", 6, |_, _| true.into()),
    // A config that is born suspended shows little.
    field("suspend", 2, |rng, config| {
        (!config.templates.is_empty() || rng.u8(..4) == 0).into()
    }),
    field("suspendFor", 8, |rng, config| {
        json!([entry_for_one(rng, config)])
    }),
    field("valuesFor", 12, |rng, config| {
        let mut entry = entry_for_one(rng, config);
        entry["values"] = json!({"size": one_of(rng, ["medium", "large"])});
        json!([entry])
    }),
    field("subjectCondition", 20, |rng, _| {
        one_of(rng, CONDITION_TYPES)
    }),
    field(
        "serviceAccountRef",
        15,
        |rng, _| json!({"namespace": HUB, "name": one_of(rng, [ADMIN, ADMIN, DEPLOYER])}),
    ),
    field("targetNamespace", 22, |rng, config| {
        let companion = format!("<name>-{}", config.name);
        let policy = one_of(rng, ["Delete", "Retain"]);
        let targets = [
            json!({"name": companion, "create": true, "deletionPolicy": policy}),
            json!({"name": "<name>"}),
            json!({"name": "<name>"}),
            json!({"name": HUB, "override": rng.bool()}),
        ];
        one_of(rng, targets)
    }),
    field("subject", 30, |_, config| {
        let in_any_namespace = json!({"apiVersion": "example.com/v1", "kind": "Request"});
        only_if(config.kind.plural == REQUESTS, in_any_namespace)
    }),
];

const fn template_field(
    name: Feature,
    chance: u32,
    value: fn(&mut Rng, &Config, &Template) -> Value,
) -> TemplateField {
    TemplateField {
        name,
        chance,
        value,
    }
}

pub static TEMPLATE_FIELDS: &[TemplateField] = &[
    template_field("after", 25, |rng, config, _| {
        let other = rng.choice(&config.templates);
        json!(other.map(|other| [other.blueprint.feature]))
    }),
    // The manifest spells it out for the template's kind and the config's engine.
    // Which generation a Database's status describes shows only in a condition, which this would not read.
    template_field("readyWhen", 15, |_, _, template| {
        only_if(template.blueprint.plural != "databases", true.into())
    }),
    template_field("adoptionPolicy", 5, |rng, _, _| {
        one_of(rng, ["Merge", "Adopt", "Refuse"])
    }),
    template_field("deletionPolicy", 10, |rng, _, _| {
        one_of(rng, ["Delete", "Retain"])
    }),
    template_field("enforcement", 10, |rng, _, template| {
        let choice = one_of(rng, ["Declared", "Exact", "Once"]);
        only_if(template.blueprint.plural != "jobs", choice)
    }),
    template_field("excludedPaths", 6, |_, _, _| {
        json!([".data.mode", ".metadata.labels.app"])
    }),
    template_field("recreate", 5, |rng, _, _| rng.bool().into()),
    template_field("raw", 20, |_, config, template| {
        let is_plain =
            template.blueprint.guard.is_none() && !holes::has_holes(&config.text(template));
        only_if(is_plain, true.into())
    }),
    template_field("scope", 3, |_, _, template| {
        only_if(!template.is_aggregate(), "Subject".into())
    }),
];

pub fn spec_fields() -> impl Iterator<Item = &'static SpecField> {
    SELECTION_FIELDS.iter().chain(SPEC_FIELDS)
}

pub fn field_names() -> impl Iterator<Item = Feature> {
    let of_templates = TEMPLATE_FIELDS.iter().map(|field| field.name);
    spec_fields().map(|field| field.name).chain(of_templates)
}
