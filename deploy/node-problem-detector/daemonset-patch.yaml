# Adds the plugin to a node-problem-detector DaemonSet. docs/fleet.md has the commands.
spec:
  template:
    spec:
      containers:
        - name: node-problem-detector
          env:
            - name: NODE_IP
              valueFrom: { fieldRef: { fieldPath: status.hostIP } }
          volumeMounts:
            - { name: rigscope, mountPath: /etc/rigscope/detector, readOnly: true }
      volumes:
        - name: rigscope
          configMap: { name: rigscope-detector, defaultMode: 0555 }
