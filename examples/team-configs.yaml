# Lets the group team-retail write a config of its own, which can do only what the team's account can.
# The chart's admission policy holds them to that account, and needs Kubernetes 1.30. The operator must
# be allowed to impersonate the account: by default it is, and otherwise see `rbac.impersonate`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: configs
  namespace: shop
---
# What the team's configs may do. Bind it in each of the team's namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: configs
  namespace: shop
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
  - {kind: ServiceAccount, name: configs, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: act-as-configs
  namespace: shop
rules:
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [configs], verbs: [impersonate]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: act-as-configs
  namespace: shop
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: act-as-configs}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: team-retail}
---
# Limited by name, so that the team can neither read other configs nor take their names.
# `kubectl apply --server-side` creates it; a plain `create` cannot be limited by name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: retail-configs
rules:
  - apiGroups: [redhatcop.redhat.io]
    resources: [namespaceconfigs]
    resourceNames: [retail]
    verbs: [get, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: retail-configs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: retail-configs}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: team-retail}
---
# The team's own config.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: retail
spec:
  serviceAccountRef: {namespace: shop, name: configs}
  labelSelector:
    matchLabels:
      example.com/team: retail
  templates:
    - objectTemplate: |
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: team-settings
        data:
          support: retail@example.com
