{{- if .Values.benchmark.enabled }}
{{- $own := printf "http://rigscope-exporter:%v" .Values.exporter.port -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: rigscope-baseline
  labels: {{- include "rigscope.labels" . | nindent 4 }}
spec:
  schedule: {{ .Values.benchmark.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 1800
      template:
        spec:
          {{- include "rigscope.pod" . | nindent 10 }}
          restartPolicy: Never
          nodeSelector: {{ toJson .Values.benchmark.nodeSelector }}
          tolerations: {{ toJson .Values.benchmark.tolerations }}
          containers:
            - name: runner
              image: {{ include "rigscope.image" (list . "rigscope-runner") }}
              args: {{ toStrings .Values.benchmark.args | toJson }}
              env:
                {{- include "rigscope.env" . | nindent 16 }}
                - name: RIGSCOPE_PUSH_URL
                  value: {{ .Values.benchmark.pushUrl | default $own | quote }}
                - name: POD_NAME
                  valueFrom: { fieldRef: { fieldPath: metadata.name } }
                - name: POD_NAMESPACE
                  valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
              resources: {{ toJson .Values.benchmark.resources }}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
                runAsNonRoot: true
                runAsUser: 10001
{{- end }}
