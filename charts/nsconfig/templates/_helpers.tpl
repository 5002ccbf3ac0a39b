{{- define "nsconfig.name" -}}
{{- ternary .Release.Name (printf "%s-nsconfig" .Release.Name) (contains "nsconfig" .Release.Name) -}}
{{- end -}}

{{/* For objects outside the release's namespace, where releases of one name would collide. */}}
{{- define "nsconfig.globalName" -}}
{{- include "nsconfig.name" . }}.{{ .Release.Namespace -}}
{{- end -}}

{{- define "nsconfig.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "nsconfig.name" .) -}}
{{- end -}}

{{- define "nsconfig.selectorLabels" -}}
app.kubernetes.io/name: nsconfig
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "nsconfig.labels" -}}
{{ include "nsconfig.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Of an object in the release's namespace. It ends in the labels, so that more can follow. */}}
{{- define "nsconfig.metadata" -}}
name: {{ include "nsconfig.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "nsconfig.labels" . | nindent 2 }}
{{- end -}}

{{/* A role and its binding to the operator. Takes root, suffix, rules and, for a Role, namespace. */}}
{{- define "nsconfig.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- $name := printf "%s:%s" (include "nsconfig.globalName" .root) .suffix -}}
{{- $metadata := dict "name" $name "labels" (include "nsconfig.labels" .root | fromYaml) -}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "nsconfig.serviceAccount" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}
