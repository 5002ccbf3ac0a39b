//! Finds the programs that tests run, and installs those that are missing.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

use crate::download::Download;

#[derive(Clone, Copy)]
struct Package {
    name: &'static str,
    version: &'static str,
    programs: &'static [&'static str],
    source: Source,
}

/// Without the source's client on `PATH`, the project's own release is downloaded.
#[derive(Clone, Copy)]
enum Source {
    /// All of these packages, at the pinned version.
    CondaForge(&'static [&'static str]),
    /// The first of these packages that the distribution has, at its version. It is only unpacked,
    /// which needs no root and starts no service.
    Debian(&'static [&'static str]),
}

const PACKAGES: [Package; 7] = [
    Package {
        name: "kubernetes",
        version: "1.34.3",
        programs: &["kube-apiserver", "kube-controller-manager", "kubectl"],
        source: Source::CondaForge(&["kubernetes-server", "kubernetes-client"]),
    },
    Package {
        name: "etcd",
        version: "3.4.16",
        programs: &["etcd"],
        source: Source::CondaForge(&["etcd"]),
    },
    Package {
        name: "helm",
        version: "4.2.0",
        programs: &["helm"],
        source: Source::CondaForge(&["kubernetes-helm"]),
    },
    Package {
        name: "prometheus",
        version: "2.42.0",
        programs: &["promtool"],
        source: Source::Debian(&["promtool", "prometheus"]),
    },
    Package {
        name: "umoci",
        version: "0.4.7",
        programs: &["umoci"],
        source: Source::Debian(&["umoci"]),
    },
    Package {
        name: "syft",
        version: "1.44.0",
        programs: &["syft"],
        source: Source::CondaForge(&["syft"]),
    },
    // The version of the language that Argo CD runs.
    Package {
        name: "lua",
        version: "5.1.5",
        programs: &["lua"],
        source: Source::CondaForge(&["lua"]),
    },
];

#[track_caller]
pub fn program(name: &str) -> PathBuf {
    try_program(name).unwrap_or_else(|error| panic!("{error:#}"))
}

/// Names the version of Kubernetes to test against, such as `1.30`, whatever else is installed.
pub const KUBERNETES_VERSION: &str = "NSCONFIG_TEST_KUBERNETES";

/// Looks in `KUBEBUILDER_ASSETS`, then `PATH`, then the user's cache, where it installs on demand.
pub fn try_program(name: &str) -> Result<PathBuf> {
    static VERSION: LazyLock<Option<String>> = LazyLock::new(|| env::var(KUBERNETES_VERSION).ok());
    let [kubernetes, ..] = PACKAGES;
    if let Some(version) = VERSION.as_deref()
        && kubernetes.programs.contains(&name)
    {
        return Package {
            version,
            ..kubernetes
        }
        .provide(name);
    }
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    // kubectl supports only servers within one minor version, so the server's own comes first.
    let beside_server = match name {
        "kubectl" => try_program("kube-apiserver")?.parent().map(Path::to_owned),
        _ => None,
    };
    if let Some(found) = find(name, assets.into_iter().chain(beside_server).chain(path())) {
        return Ok(found);
    }
    let package = PACKAGES
        .iter()
        .find(|package| package.programs.contains(&name))
        .with_context(|| format!("{name} is not on PATH"))?;
    package.provide(name)
}

fn path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

fn find(name: &str, folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let mut candidates = folders.into_iter().map(|folder| folder.join(name));
    candidates.find(|candidate| candidate.is_file())
}

fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = base.context("no home folder")?.join("nsconfig");
    fs::create_dir_all(&cache)?;
    Ok(cache)
}

/// Safe against other threads and checkouts, and against an earlier attempt that was cut short.
fn install_once(prefix: &Path, install: impl FnOnce() -> Result<()>) -> Result<()> {
    let lock = File::create(prefix.with_added_extension("lock"))?;
    lock.lock()?;
    let finished = prefix.join("installed");
    if !finished.exists() {
        if prefix.exists() {
            fs::remove_dir_all(prefix)?;
        }
        install()?;
        File::create(finished)?;
    }
    Ok(())
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    let problem = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{problem}");
    Ok(())
}

