//! Kinds that tests often name. Any other is written out: `("example.com/v1", "Widget")`.

/// An `apiVersion` and a `kind`.
pub type Kind<'a> = (&'a str, &'a str);

pub const NAMESPACE_CONFIG: Kind = ("redhatcop.redhat.io/v1alpha1", "NamespaceConfig");
pub const GROUP_CONFIG: Kind = ("redhatcop.redhat.io/v1alpha1", "GroupConfig");
pub const USER_CONFIG: Kind = ("redhatcop.redhat.io/v1alpha1", "UserConfig");
pub const RESOURCE_CONFIG: Kind = ("nsconfig.io/v1alpha1", "ResourceConfig");

pub const CONFIG_MAP: Kind = ("v1", "ConfigMap");
pub const EVENT: Kind = ("v1", "Event");
pub const LIMIT_RANGE: Kind = ("v1", "LimitRange");
pub const NAMESPACE: Kind = ("v1", "Namespace");
pub const PERSISTENT_VOLUME_CLAIM: Kind = ("v1", "PersistentVolumeClaim");
pub const RESOURCE_QUOTA: Kind = ("v1", "ResourceQuota");
pub const SECRET: Kind = ("v1", "Secret");
pub const SERVICE_ACCOUNT: Kind = ("v1", "ServiceAccount");

pub const CLUSTER_ROLE: Kind = ("rbac.authorization.k8s.io/v1", "ClusterRole");
pub const CLUSTER_ROLE_BINDING: Kind = ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding");
pub const ROLE: Kind = ("rbac.authorization.k8s.io/v1", "Role");
pub const ROLE_BINDING: Kind = ("rbac.authorization.k8s.io/v1", "RoleBinding");

pub const CRD: Kind = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const DEPLOYMENT: Kind = ("apps/v1", "Deployment");
pub const LEASE: Kind = ("coordination.k8s.io/v1", "Lease");
pub const NETWORK_POLICY: Kind = ("networking.k8s.io/v1", "NetworkPolicy");

pub const ARGO_CD: Kind = ("argoproj.io/v1beta1", "ArgoCD");
