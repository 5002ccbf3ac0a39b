//! The demo, and the tutorial on the cluster that it keeps.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nsconfig_testkit::{Output, eventually, interruptible, nsconfig_binary, repository, run};

/// Each `sh` block of the tutorial, with the `text` block after it, if any, that shows its output.
fn tutorial() -> Vec<(String, String)> {
    let page = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let mut steps: Vec<(String, String)> = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block
            .split_once('\n')
            .map(|(language, text)| (language.trim(), text))
        {
            Some(("sh", commands)) => steps.push((commands.replace('\r', ""), String::new())),
            Some(("text", output)) => steps.last_mut().unwrap().1 = output.into(),
            _ => {}
        }
    }
    steps
}

/// Spacing does not count, and `...` stands for any text.
fn assert_shows(printed: &str, expected: &str) {
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let printed_words = words(printed);
    let mut rest = printed_words.as_str();
    for part in expected
        .lines()
        .flat_map(|line| line.split("..."))
        .map(words)
    {
        let found = rest.split_once(&part);
        rest = found
            .unwrap_or_else(|| panic!("no {part:?} in its place in:\n{printed}"))
            .1;
    }
}

#[test]
fn the_demo_tells_its_story_the_tutorial_works_and_ctrl_c_removes_the_cluster() {
    let mut demo = interruptible(env!("CARGO_BIN_EXE_xtask"))
        .args(["demo", "--keep"])
        .env("NSCONFIG_BIN", nsconfig_binary())
        .process_group(0)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    let story = Vec::from_iter(
        lines
            .map(Result::unwrap)
            .take_while(|line| !line.starts_with("docs/tutorial.md")),
    );
    let kubeconfig = story
        .iter()
        .find_map(|line| line.strip_prefix("export KUBECONFIG="));
    let kubeconfig = kubeconfig
        .unwrap_or_else(|| panic!("{story:#?}"))
        .trim_matches('\'');
    let exports = Vec::from_iter(
        story
            .iter()
            .filter(|line| line.starts_with("export "))
            .cloned(),
    )
    .join("\n");

    let home = tempfile::tempdir().unwrap();
    let play = |commands: &str| {
        let mut shell = Command::new("sh");
        shell
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", home.path());
        run(
            shell
                .current_dir(&home)
                .args(["-ec", &format!("exec 2>&1\n{exports}\n{commands}")]),
            "",
        )
    };
    // The first step starts the demo.
    let steps = tutorial().split_off(1);
    let outputs: Vec<Output> = steps.iter().map(|(commands, _)| play(commands)).collect();

    let interrupt = format!("kill -s INT -- -{}", demo.id());
    run(Command::new("sh").args(["-c", &interrupt]), "").ok();
    eventually("the demo to end", || demo.try_wait().unwrap());
    demo.wait().unwrap();
    eventually("the folder to go", || {
        !Path::new(kubeconfig).parent().unwrap().exists()
    });

    let highlights = r#"shop-argo ... {"pods":"500"} ... {"pods":"10"} ... DriftRepaired ... shop 8Gi
        RolloutHalted ... shop 8Gi ... shop 16Gi ... revision 3: superseded ... halted at wave 1 ... gitops-config True"#;
    assert_shows(&story.join("\n"), highlights);
    assert!(steps.len() > 5);
    for ((commands, expected), output) in steps.iter().zip(outputs) {
        // `diff` exits with 1 where it has something to show.
        let last = commands.lines().last().unwrap_or_default();
        assert_eq!(
            output.code,
            Some(last.starts_with("nsconfig diff").into()),
            "{output:#?}"
        );
        assert_shows(&output.stdout, expected);
    }
}
