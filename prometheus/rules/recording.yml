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

      # Targets that have ever served rigscope metrics, whatever their job is called.
      # The rule carries its last value forward, which is far cheaper than a long range.
      - record: instance:rigscope_exporter:seen
        expr: >-
          group by (job, instance) (rigscope_exporter_info)
          or (max_over_time(instance:rigscope_exporter:seen[1h]) and on (job, instance) up)

      # Each node's name, which it keeps while it is down.
      - record: instance:rigscope_host:name
        expr: >-
          topk by (instance) (1, group by (instance, hostname) (
          rigscope_host_info
          or on (instance) instance:rigscope_host:name
          or on (instance) last_over_time(instance:rigscope_host:name[15m])))
          and on (instance) up
