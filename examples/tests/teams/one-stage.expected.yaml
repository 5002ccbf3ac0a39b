objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      example.com/stage: dev
      example.com/team: payments
    name: payments-dev
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      example.com/stage: prod
      example.com/team: payments
    name: payments-prod
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      example.com/stage: stage
      example.com/team: payments
    name: payments-stage
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      example.com/stage: dev
      example.com/team: search
    name: search-dev
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: developers
    namespace: payments-dev
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: edit
  subjects:
  - kind: Group
    name: payments-developers
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: developers
    namespace: payments-prod
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: view
  subjects:
  - kind: Group
    name: payments-developers
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: developers
    namespace: payments-stage
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: edit
  subjects:
  - kind: Group
    name: payments-developers
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: developers
    namespace: search-dev
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: edit
  subjects:
  - kind: Group
    name: search-developers
