# The chart narrows each selector to the series of its own installation.
groups:
  - name: nsconfig
    rules:
      - alert: NsconfigNoLeader
        expr: absent(nsconfig_leader{RELEASE}) or max by (namespace, job) (nsconfig_leader{RELEASE}) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No nsconfig replica is leading.
          description: New namespaces get no objects and drift is not repaired. Check the pods, their logs and the Lease in {{ $labels.namespace }}.
      - alert: NsconfigConfigStalled
        expr: max by (namespace, job, kind, config) (nsconfig_config_stalled{RELEASE}) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A config keeps failing, or its roll-out has halted.
          description: "`nsconfig status {{ $labels.config }}` lists the failures of this {{ $labels.kind }}."
      - alert: NsconfigRolloutAwaitsApproval
        expr: max by (namespace, job, kind, config) (nsconfig_config_awaits_approval{RELEASE}) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: A roll-out has waited an hour for a person.
          description: "`nsconfig status {{ $labels.config }}` says for what, and `nsconfig approve {{ $labels.config }}` lets it go on."
      - alert: NsconfigDeletionsHeld
        expr: max by (namespace, job, kind, config) (nsconfig_held_deletions{RELEASE}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Deletions wait for approval.
          description: "`nsconfig status --held` says which and why, and `nsconfig approve {{ $labels.config }}` lets them go."
      - alert: NsconfigLeftoverObjects
        expr: max by (namespace, job, kind, config) (nsconfig_leftover_objects{RELEASE}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The objects of a deleted config do not go.
          description: "`nsconfig status {{ $labels.config }}` and the operator's log say what is in the way."
      - alert: NsconfigOrphanedObjects
        expr: max by (namespace, job) (nsconfig_orphaned_objects{RELEASE}) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Objects are kept for a config that is missing.
          description: "{{ $value }} objects lost their config with its CRD or in a restore. Nothing enforces them until it is applied again."
      - alert: NsconfigSlowToReact
        expr: histogram_quantile(0.9, sum by (namespace, job, le) (rate(nsconfig_queue_wait_seconds_bucket{RELEASE,priority="live"}[10m]))) > 10
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: New namespaces and drift wait more than 10 s for their turn.
          description: Check the operator's CPU and the API server's latency.
      - alert: NsconfigApiErrors
        expr: |
          sum by (namespace, job) (rate(nsconfig_api_requests_total{RELEASE,code!~"[23]..|40.|41.|42[0-8]"}[10m]))
            / sum by (namespace, job) (rate(nsconfig_api_requests_total{RELEASE}[10m])) > 0.2
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: More than a fifth of nsconfig's API requests are throttled, fail on the server or get no answer.
          description: Check the API server, its admission webhooks and the operator's log.
