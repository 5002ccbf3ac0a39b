notSelected:
- config: NamespaceConfig/access
  subject: Namespace archive
  why: label nsconfig.io/retained is "true", labelSelector wants it absent
objects:
- apiVersion: v1
  kind: LimitRange
  metadata:
    name: defaults
    namespace: archive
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
    namespace: archive
  spec:
    ingress:
    - from:
      - podSelector: {}
      - namespaceSelector:
          matchLabels:
            example.com/team: archive
    podSelector: {}
