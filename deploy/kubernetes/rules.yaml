# Made by `make generate` from prometheus/rules/.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: rigscope
spec:
  groups:
  - name: rigscope-recording
    rules:
    - record: fleet:rigscope_gpu_utilization_ratio:avg
      expr: avg(rigscope_gpu_utilization_ratio)
    - record: fleet:rigscope_gpu_memory_used:ratio
      expr: sum(rigscope_gpu_memory_used_bytes) / sum(rigscope_gpu_memory_total_bytes)
    - record: fleet:rigscope_gpu_power_watts:sum
      expr: sum(rigscope_gpu_power_watts)
    - record: gpu:rigscope_gpu_nvlink_up:sum
      expr: sum without (link) (rigscope_gpu_nvlink_up)
    - record: instance:rigscope_exporter:seen
      expr: group by (job, instance) (rigscope_exporter_info) or (max_over_time(instance:rigscope_exporter:seen[1h])
        and on (job, instance) up)
    - record: port:rigscope_hca_last_up:timestamp
      expr: timestamp(rigscope_hca_up == 1) or max_over_time(port:rigscope_hca_last_up:timestamp[10m])
        > time() - 86400
  - name: rigscope-alerts
    rules:
    - alert: RigscopeExporterDown
      expr: up == 0 and on (job, instance) (instance:rigscope_exporter:seen or up{job=~".*rigscope.*"})
      for: 2m
      labels:
        severity: critical
      annotations:
        summary: The exporter on {{ $labels.instance }} does not answer.
        description: Check that the node is up and its port open, then `systemctl
          status rigscope-exporter`. Until the exporter is back, no other alert can
          fire for this node. For an exporter that has never answered, this alert
          fires only if the name of its scrape job contains `rigscope`.
    - alert: RigscopeProbeDown
      expr: rigscope_probe_status{reason!~"ok|no_device|disabled|starting"}
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: The probe {{ $labels.probe }} on {{ $labels.instance }} is down ({{
          $labels.reason }}).
        description: The exporter's page and the Node dashboard say how to fix the
          probe.
    - alert: RigscopeGpuDown
      expr: rigscope_gpu_up == 0
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} is lost or hung.
        description: Drain the node. Look for XIDs in `dmesg`, and reboot. If this
          happens again, reseat or replace the GPU.
    - alert: RigscopeGpusMissing
      expr: rigscope_expected_gpus > on (job, instance) group_left () (count by (job,
        instance) (rigscope_gpu_up) or on (job, instance) 0 * rigscope_expected_gpus)
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: '{{ $labels.instance }} has fewer GPUs than the {{ $value }} expected.'
        description: Drain the node. If `lspci` does not list the GPU, power-cycle
          the node. Otherwise check `dmesg`. If the GPU was removed on purpose, change
          `expect.gpus`.
    - alert: RigscopeGpuXidFatal
      expr: rigscope_gpu_xid_info{action=~"reset_gpu|reboot_host|check_power_cabling|ecc_workflow|nvlink_workflow"}
        and ignoring (action) time() - rigscope_gpu_xid_last_timestamp_seconds < 3600
      labels:
        severity: critical
      annotations:
        summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} reported XID {{ $labels.xid
          }} ({{ $labels.action }}).
        description: Drain the node, and save the output of `nvidia-bug-report.sh`
          for the vendor. If the `action` label says to reboot or to check the power
          cables, do that. Otherwise stop the exporter and reset the GPU with `nvidia-smi
          -r`. For `nvlink_workflow`, reset all GPUs together. The alert ends an hour
          after the last event, or when the exporter restarts.
    - alert: RigscopeGpuXid
      expr: rigscope_gpu_xid_info{action!~"reset_gpu|reboot_host|check_power_cabling|ecc_workflow|nvlink_workflow|ignore"}
        and ignoring (action) time() - rigscope_gpu_xid_last_timestamp_seconds < 900
      labels:
        severity: warning
      annotations:
        summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} reported XID {{ $labels.xid
          }} ({{ $labels.action }}).
        description: If the action is `restart_application`, suspect the GPU only
          if different applications get that XID on the same GPU. For any other action,
          look up the line from `dmesg` in NVIDIA's XID catalogue.
    - alert: RigscopeGpuNeedsRecovery
      expr: rigscope_gpu_recovery_action > 0
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: The driver asks for recovery action {{ $value }} on GPU {{ $labels.gpu
          }} of {{ $labels.instance }}.
        description: Drain the node. `nvidia-smi -q` names the action. `dmesg` shows
          the cause, even if the exporter received no XID. Stop the exporter before
          a reset.
    - alert: RigscopeGpuUncorrectedEcc
      expr: rigscope_gpu_ecc_errors_total{type="uncorrected"} > 0
      labels:
        severity: critical
      annotations:
        summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} has had {{ $value
          }} uncorrected memory errors.
        description: Jobs that ran on this GPU may have wrong results. Drain the node,
          stop the exporter and reset the GPU, which remaps the row and clears the
          count.
    - alert: RigscopeGpuRemapPending
      expr: rigscope_gpu_remap_pending == 1
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} needs a reset to
          replace a memory row.
        description: Drain the node when you can, stop the exporter, and run `nvidia-smi
          -r`.
    - alert: RigscopeGpuRemapFailed
      expr: rigscope_gpu_remap_failed == 1
      labels:
        severity: critical
      annotations:
        summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} could not replace
          a memory row.
        description: Take the GPU out of service, and ask its vendor for a replacement.
    - alert: RigscopeGpuThermalThrottling
      expr: max without (reason) (avg_over_time(rigscope_gpu_throttled{reason=~"sw_thermal|hw_thermal"}[1m]))
        >= 0.5
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} is thermally throttled.
        description: Check the fans, the filters and the inlet temperature. If only
          one GPU is hot, suspect its heat sink. Until it is repaired, lower its power
          limit with `nvidia-smi -pl`.
    - alert: RigscopeGpuPcieDegraded
      expr: (rigscope_gpu_pcie_width < rigscope_gpu_pcie_max_width or rigscope_gpu_pcie_generation
        < rigscope_gpu_pcie_max_generation) and rigscope_gpu_utilization_ratio > 0.3
        unless on (instance, uuid) rigscope_gpu_info{model=~".*(Laptop|Max-Q Design|Mobile).*"}
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} is under load, but
          its PCIe link has fewer lanes or a lower generation than its maximum.
        description: Reseat the GPU and its riser, and check the slot's settings in
          the BIOS. If the slot has no more lanes, silence this alert.
    - alert: RigscopeGpuNvlinkDown
      expr: gpu:rigscope_gpu_nvlink_up:sum < gpu:rigscope_gpu_nvlink_up:sum offset
        1h or (gpu:rigscope_gpu_nvlink_up:sum > 0) < on (job, instance) group_left
        () max by (job, instance) (gpu:rigscope_gpu_nvlink_up:sum)
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} has only {{ $value
          }} NVLinks up.
        description: Drain the node. Check `nvidia-smi nvlink -s` and the fabric manager's
          log, then stop the exporter and reset all the node's GPUs together.
    - alert: RigscopeGpuMemoryHeldIdle
      expr: rigscope_gpu_memory_used_bytes / rigscope_gpu_memory_total_bytes > 0.25
        and rigscope_gpu_utilization_peak_ratio < 0.02
      for: 1h
      labels:
        severity: info
      annotations:
        summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} holds memory and
          has done no work for an hour.
        description: The Node dashboard shows who holds the memory. The cause may
          be a forgotten notebook, a hung job, or a server with no traffic.
    - alert: RigscopeHcaDown
      expr: rigscope_hca_up == 0 and port:rigscope_hca_last_up:timestamp
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: Port {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance
          }} went down.
        description: Check the cable, the switch's port and the subnet manager (`ibstat`).
          After a day the port counts as unused, and this alert ends. To keep an alert,
          set `expect.hca-ports`.
    - alert: RigscopeHcaPortsMissing
      expr: rigscope_expected_hca_ports > on (job, instance) group_left () (sum by
        (job, instance) (rigscope_hca_up) or on (job, instance) 0 * rigscope_expected_hca_ports)
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: '{{ $labels.instance }} has fewer active RDMA ports than the {{ $value
          }} expected.'
        description: The Fabric dashboard shows which port is down. If an adapter
          is not listed at all, see `lspci` and `dmesg`.
    - alert: RigscopeHcaFlapping
      expr: increase(rigscope_hca_link_downed_total[30m]) > 2.5
      labels:
        severity: warning
      annotations:
        summary: Port {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance
          }} keeps going down.
        description: Clean and reseat the cable at both ends, and replace the cable
          if that does not help. Drain the node until then, because each link failure
          can end a job.
    - alert: RigscopeHcaSlow
      expr: (rigscope_hca_rate_bytes_per_second < on (job, instance) group_left ()
        rigscope_expected_hca_rate_bytes_per_second or rigscope_hca_rate_bytes_per_second
        < rigscope_hca_rate_bytes_per_second offset 1h or rigscope_hca_rate_bytes_per_second
        < rigscope_hca_rate_bytes_per_second offset 1d) and rigscope_hca_up == 1
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: Port {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance
          }} is slower than expected, or slower than before.
        description: The link came up with fewer lanes or at a lower speed. Reseat
          or replace the cable.
    - alert: RigscopeHcaErrors
      expr: sum without (counter) (rate(rigscope_hca_errors_total[5m])) > 0
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Port {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance
          }} has continuous errors.
        description: Symbol and receive errors point to the cable or a transceiver.
          Completion errors may be caused by a job.
    - alert: RigscopeHcaCongested
      expr: rate(rigscope_hca_transmit_wait_ticks_total[5m]) > 1e6 or sum without
        (counter) (rate(rigscope_hca_congestion_events_total[5m])) > 1000
      for: 15m
      labels:
        severity: info
      annotations:
        summary: Port {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance
          }} is congested.
        description: Look for an oversubscribed uplink or a slow receiver. The thresholds
          are only a starting point. Set them from the values that your fabric shows
          when it is quiet.
    - alert: RigscopeHcaLinkFull
      expr: rate(rigscope_hca_transmit_bytes_total[5m]) / rigscope_hca_rate_bytes_per_second
        > 0.9 or rate(rigscope_hca_receive_bytes_total[5m]) / rigscope_hca_rate_bytes_per_second
        > 0.9
      for: 15m
      labels:
        severity: info
      annotations:
        summary: Port {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance
          }} uses over 90% of its link rate.
        description: The network is the limit. On the Fabric dashboard, check that
          the other ports carry their share.
    - alert: RigscopeHcaCounterSaturated
      expr: rigscope_hca_saturated == 1
      for: 15m
      labels:
        severity: info
      annotations:
        summary: The counter {{ $labels.counter }} of {{ $labels.device }}/{{ $labels.port
          }} on {{ $labels.instance }} is stuck at its maximum.
        description: The counter's rate reads zero, so alerts that use it cannot fire.
          Find out why the counter filled up, then reset it with `perfquery -R -C
          DEVICE -P PORT`.
    - alert: RigscopeBenchmarkFailed
      expr: rigscope_case_last_ok == 0 and ignoring (run_id, status, group_id) (rigscope_run_info{status="failed"}
        and on (job, instance, run_id) time() - rigscope_run_end_timestamp_seconds
        < 86400)
      labels:
        severity: warning
      annotations:
        summary: The last {{ $labels.kind }} run of {{ $labels.subject }} on {{ $labels.hostname
          }} failed.
        description: '`rigscope runs show --status failed` on that host gives the
          reason; for the systemd timer''s runs, add `--data-dir /var/lib/rigscope-benchmark`.
          The alert ends with a successful run, or after a day.'
    - alert: RigscopeBenchmarkRegressed
      expr: (rigscope_case_change_ratio{metric=~"output_tokens_per_second|samples_per_second|memory_bandwidth_bytes_per_second|matmul_flops_per_second"}
        < -0.1 or rigscope_case_change_ratio{metric=~"ttft_seconds|tpot_seconds|time_to_decode_seconds"}
        > 0.2) and ignoring (metric) time() - rigscope_case_timestamp_seconds < 86400
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.metric }} of {{ $labels.subject }} on {{ $labels.hostname
          }} changed by {{ $value | humanizePercentage }}.'
        description: This alert compares one run with the median of the runs before
          it. Run `rigscope compare --history` with the exporter's URL to see whether
          the change is larger than the noise among similar hosts, and what changed
          between the runs.
    - alert: RigscopeDeploymentSilent
      expr: time() - rigscope_deployment_last_seen_timestamp_seconds > 3 * rigscope_deployment_heartbeat_interval_seconds
        + 30 unless rigscope_deployment_closed == 1
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: The deployment {{ $labels.deployment }} on {{ $labels.hostname }}
          has stopped sending heartbeats.
        description: The model server has crashed or cannot reach the exporter. Restart
          the server. If it was removed on purpose, send `DELETE /api/v1/deployments/ID`
          with the `deployment_id` label.
