objects:
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: inventory-scanner
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: view
  subjects:
  - kind: ServiceAccount
    name: scanner
    namespace: inventory
- apiVersion: v1
  kind: Namespace
  metadata:
    name: inventory
- apiVersion: v1
  kind: ServiceAccount
  metadata:
    name: scanner
    namespace: inventory
