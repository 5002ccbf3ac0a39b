# The part of the ClusterServiceVersion that does not follow from the chart.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  annotations:
    capabilities: Seamless Upgrades
    categories: Security
    description: Keeps templated Kubernetes objects in place for every selected namespace
  labels:
    operatorframework.io/arch.amd64: supported
    operatorframework.io/arch.arm64: supported
    operatorframework.io/os.linux: supported
spec:
  displayName: nsconfig
  description: |
    nsconfig keeps templated objects, such as quotas, network policies and role bindings, in place for every
    namespace, group, user or other object that a config selects. It reads the configs of
    namespace-configuration-operator.

    Install it into a namespace of its own: whoever can read Secrets there holds the key that signs its marks.
    It has every right in the cluster, and installs admission policies so that writing a config grants its author nothing.
  keywords: [namespaces, multi-tenancy, gitops]
  provider:
    name: nsconfig
  # Configs are cluster-scoped.
  installModes:
    - {type: OwnNamespace, supported: false}
    - {type: SingleNamespace, supported: false}
    - {type: MultiNamespace, supported: false}
    - {type: AllNamespaces, supported: true}
