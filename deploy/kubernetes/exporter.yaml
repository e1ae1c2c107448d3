apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rigscope-exporter
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: rigscope-exporter
  template:
    metadata:
      labels: *labels
    spec:
      # NVIDIA's runtime gives the pod access to the GPUs without reserving any of them.
      # Remove these four lines on a cluster without NVIDIA's GPU operator.
      runtimeClassName: nvidia
      nodeSelector:
        nvidia.com/gpu.present: "true"
      hostPID: true
      hostNetwork: true # so that a node's address, and so its series, stay the same
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists # drained nodes must be monitored too
      containers:
        - name: exporter
          image: rigscope-exporter
          args: ["--web.listen-address=:24835"]
          env:
            - { name: NVIDIA_VISIBLE_DEVICES, value: all }
            - { name: NVIDIA_DRIVER_CAPABILITIES, value: utility }
            - { name: RIGSCOPE_PATH_SYSFS, value: /host/sys }
            - { name: RIGSCOPE_PATH_PROCFS, value: /host/proc }
            - { name: RIGSCOPE_PATH_ROOTFS, value: /host }
            - name: RIGSCOPE_HOSTNAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
            - name: RIGSCOPE_TOKEN
              valueFrom: { secretKeyRef: { name: rigscope, key: token } }
          ports:
            - { name: metrics, containerPort: 24835 }
          readinessProbe: &probe
            httpGet: { path: /-/healthy, port: metrics }
          livenessProbe: *probe
          resources:
            requests: { cpu: 20m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext: # too strict to read the kernel log; kernel-log.yaml changes that
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 10001
          volumeMounts:
            - { name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer }
            - { name: data, mountPath: /data }
      volumes:
        - { name: host, hostPath: { path: / } }
        # The store is deleted with the pod. To keep results, push them to a central exporter.
        - { name: data, emptyDir: {} }
