{{- if .Values.admissionPolicy.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "nsconfig.globalName" . }}
  labels:
    {{- include "nsconfig.labels" . | nindent 4 }}
spec:
  {{- .Files.Get "files/admission-policy-spec.yaml" | nindent 2 }}
{{- /* A forced sync deletes before it creates, so a refused creation would leave no config. */}}
{{- range $operation, $action := dict "CREATE" "Warn" "UPDATE" "Deny" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "nsconfig.globalName" $ }}{{ ternary ".warn" "" (eq $action "Warn") }}
  labels:
    {{- include "nsconfig.labels" $ | nindent 4 }}
spec:
  policyName: {{ include "nsconfig.globalName" $ }}
  validationActions: [{{ $action }}]
  matchResources:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [{{ $operation }}]}
{{- end }}
{{- end }}
