//! docs/api.md: the prose beside this file, with tables of fields from the CRD schema.

use nsconfig_api::all_fields_schema;
use serde_json::Value;

const PROSE: &str = include_str!("api_reference.md");

pub fn page() -> String {
    let schema = all_fields_schema();
    let root = &schema["properties"];
    let spec = &root["spec"];
    let fields = &spec["properties"];
    [
        ("{spec}", spec),
        ("{selector}", &fields["labelSelector"]),
        ("{template}", &fields["templates"]["items"]),
        ("{status}", &root["status"]),
    ]
    .into_iter()
    .fold(PROSE.to_owned(), |page, (marker, schema)| {
        let table = format!(
            "| Field | Type | Meaning |\n|---|---|---|{}",
            rows("", schema)
        );
        page.replace(marker, &table)
    })
}

fn rows(prefix: &str, schema: &Value) -> String {
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    let mut table = String::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let meaning = field["description"].as_str().unwrap_or_default();
        let own_section = own_section(name);
        let mut kind = own_section.map_or_else(|| type_name(field), str::to_owned);
        if required.contains(&name.as_str().into()) {
            kind.push_str(", required");
        }
        table += &format!("\n| `{prefix}{name}` | {kind} | {} |", escape(meaning));
        if own_section.is_none() {
            table += &rows(&format!("{prefix}{name}."), field);
            table += &rows(
                &format!("{prefix}{name}.KEY."),
                &field["additionalProperties"],
            );
            table += &rows(&format!("{prefix}{name}[]."), &field["items"]);
        }
    }
    table
}

fn own_section(field: &str) -> Option<&'static str> {
    match field {
        "templates" => Some("list of [templates](#template)"),
        "anyOf" => Some("list of selections"),
        "selector" => Some("[selector](#selector)"),
        _ => field
            .ends_with("Selector")
            .then_some("[selector](#selector)"),
    }
}

fn type_name(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        let choices = choices.iter().filter_map(Value::as_str);
        let choices: Vec<_> = choices.map(|choice| format!("`{choice}`")).collect();
        return choices.join(", ");
    }
    match schema["type"].as_str().unwrap_or_default() {
        "array" => format!("list of {}s", type_name(&schema["items"])),
        "" => "integer or string".to_owned(),
        "object" if schema["additionalProperties"]["type"] == "object" => {
            "map of objects".to_owned()
        }
        "object" if schema["additionalProperties"].is_object() => "map of strings".to_owned(),
        name => name.to_owned(),
    }
}

fn escape(text: &str) -> String {
    let is_special = |c: char| "|$<*".contains(c);
    let escaped = text
        .chars()
        .flat_map(|c| [is_special(c).then_some('\\'), Some(c)]);
    escaped.flatten().collect()
}
