# The rights of the chart's roles for people.

# Configs, their usual subjects, the operator's records and lease, and the kinds that configs mostly render. No Secrets.
viewer:
  - apiGroups: [redhatcop.redhat.io]
    resources: [namespaceconfigs, groupconfigs, userconfigs]
    verbs: [get, list, watch]
  - apiGroups: [nsconfig.io]
    resources: [resourceconfigs]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, configmaps, serviceaccounts, resourcequotas, limitranges, persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [user.openshift.io]
    resources: [groups, users, identities]
    verbs: [get, list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]

# Beside a viewer's. The admission policy limits what the patch may change.
approver:
  - apiGroups: [redhatcop.redhat.io]
    resources: [namespaceconfigs, groupconfigs, userconfigs]
    verbs: [patch, approve]
  - apiGroups: [nsconfig.io]
    resources: [resourceconfigs]
    verbs: [patch, approve]

# The admission policy limits these to configs whose account the author may impersonate.
author:
  - apiGroups: [redhatcop.redhat.io]
    resources: [namespaceconfigs, groupconfigs, userconfigs]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [nsconfig.io]
    resources: [resourceconfigs]
    verbs: [get, list, watch, create, update, patch, delete]
