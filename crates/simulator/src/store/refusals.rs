//! The server's refusals, in the form that the real one gives them.

use serde_json::{Value, json};

use super::Address;
use crate::product::ApiError;

pub fn status(code: u16, reason: &str, message: &str, details: Value) -> ApiError {
    let status = json!({"reason": reason, "message": message, "details": details});
    ApiError::from_reply(code, status.to_string().as_bytes())
}

fn about(address: &Address, code: u16, reason: &str, problem: &str) -> ApiError {
    let Address { plural, name, .. } = address;
    let details = json!({"name": name.as_str(), "kind": plural});
    status(
        code,
        reason,
        &format!("{plural} {name:?} {problem}"),
        details,
    )
}

pub fn unserved() -> ApiError {
    ApiError::from_reply(404, b"404 page not found")
}

pub fn absent(address: &Address) -> ApiError {
    about(address, 404, "NotFound", "not found")
}

pub fn already_exists(address: &Address) -> ApiError {
    about(address, 409, "AlreadyExists", "already exists")
}

pub fn conflict(address: &Address) -> ApiError {
    about(address, 409, "Conflict", "has been modified")
}

pub fn forbidden(user: &str, verb: &str, plural: &str) -> ApiError {
    let message = format!("{plural} is forbidden: User {user:?} cannot {verb} resource {plural:?}");
    status(403, "Forbidden", &message, json!({"kind": plural}))
}

pub fn terminating() -> ApiError {
    let details =
        json!({"causes": [{"reason": "NamespaceTerminating", "field": "metadata.namespace"}]});
    status(
        403,
        "Forbidden",
        "the namespace is being terminated",
        details,
    )
}

pub fn invalid(address: &Address, field: &str, problem: &str) -> ApiError {
    let message = format!("Invalid value: \"\": {problem}");
    let cause = json!({"reason": "FieldValueInvalid", "field": field, "message": message});
    let details = json!({"name": address.name.as_str(), "causes": [cause]});
    status(
        422,
        "Invalid",
        &format!("{:?} is invalid: {field}: {message}", address.name),
        details,
    )
}

pub fn expired() -> ApiError {
    status(410, "Expired", "too old resource version", json!({}))
}
