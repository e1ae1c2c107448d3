"""What `rigscope serving` adds to a known latency, and what it costs, beside vLLM's clients.

    python -m benchmarks.serving_accuracy --vllm-rs PATH [--vllm PATH]

`vllm-rs` is inside vLLM's wheel. Run as root, so that pacer can have a higher priority.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.rig import check
from scripts.get_servers import MODEL_DIR
from tests.rig.pacer import pacer
from tests.rig.processes import COMMANDS

_PROMPT_TOKENS = 512
_OURS, _RUST = "rigscope", "vLLM Rust"


class Load(NamedTuple):
    streams: int = 256
    requests: int = 1280
    tokens: int = 256
    token_ms: float = 10


class Result(NamedTuple):
    ttft_error_ms: float
    tpot_error_percent: float
    cpu_seconds: float
    first_request_seconds: float
    memory_mib: float
    tokens_per_second: float
    server_late_ms: float
    is_flagged: bool  # the client reported that it was saturated


class Client(NamedTuple):
    command: Callable[[str, Load, Path], list[object]]
    read: Callable[[Path], tuple[float, float, bool]]  # mean TTFT and TPOT in ms, and the flag


def _our_command(url: str, load: Load, folder: Path) -> list[object]:
    flags = f"--url={url} --concurrency={load.streams} --requests={load.requests} --warmup=0"
    flags += f" --prompt-tokens={_PROMPT_TOKENS} --output-tokens={load.tokens} --no-push"
    return [COMMANDS / "rigscope", "serving", *flags.split(), "--data-dir", folder]


def _read_ours(folder: Path) -> tuple[float, float, bool]:
    record = json.loads(next(folder.glob("runs/*/run.json")).read_text())
    ttft, tpot = (1000 * record["metrics"][f"{name}_seconds"]["value"] for name in ("ttft", "tpot"))
    return ttft, tpot, any(f["code"] == "client_saturated" for f in record["findings"])


def _vllm(program: str) -> Client:
    def command(url: str, load: Load, folder: Path) -> list[object]:
        flags = f"--base-url={url} --backend=openai-chat --endpoint=/v1/chat/completions"
        flags += f" --model=pacer --max-concurrency={load.streams} --num-prompts={load.requests}"
        flags += f" --dataset-name=random --random-input-len={_PROMPT_TOKENS} --ignore-eos"
        flags += f" --random-output-len={load.tokens} --disable-tqdm --ready-check-timeout-sec=0"
        flags += " --save-result --result-filename=result.json"
        return [
            program,
            "bench",
            "serve",
            *flags.split(),
            "--tokenizer",
            MODEL_DIR,
            "--result-dir",
            folder,
        ]

    def read(folder: Path) -> tuple[float, float, bool]:
        result = json.loads((folder / "result.json").read_text())
        return result["mean_ttft_ms"], result["mean_tpot_ms"], False

    return Client(command, read)


def run(client: Client, load: Load) -> Result:
    with tempfile.TemporaryDirectory() as name:
        folder, priority = Path(name), ["nice", "-n", "-15"] if os.geteuid() == 0 else []
        with pacer(folder, "--itl-ms", load.token_ms, before=priority) as server:
            started = time.monotonic()
            cpu_seconds, memory_bytes = _watch(client.command(server.url, load, folder))
            truth, first_ns = server.truth(), server.requests()[0]["arrived_ns"]
        if truth["ok"] != load.requests:
            raise SystemExit(f"Only {truth['ok']} of {load.requests} requests were completed.")
        ttft_ms, tpot_ms, is_flagged = client.read(folder)
    return Result(
        ttft_ms - truth["ttft_ms"],
        100 * abs(tpot_ms / truth["tpot_ms"] - 1),
        cpu_seconds,
        first_ns / 1e9 - started,
        memory_bytes / 2**20,
        truth["tokens_per_s"],
        truth["late_mean_ms"],
        is_flagged,
    )


def _watch(command: list[object]) -> tuple[float, int]:
    """CPU time and peak resident memory of the command and all that it starts."""
    offline = {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
    quiet = subprocess.DEVNULL
    process = psutil.Popen(
        list(map(str, command)), env=os.environ | offline, stdout=quiet, stderr=quiet
    )
    peak_bytes = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    return ended[2].ru_utime + ended[2].ru_stime, peak_bytes


def compare(clients: dict[str, Client], repeats: int) -> bool:
    load, short = Load(), Load(requests=256)
    rows: dict[str, list[tuple[float, ...]]] = {name: [] for name in clients}
    for _ in range(repeats):  # the clients take turns, so that background load affects all equally
        for name, client in clients.items():
            few, many = run(client, short), run(client, load)
            tokens = (load.requests - short.requests) * load.tokens
            each_us = 1e6 * (many.cpu_seconds - few.cpu_seconds) / tokens
            whole_us = 1e6 * many.cpu_seconds / (load.requests * load.tokens)
            rows[name].append((*many[:2], each_us, whole_us, *many[3:5], many.server_late_ms))
    titles = ("TTFT ms", "TPOT %", "µs/token", "with start", "first s", "MiB", "pacer late")
    medians = {
        name: list(map(statistics.median, zip(*own, strict=True))) for name, own in rows.items()
    }
    print(f"{'':12}" + "".join(f"{title:>12}" for title in titles))
    for name, figures in medians.items():
        print(f"{name:12}" + "".join(f"{figure:12.3f}" for figure in figures))
    ours, rust = medians[_OURS], medians[_RUST]
    checks = [
        check("Mean TTFT error, ms", ours[0], min(5, rust[0])),
        check("Mean TPOT error, %", ours[1], 1),
        check("CPU per token, against the Rust client's", ours[2] / rust[2], 1),
        check("First request, s", ours[4], 1),
        check("Memory, MiB", ours[5], 200),
    ]
    return all(checks)


def limits(client: Client) -> None:
    print(f"{'streams':>8}{'tokens':>8}{'tokens/s':>10}{'TTFT ms':>9}{'pacer late':>12}{'MiB':>6}")
    loads = [Load(2000, 4000, 128, 100), Load(256, 256, 4096)]
    loads += [Load(streams, 3 * streams) for streams in (384, 512, 768, 1024, 1536)]
    for load in loads:
        r = run(client, load)
        finding = "client_saturated" if r.is_flagged else ""
        print(
            f"{load.streams:8}{load.tokens:8}{r.tokens_per_second:10.0f}{r.ttft_error_ms:9.1f}"
            f"{r.server_late_ms:12.2f}{r.memory_mib:6.0f}  {finding}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--vllm-rs", help="vLLM's Rust client. Without it, only rigscope's limits are measured."
    )
    parser.add_argument("--vllm", help="vLLM's `vllm` command, for its Python client.")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    clients = {_OURS: Client(_our_command, _read_ours)}
    if not options.vllm_rs:
        limits(clients[_OURS])
        return
    clients[_RUST] = _vllm(options.vllm_rs)
    if options.vllm:
        clients["vLLM Python"] = _vllm(options.vllm)
    sys.exit(not compare(clients, options.repeats))


if __name__ == "__main__":
    main()
