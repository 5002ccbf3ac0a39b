# The team that a namespace names may edit in it.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: access
spec:
  labelSelector:
    matchExpressions:
      - {key: example.com/team, operator: Exists}
      # A team that has left keeps no access to the namespaces that were retained for it.
      - {key: nsconfig.io/retained, operator: DoesNotExist}
  # A bad commit cannot lock every team out at once.
  pruneLimit: 20
  templates:
    - objectTemplate: |
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata:
          name: team
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
        subjects:
          - apiGroup: rbac.authorization.k8s.io
            kind: Group
            name: team-{{ index .Labels "example.com/team" }}
