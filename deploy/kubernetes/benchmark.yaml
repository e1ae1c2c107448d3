# Benchmarks one GPU each night, on any node with a free GPU. To choose a node, add a nodeSelector.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: rigscope-baseline
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 1800
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          runtimeClassName: nvidia
          tolerations:
            - { key: nvidia.com/gpu, operator: Exists }
          containers:
            - name: runner
              image: rigscope-runner # built with EXTRAS=train, to measure the GPU
              args: [baseline, --tag, trigger=cron]
              env:
                - name: NODE_ADDRESS
                  valueFrom: { fieldRef: { fieldPath: status.hostIP } }
                - { name: RIGSCOPE_PUSH_URL, value: "http://$(NODE_ADDRESS):24835" }
                - name: RIGSCOPE_HOSTNAME
                  valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
                - name: RIGSCOPE_TOKEN
                  valueFrom: { secretKeyRef: { name: rigscope, key: token } }
              resources:
                limits: { nvidia.com/gpu: 1, memory: 8Gi } # unlike the exporter, it reserves a GPU
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
                runAsNonRoot: true
                runAsUser: 10001
