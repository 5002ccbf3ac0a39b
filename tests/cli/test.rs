//! `nsconfig test`.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::support::*;

/// A folder with a config, and a test that has no expectation yet.
struct Repository(TempDir);

impl Repository {
    fn new() -> Self {
        let repository = Self(TempDir::new().unwrap());
        repository.configure("{{ .Labels.team }}");
        let given = [
            namespace("shop", "tenant: 'yes', team: blue"),
            namespace("blog", "tenant: 'yes'"),
            namespace("infra", ""),
        ];
        repository.write("a.given.yaml", given.concat());
        repository
    }

    fn configure(&self, data: &str) {
        self.write(
            "config.yaml",
            config("a", "labelSelector: {matchLabels: {tenant: 'yes'}}", data),
        );
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn test(&self, flags: &[&str]) -> Outcome {
        run(
            nsconfig(&["test", "-f", ".", "."])
                .args(flags)
                .current_dir(&self.0),
            "",
        )
    }

    fn recorded() -> Self {
        let repository = Self::new();
        repository
            .test(&["--update"])
            .assert(0, "1 test, 0 failed, 1 updated");
        repository
    }
}

#[test]
fn the_expectation_holds_the_objects_the_unselected_and_the_failures() {
    let repository = Repository::recorded();
    let wanted = r#"failures:
- config: NamespaceConfig/a
  subject: Namespace blog
  why: "spec.templates[0].objectTemplate: missing key \"team\""
notSelected:
- config: NamespaceConfig/a
  subject: Namespace infra
  why: label tenant is absent, labelSelector wants "yes"
objects:
- apiVersion: v1
  data:
    text: |
      blue
  kind: ConfigMap
  metadata:
    name: a
    namespace: shop
"#;
    assert_eq!(repository.read("a.expected.yaml"), wanted);
    repository.test(&[]).assert(0, "1 test, 0 failed");
}

#[test]
fn a_difference_prints_as_a_diff_and_is_annotated() {
    let repository = Repository::recorded();
    let before = repository.read("a.expected.yaml");
    repository.configure("{{ .Labels.team | upper }}");
    let outcome = repository.test(&["-o", "github"]);
    outcome.assert(1, "1 failed");
    let line = 1 + before
        .lines()
        .position(|line| line.ends_with("blue"))
        .unwrap();
    for said in [
        "\n-      blue\n+      BLUE\n",
        &format!("::error file=a.expected.yaml,line={line}::"),
    ] {
        assert!(outcome.stdout.contains(said), "{outcome:?}");
    }
    assert_eq!(repository.read("a.expected.yaml"), before);
}

#[test]
fn nothing_passes_for_lack_of_a_file() {
    let repository = Repository::new();
    repository
        .test(&[])
        .assert(1, "a.expected.yaml is missing; --update writes it");
    repository.write("a.expected.yaml", "object: []");
    repository.test(&[]).assert(1, "unknown field `object`");
    fs::remove_file(repository.0.path().join("a.given.yaml")).unwrap();
    repository
        .test(&["--update"])
        .assert(1, "cannot read ./a.given.yaml");
    fs::remove_file(repository.0.path().join("a.expected.yaml")).unwrap();
    repository.test(&[]).assert(1, "holds no test");
}

#[test]
fn an_expectation_passes_however_it_was_saved_and_is_then_left_alone() {
    let repository = Repository::recorded();
    let saved = format!(
        "\u{feff}# Reviewed.\n---\n{}---\n",
        repository.read("a.expected.yaml")
    );
    let saved = saved.replace('\n', "\r\n");
    repository.write("a.expected.yaml", &saved);
    repository.test(&[]).assert(0, "0 failed");
    repository.test(&["--update"]).assert(0, "0 failed");
    assert_eq!(repository.read("a.expected.yaml"), saved);
}

#[test]
fn an_existing_object_shows_what_is_merged_into_it_or_a_conflict() {
    let repository = Repository::new();
    let existing = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}, data: {own: kept}}";
    repository.write("a.given.yaml", repository.read("a.given.yaml") + existing);
    repository.test(&["--update"]).assert(0, "");
    assert!(
        repository
            .read("a.expected.yaml")
            .contains("    own: kept\n    text: |\n")
    );

    repository.write(
        "config.yaml",
        repository.read("config.yaml") + "    adoptionPolicy: Refuse\n",
    );
    repository.test(&["--update"]).assert(0, "");
    let expected = repository.read("a.expected.yaml");
    assert!(
        expected.contains("Conflict: ConfigMap shop/a") && expected.ends_with("objects: []\n"),
        "{expected}"
    );
}

#[test]
fn a_misspelt_field_cannot_be_recorded_as_expected() {
    let repository = Repository::new();
    repository.write(
        "config.yaml",
        repository.read("config.yaml").replace("  data:", "  dta:"),
    );
    repository.test(&["--update"]).assert(1, ".dta is no field");
    assert!(!repository.0.path().join("a.expected.yaml").exists());
}

#[test]
fn a_config_that_no_test_exercises_is_pointed_out() {
    let repository = Repository::new();
    repository.write("other.yaml", config("b", "matchRegex: {name: none}", ""));
    let outcome = repository.test(&["--update"]);
    outcome.assert(
        0,
        "NamespaceConfig b (./other.yaml) renders nothing in any test",
    );
    assert_eq!(outcome.stderr.matches("warning").count(), 1);
}

#[test]
fn every_example_passes_its_tests() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let test = |configs: &Path, tests: &Path| {
        let outcome = run(nsconfig(&["test", "-f"]).args([configs, tests]), "");
        assert!(
            outcome.code == Some(0) && !outcome.stderr.contains("warning"),
            "{outcome:?}"
        );
    };
    for folder in [examples.clone(), examples.join("recipes")] {
        for path in folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            if fs::read_to_string(&path).is_ok_and(|text| text.contains("objectTemplate")) {
                test(
                    &path,
                    &examples.join("tests").join(path.file_stem().unwrap()),
                );
            }
        }
    }
    test(
        &examples.join("gitops/configs"),
        &examples.join("gitops/tests"),
    );
}
