# One line for each model server: vLLM, SGLang, llama-server, TGI or TensorRT-LLM.
# Prometheus notices a change without a restart. docs/servers.md explains the labels.
#
# - targets: ["gpu7:8000"]
# - targets: ["host.docker.internal:8000"]          # on the machine that runs Compose
# - targets: ["gpu8:8000/prometheus/metrics"]       # TensorRT-LLM
# - { targets: ["10.0.0.9:8080"], labels: { hostname: gpu9, gpus: "0-3", model_name: llama } }
