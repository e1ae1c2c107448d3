"""Reads the server's own figures for the run, if it has /metrics."""

import math
import re
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

import msgspec
import numpy as np
import requests

from rigscope.servers.routes import router_query
from rigscope.stats.distributions import distribution
from rigscope.system import interrupts
from rigscope.workloads.serving.load.target import Target
from rigscope_exporter.records.record import Stat


def _means(*histograms: str) -> tuple[tuple[str, str], ...]:
    return tuple((f"{name}_sum", f"{name}_count") for name in histograms)


_WAITING, _RUNNING = "server_waiting_requests", "server_running_requests"
# fmt: off
_GAUGES = {
    _WAITING:
        ("vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred",
         "trtllm:num_requests_waiting", "tgi:queue_size"),
    _RUNNING:
        ("vllm:num_requests_running", "sglang:num_running_reqs", "llamacpp:requests_processing",
         "trtllm:num_requests_running", "tgi:batch_current_size"),
    "server_kv_cache_ratio":
        ("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage",
         "llamacpp:kv_cache_usage_ratio", "trtllm:kv_cache_utilization"),
}
_REQUESTS = "requests"  # stands for the number that we sent
_PREFILL = "sglang:per_stage_req_latency_seconds"
# The increase of the first counter, divided by the increase of the second if there is one.
_COUNTERS: dict[str, tuple[tuple[str, str | None], ...]] = {
    "server_preemptions":
        (("vllm:num_preemptions_total", None), ("sglang:num_retracted_requests_total", None)),
    "cached_prompt_ratio":
        (("vllm:prefix_cache_hits_total", "vllm:prefix_cache_queries_total"),
         ("sglang:cached_tokens_total", "sglang:prompt_tokens_total"),
         ("trtllm:prompt_cached_tokens_total", "trtllm:prompt_tokens_total")),
    "server_queue_seconds":
        _means("vllm:request_queue_time_seconds", "sglang:queue_time_seconds",
               "trtllm:request_queue_time_seconds", "tgi:request_queue_duration"),
    "server_prefill_seconds":
        (*_means("vllm:request_prefill_time_seconds", _PREFILL,
                 "trtllm:request_prefill_time_seconds"),
         ("llamacpp:prompt_seconds_total", _REQUESTS)),
    "server_decode_seconds":
        (*_means("vllm:request_decode_time_seconds", "trtllm:request_decode_time_seconds"),
         ("llamacpp:tokens_predicted_seconds_total", _REQUESTS)),
}
# fmt: on
_NAMES = {name for names in _GAUGES.values() for name in names}
_NAMES |= {name for pairs in _COUNTERS.values() for pair in pairs for name in pair if name}
# prometheus-client's parser would block the interpreter for tens of milliseconds in each scrape.
_SAMPLE = re.compile(
    rf"\n({'|'.join(name.replace(':', '[:_]') for name in _NAMES - {_REQUESTS})})(\{{.*\}})? +(\S+)"
)
_COPY_RANK = re.compile(r'\b(?:tp|pp|moe_ep)_rank="\d+",?')
_INTERVAL_SECONDS, _CONNECT_SECONDS = 1.0, 3.0
_WAIT_SECONDS = 15.0  # for the scrapes before and after the load
_MOST_URLS = 3
_LEAST_SHARE = 0.5  # of the run, and of its requests, that the readings must account for

_Scrape = dict[str, list[float]]


class Reading(NamedTuple):
    seconds: float  # since the scrape before it ended
    levels: dict[str, float]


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
    # SGLang's gauges have one series for each priority, and a total with an empty priority.
    return not (name.endswith("_reqs") and re.search(r'\bpriority="[^"]', labels))


