//! The metrics of requests and watches.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

type VerbAndCode = ([(&'static str, &'static str); 1], [(&'static str, u16); 1]);

/// Its clones count together.
#[derive(Clone, Default)]
pub struct Traffic {
    requests: Family<VerbAndCode, Counter>,
    watches: Gauge,
}

/// Counts as an open watch until it is dropped.
pub struct OpenWatch(Gauge);

impl Drop for OpenWatch {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Traffic {
    pub fn register(&self, registry: &mut Registry) {
        let help = "Requests to the API server; code 0 means no answer";
        registry.register("api_requests", help, self.requests.clone());
        registry.register("watches", "Open watches", self.watches.clone());
    }

    pub fn count_request(&self, verb: &'static str, code: u16) {
        self.requests
            .get_or_create(&([("verb", verb)], [("code", code)]))
            .inc();
    }

    pub fn count_watch(&self) -> OpenWatch {
        self.watches.inc();
        OpenWatch(self.watches.clone())
    }
}
