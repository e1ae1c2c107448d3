"""The problems that only a burn-in can find."""

import statistics
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from rigscope.findings.base import Observation, Rule, RuleInput
from rigscope.workloads.burn.report import BurnReport, DeviceReport, report_in
from rigscope.workloads.burn.rounds import METRICS, TITLES
from rigscope_exporter.health.verdict import Problem, Severity
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted, format_metric

# Healthy GPUs of one model differ by up to a tenth under their power limit. A copy also depends
# on the NUMA node that it comes from, and a link of half the width halves it.
_LEAST_OF_PEERS = {"matmul": 0.85, "bandwidth": 0.85, "upload": 0.6}
_LEAST_OF_CPU_PEERS = 0.6  # ranks on CPUs share caches and memory with every other program
_LEAST_OF_OTHER_NODES = 0.7
# Cards with a low power limit, such as the T4, sustain only about a third of their nominal FLOP/s.
_LEAST_OF_PEAK = {"matmul": 0.25, "bandwidth": 0.5}

_EVIDENCE = ("check", "severity", "component", "message", "fix")

_Found = tuple[str, str]  # the component, and the message


def _has_speeds(report: BurnReport) -> bool:
    return any(device.speeds for device in report.devices)


class BurnCheck(NamedTuple):
    code: str
    severity: Severity
    when: str
    fix: str
    find: Callable[[BurnReport], Iterator[_Found]]
    can_tell: Callable[[BurnReport], object] = _has_speeds
    why_not: str = "No device completed a test."

    def rule(self) -> Rule:
        def check(given: RuleInput) -> Iterator[Observation]:
            for component, message in self.find(report_in(given.params)):
                yield _observation(Problem(self.code, self.severity, component, message, self.fix))

        def can_tell(given: RuleInput) -> object:
            return self.can_tell(report_in(given.params))

        severity = "error" if self.severity == "critical" else "warning"
        return Rule(self.code, severity, self.when, check, can_tell, per_node=False)


def _full_name(report: BurnReport, device: DeviceReport) -> str:
    """With the UUID, because PyTorch may number the GPUs differently from the driver."""
    return f"{report.name_of(device)} ({device.uuid})" if device.uuid else report.name_of(device)


def _wrong_results(report: BurnReport) -> Iterator[_Found]:
    for device in report.devices:
        counts = [
            f"{counted(count, 'wrong value')} in the {TITLES[test]}"
            for test, count in device.wrong_values.items()
        ]
        if counts:
            yield report.name_of(device), f"{_full_name(report, device)} had {', '.join(counts)}."


def _failures(report: BurnReport) -> Iterator[_Found]:
    for device in report.devices:
        if device.failure:
            yield report.name_of(device), f"{_full_name(report, device)} failed: {device.failure}."


def _all_reduce_failure(report: BurnReport) -> Iterator[_Found]:
    if report.all_reduce_failure:
        yield "all-reduce", f"The all-reduce failed. {report.all_reduce_failure}."


def _shortfall(test: str, speed: float, usual: float, whose: str) -> str:
    metric = METRICS[test]
    return (
        f"{describe(metric).title.lower()} is {format_metric(metric, speed)}, which is "
        f"{speed / usual:.0%} of {whose} {format_metric(metric, usual)}"
    )


def _slower_than_peers(report: BurnReport) -> Iterator[_Found]:
    for device in report.devices:
        peers = [d for d in report.devices if d is not device and d.model == device.model]
        shortfalls = []
        for test, speed in device.speeds.items():
            least = _LEAST_OF_CPU_PEERS if device.device == "cpu" else _LEAST_OF_PEERS[test]
            others = [peer.speeds[test] for peer in peers if test in peer.speeds]
            if others and speed < least * (usual := statistics.median(others)):
                shortfalls.append(_shortfall(test, speed, usual, "the other devices'"))
        if shortfalls:
            name = _full_name(report, device)
            yield report.name_of(device), f"{name} is slow: {'; '.join(shortfalls)}."


def _has_peers(report: BurnReport) -> bool:
    models = [device.model for device in report.devices if device.speeds]
    return len(set(models)) < len(models)


def _below_peak(report: BurnReport) -> Iterator[_Found]:
    for device in report.devices:
        shortfalls = [
            _shortfall(test, device.speeds[test], peak, "its nominal")
            for test, peak in device.peaks.items()
            if device.speeds.get(test, peak) < _LEAST_OF_PEAK[test] * peak
        ]
        if shortfalls:
            name = _full_name(report, device)
            yield report.name_of(device), f"{name} is slow: {'; '.join(shortfalls)}."


