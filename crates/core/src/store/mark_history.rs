//! Where a genuine mark that someone kept would still fit, and must not lead to a deletion.
//!
//! Whoever may edit an object can put any earlier annotation back, so this cannot be noted on the object.

use std::collections::BTreeMap;

use nsconfig_object::{Digest, ObjectKey, ShortLived, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::signed;
use crate::settings::Settings;

const KEY: &str = "mark-history.json";
/// Together they fit into a Secret.
const MOST_SHORT_LIVED: usize = 6_000;
const MOST_KEPT: usize = 16_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MarkHistory {
    /// By a digest of the object's kind, namespace and name.
    short_lived: BTreeMap<Digest, ShortLived>,
    /// Objects that are to stay, and have had a mark that would let them be deleted. By a digest
    /// of the UID, with the Unix time at which that was noted.
    kept: BTreeMap<Digest, u32>,
}

impl MarkHistory {
    /// Installations that share a namespace differ in the configs that they select.
    pub fn name_for(settings: &Settings) -> String {
        format!("mark-history-{}", Digest::of(&settings.config_selector))
    }

    pub fn secret(&self, settings: &Settings) -> Value {
        signed::secret(&Self::name_for(settings), KEY, self, &settings.keyring)
    }

    pub(super) fn read(secret: &Value, settings: &Settings) -> Option<Self> {
        signed::read(secret, KEY, &settings.keyring)
            .filter(|_| secret["metadata"]["name"] == Self::name_for(settings))
    }

    pub(super) fn len(&self) -> usize {
        self.short_lived.len() + self.kept.len()
    }

    /// What is known already is the later news.
    pub(super) fn load(&mut self, mut stored: Self) {
        stored.short_lived.append(&mut self.short_lived);
        stored.kept.append(&mut self.kept);
        *self = stored;
    }

    pub(crate) fn short_lived(&self, key: &ObjectKey) -> Option<ShortLived> {
        let any = Some(&self.short_lived).filter(|all| !all.is_empty())?;
        any.get(&key.digest()).copied()
    }

    pub(crate) fn is_kept(&self, uid: Digest) -> bool {
        self.kept.contains_key(&uid)
    }

    /// Like the other changes, it returns whether that is news.
    pub(crate) fn note_short_lived(&mut self, key: &ObjectKey, gone: ShortLived) -> bool {
        let is_news = self.short_lived.insert(key.digest(), gone) != Some(gone);
        forget_oldest(&mut self.short_lived, MOST_SHORT_LIVED, |it| {
            it.created_by()
        });
        is_news
    }

    pub(crate) fn keep(&mut self, uid: Digest, now: Time) -> bool {
        let is_news = self.kept.insert(uid, now.stamp()).is_none();
        forget_oldest(&mut self.kept, MOST_KEPT, |time| *time);
        is_news
    }

    /// A template has said that the object may be deleted after all.
    pub(crate) fn release(&mut self, uid: Digest) -> bool {
        self.kept.remove(&uid).is_some()
    }
}

/// A tenth goes at a time, so that this is seldom.
fn forget_oldest<T>(entries: &mut BTreeMap<Digest, T>, most: usize, time: impl Fn(&T) -> u32) {
    if entries.len() > most {
        let mut by_age = Vec::from_iter(entries.iter().map(|(key, entry)| (time(entry), *key)));
        by_age.sort_unstable();
        for (_, key) in &by_age[..most / 10] {
            entries.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use base64::Engine as _;
    use base64::engine::general_purpose::STANDARD;
    use nsconfig_object::{Keyring, Kind, Past};

    use super::*;

    const STORED: &str = r#"{"shortLived":{"0000000000000001":{"uid":"0000000000000002","createdBy":1790000075}},"kept":{"0000000000000003":1790000000}}"#;

    fn settings(key: &[u8], selector: &str) -> Settings {
        Settings {
            keyring: Arc::new(Keyring::new(key, Past::default())),
            config_selector: selector.parse().unwrap(),
            ..Settings::default()
        }
    }

    #[test]
    fn the_stored_format_opens_whole_and_only_for_its_installation() {
        let history: MarkHistory = serde_json::from_str(STORED).unwrap();
        let secret = history.secret(&settings(b"key", "a=b"));
        assert_eq!(secret["data"][KEY], STANDARD.encode(STORED));
        let read = |key, selector| MarkHistory::read(&secret, &settings(key, selector));
        assert_eq!(read(b"key", "a=b"), Some(history));
        assert_eq!(read(b"key", "a=c"), None);
        assert_eq!(read(b"yek", "a=b"), None);
    }

    #[test]
    fn it_keeps_the_latest_and_always_fits_into_a_secret() {
        let mut history: MarkHistory = serde_json::from_str(STORED).unwrap();
        let gone = *history.short_lived.values().next().unwrap();
        for number in 0..MOST_SHORT_LIVED - 1 {
            let key = ObjectKey::new(Kind::namespace(), "", &number.to_string());
            history.note_short_lived(&key, gone);
        }
        let keep = |history: &mut MarkHistory, number: usize| {
            let now = Time::default() + Duration::from_secs(1_800_000_000 + number as u64);
            history.keep(Digest::of(&number), now)
        };
        (1..MOST_KEPT).for_each(|number| assert!(keep(&mut history, number)));
        assert_eq!(history.len(), MOST_SHORT_LIVED + MOST_KEPT);
        assert!(serde_json::to_vec(&history).unwrap().len() < 1 << 20);
        keep(&mut history, MOST_KEPT);
        let is_kept = [1, MOST_KEPT].map(|number| history.is_kept(Digest::of(&number)));
        assert_eq!(is_kept, [false, true]);
    }
}