impl Package {
    fn provide(&self, program: &str) -> Result<PathBuf> {
        let prefix = cache()?.join(format!("{}-{}", self.name, self.version));
        install_once(&prefix, || self.install(&prefix))
            .with_context(|| format!("cannot install {program} {}", self.version))?;
        Ok(prefix.join("bin").join(program))
    }

    fn install(&self, prefix: &Path) -> Result<()> {
        eprintln!("Installing {} in {}", self.name, prefix.display());
        let has = |client| find(client, path()).is_some();
        match self.source {
            Source::CondaForge(packages) if has("micromamba") => {
                let pinned = |package| format!("{package}={}", self.version);
                succeed(
                    Command::new("micromamba")
                        .args(["create", "--yes", "--quiet", "--override-channels"])
                        .args(["--channel", "conda-forge", "--prefix"])
                        .arg(prefix)
                        .args(packages.iter().map(pinned)),
                )
            }
            Source::Debian(packages) if has("apt-get") => self.unpack_debian(packages, prefix),
            _ => {
                let downloads = self.official_release()?;
                let mut downloads = downloads.iter();
                downloads.try_for_each(|download| download.install(&prefix.join("bin")))
            }
        }
    }

    fn unpack_debian(&self, packages: &[&str], prefix: &Path) -> Result<()> {
        const SCRIPT: &str = r#"
            mkdir -p lists/partial
            apt() { apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" "$@"; }
            apt update
            for package; do apt download "$package" && break; done
            dpkg-deb --extract ./*.deb .
        "#;
        let scratch = tempfile::tempdir()?;
        let mut shell = Command::new("sh");
        shell.args(["-ec", SCRIPT, "unpack"]).args(packages);
        succeed(shell.current_dir(&scratch))?;
        fs::create_dir_all(prefix.join("bin"))?;
        for program in self.programs {
            let unpacked = scratch.path().join("usr/bin").join(program);
            fs::copy(unpacked, prefix.join("bin").join(program))?;
        }
        Ok(())
    }

    fn official_release(&self) -> Result<Vec<Download>> {
        let Self { name, version, .. } = *self;
        let arch = match (env::consts::OS, env::consts::ARCH) {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            (os, arch) => anyhow::bail!("no {name} release is known for {os} on {arch}"),
        };
        let download = |program: &&'static str| {
            let on_github = |repository: &str, stem: String, sums: &str| {
                let base = format!("https://github.com/{repository}/releases/download/v{version}");
                Download {
                    program,
                    url: format!("{base}/{stem}.tar.gz"),
                    checksum_url: format!("{base}/{sums}"),
                    folder_in_archive: Some(stem),
                }
            };
            let beside = |url: String, extension: &str, folder_in_archive| Download {
                program,
                checksum_url: format!("{url}.{extension}"),
                url,
                folder_in_archive,
            };
            Ok(match name {
                "kubernetes" => beside(
                    format!("https://dl.k8s.io/release/v{version}/bin/linux/{arch}/{program}"),
                    "sha256",
                    None,
                ),
                "helm" => beside(
                    format!("https://get.helm.sh/helm-v{version}-linux-{arch}.tar.gz"),
                    "sha256sum",
                    Some(format!("linux-{arch}")),
                ),
                "etcd" => on_github(
                    "etcd-io/etcd",
                    format!("etcd-v{version}-linux-{arch}"),
                    "SHA256SUMS",
                ),
                "prometheus" => on_github(
                    "prometheus/prometheus",
                    format!("prometheus-{version}.linux-{arch}"),
                    "sha256sums.txt",
                ),
                _ => anyhow::bail!("no download of {name} is known: install it"),
            })
        };
        self.programs.iter().map(download).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn an_install_runs_once_and_a_broken_one_starts_afresh() {
        let cache = tempfile::tempdir().unwrap();
        let prefix = cache.path().join("tool-1.2.3");
        let broken = install_once(&prefix, || {
            fs::create_dir(&prefix)?;
            anyhow::bail!("cut short")
        });
        assert!(broken.is_err());

        let runs = AtomicU32::new(0);
        let install = || {
            runs.fetch_add(1, Ordering::Relaxed);
            Ok(fs::create_dir(&prefix)?)
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| install_once(&prefix, install).unwrap());
            }
        });
        assert_eq!(runs.into_inner(), 1);
    }
}
