//! Asking the API server, with dry runs, whether it would take an aggregate's objects.

use nsconfig_client::{Cluster, WriteOptions};
use nsconfig_core::Probe;
use nsconfig_object::Problem;
use nsconfig_protocol::Write;

/// Fails with the first refusal.
pub async fn send_probe(cluster: &Cluster, probe: &Probe) -> Result<(), Problem> {
    let cluster = cluster.acting_as(probe.account.as_ref());
    for apply in &probe.applies {
        let options = WriteOptions::by(&apply.manager).dry_run();
        let reply = cluster.write(Write::Apply, &apply.path, &options, &apply.object);
        match reply.await {
            // That an object would have to be made again is no subject's fault.
            Err(error) if error.is_immutable_field() => {}
            Err(error) if apply.is_secret => return Err(error.concealed_problem()),
            Err(error) => return Err(error.problem()),
            Ok(_) => {}
        }
    }
    Ok(())
}
