//! How a mark is bound to its object and to the installation.
//!
//! A pair's annotation and field manager are named after a digest of the pair and the object's kind,
//! namespace and name. The annotation's text ends in a signature of the rest, and of that object. So
//! a copy under another name is not marked, and a restored object is. Anyone can write under these
//! names: only what takes the key proves anything.

use nsconfig_api::DeletionPolicy;
use serde_json::Value;

use super::keyring::Keyring;
use super::mark::{Before, MARK_PREFIX, Mark, Role};
use super::metadata::{ManagedFields, Metadata};
use crate::digest::Digest;
use crate::migrate::{believe_unsigned, former_seal, project_kind};
use crate::names::{Kind, ObjectKey, Pair};

const SIGNATURE_FIELD: &str = r#","mac":""#;

/// The names under which one pair writes on one object.
pub struct Seal {
    pub annotation: String,
    prefix: String,
    identity: (ObjectKey, Pair),
}

impl Seal {
    pub fn new(key: &ObjectKey, pair: &Pair) -> Self {
        Self::as_kind(&key.kind, key, pair)
    }

    pub(crate) fn as_kind(kind: &Kind, key: &ObjectKey, pair: &Pair) -> Self {
        let id = Digest::of(&(&pair.config, &pair.subject, kind, &key.namespace, &key.name));
        let id = id.to_string();
        // Managers' names end at 128 bytes, and configs' names at 253.
        let config = pair.config.name();
        let config = &config[..config.floor_char_boundary(80)];
        Self {
            annotation: [MARK_PREFIX, &id].concat(),
            identity: (key.clone(), pair.clone()),
            prefix: ["nsconfig/", config, "/", &id].concat(),
        }
    }

    pub fn all(key: &ObjectKey, pair: &Pair) -> Vec<Self> {
        [Self::new(key, pair)]
            .into_iter()
            .chain(former_seal(key, pair))
            .collect()
    }

    /// An owner's name ends in a keyed digest, so that installations with different keys hold their fields apart.
    pub fn manager(&self, keyring: &Keyring, role: Role) -> String {
        match role {
            Role::Merged => format!("{}/merged", self.prefix),
            _ => format!("{}/{}", self.prefix, self.proof(keyring)),
        }
    }

    fn proof(&self, keyring: &Keyring) -> Digest {
        let (key, pair) = &self.identity;
        keyring.digest(&("owner", &key.kind, &key.namespace, &key.name, pair))
    }

    /// Whether the entry has a name of the pair's manager, in any role and under any key.
    pub fn names(&self, entry: &ManagedFields) -> bool {
        let suffix = entry.manager.strip_prefix(&self.prefix);
        suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('/'))
    }
}

/// The annotation's text.
pub fn sign(keyring: &Keyring, key: &ObjectKey, mark: &Mark) -> String {
    let json = serde_json::to_string(mark).unwrap_or_default();
    let open = json.strip_suffix('}').unwrap_or(&json);
    format!(
        "{open}{SIGNATURE_FIELD}{}\"}}",
        keyring.sign(&signed_bytes(key, open))
    )
}

fn signed_bytes(key: &ObjectKey, text: &str) -> Vec<u8> {
    serde_json::to_vec(&("mark", &key.kind, &key.namespace, &key.name, text)).unwrap_or_default()
}

/// The text that is signed, and the signature.
pub(crate) fn split(text: &str) -> Option<(&str, &str)> {
    let (open, signature) = text.strip_suffix("\"}")?.rsplit_once(SIGNATURE_FIELD)?;
    (!signature.contains('"')).then_some((open, signature))
}

fn verifies(keyring: &Keyring, key: &ObjectKey, text: &str) -> bool {
    split(text).is_some_and(|(open, signature)| keyring.verify(&signed_bytes(key, open), signature))
}

/// What stands in the place of the pair's mark, where another key may have signed it.
pub fn unverified_mark(
    keyring: &Keyring,
    key: &ObjectKey,
    pair: &Pair,
    object: &Value,
) -> Option<String> {
    /// Anyone can write one, and an object's annotations hold 256 KiB.
    const LONGEST: usize = 8 << 10;
    let text = object["metadata"]["annotations"][Seal::new(key, pair).annotation].as_str()?;
    (text.len() <= LONGEST && split(text).is_some() && !verifies(keyring, key, text))
        .then(|| text.to_owned())
}

/// A mark that is believed.
pub struct Believed {
    pub mark: Mark,
    /// False for one that is older than the key, and is to be written again.
    pub is_signed: bool,
}

/// The marks on an object. Any other annotation causes nothing and prevents nothing.
pub fn believed_marks(keyring: &Keyring, key: &ObjectKey, metadata: &Metadata) -> Vec<Believed> {
    let mut marks: Vec<Believed> = Vec::new();
    for (text, mark) in well_formed(key, metadata) {
        marks.extend(believe(keyring, key, metadata, text, mark));
    }
    marks.sort_by(|a, b| (&a.mark.pair, !a.is_signed).cmp(&(&b.mark.pair, !b.is_signed)));
    marks.dedup_by(|a, b| a.mark.pair == b.mark.pair);
    marks
}

