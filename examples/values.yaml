# The domain is in one place, the templates share a helper, and one template's braces are text.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: endpoints
spec:
  anyOf:
    - labelSelector:
        matchLabels: {example.com/size: large}
    - matchRegex: {name: vip-.*}
  values:
    domain: apps.example.com
  helpers: |
    {{ define "host" }}{{ .Name }}.{{ .Values.domain }}{{ end }}
  templates:
    - objectTemplate: |
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: endpoints
        data:
          web: https://{{ include "host" . }}
          api: https://api.{{ include "host" . }}
    - raw: true
      objectTemplate: |
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: alert-text
        data:
          summary: "{{ $labels.pod }} is down"
