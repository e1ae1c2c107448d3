"""The recording rules that give the metrics of all model servers the same names."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from grafana.source.queries import labelled
from scripts.rule_files import rule_file

_WINDOW = "2m"  # it holds two samples even at Prometheus's default interval
_MOST_GPUS = 16

_VLLM, _SGLANG, _LLAMA, _TGI, _TRT = "vLLM", "SGLang", "llama-server", "TGI", "TensorRT-LLM"
_ENGINES = (_VLLM, _SGLANG, _LLAMA, _TGI, _TRT)
# A server has some of its metrics only after its first request.
_KNOWN_BY = {
    _VLLM: ["vllm:num_requests_running"],
    _SGLANG: ["sglang:num_running_reqs", "sglang:num_requests_total"],
    _LLAMA: ["llamacpp:requests_processing"],
    _TGI: ["tgi_request_count"],
    _TRT: ["trtllm_num_requests_running", "trtllm_request_success_total"],
}


def _selector(metric: str) -> str:
    """Some versions of Python's client library write the colon in a name as an underscore."""
    name, _, matchers = metric.removesuffix("}").partition("{")
    if ":" not in name:
        return metric
    spellings = f'__name__=~"{name}|{name.replace(":", "_")}"'
    return f"{{{', '.join(filter(None, [spellings, matchers]))}}}"


def _total(series: str, metric: str, *keep: str) -> str:
    if metric.startswith("sglang"):  # the ranks of one model replica all report the same work
        series = f"max without (tp_rank, pp_rank, moe_ep_rank) ({series})"
    return f"sum by ({', '.join(['job', 'instance', *keep])}) ({series})"


def _level(metric: str) -> str:
    return _total(_selector(metric), metric)


def _rate(metric: str, *keep: str) -> str:
    return _total(f"rate({_selector(metric)}[{_WINDOW}])", metric, *keep)


def _share(part: str, whole: str) -> str:
    """For a part whose counter appears only with its first event."""
    return f"({part} or 0 * {whole}) / ({whole} > 0)"


class _Row(NamedTuple):
    name: str
    meaning: str
    sources: dict[str, str]  # an engine, and its query
    labels: tuple[str, ...] = ()


def _histogram(name: str, meaning: str, metrics: dict[str, str]) -> _Row:
    sources = {engine: _rate(f"{metric}_bucket", "le") for engine, metric in metrics.items()}
    meaning += " Use it with `histogram_quantile`."
    return _Row(f"{name}_seconds_bucket:rate{_WINDOW}", meaning, sources, ("le",))


def _mean(histogram: str) -> str:
    return f"{_rate(f'{histogram}_sum')} / ({_rate(f'{histogram}_count')} > 0)"


_TOKEN_TIME = {
    _VLLM: "vllm:inter_token_latency_seconds",
    _SGLANG: "sglang:inter_token_latency_seconds",
    _TGI: "tgi_request_mean_time_per_token_duration",
    _TRT: "trtllm_time_per_output_token_seconds",
}
_LLAMA_NEW, _LLAMA_CACHED = map(
    _rate, ("llamacpp:prompt_tokens_total", "llamacpp:prompt_tokens_cached_total")
)
# SGLang's totals rise only when a request ends, so they are the second choice.
_SGLANG_LIVE = "sglang:realtime_tokens_total"
_SGLANG_OUTPUT = _rate(_SGLANG_LIVE + '{mode="decode"}')
_SGLANG_PROMPT = _rate(_SGLANG_LIVE + '{mode=~"prefill_compute|prefill_cache"}')

