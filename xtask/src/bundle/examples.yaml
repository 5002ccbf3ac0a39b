# What OpenShift's console offers as a start for each kind. Each selects only what has asked for it.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata: {name: small-quota}
spec:
  labelSelector: {matchLabels: {example.com/size: small}}
  templates:
    - objectTemplate: |
        apiVersion: v1
        kind: ResourceQuota
        metadata: {name: pods}
        spec: {hard: {pods: "10"}}
---
apiVersion: redhatcop.redhat.io/v1alpha1
kind: GroupConfig
metadata: {name: group-sandboxes}
spec:
  labelSelector: {matchLabels: {example.com/sandbox: "true"}}
  templates:
    - objectTemplate: |
        apiVersion: v1
        kind: Namespace
        metadata: {name: "{{ .Name }}-group-sandbox"}
---
apiVersion: redhatcop.redhat.io/v1alpha1
kind: UserConfig
metadata: {name: user-sandboxes}
spec:
  labelSelector: {matchLabels: {example.com/sandbox: "true"}}
  templates:
    - objectTemplate: |
        apiVersion: v1
        kind: Namespace
        metadata: {name: "{{ .Name }}-user-sandbox"}
---
apiVersion: nsconfig.io/v1alpha1
kind: ResourceConfig
metadata: {name: deployment-accounts}
spec:
  subject: {apiVersion: apps/v1, kind: Deployment}
  labelSelector: {matchLabels: {example.com/account: "true"}}
  templates:
    - objectTemplate: |
        apiVersion: v1
        kind: ServiceAccount
        metadata: {name: "{{ .Name }}"}
