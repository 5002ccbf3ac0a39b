# Only a namespace that names its own companion gets one.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    argocd.argoproj.io/managed-by: shop-argo
---
apiVersion: v1
kind: Namespace
metadata:
  name: infra
  labels:
    argocd.argoproj.io/managed-by: openshift-gitops
