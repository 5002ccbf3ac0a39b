//! Asking the API server what an account may do. The account asks for itself, which takes no right.

use nsconfig_client::{Cluster, WriteOptions};
use nsconfig_core::AccessRequest;
use nsconfig_core::sources::{Clearance, Permission, Territory};
use nsconfig_object::{Account, Problem, Reason};
use nsconfig_protocol::{ApiError, Resource, Write, parse};
use serde_json::{Value, json};

const API_VERSION: &str = "authorization.k8s.io/v1";

pub async fn review_access(
    cluster: &Cluster,
    request: &AccessRequest,
) -> Result<Clearance, ApiError> {
    let account = &request.review.account;
    let mut refusal = None;
    for permission in &request.review.any_of {
        let resource = match request.resources.get(&permission.kind) {
            Some(known) => Some(known.clone()),
            None if permission.kind.is_namespace() => Some(Resource::namespaces()),
            None => cluster.find(&permission.kind).await?,
        };
        let applies =
            |resource: &Resource| resource.namespaced || permission.territory == Territory::Cluster;
        let Some(resource) = resource.filter(applies) else {
            continue;
        };
        if is_allowed(&cluster.acting_as(Some(account)), permission, &resource).await? {
            return Ok(Clearance::Granted);
        }
        refusal.get_or_insert_with(|| refusal_of(account, permission, &resource));
    }
    // A kind that is not served has no objects to guard, and its write fails with that reason.
    Ok(refusal.map_or(Clearance::Granted, Clearance::Refused))
}

async fn is_allowed(
    cluster: &Cluster,
    permission: &Permission,
    resource: &Resource,
) -> Result<bool, ApiError> {
    let Permission {
        verb,
        kind,
        subresource,
        territory,
        name,
    } = permission;
    let namespace = match territory {
        Territory::Namespace(namespace) => Some(namespace),
        // To RBAC, a Namespace is in itself.
        _ => name.as_ref().filter(|_| kind.is_namespace()),
    };
    let attributes = json!({
        "verb": verb, "group": kind.group(), "resource": resource.plural,
        "subresource": subresource, "namespace": namespace, "name": name,
    });
    let review = json!({
        "apiVersion": API_VERSION, "kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": attributes},
    });
    let path = Resource::new(API_VERSION, "selfsubjectaccessreviews", false).path("", "");
    // It stores nothing, and as a dry run it does not count as a write.
    let options = WriteOptions::default().dry_run();
    let reply: Value = parse(
        &cluster
            .write(Write::Create, &path, &options, &review)
            .await?,
    )?;
    Ok(reply["status"]["allowed"] == true)
}

/// In the words that the server would refuse the request with.
fn refusal_of(account: &Account, permission: &Permission, resource: &Resource) -> Problem {
    let (verb, group) = (permission.verb, permission.kind.group());
    let plural = match permission.subresource {
        Some(subresource) => format!("{}/{subresource}", resource.plural),
        None => resource.plural.to_string(),
    };
    let place = match &permission.territory {
        Territory::Namespace(namespace) => format!("in the namespace \"{namespace}\""),
        _ => "at the cluster scope".to_owned(),
    };
    Problem::new(
        Reason::Forbidden,
        format!(
            "User \"{account}\" cannot {verb} resource \"{plural}\" in API group \"{group}\" {place}"
        ),
    )
}
