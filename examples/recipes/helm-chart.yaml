# A Helm chart for every team's namespace, installed by Flux. The config is Ready once the releases are.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: helm-chart
spec:
  labelSelector:
    matchExpressions:
      - {key: example.com/team, operator: Exists}
  wait: true
  values:
    version: 1.4.2
  templates:
    - readyWhen: '{{ range .status.conditions }}{{ if eq .type "Ready" }}{{ eq .status "True" }}{{ end }}{{ end }}'
      objectTemplate: |
        apiVersion: helm.toolkit.fluxcd.io/v2
        kind: HelmRelease
        metadata:
          name: gateway
        spec:
          interval: 10m
          chart:
            spec:
              chart: gateway
              version: {{ .Values.version | quote }}
              sourceRef: {kind: HelmRepository, name: platform, namespace: flux-system}
          values:
            host: {{ .Name }}.apps.example.com
