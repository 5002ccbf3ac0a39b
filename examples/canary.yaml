# Every edit of this config goes to the namespaces labelled `example.com/stage: canary` first, and to the
# rest only once those have held it for the soak time. Try `memory: 16GB`, which is no valid quantity.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: memory
spec:
  labelSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: [nsconfig]}
  rollout:
    waves:
      - selector:
          matchLabels:
            example.com/stage: canary
        soak: 2s # Minutes or hours, in earnest.
  values:
    memory: 8Gi
  templates:
    - objectTemplate: |
        apiVersion: v1
        kind: ResourceQuota
        metadata:
          name: memory
        spec:
          hard:
            limits.memory: {{ .Values.memory }}
