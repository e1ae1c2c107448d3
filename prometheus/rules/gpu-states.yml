# Made by `make generate` from grafana/source/.
groups:
- name: rigscope-gpu-states
  rules:
  - record: gpu:rigscope_gpu:state
    expr: 5 * group by (instance, gpu) ((rigscope_health_problem{instance=~".*", severity="critical"}
      unless on (gpu) vector(1))) or 4 * group by (instance, gpu) ((rigscope_health_problem{instance=~".*",
      severity="warning"} unless on (gpu) vector(1))) or 2 * group by (instance, gpu) (min by (instance,
      gpu) (rigscope_gpu_allocation_idle_seconds{instance=~".*", }) >= 60 or rigscope_health_notice{instance=~".*",
      check="gpu_memory_held_idle"}) or 1 * group by (instance, gpu) (rigscope_gpu_allocation_info{instance=~".*",
      }) or 0 * group by (instance, gpu) (rigscope_gpu_mig_info{instance=~".*", }) or max by (instance,
      gpu) (0 + 1 * (rigscope_gpu_utilization_peak_ratio{instance=~".*", } >= bool 0.02) or 5 - 2 * rigscope_gpu_up{instance=~".*",
      })
