//! The schemas of Kubernetes' own kinds, from k8s-openapi. Each is built when it is first needed.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use k8s_openapi::Resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;

use crate::schema::{KindSchema, Schema};

k8s_openapi::k8s_if_1_37! {
    /// The release whose schemas these are. An update of k8s-openapi does not compile until this follows.
    pub const KUBERNETES_VERSION: &str = "1.37";
}

/// k8s-openapi has it as any integer or string.
const QUANTITY: &str = "io.k8s.apimachinery.pkg.api.resource.Quantity";

struct BuiltIn {
    build: fn() -> KindSchema,
    schema: OnceLock<KindSchema>,
}

/// By apiVersion and kind.
type Kinds = BTreeMap<(&'static str, &'static str), BuiltIn>;

macro_rules! kinds {
    ($($($module:ident)::+ { $($kind:ident),+ })+) => {
        static KINDS: LazyLock<Kinds> = LazyLock::new(|| {
            let mut kinds = Kinds::new();
            $({
                use k8s_openapi::$($module)::+ as version;
                $(add::<version::$kind>(&mut kinds);)+
            })+
            kinds
        });
    };
}

kinds! {
    api::admissionregistration::v1 {
        MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding, MutatingWebhookConfiguration,
        ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration
    }
    api::admissionregistration::v1alpha1 { MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding }
    api::admissionregistration::v1beta1 { MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding }
    api::apiserverinternal::v1alpha1 { StorageVersion }
    api::apps::v1 { ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet }
    api::authentication::v1 { SelfSubjectReview, TokenReview }
    api::authorization::v1 {
        LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectRulesReview,
        SubjectAccessReview
    }
    api::autoscaling::v1 { HorizontalPodAutoscaler }
    api::autoscaling::v2 { HorizontalPodAutoscaler }
    api::batch::v1 { CronJob, Job }
    api::certificates::v1 { CertificateSigningRequest, ClusterTrustBundle, PodCertificateRequest }
    api::certificates::v1beta1 { ClusterTrustBundle, PodCertificateRequest }
    api::coordination::v1 { Lease }
    api::coordination::v1alpha2 { LeaseCandidate }
    api::coordination::v1beta1 { LeaseCandidate }
    api::core::v1 {
        Binding, ComponentStatus, ConfigMap, Endpoints, Event, LimitRange, Namespace, Node,
        PersistentVolume, PersistentVolumeClaim, Pod, PodTemplate, ReplicationController,
        ResourceQuota, Secret, Service, ServiceAccount
    }
    api::discovery::v1 { EndpointSlice }
    api::events::v1 { Event }
    api::flowcontrol::v1 { FlowSchema, PriorityLevelConfiguration }
    api::lifecycle::v1alpha1 { Eviction, EvictionRequest }
    api::networking::v1 { Ingress, IngressClass, IPAddress, NetworkPolicy, ServiceCIDR }
    api::node::v1 { RuntimeClass }
    api::policy::v1 { PodDisruptionBudget }
    api::rbac::v1 { ClusterRole, ClusterRoleBinding, Role, RoleBinding }
    api::resource::v1 {
        DeviceClass, DeviceTaintRule, ResourceClaim, ResourceClaimTemplate, ResourceSlice
    }
    api::resource::v1alpha3 { DeviceTaintRule, ResourcePoolStatusRequest }
    api::resource::v1beta1 { DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice }
    api::resource::v1beta2 {
        DeviceClass, DeviceTaintRule, ResourceClaim, ResourceClaimTemplate, ResourceSlice
    }
    api::scheduling::v1 { PriorityClass }
    api::scheduling::v1alpha3 { CompositePodGroup, PodGroup, Workload }
    api::scheduling::v1beta1 { PodGroup, Workload }
    api::storage::v1 {
        CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment,
        VolumeAttributesClass
    }
    api::storagemigration::v1 { StorageVersionMigration }
    api::storagemigration::v1beta1 { StorageVersionMigration }
    apiextensions_apiserver::pkg::apis::apiextensions::v1 { CustomResourceDefinition }
    kube_aggregator::pkg::apis::apiregistration::v1 { APIService }
}

fn add<K: Resource + JsonSchema>(kinds: &mut Kinds) {
    let built_in = BuiltIn {
        build: build::<K>,
        schema: OnceLock::new(),
    };
    kinds.insert((K::API_VERSION, K::KIND), built_in);
}

fn build<T: JsonSchema>() -> KindSchema {
    let read =
        |json: &serde_json::Value| Schema::deserialize(json).expect("a schema of k8s-openapi");
    let mut generator = SchemaGenerator::default();
    let root = read(T::json_schema(&mut generator).as_value());
    let definitions = generator.definitions().iter().map(|(name, json)| {
        let schema = match read(json) {
            _ if name == QUANTITY => Schema::quantity(),
            // Such as RawExtension and JSON, which hold anything.
            schema if schema.has_no_structure() => Schema::anything(),
            schema => schema,
        };
        (format!("#/$defs/{name}"), schema)
    });
    KindSchema {
        root,
        definitions: definitions.collect(),
    }
}

pub(crate) fn schema(api_version: &str, kind: &str) -> Option<&'static KindSchema> {
    let (_, built_in) = KINDS.iter().find(|(key, _)| **key == (api_version, kind))?;
    Some(built_in.schema.get_or_init(built_in.build))
}

pub(crate) fn metadata() -> &'static KindSchema {
    static SCHEMA: LazyLock<KindSchema> = LazyLock::new(build::<ObjectMeta>);
    &SCHEMA
}

/// The apiVersions and kinds of one of Kubernetes' API groups.
pub(crate) fn kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    KINDS.keys().copied()
}

pub(crate) fn kinds_of(group: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    kinds().filter(move |(api_version, _)| crate::group_of(api_version) == group)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_schema_can_be_read_and_has_all_that_it_refers_to() {
        for (api_version, kind) in KINDS.keys() {
            let schema = schema(api_version, kind).unwrap();
            let mut pending = Vec::from_iter(schema.definitions.values().chain([&schema.root]));
            while let Some(part) = pending.pop() {
                let mut references = part.reference.iter();
                assert!(
                    references.all(|name| schema.definitions.contains_key(name)),
                    "{kind}"
                );
                pending.extend(part.properties.values());
                pending.extend(part.items.as_deref().into_iter().chain(part.other_fields()));
            }
        }
    }
}
