notSelected:
- config: NamespaceConfig/gitops-config
  subject: Namespace infra
  why: label argocd.argoproj.io/managed-by is "openshift-gitops", the template gives "infra-argo"
- config: NamespaceConfig/gitops-config
  subject: Namespace shop-argo
  why: it descends from this config
objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    name: shop-argo
- apiVersion: argoproj.io/v1beta1
  kind: ArgoCD
  metadata:
    name: argocd
    namespace: shop-argo
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    name: argocd
    namespace: shop-argo
  spec:
    hard:
      pods: "10"
