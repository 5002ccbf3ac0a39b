use std::ffi::OsStr;
use std::fs;
use std::process::Command;

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{
    ControlPlane, ProcessGroup, eventually, example, nsconfig_binary, program, run, skip,
    try_program,
};
use serde_json::Value;

fn run_in(pod: &ProcessGroup, program: impl AsRef<OsStr>, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    command.env("SYFT_CHECK_FOR_APP_UPDATE", "false");
    run(command.args(arguments).current_dir(pod.folder()), "").ok()
}

/// One test, so that the image is built once.
#[test]
fn the_image_can_be_scanned_and_run() {
    let pod = ProcessGroup::default();
    let binary = format!("--binary={}", nsconfig_binary().display());
    let build = [
        "image",
        &binary,
        "--name=example.com/nsconfig:1",
        "--output=image.tar",
    ];
    run_in(&pod, env!("CARGO_BIN_EXE_xtask"), &build);
    a_scanner_lists_the_crates_and_c_libraries(&pod);
    the_operator_runs_inside_the_unpacked_image(&pod);
}

fn a_scanner_lists_the_crates_and_c_libraries(pod: &ProcessGroup) {
    let scan = ["scan", "oci-archive:image.tar", "--output=purls"];
    let found = run_in(pod, program("syft"), &scan);
    let lists = |prefix: &str| found.lines().any(|line| line.starts_with(prefix));
    for name in ["rustls", "ring", "hyper", "libmimalloc-sys"] {
        assert!(lists(&format!("pkg:cargo/{name}@")), "{name} in {found}");
    }
    assert!(lists(concat!(
        "pkg:cargo/nsconfig@",
        env!("CARGO_PKG_VERSION")
    )));
    // A scanner would report advisories for what only tests and builds use.
    for name in ["ureq", "serde_derive", "cc"] {
        assert!(!lists(&format!("pkg:cargo/{name}@")), "{name} in {found}");
    }
    if try_program("dpkg-query").is_err() {
        return skip("listing the C libraries takes dpkg");
    }
    for name in ["/libc6@", "/libgcc-s1@"] {
        let is_it = |line: &str| line.starts_with("pkg:deb/") && line.contains(name);
        let package = found.lines().find(|line| is_it(line));
        assert!(package.expect(name).contains("distro="), "{found}");
    }
}

/// As a pod: in the image's root, as its user, with only what the kubelet provides.
fn the_operator_runs_inside_the_unpacked_image(pod: &ProcessGroup) {
    if run(Command::new("id").arg("-u"), "").ok().trim() != "0" {
        return skip("entering the image's root takes root");
    }
    run_in(pod, "tar", &["-xf", "image.tar", "--one-top-level"]);
    let unpack = ["unpack", "--image=image:example.com/nsconfig:1", "bundle"];
    run_in(pod, program("umoci"), &unpack);
    let runtime = fs::read_to_string(pod.folder().join("bundle/config.json")).unwrap();
    let process = &runtime.parse::<Value>().unwrap()["process"];
    assert_eq!(process["user"]["uid"], 65532);

    let cluster = ControlPlane::start();
    let root = pod.folder().join("bundle/rootfs");
    let mounted = root.join("var/run/secrets/kubernetes.io/serviceaccount");
    let (token, certificate) = cluster.credentials();
    fs::create_dir_all(&mounted).unwrap();
    fs::write(mounted.join("token"), token).unwrap();
    fs::write(mounted.join("namespace"), "default").unwrap();
    fs::copy(certificate, mounted.join("ca.crt")).unwrap();
    let (_, port) = cluster.server().rsplit_once(':').unwrap();
    let arguments = process["args"].as_array().unwrap().iter();
    let mut container = Command::new(program("chroot"));
    container
        .arg(format!(
            "--userspec={}:{}",
            process["user"]["uid"], process["user"]["gid"]
        ))
        .arg(root)
        .args(arguments.filter_map(Value::as_str))
        .arg("--leader-elect")
        .env_clear()
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", port);
    let log = pod.folder().join("log");
    let mut operator = pod.spawn(&mut container, &log);

    cluster.apply(&example("namespaces.yaml"));
    cluster.apply(&example("quota-jinja.yaml"));
    eventually("the quota", || {
        let quota = cluster.try_get(RESOURCE_QUOTA, "shop/compute");
        quota.ok_or_else(|| fs::read_to_string(&log).unwrap())
    });
    operator.kill().unwrap();
    operator.wait().unwrap();
}
