{{- /* Roles for people. They are bound to nobody, and aggregated into no other role. */}}
{{- if .Values.rbac.create }}
{{- $rules := .Files.Get "files/user-rules.yaml" | fromYaml }}
{{- $roles := dict "viewer" $rules.viewer }}
{{- /* Without the admission policy, whoever may patch a config has all of the operator's rights. */}}
{{- if .Values.admissionPolicy.enabled }}
{{- $_ := set $roles "approver" (concat $rules.viewer $rules.approver) }}
{{- $_ := set $roles "author" $rules.author }}
{{- end }}
{{- range $name, $granted := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nsconfig.globalName" $ }}:{{ $name }}
  labels:
    {{- include "nsconfig.labels" $ | nindent 4 }}
rules:
  {{- toYaml $granted | nindent 2 }}
{{- end }}
{{- end }}
