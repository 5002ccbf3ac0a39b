//! etcd, kube-apiserver and kube-controller-manager, on loopback and in a temporary folder.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nsconfig_api::{ConfigKind, crd};
use ring::rand::{SystemRandom, generate};
use serde_json::Value;

use crate::kinds::SERVICE_ACCOUNT;
use crate::process::tail;
use crate::{Audit, Client, ProcessGroup, audit, eventually_within, free_port, program, run};

const ETCD: &str = "etcd";
const API_SERVER: &str = "kube-apiserver";
const CONTROLLER_MANAGER: &str = "kube-controller-manager";
/// All that are on by default. Those that need a node find nothing to do.
const EVERY_CONTROLLER: &str = "*";
const FEW_CONTROLLERS: &str = "namespace,garbagecollector,serviceaccount,clusterrole-aggregation";
const START_UP_LIMIT: Duration = Duration::from_secs(180);

/// Dereferences to a client with every right, whose user is `admin`.
pub struct ControlPlane {
    admin: Client,
    controller_manager_kubeconfig: PathBuf,
    port: u16,
    etcd_url: String,
    controllers: &'static str,
    processes: Mutex<Vec<(&'static str, Child)>>,
    group: ProcessGroup,
}

impl ControlPlane {
    /// A control plane that serves nsconfig's CRDs.
    pub fn start() -> Self {
        Self::start_with(Self::install_crds)
    }

    /// A control plane with no CRD.
    pub fn bare() -> Self {
        Self::start_with(|_| {})
    }

    /// The garbage collector looks for new kinds only every 30 s, so `prepare` runs before it starts.
    pub fn start_with(prepare: impl FnOnce(&Self)) -> Self {
        Self::launch(EVERY_CONTROLLER, prepare)
    }

    /// With only the controllers that nsconfig relies on, so that the others' work is not measured.
    pub fn for_measuring(prepare: impl FnOnce(&Self)) -> Self {
        Self::launch(FEW_CONTROLLERS, prepare)
    }

    fn launch(controllers: &'static str, prepare: impl FnOnce(&Self)) -> Self {
        let group = ProcessGroup::default();
        let write = |name: &str, content: &str| {
            fs::write(group.folder().join(name), content).expect("write to the temporary folder");
        };
        // P-256, as in real clusters. rcgen's default, P-384, is many times slower to verify.
        let key =
            rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("generate a key");
        let certificate = rcgen::CertificateParams::new(["127.0.0.1".to_owned()])
            .and_then(|names| names.self_signed(&key));
        write(
            "server.crt",
            &certificate.expect("sign a certificate").pem(),
        );
        write("server.key", &key.serialize_pem());
        write("audit-policy.yaml", audit::POLICY);
        let [admin, controller_manager] = [random_token(), random_token()];
        write(
            "tokens.csv",
            &format!(
                "{admin},admin,1,system:masters\n{controller_manager},controller-manager,2,system:masters\n"
            ),
        );

        let port = free_port();
        let certificate = group.folder().join("server.crt");
        let server = format!("https://127.0.0.1:{port}");
        let client = |token: &str| Client::new(&server, &certificate, token, "default");
        let plane = Self {
            admin: client(&admin),
            controller_manager_kubeconfig: client(&controller_manager).kubeconfig().to_owned(),
            port,
            etcd_url: format!("http://127.0.0.1:{}", free_port()),
            controllers,
            processes: Mutex::default(),
            group,
        };
        plane.start_etcd();
        plane.start_api_server();
        prepare(&plane);
        plane.start_controller_manager();
        plane
    }

    pub fn install_crds(&self) {
        for kind in ConfigKind::ALL {
            self.apply(&crd(kind).to_string());
        }
    }

    /// The temporary folder, which holds each program's log.
    pub fn folder(&self) -> &Path {
        self.group.folder()
    }

    /// Everyone's requests from now on.
    pub fn audit(&self) -> Audit {
        Audit::from_now(&self.folder().join("audit.log"))
    }

    /// The running programs, to measure them.
    pub fn process_ids(&self) -> Vec<u32> {
        let processes = self.processes();
        processes.iter().map(|(_, child)| child.id()).collect()
    }

    /// Kills the API server. etcd keeps the data.
    pub fn stop_api_server(&self) {
        self.stop(API_SERVER);
    }

    fn stop(&self, program: &str) {
        for (_, child) in self
            .processes()
            .extract_if(.., |(name, _)| *name == program)
        {
            end(child);
        }
    }

