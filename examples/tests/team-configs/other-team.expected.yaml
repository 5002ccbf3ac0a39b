notSelected:
- config: NamespaceConfig/retail
  subject: Namespace billing
  why: label example.com/team is "finance", labelSelector wants "retail"
objects:
- apiVersion: v1
  data:
    support: retail@example.com
  kind: ConfigMap
  metadata:
    name: team-settings
    namespace: shop
