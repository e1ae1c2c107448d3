"""Runs kernels in a child process, which has its own BLAS threads and its own GPU context."""

import functools
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from rigscope.run.results import Results
from rigscope.system.errors import RunFailedError
from rigscope.workloads.baseline.kernel import Kernel, Kernels, Task
from rigscope_exporter.common.children import Child

_MODULE = "rigscope.workloads.baseline.child"
_KILL_SECONDS = 5.0


@contextmanager
def child_kernels(
    task: Task,
    results: Results,
    timeout_seconds: float | None = None,
    cpu_seconds: list[float] | None = None,
) -> Iterator[Kernels]:
    """Prepare each kernel once, in order. The timeout is for each call of a kernel.

    The CPU time of each call is appended to `cpu_seconds`.
    """
    try:
        child: Child[Any, Any] = Child(_MODULE)
    except OSError as error:
        raise RunFailedError(f"The measuring process did not start: {error}.") from None

    def ask(message: object) -> Any:
        try:
            child.send(message)
            reply = child.receive(timeout_seconds)
        except (OSError, EOFError):
            raise RunFailedError("The measuring process ended. Is memory short?") from None
        if reply is None or isinstance(reply, str):
            raise RunFailedError(reply or "The measuring process stopped answering.")
        return reply

    def kernel(least_seconds: float) -> tuple[float, float]:
        work, seconds, used = ask(least_seconds)
        if cpu_seconds is not None:
            cpu_seconds.append(used)
        return work, seconds

    def prepare(place: int) -> Kernel:
        if place:
            child.send(0)
        return kernel

    with closing(child):
        try:
            metrics, params, results.gpus = ask(tuple(task))
            results.params |= params
            yield {name: functools.partial(prepare, place) for place, name in enumerate(metrics)}
        finally:
            child.kill(_KILL_SECONDS)
