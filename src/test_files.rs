//! Finds tests: pairs of `NAME.given.yaml` and `NAME.expected.yaml`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::input::files_in;

const GIVEN: &str = "given";
const EXPECTED: &str = "expected";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct TestFiles {
    pub given: PathBuf,
    pub expected: PathBuf,
}

impl TestFiles {
    /// The test that this file is one half of.
    pub fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?;
        let name = Path::new(path.file_stem()?);
        let is_half = [GIVEN, EXPECTED].contains(&name.extension()?.to_str()?);
        let half =
            |half: &str| path.with_file_name(name.with_extension(format!("{half}.{extension}")));
        (is_half && ["yaml", "yml"].contains(&extension)).then(|| Self {
            given: half(GIVEN),
            expected: half(EXPECTED),
        })
    }

    /// In these files and folders, in order of path.
    pub fn find(paths: &[PathBuf]) -> Result<BTreeSet<Self>> {
        let mut tests = BTreeSet::new();
        for path in paths {
            ensure!(
                path.exists(),
                "there is no file or folder {}",
                path.display()
            );
            let files = match path.is_dir() {
                true => files_in(path)?,
                false => vec![path.clone()],
            };
            let found = Vec::from_iter(files.iter().filter_map(|file| Self::of(file)));
            if found.is_empty() {
                bail!(
                    "{} holds no test: a test is a file NAME.given.yaml. Give each path of configs its own -f",
                    path.display()
                );
            }
            tests.extend(found);
        }
        Ok(tests)
    }
}
