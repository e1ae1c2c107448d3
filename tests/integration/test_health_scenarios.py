"""Every scenario, through the probes and the stand-in driver, as `rigscope check` sees it."""

import pytest
from msgspec.structs import replace

from rigscope_exporter.common.waits import Waits
from rigscope_exporter.config.options import node_config
from rigscope_exporter.health.once import check_once
from rigscope_exporter.health.table import CHECKS
from tests.rig.health_node import Node
from tests.rig.health_scenarios import AMD_FAULTS, HOST_FAULTS, PORT_FAULTS, SCENARIOS
from tests.rig.processes import eventually

# Only a real hang may look like one, however busy the machine is.
PATIENT = Waits(least_silent_seconds=60, check_answer_seconds=60, check_gap_seconds=0.02)


@pytest.fixture
def node(tmp_path, fake_gpus, monkeypatch):
    node = Node(tmp_path, fake_gpus)
    node.enter(monkeypatch)
    return node


def check(node, waits=PATIENT):
    return check_once(replace(node_config(node.env), waits=waits))


def found(health):
    components = {}
    for problem in (*health.problems, *health.notices):
        components.setdefault(problem.check, []).append(problem.component)
    return components


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_a_scenario_fails_its_checks_and_no_others(node, scenario, monkeypatch):
    if scenario in (*PORT_FAULTS, *HOST_FAULTS, *AMD_FAULTS):
        node.set(no_collector_nvidia="true")  # saves starting a process

    def look():
        health = check(node)
        # On a busy machine, a counter may not move between two readings.
        return health if scenario.found.keys() <= found(health).keys() else None

    with node.playing(scenario):
        node.enter(monkeypatch)
        health = eventually(look) if scenario.worsen else check(node)

    assert found(health) == scenario.found
    assert not [part for part in health.not_checked if "The check failed" in part.reason]
    assert all(problem.message.endswith(".") and problem.fix for problem in health.problems)


def test_every_check_has_a_scenario_and_a_code_of_its_own():
    assert sorted(check.code for check in CHECKS) == sorted({c for s in SCENARIOS for c in s.found})


def test_what_could_not_be_checked_is_named_with_the_reason(node):
    node.gpus(FORBIDDEN="2,3", SRAM_DENIED="all")

    health = check(node)

    missed = {(p.check, p.component): p.reason for p in health.not_checked if not p.is_absent}
    assert health.status == "ok"
    assert "may not open" in missed["gpu_down", "gpu2"]
    assert "root" in missed["gpu_sram_threshold", ""]
    assert "gpu_down" in health.passed
    assert not {"gpu_sram_threshold", "gpus_missing"} & set(health.passed)


def test_a_gpu_that_hangs_while_its_peers_answer_is_down(node):
    node.gpus(HANG=2)
    waits = replace(PATIENT, check_answer_seconds=0.3)

    eventually(lambda: found(check(node, waits)) == {"gpu_down": ["gpu2"]})
