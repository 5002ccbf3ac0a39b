//! Which kinds are served. Only the groups that templates name are asked for, and asked again only
//! while some template waits for a kind.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use nsconfig_object::{ConfigId, Kind, Pair, Problem, Reason, Time};
use nsconfig_protocol::{ApiError, Resource};

const POLL_PERIOD: Duration = Duration::from_secs(3);
/// That one config may wait for. A tenant may be able to choose an `apiVersion`.
const MAX_GROUP_VERSIONS: usize = 512;

#[derive(Default)]
struct GroupVersion {
    kinds: HashMap<String, Resource>,
    failure: Option<Problem>,
    /// Kinds that are wanted: since the last fetch began, by the fetch under way, and in vain.
    asked: HashSet<String>,
    asking: Option<HashSet<String>>,
    missing: HashSet<String>,
    waiting: BTreeSet<Pair>,
    fetched: Option<Time>,
}

#[derive(Default)]
pub struct Discovery(BTreeMap<String, GroupVersion>);

#[derive(Default)]
pub struct News {
    pub waiting: BTreeSet<Pair>,
    /// A kind that was served no longer is, or has changed.
    pub affects_all: bool,
}

impl Discovery {
    pub fn resource(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        self.0.get(api_version)?.kinds.get(kind)
    }

    /// In any version that has been fetched.
    pub fn resource_of(&self, kind: &Kind) -> Option<&Resource> {
        let mut versions = self.0.keys();
        versions.find_map(|version| {
            self.resource(version, kind.name())
                .filter(|_| Kind::of(version, kind.name()) == *kind)
        })
    }

    fn awaited_by(&self, config: &ConfigId) -> usize {
        let first = Pair::whole(config);
        let waiting = self
            .0
            .values()
            .filter_map(|group| group.waiting.range(&first..).next());
        waiting.filter(|pair| pair.config == *config).count()
    }

    /// Why a kind is not known, or none until the server has been asked.
    pub fn ask(&mut self, pair: &Pair, api_version: &str, kind: &str) -> Option<Problem> {
        if !self.0.contains_key(api_version) && self.awaited_by(&pair.config) >= MAX_GROUP_VERSIONS
        {
            return Some(Problem::new(
                Reason::Unavailable,
                format!("templates name more than {MAX_GROUP_VERSIONS} API versions"),
            ));
        }
        let group = self.0.entry(api_version.to_owned()).or_default();
        group.waiting.insert(pair.clone());
        if group.missing.contains(kind) {
            let unserved = || {
                Problem::new(
                    Reason::KindNotServed,
                    format!("the cluster does not serve {kind} in {api_version}"),
                )
            };
            return Some(group.failure.clone().unwrap_or_else(unserved));
        }
        if group
            .asking
            .as_ref()
            .is_none_or(|asking| !asking.contains(kind))
        {
            group.asked.insert(kind.to_owned());
        }
        None
    }

    pub fn forget(&mut self, pair: &Pair) {
        for group in self.0.values_mut() {
            group.waiting.remove(pair);
        }
    }

    pub fn forget_config(&mut self, config: &ConfigId) {
        self.0
            .values_mut()
            .for_each(|group| group.waiting.retain(|pair| pair.config != *config));
    }

    /// The server answered that it has no such path.
    pub fn doubt(&mut self, api_version: &str) {
        self.0
            .get_mut(api_version)
            .into_iter()
            .for_each(|group| group.fetched = None);
    }

    /// The versions to fetch now. Each must be given to [`Self::learn`].
    pub fn take_due(&mut self, now: Time) -> Vec<String> {
        let mut due = Vec::new();
        self.0.retain(|api_version, group| {
            let is_old = group
                .fetched
                .is_none_or(|fetched| now.since(fetched) > POLL_PERIOD);
            if group.asking.is_none()
                && (!group.asked.is_empty()
                    || group.fetched.is_none()
                    || (is_old && !group.waiting.is_empty()))
            {
                group.asking = Some(std::mem::take(&mut group.asked));
                due.push(api_version.clone());
            } else if is_old && group.waiting.is_empty() {
                group.missing.clear();
            }
            !(is_old && group.kinds.is_empty() && group.asking.is_none())
        });
        due
    }

    pub fn learn(
        &mut self,
        api_version: &str,
        reply: Result<HashMap<String, Resource>, ApiError>,
        now: Time,
    ) -> News {
        let Some(group) = self.0.get_mut(api_version) else {
            return News::default();
        };
        let failure = reply.as_ref().err().map(|error| {
            Problem::new(
                Reason::Unavailable,
                format!("cannot discover {api_version}: {error}"),
            )
        });
        let kinds = reply.unwrap_or_else(|_| group.kinds.clone());
        let asking = group.asking.take().unwrap_or_default();
        let affects_all = group
            .kinds
            .iter()
            .any(|(kind, resource)| kinds.get(kind) != Some(resource));
        let is_news = !asking.is_empty() || kinds != group.kinds || failure != group.failure;
        group.missing.extend(asking);
        group.missing.retain(|kind| !kinds.contains_key(kind));
        (group.kinds, group.failure, group.fetched) = (kinds, failure, Some(now));
        News {
            waiting: if is_news {
                std::mem::take(&mut group.waiting)
            } else {
                BTreeSet::new()
            },
            affects_all,
        }
    }
}
