failures:
- config: NamespaceConfig/copy-on-request
  subject: Namespace blog
  why: "spec.templates[0].objectTemplate: the template failed: a Secret that is asked for is not on offer"
objects:
- apiVersion: v1
  data:
    key: bWFkZS11cA==
  kind: Secret
  metadata:
    name: wildcard-tls
    namespace: shop
  type: Opaque
