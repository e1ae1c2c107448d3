{{- $image := include "rigscope.image" (list . "rigscope-exporter") }}
{{- $nodes := deepCopy .Values.exporter.nodeSelector }}
{{- if .Values.nvidia.operator }}
{{- $_ := set $nodes (include "rigscope.deployLabel" .) "true" }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rigscope-exporter
  labels: {{- include "rigscope.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rigscope.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate: { maxUnavailable: 10% }
  template:
    metadata:
      labels: {{- include "rigscope.selector" . | nindent 8 }}
      {{- if .Values.nvidia.operator }}
      annotations:
        # With NRI this gives access to the GPUs without reserving any. Otherwise the runtime does.
        nvidia.cdi.k8s.io/container.exporter: management.nvidia.com/gpu=all
      {{- end }}
    spec:
      {{- include "rigscope.pod" . | nindent 6 }}
      hostPID: true
      hostNetwork: true # so that a node's address, and so its series, stay the same
      nodeSelector: {{ toJson $nodes }}
      tolerations: {{ toJson .Values.exporter.tolerations }}
      {{- with .Values.exporter.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{ key: rigscope/paused, operator: NotIn, values: ["true"] }]
      initContainers:
        - name: data-owner # kubelet makes the folder for root
          image: {{ $image }}
          command: [chown, -R, "10001:10001", /data]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL], add: [CHOWN, DAC_OVERRIDE] }
            readOnlyRootFilesystem: true
            runAsUser: 0
          volumeMounts:
            - { name: data, mountPath: /data }
      containers:
        - name: exporter
          image: {{ $image }}
          args: ["--web.listen-address=:{{ .Values.exporter.port }}"]
          env:
            {{- include "rigscope.env" . | nindent 12 }}
            - { name: NVIDIA_VISIBLE_DEVICES, value: all }
            - { name: NVIDIA_DRIVER_CAPABILITIES, value: utility }
            - { name: RIGSCOPE_PATH_SYSFS, value: /host/sys }
            - { name: RIGSCOPE_PATH_PROCFS, value: /host/proc }
            - { name: RIGSCOPE_PATH_ROOTFS, value: /host }
            {{- if .Values.kubelet.enabled }}
            - { name: RIGSCOPE_PATH_ALLOCATIONS, value: /allocations }
            {{- end }}
            {{- range $name, $value := .Values.exporter.env }}
            - name: {{ $name | quote }}
              value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
            {{- end }}
          ports:
            - { name: metrics, containerPort: {{ .Values.exporter.port }} }
          readinessProbe: &probe
            httpGet: { path: /-/healthy, port: metrics }
          livenessProbe: *probe
          resources: {{ toJson .Values.exporter.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if .Values.exporter.kernelLog }}
            privileged: true
            runAsUser: 0
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            runAsNonRoot: true
            runAsUser: 10001
            {{- end }}
          volumeMounts:
            - { name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer }
            - { name: data, mountPath: /data }
        {{- if .Values.kubelet.enabled }}
            - { name: allocations, mountPath: /allocations, readOnly: true }
        - name: kubelet-reader
          image: {{ $image }}
          command: [python, -m, rigscope_exporter.kubelet]
          args: [--socket=/pod-resources/kubelet.sock, --folder=/allocations]
          resources: {{ toJson .Values.kubelet.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
            runAsUser: 0 # the socket's folder is closed to others
          volumeMounts:
            - { name: pod-resources, mountPath: /pod-resources, readOnly: true }
            - { name: allocations, mountPath: /allocations }
        {{- end }}
      volumes:
        - { name: host, hostPath: { path: / } }
        - name: data
          hostPath: { path: {{ .Values.exporter.dataPath | quote }}, type: DirectoryOrCreate }
        {{- if .Values.kubelet.enabled }}
        - name: pod-resources
          hostPath: { path: {{ .Values.kubelet.socketFolder | quote }}, type: Directory }
        - { name: allocations, emptyDir: { medium: Memory, sizeLimit: 4Mi } }
        {{- end }}
---
# A pod that pushes to this name reaches the exporter on its own node, with IPv4 or IPv6.
apiVersion: v1
kind: Service
metadata:
  name: rigscope-exporter
  labels: {{- include "rigscope.labels" . | nindent 4 }}
spec:
  internalTrafficPolicy: Local
  selector: {{- include "rigscope.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: {{ .Values.exporter.port }}, targetPort: metrics }
