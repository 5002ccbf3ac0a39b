//! The installation's key, which only nsconfig can read, and what it makes of marks that are older than itself.

use std::collections::BTreeSet;
use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::metadata::Metadata;
use crate::digest::Digest;
use crate::names::Kind;

/// On a key's Secret that the operator has put back: the epoch of the one before, which was no other cluster's.
pub const FOLLOWS_ANNOTATION: &str = "nsconfig.io/follows";

/// The Secret that holds it, in the operator's namespace.
pub const KEY_SECRET: &str = "nsconfig-key";
const SIGNATURE_BYTES: usize = 16;

/// The default has no key, and believes no mark.
#[derive(Clone, Default)]
pub struct Keyring {
    /// The first signs, and all verify.
    keys: Vec<Hmac<Sha256>>,
    is_credulous: bool,
    past: Past,
    /// When its Secret was created, in Unix seconds.
    stored_at: u32,
    /// Of that Secret's UID, which a restore changes.
    epoch: Digest,
    /// The one before, where this process saw the Secret go and come back.
    earlier_epoch: Option<Digest>,
}

/// What was found when the key was made. It is stored with the key, and never changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Past {
    /// The cluster's version at that moment.
    pub resource_version: u64,
    pub unix_seconds: i64,
    /// There had been another key.
    pub key_was_lost: bool,
    /// A keyed digest of each unsigned mark that the first release had written by then.
    #[serde(skip)]
    pub unsigned_marks: BTreeSet<Digest>,
    /// Kinds that it had written, and whose marks are not among those: they could not be listed, or were too many.
    pub unlisted_kinds: BTreeSet<Kind>,
}

impl Keyring {
    pub fn new(key: &[u8], past: Past) -> Self {
        Self {
            past,
            ..Self::default()
        }
        .also_verifying(key)
    }

    /// For a preview by someone who may not read the key: it takes every mark at its word.
    pub fn credulous() -> Self {
        Self {
            is_credulous: true,
            ..Self::default()
        }
    }

    pub fn stored_in(self, secret: &Metadata) -> Self {
        let stored_at = secret.created().unwrap_or(0) as u32;
        Self {
            stored_at,
            epoch: Digest::of(&secret.uid),
            earlier_epoch: secret
                .annotations
                .get(FOLLOWS_ANNOTATION)
                .and_then(|it| it.clone().try_into().ok()),
            ..self
        }
    }

    pub fn is_stored_in(&self, secret: &Metadata) -> bool {
        self.epoch == Digest::of(&secret.uid)
    }

    pub fn epoch(&self) -> Digest {
        self.epoch
    }

    /// For a process that has worked with `earlier` until now, and so knows that its cluster is the same.
    pub fn following(self, earlier: Option<&Self>) -> Self {
        Self {
            earlier_epoch: earlier
                .map(Self::epoch)
                .filter(|it| *it != self.epoch)
                .or(self.earlier_epoch),
            ..self
        }
    }

    /// Whether what was stored in that epoch came from a backup, so that its UIDs are void.
    pub fn is_restored(&self, epoch: Digest) -> bool {
        epoch != self.epoch && Some(epoch) != self.earlier_epoch
    }

    pub(crate) fn stored_at(&self) -> u32 {
        self.stored_at
    }

    /// With a key of another installation, or of this one before a restore.
    pub fn also_verifying(mut self, key: &[u8]) -> Self {
        if !self.has(key) {
            self.keys.push(hmac_with(key));
        }
        self
    }

    pub fn has(&self, key: &[u8]) -> bool {
        let print = |key: &Hmac<Sha256>| key.clone().finalize();
        self.keys
            .iter()
            .any(|known| print(known) == print(&hmac_with(key)))
    }

    pub fn is_credulous(&self) -> bool {
        self.is_credulous
    }

    /// Begin `bytes` with what they are, so that no signature can stand for another sort of thing.
    pub fn sign(&self, bytes: &[u8]) -> String {
        let signature = self
            .keys
            .first()
            .map(|key| mac(key, MacUse::Signature, bytes).finalize().into_bytes());
        signature.map_or_else(
            || "unsigned".into(),
            |signature| URL_SAFE_NO_PAD.encode(&signature[..SIGNATURE_BYTES]),
        )
    }

    pub fn verify(&self, bytes: &[u8], signature: &str) -> bool {
        let signature = URL_SAFE_NO_PAD.decode(signature).unwrap_or_default();
        let verifies = |key| {
            mac(key, MacUse::Signature, bytes)
                .verify_truncated_left(&signature)
                .is_ok()
        };
        self.is_credulous || (signature.len() == SIGNATURE_BYTES && self.keys.iter().any(verifies))
    }

    /// A digest that confirms no guess at `value`, and so may be stored where others can read it.
    pub fn digest(&self, value: &impl Serialize) -> Digest {
        let bytes = serde_json::to_vec(value).unwrap_or_default();
        match self.keys.first() {
            Some(key) => {
                Digest::from_hash(&mac(key, MacUse::Digest, &bytes).finalize().into_bytes())
            }
            None => Digest::of_bytes(&bytes),
        }
    }

    pub(crate) fn past(&self) -> &Past {
        &self.past
    }

    /// Whether nobody has touched the object since the key was made.
    pub(crate) fn is_younger_than(&self, metadata: &Metadata) -> bool {
        (1..=self.past.resource_version).contains(&metadata.version())
            && metadata
                .created()
                .is_some_and(|time| time <= self.past.unix_seconds)
    }
}

/// Comes first in what is authenticated, so that no digest is the start of a signature.
enum MacUse {
    Signature = 0,
    Digest = 1,
}

fn hmac_with(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

fn mac(key: &Hmac<Sha256>, purpose: MacUse, bytes: &[u8]) -> Hmac<Sha256> {
    key.clone()
        .chain_update([purpose as u8])
        .chain_update(bytes)
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyring").finish_non_exhaustive()
    }
}
