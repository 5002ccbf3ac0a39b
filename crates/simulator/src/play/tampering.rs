//! What a tenant does with the marks on its objects.

use nsconfig_histories::merge_patch;
use serde_json::{Value, json};

use super::Player;
use crate::history::selection::items;
use crate::history::{Tampering, world};
use crate::product::{MARK_PREFIX, Write};
use crate::store::Address;

/// A patch that sets each of the object's marks to what `value` makes of it.
fn marks(object: &Value, value: fn(&Value) -> Value) -> Value {
    let of_map = |map: &'static str| {
        let entries = object["metadata"][map].as_object().into_iter().flatten();
        let marks = entries.filter(|(name, _)| name.starts_with(MARK_PREFIX));
        (
            map,
            Value::from_iter(marks.map(|(name, it)| (name, value(it)))),
        )
    };
    json!({"metadata": Value::from_iter(["labels", "annotations"].map(of_map))})
}

/// The object as a file would have it.
pub fn as_file(address: &Address, stored: &Value) -> Value {
    let mut object = stored.clone();
    let kept = ["labels", "annotations"].map(|map| (map, stored["metadata"][map].clone()));
    object["metadata"] = Value::from_iter(kept);
    merge_patch(&mut object, &json!({"status": null}));
    world::object(address, object)
}

impl Player {
    /// None where there was nothing to do it to.
    pub(super) fn tamper(&mut self, address: &Address, tampering: &Tampering) -> Option<()> {
        let object = self.objects().get(address)?.whole();
        let beside = |plural, prefix| {
            Address::new(
                plural,
                &address.namespace,
                &format!("{prefix}-{}", address.name),
            )
        };
        let owner = json!({
            "apiVersion": object["apiVersion"], "kind": object["kind"], "controller": true,
            "name": address.name.as_str(), "uid": object["metadata"]["uid"],
        });
        let owned = json!({"metadata": {"ownerReferences": [owner]}});
        let is_done = match tampering {
            Tampering::Impersonate(drift) => {
                let managers = items(&object["metadata"]["managedFields"]);
                let mut managers = managers.filter_map(|entry| entry["manager"].as_str());
                let manager = managers.find(|it| it.starts_with("nsconfig"))?;
                let mut applied = as_file(address, &object);
                merge_patch(&mut applied, drift);
                self.write(Write::Apply, manager, address, &applied)
            }
            Tampering::StripMarks => self.patch(address, &marks(&object, |_| Value::Null)),
            Tampering::ReplayMarks => {
                let mut changes = self.simulation.store.changes_after(0).iter();
                let first = changes.find(|it| it.address == *address && it.actor.is_operator())?;
                self.patch(address, &marks(&first.new.as_ref()?.object, Value::clone))
            }
            Tampering::CopyMarks => self.create(&as_file(&beside(address.plural, "own"), &object)),
            Tampering::OwnVolume => self.create(&world::object(
                &beside("persistentvolumeclaims", "of"),
                owned,
            )),
            Tampering::Control(subject) => self.patch(subject, &owned),
        };
        is_done.then_some(())
    }
}
