{{/* Names are fixed, because a node has one exporter and so a cluster has one release. */}}

{{- define "rigscope.labels" -}}
app.kubernetes.io/part-of: rigscope
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "rigscope.selector" -}}
app.kubernetes.io/name: rigscope-exporter
{{- end }}

{{/* Takes a list of the root context and the image's name. */}}
{{- define "rigscope.image" -}}
{{- $root := first . }}
{{- $name := list (trimSuffix "/" $root.Values.image.registry) (last .) | compact | join "/" }}
{{- printf "%s:%v" $name ($root.Values.image.tag | default $root.Chart.AppVersion) | quote }}
{{- end }}

{{- define "rigscope.runtimeClassName" -}}
{{- $name := .Values.nvidia.runtimeClassName }}
{{- if not .Values.nvidia.operator }}
{{- $name = ternary "" $name (eq $name "auto") }}
{{- else if eq $name "auto" }}
{{- $hasCluster := lookup "v1" "Namespace" "" "kube-system" }}
{{- $hasClass := lookup "node.k8s.io/v1" "RuntimeClass" "" "nvidia" }}
{{- $name = ternary "" "nvidia" (and (not (empty $hasCluster)) (empty $hasClass)) }}
{{- end }}
{{- $name }}
{{- end }}

{{/* An older operator has no label for other clients, but also pauses that of its own exporter. */}}
{{- define "rigscope.deployLabel" -}}
{{- $label := .Values.nvidia.deployLabel }}
{{- if eq $label "auto" }}
{{- $new := "nvidia.com/gpu.deploy.client" }}
{{- $old := "nvidia.com/gpu.deploy.dcgm-exporter" }}
{{- $seen := dict }}
{{- range (lookup "v1" "Node" "" "").items }}
{{- $seen = merge $seen (pick (.metadata.labels | default dict) $new $old) }}
{{- end }}
{{- $label = ternary $old $new (and (hasKey $seen $old) (not (hasKey $seen $new))) }}
{{- end }}
{{- $label }}
{{- end }}

{{- define "rigscope.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false # they would add variables that begin with RIGSCOPE_
{{- with include "rigscope.runtimeClassName" . }}
runtimeClassName: {{ . | quote }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "rigscope.env" -}}
- name: RIGSCOPE_HOSTNAME
  valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
- name: RIGSCOPE_TOKEN
  valueFrom:
    secretKeyRef:
      name: {{ .Values.existingSecret | default "rigscope-token" | quote }}
      key: token
{{- end }}
