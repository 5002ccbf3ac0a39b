//! How an object departs from its schema.

use std::fmt;

use nsconfig_api::Segment;

/// It quotes the schema and the object's keys, and none of its values.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub path: Vec<Segment>,
    /// Follows the path in a sentence.
    pub problem: String,
    /// What may have been meant, for a name that is not known.
    pub suggestion: Option<String>,
    /// A Kubernetes that is newer than our schemas may accept it.
    pub may_be_newer: bool,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for segment in &self.path {
            match segment {
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Key(key) if key.contains(['.', '/', ' ']) => write!(f, "['{key}']")?,
                Segment::Key(key) => write!(f, ".{key}")?,
            }
        }
        write!(f, " {}", self.problem)?;
        match &self.suggestion {
            Some(name) => write!(f, "; did you mean `{name}`?"),
            None => Ok(()),
        }
    }
}

/// The known name that `name` is most likely a slip for.
pub(crate) fn closest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let name = name.to_lowercase();
    let distances = known.map(|other| (strsim::osa_distance(&name, &other.to_lowercase()), other));
    let (distance, other) = distances.min()?;
    (distance <= name.len().div_ceil(3)).then(|| other.to_owned())
}
