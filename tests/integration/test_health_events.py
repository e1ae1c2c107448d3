"""A critical event lasts until a reboot, a reset or a clear. A bad state ends with its repair."""

import time

import pytest
from msgspec.structs import replace

from rigscope_exporter.config.options import node_config
from rigscope_exporter.health.monitor import Monitor
from rigscope_exporter.sampling.sampler import Sampler
from tests.rig.exporter import QUICK
from tests.rig.exporter_thread import ExporterThread
from tests.rig.health_node import Node
from tests.rig.health_scenarios import DOWN, xid_line
from tests.rig.processes import eventually, http

FATAL = "gpu_xid_fatal"
DAY_SECONDS = 86400


@pytest.fixture
def node(tmp_path, fake_gpus, monkeypatch):
    node = Node(tmp_path, fake_gpus)
    node.enter(monkeypatch)
    return node


@pytest.fixture
def settings(node):
    waits = replace(QUICK, least_silent_seconds=60)
    return replace(node_config(node.env).probe_settings(), interval_seconds=0.05, waits=waits)


@pytest.fixture
def restart(settings):
    """Gives the problems that a new process would find, from fresh readings."""
    with Sampler(settings) as sampler:
        sampler.first_snapshot(60)

        def problems(later_seconds=0, clear=None, **changes):
            sampler.refresh(60)
            monitor = Monitor(
                replace(settings, **changes), wall_clock=lambda: time.time() + later_seconds
            )
            if clear:
                monitor.update(sampler.snapshot())
                monitor.clear(clear)
            return {(p.check, p.component) for p in monitor.update(sampler.snapshot()).problems}

        yield problems


def test_a_logged_event_outlasts_its_line_and_a_day(node, restart):
    node.log(xid_line(1, 119))
    node.log(xid_line(2, 31))
    assert restart() == {(FATAL, "gpu1"), ("gpu_xid", "gpu2")}

    node.host.set_uptime(DAY_SECONDS)
    assert restart(DAY_SECONDS) == {(FATAL, "gpu1")}
    node.kmsg.write_text("")  # as after `dmesg -C`, or when the ring has wrapped
    assert restart(DAY_SECONDS) == {(FATAL, "gpu1")}


def test_a_reset_ends_only_that_gpus_event_and_none_that_needs_a_reboot(node, restart):
    for gpu, xid in enumerate((119, 119, 79)):
        node.log(xid_line(gpu, xid))
    assert restart() == {(FATAL, "gpu0"), (FATAL, "gpu1"), (FATAL, "gpu2")}

    node.gpus(WAS_RESET="0,2")
    assert restart() == restart() == {(FATAL, "gpu1"), (FATAL, "gpu2")}
    node.log(xid_line(0, 120), age_seconds=1)
    assert (FATAL, "gpu0") in restart()


def test_cleared_lines_stay_cleared_and_a_new_one_counts(node, restart):
    node.log(xid_line(0, 119))
    node.log(xid_line(1, 79))

    assert restart(clear=FATAL) == restart() == set()
    node.log(xid_line(1, 79), age_seconds=1)
    assert restart() == {(FATAL, "gpu1")}


def test_a_damaged_file_or_a_folder_that_cannot_be_made_hides_no_event(node, restart):
    node.log(xid_line(0, 119))
    restart()
    (stored,) = (node.folder / "events").glob("health-*.json")
    stored.write_text('{"standing": {"gpu_xid')

    assert restart() == restart(health_dir=str(stored / "folder")) == {(FATAL, "gpu0")}


def test_the_exporter_keeps_an_event_over_a_restart_until_a_clear_or_a_reboot(node):
    exporter = ExporterThread(node.folder / "exporter", env=node.env, waits=QUICK)

    def until(problems):
        def found(scrape):
            series = scrape.find("health_problem")
            is_read = len(scrape.find("gpu_info")) == 4
            return is_read and {s.labels["check"] for s in series} == problems

        return exporter.until(found)

    node.gpus(XID="1:48")
    with exporter:
        until({FATAL})
    node.gpus(XID="")

    with exporter:
        node.port(2, link_downed=1, **DOWN)
        eventually(lambda: "hca_down" in exporter.get("/api/v1/health").text)
        node.port(2, state="4: ACTIVE", phys_state="5: LinkUp", rate="400 Gb/sec (4X NDR)")
        scrape = exporter.until(lambda s: not s.find("health_problem", check="hca_down"))
        health, page = exporter.get("/api/v1/health").json(), exporter.get("/").text
        assert scrape.value("health_problem", check=FATAL, component="gpu1", xid="48") == 1
        assert (scrape.value("health_status"), health["status"]) == (2, "critical")
        assert health["problems"][0]["message"] == "GPU 1 reported XID 48."
        assert "GPU 1 reported XID 48." in page

        url = f"{exporter.url}/api/v1/health"
        assert http("DELETE", f"{url}/{FATAL}", headers={"Origin": "null"}).status_code == 403
        assert "present state" in http("DELETE", f"{url}/hca_down").json()["error"]
        assert len(http("DELETE", f"{url}/{FATAL}").json()["cleared"]) == 1
        assert not exporter.scrape().find("health_problem", check=FATAL)
        node.gpus(XID="1:48")
        exporter.until(lambda scrape: scrape.find("health_problem", check=FATAL))
    node.gpus(XID="")

    node.boot("boot-2")
    with exporter:
        assert until(set()).value("health_status") == 0
