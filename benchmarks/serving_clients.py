"""Runs one benchmark client against pacer, and measures its error and its cost."""

import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from scripts.get_servers import MODEL_DIR
from tests.rig.pacer import pacer
from tests.rig.processes import COMMANDS

_PROMPT_TOKENS = 512
_WATCH_SECONDS = 0.25


class Load(NamedTuple):
    streams: int = 256
    requests: int = 1280
    tokens: int = 256
    token_ms: float = 10
    ttft_ms: float = 100
    our_flags: str = "--processes=1"
    dataset: Path | None = None  # it replaces the streams and the lengths


class Report(NamedTuple):
    """What a client says about a run."""

    ttft_ms: float
    tpot_ms: float | None
    queue_ms: float | None = None
    is_saturated: bool = False


class Result(NamedTuple):
    ttft_error_ms: float
    tpot_error_percent: float
    queue_ms: float
    cpu_seconds: float
    first_request_seconds: float
    memory_mib: float  # resident, so a library that two processes share counts twice
    largest_process_mib: float
    tokens_per_second: float  # by pacer's own count
    server_unread_ms: float  # the part of the TTFT error in which pacer had not read the request
    is_saturated: bool  # as the client reported


class Client(NamedTuple):
    command: Callable[[str, Load, Path], list[object]]
    read: Callable[[Path], Report]


def _our_command(url: str, load: Load, folder: Path) -> list[object]:
    flags = f"--url={url} --requests={load.requests} --warmup=0 --no-push {load.our_flags}"
    if load.dataset:
        flags += f" --dataset={load.dataset}"
    else:
        flags += f" --concurrency={load.streams} --prompt-tokens={_PROMPT_TOKENS}"
        flags += f" --output-tokens={load.tokens}"
    return [COMMANDS / "rigscope", "serving", *flags.split(), "--data-dir", folder]


def _read_ours(folder: Path) -> Report:
    record = json.loads(next(folder.glob("runs/*/run.json")).read_text())
    in_ms = {name: 1000 * stat["value"] for name, stat in record["metrics"].items()}
    return Report(
        in_ms["ttft_seconds"],
        in_ms.get("tpot_seconds"),
        in_ms["client_queue_seconds"],
        any(finding["code"] == "client_saturated" for finding in record["findings"]),
    )


RIGSCOPE = Client(_our_command, _read_ours)


def vllm(program: str) -> Client:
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

    def read(folder: Path) -> Report:
        result = json.loads((folder / "result.json").read_text())
        return Report(result["mean_ttft_ms"], result["mean_tpot_ms"])

    return Client(command, read)


def run(client: Client, load: Load) -> Result:
    with tempfile.TemporaryDirectory() as name:
        folder, priority = Path(name), ["nice", "-n", "-15"] if os.geteuid() == 0 else []
        timing = ("--ttft-ms", load.ttft_ms, "--itl-ms", load.token_ms)
        with pacer(folder, *timing, before=priority) as server:
            started = time.monotonic()
            cpu_seconds, memory_bytes, largest_bytes = _watch(
                client.command(server.url, load, folder)
            )
            truth, first_ns = server.truth(), server.first_arrival_ns()
        if truth["ok"] != load.requests:
            raise SystemExit(f"Only {truth['ok']} of {load.requests} requests were completed.")
        report = client.read(folder)
    return Result(
        report.ttft_ms - truth["ttft_ms"],
        100 * abs(report.tpot_ms / truth["tpot_ms"] - 1) if report.tpot_ms else math.nan,
        math.nan if report.queue_ms is None else report.queue_ms,
        cpu_seconds,
        first_ns / 1e9 - started,
        memory_bytes / 2**20,
        largest_bytes / 2**20,
        truth["tokens_per_s"],
        truth["unread_ms"],
        report.is_saturated,
    )


def _watch(command: list[object]) -> tuple[float, int, int]:
    """CPU time and peak memory of the command with all that it starts, and of its largest part."""
    offline = {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
    quiet = subprocess.DEVNULL
    process = psutil.Popen(
        list(map(str, command)), env=os.environ | offline, stdout=quiet, stderr=quiet
    )
    peak_bytes = largest_bytes = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            sizes = [member.memory_info().rss for member in family]
            peak_bytes, largest_bytes = max(peak_bytes, sum(sizes)), max(largest_bytes, *sizes)
        time.sleep(_WATCH_SECONDS)
    return ended[2].ru_utime + ended[2].ru_stime, peak_bytes, largest_bytes
