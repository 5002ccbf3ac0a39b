//! The marks of earlier releases. Each is written again in today's form when its object is next enforced.
//!
//! Release 0.1 did not sign its marks, so a key that was made after it holds a census of them.
//! Release 0.2 named no serial, but the latest second in which the object can have been created.

use std::sync::LazyLock;

use base64::Engine as _;
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use serde_json::Value;
use sha2::Sha256;

use crate::digest::Digest;
use crate::marks::{
    Keyring, Mark, Metadata, Role, Seal, forget_granting_originals, split, well_formed,
};
use crate::names::{ConfigId, Kind, ObjectKey, Pair};
use crate::observed::Observed;
use crate::policy::Serial;

/// In release 0.2, what came back this soon after the key was restored with it.
const LONGEST_RESTORE_SECONDS: u32 = 24 * 3600;

/// An object that went while its marks of release 0.2 would still have fitted a new one.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShortLived {
    uid: Digest,
    created_by: u32,
}

/// The second that release 0.2 named is read as a serial, and a mark of release 0.1 has the last such second.
impl Default for Serial {
    fn default() -> Self {
        Self(u32::MAX.into())
    }
}

impl Serial {
    pub(crate) fn is_unnamed(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_former(self) -> bool {
        self <= Self::default()
    }
}

/// Release 0.1 kept a Project under this kind. It is written as its Namespace now.
pub fn project_kind() -> Kind {
    static KIND: LazyLock<Kind> = LazyLock::new(|| Kind::new("project.openshift.io", "Project"));
    KIND.clone()
}

/// The names under which release 0.1 wrote a Namespace that was rendered as a Project.
pub(crate) fn former_seal(key: &ObjectKey, pair: &Pair) -> Option<Seal> {
    key.kind
        .is_namespace()
        .then(|| Seal::as_kind(&project_kind(), key, pair))
}

/// Whether a former mark was written for an earlier object of the same name.
pub(crate) fn is_on_later_object(
    mark: &Mark,
    observed: &Observed,
    keyring: &Keyring,
    short_lived: Option<ShortLived>,
) -> bool {
    let earlier = short_lived.filter(|it| it.uid != observed.uid);
    let birth = observed
        .created
        .max(earlier.map_or(1, |it| it.created_by.saturating_add(1)));
    let key_stored = keyring.stored_at();
    u32::try_from(mark.serial.0).is_ok_and(|latest| {
        let was_restored = (1..key_stored).contains(&latest)
            && observed.created < key_stored + LONGEST_RESTORE_SECONDS;
        latest < birth && !was_restored
    })
}

/// An unsigned mark, where the census found it on this very object.
pub(crate) fn believe_unsigned(
    keyring: &Keyring,
    key: &ObjectKey,
    metadata: &Metadata,
    text: &str,
    mut mark: Mark,
) -> Option<Mark> {
    let past = keyring.past();
    let was_found = |has_originals| {
        keyring.is_credulous()
            || past
                .unsigned_marks
                .contains(&census_entry(keyring, metadata, text, has_originals))
    };
    if !was_found(true) {
        let is_unlisted =
            past.unlisted_kinds.contains(&key.kind) && keyring.is_younger_than(metadata);
        (was_found(false) || is_unlisted).then(|| forget_granting_originals(key, &mut mark))?;
    }
    Some(mark)
}

/// Release 0.1 selected the namespace `openshift`, and an upgrade must delete nothing.
pub fn is_left_by_upgrade(observed: &Observed, pair: &Pair) -> bool {
    pair.subject == "openshift"
        && observed
            .holding(pair)
            .is_some_and(|holding| !holding.intact)
}

fn census_entry(keyring: &Keyring, metadata: &Metadata, text: &str, has_originals: bool) -> Digest {
    keyring.digest(&("unsigned mark", &metadata.uid, text, has_originals))
}

/// What a new key must remember of this object, for its marks of format 1 to be believed there and nowhere else.
/// `record_key` gives the key in a config's record of format 1, and none for a config that has no such record.
pub fn unsigned_marks<'a>(
    keyring: &Keyring,
    key: &ObjectKey,
    metadata: &Metadata,
    record_key: impl Fn(&ConfigId) -> Option<&'a str>,
) -> Vec<Digest> {
    let unsigned = well_formed(key, metadata).filter(|(text, _)| split(text).is_none());
    let entries = unsigned.filter_map(|(text, mark)| {
        // A retained object outlives its config's record, and its mark can lead to no deletion by itself.
        let record_key =
            record_key(&mark.pair.config).or((mark.role == Role::Retained).then_some(""))?;
        let has_originals =
            !key.kind.is_rbac() || has_signed_originals(key, &mark, text, record_key);
        Some(census_entry(keyring, metadata, text, has_originals))
    });
    entries.collect()
}

/// Release 0.1 signed only these, and only on RBAC objects.
fn has_signed_originals(key: &ObjectKey, mark: &Mark, text: &str, record_key: &str) -> bool {
    let verify = || {
        let stored: Value = serde_json::from_str(text).ok()?;
        let signature = stored["details"]["signature"].as_str()?;
        let signature = base64::engine::general_purpose::STANDARD_NO_PAD
            .decode(signature)
            .ok()?;
        let signed = (
            Seal::new(key, &mark.pair).annotation,
            &mark.details().originals,
        );
        let mac = Hmac::<Sha256>::new_from_slice(record_key.as_bytes()).ok()?;
        mac.chain_update(serde_json::to_vec(&signed).ok()?)
            .verify_slice(&signature)
            .ok()
    };
    verify().is_some()
}