class ServerMetrics:
    """Scrapes from entering until leaving, on a thread."""

    def __init__(self, target: Target) -> None:
        self._target, self._url = target, f"{target.root_url}/metrics"
        self._readings: list[Reading] = []
        self._first: _Scrape = {}
        self._last: _Scrape = {}
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        self._first = self._scrape(_WAIT_SECONDS)
        self._started = time.monotonic()
        if self._first:
            threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._seconds = time.monotonic() - self._started
        if self._first:
            self._last = self._scrape(
                _CONNECT_SECONDS if interrupts.is_pending() else _WAIT_SECONDS
            )

    def figures(
        self, requests_sent: int, mean_open_requests: float, *, overlapped: bool
    ) -> tuple[dict[str, Stat], str | None]:
        """The figures, and the reason if the server's gauges could not be used."""
        found: dict[str, Stat] = {}
        problem = None
        if _gauges(self._first) and (self._readings or self._seconds > _INTERVAL_SECONDS):
            found, problem = summarise_gauges(self._readings, self._seconds, mean_open_requests)
        increases = {
            n: sum(values) - sum(self._first.get(n, ())) for n, values in self._last.items()
        }
        if min(increases.get(n, 0) for n in _NAMES if n.endswith(("_total", "_sum"))) < 0:
            return found, problem  # the server was restarted
        increases[_REQUESTS] = requests_sent
        if overlapped and found.get(_RUNNING, Stat(0)).max != 1:
            # llama-server counts a batch once, however many prompts are in it.
            increases.pop("llamacpp:prompt_seconds_total", None)
        for metric, pairs in _COUNTERS.items():
            for numerator, denominator in pairs:
                divisor = increases.get(denominator, 0) if denominator else 1
                if numerator in increases and divisor > 0:
                    found[metric] = Stat(increases[numerator] / divisor)
        return found, problem

    def _watch(self) -> None:
        wait_seconds = _INTERVAL_SECONDS / 4  # so that a short run is seen too
        before = self._started
        while not self._stopping.wait(wait_seconds):
            # llama-server answers only between batches. Giving up on a slow answer would keep
            # just the readings of its idle moments.
            levels = _gauges(self._scrape(self._target.timeout_seconds))
            now, wait_seconds = time.monotonic(), _INTERVAL_SECONDS
            if levels and not self._stopping.is_set():
                self._readings.append(Reading(now - before, levels))
            before = now

    def _scrape(self, timeout_seconds: float) -> _Scrape:
        timeout = (_CONNECT_SECONDS, timeout_seconds)
        with suppress(requests.RequestException), self._target.session() as session:
            for _ in range(_MOST_URLS):
                response = session.get(self._url, timeout=timeout, allow_redirects=False)
                if self._first or not (other := self._other_url(response)):
                    return parse_scrape(response.content.decode(errors="replace"))
                self._url = other
        return {}

    def _other_url(self, response: requests.Response) -> str | None:
        """Where the server has its metrics, if the response shows that they are elsewhere."""
        url, root, model = self._url, self._target.root_url, self._target.model
        if response.is_redirect:  # SGLang's is to /metrics/. No other redirect is followed.
            return f"{url}/" if url.endswith("/metrics") else None
        if url != f"{root}/metrics":
            return None
        if response.status_code == requests.codes.bad_request and model:
            return url + router_query(model)
        if response.content.startswith(b"["):  # TensorRT-LLM has a JSON list here
            return f"{root}/prometheus/metrics"
        return None


def _gauges(scrape: _Scrape) -> dict[str, float]:
    levels = {}
    for metric, names in _GAUGES.items():
        if values := next(filter(None, map(scrape.get, names)), None):
            levels[metric] = statistics.fmean(values) if metric.endswith("_ratio") else sum(values)
    return levels


def summarise_gauges(
    readings: Sequence[Reading], run_seconds: float, mean_open_requests: float
) -> tuple[dict[str, Stat], str | None]:
    """Statistics weighted by time, or only a reason if the readings do not represent the run."""
    covered = sum(reading.seconds for reading in readings)
    if not readings or covered + _INTERVAL_SECONDS < _LEAST_SHARE * run_seconds:
        return {}, f"/metrics answered during only {covered / run_seconds:.0%} of the run"
    found = {}
    for metric in _GAUGES:
        if known := [reading for reading in readings if metric in reading.levels]:
            weights = [max(1, round(reading.seconds / _INTERVAL_SECONDS)) for reading in known]
            stat = distribution(np.repeat([reading.levels[metric] for reading in known], weights))
            found[metric] = msgspec.structs.replace(stat, n=len(known), ci_low=None, ci_high=None)
    if _WAITING in found and _RUNNING in found:
        shown = found[_WAITING].value + found[_RUNNING].value
        if shown < min(_LEAST_SHARE * mean_open_requests, mean_open_requests - 1):
            return {}, (
                f"/metrics showed {shown:.1f} requests on average, while "
                f"{mean_open_requests:.1f} were open"
            )
    return found, None
