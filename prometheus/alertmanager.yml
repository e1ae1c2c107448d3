route:
  receiver: webhook
  group_by: [alertname, instance]
  group_wait: 30s
  repeat_interval: 12h
  routes:
    - matchers: [alertname=~"Rigscope.*", severity="info"] # for the dashboards only
      receiver: nobody

# While a GPU is down, its other alerts are not sent.
inhibit_rules:
  - source_matchers: [alertname="RigscopeGpuDown"]
    target_matchers: [alertname=~"Rigscope.*", severity="warning"]
    equal: [instance, gpu]

receivers:
  - name: nobody
  - name: webhook
    webhook_configs:
      - url: http://127.0.0.1:5001/ # put your receiver's URL here
