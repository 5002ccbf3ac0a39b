apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: platform-configs
  namespace: argocd
spec:
  project: platform
  destination:
    server: https://kubernetes.default.svc
    namespace: nsconfig
  source:
    repoURL: https://git.example.com/platform.git
    targetRevision: main
    path: examples/gitops/configs
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # On a new cluster, the first sync may come before the chart's CRDs.
    retry:
      limit: 10
      backoff: {duration: 5s, factor: 2, maxDuration: 1m}
