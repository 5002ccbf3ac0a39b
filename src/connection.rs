//! The flags that find a cluster, as kubectl's do.

use std::path::PathBuf;

use nsconfig_client::Connection;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ConnectionArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl From<ConnectionArgs> for Connection {
    fn from(
        ConnectionArgs {
            kubeconfig,
            context,
        }: ConnectionArgs,
    ) -> Self {
        Self {
            kubeconfig,
            context,
        }
    }
}
