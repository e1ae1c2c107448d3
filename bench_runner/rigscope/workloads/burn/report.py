"""What a burn-in found on each device and node, as it is stored in the run's `params`."""

from collections.abc import Mapping
from typing import Any

import msgspec

from rigscope_exporter.health.verdict import Problem

PARAMS_KEY = "burn"


class DeviceReport(msgspec.Struct, omit_defaults=True):
    hostname: str
    device: str  # as PyTorch names it
    rank: int = 0
    model: str = ""
    uuid: str | None = None
    tested_bytes: int = 0
    speeds: dict[str, float] = {}  # by test: the median over the rounds
    peaks: dict[str, float] = {}  # by test, where the device's nominal figure is known
    wrong_values: dict[str, int] = {}  # by test
    failure: str | None = None


class NodeReport(msgspec.Struct, omit_defaults=True):
    hostname: str
    inside_bytes_per_second: float | None = None  # all-reduce between its own devices
    network_bytes_per_second: float | None = None  # all-reduce with its faster neighbour
    # What the health checks saw. Those of the node that records the run are its findings.
    problems: list[Problem] = []


class BurnReport(msgspec.Struct, omit_defaults=True):
    devices: list[DeviceReport] = []
    nodes: list[NodeReport] = []
    all_reduce_failure: str | None = None
    has_finished: bool = False  # it was neither interrupted nor stopped by an error

    def name_of(self, device: DeviceReport) -> str:
        """Short, but different for each device of the run."""
        name = device.device
        if name == "cpu" and len(self.devices) > len(self.nodes):
            name = f"cpu of rank {device.rank}"
        return f"{name} on {device.hostname}" if len(self.nodes) > 1 else name


def report_in(params: Mapping[str, Any] | None) -> BurnReport:
    """Empty if the run has none, as when a user has pushed a run of the same kind."""
    try:
        return msgspec.convert((params or {}).get(PARAMS_KEY, {}), BurnReport)
    except msgspec.ValidationError:
        return BurnReport()
