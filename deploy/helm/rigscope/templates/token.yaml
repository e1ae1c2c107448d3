{{- if not .Values.existingSecret }}
{{- $earlier := lookup "v1" "Secret" .Release.Namespace "rigscope-token" -}}
apiVersion: v1
kind: Secret
metadata:
  name: rigscope-token
  labels: {{- include "rigscope.labels" . | nindent 4 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) $earlier | quote }}
{{- end }}
