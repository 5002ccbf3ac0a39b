# Holds every namespace to the `restricted` Pod Security level, but for those that are listed here.
# No label of a tenant's choosing exempts it. The namespaces are not owned: when the config goes, the
# labels return to what they were.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: pod-security
spec:
  labelSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: [infra]}
  templates:
    - objectTemplate: |
        apiVersion: v1
        kind: Namespace
        metadata:
          name: {{ .Name }}
          labels:
            pod-security.kubernetes.io/enforce: restricted
            pod-security.kubernetes.io/warn: restricted
