"""The deployment files let the exporter read the kernel log, and in containers only on request."""

import json
import subprocess

import pytest
import yaml

from tests.rig.processes import REPOSITORY, real_program


@pytest.mark.parametrize("unit", ["rigscope-exporter.service", "rigscope-benchmark.service"])
def test_systemd_grants_the_log_and_no_other_capability(unit):
    path = REPOSITORY / "deploy/systemd" / unit
    command = [real_program("systemd-analyze"), "security", "--offline=yes", "--json=short", path]

    rows = json.loads(subprocess.check_output(command))

    granted = {row["name"] for row in rows if row["set"] is False}
    assert {name for name in granted if name.startswith("CapabilityBoundingSet")} == {
        "CapabilityBoundingSet=~CAP_SYSLOG"
    }
    assert {"AmbientCapabilities=", "ProtectKernelLogs=", "PrivateDevices="} <= granted
    # The first would void the capability, and the second would hide process 1's mount table.
    assert {"PrivateUsers=", "ProtectProc="} <= granted
    assert "\nAmbientCapabilities=CAP_SYSLOG\n" in path.read_text()


@pytest.mark.parametrize("folder", [".", "deploy/compose"])
def test_one_compose_file_grants_the_log(folder):
    def exporter(*names):
        files = [f"--file={REPOSITORY / folder / name}" for name in names]
        command = [real_program("docker-compose"), *files, "--env-file=/dev/null", "config"]
        built = subprocess.check_output(command, env={"RIGSCOPE_TOKEN": "t"})
        return yaml.safe_load(built)["services"]["exporter"]

    plain = exporter("docker-compose.yml")
    granted = exporter("docker-compose.yml", "docker-compose.kernel-log.yml")

    assert not {"user", "cap_add", "devices", "privileged"} & plain.keys()
    assert granted.pop("user").startswith("0:")
    assert "SYSLOG" in granted.pop("cap_add")
    assert "/dev/kmsg" in str(granted.pop("devices"))
    assert granted == plain
