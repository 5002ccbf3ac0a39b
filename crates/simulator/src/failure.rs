//! A guarantee that did not hold.

#[derive(Debug)]
pub struct Failure {
    /// A shorter history counts as the same failure where this is the same.
    pub guarantee: &'static str,
    pub detail: String,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self {
            guarantee: "the history can be played",
            detail: format!("{error:#}"),
        }
    }
}

macro_rules! ensure {
    ($holds:expr, $guarantee:expr, $($detail:tt)+) => {
        if !$holds {
            return Err($crate::failure::Failure { guarantee: $guarantee, detail: format!($($detail)+) });
        }
    };
}
pub(crate) use ensure;
