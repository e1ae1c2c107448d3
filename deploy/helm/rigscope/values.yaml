# docs/kubernetes.md explains these.

image:
  registry: "" # what comes before /rigscope-exporter and /rigscope-runner
  tag: "" # by default, the chart's appVersion
  pullSecrets: []

nvidia:
  # Turn this off on a cluster without NVIDIA's GPU operator, and set exporter.nodeSelector.
  operator: true
  # "auto" asks the cluster. Without one, as in `helm template`, it is "nvidia".
  # Set it to "" where the operator uses NRI.
  runtimeClassName: auto
  # The node label that the operator changes before a driver upgrade, which stops the exporter.
  # "auto" asks the cluster. Without one, it is nvidia.com/gpu.deploy.client, of release 26.7.
  deployLabel: auto

# A Secret with the key `token`, which pushes must carry. By default the chart makes one.
existingSecret: ""

exporter:
  port: 24835
  # The exporter's settings, such as RIGSCOPE_EXPECT_GPUS: 8.
  env: {}
  # Reading the kernel log needs a device, which Kubernetes gives only to a privileged container.
  kernelLog: false
  # Results and health events are kept in this folder on each node.
  dataPath: /var/lib/rigscope-kubernetes
  nodeSelector: {}
  tolerations:
    - operator: Exists # drained nodes must be monitored too
  priorityClassName: ""
  resources:
    requests: { cpu: 20m, memory: 128Mi }
    limits: { memory: 512Mi }

# A second container, which runs as root, asks kubelet which pod holds which GPU.
# Without it, a pod is seen only while it has a process on the GPU.
kubelet:
  enabled: false
  socketFolder: /var/lib/kubelet/pod-resources
  resources:
    requests: { cpu: 5m, memory: 48Mi }
    limits: { memory: 128Mi }

prometheusOperator:
  enabled: true
  labels: {} # those by which your Prometheus selects monitors and rules
  interval: 15s
  grafanaUrl: http://127.0.0.1:3000 # where the alerts' links point
  dcgmSeries: false # adds rules that give dcgm-exporter's series

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: true
  labels: { grafana_dashboard: "1" }

# Benchmarks one GPU each night, on any node that has a free one.
benchmark:
  enabled: true
  schedule: "0 3 * * *"
  args: [baseline, --tag, trigger=cron]
  pushUrl: "" # by default, the exporter on the same node
  nodeSelector: {}
  tolerations:
    - { key: nvidia.com/gpu, operator: Exists }
  resources:
    limits: { nvidia.com/gpu: 1, memory: 8Gi } # unlike the exporter, it reserves a GPU
