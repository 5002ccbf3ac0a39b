//! The variable parts of a template: how each engine spells them, and what they come to.
//!
//! A template is JSON with holes such as `<name>`. That lets the laws know what it states without a renderer.

use serde_json::{Value, json};

use super::config::USUAL_SIZE;
use super::world::{HUB, LISTED_SECRETS};
use crate::store::{Address, Objects};

/// What a template is rendered for.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    /// Null for `scope: Config`.
    pub subject: &'a Value,
    /// All that are selected, in order of name.
    pub members: &'a [&'a Value],
    pub objects: &'a Objects,
    pub version: &'a str,
    /// The subject's value `size`, where that is certain.
    pub size: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Go,
    Jinja,
}

impl Engine {
    pub fn choose<T>(self, go: T, jinja: T) -> T {
        match self {
            Self::Go => go,
            Self::Jinja => jinja,
        }
    }
}

/// The message of the `required` in one of the holes.
pub const NO_SOURCE: &str = "no source";

struct Hole {
    /// With its quotes, where it stands for more than text.
    text: &'static str,
    go: &'static str,
    jinja: &'static str,
    /// None where the render fails, or the laws do not follow it.
    value: fn(Scene) -> Option<String>,
}

fn name(subject: &Value) -> Option<String> {
    subject["metadata"]["name"].as_str().map(Into::into)
}

/// Text with a quote in it would leave its YAML value.
fn annotation(subject: &Value, key: &str) -> Option<String> {
    let text = subject["metadata"]["annotations"][key].as_str();
    text.filter(|text| !text.contains('"')).map(Into::into)
}

fn source(scene: Scene<'_>) -> &Value {
    scene.objects.value(&Address::new("secrets", HUB, "source"))
}

static HOLES: &[Hole] = &[
    Hole {
        text: "<name>",
        go: "{{ .Name }}",
        jinja: "{{ name }}",
        value: |scene| name(scene.subject),
    },
    Hole {
        text: "<group>",
        go: "{{ .Annotations.group }}",
        jinja: "{{ annotations.group }}",
        value: |scene| annotation(scene.subject, "group"),
    },
    Hole {
        text: "<tier>",
        go: r#"{{ .Object.spec.tier | default "none" }}"#,
        jinja: r#"{{ object.spec.tier | default("none") }}"#,
        value: |scene| scene.subject["spec"]["tier"].as_str().map(Into::into),
    },
    Hole {
        text: "<token>",
        go: r#"{{ (lookup "v1" "Secret" "hub" "source").data.token }}"#,
        jinja: r#"{{ lookup("v1", "Secret", "hub", "source").data.token }}"#,
        value: |scene| source(scene)["data"]["token"].as_str().map(Into::into),
    },
    Hole {
        text: r#""<requested data>""#,
        go: r#"{{ (lookup "v1" "Secret" .Annotations.copyFrom .Annotations.copyName).data | required "no source" | toJson }}"#,
        jinja: r#"{{ lookup("v1", "Secret", annotations.copyFrom, annotations.copyName).data }}"#,
        value: |scene| {
            let is_source = annotation(scene.subject, "copyFrom")? == HUB;
            let data = source(scene).get("data").filter(|_| is_source);
            data.map(Value::to_string)
        },
    },
    Hole {
        text: "<database address>",
        go: r#"{{ (lookup "example.com/v1" "Database" .Name (print "db-" .Name)).status.address }}"#,
        jinja: r#"{{ lookup("example.com/v1", "Database", name, "db-" ~ name).status.address }}"#,
        value: |_| None,
    },
    Hole {
        text: r#""<listed secrets>""#,
        go: r#"[{{ range (fromJson .Annotations.secrets).names }}"app-{{ . }}",{{ end }}]"#,
        jinja: r#"[{% for it in fromJson(annotations.secrets).names %}"app-{{ it }}",{% endfor %}]"#,
        value: |scene| {
            let is_usual = scene.subject["metadata"]["annotations"]["secrets"] == LISTED_SECRETS;
            is_usual.then(|| r#"["app-tls"]"#.into())
        },
    },
    Hole {
        text: r#""<all groups>""#,
        go: r#"[{{ range .Subjects }}{"kind": "Group", "name": "{{ .Annotations.group }}"},{{ end }}]"#,
        jinja: r#"[{% for it in subjects %}{"kind": "Group", "name": "{{ it.annotations.group }}"},{% endfor %}]"#,
        value: |scene| {
            let group = |it| Some(json!({"kind": "Group", "name": annotation(it, "group")?}));
            let groups: Option<Value> = scene.members.iter().copied().map(group).collect();
            groups.map(|groups| groups.to_string())
        },
    },
    Hole {
        text: "<all private notes>",
        go: "{{ range .Subjects }}{{ .Annotations.private }} {{ end }}",
        jinja: "{% for it in subjects %}{{ it.annotations.private }} {% endfor %}",
        value: |_| None,
    },
];

pub fn spell(text: &str, engine: Engine) -> String {
    let replace =
        |text: String, hole: &Hole| text.replace(hole.text, engine.choose(hole.go, hole.jinja));
    HOLES.iter().fold(text.into(), replace)
}

pub fn has_holes(text: &str) -> bool {
    HOLES.iter().any(|hole| text.contains(hole.text))
}

pub fn fill(text: &str, scene: Scene) -> Option<String> {
    let mut holes = HOLES.iter().filter(|hole| text.contains(hole.text));
    holes.try_fold(text.to_owned(), |text, hole| {
        Some(text.replace(hole.text, &(hole.value)(scene)?))
    })
}

/// A condition around a whole template.
pub struct Guard {
    pub go: &'static str,
    pub jinja: &'static str,
    /// None where the laws do not follow it.
    pub holds: fn(Scene) -> Option<bool>,
}

pub static SOURCE_EXISTS: Guard = Guard {
    go: r#"lookup "v1" "Secret" "hub" "source""#,
    jinja: r#"lookup("v1", "Secret", "hub", "source")"#,
    holds: |scene| Some(!source(scene).is_null()),
};

pub static DEFAULT_IS_ABSENT: Guard = Guard {
    go: r#"not (lookup "v1" "ConfigMap" "hub" (print "default-" .Name))"#,
    jinja: r#"not lookup("v1", "ConfigMap", "hub", "default-" ~ name)"#,
    holds: |_| None,
};

/// The first version keeps it from production, but for an exception. Later ones give it to all.
pub static IS_FAVOURED: Guard = Guard {
    go: r#"or (ne .Values.version "v0") (ne .Values.size "small") (ne (index .Labels "env") "prod")"#,
    jinja: r#"values.version != "v0" or values.size != "small" or labels.env | default("") != "prod""#,
    holds: |scene| {
        let is_usual =
            scene.version != "v0" || scene.subject["metadata"]["labels"]["env"] != "prod";
        Some(is_usual || scene.size? != USUAL_SIZE)
    },
};
