apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: nsconfig
  namespace: argocd
spec:
  project: platform
  destination:
    server: https://kubernetes.default.svc
    namespace: nsconfig
  source:
    repoURL: https://git.example.com/platform.git
    targetRevision: main
    path: charts/nsconfig
    helm:
      valuesObject:
        image:
          repository: registry.example.com/nsconfig
        replicas: 2
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
