# Someone else has a namespace of the companion's name, which is a conflict.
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
  name: shop-argo
---
# Conflicts are found only among kinds that are known.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: argocds.argoproj.io
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: ArgoCD, plural: argocds}
