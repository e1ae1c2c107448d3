"""What `rigscope serving` adds to a known latency, and what it costs, beside vLLM's clients.

    python -m benchmarks.serving_accuracy --vllm-rs PATH [--vllm PATH] [--only ROW ...]

`vllm-rs` is inside vLLM's wheel. Run as root, so that pacer can have a higher priority.
"""

import statistics
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.rig import check
from benchmarks.serving_clients import RIGSCOPE, Client, Load, Result, run, vllm
from rigscope.stats.series import MOST_EXACT

_OURS, _RUST = "rigscope", "vLLM Rust"
_TRUE_WITHIN_MS = 5  # a token rate counts as true if the mean TTFT error stays below this
_TRACE_ROWS, _TRACE_RATE = 1_000_000, 2000
_SHORT_TRACE_ROWS = MOST_EXACT + 10_000  # up to MOST_EXACT, each request's latencies are kept

Clients = dict[str, Client]


def _median(results: Sequence[Result]) -> Result:
    return Result._make(map(statistics.median, zip(*results, strict=True)))


def _in_turns(clients: Clients, loads: Sequence[Load], repeats: int) -> dict[str, list[Result]]:
    """The median for each load. The clients take turns, so that background load affects all."""
    rounds = [
        {name: [run(client, load) for load in loads] for name, client in clients.items()}
        for _ in range(repeats)
    ]
    return {
        name: list(map(_median, zip(*(one[name] for one in rounds), strict=True)))
        for name in clients
    }


def _show(results: dict[str, Result]) -> None:
    titles = (
        *("TTFT ms", "TPOT %", "queue ms", "CPU s", "first s"),
        *("MiB", "largest", "tokens/s", "unread ms"),
    )
    print(f"{'':24}" + "".join(f"{title:>11}" for title in titles))
    for name, result in results.items():
        figures = "".join(f"{figure:11.2f}" for figure in result[: len(titles)])
        print(f"{name:24}{figures}{'  client_saturated' if result.is_saturated else ''}")


def streams(clients: Clients, options: Namespace) -> list[bool]:
    """256 streams. The CPU for each token is the difference between a short and a long run."""
    short, long = Load(requests=256), Load()
    results = _in_turns(clients, (short, long), options.repeats)
    _show({name: many for name, (_, many) in results.items()})
    tokens = (long.requests - short.requests) * long.tokens
    each_us = {n: 1e6 * (b.cpu_seconds - a.cpu_seconds) / tokens for n, (a, b) in results.items()}
    print("CPU per token: " + ", ".join(f"{name} {us:.1f} µs" for name, us in each_us.items()))
    ours = results[_OURS][1]
    checks = [
        check("Mean TTFT error, ms", ours.ttft_error_ms, 1),
        check("Mean TPOT error, %", ours.tpot_error_percent, 1),
        check("First request, s", ours.first_request_seconds, 1),
    ]
    if _RUST in results:
        rust_mib = results[_RUST][1].memory_mib
        checks += [
            check("CPU per token, against the Rust client", each_us[_OURS] / each_us[_RUST], 0.75),
            check("Memory, against the Rust client", ours.memory_mib / rust_mib, 1),
        ]
    return checks


def sessions(_: Clients, options: Namespace) -> list[bool]:
    """256 sessions of five turns, with no time to think, so that they send their turns together."""
    load = Load(our_flags="--processes=1 --turns=5")
    result = _median([run(RIGSCOPE, load) for _ in range(options.repeats)])
    _show({_OURS: result})
    return [check("Mean TTFT error of sessions, ms", result.ttft_error_ms, 2)]


def burst(clients: Clients, options: Namespace) -> list[bool]:
    """2,000 streams that start together."""
    results = _in_turns(clients, [Load(2000, 4000, 128, 100)], options.repeats)
    _show({name: result for name, (result,) in results.items()})
    return [check("Mean TTFT error of 2,000 streams, ms", results[_OURS][0].ttft_error_ms, 5)]


def processes(_: Clients, __: Namespace) -> list[bool]:
    """The highest token rate that one process, and two, measure truly. pacer shares the cores."""
    highest = {1: 0.0, 2: 0.0}
    for count in (1, 2):
        for size in (768, 1024, 1280, 1536, 2048, 3072, 4096):
            result = run(RIGSCOPE, Load(size, 2 * size, our_flags=f"--processes={count}"))
            _show({f"{size} streams in {count}": result})
            if result.ttft_error_ms > _TRUE_WITHIN_MS:
                break
            highest[count] = max(highest[count], result.tokens_per_second)
    print(
        f"Highest rate with a TTFT error of at most {_TRUE_WITHIN_MS} ms: "
        f"{highest[1]:,.0f} tokens/s in one process, and {highest[2]:,.0f} in two"
    )
    return []


def trace(_: Clients, options: Namespace) -> list[bool]:
    """A trace of a million rows, beside a short one."""
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for rows in (_SHORT_TRACE_ROWS, _TRACE_ROWS):
            path = Path(folder, f"{rows}.jsonl")
            with path.open("w") as file:
                file.writelines(
                    f'{{"timestamp_ms": {1000 * row / _TRACE_RATE}, '
                    f'"input_length": {20 + row % 50}, "output_length": 1}}\n'
                    for row in range(rows)
                )
            sent, flags = min(rows, options.trace_requests), "--processes=1 --concurrency=64"
            load = Load(requests=sent, ttft_ms=5, our_flags=flags, dataset=path)
            results[f"{sent:,} of {rows:,}"] = run(RIGSCOPE, load)
    _show(results)
    small, large = results.values()
    return [
        check("First request of a million rows, s", large.first_request_seconds, 2),
        check("Memory, against the short trace", large.memory_mib / small.memory_mib, 1.05),
    ]


_ROWS: dict[str, Callable[[Clients, Namespace], list[bool]]] = {
    row.__name__: row for row in (streams, sessions, burst, processes, trace)
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--vllm-rs", help="vLLM's Rust client. Without it, nothing is compared.")
    parser.add_argument("--vllm", help="vLLM's `vllm` command, for its Python client.")
    parser.add_argument("--only", nargs="+", choices=_ROWS, default=list(_ROWS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--trace-requests", type=int, default=_TRACE_ROWS, help="How much of the trace to send."
    )
    options = parser.parse_args()
    peers = {_RUST: options.vllm_rs, "vLLM Python": options.vllm}
    clients = {_OURS: RIGSCOPE} | {name: vllm(path) for name, path in peers.items() if path}
    checks = []
    for name in options.only:
        print(f"\n{name}: {_ROWS[name].__doc__}", flush=True)
        checks += _ROWS[name](clients, options)
    sys.exit(not all(checks))


if __name__ == "__main__":
    main()
