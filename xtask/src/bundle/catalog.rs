//! The catalogue's entries: one package with one channel, which holds this version.

use base64::prelude::{BASE64_STANDARD, Engine};
use nsconfig_api::ConfigKind;
use serde_json::{Value, json};

use super::{CHANNEL, VERSION, versioned_name};
use crate::rendered::NAME;

/// The manifests are embedded, so that with no bundle image OLM has nothing to pull and unpack.
pub fn entries(manifests: &[Value], bundle_image: Option<&str>) -> [Value; 3] {
    let property = |name: &str, value: Value| json!({"type": name, "value": value});
    let package = json!({"packageName": NAME, "version": VERSION});
    let mut properties = vec![property("olm.package", package)];
    for kind in ConfigKind::ALL {
        let api =
            json!({"group": kind.group(), "version": nsconfig_api::VERSION, "kind": kind.name()});
        properties.push(property("olm.gvk", api));
    }
    for object in manifests {
        let data = BASE64_STANDARD.encode(object.to_string());
        properties.push(property("olm.bundle.object", json!({"data": data})));
    }
    // Every earlier version upgrades to this one, so the catalogue need not list them.
    let head = json!({"name": versioned_name(), "skipRange": format!("<{VERSION}")});
    [
        json!({"schema": "olm.package", "name": NAME, "defaultChannel": CHANNEL}),
        json!({"schema": "olm.channel", "package": NAME, "name": CHANNEL, "entries": [head]}),
        json!({
            "schema": "olm.bundle",
            "package": NAME,
            "name": versioned_name(),
            "image": bundle_image.unwrap_or_default(),
            "properties": properties,
        }),
    ]
}
