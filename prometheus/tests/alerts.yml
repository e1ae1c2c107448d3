# promtool test rules prometheus/tests/alerts.yml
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

  - name: RigscopeProbeDown
    interval: 1m
    input_series:
      - { series: 'rigscope_probe_status{instance="bad",reason="hung"}', values: '1x9' }
      - { series: 'rigscope_probe_status{instance="fine",reason="no_device"}', values: '1x9' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeProbeDown", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeGpuDown
    interval: 1m
    input_series:
      - { series: 'rigscope_gpu_up{instance="bad"}', values: '1 1 0x7' }
      - { series: 'rigscope_gpu_up{instance="fine"}', values: '1x4 0 1x3' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeGpuDown", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeGpusMissing
    interval: 1m
    input_series:
      - { series: 'rigscope_expected_gpus{rack="a",instance="bad"}', values: '1x9' }
      - { series: 'rigscope_expected_gpus{instance="fine"}', values: '1x9' }
      - { series: 'rigscope_gpu_up{instance="fine",gpu="0"}', values: '1x9' }
    promql_expr_test:
      - expr: count by (instance, rack) (ALERTS{alertname="RigscopeGpusMissing", alertstate="firing"})
        eval_time: 9m
        exp_samples: [{ labels: '{instance="bad",rack="a"}', value: 1 }]

  - name: RigscopeGpuXidFatal
    interval: 1m
    input_series:
      - { series: 'rigscope_gpu_xid_info{instance="bad",xid="79",action="reboot_host"}', values: '_ _ 1' }
      - { series: 'rigscope_gpu_xid_last_timestamp_seconds{instance="bad",xid="79"}', values: '_ _ 119' }
      - { series: 'rigscope_gpu_xid_info{instance="fine",xid="13",action="restart_application"}', values: '1x2' }
      - { series: 'rigscope_gpu_xid_last_timestamp_seconds{instance="fine",xid="13"}', values: '1x2' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeGpuXidFatal", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeGpuXid
    interval: 1m
    input_series:
      - { series: 'rigscope_gpu_xid_info{instance="bad",xid="13",action="restart_application"}', values: '_ _ 1' }
      - { series: 'rigscope_gpu_xid_last_timestamp_seconds{instance="bad",xid="13"}', values: '_ _ 119' }
      - { series: 'rigscope_gpu_xid_info{instance="fine",xid="43",action="ignore"}', values: '1x2' }
      - { series: 'rigscope_gpu_xid_last_timestamp_seconds{instance="fine",xid="43"}', values: '1x2' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeGpuXid", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeGpuNeedsRecovery
    interval: 1m
    input_series:
      - { series: 'rigscope_gpu_recovery_action{instance="bad"}', values: '2x2' }
      - { series: 'rigscope_gpu_recovery_action{instance="fine"}', values: '0x2' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeGpuNeedsRecovery", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeGpuUncorrectedEcc
    interval: 1m
    input_series:
      - { series: 'rigscope_gpu_ecc_errors_total{instance="bad",type="uncorrected"}', values: '1x2' }
      - { series: 'rigscope_gpu_ecc_errors_total{instance="fine",type="uncorrected"}', values: '0x2' }
      - { series: 'rigscope_gpu_ecc_errors_total{instance="fine",type="corrected"}', values: '9+9x2' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeGpuUncorrectedEcc", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeGpuRemapPending
    interval: 1m
    input_series:
      - { series: 'rigscope_gpu_remap_pending{instance="bad"}', values: '1x9' }
      - { series: 'rigscope_gpu_remap_pending{instance="fine"}', values: '0x9' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeGpuRemapPending", alertstate="firing"})
        eval_time: 9m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeGpuRemapFailed
    interval: 1m
    input_series:
      - { series: 'rigscope_gpu_remap_failed{instance="bad"}', values: '1x2' }
      - { series: 'rigscope_gpu_remap_failed{instance="fine"}', values: '0x2' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeGpuRemapFailed", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeGpuThermalThrottling
    interval: 1m
    input_series:
      - { series: 'rigscope_gpu_throttled{instance="bad",reason="sw_thermal"}', values: '1x5' }
      - { series: 'rigscope_gpu_throttled{instance="fine",reason="sw_thermal"}', values: '0x5' }
      - { series: 'rigscope_gpu_throttled{instance="fine",reason="sw_power_cap"}', values: '1x5' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeGpuThermalThrottling", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeGpuPcieDegraded
    interval: 1m
    input_series:
      - { series: 'rigscope_gpu_pcie_width{instance="bad"}', values: '8x9' }
      - { series: 'rigscope_gpu_pcie_width{instance="fine"}', values: '8x9' }
      - { series: 'rigscope_gpu_pcie_max_width{instance="bad"}', values: '16x9' }
      - { series: 'rigscope_gpu_pcie_max_width{instance="fine"}', values: '16x9' }
      - { series: 'rigscope_gpu_utilization_ratio{instance="bad"}', values: '1x9' }
      - { series: 'rigscope_gpu_utilization_ratio{instance="fine"}', values: '0x9' }
      - { series: 'rigscope_gpu_pcie_width{instance="laptop"}', values: '8x9' }
      - { series: 'rigscope_gpu_pcie_max_width{instance="laptop"}', values: '16x9' }
      - { series: 'rigscope_gpu_utilization_ratio{instance="laptop"}', values: '1x9' }
      - { series: 'rigscope_gpu_info{instance="laptop",model="RTX 4060 Laptop GPU"}', values: '1x9' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeGpuPcieDegraded", alertstate="firing"})
        eval_time: 9m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeGpuNvlinkDown
    interval: 1m
    input_series:
      - { series: 'rigscope_gpu_nvlink_up{instance="bad",gpu="0",link="0"}', values: '1x9' }
      - { series: 'rigscope_gpu_nvlink_up{instance="fine",gpu="0",link="0"}', values: '1x9' }
      - { series: 'rigscope_gpu_nvlink_up{instance="bad",gpu="0",link="1"}', values: '1x9' }
      - { series: 'rigscope_gpu_nvlink_up{instance="fine",gpu="0",link="1"}', values: '1x9' }
      - { series: 'rigscope_gpu_nvlink_up{instance="bad",gpu="1",link="0"}', values: '1x9' }
      - { series: 'rigscope_gpu_nvlink_up{instance="fine",gpu="1",link="0"}', values: '0x9' }
      - { series: 'rigscope_gpu_nvlink_up{instance="bad",gpu="1",link="1"}', values: '0x9' }
      - { series: 'rigscope_gpu_nvlink_up{instance="fine",gpu="1",link="1"}', values: '0x9' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeGpuNvlinkDown", alertstate="firing"})
        eval_time: 9m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeGpuMemoryHeldIdle
    interval: 1m
    input_series:
      - { series: 'rigscope_gpu_memory_used_bytes{instance="bad"}', values: '70x70' }
      - { series: 'rigscope_gpu_memory_used_bytes{instance="fine"}', values: '1x70' }
      - { series: 'rigscope_gpu_memory_total_bytes{instance="bad"}', values: '80x70' }
      - { series: 'rigscope_gpu_memory_total_bytes{instance="fine"}', values: '80x70' }
      - { series: 'rigscope_gpu_utilization_peak_ratio{instance="bad"}', values: '0x70' }
      - { series: 'rigscope_gpu_utilization_peak_ratio{instance="fine"}', values: '0x70' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeGpuMemoryHeldIdle", alertstate="firing"})
        eval_time: 70m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeHcaDown
    interval: 1m
    input_series:
      - { series: 'rigscope_hca_up{instance="bad"}', values: '1x3 0x180' }
      - { series: 'rigscope_hca_up{instance="fine"}', values: '0x183' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeHcaDown", alertstate="firing"})
        eval_time: 3h
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeHcaPortsMissing
    interval: 1m
    input_series:
      - { series: 'rigscope_expected_hca_ports{rack="a",instance="bad"}', values: '1x9' }
      - { series: 'rigscope_expected_hca_ports{instance="fine"}', values: '1x9' }
      - { series: 'rigscope_hca_up{instance="bad",device="a"}', values: '0x9' }
      - { series: 'rigscope_hca_up{instance="fine",device="a"}', values: '1x9' }
      - { series: 'rigscope_hca_up{instance="fine",device="unused"}', values: '0x9' }
    promql_expr_test:
      - expr: count by (instance, rack) (ALERTS{alertname="RigscopeHcaPortsMissing", alertstate="firing"})
        eval_time: 9m
        exp_samples: [{ labels: '{instance="bad",rack="a"}', value: 1 }]

  - name: RigscopeHcaFlapping
    interval: 1m
    input_series:
      - { series: 'rigscope_hca_link_downed_total{instance="bad"}', values: '7x5 8x5 9x5 10x5' }
      - { series: 'rigscope_hca_link_downed_total{instance="fine"}', values: '7x9 8x11' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeHcaFlapping", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeHcaSlow
    interval: 1m
    input_series:
      - { series: 'rigscope_hca_rate_bytes_per_second{instance="bad"}', values: '25x9' }
      - { series: 'rigscope_hca_rate_bytes_per_second{instance="fine"}', values: '1x9' }
      - { series: 'rigscope_expected_hca_rate_bytes_per_second{instance="bad"}', values: '50x9' }
      - { series: 'rigscope_expected_hca_rate_bytes_per_second{instance="fine"}', values: '50x9' }
      - { series: 'rigscope_hca_up{instance="bad"}', values: '1x9' }
      - { series: 'rigscope_hca_up{instance="fine"}', values: '0x9' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeHcaSlow", alertstate="firing"})
        eval_time: 9m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeHcaErrors
    interval: 1m
    input_series:
      - { series: 'rigscope_hca_errors_total{instance="bad",counter="symbol_error"}', values: '0+5x20' }
      - { series: 'rigscope_hca_errors_total{instance="fine",counter="symbol_error"}', values: '40x15 41x5' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeHcaErrors", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeHcaCongested
    interval: 1m
    input_series:
      - { series: 'rigscope_hca_transmit_wait_ticks_total{instance="bad"}', values: '0+120000000x25' }
      - { series: 'rigscope_hca_transmit_wait_ticks_total{instance="fine"}', values: '0+6000x25' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeHcaCongested", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeHcaLinkFull
    interval: 1m
    input_series:
      - { series: 'rigscope_hca_receive_bytes_total{instance="bad"}', values: '0+5700x25' }
      - { series: 'rigscope_hca_receive_bytes_total{instance="fine"}', values: '0+3000x25' }
      - { series: 'rigscope_hca_rate_bytes_per_second{instance="bad"}', values: '100x25' }
      - { series: 'rigscope_hca_rate_bytes_per_second{instance="fine"}', values: '100x25' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeHcaLinkFull", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: RigscopeHcaCounterSaturated
    interval: 1m
    input_series:
      - { series: 'rigscope_hca_saturated{instance="bad",counter="link_downed"}', values: '1x20' }
      - { series: 'rigscope_hca_saturated{instance="fine",counter="link_downed"}', values: '0x20' }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="RigscopeHcaCounterSaturated", alertstate="firing"})
        eval_time: 20m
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
