objects:
- apiVersion: v1
  data:
    key: bWFkZS11cA==
  kind: Secret
  metadata:
    name: wildcard-tls
    namespace: shop
  type: Opaque
