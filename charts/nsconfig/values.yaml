image:
  # Build the image with `cargo xtask image` or the Dockerfile, and name your copy here.
  repository: localhost/nsconfig
  # The default is the chart's version.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads and the others stand by. More than one also gives a PodDisruptionBudget.
replicas: 1

# Only these namespaces are selected, and `rbac.rules` hold only in them. They must exist.
watchNamespaces: []
# Only namespaces with these labels are selected, such as "tier in (dev,test)".
namespaceSelector: ""
# Only configs with these labels belong to this installation.
configSelector: ""
# Lets configs select default, openshift, kube-* and openshift-*.
allowSystemNamespaces: false
# NAMESPACE/NAME of the account for configs that have no serviceAccountRef.
defaultServiceAccount: ""

# How long an object must have been unwanted before it is deleted, such as 2m. The default is 30s, and
# 10m for a deleted config with more than 10 subjects.
deletionGrace: ""
# Kinds that are kept as namespaces, volumes and CRDs are.
retainKinds: []
# text or json.
logFormat: text
# error, warn, info, or debug, which adds a line for every write.
logLevel: info
extraArgs: []
extraEnv: []

crds:
  # Installed and upgraded with the chart, and never removed by it. Turn off in a second installation.
  enabled: true
admissionPolicy:
  # Lets people write only configs whose rights they hold, and names the mistakes in a config when it
  # is applied. Before Kubernetes 1.30, the chart installs only with this turned off.
  enabled: true

serviceAccount:
  create: true
  # The default is the release's name.
  name: ""
  annotations: {}

rbac:
  # The operator's roles, and unbound ClusterRoles for a viewer, an approver and an author.
  create: true
  # Rights over what the templates render and look up. Left unset: every right, or with
  # `defaultServiceAccount`, reading everything. [] grants none.
  rules: null
  # Rights that hold in the whole cluster, also with `watchNamespaces`.
  clusterRules: []
  # With `watchNamespaces`: other namespaces that templates name, where `rules` hold too.
  extraNamespaces: []
  # NAMESPACE/NAME of each account that a serviceAccountRef may name.
  impersonate: []

ports:
  metrics: 8080
  probes: 8081

monitoring:
  # These two need the Prometheus operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Enough for 10,000 namespaces with five objects each; see docs/performance.md.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    cpu: "2"
    memory: 1Gi

# No user id: the image has one, and OpenShift assigns its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# The default spreads replicas over nodes.
affinity: {}
