//! Requests as the API server reads them.

use std::time::Duration;

use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Builder;
use nsconfig_protocol::{Detail, Path, Selection, Write, api_root, escape};
use serde_json::Value;

use crate::transport::{DiscoveryRequest, Request, Validation, WriteOptions};

const JSON: &str = "application/json";
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub struct Encoded {
    pub head: Builder,
    pub body: Vec<u8>,
}

/// As RBAC and the metrics name it.
pub fn verb(request: Request) -> &'static str {
    match request {
        Request::Discover(_) | Request::Get { .. } => "get",
        Request::List { .. } => "list",
        Request::Write { write, .. } => match write {
            Write::Create => "create",
            Write::Replace => "update",
            Write::Apply | Write::MergePatch | Write::JsonPatch => "patch",
            Write::Delete => "delete",
        },
    }
}

/// The server gives a write up after `time_limit`.
pub fn request(request: Request, time_limit: Duration) -> Encoded {
    match request {
        Request::Discover(DiscoveryRequest::Groups) => read("/apis".into(), JSON),
        Request::Discover(DiscoveryRequest::Versions { group }) => {
            read(format!("/apis/{}", escape(group)), JSON)
        }
        Request::Discover(DiscoveryRequest::Resources { api_version }) => {
            read(api_root(api_version), JSON)
        }
        Request::Get { path, .. } => read(path.to_string(), JSON),
        Request::List {
            selection,
            limit,
            token,
        } => {
            let mut query = format!("limit={limit}");
            if let Some(token) = token {
                query += &format!("&continue={}", escape(token));
            }
            let is_whole = selection.detail == Detail::Whole;
            let accept = if is_whole { JSON } else { METADATA_LIST };
            read(uri_of(selection, &query), accept)
        }
        Request::Write {
            write: verb,
            path,
            options,
            body,
        } => write(verb, path, options, body, time_limit),
    }
}

pub fn watch(selection: &Selection, version: &str, duration: Duration) -> Encoded {
    let query = format!(
        "watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
        duration.as_secs(),
        escape(version)
    );
    let is_whole = selection.detail == Detail::Whole;
    let accept = if is_whole { JSON } else { METADATA };
    read(uri_of(selection, &query), accept)
}

fn read(uri: String, accept: &'static str) -> Encoded {
    Encoded {
        head: http::Request::get(uri).header(ACCEPT, accept),
        body: Vec::new(),
    }
}

fn uri_of(selection: &Selection, query: &str) -> String {
    let collection = selection
        .resource
        .collection(selection.namespace.as_deref());
    let mut uri = format!("{collection}?{query}");
    if let Some(name) = &selection.name {
        let name = name
            .replace('\\', r"\\")
            .replace(',', r"\,")
            .replace('=', r"\=");
        uri += &format!("&fieldSelector=metadata.name%3D{}", escape(&name));
    }
    if let Some(label) = selection.label {
        uri += &format!("&labelSelector={}", escape(label));
    }
    uri
}

fn write(
    write: Write,
    path: &Path,
    options: &WriteOptions,
    body: &Value,
    time_limit: Duration,
) -> Encoded {
    let (method, content_type) = match write {
        Write::Create => (Method::POST, JSON),
        Write::Replace => (Method::PUT, JSON),
        Write::Apply => (Method::PATCH, "application/apply-patch+yaml"),
        Write::MergePatch => (Method::PATCH, "application/merge-patch+json"),
        Write::JsonPatch => (Method::PATCH, "application/json-patch+json"),
        Write::Delete => (Method::DELETE, JSON),
    };
    let mut uri = match write {
        Write::Create => path.collection(),
        _ => path.to_string(),
    };
    uri += &format!("?timeout={}ms", time_limit.as_millis() + 1);
    if let Some(manager) = &options.manager {
        uri += &format!("&fieldManager={}", escape(manager));
    }
    if options.is_dry_run {
        uri += "&dryRun=All";
    }
    uri += match options.validation {
        Some(Validation::Strict) => "&fieldValidation=Strict",
        Some(Validation::Ignore) => "&fieldValidation=Ignore",
        // An apply refuses unknown fields anyway. Validation would only parse it again to find repeated ones.
        None if write == Write::Apply => "&fieldValidation=Ignore",
        None => "",
    };
    let body = match write {
        Write::Apply => {
            uri += "&force=true";
            as_yaml(body)
        }
        // A deletion's options are read from its body alone.
        Write::Delete if options.is_dry_run => {
            let mut body = body.clone();
            body["dryRun"] = ["All"].into();
            body.to_string()
        }
        _ => body.to_string(),
    };
    let head = http::Request::builder().method(method).uri(uri);
    Encoded {
        head: head.header(CONTENT_TYPE, content_type).header(ACCEPT, JSON),
        body: body.into_bytes(),
    }
}

/// The server reads an apply as YAML, which refuses or alters some characters that JSON leaves unescaped.
fn as_yaml(object: &Value) -> String {
    let is_special = |c: char| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    let text = serde_json::to_string(object).unwrap_or_default();
    if (text.is_ascii() && !text.as_bytes().contains(&0x7f)) || !text.contains(is_special) {
        return text;
    }
    text.chars()
        .map(|c| {
            if is_special(c) {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.into()
            }
        })
        .collect()
}
