//! A history's reads and writes, on a control plane that other histories share and may restart.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nsconfig_histories::{Cluster, Fault, GRACE, Key, Propagation};
use nsconfig_testkit::{Audit, AuditEntry, ControlPlane, Operator, Sandbox};
use serde_json::{Value, json};

use super::proxy::Proxy;
use super::{Tally, lock};

const ATTEMPTS: u32 = 100;
const JSON: &str = "application/json";

pub struct Plane {
    control_plane: Arc<ControlPlane>,
    /// Histories wait out a restart. Operators get no such warning.
    gate: RwLock<()>,
    audit: Mutex<(Audit, BTreeMap<String, Vec<AuditEntry>>)>,
}

impl Plane {
    pub fn start() -> Self {
        let control_plane = Arc::new(ControlPlane::start());
        Self {
            audit: Mutex::new((control_plane.audit(), BTreeMap::new())),
            control_plane,
            gate: RwLock::default(),
        }
    }

    pub fn restart_api_server(&self) {
        let _closed = self.gate.write().unwrap_or_else(PoisonError::into_inner);
        self.control_plane.restart_api_server();
    }

    fn while_up<T>(&self, action: impl FnOnce() -> T) -> T {
        let _open = self.gate.read().unwrap_or_else(PoisonError::into_inner);
        action()
    }
}

/// One history's sandbox, with its operator behind a proxy.
pub struct RealCluster<'a> {
    plane: &'a Plane,
    pub sandbox: Sandbox,
    pub proxy: Arc<Proxy>,
    binary: PathBuf,
    tally: Arc<Tally>,
    start: Instant,
    is_down: bool,
    /// Of the operators that others took over from, until then.
    earlier_logs: String,
}

pub fn path(key: &Key) -> String {
    let (api_version, _) = key.kind();
    let root = if api_version == "v1" { "api" } else { "apis" };
    let namespace = match &*key.namespace {
        "" => String::new(),
        namespace => format!("/namespaces/{namespace}"),
    };
    let path = format!(
        "/{root}/{api_version}{namespace}/{}/{}",
        key.resource, key.name
    );
    path.trim_end_matches('/').to_owned()
}

impl<'a> RealCluster<'a> {
    pub fn start(plane: &'a Plane, binary: &Path, tally: Arc<Tally>) -> Result<Self> {
        let sandbox = plane.while_up(|| Sandbox::on(plane.control_plane.clone()));
        let cluster = Self {
            plane,
            proxy: Proxy::start(sandbox.account().clone(), tally.clone())?,
            sandbox,
            binary: binary.to_owned(),
            tally,
            start: Instant::now(),
            is_down: false,
            earlier_logs: String::new(),
        };
        cluster.proxy.attach(cluster.spawn_operator()?);
        Ok(cluster)
    }

    fn spawn_operator(&self) -> Result<Operator> {
        let kubeconfig = self
            .sandbox
            .plane()
            .folder()
            .join(self.sandbox.expand("$ID-proxy"));
        if !kubeconfig.exists() {
            std::fs::write(&kubeconfig, self.proxy.kubeconfig().to_string())?;
        }
        let mut operator = (self.sandbox.operator().program(&self.binary))
            .env("KUBECONFIG", &kubeconfig.to_string_lossy())
            .flag("--metrics-bind-address", "0")
            .flag("--health-probe-bind-address", "0")
            .flag(
                "--deletion-grace",
                &humantime::format_duration(GRACE).to_string(),
            )
            .flag("--log-level", "debug");
        operator.spawn();
        Ok(operator)
    }

    pub fn log(&self) -> String {
        let log = self.proxy.with_operator(|operator| operator.logs());
        self.general(&(self.earlier_logs.clone() + &log.unwrap_or_default()))
    }

    pub fn ensure_running(&self) -> Result<()> {
        let is_running = self.proxy.with_operator(Operator::is_running);
        ensure!(is_running == Some(true), "the operator ended by itself");
        Ok(())
    }