fn believe(
    keyring: &Keyring,
    key: &ObjectKey,
    metadata: &Metadata,
    text: &str,
    mut mark: Mark,
) -> Option<Believed> {
    match split(text) {
        Some(_) if verifies(keyring, key, text) => {
            let restored = mark.details().unverified.as_ref().and_then(|text| {
                let earlier: Mark = serde_json::from_str(text).ok()?;
                let is_its_own = earlier.pair == mark.pair && verifies(keyring, key, text);
                (is_its_own && !keyring.is_credulous()).then_some(earlier)
            });
            let is_signed = restored.is_none();
            if let Some(earlier) = restored {
                let serial = std::mem::replace(&mut mark, earlier).serial;
                mark.serial = serial;
            }
            return Some(Believed { mark, is_signed });
        }
        // A lost key may have signed it. That is enough to go on enforcing it, but not to delete or to grant.
        Some(_) if keyring.past().key_was_lost && keyring.is_younger_than(metadata) => {
            mark.deletion_policy = Some(DeletionPolicy::Retain);
            mark.edit_details(|details| details.is_doubted = true);
            // A lineage exempts. Only the mark's own config can confirm it, or else take it away.
            let own = Some(mark.pair.config.clone()).filter(|_| mark.role == Role::Owner);
            mark.edit_details(|details| details.lineage.retain(|id| Some(id) == own.as_ref()));
            forget_granting_originals(key, &mut mark);
        }
        Some(_) => return None,
        None => mark = believe_unsigned(keyring, key, metadata, text, mark)?,
    }
    mark.secret = true;
    Some(Believed {
        mark,
        is_signed: false,
    })
}

/// Whoever may edit a Role may edit its annotations, but may not give it any rules they like. We could.
pub(crate) fn forget_granting_originals(key: &ObjectKey, mark: &mut Mark) {
    if key.kind.is_rbac() {
        mark.edit_details(|details| {
            details.stored_originals = None;
            for original in &mut details.originals {
                original.was = Before::Absent;
            }
        });
    }
}

pub(crate) fn well_formed<'a>(
    key: &'a ObjectKey,
    metadata: &'a Metadata,
) -> impl Iterator<Item = (&'a str, Mark)> {
    let annotations = metadata.annotations.iter();
    let annotations =
        annotations.filter(|(name, _)| name.starts_with(MARK_PREFIX) && key.kind != project_kind());
    annotations.filter_map(|(name, text)| {
        let mark: Mark = serde_json::from_str(text).ok()?;
        let is_for_this = Seal::new(key, &mark.pair).annotation == *name
            || former_seal(key, &mark.pair).is_some_and(|seal| seal.annotation == *name);
        is_for_this.then_some((text.as_str(), mark))
    })
}

#[cfg(test)]
mod tests {
    use nsconfig_api::ConfigKind;

    use super::*;
    use crate::marks::keyring::Past;
    use crate::migrate::unsigned_marks;
    use crate::names::ConfigId;
    use crate::policy::Serial;

    const ANNOTATION: &str = "nsconfig.io/claim-9a0de87ffc8b3c4e";
    const FORMAT_1: &str = r#"{"config":"NamespaceConfig/gitops","subject":"shop","role":"Owner","deletionPolicy":"Delete","digest":"00000000000000ff","shared":true,"details":{"configUid":"c","tenancy":{"companion":true,"subjectUid":"s","uid":"0000000000000001"},"lineage":["GroupConfig/teams"],"originals":[{"path":["f:a"],"was":"Secret"},{"path":["f:b"],"was":{"Value":1}}],"added":{"secrets":["pull"]}}}"#;
    const FORMAT_2: &str = r#"{"config":"NamespaceConfig/gitops","subject":"shop","role":"Owner","digest":"00000000000000ff","createdBy":1790000029,"exact":true,"secret":true,"details":{"tenancy":{"companion":true,"subjectUid":"s","createdBy":1790000000},"storedOriginals":"0000000000000002","required":{"data":["pin"]},"excluded":[["rules",0,"a.b"]]},"mac":"CjzjcAQm15Ai5pt0wVL9QA"}"#;

    fn companion(name: &str) -> ObjectKey {
        ObjectKey::new(Kind::namespace(), "", name)
    }

    fn carrying(annotation: &str, text: &str) -> Metadata {
        Metadata {
            uid: "u".into(),
            resource_version: "7".into(),
            creation_timestamp: Some("1970-01-01T00:01:00Z".into()),
            annotations: [(annotation.to_owned(), text.to_owned())].into(),
            ..Metadata::default()
        }
    }

