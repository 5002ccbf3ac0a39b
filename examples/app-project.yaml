# One object for all subjects: an Argo CD project that may deploy to every team's namespace.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: app-project
spec:
  labelSelector:
    matchExpressions:
      - {key: example.com/team, operator: Exists}
      # A team that has left keeps no access to the namespaces that were retained for it.
      - {key: nsconfig.io/retained, operator: DoesNotExist}
  templates:
    - scope: Config
      objectTemplate: |
        apiVersion: argoproj.io/v1alpha1
        kind: AppProject
        metadata:
          name: teams
          namespace: infra
        spec:
          sourceRepos: ["https://git.example.com/teams/*"]
          destinations:
          {{- range .Subjects }}
            - server: https://kubernetes.default.svc
              namespace: {{ .Name }}
          {{- end }}
