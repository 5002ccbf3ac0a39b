# Three variants of each kind, for kinds.rs. `$NS` is the subject's name.
# They differ where an apply falls short: dependent defaults, list keys, unions and immutable fields.
- type: [v1, Namespace]
  metadata: {name: $NS-fenced}
  variants:
  - {metadata: {labels: {tier: gold}}}
  - {metadata: {labels: {tier: iron, zone: east}, annotations: {owner: ann}}}
  - {metadata: {annotations: {owner: bo}}}
- type: [v1, ResourceQuota]
  metadata: {namespace: $NS-fenced}
  variants:
  - spec: {hard: {pods: 4, requests.cpu: 1000m}}
  - spec: {hard: {requests.memory: 1024Mi, secrets: "9"}}
  - spec: {hard: {pods: 2}, scopes: [BestEffort]}
- type: [v1, LimitRange]
  metadata: {namespace: $NS-fenced}
  variants:
  - spec: {limits: [{type: Container, max: {cpu: 2}}]}
  - spec: {limits: [{type: Container, min: {memory: 0.5Gi}, default: {cpu: 500m}}]}
  - spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 10Gi}}, {type: Pod, max: {cpu: 4}}]}
- type: [v1, ConfigMap]
  variants:
  - {data: {a: one, b: two}}
  - {data: {a: three}, binaryData: {c: AAEC}}
  - {data: {b: four}, immutable: true}
- type: [v1, Secret]
  variants:
  - {stringData: {a: one, b: two}}
  - {data: {a: dGhyZWU=}, type: Opaque}
  - {stringData: {username: ann, password: word}, type: kubernetes.io/basic-auth}
- type: [v1, ServiceAccount]
  variants:
  - {imagePullSecrets: [{name: one}, {name: two}]}
  - {imagePullSecrets: [{name: two}], automountServiceAccountToken: false}
  - {secrets: [{name: three}]}
- type: [v1, Service]
  variants:
  - spec: {selector: {app: a}, ports: [{name: web, port: 80}, {name: dns, port: 53, protocol: UDP}]}
  - spec: {type: NodePort, sessionAffinity: ClientIP, selector: {role: b}, ports: [{name: web, port: 8080, targetPort: 80}]}
  - spec: {clusterIP: None, selector: {app: a}, ports: [{port: 80}]}
- type: [v1, Service]
  metadata: {name: external}
  variants:
  - spec: {type: ExternalName, externalName: db.example.com}
  - spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: a}, ports: [{port: 443}]}
  - spec: {selector: {app: a}, ports: [{port: 443}]}
- type: [v1, Endpoints]
  metadata: {name: outside}
  variants:
  - subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]
  - subsets: [{addresses: [{ip: 192.0.2.2}], ports: [{name: dns, port: 53, protocol: UDP}]}]
  - subsets: [{notReadyAddresses: [{ip: 192.0.2.3}], ports: [{port: 80}]}]
- type: [v1, PersistentVolumeClaim]
  variants:
  - {metadata: {labels: {tier: gold}}, spec: &claim {accessModes: [ReadWriteOnce], storageClassName: none, resources: {requests: {storage: 1024Mi}}}}
  - {metadata: {annotations: {owner: ann}}, spec: *claim}
  - {spec: *claim}
- type: [v1, PersistentVolume]
  metadata: {name: $NS}
  variants:
  - spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1Gi}, nfs: &share {server: nfs.example.com, path: /a}}
  - spec: {accessModes: [ReadWriteMany], capacity: {storage: 2048Mi}, nfs: *share, mountOptions: [hard]}
  - spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1Gi}, nfs: *share, storageClassName: slow}
- type: [v1, Pod]
  variants:
  - spec: {automountServiceAccountToken: false, containers: [{name: app, image: "app:1"}]}
  - spec: {automountServiceAccountToken: false, containers: [{name: app, image: "app:2"}]}
  - spec: {automountServiceAccountToken: false, containers: [{name: app, image: "app:1", env: [{name: A, value: one}]}]}
