//! What Prometheus sees. No label holds a namespace, so the size does not grow with the cluster.

use std::time::Duration;

use nsconfig_api::{RolloutStatus, Status};
use nsconfig_object::ConfigId;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::queue::Priority;

type Label = [(&'static str, &'static str); 1];
type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    reconciles: Family<Label, Counter>,
    queue_depth: Family<Label, Gauge>,
    queue_wait: Family<Label, Histogram, fn() -> Histogram>,
    pub drift_repairs: Counter,
    pub deletions: Counter,
    pub conflicts: Counter,
    pub leader: Gauge,
    orphaned_objects: Gauge,
    held_deletions: Family<Labels, Gauge>,
    leftover_objects: Family<Labels, Gauge>,
    ready: Family<Labels, Gauge>,
    stalled: Family<Labels, Gauge>,
    awaits_approval: Family<Labels, Gauge>,
    subjects: Family<Labels, Gauge>,
    objects: Family<Labels, Gauge>,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Default for Metrics {
    fn default() -> Self {
        Self::beside(|_| ())
    }
}

impl Metrics {
    /// `others` registers the metrics that are served with these.
    pub fn beside(others: impl FnOnce(&mut Registry)) -> Self {
        let mut registry = Registry::with_prefix("nsconfig");
        others(&mut registry);
        let queue_wait = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(0.001, 4.0, 10))) as fn() -> Histogram,
        );
        registry.register(
            "queue_wait_seconds",
            "How long objects waited for their turn",
            queue_wait.clone(),
        );
        let all = &mut registry;
        Self {
            reconciles: add(
                all,
                "reconciles",
                "Times that a config was matched and rendered for a subject",
            ),
            queue_depth: add(
                all,
                "queue_depth",
                "Pairs and objects that wait for their turn",
            ),
            queue_wait,
            drift_repairs: add(
                all,
                "drift_repairs",
                "Times that someone else's change was undone",
            ),
            deletions: add(all, "deletions", "Objects deleted"),
            conflicts: add(
                all,
                "conflicts",
                "Times that an object was left alone as someone else's",
            ),
            leader: add(all, "leader", "1 while this process does the work"),
            orphaned_objects: add(
                all,
                "orphaned_objects",
                "Objects that are kept although their config is missing",
            ),
            held_deletions: add(
                all,
                "held_deletions",
                "Deletions that wait for approval, also of a config that is gone",
            ),
            leftover_objects: add(
                all,
                "leftover_objects",
                "Objects of a deleted config that have not been removed yet",
            ),
            ready: add(all, "config_ready", "1 where the config is Ready"),
            stalled: add(all, "config_stalled", "1 where the config is Stalled"),
            awaits_approval: add(
                all,
                "config_awaits_approval",
                "1 where the config's roll-out waits for a person, at a wave or a halt",
            ),
            subjects: add(
                all,
                "config_subjects",
                "The counts of subjects in the config's status",
            ),
            objects: add(
                all,
                "config_objects",
                "The counts of objects in the config's status",
            ),
            registry,
        }
    }
}

fn of_config(id: &ConfigId) -> Labels {
    vec![
        ("kind", id.kind().to_string()),
        ("config", id.full_name().to_owned()),
    ]
}

fn of_priority(priority: Priority) -> Label {
    [("priority", ["live", "rollout", "resync"][priority as usize])]
}

impl Metrics {
    pub fn count_reconcile(&self, has_succeeded: bool) {
        self.reconciles
            .get_or_create(&[("result", if has_succeeded { "success" } else { "error" })])
            .inc();
    }

    pub fn set_queue_depth(&self, priority: Priority, depth: usize) {
        self.queue_depth
            .get_or_create(&of_priority(priority))
            .set(depth as i64);
    }

    pub fn observe_wait(&self, priority: Priority, wait: Duration) {
        self.queue_wait
            .get_or_create(&of_priority(priority))
            .observe(wait.as_secs_f64());
    }

    /// What a config's status cannot tell, as it may be gone.
    pub fn show_departed(
        &self,
        orphaned: u32,
        leftovers: &[(&ConfigId, usize)],
        held: &[(&ConfigId, usize)],
    ) {
        self.orphaned_objects.set(orphaned.into());
        for (family, counts) in [
            (&self.leftover_objects, leftovers),
            (&self.held_deletions, held),
        ] {
            family.clear();
            for (id, count) in counts {
                family.get_or_create(&of_config(id)).set(*count as i64);
            }
        }
    }

    /// None removes the config's series.
    pub fn show_config(&self, id: &ConfigId, status: Option<&Status>) {
        let set = |family: &Family<Labels, Gauge>, state: &str, value: u32| {
            let mut labels = of_config(id);
            labels.extend((!state.is_empty()).then(|| ("state", state.to_owned())));
            match status {
                Some(_) => drop(family.get_or_create(&labels).set(value.into())),
                None => drop(family.remove(&labels)),
            }
        };
        let (subjects, objects) = status
            .map(|status| (status.subjects, status.objects))
            .unwrap_or_default();
        set(
            &self.ready,
            "",
            status.is_some_and(|status| status.is_true("Ready")).into(),
        );
        set(
            &self.stalled,
            "",
            status
                .is_some_and(|status| status.is_true("Stalled"))
                .into(),
        );
        let rollout = status.and_then(|status| status.rollout.as_ref());
        let waiting_for = rollout.and_then(|rollout| rollout.waiting_for.as_deref());
        set(
            &self.awaits_approval,
            "",
            matches!(
                waiting_for,
                Some(RolloutStatus::APPROVAL | RolloutStatus::RECOVERY)
            )
            .into(),
        );
        set(&self.subjects, "selected", subjects.selected);
        set(&self.subjects, "failed", subjects.failed);
        let counts = [
            ("desired", objects.desired),
            ("ready", objects.ready),
            ("merged", objects.merged),
            ("failed", objects.failed),
            ("retained", objects.retained),
            ("held", objects.held),
            ("pending", objects.pending),
        ];
        counts
            .into_iter()
            .for_each(|(state, count)| set(&self.objects, state, count));
    }

    /// In Prometheus' own format, which every tool reads. It differs from OpenMetrics only in that a
    /// counter's HELP and TYPE name it with its `_total`.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode_registry(&mut text, &self.registry).ok();
        let counters = text
            .lines()
            .filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
        counters.fold(text.clone(), |text, name| {
            text.replace(&format!(" {name} "), &format!(" {name}_total "))
        })
    }
}
