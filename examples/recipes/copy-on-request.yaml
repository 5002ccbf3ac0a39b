# A namespace asks for copies of Secrets with an annotation:
#   kubectl annotate namespace shop example.com/secrets=wildcard-tls,registry
# Whoever may annotate a namespace chooses the names, so only labelled Secrets of one namespace are on offer:
#   kubectl -n infra label secret wildcard-tls example.com/shared=true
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
        {{- if ne (dig "metadata" "labels" "example.com/shared" "" $original) "true" }}
        {{- fail "a Secret that is asked for is not on offer" }}
        {{- end }}
        ---
        apiVersion: v1
        kind: Secret
        metadata:
          name: {{ . }}
        type: {{ $original.type }}
        data: {{ toJson $original.data }}
        {{- end }}
