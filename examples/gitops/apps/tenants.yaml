apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: tenants
  namespace: argocd
spec:
  project: platform
  destination:
    server: https://kubernetes.default.svc
    namespace: nsconfig
  source:
    repoURL: https://git.example.com/platform.git
    targetRevision: main
    path: examples/gitops/tenants
  syncPolicy:
    # No prune: removing a file should not delete a tenant's namespace.
    automated: {selfHeal: true}
