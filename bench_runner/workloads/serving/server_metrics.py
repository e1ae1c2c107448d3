"""The server's own account of the run, where it has /metrics."""

import math
import re
import statistics
import threading
from collections import defaultdict
from contextlib import suppress
from typing import Self

import msgspec
import requests

from bench_runner.analysis.distributions import distribution
from bench_runner.workloads.serving.target import Target
from exporter.results.record import Stat

# fmt: off
_GAUGES = {
    "server_waiting_requests":
        ("vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred"),
    "server_running_requests":
        ("vllm:num_requests_running", "sglang:num_running_reqs", "llamacpp:requests_processing"),
    "server_kv_cache_ratio":
        ("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage",
         "llamacpp:kv_cache_usage_ratio"),
}
_REQUESTS = "requests"  # stands for the number that we sent
_PREFILL = "sglang:per_stage_req_latency_seconds"
# How much one counter rose, for each step of another if there is one.
_COUNTERS = {
    "server_preemptions":
        (("vllm:num_preemptions_total", None), ("sglang:num_retracted_requests_total", None)),
    "cached_prompt_ratio":
        (("vllm:prefix_cache_hits_total", "vllm:prefix_cache_queries_total"),
         ("sglang:cached_tokens_total", "sglang:prompt_tokens_total")),
    "server_queue_seconds":
        (("vllm:request_queue_time_seconds_sum", "vllm:request_queue_time_seconds_count"),
         ("sglang:queue_time_seconds_sum", "sglang:queue_time_seconds_count")),
    "server_prefill_seconds":
        (("vllm:request_prefill_time_seconds_sum", "vllm:request_prefill_time_seconds_count"),
         (f"{_PREFILL}_sum", f"{_PREFILL}_count"), ("llamacpp:prompt_seconds_total", _REQUESTS)),
    "server_decode_seconds":
        (("vllm:request_decode_time_seconds_sum", "vllm:request_decode_time_seconds_count"),
         ("llamacpp:tokens_predicted_seconds_total", _REQUESTS)),
}
# fmt: on
_NAMES = {name for names in _GAUGES.values() for name in names}
_NAMES |= {name for pairs in _COUNTERS.values() for pair in pairs for name in pair if name}
# Not prometheus-client's parser: it would hold the interpreter for tens of milliseconds a scrape.
_SAMPLE = re.compile(
    rf"\n({'|'.join(name.replace(':', '[:_]') for name in _NAMES - {_REQUESTS})})(\{{.*\}})? +(\S+)"
)
_COPY_RANK = re.compile(r'\b(?:tp|pp|moe_ep)_rank="\d+",?')
_INTERVAL_SECONDS, _TIMEOUT_SECONDS = 1.0, 3.0

_Scrape = dict[str, list[float]]


def parse_scrape(text: str) -> _Scrape:
    """Each wanted name's values, one for each engine. The ranks of one engine repeat its value."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for spelling, labels, value in _SAMPLE.findall("\n" + text):
        name = re.sub(r"^([a-z]+)[:_]", r"\1:", spelling)
        with suppress(ValueError):
            if _is_wanted(name, labels) and math.isfinite(number := float(value)):
                engine = _COPY_RANK.sub("", labels)
                found[name][engine] = max(number, found[name].get(engine, number))
    return {name: list(values.values()) for name, values in found.items()}


def _is_wanted(name: str, labels: str) -> bool:
    if name.startswith(_PREFILL):
        return '"prefill_forward"' in labels
    # SGLang's gauges have their total under an empty priority, beside its parts.
    return not (name.endswith("_reqs") and re.search(r'\bpriority="[^"]', labels))


class ServerMetrics:
    """Scrapes from entering until leaving, on a thread."""

    def __init__(self, target: Target) -> None:
        self._session, self._url = target.session(), f"{target.url}/metrics"
        self._levels: dict[str, list[float]] = defaultdict(list)
        self._first: _Scrape = {}
        self._last: _Scrape = {}
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        self._first = self._scrape()
        if self._first:
            threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._last = self._scrape() if self._first else {}
        self._session.close()

    def figures(self, requests_sent: int, *, overlapped: bool) -> dict[str, Stat]:
        found = {
            name: msgspec.structs.replace(distribution(list(values)), ci_low=None, ci_high=None)
            for name, values in list(self._levels.items())
        }
        rises = {n: sum(values) - sum(self._first.get(n, ())) for n, values in self._last.items()}
        if min(rises.get(n, 0) for n in _NAMES if n.endswith(("_total", "_sum"))) < 0:
            return found  # it was restarted
        rises[_REQUESTS] = requests_sent
        if overlapped and max(self._levels.get("server_running_requests", [0])) != 1:
            # It counts a batch once, however many prompts were in it.
            rises.pop("llamacpp:prompt_seconds_total", None)
        for metric, pairs in _COUNTERS.items():
            for above, below in pairs:
                if above in rises and (steps := rises.get(below, 0) if below else 1) > 0:
                    found[metric] = Stat(rises[above] / steps)
        return found

    def _watch(self) -> None:
        wait_seconds = _INTERVAL_SECONDS / 4  # so that a short run is seen too
        while not self._stopping.wait(wait_seconds):
            scrape, wait_seconds = self._scrape(), _INTERVAL_SECONDS
            for metric, names in _GAUGES.items() if not self._stopping.is_set() else ():
                if values := next(filter(None, map(scrape.get, names)), None):
                    join = statistics.fmean if metric.endswith("_ratio") else sum
                    self._levels[metric].append(join(values))

    def _scrape(self) -> _Scrape:
        with suppress(requests.RequestException):
            # SGLang answers /metrics with a redirect to /metrics/. No other is followed.
            for url in (self._url, f"{self._url}/"):
                response = self._session.get(url, timeout=_TIMEOUT_SECONDS, allow_redirects=False)
                if not response.is_redirect:
                    self._url = url
                    return parse_scrape(response.content.decode(errors="replace"))
        return {}
