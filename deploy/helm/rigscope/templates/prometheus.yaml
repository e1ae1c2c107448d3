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
{{- $files := ternary "files/prometheus/{rules/*,optional/dcgm}.yml" "files/prometheus/rules/*.yml" $operator.dcgmSeries }}
{{- $link := printf "url: %s" (trimSuffix "/" $operator.grafanaUrl | quote) }}
{{- range $path, $_ := .Files.Glob $files }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: rigscope-{{ base $path | trimSuffix ".yml" }}
  labels: {{ toJson $labels }}
spec: {{- $.Files.Get $path | replace "url: http://127.0.0.1:3000" $link | nindent 2 }}
{{- end }}
{{- end }}
