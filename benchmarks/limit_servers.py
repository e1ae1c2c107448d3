"""Limits that are planted in a real Ollama and a real llama-server. See `benchmarks.limits`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.limit_cases import Case, Pairs, advised, run
from tests.rig.processes import eventually, free_port, http, real_program, running
from tests.rig.servers import MODEL, real_ollama

_F16, _Q4 = "smol:f16", "smol:q4"
_CPUS = sorted(os.sched_getaffinity(0))
# The servers get one core or two, so that the cases mean the same on a larger machine.
_ONE_CORE = ("taskset", "-c", str(_CPUS[-1]))
_TWO_CORES = ("taskset", "-c", ",".join(map(str, _CPUS[:2])))
_SHORT = "--prompt-tokens 40 --output-tokens 32"
_STREAMS = "--prompt-tokens 40 --output-tokens 24 --concurrency 4 --requests 4"


def create_models(folder: Path) -> None:
    """Each has one thread, and a copy with two threads whose name ends in -2."""
    if (folder / _Q4).exists():
        return
    (folder / "ollama").mkdir(exist_ok=True)
    with real_ollama(folder / "ollama") as ollama:
        for name, quantisation in ((MODEL, "q8_0"), (_F16, None), (_Q4, "q4_K_M")):
            if not ollama.has(name):
                ollama.create(name, quantisation)
            ollama.post("create", model=f"{name}-2", parameters={"num_thread": 2}, **{"from": name})
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(ollama.weights(name))


@contextmanager
def _llama_server(folder: Path, flags: str, cores: Sequence[str] = _ONE_CORE) -> Iterator[str]:
    """Gives the start of a `serving` command."""
    port = free_port()
    usual = f"--alias smol --host 127.0.0.1 --port {port} --metrics --offline -c 1024 {flags}"
    command = [*cores, real_program("llama-server"), "-m", folder / MODEL, *usual.split()]
    with running(command, folder / "llama.log"):
        eventually(lambda: http("GET", f"http://127.0.0.1:{port}/health").ok)
        yield f"serving --url http://127.0.0.1:{port} --warmup 1"


def _another_model(old: str, advice: str, new: str, cores: Sequence[str], folder: Path) -> Pairs:
    with real_ollama(folder / "ollama", cores) as ollama:
        flags = f"--url {ollama.url} {_SHORT} --repeats 2"
        while True:
            before = run(folder, f"ollama {old} {flags}")
            advised(before, advice)
            yield before, run(folder, f"ollama {new} {flags}")


def _ollama_context(folder: Path) -> Pairs:
    with real_ollama(folder / "ollama", _TWO_CORES) as ollama:
        command = f"ollama {_Q4}-2 --url {ollama.url} --output-tokens 64 --repeats 1"
        while True:
            before = run(folder, f"{command} --prompt-tokens 2400")
            tokens = advised(before, r"to (\d+) tokens")
            yield before, run(folder, f"{command} --prompt-tokens {tokens}")


def _ollama_slots(model: str, folder: Path) -> Pairs:
    load = f"--model {model} {_STREAMS} --warmup 1"
    while True:
        with real_ollama(folder / "ollama", _ONE_CORE) as ollama:
            before = run(folder, f"serving --url {ollama.url} {load}")
        slots = advised(before, r"OLLAMA_NUM_PARALLEL=(\d+)")
        with real_ollama(folder / "ollama", _ONE_CORE, OLLAMA_NUM_PARALLEL=slots) as ollama:
            yield before, run(folder, f"serving --url {ollama.url} {load}")


def _ollama_one_stream(folder: Path) -> Pairs:
    with real_ollama(folder / "ollama", _ONE_CORE, OLLAMA_NUM_PARALLEL="4") as ollama:
        command = f"serving --url {ollama.url} --model {_F16} {_SHORT} --warmup 1"
        while True:
            before = run(folder, f"{command} --concurrency 1 --requests 2")
            streams = advised(before, r"--concurrency to (\d+)")
            yield before, run(folder, f"{command} --concurrency {streams} --requests {streams}")


def _llama_threads(folder: Path) -> Pairs:
    while True:
        with _llama_server(folder, "-t 1 -np 1", cores=_TWO_CORES) as serving:
            before = run(folder, f"{serving} {_SHORT} --requests 2")
        flag = advised(before, r"--threads \d+")
        with _llama_server(folder, f"{flag} -np 1", cores=_TWO_CORES) as serving:
            yield before, run(folder, f"{serving} {_SHORT} --requests 2")


def _llama_slots(folder: Path) -> Pairs:
    while True:
        with _llama_server(folder, "-t 1 -np 1") as serving:
            before = run(folder, f"{serving} {_STREAMS}")
        flag = advised(before, r"--parallel \d+")
        with _llama_server(folder, f"-t 1 {flag}") as serving:
            yield before, run(folder, f"{serving} {_STREAMS}")


def _llama_long_prompts(folder: Path) -> Pairs:
    with _llama_server(folder, "-t 1 -np 1") as serving:
        command = f"{serving} --output-tokens 8 --requests 2"
        while True:
            before = run(folder, f"{command} --prompt-tokens 192")
            tokens = advised(before, r"to (\d+) tokens")
            yield before, run(folder, f"{command} --prompt-tokens {tokens}")


CASES = (
    Case(
        "ollama-one-thread",
        "cpu_threads",
        partial(_another_model, MODEL, "num_thread 2", f"{MODEL}-2", _TWO_CORES),
    ),
    Case("ollama-f16", "memory_bandwidth", partial(_another_model, _F16, "q8_0", MODEL, _ONE_CORE)),
    Case("ollama-q8", "memory_bandwidth", partial(_another_model, MODEL, "q4_K_M", _Q4, _ONE_CORE)),
    Case("ollama-long-context", "kv_cache", _ollama_context),
    Case("ollama-one-slot-f16", "server_queue", partial(_ollama_slots, _F16)),
    Case("ollama-one-slot-q8", "server_queue", partial(_ollama_slots, MODEL)),
    Case("ollama-one-stream", "low_concurrency", _ollama_one_stream),
    Case("llama-one-thread", "cpu_threads", _llama_threads),
    Case("llama-one-slot", "server_queue", _llama_slots),
    Case("llama-long-prompts", "compute", _llama_long_prompts),
)
