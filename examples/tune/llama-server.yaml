# The best number of slots and threads for eight users of llama-server:
#   MODEL=model.gguf rigscope tune examples/tune/llama-server.yaml --budget 20min
server:
  command: llama-server -m "${MODEL}" --host 127.0.0.1 --port {port} --metrics -c 8192 -np {slots} -t {threads}
settings:
  slots: [1, 2, 4, 8]  # the first values are what you use today: the gain is measured against them
  threads: [1, 2]
serving:
  concurrency: 8
  requests: ${REQUESTS:-24}
  prompt-tokens: ${PROMPT_TOKENS:-256}
  output-tokens: ${OUTPUT_TOKENS:-64}
  slo: ${SLO:-ttft=2s}
maximize: goodput_requests_per_second
