//! A history passes on with the templates that it is of, as in a rename or a split. The subjects
//! of the heir then go on holding, and being repaired to, what they have.

use std::collections::BTreeMap;

use nsconfig_object::{ConfigId, Time};
use serde_json::Value;

use super::history::{History, Revision};
use super::states::States;
use crate::config::{Config, Shapes, Split, with_templates};

impl States {
    /// Gives a config that has no history that of one with the same spec, or that it was split off in mid roll-out.
    pub(crate) fn take_over_history(&mut self, config: &Config) {
        let id = &config.id;
        if self.get(id).is_some_and(|history| history.is_departed) {
            self.discard(id);
        }
        if self.get(id).is_some() || !self.are_honoured() {
            return;
        }
        let as_origin = |(other, _): (&ConfigId, &History)| {
            let history = self.saved(other)?;
            let latest = history.latest();
            let latest = latest.filter(|_| other.kind() == id.kind() && !history.is_departed)?;
            let split = match latest.end {
                Some(_) => {
                    let is_same = latest.content == config.content;
                    return is_same.then(|| (other.clone(), history, None));
                }
                None if latest.identity == config.identity => None,
                None if config.spec.waves().is_empty() => return None,
                None => Some(Split::between(config, &self.spec(other, latest.spec?)?)?),
            };
            Some((other.clone(), history, split))
        };
        let origins = self.histories().filter_map(as_origin);
        let Some((other, history, split)) = origins.min_by_key(|(.., split)| split.is_some())
        else {
            return;
        };
        let mut history = history.clone();
        self.copy_specs(&mut history, &other, id, |spec| match &split {
            Some(split) => split.narrow(spec),
            None => serde_json::from_str(spec).ok(),
        });
        if let Some(latest) = history.revisions.last_mut().filter(|it| it.end.is_none()) {
            (latest.content, latest.identity) = (config.content, config.identity);
            latest.spec = Some(self.add_spec(id, &config.text));
            history.origin = Some(other.clone());
        }
        history.answered = BTreeMap::new();
        self.take_stored(id, history);
    }

    /// Whether one of the origin's revisions gave the same subjects a `scope: Config` template that the heir has.
    pub(crate) fn has_had_aggregate_of(&self, origin: &ConfigId, heir: &Config) -> bool {
        let shapes = heir.shapes();
        let has_it = |spec: &String| {
            let shared = with_templates(spec, |it| it.is_none_or(|it| it.is_subset(&shapes)));
            let templates = shared.as_ref().and_then(|it| it["templates"].as_array());
            templates.is_some_and(|all| all.iter().any(|it| it["scope"] == "Config"))
        };
        let revisions = self.get(origin).map_or(&[][..], History::revisions).iter();
        let mut specs = revisions.filter_map(|it| self.spec(origin, it.spec?));
        origin.kind() == heir.id.kind()
            && specs.any(|spec| heir.has_audience_of(&spec) && has_it(&spec))
    }

    pub fn is_heir(&self, id: &ConfigId, origin: &ConfigId) -> bool {
        self.get(id)
            .is_some_and(|it| it.origin.as_ref() == Some(origin))
    }

    /// Whether the config has waves and no completed revision, so that subjects may hold nothing of it.
    pub(crate) fn may_inherit(&self, config: &Config) -> bool {
        let completed = self.get(&config.id).and_then(History::last_completed);
        self.are_honoured() && completed.is_none() && !config.spec.waves().is_empty()
    }

    /// Puts before the heir's own revisions those of the templates that `origin` gives up to it, edited or not.
    /// `kept` is what the origin still renders. Returns whether there were any.
    pub(crate) fn inherit(
        &mut self,
        heir: &Config,
        origin: &ConfigId,
        kept: &Shapes,
        now: Time,
    ) -> bool {
        let stored = self.saved(origin).or(self.get(origin));
        let Some(history) = stored.filter(|it| it.last_completed().is_some()) else {
            return false;
        };
        let spec_of = |revision: &Revision| self.spec(origin, revision.spec?);
        let latest = history.latest().and_then(spec_of);
        if !latest.is_some_and(|spec| heir.has_audience_of(&spec)) {
            return false;
        }
        let taken = &heir.shapes() - kept;
        let narrow =
            |spec: &str| with_templates(spec, |it| it.is_some_and(|it| it.is_subset(&taken)));
        let in_use = history.earlier_in_use().into_iter().chain(history.latest());
        let mut shared = in_use.filter_map(|revision| narrow(&spec_of(revision)?));
        if !shared.any(|spec| spec["templates"][0].is_object()) {
            return false;
        }
        let mut history = history.clone();
        self.copy_specs(&mut history, origin, &heir.id, narrow);
        history.go_on_with(self.saved(&heir.id).cloned().unwrap_or_default(), now);
        history.answered = self
            .get(&heir.id)
            .map(|it| it.answered.clone())
            .unwrap_or_default();
        (history.origin, history.is_departed) = (Some(origin.clone()), false);
        self.take_stored(&heir.id, history);
        true
    }

    /// Takes the templates that the origin has given up to its heir out of its earlier revisions, so that
    /// their objects follow the heir's waves alone. Returns whether that is news.
    pub(crate) fn cede(&mut self, origin: &Config, heir: &Config) -> bool {
        let taken = &heir.shapes() - &origin.shapes();
        let is_news = |it: &Revision| it.content != origin.content && !taken.is_subset(&it.ceded);
        let revisions = self.get(&origin.id).map_or(&[][..], History::revisions);
        if !revisions.iter().any(is_news) || !heir.has_audience_of(&origin.text) {
            return false;
        }
        self.change(&origin.id, |history| {
            for revision in history.revisions.iter_mut().filter(|it| is_news(it)) {
                revision.ceded.extend(&taken);
            }
        });
        true
    }

    /// What a subject that holds the revision is rendered from.
    pub(super) fn spec_in_use(&self, id: &ConfigId, revision: &Revision) -> Option<String> {
        let spec = self.spec(id, revision.spec?)?;
        if revision.ceded.is_empty() {
            return Some(spec);
        }
        let is_own = |it: Option<&Shapes>| it.is_none_or(|it| !it.is_subset(&revision.ceded));
        Some(with_templates(&spec, is_own)?.to_string())
    }

    /// Has the history name the heir's own copies of the origin's specs, each as `narrow` leaves it.
    fn copy_specs(
        &mut self,
        history: &mut History,
        origin: &ConfigId,
        heir: &ConfigId,
        narrow: impl Fn(&str) -> Option<Value>,
    ) {
        for revision in &mut history.revisions {
            let text = revision.spec.and_then(|spec| self.spec(origin, spec));
            let spec = text.and_then(|text| narrow(&text));
            revision.content = spec.as_ref().map_or(revision.content, Config::content_of);
            revision.spec = spec.map(|spec| self.add_spec(heir, &spec.to_string()));
        }
    }
}
