route:
  receiver: webhook
  group_by: [alertname, instance]
  group_wait: 30s
  repeat_interval: 12h
  routes:
    - matchers: [alertname=~"Rigscope.*", severity="info"] # for the dashboards only
      receiver: nobody

# A GPU that is down explains whatever else is said about it.
inhibit_rules:
  - source_matchers: [alertname="RigscopeGpuDown"]
    target_matchers: [alertname=~"Rigscope.*", severity="warning"]
    equal: [instance, gpu]

receivers:
  - name: nobody
  - name: webhook
    webhook_configs:
      - url: http://127.0.0.1:5001/ # yours goes here
