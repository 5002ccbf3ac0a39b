notSelected:
- config: GroupConfig/sandboxes
  subject: Group auditors
  why: the name is "auditors", matchRegex wants all of it to match `team-[a-z0-9]+`
objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    name: team-retail-sandbox
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: members
    namespace: team-retail-sandbox
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: admin
  subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: team-retail
