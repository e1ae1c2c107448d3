"""Reads a stand-in host and judges it, one step at a time and on the test's own thread."""

import os

import pytest

from rigscope_exporter.health import amd, host, kernel
from rigscope_exporter.health.monitor import Monitor
from rigscope_exporter.probes.base import ProbeDownError, ProbeSettings
from rigscope_exporter.probes.readings import Reading, Report
from rigscope_exporter.probes.registry import PROBES
from tests.rig import fakehost


class Watcher:
    """Like one run of the exporter, or of `rigscope check`."""

    def __init__(self, node, **settings):
        folder = str(node.folder / "health")
        self.settings = ProbeSettings(**node.paths | {"health_dir": folder} | settings)
        self.seconds = 0
        checks = (*amd.CHECKS, *kernel.CHECKS, *host.CHECKS)
        self.monitor = Monitor(self.settings, checks, clock=lambda: self.seconds)
        self._probes = [PROBES[name](self.settings) for name in ("host", "kernel", "amd", "hca")]
        self._devices = {}
        self.snapshot = {}

    def read(self):
        self.seconds += 15
        self.snapshot = {probe.name: self._report(probe) for probe in self._probes}
        self.health = self.monitor.update(self.snapshot)
        return self

    def problems(self):
        return {(problem.check, problem.component) for problem in self.read().health.problems}

    def samples(self, metric):
        """From the last reading: each series' value, by the values of its own labels."""
        devices = (device for report in self.snapshot.values() for device in report.devices)
        found = (s for d in devices for s in (*d.samples, *d.slow_samples, *d.events))
        return {tuple(s.labels.values()): s.value for s in found if s.metric == metric}

    def close(self):
        for device in self._devices.values():
            device.close()

    def _report(self, probe):
        try:
            devices = [self._devices.setdefault(device.key, device) for device in probe.discover()]
        except ProbeDownError as down:
            return Report(down.reason, str(down), 0)
        return Report("ok", "", 0, list(map(_reading, devices)))


def _reading(device):
    slow, fast = list(device.read_slow()), list(device.read_fast())
    past = {"events": list(device.events()), "log_events": list(device.log_events())}
    return Reading(device.labels, 0, fast, slow, list(device.processes()), **past)


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "statvfs", fakehost.statvfs)
    return fakehost.Host(tmp_path)


@pytest.fixture
def watch(node):
    watchers = []

    def start(**settings):
        watchers.append(Watcher(node, **settings))
        return watchers[-1]

    yield start
    for watcher in watchers:
        watcher.close()