def _slow_nodes(report: BurnReport) -> Iterator[_Found]:
    inside = {node.hostname: node.inside_bytes_per_second for node in report.nodes}
    network = {node.hostname: node.network_bytes_per_second for node in report.nodes}
    yield from _slow_among(inside, "between its own devices")
    yield from _slow_among(network, "with other nodes")


def _has_other_nodes(report: BurnReport) -> bool:
    return any(n.inside_bytes_per_second or n.network_bytes_per_second for n in report.nodes)


def _slow_among(speeds: Mapping[str, float | None], where: str) -> Iterator[_Found]:
    for hostname, speed in speeds.items():
        others = [other for name, other in speeds.items() if other and name != hostname]
        if (
            speed
            and others
            and speed < _LEAST_OF_OTHER_NODES * (usual := statistics.median(others))
        ):
            shortfall = _shortfall("all_reduce", speed, usual, "the other nodes'")
            yield hostname, f"{hostname} is slow {where}: {shortfall}."


def _other_nodes(severity: str) -> Callable[[RuleInput], Iterator[Observation]]:
    def check(given: RuleInput) -> Iterator[Observation]:
        for node in report_in(given.params).nodes:
            for problem in node.problems:
                if problem.severity == severity:
                    message = f"On {node.hostname}: {problem.message}"
                    component = f"{problem.component} on {node.hostname}"
                    yield _observation(replace(problem, component=component, message=message))

    return check


def _observation(problem: Problem) -> Observation:
    evidence = {name: getattr(problem, name) for name in _EVIDENCE}
    return f"{problem.message} {problem.fix}", evidence


def problems_of(record: Record) -> list[Problem]:
    """The findings that say that the hardware is at fault: the burn-in's and the health checks'."""
    found = (finding.evidence for finding in record.findings or ())
    return [
        Problem(**{name: evidence[name] for name in _EVIDENCE})
        for evidence in found
        if isinstance(evidence, dict) and evidence.keys() >= set(_EVIDENCE)
    ]


def critical_messages(report: BurnReport) -> list[str]:
    critical = (check for check in CHECKS if check.severity == "critical")
    return [message for check in critical for _, message in check.find(report)]


# fmt: off
CHECKS = (
    BurnCheck(
        "burn_wrong_result", "critical", "A device computed, stored or copied a wrong value",
        "Drain the node, undo any overclocking, and replace the device if it fails again.",
        _wrong_results),
    BurnCheck(
        "burn_device_failed", "critical", "A device reported an error, crashed or hung under load",
        "Drain the node, look for the cause in `dmesg`, and reset the device or reboot.",
        _failures, lambda report: report.devices),
    BurnCheck(
        "burn_all_reduce_failed", "critical", "The devices could not complete an all-reduce",
        "Check the links and the network. NCCL_DEBUG=INFO with NCCL_DEBUG_FILE logs the cause.",
        _all_reduce_failure,
        lambda report: len(report.devices) > 1 and not any(d.failure for d in report.devices),
        "An all-reduce needs several devices, and all of them must work."),
    BurnCheck(
        "burn_slower_than_peers", "warning",
        "A GPU computed or read memory at under 85% of the median of the others of its model, "
        "or copied at under 60%",
        "Check that nothing else uses the device, and then its cooling, power limit and PCIe link.",
        _slower_than_peers, _has_peers, "The burn-in had no two devices of the same model."),
    BurnCheck(
        "burn_below_peak", "warning",
        "A GPU reached under 25% of its nominal FLOP/s, or under 50% of its nominal bandwidth",
        "Check that nothing else uses the device, and then its cooling, power limit and clocks.",
        _below_peak, lambda report: any(d.peaks and d.speeds for d in report.devices),
        "No nominal peak is known for the device, or the tests were too small to reach it."),
    BurnCheck(
        "burn_slow_node", "warning",
        "A node's all-reduce bandwidth was under 70% of the median of the other nodes",
        "Check the node's NVLinks, network adapters and cables.",
        _slow_nodes, _has_other_nodes,
        "Nodes are compared only under torchrun, and their network only from three nodes up."),
)
RULES = (
    *(check.rule() for check in CHECKS),
    Rule("burn_other_node_critical", "error",
         "A critical health check failed on another node of the burn-in",
         _other_nodes("critical"), lambda given: report_in(given.params).nodes, per_node=False),
    Rule("burn_other_node_warning", "warning",
         "A health check gave a warning on another node of the burn-in",
         _other_nodes("warning"), lambda given: report_in(given.params).nodes, per_node=False),
)
# fmt: on
