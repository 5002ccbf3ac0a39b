//! What nsconfig writes on an object to know it again, and the key that signs it.

mod keyring;
mod mark;
mod metadata;
mod seal;

pub use keyring::{FOLLOWS_ANNOTATION, KEY_SECRET, Keyring, Past};
pub use mark::{
    Before, MANAGED_LABEL, Mark, NamesByList, Original, RETAINED_LABEL, Role, Tenancy, hide_marks,
    mark_annotations, remove_marks,
};
pub use metadata::{ManagedFields, Metadata, RELEASED_MANAGER, RESET_MANAGER};
pub use seal::{Believed, Seal, believed_marks, sign, unverified_mark};
pub(crate) use seal::{forget_granting_originals, split, well_formed};
