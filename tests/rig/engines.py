"""The /metrics of model servers that cannot run here, all doing the same known work."""

import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Each second: 4 requests, with 200 prompt tokens (50 of them cached) and 100 output tokens each.
# 12 requests run and 3 wait, and the KV cache is 60% full.
# Half of each kind of time is below the first bound, and the rest below the second.
BOUNDS = {"ttft": (0.1, 0.5), "token": (0.01, 0.05), "queue": (0.3, 0.8), "e2e": (2.5, 5.0)}
MEAN_TOKEN_SECONDS = 0.02


def _histograms(labels, count, **names):
    for kind, name in names.items():
        low, high = BOUNDS[kind]
        for bound, share in ((low, 0.5), (high, 1), ("+Inf", 1)):
            yield f'{name}_bucket{{{labels}le="{bound}"}}', 0, count * share
        yield f"{name}_count{{{labels}}}", 0, count
        yield f"{name}_sum{{{labels}}}", 0, count * (MEAN_TOKEN_SECONDS if kind == "token" else low)


def _vllm():
    for rank, kv in enumerate((0.6, 0.4)):  # two data-parallel engines share the work
        own = f'model_name="llama",engine="{rank}",'
        yield f"vllm:generation_tokens_total{{{own}}}", 0, 200
        yield f"vllm:prompt_tokens_total{{{own}}}", 0, 400
        for reason in ("stop", "length"):
            yield f'vllm:request_success_total{{{own}finished_reason="{reason}"}}', 0, 1
        yield f"vllm:num_requests_running{{{own}}}", 6, 0
        yield f"vllm:num_requests_waiting{{{own}}}", 1 + rank, 0
        yield f"vllm:kv_cache_usage_perc{{{own}}}", kv, 0
        yield f"vllm:prefix_cache_hits_total{{{own}}}", 0, 100
        yield f"vllm:prefix_cache_queries_total{{{own}}}", 0, 400
        yield f"vllm:num_preemptions_total{{{own}}}", 0, 0.25
        yield from _histograms(
            own,
            2,
            ttft="vllm:time_to_first_token_seconds",
            token="vllm:inter_token_latency_seconds",
            queue="vllm:request_queue_time_seconds",
            e2e="vllm:e2e_request_latency_seconds",
        )


def _sglang():
    own = 'model_name="llama",'
    for streaming in ("true", "false"):
        labels = f'{own}is_streaming="{streaming}"'
        yield f"sglang:generation_tokens_total{{{labels}}}", 0, 200
        yield f"sglang:prompt_tokens_total{{{labels}}}", 0, 400
        yield f"sglang:num_requests_total{{{labels}}}", 0, 2
    yield f'sglang:cached_tokens_total{{{own}cache_source="device"}}', 0, 200
    yield from _histograms(
        own,
        4,
        ttft="sglang:time_to_first_token_seconds",
        token="sglang:inter_token_latency_seconds",
        e2e="sglang:e2e_request_latency_seconds",
    )
    for rank in range(2):  # both tensor-parallel ranks report all the work
        labels = f'{own}tp_rank="{rank}",pp_rank="0",'
        for mode, tokens in (("decode", 400), ("prefill_compute", 600), ("prefill_cache", 200)):
            yield f'sglang:realtime_tokens_total{{{labels}mode="{mode}"}}', 0, tokens
        for priority in ("", 'priority="1"'):
            yield f"sglang:num_running_reqs{{{labels}{priority}}}", 12, 0
            yield f"sglang:num_queue_reqs{{{labels}{priority}}}", 3, 0
        yield f"sglang:token_usage{{{labels}}}", 0.6, 0
        yield f"sglang:num_retracted_requests_total{{{labels}}}", 0, 0.5
        yield from _histograms(labels, 4, queue="sglang:queue_time_seconds")


def _llama_server():
    yield "llamacpp:tokens_predicted_total", 0, 400
    yield "llamacpp:tokens_predicted_seconds_total", 0, 400 * MEAN_TOKEN_SECONDS
    yield "llamacpp:prompt_tokens_total", 0, 600
    yield "llamacpp:prompt_tokens_cached_total", 0, 200
    yield "llamacpp:n_decode_total", 0, 50
    yield "llamacpp:requests_processing", 12, 0
    yield "llamacpp:requests_deferred", 3, 0


def _tgi():
    yield "tgi_request_count", 0, 4
    yield "tgi_request_success", 0, 4
    yield "tgi_request_generated_tokens_sum", 0, 400
    yield "tgi_request_input_length_sum", 0, 800
    yield 'tgi_batch_inference_success{method="decode"}', 0, 50
    yield "tgi_batch_current_size", 12, 0
    yield "tgi_queue_size", 3, 0
    yield from _histograms(
        "",
        4,
        token="tgi_request_mean_time_per_token_duration",
        queue="tgi_request_queue_duration",
        e2e="tgi_request_duration",
    )


def _tensorrt_llm():
    own = 'model_name="llama",engine_type="pytorch",'
    yield f"trtllm_generation_tokens_total{{{own}}}", 0, 400
    yield f"trtllm_prompt_tokens_total{{{own}}}", 0, 800
    yield f"trtllm_prompt_cached_tokens_total{{{own}}}", 0, 200
    yield f'trtllm_request_success_total{{{own}finished_reason="stop"}}', 0, 4
    yield f"trtllm_num_requests_running{{{own}}}", 12, 0
    yield f"trtllm_num_requests_waiting{{{own}}}", 3, 0
    yield f"trtllm_kv_cache_utilization{{{own}}}", 0.6, 0
    yield f"trtllm_iteration_latency_seconds{{{own}}}", 0.02, 1e-9
    yield from _histograms(
        own,
        4,
        ttft="trtllm_time_to_first_token_seconds",
        token="trtllm_time_per_output_token_seconds",
        queue="trtllm_request_queue_time_seconds",
        e2e="trtllm_e2e_request_latency_seconds",
    )


# Each series, its first value, and what it gains in a second.
ENGINES = {
    "vLLM": list(_vllm()),
    "SGLang": list(_sglang()),
    "llama-server": list(_llama_server()),
    "TGI": list(_tgi()),
    "TensorRT-LLM": list(_tensorrt_llm()),
}


@contextmanager
def stand_in_engine(engine):
    """Gives the address of its /metrics."""
    started = time.monotonic()

    class Metrics(BaseHTTPRequestHandler):
        def do_GET(self):
            seconds = time.monotonic() - started
            lines = (f"{name} {first + gain * seconds}\n" for name, first, gain in ENGINES[engine])
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write("".join(lines).replace(",}", "}").encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Metrics) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
