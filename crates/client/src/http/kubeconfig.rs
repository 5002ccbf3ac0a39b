//! Finds the cluster as kubectl does, where kube alone would not.

use std::env;
use std::io::ErrorKind;
use std::path::PathBuf;

use kube::Config;
use kube::config::{InClusterError, KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::proxy::{Proxy, ProxyError};

/// Where to find the cluster, beyond what kubectl would find by itself.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error(transparent)]
    Kubeconfig(#[from] KubeconfigError),
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    #[error(
        "no kubeconfig names a current context; give --kubeconfig or --context, or run `kubectl config use-context`"
    )]
    NoContext,
    #[error("cannot use the pod's own account: {0}")]
    InCluster(#[from] InClusterError),
}

pub async fn find(connection: &Connection) -> Result<(Config, Option<Proxy>), FindError> {
    let kubeconfig = match &connection.kubeconfig {
        Some(path) => Kubeconfig::read_from(path)?,
        None => merge_default_files()?,
    };
    let contexts = [&connection.context, &kubeconfig.current_context];
    let Some(context) = contexts.into_iter().flatten().find(|name| !name.is_empty()) else {
        if connection.kubeconfig.is_none() && env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
            return Ok((Config::incluster()?, None));
        }
        return Err(FindError::NoContext);
    };
    let stated_proxy = proxy_of(&kubeconfig, context).cloned();
    let options = KubeConfigOptions {
        context: Some(context.clone()),
        ..KubeConfigOptions::default()
    };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    if config.default_namespace.is_empty() {
        config.default_namespace = "default".into();
    }
    let proxy = Proxy::choose(&config.cluster_url, stated_proxy, |name| {
        env::var(name).ok()
    })?;
    Ok((config, proxy))
}

/// The files in KUBECONFIG, or else the one in the home folder. Those that do not exist are skipped.
fn merge_default_files() -> Result<Kubeconfig, KubeconfigError> {
    let paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    let mut merged = Kubeconfig::default();
    for path in paths {
        let mut next = match Kubeconfig::read_from(path) {
            Err(KubeconfigError::ReadConfig(error, _)) if error.kind() == ErrorKind::NotFound => {
                continue;
            }
            next => next?,
        };
        // kubectl writes an empty one, which must not hide a later file's.
        next.current_context.take_if(|name| name.is_empty());
        merged = merged.merge(next)?;
    }
    Ok(merged)
}

fn proxy_of<'a>(kubeconfig: &'a Kubeconfig, context: &str) -> Option<&'a String> {
    let context = kubeconfig
        .contexts
        .iter()
        .find(|named| named.name == context)?;
    let name = &context.context.as_ref()?.cluster;
    let cluster = kubeconfig
        .clusters
        .iter()
        .find(|named| named.name == *name)?;
    cluster.cluster.as_ref()?.proxy_url.as_ref()
}
