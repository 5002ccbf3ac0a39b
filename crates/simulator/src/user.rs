//! The simulation as the cluster that a history is played on.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nsconfig_client::WriteOptions;
use nsconfig_core::Settings;
use nsconfig_histories::{Cluster, Fault, Key, OWN_NAMESPACE, Propagation};
use nsconfig_object::{Keyring, Name, Past, Time};
use nsconfig_protocol::Write;
use serde_json::{Value, json};

use crate::simulation::{STRETCH, Simulation};
use crate::store::kinds::{SERVED, Served};
use crate::store::writes::Writing;
use crate::store::{Actor, Address};

const ID: &str = "zq";

/// A cluster with nsconfig installed under its default settings, and running.
pub fn install(seed: u64, is_traced: bool) -> Result<Simulation> {
    let settings = Settings {
        own_namespace: Some(expand(OWN_NAMESPACE)),
        keyring: Arc::new(Keyring::new(b"key", Past::default())),
        ..Settings::default()
    };
    let mut simulation = Simulation::new(seed, settings);
    simulation.is_traced = is_traced;
    simulation.apply(&Key::namespace(OWN_NAMESPACE), "helm", json!({}))?;
    simulation.apply(&Key::namespace("default"), "kubernetes", json!({}))?;
    for served in SERVED.iter().filter(|served| served.is_config()) {
        let name = format!("{}.{}", served.plural, served.group());
        simulation.apply(
            &Key::new("customresourcedefinitions", "", &name),
            "helm",
            json!({}),
        )?;
    }
    simulation.inject(Fault::Start);
    Ok(simulation)
}

fn expand(text: &str) -> Name {
    text.replace("$ID", ID).into()
}

pub fn key_of(address: &Address) -> Key {
    let general = |text: &str| text.replace(ID, "$ID");
    Key::new(
        address.plural,
        &general(&address.namespace),
        &general(&address.name),
    )
}

fn locate(key: &Key) -> Result<(&'static Served, Address)> {
    let served = Served::find(&key.resource).with_context(|| format!("{key:?} is not served"))?;
    Ok((
        served,
        Address {
            plural: served.plural,
            namespace: expand(&key.namespace),
            name: expand(&key.name),
        },
    ))
}

fn generalize(json: &str) -> Result<Value> {
    Ok(json.replace(ID, "$ID").parse()?)
}

fn write(
    simulation: &mut Simulation,
    verb: Write,
    key: &Key,
    manager: &str,
    body: &Value,
) -> Result<()> {
    let (served, address) = locate(key)?;
    let writing = Writing {
        verb,
        served,
        address: &address,
        options: &WriteOptions::by(manager),
        body: &expand(&body.to_string()).parse()?,
        actor: Actor::Other,
        now: simulation.now(),
    };
    let result = writing.carry_out(&mut simulation.store);
    simulation.publish();
    match result {
        Err(error) if verb == Write::Apply || !error.is_absence() => {
            Err(error).context(format!("{verb:?} {key:?}"))
        }
        _ => Ok(()),
    }
}

impl Cluster for Simulation {
    fn id(&self) -> &str {
        ID
    }

    fn get(&mut self, key: &Key) -> Result<Option<Value>> {
        self.store
            .get(&locate(key)?.1)
            .map(|stored| generalize(stored.json()))
            .transpose()
    }

    fn list(&mut self, collection: &Key, (label, value): (&str, &str)) -> Result<Vec<Value>> {
        let (served, Address { namespace, .. }) = locate(collection)?;
        let value = expand(value);
        let all = self.store.all(served.plural);
        let selected = all.filter(|(address, stored)| {
            (namespace.is_empty() || address.namespace == namespace)
                && stored.object["metadata"]["labels"][label] == *value
        });
        selected
            .map(|(_, stored)| generalize(&stored.object.to_string()))
            .collect()
    }

    fn apply(&mut self, key: &Key, manager: &str, object: Value) -> Result<()> {
        write(self, Write::Apply, key, &expand(manager), &object)
    }

    fn patch(&mut self, key: &Key, patch: &Value) -> Result<()> {
        write(self, Write::MergePatch, key, "kubectl", patch)
    }

    fn delete(&mut self, key: &Key, propagation: Propagation) -> Result<()> {
        let options = json!({"propagationPolicy": format!("{propagation:?}")});
        write(self, Write::Delete, key, "kubectl", &options)
    }

    fn inject(&mut self, fault: Fault) -> Result<()> {
        Simulation::inject(self, fault);
        Ok(())
    }

    fn pause(&mut self, duration: Duration) {
        self.run_for(duration * STRETCH);
    }

    fn starts(&self) -> usize {
        self.counts.starts
    }

    fn elapsed(&self) -> Duration {
        self.now().since(Time::default()) / STRETCH
    }
}
