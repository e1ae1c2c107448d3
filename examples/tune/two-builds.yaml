# A gate for CI. It repeats until it can tell, and exits 1 if the new build is worse:
#   MODEL=model.gguf OLD=old/llama-server NEW=new/llama-server \
#     rigscope tune examples/tune/two-builds.yaml --fail-if-worse
server:
  command: ["{build}", -m, "${MODEL}", --host, 127.0.0.1, --port, "{port}", -np, 4]
settings:
  build: ["${OLD}", "${NEW}"]
serving:
  concurrency: 4
  requests: ${REQUESTS:-16}
  prompt-tokens: ${PROMPT_TOKENS:-256}
  output-tokens: ${OUTPUT_TOKENS:-64}
maximize: output_tokens_per_second
