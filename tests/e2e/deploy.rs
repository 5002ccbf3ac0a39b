//! The install with `kubectl apply -k deploy`.

use std::time::Duration;

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{ControlPlane, Operator, Sandbox, consistently, eventually, repository};

use crate::admission::has_policies;
use crate::support::{config, config_map, tenant};

const POD: &str = "nsconfig/nsconfig";

#[test]
fn kustomize_installs_a_guarded_operator_and_uninstalling_loses_nothing() {
    let s = Sandbox::on(ControlPlane::bare());
    if !has_policies(&s) {
        return;
    }
    let folder = repository().join("deploy").display().to_string();
    let install = || s.kubectl(&["apply", "--server-side", "-k", &folder]).ok();
    install();
    let mut operator = Operator::of_deployment(&s, POD).start();
    tenant(&s, "shop", &["main"]);
    let main = config("main").template(&config_map("name: settings", "a: b"));
    main.enforce(&s);
    let settings = s.get(CONFIG_MAP, "$ID-shop/settings");
    let key = s.get(SECRET, "nsconfig/nsconfig-key");

    let author = ["--clusterrole=nsconfig.nsconfig:author", "--user=ann"];
    s.kubectl(&[&["create", "clusterrolebinding", "ann"], &author[..]].concat())
        .ok();
    eventually("the policy to refuse an author", || {
        let create = ["create", "--as=ann", "--dry-run=server", "-f-"];
        let reply = s.kubectl_with_input(&create, &config("other").text());
        reply.stderr.contains("takes the verb escalate")
    });

    let operators_own = "--selector=app.kubernetes.io/name=nsconfig";
    s.kubectl(&["delete", "-k", &folder, operators_own]).ok();
    operator.stop();
    assert!(!s.exists(DEPLOYMENT, POD));
    assert!(!s.exists(CLUSTER_ROLE, "nsconfig.nsconfig:objects"));

    install();
    let _operator = Operator::of_deployment(&s, POD).start();
    tenant(&s, "later", &["main"]);
    s.wait_for(CONFIG_MAP, "$ID-later/settings");
    assert_eq!(s.get(SECRET, "nsconfig/nsconfig-key"), key);
    consistently(Duration::from_secs(1), || {
        s.get(CONFIG_MAP, "$ID-shop/settings") == settings
    });
}