    /// Copies etcd's data as it is now, for [`Self::restore`].
    pub fn back_up(&self) {
        run(
            Command::new("cp")
                .args(["-R", "etcd", "backup"])
                .current_dir(self.folder()),
            "",
        )
        .ok();
    }

    /// Goes back to the backup, resource versions included.
    pub fn restore(&self) {
        for program in [CONTROLLER_MANAGER, API_SERVER, ETCD] {
            self.stop(program);
        }
        let data = self.folder().join("etcd");
        fs::remove_dir_all(&data).expect("remove etcd's data");
        fs::rename(self.folder().join("backup"), data).expect("a backup");
        self.start_etcd();
        self.start_api_server();
        self.start_controller_manager();
    }

    /// The 34 of Kubernetes 1.34.
    pub fn minor_version(&self) -> u32 {
        let version = self
            .request("GET", "/version", "", &Value::Null)
            .expect("the version");
        let minor = version["gitVersion"]
            .as_str()
            .and_then(|text| text.split('.').nth(1)?.parse().ok());
        minor.expect("a version such as v1.34.3")
    }

    pub fn restart_api_server(&self) {
        self.stop_api_server();
        self.start_api_server();
    }

    /// Returns once it is ready, at the same address as before.
    pub fn start_api_server(&self) {
        self.start_api_server_with(&[]);
    }

    /// With more flags, which hold until it is next started.
    pub fn start_api_server_with(&self, flags: &[&str]) {
        let usual: &[&str] = &[
            &format!("--etcd-servers={}", self.etcd_url),
            &format!("--secure-port={}", self.port),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=server.crt",
            "--service-account-signing-key-file=server.key",
            "--audit-policy-file=audit-policy.yaml",
            "--audit-log-path=audit.log",
            // In megabytes: never rotate.
            "--audit-log-maxsize=1000000",
            "--profiling=false",
        ];
        self.spawn(API_SERVER, &[usual, flags].concat());
        self.wait_for_start(|| self.request("GET", "/readyz", "", &Value::Null).is_ok());
    }

    fn start_etcd(&self) {
        let peer_url = format!("http://127.0.0.1:{}", free_port());
        self.spawn(
            ETCD,
            &[
                "--data-dir=etcd",
                "--unsafe-no-fsync",
                &format!("--listen-client-urls={}", self.etcd_url),
                &format!("--advertise-client-urls={}", self.etcd_url),
                &format!("--listen-peer-urls={peer_url}"),
                &format!("--initial-advertise-peer-urls={peer_url}"),
                &format!("--initial-cluster=default={peer_url}"),
            ],
        );
    }

    fn start_controller_manager(&self) {
        let kubeconfig = self.controller_manager_kubeconfig.display();
        self.spawn(
            CONTROLLER_MANAGER,
            &[
                &format!("--kubeconfig={kubeconfig}"),
                &format!("--controllers={}", self.controllers),
                "--service-account-private-key-file=server.key",
                "--root-ca-file=server.crt",
                "--flex-volume-plugin-dir=volume-plugins",
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=500",
                "--kube-api-burst=1000",
            ],
        );
        self.wait_for_start(|| self.exists(SERVICE_ACCOUNT, "default/default"));
    }

    fn spawn(&self, name: &'static str, arguments: &[&str]) {
        let mut command = Command::new(program(name));
        command.args(arguments).current_dir(self.folder());
        // Trades memory for CPU, which tests have less of.
        command.env_clear().env("GOGC", "300");
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let child = self.group.spawn(&mut command, &self.log(name));
        self.processes().push((name, child));
    }

    fn wait_for_start(&self, is_ready: impl Fn() -> bool) {
        eventually_within(START_UP_LIMIT, "the control plane to start", || {
            for (name, child) in self.processes().iter_mut() {
                if let Ok(Some(status)) = child.try_wait() {
                    panic!("{name} ended ({status}):\n{}", tail(&self.log(name), 20));
                }
            }
            is_ready()
        });
    }

    fn log(&self, name: &str) -> PathBuf {
        self.folder().join(format!("{name}.log"))
    }

    fn processes(&self) -> MutexGuard<'_, Vec<(&'static str, Child)>> {
        let processes = self.processes.lock();
        processes.unwrap_or_else(PoisonError::into_inner)
    }
}

impl Deref for ControlPlane {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.processes().drain(..).for_each(|(_, child)| end(child));
    }
}

fn end(mut child: Child) {
    child.kill().ok();
    child.wait().ok();
}

fn random_token() -> String {
    let bytes = generate(&SystemRandom::new()).expect("random bytes");
    format!("{:x}", u128::from_le_bytes(bytes.expose()))
}
