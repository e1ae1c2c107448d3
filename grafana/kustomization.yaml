# The dashboards, as ConfigMaps that Grafana's sidecar picks up. deploy/kubernetes includes this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions:
  disableNameSuffixHash: true
  labels:
    grafana_dashboard: "1"
configMapGenerator:
  - { name: rigscope-fleet, files: [dashboards/fleet.json] }
  - { name: rigscope-node, files: [dashboards/node.json] }
  - { name: rigscope-fabric, files: [dashboards/fabric.json] }
  - { name: rigscope-ollama, files: [dashboards/ollama.json] }
  - { name: rigscope-serving, files: [dashboards/serving.json] }
  - { name: rigscope-training, files: [dashboards/training.json] }
  - { name: rigscope-run, files: [dashboards/run.json] }
  - { name: rigscope-inventory, files: [dashboards/inventory.json] }
