# Compose's `alerts` profile. Without it, alerts show in Prometheus and Grafana, and are not sent.
- targets: [alertmanager:9093]
