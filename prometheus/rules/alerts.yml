# Made by `make generate` from the health checks and other-alerts.yml.
groups:
- name: rigscope-alerts
  rules:
  - record: problem:rigscope_health:named
    expr: |
      (rigscope_health_problem or rigscope_health_notice)
      * on (instance) group_left (hostname) topk by (instance) (1,
        rigscope_host_info
        or on (instance) instance:rigscope_host:name
        or on (instance) label_replace(rigscope_health_problem or rigscope_health_notice,
          "hostname", "$1", "instance", "(.+?)(:[0-9]+)?")
      )
  - record: problem:rigscope_health:described
    expr: |
      problem:rigscope_health:named
      * on (instance, uuid) group_left (serial) topk by (instance, uuid) (1,
        (last_over_time(rigscope_gpu_info{serial!=""}[5m]) and on (instance) problem:rigscope_health:named)
        or on (instance, uuid) last_over_time(problem:rigscope_health:described{serial!=""}[1h])
        or on (instance, uuid) problem:rigscope_health:named
      )
      * on (instance, check, component, xid) group_left (user, account, slurm_job, workload_namespace, workload_pod_name)
      topk by (instance, check, component, xid) (1,
        problem:rigscope_health:described
        or on (instance, check, component, xid) problem:rigscope_health:named
          * on (instance, gpu) group_left (user, account, slurm_job, workload_namespace, workload_pod_name)
          topk by (instance, gpu) (1, rigscope_gpu_last_owner_info and on (instance) problem:rigscope_health:named)
        or on (instance, check, component, xid) problem:rigscope_health:named
      )
  - alert: RigscopeProbeDown
    expr: problem:rigscope_health:described{check="probe_down"}
    for: 2m
    labels:
      severity: warning
      check: probe_down
    annotations:
      summary: 'A probe does not work ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: A probe cannot read its hardware, so the checks of that hardware cannot run. The exporter's
        page and `rigscope check` give the cause and the fix.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeProbeDown
    expr: problem:rigscope_health:described{check="probe_not_allowed"}
    for: 2m
    labels:
      severity: info
      check: probe_not_allowed
    annotations:
      summary: 'A job may not open the GPUs ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: rigscope runs inside a Slurm, PBS or LSF job, and may not open the driver's device
        files. That is normal if the job was given no GPU. To check the GPUs, ask the scheduler for them,
        or run rigscope outside a job.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeProbeDown
    expr: problem:rigscope_health:described{check="gpu_driver_down"}
    for: 2m
    labels:
      severity: critical
      check: gpu_driver_down
    annotations:
      summary: 'The NVIDIA driver does not work ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{
        $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The driver hangs, its kernel module is not loaded, or its library and kernel module
        have different versions. Drain the node. Look for the driver's errors in `dmesg`, and reboot.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuDown
    expr: problem:rigscope_health:described{check="gpu_down"}
    for: 1m
    labels:
      severity: critical
      check: gpu_down
    annotations:
      summary: 'A GPU is lost or hung ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The driver lists the GPU, but the GPU does not answer. Drain the node. Look for the
        driver's errors in `dmesg`, and reboot. If this happens again, reseat or replace the GPU.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpusMissing
    expr: problem:rigscope_health:described{check="gpus_missing"}
    for: 5m
    labels:
      severity: critical
      check: gpus_missing
    annotations:
      summary: 'The node has fewer GPUs than expected ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else
        }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The drivers list fewer GPUs than the setting `expect.gpus`. Drain the node. If `lspci`
        does not list the GPU, power-cycle the node. Otherwise check `dmesg`. If the GPU was removed on
        purpose, change `expect.gpus`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuNeedsRecovery
    expr: problem:rigscope_health:described{check="gpu_needs_recovery"}
    for: 1m
    labels:
      severity: critical
      check: gpu_needs_recovery
    annotations:
      summary: 'The driver asks for a GPU reset or a reboot ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{
        else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{
        $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user
        }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with
        $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The NVIDIA driver reports that the GPU cannot work properly until it is recovered.
        Drain the node. `nvidia-smi -q` names the action, and `dmesg` shows the cause. Stop the exporter
        before a reset.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuXidFatal
    expr: problem:rigscope_health:described{check="gpu_xid_fatal"}
    labels:
      severity: critical
      check: gpu_xid_fatal
    annotations:
      summary: 'A GPU reported a fatal XID ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: NVML or the kernel log reported an XID for which NVIDIA's catalogue asks for a reset,
        a reboot or a repair. Drain the node, and save the output of `nvidia-bug-report.sh` for the vendor.
        If the `action` label says to reboot or to check the power cables, do that. Otherwise stop the
        exporter, and reset the GPU with `nvidia-smi -r`. For `nvlink_workflow`, reset all GPUs together.
        This problem lasts until a reboot, a reset that rigscope sees, or `rigscope check --clear gpu_xid_fatal`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuXid
    expr: problem:rigscope_health:described{check="gpu_xid"}
    labels:
      severity: warning
      check: gpu_xid
    annotations:
      summary: 'A GPU reported an XID ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: In the last 15 minutes, a GPU reported an XID that is not fatal, and that NVIDIA's
        catalogue does not say to ignore. If the action is `restart_application`, suspect the GPU only
        if different applications get that XID on the same GPU. For any other action, look up the line
        from `dmesg` in NVIDIA's XID catalogue.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuUncorrectedEcc
    expr: problem:rigscope_health:described{check="gpu_ecc_uncorrected"}
    labels:
      severity: critical
      check: gpu_ecc_uncorrected
    annotations:
      summary: 'A GPU has had uncorrected memory errors ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else
        }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The GPU has counted an uncorrected ECC error since its last reset. Jobs that ran on
        this GPU may have wrong results. Drain the node. Then stop the exporter and reset the GPU, or
        reboot. That replaces the faulty memory and clears the count.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuRemapFailed
    expr: problem:rigscope_health:described{check="gpu_remap_failed"}
    labels:
      severity: critical
      check: gpu_remap_failed
    annotations:
      summary: 'A GPU could not replace a memory row ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else
        }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The GPU has no spare row left for a faulty one. Take the GPU out of service, and ask
        its vendor for a replacement.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuSramThreshold
    expr: problem:rigscope_health:described{check="gpu_sram_threshold"}
    labels:
      severity: critical
      check: gpu_sram_threshold
    annotations:
      summary: 'A GPU has had too many SRAM errors ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{
        $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The uncorrected errors in the GPU's SRAM exceed NVIDIA's threshold for a replacement.
        Take the GPU out of service, and ask its vendor for a replacement.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuRemapPending
    expr: problem:rigscope_health:described{check="gpu_remap_pending"}
    for: 5m
    labels:
      severity: warning
      check: gpu_remap_pending
    annotations:
      summary: 'A GPU needs a reset to replace a memory row ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{
        else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{
        $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user
        }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with
        $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The GPU has found a faulty memory row, and replaces it at the next reset. Drain the
        node when you can, stop the exporter, and run `nvidia-smi -r`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuRepairPending
    expr: problem:rigscope_health:described{check="gpu_repair_pending"}
    for: 5m
    labels:
      severity: warning
      check: gpu_repair_pending
    annotations:
      summary: 'A GPU needs a reset to finish a repair ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else
        }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The GPU replaces a memory channel, a compute unit or a memory page at the next reset.
        Drain the node when you can, stop the exporter, and run `nvidia-smi -r`. If the repair is still
        pending after that, reboot.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuMemoryHeldIdle
    expr: problem:rigscope_health:described{check="gpu_memory_held_idle"}
    for: 1h
    labels:
      severity: info
      check: gpu_memory_held_idle
    annotations:
      summary: 'An idle GPU holds memory ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: Over 25% of the GPU's memory is in use, and its utilisation stays below 2%. The Node
        dashboard shows who holds the memory. The cause may be a forgotten notebook, a hung job, or a
        server with no traffic.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuThermalThrottling
    expr: problem:rigscope_health:described{check="gpu_thermal_throttle"}
    for: 1m
    labels:
      severity: warning
      check: gpu_thermal_throttle
    annotations:
      summary: 'A GPU is thermally throttled ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The GPU lowers its clocks because it is too hot, now or for half of the last minute.
        Check the fans, the filters and the inlet temperature. If only one GPU is hot, suspect its heat
        sink.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuPowerBrake
    expr: problem:rigscope_health:described{check="gpu_power_brake"}
    for: 1m
    labels:
      severity: warning
      check: gpu_power_brake
    annotations:
      summary: 'The power brake throttles a GPU ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{
        $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The server signals that its power supplies cannot deliver enough, so the GPU runs at
        a fraction of its clocks. Check the power supplies, their cables and the BMC's event log. A higher
        power limit does not help.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuHardwareSlowdown
    expr: problem:rigscope_health:described{check="gpu_hardware_slowdown"}
    for: 5m
    labels:
      severity: warning
      check: gpu_hardware_slowdown
    annotations:
      summary: 'A GPU''s hardware keeps lowering its clocks ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{
        else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{
        $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user
        }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with
        $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The GPU reports a hardware slowdown in successive readings, and names neither heat
        nor the power brake as the cause. Check the GPU's power cables, the power supplies and the cooling.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuPowerCapped
    expr: problem:rigscope_health:described{check="gpu_power_capped"}
    for: 15m
    labels:
      severity: warning
      check: gpu_power_capped
    annotations:
      summary: 'A lowered power limit throttles a GPU ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else
        }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The power limit is below the GPU's default, and keeps its clocks below 90% of their
        maximum. Unless the limit was lowered on purpose, restore the default with `nvidia-smi -pl`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuNvlinkDown
    expr: problem:rigscope_health:described{check="gpu_nvlink_down"}
    for: 2m
    labels:
      severity: critical
      check: gpu_nvlink_down
    annotations:
      summary: 'An SXM GPU has no NVLink up ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: A GPU on a board with several SXM GPUs has no active NVLink. Drain the node. Check
        `nvidia-smi nvlink -s` and the fabric manager's log, then stop the exporter and reset all the
        node's GPUs together.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuNvlinkDown
    expr: problem:rigscope_health:described{check="gpu_nvlink_degraded"}
    for: 2m
    labels:
      severity: warning
      check: gpu_nvlink_degraded
    annotations:
      summary: 'Some of a GPU''s NVLinks are down ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{
        $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: A GPU has fewer NVLinks up than its model should have, than its peers have, or than
        it had before. Or the NVSwitch fabric reports limited capacity. Drain the node when you can. Check
        `nvidia-smi nvlink -s` and the fabric manager's log, then stop the exporter and reset all the
        node's GPUs together.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuNvlinkErrors
    expr: problem:rigscope_health:described{check="gpu_nvlink_errors"}
    for: 10m
    labels:
      severity: warning
      check: gpu_nvlink_errors
    annotations:
      summary: 'A GPU''s NVLink errors are rising ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{
        $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The GPU counted a replay, recovery, CRC or receive error in the last 5 minutes. `nvidia-smi
        nvlink -e` shows which link has the errors. If they continue after a reset of all GPUs, ask the
        vendor to check the board or the bridge.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuFabricNotReady
    expr: problem:rigscope_health:described{check="gpu_fabric_not_ready"}
    for: 5m
    labels:
      severity: critical
      check: gpu_fabric_not_ready
    annotations:
      summary: 'The NVSwitch fabric is not ready ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{
        $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: A GPU has not registered with the NVSwitch fabric, so CUDA programs cannot start. Check
        `systemctl status nvidia-fabricmanager` and the fabric manager's log. Its version must be the
        same as the driver's. Restart it, or reboot.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuPcieDegraded
    expr: problem:rigscope_health:described{check="gpu_pcie_degraded"}
    for: 5m
    labels:
      severity: warning
      check: gpu_pcie_degraded
    annotations:
      summary: 'A GPU''s PCIe link is slower than it should be ({{ if $labels.gpu }}GPU {{ $labels.gpu
        }}{{ else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID
        {{ $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with
        $labels.user }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{
        end }}{{ with $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end
        }}'
      description: The link has fewer lanes than both the GPU and its slot allow, or a lower generation
        while the GPU is under load. In a VM, the GPU is compared with its peers. Laptops and built-in
        GPUs are not checked. Reseat the GPU and its riser, and check the slot's settings in the BIOS.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeGpuPcieReplays
    expr: problem:rigscope_health:described{check="gpu_pcie_replays"}
    for: 5m
    labels:
      severity: warning
      check: gpu_pcie_replays
    annotations:
      summary: 'A GPU''s PCIe link has many replays ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else
        }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: 'The link sends packets again more often than DCGM allows: 16 a minute at gen 4 x16,
        and 31 at gen 5 x16. The signal is poor. Reseat the GPU and its riser, or ask the operator of
        the host to.'
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaPcieDegraded
    expr: problem:rigscope_health:described{check="hca_pcie_degraded"}
    for: 5m
    labels:
      severity: warning
      check: hca_pcie_degraded
    annotations:
      summary: 'An RDMA adapter''s PCIe link limits its port ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{
        else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{
        $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user
        }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with
        $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The adapter's PCIe link is below the adapter's maximum, and carries less than the port's
        link rate. In a VM, the adapter is compared with its peers. Reseat the adapter and its riser,
        and check the slot's settings in the BIOS. If the slot offers no more, move the adapter to a faster
        slot.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-fabric?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaDown
    expr: problem:rigscope_health:described{check="hca_down"}
    for: 1m
    labels:
      severity: critical
      check: hca_down
    annotations:
      summary: 'An RDMA port went down ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: A port is not active, although it was seen active, has counted a link failure, or has
        a link and waits for a subnet manager. Check the cable, the switch's port and the subnet manager
        (`ibstat`). If the port is not used, set `expect.hca-ports`, or leave its adapter out with `collector.hca.device-exclude`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-fabric?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaPortsMissing
    expr: problem:rigscope_health:described{check="hca_ports_missing"}
    for: 5m
    labels:
      severity: critical
      check: hca_ports_missing
    annotations:
      summary: 'The node has fewer active RDMA ports than expected ({{ if $labels.gpu }}GPU {{ $labels.gpu
        }}{{ else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID
        {{ $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with
        $labels.user }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{
        end }}{{ with $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end
        }}'
      description: Fewer ports are active than the setting `expect.hca-ports`. Beside InfiniBand ports,
        an Ethernet bond is not counted. Check the cables of the ports that are down (`ibstat`). If an
        adapter is not listed at all, see `lspci` and `dmesg`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-fabric?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaNeverUp
    expr: problem:rigscope_health:described{check="hca_never_up"}
    for: 15m
    labels:
      severity: warning
      check: hca_never_up
    annotations:
      summary: 'An RDMA port has had no link since the node started ({{ if $labels.gpu }}GPU {{ $labels.gpu
        }}{{ else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID
        {{ $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with
        $labels.user }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{
        end }}{{ with $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end
        }}'
      description: A port searches for a link, while at least three quarters of the ports of its kind
        are active. Check the cable and the switch's port. If the port is not used, set `expect.hca-ports`,
        or leave its adapter out with `collector.hca.device-exclude`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-fabric?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaFlapping
    expr: problem:rigscope_health:described{check="hca_flapping"}
    labels:
      severity: warning
      check: hca_flapping
    annotations:
      summary: 'An RDMA port keeps going down ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The port's link failed 3 times within 30 minutes. Clean and reseat the cable at both
        ends, and replace the cable if that does not help. Drain the node until then, because each link
        failure can end a job.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-fabric?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaSlow
    expr: problem:rigscope_health:described{check="hca_slow"}
    for: 5m
    labels:
      severity: warning
      check: hca_slow
    annotations:
      summary: 'An RDMA port is slower than it should be ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{
        else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{
        $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user
        }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with
        $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: An active port is slower than `expect.hca-rate-gbps`, or than it was before. Without
        that setting, a single port that is slower than all its peers counts too. The link came up with
        fewer lanes or at a lower speed. Reseat or replace the cable. If the rate is right, set `expect.hca-rate-gbps`
        to it and restart the exporter.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-fabric?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaErrors
    expr: problem:rigscope_health:described{check="hca_errors"}
    for: 10m
    labels:
      severity: warning
      check: hca_errors
    annotations:
      summary: 'An RDMA port''s errors are rising ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{
        $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The port counted a link, packet or operation error in the last 5 minutes. Symbol and
        receive errors point to the cable, a transceiver or the switch's port. Completion errors may be
        caused by a job.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-fabric?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaPacketLoss
    expr: problem:rigscope_health:described{check="hca_packet_loss"}
    for: 10m
    labels:
      severity: warning
      check: hca_packet_loss
    annotations:
      summary: 'An RDMA port keeps losing packets ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{
        $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: On average in the last 5 minutes, the port dropped a packet or sent one again at least
        once a second. Check the cable and the switch's port. On RoCE, also check that PFC and ECN are
        set alike on the adapter and the switch.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-fabric?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaCongested
    expr: problem:rigscope_health:described{check="hca_congested"}
    for: 15m
    labels:
      severity: info
      check: hca_congested
    annotations:
      summary: 'An RDMA port is congested ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: On average in the last 5 minutes, the port had over 1,000,000 ticks of transmit wait
        or 1,000 congestion notices a second. Look for an oversubscribed uplink or a slow receiver.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-fabric?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaLinkFull
    expr: problem:rigscope_health:described{check="hca_link_full"}
    for: 15m
    labels:
      severity: info
      check: hca_link_full
    annotations:
      summary: 'An RDMA port is nearly full ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: On average in the last 5 minutes, the port used over 90% of its link rate. The network
        is the limit. On the Fabric dashboard, check that the other ports carry their share.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-fabric?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaCounterSaturated
    expr: problem:rigscope_health:described{check="hca_counter_saturated"}
    for: 15m
    labels:
      severity: info
      check: hca_counter_saturated
    annotations:
      summary: 'An RDMA port''s counter is stuck at its maximum ({{ if $labels.gpu }}GPU {{ $labels.gpu
        }}{{ else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID
        {{ $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with
        $labels.user }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{
        end }}{{ with $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end
        }}'
      description: The counter no longer rises, so the checks that use it cannot fail. Find out why it
        filled up, then reset it with `perfquery -R -C DEVICE -P PORT`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-fabric?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeAmdGpuResetFailed
    expr: problem:rigscope_health:described{check="amd_reset_failed"}
    labels:
      severity: critical
      check: amd_reset_failed
    annotations:
      summary: 'An AMD GPU could not be reset ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The amdgpu driver logged a failed reset, and no successful one after it. Drain the
        node and reboot it. If the GPU is missing, turn the power off and on. This problem lasts until
        a reboot, a reset that rigscope sees, or `rigscope check --clear amd_reset_failed`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeAmdGpuReset
    expr: problem:rigscope_health:described{check="amd_reset"}
    labels:
      severity: warning
      check: amd_reset
    annotations:
      summary: 'An AMD GPU hung or was reset ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The amdgpu driver logged a ring timeout or a GPU reset in the last 15 minutes. Restart
        the programs that used the GPU. If this happens with different programs, update the driver and
        check the GPU's cooling and power.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeAmdGpuUncorrectableError
    expr: problem:rigscope_health:described{check="amd_uncorrectable_error"}
    labels:
      severity: critical
      check: amd_uncorrectable_error
    annotations:
      summary: 'An AMD GPU had an uncorrectable error ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else
        }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The amdgpu driver logged an uncorrectable error that the GPU's ECC count lacks. Drain
        the node and reboot it. If the error returns, have the GPU replaced. This problem lasts until
        a reboot, a reset that rigscope sees, or `rigscope check --clear amd_uncorrectable_error`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeAmdGpuPageRetirementFailed
    expr: problem:rigscope_health:described{check="amd_page_retirement_failed"}
    labels:
      severity: critical
      check: amd_page_retirement_failed
    annotations:
      summary: 'An AMD GPU still uses faulty memory ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else
        }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The amdgpu driver could not take a faulty memory page out of use. Drain the node and
        reboot it. If the page is still listed as failed, replace the GPU.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeAmdGpuPageRetirementPending
    expr: problem:rigscope_health:described{check="amd_page_retirement_pending"}
    labels:
      severity: warning
      check: amd_page_retirement_pending
    annotations:
      summary: 'An AMD GPU waits to retire faulty memory ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{
        else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{
        $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user
        }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with
        $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: A faulty memory page is still in use, and is taken out of use once it is free. Let
        the jobs on the GPU end. If the page is still pending then, reset the GPU.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeNvswitchFatalError
    expr: problem:rigscope_health:described{check="nvswitch_fatal"}
    labels:
      severity: critical
      check: nvswitch_fatal
    annotations:
      summary: 'An NVSwitch had a fatal error ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The kernel log has a fatal SXid. Drain the node and reboot it. If the error returns,
        have the GPU board repaired. This problem lasts until a reboot, a reset that rigscope sees, or
        `rigscope check --clear nvswitch_fatal`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeNvswitchError
    expr: problem:rigscope_health:described{check="nvswitch_error"}
    labels:
      severity: warning
      check: nvswitch_error
    annotations:
      summary: 'An NVSwitch had an error ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The kernel log has a non-fatal SXid in the last 15 minutes. The harmless 22013 is left
        out. Look the SXid up in NVIDIA's Fabric Manager guide. If it keeps returning, reboot.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaFailed
    expr: problem:rigscope_health:described{check="hca_failed"}
    labels:
      severity: critical
      check: hca_failed
    annotations:
      summary: 'A network adapter has failed ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The mlx5 driver logged that an adapter's health is compromised, and no recovery. Drain
        the node and reboot it. If the fault returns, update the adapter's firmware or replace the adapter.
        This problem lasts until a reboot, a reset that rigscope sees, or `rigscope check --clear hca_failed`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHcaHardwareWarning
    expr: problem:rigscope_health:described{check="hca_hardware_warning"}
    labels:
      severity: warning
      check: hca_hardware_warning
    annotations:
      summary: 'A network adapter reports a heat, cable or power problem ({{ if $labels.gpu }}GPU {{ $labels.gpu
        }}{{ else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID
        {{ $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with
        $labels.user }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{
        end }}{{ with $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end
        }}'
      description: The mlx5 driver logged a high temperature, a cable error or too little power in the
        last 15 minutes. Read the message in `dmesg`. Then check the airflow, the cable and its transceiver,
        or the slot's power rating.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHostOutOfMemory
    expr: problem:rigscope_health:described{check="host_out_of_memory"}
    labels:
      severity: warning
      check: host_out_of_memory
    annotations:
      summary: 'The host ran out of memory ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The kernel killed a process in the last 15 minutes because the whole host was out of
        memory. A job that reached its own limit does not count. Find the process in `dmesg`. Give jobs
        memory limits that add up to less than the host's memory.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeFilesystemFull
    expr: problem:rigscope_health:described{check="filesystem_full"}
    labels:
      severity: critical
      check: filesystem_full
    annotations:
      summary: 'A local filesystem is full ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: A writable local filesystem has less than 1% and less than 1 GiB free, or less than
        1% and fewer than 1,000 of its inodes free. Delete files. `df -h` and `df -i` show whether space
        or inodes have run out.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeFilesystemNearlyFull
    expr: problem:rigscope_health:described{check="filesystem_nearly_full"}
    for: 5m
    labels:
      severity: warning
      check: filesystem_nearly_full
    annotations:
      summary: 'A filesystem is running out of space ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else
        }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: A writable filesystem has less than 5% and less than 50 GiB free, or less than 5% and
        fewer than 1,000,000 of its inodes free. A full network filesystem or tmpfs is also reported here.
        Delete files. `df -h` and `df -i` show whether space or inodes have run out.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeFilesystemReadOnly
    expr: problem:rigscope_health:described{check="filesystem_read_only"}
    labels:
      severity: critical
      check: filesystem_read_only
    annotations:
      summary: 'A filesystem has become read-only ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{
        $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid
        }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }}
        Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: The kernel stopped the writes to a filesystem that was mounted for writing. Drain the
        node. Look for disk errors in `dmesg`, repair the filesystem with `fsck`, and mount it again.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeFilesystemHung
    expr: problem:rigscope_health:described{check="filesystem_hung"}
    for: 1m
    labels:
      severity: critical
      check: filesystem_hung
    annotations:
      summary: 'A filesystem does not answer ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: A filesystem did not report its free space in time, or gave an error such as `Stale
        file handle`. Check the file server and the network, or the disk. Then mount the filesystem again.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHostMemoryUncorrected
    expr: problem:rigscope_health:described{check="host_memory_uncorrected"}
    labels:
      severity: critical
      check: host_memory_uncorrected
    annotations:
      summary: 'The host''s memory or CPU had an uncorrectable error ({{ if $labels.gpu }}GPU {{ $labels.gpu
        }}{{ else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID
        {{ $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with
        $labels.user }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{
        end }}{{ with $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end
        }}'
      description: EDAC counted an uncorrectable error, or the kernel logged one or a machine check exception.
        Drain the node. Find the memory module or CPU in `dmesg` or in the BMC's event log, and replace
        it. This problem lasts until a reboot, a reset that rigscope sees, or `rigscope check --clear
        host_memory_uncorrected`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeHostMemoryErrors
    expr: problem:rigscope_health:described{check="host_memory_corrected"}
    labels:
      severity: warning
      check: host_memory_corrected
    annotations:
      summary: 'The host''s memory has many corrected errors ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{
        else }}{{ $labels.component }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{
        $labels.xid }}{{ end }}).{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user
        }} Last user: {{ . }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with
        $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: A memory controller corrected 20 or more errors in the last 15 minutes, or has averaged
        that rate since the boot. Find the memory module with `ras-mc-ctl --error-count`, and plan to
        replace it.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopePcieFatalError
    expr: problem:rigscope_health:described{check="pcie_fatal"}
    labels:
      severity: critical
      check: pcie_fatal
    annotations:
      summary: 'A PCIe link had a fatal error ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: AER counted a fatal error, or the kernel logged one. Drain the node and reboot it.
        `lspci -tv` shows which card is at or below the address. If the error returns, have the card and
        its slot checked. This problem lasts until a reboot, a reset that rigscope sees, or `rigscope
        check --clear pcie_fatal`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopePcieErrors
    expr: problem:rigscope_health:described{check="pcie_errors"}
    labels:
      severity: warning
      check: pcie_errors
    annotations:
      summary: 'A PCIe link has errors ({{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component
        }}{{ end }} on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}).{{
        with $labels.serial }} Serial number: {{ . }}.{{ end }}{{ with $labels.user }} Last user: {{ .
        }}.{{ end }}{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}{{ with $labels.workload_pod_name
        }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}'
      description: A link had a non-fatal error or 100 correctable errors in the last 15 minutes, or has
        averaged that rate since the boot. `lspci -tv` shows which card is at or below the address. Have
        the card, its slot and its riser or cable checked.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeExporterDown
    expr: (up == 0 and on (job, instance) (instance:rigscope_exporter:seen or up{job=~".*rigscope.*"}))
      * on (instance) group_left (hostname) topk by (instance) (1, instance:rigscope_host:name or on (instance)
      up{hostname!=""} == 0 or on (instance) label_replace(up == 0, "hostname", "$1", "instance", "(.+?)(:[0-9]+)?"))
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: The exporter on {{ $labels.hostname }} does not answer at {{ $labels.instance }}.
      description: Check that the node is up and its port open, then `systemctl status rigscope-exporter`.
        Until the exporter is back, no other alert can fire for this node. For an exporter that has never
        answered, this alert fires only if the name of its scrape job contains `rigscope`.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance
        | urlquery }}'
  - alert: RigscopeBenchmarkFailed
    expr: rigscope_case_last_ok == 0 and ignoring (run_id, status, group_id) (rigscope_run_info{status="failed"}
      and on (job, instance, run_id) time() - rigscope_run_end_timestamp_seconds < 86400)
    labels:
      severity: warning
    annotations:
      summary: The last {{ $labels.kind }} run of {{ $labels.subject }} on {{ $labels.hostname }} failed.
      description: '`rigscope runs show --status failed` on that host gives the reason; for the systemd
        timer''s runs, add `--data-dir /var/lib/rigscope-benchmark`. The alert ends with a successful
        run, or after a day.'
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-{{ if eq $labels.kind "ollama" }}ollama{{ else if eq $labels.kind "serving" "pd"
        }}serving{{ else if eq $labels.kind "train" }}training{{ else }}node{{ end }}?var-hostname={{
        $labels.hostname | urlquery }}&var-subject={{ $labels.subject | urlquery }}'
  - alert: RigscopeBenchmarkRegressed
    expr: (rigscope_case_change_ratio{metric=~"output_tokens_per_second|samples_per_second|memory_bandwidth_bytes_per_second|matmul_flops_per_second"}
      < -0.1 or rigscope_case_change_ratio{metric=~"ttft_seconds|tpot_seconds|time_to_decode_seconds"}
      > 0.2) and ignoring (metric) time() - rigscope_case_timestamp_seconds < 86400
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.metric }} of {{ $labels.subject }} on {{ $labels.hostname }} changed by {{
        $value | humanizePercentage }}.'
      description: This alert compares one run with the median of the runs before it. Run `rigscope compare
        --history` with the exporter's URL to see whether the change is larger than the noise among similar
        hosts, and what changed between the runs.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-{{ if eq $labels.kind "ollama" }}ollama{{ else if eq $labels.kind "serving" "pd"
        }}serving{{ else if eq $labels.kind "train" }}training{{ else }}node{{ end }}?var-hostname={{
        $labels.hostname | urlquery }}&var-subject={{ $labels.subject | urlquery }}'
  - alert: RigscopeDeploymentSilent
    expr: time() - rigscope_deployment_last_seen_timestamp_seconds > 3 * rigscope_deployment_heartbeat_interval_seconds
      + 30 unless rigscope_deployment_closed == 1
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: The deployment {{ $labels.deployment }} on {{ $labels.hostname }} has stopped sending heartbeats.
      description: The model server has crashed or cannot reach the exporter. Restart the server. If it
        was removed on purpose, send `DELETE /api/v1/deployments/ID` with the `deployment_id` label.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-inventory'
  - alert: RigscopeServerDown
    expr: (1 - server:rigscope_up:bool == 1 unless on (instance) scrape_duration_seconds{on_demand="true"}
      < 5) * on (instance) group_left (hostname, engine, model_name, namespace, pod) server:rigscope_server:info
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: The model server {{ $labels.instance }} on {{ $labels.hostname }} does not answer.
      description: The server has stopped or hangs, or its metrics are turned off. Prometheus's page of
        targets gives the error. If the server was stopped on purpose, remove its target.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-servers?var-instance={{ $labels.instance | urlquery }}'
  - alert: RigscopeServerStalled
    expr: (server:rigscope_requests_running:sum + server:rigscope_requests_waiting:sum > 0 and server:rigscope_working:bool
      == 0 unless (server:rigscope_requests_waiting:sum == 0 and on (instance) server:rigscope_server:info{engine="TensorRT-LLM"}))
      * on (instance) group_left (hostname, engine, model_name, namespace, pod) server:rigscope_server:info
    for: 3m
    labels:
      severity: critical
    annotations:
      summary: The model server {{ $labels.instance }} on {{ $labels.hostname }} holds {{ $value }} requests,
        but makes no tokens.
      description: The server answers, but has done no work on its requests for five minutes. Run `rigscope
        check` on its node, because a GPU or a link that has failed is a common cause. Then save the server's
        log, and restart the server.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-servers?var-instance={{ $labels.instance | urlquery }}'
  - alert: RigscopeServerQueueGrowing
    expr: (server:rigscope_requests_waiting:sum and min_over_time(server:rigscope_requests_waiting:sum[5m])
      > 0 and avg_over_time(server:rigscope_requests_waiting:sum[5m]) > avg_over_time(server:rigscope_requests_waiting:sum[5m]
      offset 5m) + 2) * on (instance) group_left (hostname, engine, model_name, namespace, pod) server:rigscope_server:info
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The queue of the model server {{ $labels.instance }} on {{ $labels.hostname }} has grown
        to {{ $value }} requests.
      description: Requests arrive faster than the server finishes them. Its queue has not been empty
        for ten minutes, and is longer on average than five minutes before. Add a replica, or limit the
        rate of requests. `rigscope serving --find-max` measures the load that the server can take.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-servers?var-instance={{ $labels.instance | urlquery }}'
  - alert: RigscopeServerKvCacheFull
    expr: (avg_over_time(server:rigscope_kv_cache_used:ratio[2m]) > 0.95 and server:rigscope_kv_cache_used:ratio)
      * on (instance) group_left (hostname, engine, model_name, namespace, pod) server:rigscope_server:info
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The KV cache of the model server {{ $labels.instance }} on {{ $labels.hostname }} is {{
        $value | humanizePercentage }} full.
      description: Above 95%, new requests wait, and running ones may be paused and computed again. Give
        the cache more GPU memory, store it in FP8, allow fewer requests at once, or add a replica.
      dashboard_url: '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end
        }}/d/rigscope-servers?var-instance={{ $labels.instance | urlquery }}'
