//! The subject and the objects that the Go program has too.

use std::sync::LazyLock;

use nsconfig_gotemplate::{
    Budget, Error, Found, Host, HostError, JsonForm, Limits, Map, Output, Struct, Template, Text,
    Value, YamlError,
};
use serde_json::Value as Json;

static CLUSTER: LazyLock<Json> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../../tools/oracle/cluster.json")).unwrap()
});

pub struct Cluster;

impl Host for Cluster {
    fn lookup(&self, arguments: [&Text; 4]) -> Result<Option<Found>, HostError> {
        let arguments = arguments.map(Text::to_string);
        let found = CLUSTER["objects"]
            .as_array()
            .unwrap()
            .iter()
            .find(|object| {
                let metadata = &object["metadata"];
                [
                    &object["apiVersion"],
                    &object["kind"],
                    &metadata["namespace"],
                    &metadata["name"],
                ] == arguments.each_ref()
            });
        Ok(found.map(|object| Found {
            value: Value::from_json_text(&object.to_string().into(), true),
            is_marked: true,
        }))
    }

    fn parse_yaml(&self, text: &str) -> Result<Json, YamlError> {
        let documents = nsconfig_yaml::parse_documents(text)
            .map_err(|error| YamlError::Syntax(error.to_string()))?;
        Ok(documents.into_iter().next().unwrap_or_default())
    }
}

/// The three fields of a Namespace that the engine's own probes use.
struct Namespace([Value; 3]);

const FIELDS: [&str; 3] = ["Name", "Labels", "Annotations"];

impl Struct for Namespace {
    fn type_name(&self) -> &str {
        "v1.Namespace"
    }

    fn field_names(&self) -> &[&'static str] {
        &FIELDS
    }

    fn field(&self, name: &str) -> Option<Value> {
        FIELDS
            .iter()
            .position(|field| *field == name)
            .map(|index| self.0[index].clone())
    }

    fn json(&self) -> JsonForm {
        JsonForm::Object(FIELDS.into_iter().zip(self.0.clone()).collect())
    }
}

pub fn subject() -> Value {
    let metadata = &CLUSTER["subject"]["metadata"];
    let text = |json: &Json| Text::marked(json.as_str().unwrap());
    let map = |name: &str| {
        let entries = metadata[name].as_object().unwrap().iter();
        Map::of_strings(entries.map(|(key, value)| (Text::marked(key.as_str()), text(value))))
            .into()
    };
    Value::from_struct(Namespace([
        text(&metadata["name"]).into(),
        map("labels"),
        map("annotations"),
    ]))
}

pub fn run_with(source: &str, data: &Value) -> Result<Output, Error> {
    let limits = Limits::default();
    Template::compile(source, &limits)?.execute(data, &Cluster, &mut Budget::new(limits))
}

pub fn run(source: &str) -> Result<Output, Error> {
    run_with(source, &subject())
}
