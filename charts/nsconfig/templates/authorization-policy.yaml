{{- /* Writing a config grants its author nothing, as RBAC ensures for roles. */}}
{{- if .Values.admissionPolicy.enabled }}
{{- /* A warning in the notes would not do: Argo CD and `helm template` never show them. */}}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail "the admission policies need Kubernetes 1.30. Without them, whoever may write a config can use every right that the operator has. To accept that, set admissionPolicy.enabled=false" }}
{{- end }}
{{- $default := dict }}
{{- with .Values.defaultServiceAccount }}
{{- $default = dict "namespace" (split "/" .)._0 "name" (split "/" .)._1 }}
{{- end }}
{{- /* The keys in `configSelector`: what is left without the operators and their values. */}}
{{- $keys := regexReplaceAll `\s+(not)?in\s*\([^)]*\)|(!=|[=<>])[^,]*` .Values.configSelector "" }}
{{- $selectorKeys := regexFindAll `[^,!\s]+` $keys -1 | default list }}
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
    - name: not-the-garbage-collector
      expression: >-
        !(request.userInfo.username in ['system:kube-controller-manager',
        'system:serviceaccount:kube-system:generic-garbage-collector'])
  variables:
    {{- range $config := list "object" "oldObject" }}
    - name: {{ $config }}Fields
      expression: "{{ $config }} != null ? dyn({{ $config }}) : dyn({})"
    - name: {{ $config }}Metadata
      expression: "{{ $config }} != null ? dyn({{ $config }}.metadata) : dyn({})"
    {{- range $part, $holder := dict "spec" "Fields" "labels" "Metadata" "annotations" "Metadata" }}
    {{- $map := printf "variables.%s%s" $config $holder }}
    - name: {{ $config }}{{ title $part }}
      expression: >-
        '{{ $part }}' in {{ $map }} && type({{ $map }}['{{ $part }}']) == map ? {{ $map }}['{{ $part }}'] : dyn({})
    {{- end }}
    - name: {{ $config }}Managers
      expression: >-
        'managedFields' in variables.{{ $config }}Metadata ? variables.{{ $config }}Metadata['managedFields']
        .filter(entry, 'fieldsV1' in entry && 'f:spec' in entry['fieldsV1'])
        .map(entry, [dyn('manager' in entry ? entry['manager'] : ''), dyn(entry['operation']), dyn(entry['fieldsV1']['f:spec'])]) : dyn([])
    - name: {{ $config }}Reference
      expression: >-
        'serviceAccountRef' in variables.{{ $config }}Spec
        ? variables.{{ $config }}Spec['serviceAccountRef'] : dyn({{ toJson $default }})
    # A reference that is malformed counts as the operator's own rights, which takes the most.
    - name: {{ $config }}HasAccount
      expression: >-
        type(variables.{{ $config }}Reference) == map && ['namespace', 'name'].all(key,
        key in variables.{{ $config }}Reference && type(variables.{{ $config }}Reference[key]) == string
        && variables.{{ $config }}Reference[key].matches('^[a-z0-9.-]+$'))
    {{- end }}
    # For each part of a config, the keys that the request adds, changes or removes.
    {{- range list "Fields" "Spec" "Metadata" "Labels" "Annotations" }}
    {{- $new := printf "variables.object%s" . }}
    {{- $old := printf "variables.oldObject%s" . }}
    - name: changed{{ . }}
      expression: >-
        {{ $new }}.filter(key, !(key in {{ $old }}) || {{ $new }}[key] != {{ $old }}[key])
        + {{ $old }}.filter(key, !(key in {{ $new }}))
    {{- end }}
    - name: isApproval
      expression: >-
        variables.changedSpec.exists(key, key in ['suspend', 'suspendFor'])
        || variables.changedAnnotations.exists(key, key.startsWith('nsconfig.io/'))
    # Who holds a field of the spec decides whether an author's next apply removes it. So does kubectl's annotation.
    - name: changesManagers
      expression: >-
        [[variables.objectManagers, variables.oldObjectManagers], [variables.oldObjectManagers, variables.objectManagers]]
        .exists(sides, sides[0].exists(entry, entry[2].exists(key, !(key in ['.', 'f:suspend', 'f:suspendFor'])
        && !sides[1].exists(other, other[0] == entry[0] && other[1] == entry[1] && key in other[2] && other[2][key] == entry[2][key]))))
    # Annotations hold 256 KiB in all, and an approval needs some of that.
    - name: crowdsAnnotations
      expression: >-
        variables.changedAnnotations.exists(key, !key.startsWith('nsconfig.io/') && key in variables.objectAnnotations)
        && variables.objectAnnotations.map(key, size(string(key)) + size(bytes(string(variables.objectAnnotations[key])))).sum() > 229376
    # An owner that is gone deletes the config, a finalizer keeps it or its objects, and a label moves it to another operator.
    - name: isAuthoring
      expression: >-
        request.operation != 'UPDATE'
        || variables.changedFields.exists(key, !(key in ['metadata', 'spec', 'status']))
        || variables.changedSpec.exists(key, !(key in ['suspend', 'suspendFor']))
        || ('spec' in variables.changedFields && [variables.objectFields, variables.oldObjectFields]
        .exists(fields, 'spec' in fields && fields['spec'] != null && type(fields['spec']) != map))
        || variables.changedMetadata.exists(key, key in ['ownerReferences', 'finalizers'])
        || variables.changedLabels.exists(key, key.startsWith('nsconfig.io/') || key in {{ toJson $selectorKeys }})
        || variables.crowdsAnnotations || variables.changesManagers
        || 'kubectl.kubernetes.io/last-applied-configuration' in variables.changedAnnotations
    - name: needsAuthor
      expression: >-
        variables.isAuthoring || (variables.isApproval
        && !authorizer.group(request.resource.group).resource(request.resource.resource)
        .name(request.name).check('approve').allowed())
    - name: alternative
      expression: >-
        variables.isAuthoring ? '' : '; to approve, retry or suspend, the verb approve on ' + request.resource.resource + ' will do'
  validations:
    # A request counts only with the UID of its config, so none that comes with a creation does.
    - expression: >-
        request.operation != 'UPDATE' ||
        variables.changedAnnotations.all(key,
          !(key == 'nsconfig.io/approve-wave' || key.startsWith('nsconfig.io/retry')) || !(key in variables.objectAnnotations) ||
          string(variables.objectAnnotations[key]).indexOf(' by ') < 0 ||
          string(variables.objectAnnotations[key]).split(' by ', 2)[1] == request.userInfo.username)
      messageExpression: "'an approval or a retry must be in the name of the user who writes it, ' + request.userInfo.username"
      reason: Forbidden
    {{- range $config := list "object" "oldObject" }}
    {{- $account := printf "variables.%sReference" $config }}
    - expression: >-
        !variables.needsAuthor || {{ $config }} == null || !variables.{{ $config }}HasAccount
        || authorizer.group('').resource('serviceaccounts').namespace({{ $account }}['namespace'])
        .name({{ $account }}['name']).check('impersonate').allowed()
      messageExpression: >-
        'this config acts as the ServiceAccount ' + {{ $account }}['namespace'] + '/' + {{ $account }}['name']
        + ', so writing or deleting it takes the right to impersonate that account' + variables.alternative
      reason: Forbidden
    - expression: >-
        !variables.needsAuthor || {{ $config }} == null || variables.{{ $config }}HasAccount
        || authorizer.group(request.resource.group).resource(request.resource.resource)
        .name({{ $config }}.metadata.name).check('escalate').allowed()
      messageExpression: >-
        'this config names no valid serviceAccountRef, so writing or deleting it takes the verb escalate on '
        + request.resource.resource + variables.alternative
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
