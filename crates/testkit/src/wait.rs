//! Waiting for a cluster that converges in its own time.

use std::fmt::Display;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it allows for a very busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// What a probe returns: a `bool`, an `Option`, or a `Result` whose last error is shown on failure.
pub trait Outcome {
    type Value;
    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn into_result(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".to_owned())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".to_owned())
    }
}

impl<T, E: Display> Outcome for Result<T, E> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| error.to_string())
    }
}

/// Polls until `probe` succeeds, and returns its value.
#[track_caller]
pub fn eventually<O: Outcome>(description: &str, probe: impl FnMut() -> O) -> O::Value {
    eventually_within(PATIENCE, description, probe)
}

#[track_caller]
pub fn eventually_within<O: Outcome>(
    limit: Duration,
    description: &str,
    mut probe: impl FnMut() -> O,
) -> O::Value {
    let start = Instant::now();
    loop {
        match probe().into_result() {
            Ok(value) => return value,
            Err(seen) if start.elapsed() > limit => {
                panic!("waited {limit:?} for: {description}\nlast seen: {seen}")
            }
            Err(_) => sleep(pause_after(start.elapsed())),
        }
    }
}

/// Polls for `duration`, and fails as soon as `probe` does.
#[track_caller]
pub fn consistently<O: Outcome>(duration: Duration, mut probe: impl FnMut() -> O) {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        if let Err(seen) = probe().into_result() {
            panic!("stopped holding after {elapsed:?} of {duration:?}: {seen}");
        }
        if elapsed >= duration {
            return;
        }
        sleep(pause_after(elapsed));
    }
}

fn pause_after(elapsed: Duration) -> Duration {
    (elapsed / 3).clamp(Duration::from_millis(25), Duration::from_millis(250))
}
