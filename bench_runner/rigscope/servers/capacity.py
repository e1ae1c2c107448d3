"""How many threads, cores and slots an Ollama or a llama-server has."""

import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psutil

from rigscope.servers.ollama.api import Shown

_COUNT = r"[1-9]\d{0,5}"


def ollama_threads(shown: Shown) -> int | None:
    """None if the model leaves the choice to Ollama, which then takes one thread for each core."""
    match = re.search(r"^PARAMETER num_thread +(\d{1,4})\s*$", shown.modelfile, re.MULTILINE)
    return (int(match[1]) or None) if match else None


def llama_threads(arguments: Sequence[str]) -> int | None:
    """None if the command line leaves the choice to llama-server."""
    given = [value for flag, value in itertools.pairwise(arguments) if flag in {"-t", "--threads"}]
    return int(given[-1]) if given and re.fullmatch(_COUNT, given[-1]) else None


def process_capacity(pids: Sequence[int], engine: str) -> dict[str, int]:
    """What a local server's process shows: `usable_cpus`, `threads` and `slots`."""
    found: dict[str, Any] = {}
    with suppress(psutil.Error, IndexError):
        process = psutil.Process(pids[0])
        if hasattr(process, "cpu_affinity"):
            found["usable_cpus"] = len(process.cpu_affinity())
        if engine == "llama-server":
            given = llama_threads(process.cmdline())
            found["threads"] = given or process.environ().get("LLAMA_ARG_THREADS")
        elif engine == "ollama":
            found["slots"] = process.environ().get("OLLAMA_NUM_PARALLEL") or 1
    texts = {name: str(value) for name, value in found.items()}
    return {name: int(text) for name, text in texts.items() if re.fullmatch(_COUNT, text)}
