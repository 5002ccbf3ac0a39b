//! The checkout's own files.

use std::env;
use std::path::{Path, PathBuf};

pub fn repository() -> &'static Path {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    folders.nth(2).expect("this crate is in crates/")
}

/// The text of a file under examples/.
#[track_caller]
pub fn example(name: &str) -> String {
    std::fs::read_to_string(repository().join("examples").join(name)).expect(name)
}

pub fn chart() -> String {
    repository().join("charts/nsconfig").display().to_string()
}

/// `NSCONFIG_BIN`, or else the binary that Cargo built beside the running test or task.
pub fn nsconfig_binary() -> PathBuf {
    env::var_os("NSCONFIG_BIN").map_or_else(
        || {
            let running = env::current_exe().expect("the running program's path");
            let mut folders = running.ancestors().skip(1);
            let folder = folders.find(|folder| !folder.ends_with("deps"));
            folder.expect("a folder").join("nsconfig")
        },
        PathBuf::from,
    )
}
