//! What people ask of a config, in an annotation: `WHAT UID GENERATION TIME by NAME`.
//!
//! The UID and the generation tie a request to the spec that its author saw, so that neither a later
//! edit nor a restored copy can use it. The admission policy holds NAME to the user who wrote it.

use std::fmt;

use nsconfig_object::{Digest, Time};
use serde_json::Value;

use super::history::Approved;

pub(super) const APPROVE_WAVE: &str = "nsconfig.io/approve-wave";
const RETRY: &str = "nsconfig.io/retry";
/// The name is stored with the revision.
const LONGEST_REQUEST: usize = 1024;
/// A config's annotations hold 256 KiB, so only the latest retries stay on it.
const MOST_RETRIES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wish {
    Approve(Approved),
    /// For one subject, by a digest of the name that people use, or for all.
    Retry(Option<Digest>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct UserRequest {
    pub wish: Wish,
    pub by: String,
    /// Tells it from an earlier request for the same.
    pub(super) digest: Digest,
    /// In Unix milliseconds.
    asked_at: u64,
}

impl Wish {
    /// Each subject's retry has its own, so that none replaces another that is still to be carried out.
    pub fn annotation(self) -> String {
        match self {
            Self::Approve(_) => APPROVE_WAVE.into(),
            Self::Retry(_) => format!("nsconfig.io/{self}"),
        }
    }

    /// The annotation's value that asks this of the config as it is stored.
    pub fn written_for(self, config: &Value, by: &str, now: Time) -> String {
        let nonce = now.since(Time::default()).as_millis();
        format!("{self} {} {nonce} by {by}", edition(config))
    }

    fn parse(word: &str) -> Option<Self> {
        Some(match word.split_once('-').unwrap_or((word, "")) {
            ("wave", number) => Self::Approve(Approved::Wave(number.parse::<u8>().ok()?.into())),
            ("halt", "") => Self::Approve(Approved::Halt),
            ("deletions", "") => Self::Approve(Approved::Deletions),
            ("all", "") => Self::Approve(Approved::All),
            ("retry", "") => Self::Retry(None),
            ("retry", subject) => Self::Retry(Some(subject.to_owned().try_into().ok()?)),
            _ => return None,
        })
    }
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Approve(Approved::Wave(number)) => write!(f, "wave-{number}"),
            Self::Approve(Approved::Halt) => f.write_str("halt"),
            Self::Approve(Approved::All) => f.write_str("all"),
            Self::Approve(Approved::Deletions) => f.write_str("deletions"),
            Self::Retry(None) => f.write_str("retry"),
            Self::Retry(Some(subject)) => write!(f, "retry-{subject}"),
        }
    }
}

fn edition(config: &Value) -> String {
    let metadata = &config["metadata"];
    format!(
        "{} {}",
        metadata["uid"].as_str().unwrap_or_default(),
        metadata["generation"]
    )
}

impl UserRequest {
    /// Those on the config that were made for its present spec.
    pub fn all_on(config: &Value) -> Vec<Self> {
        let read = |(annotation, text): (&String, &Value)| {
            let text = text.as_str()?;
            let (head, by) = text
                .split_once(" by ")
                .filter(|_| text.len() <= LONGEST_REQUEST)?;
            let (word, rest) = head.split_once(' ')?;
            let wish = Wish::parse(word).filter(|wish| wish.annotation() == *annotation)?;
            let (made_for, time) = rest.rsplit_once(' ')?;
            (made_for == edition(config)).then(|| Self {
                wish,
                asked_at: time.parse().unwrap_or_default(),
                by: by.to_owned(),
                digest: Digest::of(&text),
            })
        };
        annotations(config).filter_map(read).collect()
    }
}

fn annotations(config: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let all = config["metadata"]["annotations"].as_object();
    all.into_iter().flatten()
}

/// The annotations to take off the config with another retry: those for earlier specs, and the oldest of too many.
pub fn spent_retries(config: &Value) -> Vec<&String> {
    let mut requests = UserRequest::all_on(config);
    requests.sort_by_key(|request| request.asked_at);
    let latest = requests.iter().rev().take(MOST_RETRIES - 1);
    let kept = Vec::from_iter(latest.map(|request| request.wish.annotation()));
    let names = annotations(config).map(|(name, _)| name);
    names
        .filter(|name| name.starts_with(RETRY) && !kept.contains(name))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn retries_of_several_subjects_stand_side_by_side_up_to_a_limit() {
        let mut config =
            json!({"metadata": {"uid": "a", "generation": 1, "annotations": {"other": ""}}});
        let retry = |number: i64| Wish::Retry(Some(Digest::of(&number)));
        for number in 0..100 {
            assert!(spent_retries(&config).is_empty());
            let text = retry(number).written_for(&config, "ann", Time::from_unix_seconds(number));
            config["metadata"]["annotations"][retry(number).annotation()] = text.into();
        }
        assert_eq!(UserRequest::all_on(&config).len(), 100);
        assert_eq!(spent_retries(&config), [&retry(0).annotation()]);
        config["metadata"]["generation"] = 2.into();
        assert_eq!(spent_retries(&config).len(), 100);
    }

    #[test]
    fn a_request_counts_only_on_the_spec_that_it_was_made_for() {
        let config = |uid: &str, generation: i64| json!({"metadata": {"uid": uid, "generation": generation}});
        for wish in [
            Wish::Approve(Approved::Wave(2)),
            Wish::Approve(Approved::Halt),
            Wish::Approve(Approved::All),
            Wish::Retry(None),
            Wish::Retry(Some(Digest::of(&"shop"))),
        ] {
            let text = wish.written_for(&config("a", 3), "eve by ann", Time::default());
            let read_on = |mut config: Value| {
                config["metadata"]["annotations"] = json!({wish.annotation(): text});
                Vec::from_iter(
                    UserRequest::all_on(&config)
                        .into_iter()
                        .map(|it| (it.wish, it.by)),
                )
            };
            assert_eq!(read_on(config("a", 3)), [(wish, "eve by ann".to_owned())]);
            assert_eq!(read_on(config("a", 4)), []);
            assert_eq!(read_on(config("restored", 3)), []);
        }
    }
}
