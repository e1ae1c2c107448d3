"""Limits that are planted in a real Ollama and a real llama-server. See `benchmarks.limits`."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tests.rig.processes import eventually, free_port, http, real_program, records_of, running
from tests.rig.servers import MODEL, real_ollama

Record = dict[str, Any]
F16, TWO_THREADS = "smol:f16", "smol:two-threads"
_CPUS = sorted(os.sched_getaffinity(0))
# The servers get one core or two, so that the cases mean the same on a larger machine.
_ONE_CORE = ("taskset", "-c", str(_CPUS[-1]))
_TWO_CORES = ("taskset", "-c", ",".join(map(str, _CPUS[:2])))
_SHORT = "--prompt-tokens 16 --output-tokens 64"


class Case(NamedTuple):
    name: str
    expected_resource: str
    # Given a folder, it returns the run with the limit, and the run after its first advice.
    measure: Callable[[Path], tuple[Record, Record]]
    metric: str = "output_tokens_per_second"


def prepare(folder: Path) -> None:
    """Creates the models, unless the folder has them."""
    (folder / "ollama").mkdir(exist_ok=True)
    with real_ollama(folder / "ollama") as ollama:
        if not ollama.has(F16):
            ollama.create(F16, None)
        ollama.post("create", model=TWO_THREADS, parameters={"num_thread": 2}, **{"from": MODEL})
        for name in (MODEL, F16):
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(ollama.weights(name))


def _run(folder: Path, command: str) -> Record:
    record: Record = records_of(*command.split(), "--no-push", "--data-dir", folder / "data")[0]
    return record


def _advised(record: Record, pattern: str) -> str:
    """The part of the first advice that says what to set."""
    advice = record["limit"]["advice"]
    match = re.search(pattern, advice[0]["change"] if advice else "")
    if match is None:
        raise LookupError(f"The advice was not the expected one: {record['limit']}")
    return match[match.lastindex or 0]


def _need_baseline(folder: Path) -> None:
    """`serving` takes none by itself."""
    if not (folder / "data/ceilings.json").exists():
        with real_ollama(folder / "ollama") as ollama:
            _run(folder, f"ollama {MODEL} --url {ollama.url} {_SHORT} --repeats 1")


@contextmanager
def _llama_server(
    folder: Path, flags: str, model: str = MODEL, cores: Any = _ONE_CORE
) -> Iterator[str]:
    _need_baseline(folder)
    port = free_port()
    usual = f"-m {folder / model} --alias smol --host 127.0.0.1 --port {port} --metrics --offline"
    command = [*cores, real_program("llama-server"), *f"{usual} {flags}".split()]
    with running(command, folder / "llama.log"):
        eventually(lambda: http("GET", f"http://127.0.0.1:{port}/health").ok)
        yield f"serving --url http://127.0.0.1:{port} --warmup 1"


def _ollama_threads(folder: Path) -> tuple[Record, Record]:
    with real_ollama(folder / "ollama", _TWO_CORES) as ollama:
        before = _run(folder, f"ollama {MODEL} --url {ollama.url} {_SHORT}")
        _advised(before, "num_thread 2")
        return before, _run(folder, f"ollama {TWO_THREADS} --url {ollama.url} {_SHORT}")


def _ollama_f16(folder: Path) -> tuple[Record, Record]:
    with real_ollama(folder / "ollama", _ONE_CORE) as ollama:
        before = _run(folder, f"ollama {F16} --url {ollama.url} {_SHORT}")
        _advised(before, "q8_0")
        return before, _run(folder, f"ollama {MODEL} --url {ollama.url} {_SHORT}")


def _ollama_context(folder: Path) -> tuple[Record, Record]:
    with real_ollama(folder / "ollama", _TWO_CORES) as ollama:
        command = f"ollama {TWO_THREADS} --url {ollama.url} --output-tokens 32 --repeats 1"
        before = _run(folder, f"{command} --prompt-tokens 3400")
        tokens = _advised(before, r"to (\d+) tokens")
        return before, _run(folder, f"{command} --prompt-tokens {tokens}")


def _ollama_slots(folder: Path) -> tuple[Record, Record]:
    _need_baseline(folder)
    load = f"--model {MODEL} --concurrency 4 --requests 12 --warmup 1 --prompt-tokens 24"
    load += " --output-tokens 48"
    with real_ollama(folder / "ollama", _ONE_CORE) as ollama:
        before = _run(folder, f"serving --url {ollama.url} {load}")
    slots = _advised(before, r"OLLAMA_NUM_PARALLEL=(\d+)")
    with real_ollama(folder / "ollama", _ONE_CORE, OLLAMA_NUM_PARALLEL=slots) as ollama:
        return before, _run(folder, f"serving --url {ollama.url} {load}")


def _llama_threads(folder: Path) -> tuple[Record, Record]:
    with _llama_server(folder, "-t 1 -np 1 -c 1024", cores=_TWO_CORES) as serving:
        before = _run(folder, f"{serving} {_SHORT} --requests 4")
    flag = _advised(before, r"--threads \d+")
    with _llama_server(folder, f"{flag} -np 1 -c 1024", cores=_TWO_CORES) as serving:
        return before, _run(folder, f"{serving} {_SHORT} --requests 4")


def _llama_slots(folder: Path) -> tuple[Record, Record]:
    load = f"{_SHORT} --concurrency 4 --requests 8"
    with _llama_server(folder, "-t 1 -np 1 -c 1024") as serving:
        before = _run(folder, f"{serving} {load}")
    flag = _advised(before, r"--parallel \d+")
    with _llama_server(folder, f"-t 1 {flag} -c 1024") as serving:
        return before, _run(folder, f"{serving} {load}")


def _llama_one_stream(folder: Path) -> tuple[Record, Record]:
    with _llama_server(folder, "-t 1 -np 4 -c 1024", F16) as serving:
        before = _run(folder, f"{serving} {_SHORT} --concurrency 1 --requests 3")
        streams = _advised(before, r"--concurrency to (\d+)")
        return before, _run(folder, f"{serving} {_SHORT} --concurrency {streams} --requests 8")


def _llama_long_prompts(folder: Path) -> tuple[Record, Record]:
    with _llama_server(folder, "-t 1 -np 1 -c 1024") as serving:
        command = f"{serving} --output-tokens 8 --requests 3"
        before = _run(folder, f"{command} --prompt-tokens 384")
        tokens = _advised(before, r"to (\d+) tokens")
        return before, _run(folder, f"{command} --prompt-tokens {tokens}")


CASES = (
    Case("ollama-one-thread", "cpu_threads", _ollama_threads),
    Case("ollama-f16", "memory_bandwidth", _ollama_f16),
    Case("ollama-long-context", "kv_cache", _ollama_context),
    Case("ollama-one-slot", "server_queue", _ollama_slots),
    Case("llama-one-thread", "cpu_threads", _llama_threads),
    Case("llama-one-slot", "server_queue", _llama_slots),
    Case("llama-one-stream", "low_concurrency", _llama_one_stream),
    Case("llama-long-prompts", "compute", _llama_long_prompts),
)
