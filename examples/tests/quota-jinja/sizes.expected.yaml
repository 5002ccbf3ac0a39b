objects:
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    name: compute
    namespace: blog
  spec:
    hard:
      requests.cpu: "4"
      requests.memory: 16Gi
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    name: compute
    namespace: shop
  spec:
    hard:
      requests.cpu: "16"
      requests.memory: 64Gi
