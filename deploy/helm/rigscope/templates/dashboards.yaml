{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rigscope-{{ base $path | trimSuffix ".json" }}
  labels: {{ merge (include "rigscope.labels" $ | fromYaml) $.Values.dashboards.labels | toJson }}
data:
  {{ base $path }}: {{ $.Files.Get $path | fromJson | toRawJson | toJson }}
{{- end }}
{{- end }}
