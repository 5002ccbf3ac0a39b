# Each team's namespace gets a random password once. A second Secret passes it on.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: password
spec:
  labelSelector:
    matchExpressions:
      - {key: example.com/team, operator: Exists}
  subjectCondition: Provisioned
  templates:
    - generate:
        password: {length: 24}
      objectTemplate: |
        apiVersion: v1
        kind: Secret
        metadata:
          name: database
        stringData:
          username: {{ .Name }}
    - objectTemplate: |
        {{- with (lookup "v1" "Secret" .Name "database").data }}
        apiVersion: v1
        kind: Secret
        metadata:
          name: database-url
        stringData:
          url: postgres://{{ $.Name }}:{{ .password | b64dec }}@db.example.com/{{ $.Name }}
        {{- end }}
