# A namespace asks for copies of Secrets with an annotation:
#   kubectl annotate namespace shop example.com/secrets=wildcard-tls,registry
# Whoever may annotate a namespace chooses the names, so only labelled Secrets of one namespace are on offer:
#   kubectl -n infra label secret wildcard-tls example.com/shared=true
# Without that label, its copies go. Do not `fail` on such a name: a template that fails keeps its objects.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: copy-on-request
spec:
  labelSelector:
    matchExpressions:
      # A team that has left keeps no access to the namespaces that were retained for it.
      - {key: nsconfig.io/retained, operator: DoesNotExist}
  annotationSelector:
    matchExpressions:
      - {key: example.com/secrets, operator: Exists}
  templates:
    - objectTemplate: |
        {{- range index .Annotations "example.com/secrets" | nospace | splitList "," | compact | uniq }}
        {{- $original := lookup "v1" "Secret" "infra" . }}
        {{- if eq (dig "metadata" "labels" "example.com/shared" "" $original) "true" }}
        ---
        apiVersion: v1
        kind: Secret
        metadata:
          name: {{ . }}
        type: {{ $original.type }}
        data: {{ toJson $original.data }}
        {{- end }}
        {{- end }}
