# Renames the label `team` to `example.com/team` with no moment at which a namespace lacks its objects.
#   1. Apply this config, which takes either label.
#   2. Relabel each namespace in one step: kubectl label namespace shop example.com/team=retail team-
#   3. Drop the old label from the config. `nsconfig diff` shows any namespace that would be lost.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: rename-label
spec:
  labelSelector:
    matchExpressions:
      # A team that has left keeps no access to the namespaces that were retained for it.
      - {key: nsconfig.io/retained, operator: DoesNotExist}
  anyOf:
    - labelSelector:
        matchExpressions: [{key: example.com/team, operator: Exists}]
    - labelSelector:
        matchExpressions: [{key: team, operator: Exists}]
  templates:
    - objectTemplate: |
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata:
          name: team
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
        subjects:
          - kind: Group
            name: {{ index .Labels "example.com/team" | default .Labels.team | quote }}
