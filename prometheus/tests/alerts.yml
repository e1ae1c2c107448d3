# promtool test rules prometheus/tests/alerts.yml
# It has a test for each rule in other-alerts.yml.
# In each test the node "bad" must fire, and every other, a near miss, must stay quiet.
rule_files: [../rules/*.yml]
group_eval_order: [rigscope-grafana, rigscope-recording, rigscope-server-metrics, rigscope-servers, rigscope-alerts]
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

  - name: RigscopeServerDown
    interval: 1m
    input_series:
      - { series: 'up{instance="bad"}', values: '1x3 0x90' }
      - { series: 'vllm:num_requests_running{instance="bad"}', values: '0x3 stale' }
      - { series: 'up{instance="bad-from-the-start",job="model-servers"}', values: '0x93' }
      - { series: 'up{instance="fine"}', values: '1x93' }
      - { series: 'vllm:num_requests_running{instance="fine"}', values: '0x93' }
      - { series: 'up{instance="removed"}', values: '1x3 stale' }
      - { series: 'vllm:num_requests_running{instance="removed"}', values: '0x3 stale' }
      - { series: 'up{instance="not-loaded",job="model-servers"}', values: '0x93' }
      - { series: 'scrape_duration_seconds{instance="not-loaded",on_demand="true"}', values: '0.01x93' }
      - { series: 'up{instance="not-a-server"}', values: '1x3 0x90' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeServerDown", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{instance="bad"}', value: 1 }
          - { labels: '{instance="bad-from-the-start"}', value: 1 }

  - name: RigscopeServerStalled
    interval: 1m
    input_series:
      - { series: 'vllm:num_requests_running{instance="bad"}', values: '4x12' }
      - { series: 'vllm:num_requests_waiting{instance="bad"}', values: '0x12' }
      - { series: 'vllm:generation_tokens_total{instance="bad"}', values: '0+100x4 400x8' }
      - { series: 'vllm:prompt_tokens_total{instance="bad"}', values: '9x12' }
      - { series: 'vllm:num_requests_running{instance="idle"}', values: '0x12' }
      - { series: 'vllm:num_requests_waiting{instance="idle"}', values: '0x12' }
      - { series: 'vllm:generation_tokens_total{instance="idle"}', values: '9x12' }
      - { series: 'vllm:prompt_tokens_total{instance="idle"}', values: '9x12' }
      - { series: 'vllm:num_requests_running{instance="embeddings"}', values: '4x12' }
      - { series: 'vllm:num_requests_waiting{instance="embeddings"}', values: '0x12' }
      - { series: 'vllm:generation_tokens_total{instance="embeddings"}', values: '0x12' }
      - { series: 'vllm:prompt_tokens_total{instance="embeddings"}', values: '0+100x12' }
      # llama-server counts a reply's tokens only at its end.
      - { series: 'llamacpp:requests_processing{instance="long-reply"}', values: '1x12' }
      - { series: 'llamacpp:requests_deferred{instance="long-reply"}', values: '0x12' }
      - { series: 'llamacpp:tokens_predicted_total{instance="long-reply"}', values: '9x12' }
      - { series: 'llamacpp:n_decode_total{instance="long-reply"}', values: '0+100x12' }
      - { series: 'trtllm_num_requests_running{instance="bad-tensorrt"}', values: '1x12' }
      - { series: 'trtllm_num_requests_waiting{instance="bad-tensorrt"}', values: '2x12' }
      - { series: 'trtllm_iteration_latency_seconds{instance="bad-tensorrt"}', values: '0.02x12' }
      - { series: 'trtllm_num_requests_running{instance="idle-tensorrt"}', values: '1x12' }
      - { series: 'trtllm_num_requests_waiting{instance="idle-tensorrt"}', values: '0x12' }
      - { series: 'trtllm_iteration_latency_seconds{instance="idle-tensorrt"}', values: '0.02x12' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeServerStalled", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{instance="bad"}', value: 1 }
          - { labels: '{instance="bad-tensorrt"}', value: 1 }

  - name: RigscopeServerQueueGrowing
    interval: 1m
    input_series:
      - { series: 'vllm:num_requests_running{instance="bad"}', values: '8x70' }
      - { series: 'vllm:num_requests_waiting{instance="bad"}', values: '0x10 1+2x60' }
      - { series: 'vllm:num_requests_running{instance="steady"}', values: '8x70' }
      - { series: 'vllm:num_requests_waiting{instance="steady"}', values: '40x70' }
      - { series: 'vllm:num_requests_running{instance="step"}', values: '8x70' }
      - { series: 'vllm:num_requests_waiting{instance="step"}', values: '0x10 40x60' }
      - { series: 'vllm:num_requests_running{instance="draining"}', values: '8x70' }
      - { series: 'vllm:num_requests_waiting{instance="draining"}', values: '200-2x70' }
      - { series: 'vllm:num_requests_running{instance="bursts"}', values: '8x70' }
      - { series: 'vllm:num_requests_waiting{instance="bursts"}', values: '0x10 20 40 60 0 20 40 60 0 20 40 60 0 0x48' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeServerQueueGrowing", alertstate="firing"})
        eval_time: 21m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="RigscopeServerQueueGrowing", alertstate="firing"})
        eval_time: 35m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeServerKvCacheFull
    interval: 1m
    input_series:
      - { series: 'vllm:num_requests_running{instance="bad"}', values: '8x9' }
      - { series: 'vllm:kv_cache_usage_perc{instance="bad"}', values: '1 0.93 1 1 0.93 1 1 0.93 1 1' }
      - { series: 'vllm:num_requests_running{instance="fine"}', values: '8x9' }
      - { series: 'vllm:kv_cache_usage_perc{instance="fine"}', values: '0.9x9' }
      - { series: 'vllm:num_requests_running{instance="peak"}', values: '8x9' }
      - { series: 'vllm:kv_cache_usage_perc{instance="peak"}', values: '0.5x5 1x3' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeServerKvCacheFull", alertstate="firing"})
        eval_time: 9m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
