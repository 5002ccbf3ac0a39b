//! A real control plane on loopback, and what a test needs to drive it.
//!
//! ```ignore
//! let s = Sandbox::new();
//! let _operator = s.operator().start();
//! s.namespace("$ID-shop", &[("team", "a")]);
//! s.apply(CONFIG_YAML); // selects `test: $ID`
//! s.wait_ready(NAMESPACE_CONFIG, "$ID-config");
//! let quota = s.wait_for(RESOURCE_QUOTA, "$ID-shop/quota");
//! ```
//!
//! Whatever goes wrong panics with its cause. Methods named `try_` return the refusal instead.

mod audit;
mod chart;
mod client;
mod command;
mod conditions;
mod control_plane;
mod download;
pub mod kinds;
mod operator;
mod process;
mod programs;
mod relay;
mod repository;
mod sandbox;
mod wait;
mod webhook;

pub use audit::{Audit, AuditEntry};
pub use chart::{render_from_chart, try_render_chart};
pub use client::{ApiError, Client, Propagation, crypto_provider};
pub use command::{Output, run};
pub use conditions::condition;
pub use control_plane::ControlPlane;
pub use operator::{Operator, Signal};
pub use process::{ProcessGroup, free_port, interruptible};
pub use programs::{KUBERNETES_VERSION, program, try_program};
pub use relay::Relay;
pub use repository::{chart, example, nsconfig_binary, repository};
pub use sandbox::Sandbox;
pub use wait::{Outcome, consistently, eventually, eventually_within};

/// Says that a test did not run, past the capture that would hide `eprintln!` from a passing test.
pub fn skip(reason: &str) {
    use std::io::Write;
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    writeln!(std::io::stderr(), "SKIPPED {test}: {reason}").ok();
}