- type: [apps/v1, Deployment]
  variants:
  - spec:
      replicas: 0
      selector: &selector {matchLabels: {app: a}}
      template: &plain
        metadata: {labels: {app: a}}
        spec:
          serviceAccountName: robot
          containers:
          - name: app
            image: app:latest
            ports: [{containerPort: 80}]
            env: [{name: A, value: one}, {name: B, value: ""}]
            livenessProbe: {httpGet: {path: /, port: 80}}
            volumeMounts: [{name: files, mountPath: /files, readOnly: false}]
          volumes: [{name: files, configMap: {name: files}}]
  - spec:
      replicas: 0
      strategy: {type: Recreate}
      selector: *selector
      template: &other
        metadata: {labels: {app: a}}
        spec:
          containers:
          - name: app
            image: app:2
            ports: [{containerPort: 8080, name: web}]
            env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
            livenessProbe: {exec: {command: ["true"]}}
            resources: {limits: {cpu: 0.5}}
          volumes: [{name: files, secret: {secretName: files}}]
  - spec:
      strategy: {rollingUpdate: {maxSurge: 2}}
      selector: &moved {matchLabels: {app: b}}
      template: &third
        metadata: {labels: {app: b}}
        spec: {containers: [{name: main, image: main}], volumes: [{name: files}], tolerations: [{operator: Exists}]}
- type: [apps/v1, DaemonSet]
  variants:
  - spec: {selector: *selector, template: *plain}
  - spec: {selector: *selector, template: *other, updateStrategy: {type: OnDelete}}
  - spec: {selector: *moved, template: *third}
- type: [apps/v1, StatefulSet]
  variants:
  - spec: {replicas: 0, serviceName: a, selector: *selector, template: *plain}
  - spec: {replicas: 0, serviceName: a, selector: *selector, template: *other, updateStrategy: {type: OnDelete}}
  - spec: {replicas: 0, serviceName: b, selector: *moved, template: *third, volumeClaimTemplates: [{metadata: {name: data}, spec: *claim}]}
- type: [apps/v1, ReplicaSet]
  variants:
  - spec: {replicas: 0, selector: {matchLabels: {set: a}}, template: {metadata: {labels: {set: a}}, spec: {containers: [{name: app, image: app}]}}}
  - spec: {replicas: 0, selector: {matchLabels: {set: a}}, template: {metadata: {labels: {set: a}}, spec: {containers: [{name: app, image: "app:1"}]}}}
  - spec: {minReadySeconds: 5, selector: {matchLabels: {set: b}}, template: {metadata: {labels: {set: b}}, spec: {containers: [{name: app, image: app}]}}}
- type: [batch/v1, Job]
  variants:
  - spec: {suspend: true, template: &once {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}
  - spec: {suspend: true, activeDeadlineSeconds: 6000, template: *once}
  - spec: {suspend: true, completions: 2, template: &again {spec: {restartPolicy: OnFailure, containers: [{name: job, image: "job:2"}]}}}
- type: [batch/v1, CronJob]
  variants:
  - spec: {schedule: 0 0 30 2 *, jobTemplate: {spec: {template: *once}}}
  - spec: {schedule: 0 1 30 2 *, concurrencyPolicy: Forbid, jobTemplate: {spec: {template: *again}}}
  - spec: {schedule: 0 0 30 2 *, suspend: true, jobTemplate: {spec: {backoffLimit: 1, template: *once}}}
- type: [autoscaling/v2, HorizontalPodAutoscaler]
  variants:
  - spec: {maxReplicas: 3, scaleTargetRef: &absent {apiVersion: apps/v1, kind: Deployment, name: absent}}
  - spec: {maxReplicas: 5, minReplicas: 2, scaleTargetRef: *absent, metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1024Mi}}}]}
  - spec: {maxReplicas: 3, scaleTargetRef: *absent, behavior: {scaleDown: {stabilizationWindowSeconds: 60}}}
