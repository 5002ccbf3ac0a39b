failures:
- config: NamespaceConfig/gitops-config
  subject: Namespace shop
  why: "spec.templates[0].objectTemplate: Conflict: Namespace shop-argo: Namespace shop-argo exists and was not made by nsconfig; state an adoptionPolicy, or run `nsconfig adopt`"
- config: NamespaceConfig/gitops-config
  subject: Namespace shop
  why: "spec.templates[1].objectTemplate: Conflict: ArgoCD shop-argo/argocd: Namespace shop-argo exists and was not made by nsconfig; state an adoptionPolicy, or run `nsconfig adopt`"
- config: NamespaceConfig/gitops-config
  subject: Namespace shop
  why: "spec.templates[2].objectTemplate: Conflict: ResourceQuota shop-argo/argocd: Namespace shop-argo exists and was not made by nsconfig; state an adoptionPolicy, or run `nsconfig adopt`"
notSelected:
- config: NamespaceConfig/gitops-config
  subject: Namespace shop-argo
  why: label argocd.argoproj.io/managed-by is absent, labelMatchTemplate wants it present
objects: []
