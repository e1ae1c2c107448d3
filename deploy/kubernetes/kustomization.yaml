# Build and push the two images, name them below, and then apply it:
#   docker build --target exporter -t rigscope-exporter .
#   docker build --target runner --build-arg EXTRAS=train -t rigscope-runner .
#   kubectl apply -f deploy/kubernetes/namespace.yaml
#   kubectl -n rigscope create secret generic rigscope --from-literal=token="$(openssl rand -hex 24)"
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rigscope
resources:
  - namespace.yaml
  - exporter.yaml
  - podmonitor.yaml
  - rules.yaml
  - benchmark.yaml
  - ../../grafana
images:
  - { name: rigscope-exporter, newName: rigscope-exporter, newTag: 0.1.0 }
  - { name: rigscope-runner, newName: rigscope-runner, newTag: 0.1.0 }
