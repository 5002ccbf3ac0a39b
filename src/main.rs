mod changes;
mod cli;
mod commands;
mod connection;
mod expectation;
mod faults;
mod input;
mod installation;
mod output;
mod page;
mod position;
mod progress;
mod test_files;

use std::process::ExitCode;

/// Renders and replies are trees of small values, on which glibc's allocator spends more time and memory.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Freed pages go back to the system after this. By the default of a second, a restart's list pages would all count.
const PURGE_DELAY_MILLISECONDS: std::ffi::c_long = 10;

fn main() -> ExitCode {
    mimalloc::option_set(
        mimalloc::sys::mi_option_purge_delay,
        PURGE_DELAY_MILLISECONDS,
    );
    cli::parse().run().unwrap_or_else(|error| {
        output::error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
