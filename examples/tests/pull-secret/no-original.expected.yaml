failures:
- config: NamespaceConfig/pull-secret
  subject: Namespace shop
  why: "spec.templates[0].objectTemplate: a required value is missing: the Secret default/registry is missing; the lookup of v1 Secret \"registry\" in \"default\" found nothing"
objects:
- apiVersion: v1
  imagePullSecrets:
  - name: registry
  kind: ServiceAccount
  metadata:
    name: default
    namespace: shop
