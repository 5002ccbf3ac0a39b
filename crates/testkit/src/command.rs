//! Runs a program to its end.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::{Client, chart, nsconfig_binary, program};

#[derive(Clone, Debug)]
pub struct Output {
    pub command: String,
    /// None where a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.code == Some(0), "{}", self.describe());
        self.stdout
    }

    /// The standard error of a command that must have failed.
    #[track_caller]
    pub fn err(self) -> String {
        assert!(self.code != Some(0), "{}", self.describe());
        self.stderr
    }

    fn describe(&self) -> String {
        let Self { command, code, .. } = self;
        format!(
            "{command} ended with {code:?}\n{}{}",
            self.stdout, self.stderr
        )
    }
}

#[track_caller]
pub fn run(command: &mut Command, input: &str) -> Output {
    let arguments: Vec<_> = command.get_args().collect();
    let description = format!("{:?} {arguments:?}", command.get_program());
    command.stdin(Stdio::piped());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect(&description);
    let mut stdin = child.stdin.take().expect("piped above");
    let output = std::thread::scope(|scope| {
        // A program may end without reading its input.
        scope.spawn(move || stdin.write_all(input.as_bytes()).ok());
        child.wait_with_output().expect(&description)
    });
    Output {
        command: description,
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

impl Client {
    /// A command that can reach only this cluster: nothing of the user's own set-up is passed on.
    pub fn command(&self, program: &Path, arguments: &[&str]) -> Command {
        let passed_on = ["PATH", "RUST_BACKTRACE", "RUST_LOG"];
        let mut command = Command::new(program);
        command
            .args(arguments.iter().map(|argument| self.expand(argument)))
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| passed_on.iter().any(|kept| name == kept)))
            .env("HOME", self.kubeconfig().with_file_name("home"))
            .env("KUBECONFIG", self.kubeconfig());
        command
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> Output {
        self.kubectl_with_input(arguments, "")
    }

    #[track_caller]
    pub fn kubectl_with_input(&self, arguments: &[&str], input: &str) -> Output {
        let mut command = self.command(&program("kubectl"), arguments);
        run(&mut command, &self.expand(input))
    }

    #[track_caller]
    pub fn helm(&self, arguments: &[&str]) -> Output {
        run(&mut self.command(&program("helm"), arguments), "")
    }

    /// Whether the server has admission policies, as from Kubernetes 1.30.
    pub fn serves_policies(&self) -> bool {
        let path = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies?limit=1";
        let reply = self.request("GET", path, "", &serde_json::Value::Null);
        !reply.is_err_and(|error| error.code == 404)
    }

    /// `helm upgrade --install` of the chart as the release `nsconfig`.
    #[track_caller]
    pub fn install_chart(&self, namespace: &str, values: &str, arguments: &[&str]) -> Output {
        let chart = chart();
        let install = ["upgrade", "--install", "nsconfig", &chart, "-f", "-"];
        let mut arguments = [&install, &["-n", namespace][..], arguments].concat();
        if !self.serves_policies() {
            arguments.push("--set=admissionPolicy.enabled=false");
        }
        let mut helm = self.command(&program("helm"), &arguments);
        run(&mut helm, &self.expand(values))
    }

    /// The command line under test.
    #[track_caller]
    pub fn nsconfig(&self, arguments: &[&str]) -> Output {
        self.nsconfig_with_input(arguments, "")
    }

    #[track_caller]
    pub fn nsconfig_with_input(&self, arguments: &[&str], input: &str) -> Output {
        let mut command = self.command(&nsconfig_binary(), arguments);
        run(&mut command, &self.expand(input))
    }
}
