//! What rendering some files brings to light.

use std::fmt;

use nsconfig_object::{ConfigId, Name, ObjectKey};
use nsconfig_renderer::Diagnostic;
use nsconfig_schema::Violation;

pub enum Finding {
    /// As JSON text, which is a tenth of the size.
    Object(String),
    /// A subject's match or render fails, or one of its objects would not be written.
    Fault(Fault),
    /// A rendered object breaks its schema.
    Invalid {
        fault: Fault,
        may_be_newer: bool,
    },
    /// A subject in the files breaks its schema.
    InvalidSubject(ObjectKey, Violation),
    /// Only for a test, or where one subject is looked at.
    NotSelected {
        config: ConfigId,
        /// As `Namespace shop`.
        subject: String,
        why: String,
    },
    /// A config gives no object and no fault.
    Idle(ConfigId, Idleness),
    Warning(String),
}

pub struct Fault {
    pub config: ConfigId,
    /// As `Namespace shop`. None for a template with `scope: Config`.
    pub subject: Option<String>,
    pub diagnostic: Diagnostic,
}

pub enum Idleness {
    /// There is no object of this kind to select from.
    NoSubjects(Name),
    /// With the first subject, and why it is not selected.
    NoneSelected(Name, String),
    /// Its templates give nothing for the subjects that it selects.
    NothingRendered,
}

impl fmt::Display for Idleness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSubjects(kind) => write!(f, "there is no {kind} to render for"),
            Self::NoneSelected(name, why) => {
                write!(f, "it selects nothing; for {:?}, {why}", name.as_str())
            }
            Self::NothingRendered => {
                f.write_str("its templates give no object for any subject that it selects")
            }
        }
    }
}