- type: [policy/v1, PodDisruptionBudget]
  variants:
  - spec: {minAvailable: 1, selector: *selector}
  - spec: {maxUnavailable: 50%, selector: *moved}
  - spec: {minAvailable: 2, selector: {}}
- type: [networking.k8s.io/v1, NetworkPolicy]
  variants:
  - spec: {podSelector: {}, ingress: [{from: [{podSelector: {}}]}]}
  - spec: {podSelector: *selector, egress: [{ports: [{port: 53}]}]}
  - spec: {podSelector: {}, policyTypes: [Egress], ingress: []}
- type: [networking.k8s.io/v1, Ingress]
  variants:
  - spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
  - spec: {defaultBackend: {service: {name: web, port: {name: web}}}, tls: [{hosts: [a.example.com]}]}
  - spec: {rules: [{host: a.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}
- type: [networking.k8s.io/v1, IngressClass]
  metadata: {name: $NS}
  variants:
  - spec: {controller: example.com/one}
  - spec: {controller: example.com/one, parameters: {kind: Settings, name: a}}
  - spec: {controller: example.com/two}
- type: [discovery.k8s.io/v1, EndpointSlice]
  variants:
  - {addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}], ports: [{port: 80}]}
  - {addressType: IPv4, endpoints: [{addresses: [192.0.2.2], zone: east}]}
  - {addressType: IPv6, endpoints: [{addresses: ["2001:db8::1"]}], ports: [{name: web, port: 80}]}
- type: [rbac.authorization.k8s.io/v1, Role]
  variants: &roles
  - rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
  - rules: [{apiGroups: [apps], resources: [deployments], resourceNames: [a], verbs: [get, patch]}]
  - rules: []
- type: [rbac.authorization.k8s.io/v1, ClusterRole]
  metadata: {name: $NS}
  variants: *roles
- type: [rbac.authorization.k8s.io/v1, RoleBinding]
  variants: &bindings
  - {roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: Group, name: $NS}]}
  - {roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: robot, namespace: $NS}, {kind: User, name: $NS}]}
  - {roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}}
- type: [rbac.authorization.k8s.io/v1, ClusterRoleBinding]
  metadata: {name: $NS}
  variants: *bindings
- type: [storage.k8s.io/v1, StorageClass]
  metadata: {name: $NS}
  variants:
  - {provisioner: example.com/disks, parameters: {copies: "1"}}
  - {provisioner: example.com/disks, parameters: {copies: "1"}, allowVolumeExpansion: true}
  - {provisioner: example.com/tapes, reclaimPolicy: Retain}
- type: [scheduling.k8s.io/v1, PriorityClass]
  metadata: {name: $NS}
  variants:
  - {value: 1}
  - {value: 1, description: low, globalDefault: false}
  - {value: 2, preemptionPolicy: Never}
- type: [node.k8s.io/v1, RuntimeClass]
  metadata: {name: $NS}
  variants:
  - {handler: one}
  - {handler: one, overhead: {podFixed: {cpu: 0.25}}}
  - {handler: two, scheduling: {nodeSelector: {zone: east}}}
- type: [coordination.k8s.io/v1, Lease]
  variants:
  - spec: {holderIdentity: ann}
  - spec: {holderIdentity: bo, leaseDurationSeconds: 5}
  - spec: {leaseTransitions: 1}
- type: [admissionregistration.k8s.io/v1, ValidatingWebhookConfiguration]
  metadata: {name: $NS}
  variants: &webhooks
  - webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/"}}]
  - webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: a, namespace: $NS}}, failurePolicy: Ignore}]
  - webhooks: [{name: b.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/"}, rules: [{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]}]
- type: [admissionregistration.k8s.io/v1, MutatingWebhookConfiguration]
  metadata: {name: $NS}
  variants: *webhooks
- type: [$ID.example.com/v1, Widget]
  variants:
  - spec: {size: 1, parts: [a, b], limits: {cpu: one}}
  - spec: {size: 2, parts: [], limits: {cpu: null, memory: two}}
  - {spec: {shape: round}, extra: true}
