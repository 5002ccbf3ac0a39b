notSelected:
- config: NamespaceConfig/app-project
  subject: Namespace infra
  why: label example.com/team is absent, labelSelector wants it present
objects:
- apiVersion: argoproj.io/v1alpha1
  kind: AppProject
  metadata:
    name: teams
    namespace: infra
  spec:
    destinations:
    - namespace: billing
      server: https://kubernetes.default.svc
    - namespace: shop
      server: https://kubernetes.default.svc
    sourceRepos:
    - https://git.example.com/teams/*
