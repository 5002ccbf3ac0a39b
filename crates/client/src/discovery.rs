//! Finding out where the API server keeps a kind.

use std::collections::HashMap;

use nsconfig_object::Kind;
use nsconfig_protocol::{ApiError, Resource, parse};
use serde_json::Value;

use crate::cluster::Cluster;
use crate::transport::{DiscoveryRequest, Request};

impl Cluster {
    async fn ask(&self, about: DiscoveryRequest<'_>) -> Result<Value, ApiError> {
        parse(&self.send(Request::Discover(about)).await?)
    }

    /// The server's `APIGroupList`.
    pub async fn groups(&self) -> Result<Value, ApiError> {
        self.ask(DiscoveryRequest::Groups).await
    }

    /// The kinds that are served in one group and version, by name.
    pub async fn discover(&self, api_version: &str) -> Result<HashMap<String, Resource>, ApiError> {
        let served = match self.ask(DiscoveryRequest::Resources { api_version }).await {
            Err(error) if error.code() == Some(404) => return Ok(HashMap::new()),
            reply => reply?,
        };
        let resources = served["resources"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|resource| {
                let plural = resource["name"]
                    .as_str()
                    .filter(|name| !name.contains('/'))?;
                Some((
                    resource["kind"].as_str()?.to_owned(),
                    Resource::new(api_version, plural, resource["namespaced"] == true),
                ))
            });
        Ok(resources.collect())
    }

    /// Whether the resource is gone, or its CRD is being deleted. The server then stops offering `create`.
    pub async fn is_being_removed(&self, resource: &Resource) -> Result<bool, ApiError> {
        let api_version = &resource.api_version;
        let served = self
            .ask(DiscoveryRequest::Resources { api_version })
            .await?;
        let mut resources = served["resources"].as_array().into_iter().flatten();
        let found = resources.find(|other| other["name"] == *resource.plural);
        let offers = |verb: &str| {
            found
                .and_then(|found| found["verbs"].as_array())
                .is_some_and(|verbs| verbs.contains(&verb.into()))
        };
        Ok(found.is_none() || (offers("deletecollection") && !offers("create")))
    }

    /// The kind in whichever version serves it.
    pub async fn find(&self, kind: &Kind) -> Result<Option<Resource>, ApiError> {
        if kind.group().is_empty() {
            return Ok(self.discover("v1").await?.remove(kind.name()));
        }
        let group = match self
            .ask(DiscoveryRequest::Versions {
                group: kind.group(),
            })
            .await
        {
            Err(error) if error.code() == Some(404) => return Ok(None),
            reply => reply?,
        };
        for version in group["versions"].as_array().into_iter().flatten() {
            if let Some(resource) = self
                .discover(version["groupVersion"].as_str().unwrap_or_default())
                .await?
                .remove(kind.name())
            {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }
}
