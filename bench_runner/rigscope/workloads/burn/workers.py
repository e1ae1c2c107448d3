"""Gives orders to the workers of all the ranks at once, and collects their replies."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from rigscope.system.errors import RunFailedError
from rigscope.workloads.burn.messages import Failed, Order, Reply
from rigscope_exporter.common.children import Child
from rigscope_exporter.records.units import format_quantity

_WORKER_MODULE = "rigscope.workloads.burn.worker"

Gather = Callable[[Any], list[Any]]  # given this rank's value, it returns those of all the ranks


class Place(NamedTuple):
    hostname: str
    device: str
    rank: int  # of the process that started its worker


class Workers:
    """Every rank makes the same calls and gets the same replies, so the ranks stay in step."""

    def __init__(self, own: Sequence[Place], gather: Gather) -> None:
        self._gather = gather
        self.places: list[Place] = [place for places in self.gather(own) for place in places]
        self._children: dict[int, Child[Order, Reply]] = {
            self.places.index(place): Child(_WORKER_MODULE) for place in own
        }

    @property
    def pids(self) -> list[int]:
        return [child.process.pid for child in self._children.values()]

    def gather(self, own: Any) -> list[Any]:
        try:
            return self._gather(own)
        except RuntimeError:
            raise RunFailedError("Another rank has stopped. Its output says why.") from None

    def ask(self, orders: Mapping[int, Order], timeout_seconds: float) -> dict[int, Reply]:
        """Orders and replies are by the worker's index in `places`."""
        own = {index: child for index, child in self._children.items() if index in orders}
        for index, child in own.items():
            with suppress(OSError):  # the worker has ended, which `_reply` reports
                child.send(orders[index])
        deadline = time.monotonic() + timeout_seconds
        replies = {index: _reply(child, deadline, timeout_seconds) for index, child in own.items()}
        return {index: reply for some in self.gather(replies) for index, reply in some.items()}

    def close(self) -> None:
        for child in self._children.values():
            child.process.kill()
        for child in self._children.values():
            child.kill(timeout_seconds=5)
            child.close()


def _reply(child: Child[Order, Reply], deadline: float, timeout_seconds: float) -> Reply:
    try:
        with suppress(TimeoutError):
            if (reply := child.receive(deadline - time.monotonic())) is not None:
                return reply
    except EOFError:
        child.kill(timeout_seconds=1)
        return Failed(f"its process ended with status {child.process.returncode}")
    child.kill(timeout_seconds=1)
    return Failed(f"it did not answer for {format_quantity(timeout_seconds, 'seconds')}")
