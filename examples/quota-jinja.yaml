# A quota by the namespace's size label, in Jinja. A new size updates the quota in place. Every
# namespace gets one: a missing or unknown size counts as the smallest.
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: quota
spec:
  templateEngine: Jinja
  templates:
    - objectTemplate: |
        {% set size = labels["example.com/size"] | default("") %}
        {% set cores = {"medium": 8, "large": 16}[size] | default(4) %}
        apiVersion: v1
        kind: ResourceQuota
        metadata:
          name: compute
        spec:
          hard:
            requests.cpu: "{{ cores }}"
            requests.memory: "{{ cores * 4 }}Gi"
