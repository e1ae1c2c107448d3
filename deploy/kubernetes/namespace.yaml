apiVersion: v1
kind: Namespace
metadata:
  name: rigscope
  labels:
    pod-security.kubernetes.io/enforce: privileged # for the host's PIDs, network and /sys