    fn keyring(past: Past) -> Keyring {
        Keyring::new(b"key", past)
    }

    fn read(keyring: &Keyring, metadata: &Metadata) -> Option<Mark> {
        let mut marks = believed_marks(keyring, &companion("shop-argo"), metadata);
        marks.pop().map(|believed| believed.mark)
    }

    fn after_census(metadata: &Metadata, record_key: Option<&str>) -> Keyring {
        let found = unsigned_marks(
            &keyring(Past::default()),
            &companion("shop-argo"),
            metadata,
            |_| record_key,
        );
        keyring(Past {
            unsigned_marks: found.into_iter().collect(),
            ..Past::default()
        })
    }

    #[test]
    fn format_2_opens_whole() {
        let (keyring, key) = (keyring(Past::default()), companion("shop-argo"));
        let unverified: Mark = serde_json::from_str(FORMAT_2).unwrap();
        assert_eq!(unverified.serial, Serial(1_790_000_029));
        let signed_anew = sign(&keyring, &key, &unverified);
        assert_eq!(
            read(&keyring, &carrying(ANNOTATION, &signed_anew)).as_ref(),
            Some(&unverified)
        );
        assert_eq!(
            read(&keyring, &carrying(ANNOTATION, FORMAT_2)).as_ref(),
            Some(&unverified)
        );
        let manager = Seal::new(&key, &unverified.pair).manager(&keyring, Role::Merged);
        assert_eq!(manager, "nsconfig/gitops/9a0de87ffc8b3c4e/merged");
    }

    #[test]
    fn no_edit_of_a_mark_verifies_and_no_other_key_or_object_takes_it() {
        let ours = keyring(Past::default());
        for index in 0..FORMAT_2.len() {
            let mut edited = FORMAT_2.as_bytes().to_vec();
            edited[index] ^= 1;
            let edited = String::from_utf8(edited).unwrap();
            assert_eq!(
                read(&ours, &carrying(ANNOTATION, &edited)),
                None,
                "{edited}"
            );
        }
        let signed = carrying(ANNOTATION, FORMAT_2);
        assert_eq!(
            read(&Keyring::new(b"other", Past::default()), &signed),
            None
        );
        let (copy, pair) = (companion("shop-copy"), read(&ours, &signed).unwrap().pair);
        let copied = carrying(&Seal::new(&copy, &pair).annotation, FORMAT_2);
        assert!(believed_marks(&ours, &copy, &copied).is_empty());
    }

    #[test]
    fn format_1_opens_whole_but_only_as_the_census_found_it() {
        let found = carrying(ANNOTATION, FORMAT_1);
        let keyring = after_census(&found, Some("k"));
        let mut mark = read(&keyring, &found).unwrap();
        assert!(std::mem::take(&mut mark.secret), "its secrecy is unknown");
        assert_eq!(serde_json::to_string(&mark).unwrap(), FORMAT_1);

        assert_eq!(read(&after_census(&found, None), &found), None);
        assert_eq!(
            read(
                &keyring,
                &carrying(ANNOTATION, &FORMAT_1.replace("ff", "fe"))
            ),
            None
        );
        assert_eq!(
            read(
                &keyring,
                &Metadata {
                    uid: "later".into(),
                    ..found
                }
            ),
            None
        );
    }

    #[test]
    fn a_namespace_that_was_marked_as_a_project_is_still_marked() {
        let pair = Pair::new(
            ConfigId::new(ConfigKind::Namespace, "gitops"),
            "shop".into(),
        );
        let project = ObjectKey::new(project_kind(), "", "shop-argo");
        let found = carrying(&Seal::new(&project, &pair).annotation, FORMAT_1);
        assert_eq!(
            read(&after_census(&found, Some("k")), &found).unwrap().pair,
            pair
        );
    }

    #[test]
    fn a_lost_keys_mark_deletes_nothing_and_counts_only_on_an_untouched_object() {
        let after_loss = |resource_version, unix_seconds| {
            let past = Past {
                resource_version,
                unix_seconds,
                key_was_lost: true,
                ..Past::default()
            };
            let keyring = Keyring::new(b"new", past);
            read(&keyring, &carrying(ANNOTATION, FORMAT_2))
        };
        assert_eq!(
            after_loss(7, 60).unwrap().deletion_policy,
            Some(DeletionPolicy::Retain)
        );
        assert_eq!((after_loss(6, 60), after_loss(7, 59)), (None, None));
    }

    #[test]
    fn the_longest_config_name_fits_a_field_manager() {
        let pair = Pair::new(
            ConfigId::new(ConfigKind::Namespace, &"x".repeat(253)),
            "a".into(),
        );
        assert!(
            Seal::new(&companion("a"), &pair)
                .manager(&Keyring::default(), Role::Owner)
                .len()
                <= 128
        );
    }
}