    /// None where the object or its namespace is absent.
    fn request(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Option<Value>> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            match self
                .plane
                .while_up(|| self.sandbox.request(method, path, content_type, body))
            {
                Ok(reply) => return Ok(Some(reply)),
                Err(error) if error.code == 404 => return Ok(None),
                Err(error) if matches!(error.code, 0 | 429 | 500..) && attempts < ATTEMPTS => {
                    sleep(Duration::from_millis(200))
                }
                Err(error) => bail!(error),
            }
        }
    }

    fn general(&self, text: &str) -> String {
        text.replace(self.sandbox.id(), "$ID")
    }

    fn read(&self, path: &str) -> Result<Option<Value>> {
        let reply = self.request("GET", path, JSON, &Value::Null)?;
        let general = reply.map(|reply| self.general(&reply.to_string()).parse());
        Ok(general.transpose()?)
    }

    /// What the operator has deleted since the last call, by the audit log.
    pub fn deletions(&self) -> Vec<Key> {
        let (audit, by_user) = &mut *lock(&self.plane.audit);
        for entry in audit.advance(r#""verb":"delete"#) {
            by_user.entry(entry.user.clone()).or_default().push(entry);
        }
        let entries = by_user.remove(&self.sandbox.user()).into_iter().flatten();
        let key = |entry: AuditEntry| {
            let namespace = if entry.resource == "namespaces" {
                ""
            } else {
                &entry.namespace
            };
            Key::new(
                &entry.resource,
                &self.general(namespace),
                &self.general(&entry.name),
            )
        };
        entries
            .filter(|entry| entry.is_write() && entry.code < 300)
            .map(key)
            .collect()
    }
}

impl Cluster for RealCluster<'_> {
    fn id(&self) -> &str {
        self.sandbox.id()
    }

    fn get(&mut self, key: &Key) -> Result<Option<Value>> {
        self.read(&path(key))
    }

    fn list(&mut self, collection: &Key, (label, value): (&str, &str)) -> Result<Vec<Value>> {
        let list = self.read(&format!(
            "{}?labelSelector={label}={value}",
            path(collection)
        ))?;
        let mut list = list.with_context(|| format!("list {collection:?}"))?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    fn apply(&mut self, key: &Key, manager: &str, mut object: Value) -> Result<()> {
        let (api_version, kind) = key.kind();
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        object["metadata"]["name"] = json!(key.name);
        let path = format!("{}?fieldManager={manager}&force=true", path(key));
        let applied = self.request("PATCH", &path, "application/apply-patch+yaml", &object)?;
        applied.map(drop).with_context(|| format!("apply {key:?}"))
    }

    fn patch(&mut self, key: &Key, patch: &Value) -> Result<()> {
        self.request("PATCH", &path(key), "application/merge-patch+json", patch)
            .map(drop)
    }

    fn delete(&mut self, key: &Key, propagation: Propagation) -> Result<()> {
        let options = json!({"propagationPolicy": format!("{propagation:?}")});
        self.request("DELETE", &path(key), JSON, &options).map(drop)
    }

    fn inject(&mut self, fault: Fault) -> Result<()> {
        match fault {
            Fault::Kill | Fault::TwoLeaders(_) if self.is_down => {}
            Fault::Kill => {
                self.ensure_running()?;
                self.proxy.with_operator(Operator::kill);
                self.tally.count("SIGKILL", 1, 0);
                self.is_down = true;
            }
            Fault::Start if self.is_down => {
                self.proxy.with_operator(Operator::spawn);
                self.is_down = false;
            }
            Fault::Start => {}
            Fault::TwoLeaders(overlap) => {
                let earlier = self
                    .proxy
                    .attach(self.spawn_operator()?)
                    .context("an operator")?;
                self.earlier_logs += &earlier.logs();
                self.proxy.retire(earlier, overlap);
                self.tally.count("two leaders", 1, 0);
            }
            Fault::RestartApiServer => {
                self.plane.restart_api_server();
                self.tally.count("API server restart", 1, 0);
            }
            Fault::Requests {
                fault,
                after,
                count,
            } => self.proxy.fail_requests(fault, after, count),
            Fault::Watches { fault, of } => self.proxy.fail_watches(fault, of),
        }
        Ok(())
    }

    fn pause(&mut self, duration: Duration) {
        sleep(duration);
    }

    fn starts(&self) -> usize {
        self.log().matches(" starting ").count()
    }

    fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }
}

impl Drop for RealCluster<'_> {
    fn drop(&mut self) {
        self.proxy.close();
    }
}
