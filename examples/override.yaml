# Manifests as their vendor ships them, for the namespace `exporter-system`, land in `monitoring`.
# The binding's subject follows the account.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: exporter
spec:
  targetNamespace:
    name: monitoring
    create: true
    override: true
  templates:
    - raw: true
      objectTemplate: |
        apiVersion: v1
        kind: ServiceAccount
        metadata:
          name: exporter
          namespace: exporter-system
        ---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRoleBinding
        metadata:
          name: exporter
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
        subjects:
          - {kind: ServiceAccount, name: exporter, namespace: exporter-system}
