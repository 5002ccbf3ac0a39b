notSelected:
- config: NamespaceConfig/endpoints
  subject: Namespace blog
  why: "no entry of anyOf holds: label example.com/size is absent, labelSelector wants \"large\"; the name is \"blog\", matchRegex wants all of it to match `vip-.*`"
objects:
- apiVersion: v1
  data:
    summary: "{{ $labels.pod }} is down"
  kind: ConfigMap
  metadata:
    name: alert-text
    namespace: vip-lounge
- apiVersion: v1
  data:
    api: https://api.vip-lounge.apps.example.com
    web: https://vip-lounge.apps.example.com
  kind: ConfigMap
  metadata:
    name: endpoints
    namespace: vip-lounge
