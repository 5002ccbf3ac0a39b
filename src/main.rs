mod changes;
mod cli;
mod commands;
mod connection;
mod faults;
mod input;
mod installation;
mod output;
mod page;
mod position;
mod progress;

use std::process::ExitCode;

/// Renders and replies are trees of small values, on which glibc's allocator spends more time and memory.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::parse().run().unwrap_or_else(|error| {
        output::error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
