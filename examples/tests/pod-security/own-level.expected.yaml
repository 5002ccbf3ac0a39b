notSelected:
- config: NamespaceConfig/pod-security
  subject: Namespace infra
  why: label kubernetes.io/metadata.name is "infra", labelSelector wants anything but "infra"
objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      example.com/team: retail
      kubernetes.io/metadata.name: shop
      pod-security.kubernetes.io/enforce: restricted
      pod-security.kubernetes.io/warn: restricted
    name: shop
