# Namespaces to try the examples on, in a cluster or with `nsconfig render`.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    argocd.argoproj.io/managed-by: shop-argo
    example.com/team: retail
    example.com/size: large
---
apiVersion: v1
kind: Namespace
metadata:
  name: infra
  labels:
    argocd.argoproj.io/managed-by: openshift-gitops
    example.com/stage: canary
