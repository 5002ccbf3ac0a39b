//! `enforcement: Once`: what has been made, whether or not it is still there.

use std::collections::BTreeMap;
use std::time::Duration;

use nsconfig_object::{Digest, ObjectKey, Time};

#[derive(Clone, Copy, PartialEq)]
enum TokenUse {
    /// It was stored, and no render has given it since.
    Unknown,
    Rendered,
    UnwantedSince(Time),
}

/// Each token is a digest of a subject's UID and an object as it was rendered.
#[derive(Default)]
pub struct MadeOnce {
    tokens: BTreeMap<Digest, TokenUse>,
    /// Whether any is not known to be rendered.
    has_idle: bool,
}

impl MadeOnce {
    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    pub(crate) fn has_idle(&self) -> bool {
        self.has_idle
    }

    pub(crate) fn has_unknown(&self) -> bool {
        self.tokens
            .values()
            .any(|known| *known == TokenUse::Unknown)
    }

    /// For what was rendered before the stored tokens were loaded.
    pub(crate) fn note_rendered(&mut self, token: Digest) {
        self.tokens
            .entry(token)
            .and_modify(|known| *known = TokenUse::Rendered);
    }

    pub fn contains(&self, token: Digest) -> bool {
        self.tokens.contains_key(&token)
    }

    pub(super) fn tokens(&self) -> impl ExactSizeIterator<Item = Digest> {
        self.tokens.keys().copied()
    }

    pub(super) fn load(&mut self, tokens: Vec<Digest>) {
        for token in tokens {
            self.tokens.entry(token).or_insert(TokenUse::Unknown);
            self.has_idle = true;
        }
    }

    /// Returns whether that is news.
    pub(crate) fn note_made(&mut self, token: Digest) -> bool {
        self.tokens.insert(token, TokenUse::Rendered).is_none()
    }

    /// Follows a change of one pair's objects, and returns whether any token was forgotten.
    pub(crate) fn follow(
        &mut self,
        before: &BTreeMap<ObjectKey, Digest>,
        after: &BTreeMap<ObjectKey, Digest>,
        grace: Duration,
        now: Time,
    ) -> bool {
        let count = self.tokens.len();
        for (key, token) in before {
            match (after.get(key), self.tokens.get_mut(token)) {
                (Some(new), _) if new != token => _ = self.tokens.remove(token),
                (None, Some(known)) => {
                    *known = TokenUse::UnwantedSince(now);
                    self.has_idle = true;
                }
                _ => {}
            }
        }
        for token in after.values() {
            match self.tokens.get_mut(token) {
                // After more than a brief absence the object was let go, and is wanted anew.
                Some(TokenUse::UnwantedSince(since)) if now.since(*since) >= grace => {
                    _ = self.tokens.remove(token)
                }
                Some(known) => *known = TokenUse::Rendered,
                None => {}
            }
        }
        self.tokens.len() != count
    }

    /// `is_rendered_whole` tells that no subject's render is missing.
    pub(crate) fn expire(&mut self, is_rendered_whole: bool, grace: Duration, now: Time) -> bool {
        self.has_idle = false;
        let before = self.tokens.len();
        self.tokens.retain(|_, known| {
            if *known == TokenUse::Unknown && is_rendered_whole {
                *known = TokenUse::UnwantedSince(now);
            }
            self.has_idle |= *known != TokenUse::Rendered;
            !matches!(*known, TokenUse::UnwantedSince(since) if now.since(since) >= grace)
        });
        self.tokens.len() != before
    }
}
