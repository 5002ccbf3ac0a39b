objects:
- apiVersion: v1
  data:
    ".dockerconfigjson": eyJhdXRocyI6IHt9fQ==
  kind: Secret
  metadata:
    name: registry
    namespace: shop
  type: kubernetes.io/dockerconfigjson
- apiVersion: v1
  imagePullSecrets:
  - name: own
  - name: registry
  kind: ServiceAccount
  metadata:
    name: default
    namespace: shop
