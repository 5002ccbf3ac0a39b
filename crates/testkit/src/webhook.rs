//! An admission webhook on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::Sandbox;
use crate::client::crypto_provider;

impl Sandbox {
    /// Has a webhook deny every write of a core resource in this namespace, with this Status.
    pub fn deny_by_webhook(&self, resource: &str, namespace: &str, status: Value) {
        let made =
            rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let tls = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .and_then(|tls| {
                tls.with_no_client_auth()
                    .with_single_cert(vec![made.cert.der().clone()], key.into())
            });
        let tls = Arc::new(tls.expect("a TLS configuration"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        let address = listener.local_addr().expect("an address");
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                deny(socket, &tls, &status).ok();
            }
        });
        let webhook = json!({
            "name": "deny.example.com",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": format!("https://{address}/"), "caBundle": BASE64_STANDARD.encode(made.cert.pem())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": ["CREATE", "UPDATE"]}],
        });
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": namespace},
            "webhooks": [webhook],
        });
        self.apply(&configuration.to_string());
    }
}

fn deny(socket: TcpStream, tls: &Arc<ServerConfig>, status: &Value) -> Result<()> {
    let connection = ServerConnection::new(Arc::clone(tls))?;
    let mut stream = BufReader::new(StreamOwned::new(connection, socket));
    let head = stream.by_ref().lines().map_while(Result::ok);
    head.take_while(|line| !line.is_empty()).for_each(drop);
    let mut body = serde_json::Deserializer::from_reader(&mut stream).into_iter::<Value>();
    let mut review = body.next().context("no review")??;
    let uid = review["request"].take()["uid"].take();
    review["response"] = json!({"uid": uid, "allowed": false, "status": status});
    let reply = review.to_string();
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
    write!(
        stream.get_mut(),
        "{head}\r\nContent-Length: {}\r\n\r\n{reply}",
        reply.len()
    )?;
    Ok(stream.get_mut().flush()?)
}
