"""The orders to a worker process, and its reports.

A report is sent as MessagePack, which is quicker than pickle, and without the slow samples that
were already sent.
"""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from rigscope_exporter.probes.base import Probe, ProbeSettings
from rigscope_exporter.probes.readings import Report, Sample

_decode = msgspec.msgpack.Decoder(tuple[Report, set[int]]).decode


class Start(NamedTuple):
    """The first order."""

    probe_class: type[Probe]
    settings: ProbeSettings
    origin: float  # see `Poller.run`


class Refresh(NamedTuple):
    slow: bool  # whether to read the slow samples too


class Encoder:
    def __init__(self) -> None:
        self._sent: dict[int, list[Sample]] = {}  # by the device's position in the report

    def encode(self, report: Report) -> bytes:
        slow = {place: device.slow_samples for place, device in enumerate(report.devices)}
        same = {place for place, samples in slow.items() if samples is self._sent.get(place)}
        self._sent = slow
        devices = [
            replace(device, slow_samples=[]) if place in same else device
            for place, device in enumerate(report.devices)
        ]
        return msgspec.msgpack.encode((replace(report, devices=devices), same))


class Decoder:
    def __init__(self) -> None:
        self._received: list[list[Sample]] = []

    def decode(self, message: bytes) -> Report:
        report, same = _decode(message)
        for place in same:
            report.devices[place] = replace(
                report.devices[place], slow_samples=self._received[place]
            )
        self._received = [device.slow_samples for device in report.devices]
        return report
