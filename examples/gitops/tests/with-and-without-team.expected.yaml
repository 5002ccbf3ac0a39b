notSelected:
- config: NamespaceConfig/access
  subject: Namespace scratch
  why: label example.com/team is absent, labelSelector wants it present
objects:
- apiVersion: v1
  kind: LimitRange
  metadata:
    name: defaults
    namespace: scratch
  spec:
    limits:
    - defaultRequest:
        cpu: 50m
        memory: 64Mi
      type: Container
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata:
    name: same-team
    namespace: scratch
  spec:
    ingress:
    - from:
      - podSelector: {}
    podSelector: {}
- apiVersion: v1
  kind: LimitRange
  metadata:
    name: defaults
    namespace: shop
  spec:
    limits:
    - defaultRequest:
        cpu: 50m
        memory: 64Mi
      type: Container
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata:
    name: same-team
    namespace: shop
  spec:
    ingress:
    - from:
      - podSelector: {}
      - namespaceSelector:
          matchLabels:
            example.com/team: retail
    podSelector: {}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: team
    namespace: shop
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: edit
  subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: team-retail
