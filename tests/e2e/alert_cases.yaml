# For `promtool test rules`. Each case says exactly which alerts fire after 90 minutes.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy pair beside another installation's trouble
    interval: 1m
    input_series:
      - &leader {series: 'nsconfig_leader{namespace="ops",job="nsconfig",pod="a"}', values: 1+0x90}
      - &standby {series: 'nsconfig_leader{namespace="ops",job="nsconfig",pod="b"}', values: 0+0x90}
      - {series: 'nsconfig_config_stalled{namespace="other",job="nsconfig",kind="K",config="c"}', values: 1+0x90}
      - {series: 'nsconfig_config_stalled{namespace="ops",job="nsconfig",kind="K",config="brief"}', values: 0+0x80 1+0x9}
      - {series: 'nsconfig_config_objects{namespace="ops",job="nsconfig",kind="K",config="c",state="ready"}', values: 9+0x90}
      - {series: 'nsconfig_orphaned_objects{namespace="ops",job="nsconfig"}', values: 0+0x90}
      - &successes {series: 'nsconfig_api_requests_total{namespace="ops",job="nsconfig",code="200"}', values: 0+10x90}
      - {series: 'nsconfig_api_requests_total{namespace="ops",job="nsconfig",code="404"}', values: 0+99x90}
      - {series: 'nsconfig_queue_wait_seconds_bucket{namespace="ops",job="nsconfig",priority="live",le="1"}', values: 0+5x90}
      - &all_waits {series: 'nsconfig_queue_wait_seconds_bucket{namespace="ops",job="nsconfig",priority="live",le="+Inf"}', values: 0+5x90}
    promql_expr_test:
      - &firing
        expr: count by (alertname) (ALERTS{alertstate="firing",namespace="ops"})
        eval_time: 90m
        exp_samples: []

  - name: no replica
    interval: 1m
    promql_expr_test:
      - &no_leader
        <<: *firing
        exp_samples: [{labels: '{alertname="NsconfigNoLeader"}', value: 1}]

  - name: only a standby
    interval: 1m
    input_series: [*standby]
    promql_expr_test: [*no_leader]

  - name: every fault of a leader
    interval: 1m
    input_series:
      - *leader
      - *successes
      - *all_waits
      - {series: 'nsconfig_config_stalled{namespace="ops",job="nsconfig",kind="K",config="c"}', values: 1+0x90}
      - {series: 'nsconfig_held_deletions{namespace="ops",job="nsconfig",kind="K",config="gone"}', values: 9+0x90}
      - {series: 'nsconfig_config_awaits_approval{namespace="ops",job="nsconfig",kind="K",config="c"}', values: 1+0x90}
      - {series: 'nsconfig_leftover_objects{namespace="ops",job="nsconfig",kind="K",config="gone"}', values: 9+0x90}
      - {series: 'nsconfig_orphaned_objects{namespace="ops",job="nsconfig"}', values: 3+0x90}
      - {series: 'nsconfig_api_requests_total{namespace="ops",job="nsconfig",code="429"}', values: 0+10x90}
      - {series: 'nsconfig_queue_wait_seconds_bucket{namespace="ops",job="nsconfig",priority="live",le="30"}', values: 0+1x90}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {labels: '{alertname="NsconfigApiErrors"}', value: 1}
          - {labels: '{alertname="NsconfigConfigStalled"}', value: 1}
          - {labels: '{alertname="NsconfigDeletionsHeld"}', value: 1}
          - {labels: '{alertname="NsconfigRolloutAwaitsApproval"}', value: 1}
          - {labels: '{alertname="NsconfigLeftoverObjects"}', value: 1}
          - {labels: '{alertname="NsconfigOrphanedObjects"}', value: 1}
          - {labels: '{alertname="NsconfigSlowToReact"}', value: 1}
