//! Proves that nsconfig installs and runs without the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use nsconfig_testkit::{example, repository};

use crate::shell;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const UNPUBLISHED: [&str; 4] = [
    "xtask",
    "nsconfig-testkit",
    "nsconfig-histories",
    "nsconfig-simulator",
];

pub fn run() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let url = format!("file://{}", repository().display());
    install_and_run(
        scratch.path(),
        "from-git",
        &["--locked", "--git", &url, "nsconfig"],
    )?;

    let mut package = shell::cargo(&["package", "--workspace", "--no-verify", "--allow-dirty"]);
    package.args(UNPUBLISHED.map(|name| format!("--exclude={name}")));
    package.args(["--quiet", "--target-dir"]);
    shell::run(package.arg(scratch.path()))?;
    // The packages ask a registry for one another, so point Cargo at the unpacked ones.
    let mut patches = String::from("[patch.crates-io]\n");
    for entry in fs::read_dir(scratch.path().join("package"))? {
        let entry = entry?;
        let file = entry.file_name().to_string_lossy().into_owned();
        if let Some(name) = file.strip_suffix(&format!("-{VERSION}.crate")) {
            let mut tar = Command::new("tar");
            shell::run(tar.arg("-xzf").arg(entry.path()).current_dir(&scratch))?;
            if name != "nsconfig" {
                let path = scratch.path().join(format!("{name}-{VERSION}"));
                patches += &format!("{name}.path = {path:?}\n");
            }
        }
    }
    fs::write(scratch.path().join("patches.toml"), patches)?;
    let path = format!("--path=nsconfig-{VERSION}");
    install_and_run(
        scratch.path(),
        "from-packages",
        &["--config=patches.toml", &path],
    )
}

fn install_and_run(scratch: &Path, root: &str, source: &[&str]) -> Result<()> {
    // A debug build proves the same, in a fraction of the time.
    let mut install = shell::cargo(&["install", "--debug", "--root", root, "--target-dir"]);
    install.arg(shell::target_folder()?.join("install"));
    shell::run(install.args(source).current_dir(scratch))?;

    let input = [example("companion-argocd.yaml"), example("namespaces.yaml")];
    fs::write(scratch.join("input.yaml"), input.join("---\n"))?;
    let cases: [(&[&str], _); 2] = [
        (&["render", "-f", "input.yaml"], "name: shop-argo"),
        (&["crds"], "name: namespaceconfigs.redhatcop.redhat.io"),
    ];
    for (arguments, wanted) in cases {
        let mut nsconfig = Command::new(scratch.join(root).join("bin/nsconfig"));
        let printed = shell::output(nsconfig.args(arguments).current_dir(scratch))?;
        ensure!(
            printed.contains(wanted),
            "{arguments:?} printed:\n{printed}"
        );
    }
    println!("{root}: installed, and works");
    Ok(())
}
