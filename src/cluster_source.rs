//! `render --from-cluster`: a cluster gives what the files do not.

use std::collections::BTreeSet;

use anyhow::Result;
use nsconfig_api::ConfigKind;
use nsconfig_operator::inspect::LiveCluster;
use nsconfig_plan::Config;
use nsconfig_renderer::{
    Document, GivenObjects, Lookup, LookupError, OfflineScopes, Query, Scopes,
};

use crate::connection::ConnectionArgs;
use crate::input::Input;

#[derive(clap::Args)]
pub struct ClusterSource {
    /// Also take subjects, lookups and kinds from the cluster. Objects in the files come first
    #[arg(long)]
    from_cluster: bool,

    #[command(flatten)]
    connection: ConnectionArgs,
}

impl ClusterSource {
    /// Where a cluster was asked for, puts its subjects before the files' own, which replace them.
    pub fn add_subjects(self, input: &mut Input) -> Result<Option<LiveCluster>> {
        if !self.from_cluster {
            return Ok(None);
        }
        let cluster = LiveCluster::connect(&self.connection.into())?;
        let configs = || input.configs.iter();
        let mut kinds = BTreeSet::from_iter(
            configs().map(|given| given.kind.subject_type().unwrap_or_default()),
        );
        let mut compiled = configs().filter_map(|c| Config::compile(c.kind, &c.object).ok());
        if compiled.any(|config| config.needs_identities()) {
            kinds.insert((
                ConfigKind::User.subject_type().unwrap_or_default().0,
                "Identity",
            ));
        }
        for (api_version, kind) in kinds {
            input
                .objects
                .splice(..0, cluster.objects(api_version, kind)?);
        }
        Ok(Some(cluster))
    }
}

/// What the files tell, and then the cluster, where there is one.
pub struct WithCluster<'a, T>(pub &'a T, pub Option<&'a LiveCluster>);

impl Scopes for WithCluster<'_, OfflineScopes> {
    fn is_namespaced(&self, api_version: &str, kind: &str) -> Option<bool> {
        let known = self.0.is_namespaced(api_version, kind);
        known.or_else(|| self.1?.is_namespaced(api_version, kind))
    }
}

impl Lookup for WithCluster<'_, GivenObjects> {
    fn lookup(&self, query: &Query) -> Result<Option<Document>, LookupError> {
        let given = self.0.lookup(query)?;
        let is_answered = given
            .as_ref()
            .is_some_and(|found| !query.name.is_empty() || !found.items().is_empty());
        match self.1 {
            Some(cluster) if !is_answered => cluster.lookup(query),
            _ => Ok(given),
        }
    }
}
