//! A small synchronous Kubernetes client. Objects are named `namespace/name`, or `name` alone.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nsconfig_api::ConfigKind;
use rustls::crypto::CryptoProvider;
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig, TlsConfigBuilder};
use ureq::{Agent, http};

use crate::eventually;
use crate::kinds::Kind;
use crate::wait::PATIENCE;

const JSON: &str = "application/json";
const MANAGER: &str = "test";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the API server answered {code} to {message}")]
pub struct ApiError {
    /// The HTTP status, or 0 where no answer came.
    pub code: u16,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Clone)]
struct Resource {
    plural: String,
    namespaced: bool,
}

#[derive(Clone)]
pub struct Client {
    agent: Agent,
    server: String,
    token: String,
    certificate: PathBuf,
    kubeconfig: PathBuf,
    resources: Arc<Mutex<HashMap<(String, String), Resource>>>,
    /// A sandbox's id. It replaces `$ID` in all that is sent, and labels every config.
    pub(crate) id: Option<String>,
}

#[expect(
    deprecated,
    reason = "kube uses ring too, and a second provider is slow to build"
)]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn tls() -> TlsConfigBuilder {
    TlsConfig::builder().unversioned_rustls_crypto_provider(crypto_provider())
}

#[track_caller]
fn must<T>(result: Result<T, ApiError>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

impl Client {
    /// Also writes a kubeconfig, beside `certificate`, whose context has this `namespace`.
    pub(crate) fn new(server: &str, certificate: &Path, token: &str, namespace: &str) -> Self {
        let pem = std::fs::read(certificate).expect("read the certificate");
        let root = Certificate::from_pem(&pem).expect("a certificate");
        let agent = Agent::config_builder()
            .tls_config(tls().root_certs(RootCerts::new_with_certs(&[root])).build())
            .proxy(None)
            .http_status_as_error(false)
            .user_agent(MANAGER)
            .max_idle_connections(64)
            .max_idle_connections_per_host(64)
            .timeout_global(Some(PATIENCE))
            .build()
            .new_agent();
        let kubeconfig = certificate.with_file_name(format!("kubeconfig-{:x}", fastrand::u64(..)));
        let content = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": certificate}}],
            "users": [{"name": "test", "user": {"token": token}}],
        });
        std::fs::write(&kubeconfig, content.to_string()).expect("write a kubeconfig");
        Self {
            agent,
            server: server.to_owned(),
            token: token.to_owned(),
            certificate: certificate.to_owned(),
            kubeconfig,
            resources: Arc::default(),
            id: None,
        }
    }

    /// The API server's URL.
    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// What a pod finds in its ServiceAccount's folder: the token, and the server's certificate.
    pub fn credentials(&self) -> (&str, &Path) {
        (&self.token, &self.certificate)
    }

    /// `text` with the sandbox's id for `$ID`.
    pub fn expand(&self, text: &str) -> String {
        match &self.id {
            Some(id) => text.replace("$ID", id),
            None => text.to_owned(),
        }
    }

    /// A client, and with it a kubeconfig, for an existing ServiceAccount.
    #[track_caller]
    pub fn as_service_account(&self, namespace: &str, name: &str) -> Self {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        let reply = must(self.request("POST", &path, JSON, &request));
        let token = reply["status"]["token"].as_str().expect("a token");
        let namespace = self.expand(namespace);
        Self {
            id: self.id.clone(),
            ..Self::new(&self.server, &self.certificate, token, &namespace)
        }
    }

    /// The same user, by way of this relay.
    pub fn through(&self, relay: &crate::Relay, namespace: &str) -> Self {
        let server = format!("https://{}", relay.address());
        Self {
            id: self.id.clone(),
            ..Self::new(
                &server,
                &self.certificate,
                &self.token,
                &self.expand(namespace),
            )
        }
    }

    /// Any request; a null `body` sends none. A reply that is not JSON comes back as a string.
    pub fn request(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value, ApiError> {
        let failure = |code, problem: &dyn std::fmt::Display| ApiError {
            code,
            message: format!("{method} {}: {problem}", self.expand(path)),
        };
        let body = match body {
            Value::Null => String::new(),
            body => self.expand(&body.to_string()),
        };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{}", self.server, self.expand(path)))
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Content-Type", content_type)
            .body(body)
            .map_err(|error| failure(0, &error))?;
        let response = self.agent.run(request);
        let response = response.map_err(|error| failure(0, &error))?;
        let code = response.status().as_u16();
        let text = response.into_body().into_with_config().read_to_string();
        let text = text.map_err(|error| failure(0, &error))?;
        let reply = serde_json::from_str(&text).unwrap_or_else(|_| json!(text));
        match code {
            200..300 => Ok(reply),
            _ => Err(failure(code, &reply["message"].as_str().unwrap_or(&text))),
        }
    }

    /// A request as it is given, with no time limit. Returns the status and the unread reply.
    pub fn stream(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> std::io::Result<(u16, impl std::io::Read + Send + use<>)> {
        let mut request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server))
            .header("Authorization", format!("Bearer {}", self.token));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let mut request = request.body(body).map_err(std::io::Error::other)?;
        if path.contains("watch=true") {
            let settings = self.agent.configure_request(request);
            request = settings.timeout_global(None).build();
        }
        let response = self.agent.run(request).map_err(ureq::Error::into_io)?;
        let code = response.status().as_u16();
        Ok((code, response.into_body().into_reader()))
    }

    fn read(&self, path: &str) -> Result<Value, ApiError> {
        self.request("GET", path, JSON, &Value::Null)
    }

    /// The URL path of an object. With an empty name (`""`, `"namespace/"`), that of a collection.
    pub fn path(&self, (api_version, kind): Kind, name: &str) -> Result<String, ApiError> {
        let root = if api_version == "v1" { "api" } else { "apis" };
        let base = format!("/{root}/{api_version}");
        let resource = self.discover(&base, kind)?;
        let path = match name.split_once('/') {
            Some((namespace, name)) if resource.namespaced && !namespace.is_empty() => {
                format!("{base}/namespaces/{namespace}/{}/{name}", resource.plural)
            }
            Some((_, name)) => format!("{base}/{}/{name}", resource.plural),
            None => {
                let is_complete = !resource.namespaced || name.is_empty();
                assert!(is_complete, "a {kind} is named namespace/name, not {name}");
                format!("{base}/{}/{name}", resource.plural)
            }
        };
        Ok(path.trim_end_matches('/').to_owned())
    }

    fn discover(&self, base: &str, kind: &str) -> Result<Resource, ApiError> {
        let key = (base.to_owned(), kind.to_owned());
        if let Some(known) = self.resources.lock().expect("not poisoned").get(&key) {
            return Ok(known.clone());
        }
        let served = self.read(base)?;
        let mut served = served["resources"].as_array().into_iter().flatten();
        let found = served.find_map(|resource| {
            let plural = resource["name"].as_str()?;
            (resource["kind"] == self.expand(kind) && !plural.contains('/')).then(|| Resource {
                plural: plural.to_owned(),
                namespaced: resource["namespaced"] == true,
            })
        });
        let found = found.ok_or_else(|| ApiError {
            code: 404,
            message: format!("{base} does not serve {kind}"),
        })?;
        let mut resources = self.resources.lock().expect("not poisoned");
        resources.insert(key, found.clone());
        Ok(found)
    }

    /// Applies each document server-side, with force, and returns the last as stored.
    #[track_caller]
    pub fn apply(&self, yaml: &str) -> Value {
        self.apply_as(MANAGER, yaml)
    }

    #[track_caller]
    pub fn apply_as(&self, manager: &str, yaml: &str) -> Value {
        must(self.try_apply_as(manager, yaml))
    }

    pub fn try_apply(&self, yaml: &str) -> Result<Value, ApiError> {
        self.try_apply_as(MANAGER, yaml)
    }

    pub fn try_apply_as(&self, manager: &str, yaml: &str) -> Result<Value, ApiError> {
        self.send_each(yaml, |kind, namespace, name, object| {
            let path = self.path(kind, &format!("{namespace}/{name}"))?;
            let path = format!("{path}?fieldManager={manager}&force=true");
            self.request("PATCH", &path, "application/apply-patch+yaml", object)
        })
    }

    /// Creates each document, as a client that does not validate, and returns the last as stored.
    #[track_caller]
    pub fn create(&self, yaml: &str) -> Value {
        must(self.try_create(yaml))
    }

    pub fn try_create(&self, yaml: &str) -> Result<Value, ApiError> {
        self.send_each(yaml, |kind, namespace, _, object| {
            let path = self.path(kind, &format!("{namespace}/"))?;
            self.request("POST", &path, JSON, object)
        })
    }

    fn send_each(
        &self,
        yaml: &str,
        send: impl Fn(Kind, &str, &str, &Value) -> Result<Value, ApiError>,
    ) -> Result<Value, ApiError> {
        let objects = nsconfig_yaml::parse_documents(&self.expand(yaml));
        let objects = objects.unwrap_or_else(|error| panic!("{error}, in:\n{yaml}"));
        let mut stored = Value::Null;
        for mut object in objects.into_iter().filter(|object| !object.is_null()) {
            if let (Some(id), Some(_)) = (&self.id, ConfigKind::of_config(&object))
                && object["metadata"]["labels"]["test"].is_null()
            {
                object["metadata"]["labels"]["test"] = json!(id);
            }
            let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
            let text = |pointer| text(pointer).unwrap_or_default();
            let kind = (text("/apiVersion"), text("/kind"));
            let (namespace, name) = (text("/metadata/namespace"), text("/metadata/name"));
            stored = send(kind, namespace, name, &object)?;
            if kind == crate::kinds::CRD {
                self.wait_until_served(&stored["spec"]);
            }
        }
        Ok(stored)
    }

    /// Serves a kind of another project, such as OpenShift's `Group`, with any content.
    #[track_caller]
    pub fn serve_stand_in(&self, (api_version, kind): Kind, scope: &str) {
        let (group, version) = api_version.split_once('/').expect("a group and a version");
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({
            "apiVersion": crate::kinds::CRD.0,
            "kind": crate::kinds::CRD.1,
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "scope": scope,
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        });
        self.apply(&crd.to_string());
    }

    fn wait_until_served(&self, crd_spec: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let versions = crd_spec["versions"].as_array().into_iter().flatten();
        for version in versions.filter(|version| version["served"] == true) {
            let api_version = format!("{}/{}", text(&crd_spec["group"]), text(&version["name"]));
            let kind = text(&crd_spec["names"]["kind"]);
            eventually(&format!("{kind} to be served"), || {
                self.read(&self.path((&api_version, &kind), "")?)
            });
        }
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        must(self.path(kind, name).and_then(|path| self.read(&path)))
    }

    /// None where the object, or its kind, does not exist.
    #[track_caller]
    pub fn try_get(&self, kind: Kind, name: &str) -> Option<Value> {
        match self.path(kind, name).and_then(|path| self.read(&path)) {
            Err(ApiError { code: 404, .. }) => None,
            reply => Some(must(reply)),
        }
    }

    /// Whether the object exists and is not being deleted.
    #[track_caller]
    pub fn exists(&self, kind: Kind, name: &str) -> bool {
        let object = self.try_get(kind, name);
        object.is_some_and(|object| object["metadata"]["deletionTimestamp"].is_null())
    }

    /// An empty `namespace` means all of them, and an empty `label_selector` every object.
    #[track_caller]
    pub fn list(&self, kind: Kind, namespace: &str, label_selector: &str) -> Vec<Value> {
        let path = must(self.path(kind, &format!("{namespace}/")));
        let selector = label_selector.replace(' ', "%20");
        let mut list = must(self.read(&format!("{path}?labelSelector={selector}")));
        serde_json::from_value(list["items"].take()).unwrap_or_default()
    }

    /// A JSON merge patch. `name` may end in a subresource: `"/config/status"`, `"ns/name/status"`.
    #[track_caller]
    pub fn merge_patch(&self, kind: Kind, name: &str, patch: Value) -> Value {
        let path = must(self.path(kind, name));
        must(self.request("PATCH", &path, "application/merge-patch+json", &patch))
    }

    #[track_caller]
    pub fn json_patch(&self, kind: Kind, name: &str, operations: Value) -> Value {
        let path = must(self.path(kind, name));
        must(self.request("PATCH", &path, "application/json-patch+json", &operations))
    }

    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str) {
        self.delete_with(kind, name, Propagation::Background);
    }

    #[track_caller]
    pub fn delete_with(&self, kind: Kind, name: &str, propagation: Propagation) {
        let options = json!({"propagationPolicy": format!("{propagation:?}")});
        must(self.request("DELETE", &must(self.path(kind, name)), JSON, &options));
    }
}
