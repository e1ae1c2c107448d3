# `make generate` puts these in rules/alerts.yml, around the alerts of the health checks.

# What those alerts are made from. A change of labels would start an alert again, so a problem
# keeps its first owner. In each join, the last choice is the problem itself, which adds nothing.
first:
  - record: problem:rigscope_health:named
    expr: |
      (rigscope_health_problem or rigscope_health_notice)
      * on (instance) group_left (hostname) topk by (instance) (1,
        rigscope_host_info
        or on (instance) instance:rigscope_host:name
        or on (instance) label_replace(rigscope_health_problem or rigscope_health_notice,
          "hostname", "$1", "instance", "(.+?)(:[0-9]+)?")
      )

  # A lost GPU no longer gives its serial number.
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

# The alerts that no health check can give. Grafana's address is put before each `dashboard_url`.
rules:
  - alert: RigscopeExporterDown
    expr: >-
      (up == 0 and on (job, instance) (instance:rigscope_exporter:seen or up{job=~".*rigscope.*"}))
      * on (instance) group_left (hostname) topk by (instance) (1,
      instance:rigscope_host:name
      or on (instance) up{hostname!=""} == 0
      or on (instance) label_replace(up == 0, "hostname", "$1", "instance", "(.+?)(:[0-9]+)?"))
    for: 2m
    labels: { severity: critical }
    annotations:
      summary: The exporter on {{ $labels.hostname }} does not answer at {{ $labels.instance }}.
      description: >-
        Check that the node is up and its port open, then `systemctl status
        rigscope-exporter`. Until the exporter is back, no other alert can fire for this node.
        For an exporter that has never answered, this alert fires only if the name of its
        scrape job contains `rigscope`.
      dashboard_url: /d/rigscope-node?var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance | urlquery }}

  - alert: RigscopeBenchmarkFailed
    expr: >-
      rigscope_case_last_ok == 0
      and ignoring (run_id, status, group_id) (rigscope_run_info{status="failed"}
      and on (job, instance, run_id) time() - rigscope_run_end_timestamp_seconds < 86400)
    labels: { severity: warning }
    annotations:
      summary: >-
        The last {{ $labels.kind }} run of {{ $labels.subject }} on {{ $labels.hostname }}
        failed.
      description: >-
        `rigscope runs show --status failed` on that host gives the reason; for the systemd
        timer's runs, add `--data-dir /var/lib/rigscope-benchmark`. The alert ends with a successful
        run, or after a day.
      dashboard_url: &results >-
        /d/rigscope-{{ if eq $labels.kind "ollama" }}ollama{{ else if eq $labels.kind "serving" "pd"
        }}serving{{ else if eq $labels.kind "train" }}training{{ else }}node{{ end
        }}?var-hostname={{ $labels.hostname | urlquery }}&var-subject={{ $labels.subject | urlquery }}

  - alert: RigscopeBenchmarkRegressed
    expr: >-
      (rigscope_case_change_ratio{metric=~"output_tokens_per_second|samples_per_second|memory_bandwidth_bytes_per_second|matmul_flops_per_second"}
      < -0.1
      or
      rigscope_case_change_ratio{metric=~"ttft_seconds|tpot_seconds|time_to_decode_seconds"} >
      0.2)
      and ignoring (metric) time() - rigscope_case_timestamp_seconds < 86400
    labels: { severity: warning }
    annotations:
      summary: >-
        {{ $labels.metric }} of {{ $labels.subject }} on {{ $labels.hostname }} changed by {{
        $value | humanizePercentage }}.
      description: >-
        This alert compares one run with the median of the runs before it. Run `rigscope
        compare --history` with the exporter's URL to see whether the change is larger than
        the noise among similar hosts, and what changed between the runs.
      dashboard_url: *results

  - alert: RigscopeDeploymentSilent
    expr: >-
      time() - rigscope_deployment_last_seen_timestamp_seconds > 3 *
      rigscope_deployment_heartbeat_interval_seconds + 30
      unless rigscope_deployment_closed == 1
    for: 1m
    labels: { severity: warning }
    annotations:
      summary: >-
        The deployment {{ $labels.deployment }} on {{ $labels.hostname }} has stopped sending
        heartbeats.
      description: >-
        The model server has crashed or cannot reach the exporter. Restart the server. If it
        was removed on purpose, send
        `DELETE /api/v1/deployments/ID` with the `deployment_id` label.
      dashboard_url: /d/rigscope-inventory

  # A model that is loaded on demand may refuse a scrape, but it may not hang.
  - alert: RigscopeServerDown
    expr: >-
      (1 - server:rigscope_up:bool == 1 unless on (instance) scrape_duration_seconds{on_demand="true"} < 5)
      * on (instance) group_left (hostname, engine, model_name, namespace, pod) server:rigscope_server:info
    for: 2m
    labels: { severity: critical }
    annotations:
      summary: The model server {{ $labels.instance }} on {{ $labels.hostname }} does not answer.
      description: >-
        The server has stopped or hangs, or its metrics are turned off. Prometheus's page of
        targets gives the error. If the server was stopped on purpose, remove its target.
      dashboard_url: &server /d/rigscope-servers?var-instance={{ $labels.instance | urlquery }}

  # TensorRT-LLM updates its count of running requests only in a step, so it may be old when idle.
  - alert: RigscopeServerStalled
    expr: >-
      (server:rigscope_requests_running:sum + server:rigscope_requests_waiting:sum > 0
      and server:rigscope_working:bool == 0
      unless (server:rigscope_requests_waiting:sum == 0
      and on (instance) server:rigscope_server:info{engine="TensorRT-LLM"}))
      * on (instance) group_left (hostname, engine, model_name, namespace, pod) server:rigscope_server:info
    for: 3m
    labels: { severity: critical }
    annotations:
      summary: >-
        The model server {{ $labels.instance }} on {{ $labels.hostname }} holds {{ $value }}
        requests, but makes no tokens.
      description: >-
        The server answers, but has done no work on its requests for five minutes. Run `rigscope
        check` on its node, because a GPU or a link that has failed is a common cause. Then
        save the server's log, and restart the server.
      dashboard_url: *server

  - alert: RigscopeServerQueueGrowing
    expr: >-
      (server:rigscope_requests_waiting:sum
      and min_over_time(server:rigscope_requests_waiting:sum[5m]) > 0
      and avg_over_time(server:rigscope_requests_waiting:sum[5m])
      > avg_over_time(server:rigscope_requests_waiting:sum[5m] offset 5m) + 2)
      * on (instance) group_left (hostname, engine, model_name, namespace, pod) server:rigscope_server:info
    for: 5m
    labels: { severity: warning }
    annotations:
      summary: >-
        The queue of the model server {{ $labels.instance }} on {{ $labels.hostname }} has grown
        to {{ $value }} requests.
      description: >-
        Requests arrive faster than the server finishes them. Its queue has not been empty for ten
        minutes, and is longer on average than five minutes before. Add a replica, or limit
        the rate of requests. `rigscope serving --find-max` measures the load that the server can take.
      dashboard_url: *server

  - alert: RigscopeServerKvCacheFull
    expr: >-
      (avg_over_time(server:rigscope_kv_cache_used:ratio[2m]) > 0.95
      and server:rigscope_kv_cache_used:ratio)
      * on (instance) group_left (hostname, engine, model_name, namespace, pod) server:rigscope_server:info
    for: 5m
    labels: { severity: warning }
    annotations:
      summary: >-
        The KV cache of the model server {{ $labels.instance }} on {{ $labels.hostname }} is {{
        $value | humanizePercentage }} full.
      description: >-
        Above 95%, new requests wait, and running ones may be paused and computed again. Give the
        cache more GPU memory, store it in FP8, allow fewer requests at once, or add a replica.
      dashboard_url: *server
