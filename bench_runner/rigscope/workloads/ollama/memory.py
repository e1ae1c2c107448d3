"""Samples the memory of the Ollama server that is being measured, and of this model's process.

Ollama usually runs as another user or in a container, where its sockets cannot be matched to
processes. So the measured server is identified as the one that starts a process when the model
is loaded. Its older child processes belong to other models, and are left out.
"""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import psutil

_SAMPLE_SECONDS = 0.1


class Peaks(NamedTuple):
    ram_bytes: int | None = None
    model_ram_bytes: int | None = None


@dataclass
class _Server:
    process: psutil.Process
    older: set[psutil.Process]
    started: set[psutil.Process] = field(default_factory=set)
    ram_bytes: int = 0
    model_ram_bytes: int = 0


class MemoryWatch:
    """Enter it just before the model is loaded, and call `loaded` just after."""

    def __init__(self, *, local: bool) -> None:
        self._servers = [_Server(p, _descendants(p)) for p in _find_servers()] if local else []
        self._identified = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def loaded(self) -> list[psutil.Process]:
        """Returns the server, or nothing if its processes cannot be seen."""
        active = [server for server in self._servers if _find_started(server)]
        self._servers = active if len(active) == 1 else []
        self._identified = True
        return [server.process for server in self._servers]

    def warmed_up(self) -> None:
        """Since 0.30 a llama-server runs the model, and keeps up to 8 GiB of earlier prompts.

        Sampling stops here for such a server, because any further growth is cached prompts.
        """
        for server in self._servers:
            with suppress(psutil.Error):
                if any(process.name().startswith("llama-server") for process in server.started):
                    self._sample(server)
                    self._stopping.set()

    def peaks(self) -> Peaks:
        if not (self._identified and self._servers):
            return Peaks()
        server = self._servers[0]
        if not self._stopping.is_set():
            self._sample(server)
        return Peaks(server.ram_bytes or None, server.model_ram_bytes or None)

    def _watch(self) -> None:
        while not self._stopping.wait(_SAMPLE_SECONDS):
            for server in self._servers:
                self._sample(server)

    def _sample(self, server: _Server) -> None:
        # Finding children reads all of /proc, so it is done only while the model has no process.
        if not (server.started and all(process.is_running() for process in server.started)):
            _find_started(server)
        with suppress(psutil.Error):  # if a process has just ended, skip this sample
            model_bytes = sum(process.memory_info().rss for process in server.started)
            server.model_ram_bytes = max(server.model_ram_bytes, model_bytes)
            server.ram_bytes = max(server.ram_bytes, model_bytes + server.process.memory_info().rss)


def _find_servers() -> list[psutil.Process]:
    return [
        process
        for process in psutil.process_iter(["name", "cmdline"])
        if "ollama" in (process.info["name"] or "").lower()
        and {"serve", "start"} & set((process.info["cmdline"] or ())[1:3])
    ]


def _find_started(server: _Server) -> set[psutil.Process]:
    server.started = _descendants(server.process) - server.older
    return server.started


def _descendants(process: psutil.Process) -> set[psutil.Process]:
    try:
        return set(process.children(recursive=True))
    except psutil.Error:
        return set()
