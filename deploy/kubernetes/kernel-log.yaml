# Lets the exporter read the node's kernel log. Kubernetes gives devices only to privileged pods.
# To use it, add this line to kustomization.yaml:
#   patches: [{ path: kernel-log.yaml }]
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rigscope-exporter
spec:
  template:
    spec:
      containers:
        - name: exporter
          securityContext:
            privileged: true
            allowPrivilegeEscalation: true
            capabilities: null
            runAsNonRoot: false
            runAsUser: 0
