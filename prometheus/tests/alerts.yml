# promtool test rules prometheus/tests/alerts.yml
# It has a test for each rule in other-alerts.yml.
# In each test the node "bad" must fire, and every other, a near miss, must stay quiet.
rule_files: [../rules/recording.yml, ../rules/alerts.yml]
group_eval_order: [rigscope-recording, rigscope-alerts]
evaluation_interval: 1m
tests:
  - name: RigscopeExporterDown
    interval: 1m
    input_series:
      - { series: 'up{instance="bad"}', values: '1x5 0x200' }
      - { series: 'up{instance="fine"}', values: '1x205' }
      - { series: 'rigscope_exporter_info{instance="bad"}', values: '1x5' }
      - { series: 'rigscope_exporter_info{instance="fine"}', values: '1x205' }
      - { series: 'up{instance="not-ours"}', values: '0x205' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeExporterDown", alertstate="firing"})
        eval_time: 2h
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeBenchmarkFailed
    interval: 1m
    input_series:
      - { series: 'rigscope_case_last_ok{instance="bad"}', values: '0x2' }
      - { series: 'rigscope_case_last_ok{instance="fine"}', values: '0x2' }
      - { series: 'rigscope_run_info{instance="bad",run_id="r",status="failed"}', values: '1x2' }
      - { series: 'rigscope_run_info{instance="fine",run_id="r",status="interrupted"}', values: '1x2' }
      - { series: 'rigscope_run_end_timestamp_seconds{instance="bad",run_id="r"}', values: '1x2' }
      - { series: 'rigscope_run_end_timestamp_seconds{instance="fine",run_id="r"}', values: '1x2' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeBenchmarkFailed", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeBenchmarkRegressed
    interval: 1m
    input_series:
      - { series: 'rigscope_case_change_ratio{instance="bad",metric="samples_per_second"}', values: '-0.2x2' }
      - { series: 'rigscope_case_change_ratio{instance="fine",metric="samples_per_second"}', values: '0.2x2' }
      - { series: 'rigscope_case_change_ratio{instance="fine",metric="ttft_seconds"}', values: '-0.3x2' }
      - { series: 'rigscope_case_timestamp_seconds{instance="bad"}', values: '1x2' }
      - { series: 'rigscope_case_timestamp_seconds{instance="fine"}', values: '1x2' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeBenchmarkRegressed", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeDeploymentSilent
    interval: 1m
    input_series:
      - { series: 'rigscope_deployment_last_seen_timestamp_seconds{instance="bad"}', values: '1x9' }
      - { series: 'rigscope_deployment_last_seen_timestamp_seconds{instance="fine"}', values: '1x9' }
      - { series: 'rigscope_deployment_heartbeat_interval_seconds{instance="bad"}', values: '30x9' }
      - { series: 'rigscope_deployment_heartbeat_interval_seconds{instance="fine"}', values: '30x9' }
      - { series: 'rigscope_deployment_closed{instance="bad"}', values: '0x9' }
      - { series: 'rigscope_deployment_closed{instance="fine"}', values: '1x9' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeDeploymentSilent", alertstate="firing"})
        eval_time: 9m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
