# The one file that is applied by hand. It brings in the applications under apps/.
# Their project has no `orphanedResources`, which would warn of the operator's records.
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: platform
  namespace: argocd
spec:
  sourceRepos: [https://git.example.com/platform.git]
  destinations:
    - {server: https://kubernetes.default.svc, namespace: "*"}
  clusterResourceWhitelist:
    - {group: "*", kind: "*"}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: platform
  namespace: argocd
spec:
  project: platform
  destination:
    server: https://kubernetes.default.svc
    namespace: argocd
  source:
    repoURL: https://git.example.com/platform.git
    targetRevision: main
    path: examples/gitops/apps
  syncPolicy:
    automated: {prune: true, selfHeal: true}
