# The operator's own rights, whatever its templates render.
cluster:
  - apiGroups: [redhatcop.redhat.io]
    resources: [namespaceconfigs, groupconfigs, userconfigs]
    verbs: [get, list, watch]
  - apiGroups: [redhatcop.redhat.io]
    resources: [namespaceconfigs/status, groupconfigs/status, userconfigs/status]
    verbs: [patch]
  - apiGroups: [nsconfig.io]
    resources: [resourceconfigs]
    verbs: [get, list, watch]
  - apiGroups: [nsconfig.io]
    resources: [resourceconfigs/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [user.openshift.io]
    resources: [groups, users, identities]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - namespaceconfigs.redhatcop.redhat.io
      - groupconfigs.redhatcop.redhat.io
      - userconfigs.redhatcop.redhat.io
      - resourceconfigs.nsconfig.io
    verbs: [get]
  # To see whether an object owns a volume, before it is deleted.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
ownNamespace:
  # Records are ConfigMaps. The signing key and the revisions of roll-outs are Secrets.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
events:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]

# The defaults of `rbac.rules`.
everything:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: ["*"]
readEverything:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch]
