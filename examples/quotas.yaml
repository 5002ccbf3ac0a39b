# A quota for each team's namespace, retained ones too. One namespace has more for a while, and an edit reaches dev first.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: quotas
spec:
  labelSelector:
    matchExpressions:
      - {key: example.com/team, operator: Exists}
  subjectCondition: Provisioned
  values:
    hard: {pods: 10, requests.storage: 50Gi}
  valuesFor:
    - name: payments-prod
      values:
        hard: {pods: 100}
  rollout:
    waves:
      - selector:
          matchLabels: {example.com/stage: dev}
        soak: 10m
  templates:
    - objectTemplate: |
        apiVersion: v1
        kind: ResourceQuota
        metadata:
          name: limits
        spec:
          hard: {{ toJson .Values.hard }}
