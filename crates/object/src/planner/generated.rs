//! Generated values outlast the template's wish for them. They go only when someone removes their key.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::desired_object::DesiredObject;
use crate::fields::has_name;
use crate::observed::Observed;
use crate::problem::{Problem, Reason};

/// The keys that a mark says were generated, and that `desired` does not generate.
fn former_keys<'a>(
    desired: &'a DesiredObject,
    observed: &'a Observed,
) -> impl Iterator<Item = &'a String> {
    let keys = observed.marks().flat_map(|mark| mark.generated_keys());
    keys.filter(|name| !desired.generate.contains_key(*name))
}

/// Those of them that are left as they are. With no `live` object, all are taken to be there still.
pub fn kept_keys(
    desired: &DesiredObject,
    observed: &Observed,
    live: Option<&Value>,
) -> BTreeSet<String> {
    former_keys(desired, observed)
        .filter(|name| !has_name(&desired.body["data"], name))
        .filter(|name| live.is_none_or(|live| has_name(&live["data"], name)))
        .cloned()
        .collect()
}

pub fn may_replace(
    desired: &DesiredObject,
    observed: &Observed,
    live: &Value,
) -> Result<(), Problem> {
    let is_replaced = |name: &&String| {
        let [stated, present] = [&desired.body["data"], &live["data"]];
        has_name(stated, name) && has_name(present, name) && stated[name] != present[name]
    };
    match former_keys(desired, observed).find(is_replaced) {
        None => Ok(()),
        Some(name) => Err(Problem::new(
            Reason::Conflict,
            format!(
                ".data.{name} holds a generated value, which no edit replaces; remove that key from the Secret to let the template's value in"
            ),
        )),
    }
}
