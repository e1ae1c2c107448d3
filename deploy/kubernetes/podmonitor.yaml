apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: rigscope-exporter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rigscope-exporter
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        # A new pod on the same node must continue that node's series.
        - { action: labeldrop, regex: pod }
        - { sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node }
