notSelected:
- config: NamespaceConfig/memory
  subject: Namespace nsconfig
  why: label kubernetes.io/metadata.name is "nsconfig", labelSelector wants anything but "nsconfig"
objects:
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    name: memory
    namespace: shop
  spec:
    hard:
      limits.memory: 8Gi
