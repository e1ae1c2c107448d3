# Joins each model server to its node, its GPUs and its measured capacity. A server is known by its
# `instance`. Where a join has more than one answer, it has none. docs/servers.md explains them.
groups:
  - name: rigscope-servers
    rules:
      - record: server:rigscope_up:bool
        expr: |
          group by (instance) (server:rigscope_engine:info)
          or max by (instance) (
            up and on (instance) (up{job="model-servers"} or last_over_time(server:rigscope_up:bool[1h]))
          )

      # The target's own labels, and the host in its address.
      - record: server:rigscope_target:info
        expr: |
          label_replace(label_replace(label_replace(label_replace(label_replace(
            topk by (instance) (1, group by (instance, hostname, model_name, namespace, pod) (
              (up and on (instance) server:rigscope_up:bool) or on (instance) server:rigscope_up:bool
            )),
            "server", "$1", "instance", "(.*)"),
            "workload_namespace", "$1", "namespace", "(.*)"),
            "workload_pod_name", "$1", "pod", "(.*)"),
            "address", "$1", "instance", "(.+?)(:[0-9]+)?(/.*)?"),
            "address", "localhost", "address", `127\.0\.0\.1|\[::1\]|host\.docker\.internal`)

      # The addresses that mean a node: its exporter's, and its name with or without the domain.
      # In Compose, `exporter` is on the same machine as Prometheus.
      - record: address:rigscope_host:name
        expr: |
          group by (address, hostname) (
            label_replace(
              label_replace(instance:rigscope_host:name, "address", "$1", "instance", "(.+?)(:[0-9]+)?"),
              "address", "localhost", "address", `127\.0\.0\.1|\[::1\]|host\.docker\.internal|exporter`)
            or label_replace(instance:rigscope_host:name, "address", "$1", "hostname", "(.*)")
            or label_replace(instance:rigscope_host:name, "address", "$1", "hostname", `([^.]*)\..*`)
          )
          and on (address) server:rigscope_target:info

      # In the `gpu:` series, `instance` is the exporter, and `server` is the server's instance.
      - record: gpu:rigscope_server_pod:info
        expr: |
          group by (instance, gpu, server) (
            rigscope_gpu_allocation_info{workload_pod_name!=""}
            * on (workload_namespace, workload_pod_name) group_left (server) (
              server:rigscope_target:info and on (namespace, pod)
              count by (namespace, pod) (server:rigscope_target:info{pod!=""}) == 1
            )
          )

      # A server that does not answer keeps its engine and its model.
      - record: server:rigscope_server:info
        expr: |
          (
            server:rigscope_target:info{hostname!=""}
            or on (instance) server:rigscope_target:info * on (server) group_left (hostname) topk by (server) (1,
              gpu:rigscope_server_pod:info * on (instance) group_left (hostname) instance:rigscope_host:name)
            or on (instance) server:rigscope_target:info * on (address) group_left (hostname) (
              address:rigscope_host:name and on (address) count by (address) (address:rigscope_host:name) == 1)
            or on (instance) label_replace(server:rigscope_target:info, "hostname", "$1", "address", "(.*)")
          )
          * on (instance) group_left (engine, model_name) topk by (instance) (1,
            server:rigscope_engine:info
            or on (instance) server:rigscope_server:info
            or on (instance) last_over_time(server:rigscope_server:info[15m])
            or on (instance) server:rigscope_target:info
          )

      # A server's GPUs are those that its target names, or those of its pod, or else those on which
      # its engine has a process, if its node has no other server with that engine.
      - record: gpu:rigscope_server:info
        expr: |
          group by (instance, gpu, server) (
            (server:rigscope_named_gpu:info * on (instance) group_left (hostname, server) server:rigscope_server:info)
            * on (hostname, gpu) group_left (instance) topk by (hostname, gpu) (1,
              rigscope_gpu_up * on (instance) group_left (hostname) (
                instance:rigscope_host:name and on (hostname) server:rigscope_server:info))
            or on (server) gpu:rigscope_server_pod:info
            or on (server) topk by (hostname, gpu, engine) (1,
              (
                label_replace(rigscope_gpu_processes{command=~"(?i)vllm.*"}, "engine", "vLLM", "", "")
                or label_replace(rigscope_gpu_processes{command=~"sglang.*"}, "engine", "SGLang", "", "")
                or label_replace(rigscope_gpu_processes{command="llama-server"}, "engine", "llama-server", "", "")
                or label_replace(rigscope_gpu_processes{command="text-generation"}, "engine", "TGI", "", "")
              ) * on (instance) group_left (hostname) instance:rigscope_host:name
            ) * on (hostname, engine) group_left (server) (
              server:rigscope_server:info and on (hostname, engine)
              count by (hostname, engine) (server:rigscope_server:info) == 1
            )
          )

      - record: gpu:rigscope_server_utilization:ratio
        expr: |
          gpu:rigscope_server:info * on (instance, gpu) group_left () max by (instance, gpu) (
            rigscope_gpu_utilization_ratio and on (instance) gpu:rigscope_server:info)

      - record: gpu:rigscope_server_memory_used:ratio
        expr: |
          gpu:rigscope_server:info * on (instance, gpu) group_left () max by (instance, gpu) (
            (rigscope_gpu_memory_used_bytes and on (instance) gpu:rigscope_server:info)
            / rigscope_gpu_memory_total_bytes)

      - record: gpu:rigscope_server_energy_joules:rate2m
        expr: |
          gpu:rigscope_server:info * on (instance, gpu) group_left () max by (instance, gpu) (
            rate(rigscope_gpu_energy_joules_total[2m]) and on (instance) gpu:rigscope_server:info)

      # Absent if one of the GPUs gives no energy, or has another server or owner, or is split by MIG.
      - record: server:rigscope_output_token_joules:mean
        expr: |
          sum by (instance) (label_replace(
            gpu:rigscope_server_energy_joules:rate2m unless on (server) (
              gpu:rigscope_server:info unless gpu:rigscope_server_energy_joules:rate2m
              or gpu:rigscope_server:info and on (instance, gpu) (
                count by (instance, gpu) (gpu:rigscope_server:info) > 1
                or count by (instance, gpu) (
                  rigscope_gpu_allocation_info and on (instance) gpu:rigscope_server:info) > 1
                or rigscope_gpu_mig_info
              )
            ),
            "instance", "$1", "server", "(.*)"))
          / (server:rigscope_output_tokens:rate2m > 0)

      # When each `serving --find-max` ended. Its host's name or address is in both labels.
      - record: case:rigscope_search_timestamp_seconds:max
        expr: |
          label_replace(label_replace(
            topk by (hostname, subject) (1, max by (instance, hostname, subject, case, variant) (
              rigscope_case_timestamp_seconds{kind="serving"}
              and on (instance, hostname, subject, case, variant) (
                rigscope_bench_max_concurrency_meeting_slo or rigscope_bench_max_requests_per_second_meeting_slo)
            )),
            "model_name", "$1", "subject", "(.*)"),
            "address", "$1", "hostname", "(.*)")

      # The newest search of the server's model on its host. A server that does not name its model
      # gets a search only if its host has one server, and searches of one model. A search does not
      # say which engine it measured, so two engines with one model get none.
      - record: server:rigscope_search_timestamp_seconds:max
        expr: |
          topk by (server) (1, max by (server, instance, hostname, subject, case, variant) (
            server:rigscope_server:info * on (hostname, model_name) group_left (instance, subject, case, variant)
              case:rigscope_search_timestamp_seconds:max
            or server:rigscope_server:info * on (address, model_name) group_left (instance, hostname, subject, case, variant)
              case:rigscope_search_timestamp_seconds:max
            or (
              server:rigscope_server:info{model_name=""} and on (hostname) count by (hostname) (server:rigscope_server:info) == 1
            ) * on (hostname) group_left (instance, subject, case, variant) (
              case:rigscope_search_timestamp_seconds:max and on (hostname)
              count by (hostname) (case:rigscope_search_timestamp_seconds:max) == 1
            )
          ))
          unless on (server) (server:rigscope_server:info and on (hostname, model_name) count by (hostname, model_name) (
            group by (hostname, model_name, engine) (server:rigscope_server:info{engine!=""})) > 1)

      # The load that the search found the server to handle, as requests at once or each second.
      - record: server:rigscope_capacity_concurrency:max
        expr: |
          max by (instance) (label_replace(
            server:rigscope_search_timestamp_seconds:max ^ 0 * on (instance, hostname, subject, case, variant) group_left ()
            max by (instance, hostname, subject, case, variant) (rigscope_bench_max_concurrency_meeting_slo{stat="value"}),
            "instance", "$1", "server", "(.*)"))

      - record: server:rigscope_capacity_requests_per_second:max
        expr: |
          max by (instance) (label_replace(
            server:rigscope_search_timestamp_seconds:max ^ 0 * on (instance, hostname, subject, case, variant) group_left ()
            max by (instance, hostname, subject, case, variant) (rigscope_bench_max_requests_per_second_meeting_slo{stat="value"}),
            "instance", "$1", "server", "(.*)"))

      # llama-server does not count requests, so its tokens are compared with those at the highest rate.
      - record: server:rigscope_load:ratio
        expr: |
          (
            avg_over_time(server:rigscope_requests_running:sum[2m]) + avg_over_time(server:rigscope_requests_waiting:sum[2m])
            and server:rigscope_requests_running:sum
          ) / server:rigscope_capacity_concurrency:max
          or server:rigscope_requests:rate2m / server:rigscope_capacity_requests_per_second:max
          or (server:rigscope_output_tokens:rate2m and server:rigscope_capacity_requests_per_second:max)
          / max by (instance) (label_replace(
            server:rigscope_search_timestamp_seconds:max ^ 0 * on (instance, hostname, subject, case, variant) group_left ()
            max by (instance, hostname, subject, case, variant) (rigscope_bench_output_tokens_per_second{kind="serving", stat="value"} > 0),
            "instance", "$1", "server", "(.*)"))
