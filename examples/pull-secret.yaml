# Copies a pull secret to every namespace, and adds it to the default ServiceAccount beside the
# entries that are there. A change to the original reaches every copy. Create the original with:
#   kubectl -n default create secret docker-registry registry --docker-server=... --docker-username=... --docker-password=...
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: pull-secret
spec:
  labelSelector:
    matchExpressions:
      # A team that has left keeps no access to the namespaces that were retained for it.
      - {key: nsconfig.io/retained, operator: DoesNotExist}
  templates:
    # Without the original this fails, and the copies stay. An `if` around it would delete them.
    - objectTemplate: |
        {{- $original := lookup "v1" "Secret" "default" "registry" }}
        {{- $data := required "the Secret default/registry is missing" $original.data }}
        {{- $login := required "the Secret default/registry has no .dockerconfigjson" (index $data ".dockerconfigjson") }}
        apiVersion: v1
        kind: Secret
        metadata:
          name: registry
        type: kubernetes.io/dockerconfigjson
        data:
          .dockerconfigjson: {{ $login }}
    - objectTemplate: |
        apiVersion: v1
        kind: ServiceAccount
        metadata:
          name: default
        imagePullSecrets:
          - name: registry
