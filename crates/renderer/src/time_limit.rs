//! The time that one config may take for one subject.

use std::time::{Duration, Instant};

use crate::{Diagnostic, Template};

const MAX_TIME: Duration = Duration::from_secs(2);
/// No template counts for more, so that a pause of the whole process fails no render.
const MAX_TIME_COUNTED: Duration = Duration::from_millis(200);

/// Keeps hundreds of templates from each using up their own limits.
#[derive(Default)]
pub struct TimeLimit {
    spent: Duration,
}

impl TimeLimit {
    /// Does the `work` of one template, unless those before it have used up the time.
    pub fn run<T>(
        &mut self,
        template: &Template,
        work: impl FnOnce() -> T,
    ) -> Result<T, Diagnostic> {
        if self.spent >= MAX_TIME {
            let message = format!(
                "the templates before this one pass the limit on time ({MAX_TIME:?} for one subject)"
            );
            return Err(Diagnostic::new(template.field(), message));
        }
        let start = Instant::now();
        let result = work();
        self.spent += start.elapsed().min(MAX_TIME_COUNTED);
        Ok(result)
    }
}