# fmt: off
_ROWS = (
    _Row(f"output_tokens:rate{_WINDOW}", "Tokens generated each second.", {
        _VLLM: _rate("vllm:generation_tokens_total"),
        _SGLANG: f"{_SGLANG_OUTPUT} or {_rate('sglang:generation_tokens_total')}",
        _LLAMA: _rate("llamacpp:tokens_predicted_total"),
        _TGI: _rate("tgi_request_generated_tokens_sum"),
        _TRT: _rate("trtllm_generation_tokens_total"),
    }),
    _Row(f"prompt_tokens:rate{_WINDOW}", "Prompt tokens each second, cached ones included.", {
        _VLLM: _rate("vllm:prompt_tokens_total"),
        _SGLANG: f"{_SGLANG_PROMPT} or {_rate('sglang:prompt_tokens_total')}",
        _LLAMA: f"{_LLAMA_NEW} + {_LLAMA_CACHED} or {_LLAMA_NEW}",
        _TGI: _rate("tgi_request_input_length_sum"),
        _TRT: _rate("trtllm_prompt_tokens_total"),
    }),
    _Row(f"requests:rate{_WINDOW}", "Requests finished each second.", {
        _VLLM: _rate("vllm:request_success_total"),
        _SGLANG: _rate("sglang:num_requests_total"),
        _TGI: _rate("tgi_request_success"),
        _TRT: _rate("trtllm_request_success_total"),
    }),
    # SGLang has a series for each priority, and their total has none.
    _Row("requests_running:sum", "Requests that the server is working on.", {
        _VLLM: _level("vllm:num_requests_running"),
        _SGLANG: _level('sglang:num_running_reqs{priority=""}'),
        _LLAMA: _level("llamacpp:requests_processing"),
        _TGI: _level("tgi_batch_current_size"),
        _TRT: _level("trtllm_num_requests_running"),
    }),
    _Row("requests_waiting:sum", "Requests in the queue.", {
        _VLLM: _level("vllm:num_requests_waiting"),
        _SGLANG: _level('sglang:num_queue_reqs{priority=""}'),
        _LLAMA: _level("llamacpp:requests_deferred"),
        _TGI: _level("tgi_queue_size"),
        _TRT: _level("trtllm_num_requests_waiting"),
    }),
    _Row("kv_cache_used:ratio", "Share of the KV cache in use, on the fullest rank.", {
        _VLLM: f"{_selector('vllm:kv_cache_usage_perc')} or "
               f"{_selector('vllm:gpu_cache_usage_perc')}",
        _SGLANG: _selector("sglang:token_usage"),
        _TRT: "trtllm_kv_cache_utilization",
    }),
    _Row("cache_hits:ratio", "Share of the prompt tokens that came from the prefix cache.", {
        _VLLM: _share(_rate("vllm:prefix_cache_hits_total"),
                      _rate("vllm:prefix_cache_queries_total")),
        _SGLANG: _share(_rate("sglang:cached_tokens_total"), _rate("sglang:prompt_tokens_total")),
        _LLAMA: f"{_LLAMA_CACHED} / ({_LLAMA_NEW} + {_LLAMA_CACHED} > 0)",
        _TRT: _share(_rate("trtllm_prompt_cached_tokens_total"),
                     _rate("trtllm_prompt_tokens_total")),
    }),
    _Row(f"preemptions:rate{_WINDOW}", "Requests paused each second for lack of KV cache.", {
        _VLLM: _rate("vllm:num_preemptions_total"),
        _SGLANG: _rate("sglang:num_retracted_requests_total"),
    }),
    _histogram("ttft", "Time to the first token.", {
        _VLLM: "vllm:time_to_first_token_seconds",
        _SGLANG: "sglang:time_to_first_token_seconds",
        _TRT: "trtllm_time_to_first_token_seconds",
    }),
    _histogram("token", "Time for each further token.", _TOKEN_TIME),
    _histogram("queue", "Time in the queue.", {
        _VLLM: "vllm:request_queue_time_seconds",
        _SGLANG: "sglang:queue_time_seconds",
        _TGI: "tgi_request_queue_duration",
        _TRT: "trtllm_request_queue_time_seconds",
    }),
    _histogram("e2e", "Time of a whole request.", {
        _VLLM: "vllm:e2e_request_latency_seconds",
        _SGLANG: "sglang:e2e_request_latency_seconds",
        _TGI: "tgi_request_duration",
        _TRT: "trtllm_e2e_request_latency_seconds",
    }),
    _Row("token_seconds:mean", "Mean time for each further token.", {
        **{engine: _mean(histogram) for engine, histogram in _TOKEN_TIME.items()},
        _LLAMA: f"{_rate('llamacpp:tokens_predicted_seconds_total')} / "
                f"({_rate('llamacpp:tokens_predicted_total')} > 0)",
    }),
    # Three engines count a reply's tokens only at its end, so their steps are watched instead.
    _Row("working:bool", "1 if the server did any work on a prompt or a reply, else 0.", {
        engine: f"({query}) > bool 0" for engine, query in {
            _VLLM: f"{_rate('vllm:generation_tokens_total')} + {_rate('vllm:prompt_tokens_total')}",
            _SGLANG: _rate(_SGLANG_LIVE),
            _LLAMA: _rate("llamacpp:n_decode_total"),
            _TGI: _rate("tgi_batch_inference_success"),
            _TRT: _total(f"changes(trtllm_iteration_latency_seconds[{_WINDOW}])", ""),
        }.items()
    }),
)
# fmt: on


def server_files(repository: Path) -> dict[Path, str]:
    page = repository / "docs/servers.md"
    rules = rule_file("scripts/server_metrics.py", _groups())
    return {
        repository / "prometheus/rules/server-metrics.yml": rules,
        page: _with_names_table(page.read_text(encoding="utf-8")),
    }


def _groups() -> list[dict[str, Any]]:
    rules = {"engine:info": _engine(), "named_gpu:info": _named_gpus()}
    for row in _ROWS:
        # A server that two jobs scrape counts once.
        labels = ", ".join(["instance", *row.labels])
        rules[row.name] = f"max by ({labels}) {_any_of(*row.sources.values())}"
    records = [{"record": f"server:rigscope_{name}", "expr": expr} for name, expr in rules.items()]
    return [{"name": "rigscope-server-metrics", "rules": records}]


def _any_of(*queries: str) -> str:
    return "(\n  " + "\n  or ".join(queries) + "\n)"


def _engine() -> str:
    found = (
        labelled(f"group by (instance, model_name) ({_selector(metric)})", engine=engine)
        for engine, metrics in _KNOWN_BY.items()
        for metric in metrics
    )
    return f"topk by (instance) (1, {_any_of(*found)})"


def _named_gpus() -> str:
    """A series for each GPU in a target's label `gpus`. PromQL cannot split a label."""

    def naming(gpu: int) -> str:
        first, last = ("|".join(map(str, ends)) for ends in (range(gpu), range(gpu, _MOST_GPUS)))
        pattern = f"(?i)all|(.*[^0-9])?({gpu}|({first or 0}) ?- ?({last}))([^0-9].*)?"
        return labelled(f'up{{gpus=~"{pattern}"}}', gpu=str(gpu))

    return f"group by (instance, gpu) {_any_of(*map(naming, range(_MOST_GPUS)))}"


def _with_names_table(page: str) -> str:
    return re.sub(r"(?s)(?<=-->\n\n)\| Name .*?\|\n\n", "\n".join(_names_table()) + "\n\n", page)


def _names_table() -> Iterator[str]:
    yield "| Name | Meaning | Not from |\n| --- | --- | --- |"
    for row in _ROWS:
        lacking = ", ".join(engine for engine in _ENGINES if engine not in row.sources)
        yield f"| `server:rigscope_{row.name}` | {row.meaning} | {lacking} |"
