//! nsconfig's own conditions in a subject's status. Templates do not see them, so writing one causes no render.

use nsconfig_object::Digest;
use serde_json::Value;

use crate::settings::Settings;

/// Begins the message of each condition of this installation. It removes no other.
pub fn condition_prefix(settings: &Settings) -> String {
    match settings.config_selector.is_empty() {
        true => "nsconfig: ".into(),
        false => format!("nsconfig/{}: ", Digest::of(&settings.config_selector)),
    }
}

/// Of any installation.
fn is_own_condition(condition: &Value) -> bool {
    let message = condition["message"].as_str().unwrap_or_default();
    message.starts_with("nsconfig: ") || message.starts_with("nsconfig/")
}

/// Takes ours out of the object. Where it had any, returns all of its conditions as JSON.
pub(super) fn hide_own(object: &mut Value) -> Option<Box<str>> {
    let conditions = object.pointer_mut("/status/conditions")?;
    if !conditions.as_array()?.iter().any(is_own_condition) {
        return None;
    }
    let all = conditions.to_string();
    conditions
        .as_array_mut()?
        .retain(|it| !is_own_condition(it));
    remove_empty_status(object);
    Some(all.into())
}

/// Whether two states of a subject, with our conditions hidden, differ in nothing that writing those leaves alone.
pub(super) fn are_alike(objects: [Value; 2]) -> bool {
    let [one, other] = objects.map(|mut object| {
        object["metadata"]["resourceVersion"].take();
        remove_empty_status(&mut object);
        object
    });
    one == other
}

fn remove_empty_status(object: &mut Value) {
    let Some(Value::Object(status)) = object.get_mut("status") else {
        return;
    };
    status.retain(|name, value| {
        name != "conditions" || value.as_array().is_none_or(|it| !it.is_empty())
    });
    if status.is_empty() {
        object.as_object_mut().map(|fields| fields.remove("status"));
    }
}
