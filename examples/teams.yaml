# Any kind as the subject: one Team gives a namespace for each of its stages.
# A Team that fails does not hold up the others.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teams.platform.example.com
spec:
  group: platform.example.com
  scope: Cluster
  names: {kind: Team, plural: teams}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [group, stages]
              properties:
                group: {type: string}
                stages: {type: array, items: {type: string, enum: [dev, stage, prod]}}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: platform.example.com/v1
kind: Team
metadata:
  name: payments
spec:
  group: payments-developers
  stages: [dev, stage, prod]
---
apiVersion: nsconfig.io/v1alpha1
kind: ResourceConfig
metadata:
  name: teams
spec:
  subject: {apiVersion: platform.example.com/v1, kind: Team}
  subjectCondition: Provisioned
  templates:
    - objectTemplate: |
        {{- range .Object.spec.stages }}
        ---
        apiVersion: v1
        kind: Namespace
        metadata:
          name: {{ $.Name }}-{{ . }}
          labels:
            example.com/team: {{ $.Name }}
            example.com/stage: {{ . }}
        ---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata:
          name: developers
          namespace: {{ $.Name }}-{{ . }}
        roleRef:
          apiGroup: rbac.authorization.k8s.io
          kind: ClusterRole
          name: {{ if eq . "prod" }}view{{ else }}edit{{ end }}
        subjects:
          - kind: Group
            name: {{ $.Object.spec.group | quote }}
        {{- end }}
