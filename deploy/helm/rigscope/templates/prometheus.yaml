{{- $operator := .Values.prometheusOperator }}
{{- if $operator.enabled }}
{{- $labels := merge (include "rigscope.labels" . | fromYaml) $operator.labels -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: rigscope-exporter
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "rigscope.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $operator.interval | quote }}
      relabelings:
        # A new pod on the same node must continue that node's series.
        - { action: labeldrop, regex: pod }
        - { sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node }
{{- range $path, $_ := .Files.Glob "files/rules/*.yml" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: rigscope-{{ base $path | trimSuffix ".yml" }}
  labels: {{ toJson $labels }}
spec: {{- $.Files.Get $path | nindent 2 }}
{{- end }}
{{- end }}
