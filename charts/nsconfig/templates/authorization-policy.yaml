{{- /* Writing a config grants its author nothing, as RBAC ensures for roles. */}}
{{- if include "nsconfig.hasPolicies" . }}
{{- $default := dict }}
{{- with .Values.defaultServiceAccount }}
{{- $default = dict "namespace" (split "/" .)._0 "name" (split "/" .)._1 }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "nsconfig.globalName" . }}.authors
  labels:
    {{- include "nsconfig.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [redhatcop.redhat.io]
        apiVersions: ["*"]
        resources: [namespaceconfigs, groupconfigs, userconfigs]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [nsconfig.io]
        apiVersions: ["*"]
        resources: [resourceconfigs]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: more-than-metadata-changes
      expression: request.operation != 'UPDATE' || object.metadata.generation != oldObject.metadata.generation
    - name: not-the-garbage-collector
      expression: >-
        !(request.userInfo.username in ['system:kube-controller-manager',
        'system:serviceaccount:kube-system:generic-garbage-collector'])
  variables:
    {{- range $config := list "object" "oldObject" }}
    - name: {{ $config }}Reference
      expression: >-
        {{ $config }} != null && has({{ $config }}.spec) && type(dyn({{ $config }}.spec)) == map
        && has(dyn({{ $config }}.spec).serviceAccountRef)
        ? dyn({{ $config }}.spec).serviceAccountRef : dyn({{ toJson $default }})
    # A reference that is malformed counts as the operator's own rights, which takes the most.
    - name: {{ $config }}HasAccount
      expression: >-
        type(variables.{{ $config }}Reference) == map && ['namespace', 'name'].all(key,
        key in variables.{{ $config }}Reference && type(variables.{{ $config }}Reference[key]) == string
        && variables.{{ $config }}Reference[key].matches('^[a-z0-9.-]+$'))
    {{- end }}
  validations:
    {{- range $config := list "object" "oldObject" }}
    {{- $account := printf "variables.%sReference" $config }}
    - expression: >-
        {{ $config }} == null || !variables.{{ $config }}HasAccount
        || authorizer.group('').resource('serviceaccounts').namespace({{ $account }}['namespace'])
        .name({{ $account }}['name']).check('impersonate').allowed()
      messageExpression: >-
        'this config acts as the ServiceAccount ' + {{ $account }}['namespace'] + '/' + {{ $account }}['name']
        + ', so writing or deleting it takes the right to impersonate that account'
      reason: Forbidden
    - expression: >-
        {{ $config }} == null || variables.{{ $config }}HasAccount
        || authorizer.group(request.resource.group).resource(request.resource.resource)
        .name({{ $config }}.metadata.name).check('escalate').allowed()
      messageExpression: >-
        'this config names no valid serviceAccountRef, so writing or deleting it takes the verb escalate on '
        + request.resource.resource
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "nsconfig.globalName" . }}.authors
  labels:
    {{- include "nsconfig.labels" . | nindent 4 }}
spec:
  policyName: {{ include "nsconfig.globalName" . }}.authors
  validationActions: [Deny]
{{- end }}
