//! What a missing config means. Its objects go only where a user deleted it, and meant them to go.

use std::time::Duration;

use nsconfig_object::{ConfigId, Time};
use serde_json::Value;

use super::identity::ConfigIdentity;
use super::record::Record;
use crate::settings::Settings;

const GRACE: Duration = Duration::from_secs(30);
const LONG_GRACE: Duration = Duration::from_secs(600);
/// A deleted config with more subjects than this gets the long grace period.
pub const MANY_SUBJECTS: usize = 10;

/// How long an object of the config must be unwanted before it goes.
pub fn grace(record: &Record, settings: &Settings, is_config_missing: bool) -> Duration {
    let default = if is_config_missing && record.has_many_subjects {
        LONG_GRACE
    } else {
        GRACE
    };
    let stated = record.deletion_grace.or(settings.deletion_grace);
    stated.unwrap_or(default)
}

/// Direct reads to find out what became of a config. They end in a [`Whereabouts`].
#[derive(Clone, Debug)]
pub struct Inquiry {
    pub config: ConfigId,
    /// Tells it from another that has taken its name.
    pub identity: ConfigIdentity,
    /// Tells this absence from an earlier one.
    pub missing_since: Time,
    pub replay_from: u64,
}

#[derive(Debug)]
pub enum Whereabouts {
    Present,
    CrdRemoved,
    Absent {
        crd_uid: String,
        /// Its states since the inquiry's version, where the server could replay them up to a deletion.
        /// None where it has forgotten a part of that time, in which the config may have come and gone again.
        last_states: Option<Vec<Value>>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    Deleted,
    /// It may have been suspended or orphaned first.
    Unknown,
    /// Its objects stay, for this reason.
    Orphaned(&'static str),
}

/// `crd_uid` is none where the CRD has gone.
pub fn manner(record: &Record, crd_uid: Option<&str>, own_namespace_uid: &str) -> Manner {
    match crd_uid {
        None => Manner::Orphaned("its CRD was removed"),
        Some(uid) if uid != record.origin.crd => {
            Manner::Orphaned("its CRD was installed anew or restored")
        }
        _ if own_namespace_uid != record.origin.namespace => {
            Manner::Orphaned("its record was restored")
        }
        _ if record.keeps_objects => {
            Manner::Orphaned("it was suspended, or deleted with --cascade=orphan")
        }
        _ if record.was_deleted => Manner::Deleted,
        _ => Manner::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use nsconfig_api::ConfigKind;

    use super::*;

    fn record(change: impl Fn(&mut Record)) -> Record {
        let mut record = Record::new(ConfigId::new(ConfigKind::Namespace, "a"));
        record.origin.crd = "crd".into();
        record.origin.namespace = "own".into();
        record.was_deleted = true;
        change(&mut record);
        record
    }

    #[test]
    fn only_a_plain_deletion_that_was_observed_releases_objects() {
        let plain = record(|_| {});
        assert_eq!(manner(&plain, Some("crd"), "own"), Manner::Deleted);
        let unobserved = record(|record| record.was_deleted = false);
        assert_eq!(manner(&unobserved, Some("crd"), "own"), Manner::Unknown);
        let suspended = record(|record| record.keeps_objects = true);
        for (record, crd, namespace) in [
            (&plain, None, "own"),
            (&plain, Some("new"), "own"),
            (&plain, Some("crd"), "restored"),
            (&suspended, Some("crd"), "own"),
        ] {
            assert!(matches!(
                manner(record, crd, namespace),
                Manner::Orphaned(_)
            ));
        }
    }

    #[test]
    fn a_stated_grace_replaces_both_defaults_and_the_configs_own_comes_first() {
        let seconds = |of_config: Option<u64>, of_operator: Option<u64>, is_missing| {
            let record = record(|record| {
                record.has_many_subjects = true;
                record.deletion_grace = of_config.map(Duration::from_secs);
            });
            let settings = Settings {
                deletion_grace: of_operator.map(Duration::from_secs),
                ..Settings::default()
            };
            grace(&record, &settings, is_missing).as_secs()
        };
        assert_eq!(
            [false, true].map(|is_missing| seconds(None, None, is_missing)),
            [30, 600]
        );
        assert_eq!(seconds(None, Some(5), true), 5);
        assert_eq!(seconds(Some(0), Some(5), true), 0);
    }
}
