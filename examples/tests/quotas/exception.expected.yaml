objects:
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    name: limits
    namespace: payments-dev
  spec:
    hard:
      pods: 10
      requests.storage: 50Gi
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    name: limits
    namespace: payments-prod
  spec:
    hard:
      pods: 100
      requests.storage: 50Gi
