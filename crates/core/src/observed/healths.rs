//! The health of the objects that something waits for, as their watches showed it.

use std::collections::HashMap;
use std::sync::Arc;

use nsconfig_object::{Digest, Health, ObjectKey, health};
use nsconfig_renderer::Source;
use serde_json::Value;

use crate::config::{Answer, Config};

#[derive(PartialEq)]
struct Verdicts {
    kstatus: Health,
    /// By the digest of each `readyWhen` that may apply.
    ready_when: Vec<(Digest, Health)>,
}

#[derive(Default)]
pub struct Healths(HashMap<ObjectKey, (u64, Verdicts)>);

impl Healths {
    /// By the template's `readyWhen`, or else by kstatus. None until the watch has shown this version.
    pub fn get(
        &self,
        key: &ObjectKey,
        version: u64,
        config: &Config,
        template: usize,
    ) -> Option<&Health> {
        let (_, verdicts) = self
            .0
            .get(key)
            .filter(|(observed, _)| *observed >= version)?;
        match config.ready_when[template] {
            None => Some(&verdicts.kstatus),
            Some(digest) => verdicts
                .ready_when
                .iter()
                .find(|(known, _)| *known == digest)
                .map(|(_, health)| health),
        }
    }

    /// Returns whether that may change what [`Self::get`] gives for the version `known`.
    pub(crate) fn observe(
        &mut self,
        key: &ObjectKey,
        version: u64,
        known: u64,
        object: &Value,
        configs: &[Arc<Config>],
    ) -> bool {
        let mut verdicts = Verdicts {
            kstatus: health(object),
            ready_when: Vec::new(),
        };
        for config in configs {
            for (index, digest) in config.ready_when.iter().enumerate() {
                if let Some(digest) = digest
                    && config
                        .outline
                        .renders(Some(Source::Template(index)), key, None)
                        != Answer::No
                {
                    verdicts
                        .ready_when
                        .push((*digest, by_template(config, index, object)));
                }
            }
        }
        let is_news = self
            .0
            .get(key)
            .is_none_or(|(old_version, old)| *old_version < known || *old != verdicts);
        self.0.insert(key.clone(), (version, verdicts));
        is_news
    }

    pub(crate) fn forget(&mut self, key: &ObjectKey) {
        self.0.remove(key);
    }
}

/// An error's text may quote the object, which may hold a Secret's values.
pub fn by_template(config: &Config, template: usize, object: &Value) -> Health {
    match config.renderer.is_ready(template, object) {
        None => health(object),
        Some(Ok(true)) => Health::Current,
        Some(Ok(false)) => Health::InProgress("its readyWhen does not hold".into()),
        Some(Err(_)) => Health::InProgress(format!(
            "spec.templates[{template}].readyWhen fails on it, or gives neither true nor false"
        )),
    }
}
