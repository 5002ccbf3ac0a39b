# A team's pods take traffic only from that team's namespaces, and get default requests. A namespace
# that names no team takes traffic only from itself.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: baseline
spec:
  labelSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: [argocd, nsconfig]}
  templates:
    - objectTemplate: |
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        metadata:
          name: same-team
        spec:
          podSelector: {}
          ingress:
            - from:
                - podSelector: {}
                {{- with index .Labels "example.com/team" }}
                - namespaceSelector:
                    matchLabels:
                      example.com/team: {{ quote . }}
                {{- end }}
    - objectTemplate: |
        apiVersion: v1
        kind: LimitRange
        metadata:
          name: defaults
        spec:
          limits:
            - type: Container
              defaultRequest: {cpu: 50m, memory: 64Mi}
