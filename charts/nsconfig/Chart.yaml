apiVersion: v2
name: nsconfig
description: Keeps templated Kubernetes objects in place for every namespace that a NamespaceConfig selects
type: application
# `cargo xtask generate` keeps both versions equal to the crate's.
version: 0.3.0
appVersion: 0.3.0
# The CRDs hold CEL rules.
kubeVersion: ">=1.25.0-0"
keywords: [namespaces, multi-tenancy, gitops, operator]
