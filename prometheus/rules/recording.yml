groups:
  - name: rigscope-recording
    rules:
      # One series for the whole fleet, so that a graph costs the same at any size.
      - record: fleet:rigscope_gpu_utilization_ratio:avg
        expr: avg(rigscope_gpu_utilization_ratio)
      - record: fleet:rigscope_gpu_memory_used:ratio
        expr: sum(rigscope_gpu_memory_used_bytes) / sum(rigscope_gpu_memory_total_bytes)
      - record: fleet:rigscope_gpu_power_watts:sum
        expr: sum(rigscope_gpu_power_watts)
      - record: gpu:rigscope_gpu_nvlink_up:sum
        expr: sum without (link) (rigscope_gpu_nvlink_up)

      # The next two rules carry their last value forward, which is far cheaper than a 1d range.
      # Targets that have ever served rigscope metrics, whatever their job is called.
      - record: instance:rigscope_exporter:seen
        expr: >-
          group by (job, instance) (rigscope_exporter_info)
          or (max_over_time(instance:rigscope_exporter:seen[1h]) and on (job, instance) up)
      # Ports that were up in the last day. Any other port counts as unused.
      - record: port:rigscope_hca_last_up:timestamp
        expr: >-
          timestamp(rigscope_hca_up == 1)
          or max_over_time(port:rigscope_hca_last_up:timestamp[10m]) > time() - 86400
