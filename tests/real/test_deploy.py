"""The alert rules, and the files in deploy/, with the tools that can check them here."""

import re
import shlex
import subprocess

import pytest
import yaml

from rigscope.cli.main import parse_arguments
from scripts.generate import generated_files
from tests.rig.processes import COMMANDS, REPOSITORY, real_program
from tests.rig.servers import promtool

DEPLOY = REPOSITORY / "deploy"


def read(path):
    return yaml.safe_load((REPOSITORY / path).read_text())


def test_every_alert_fires_and_stays_quiet_as_it_should_and_says_what_to_do():
    rules = read("prometheus/rules/alerts.yml")["groups"][0]["rules"]

    promtool("test", "rules", REPOSITORY / "prometheus/tests/alerts.yml")

    assert [rule["alert"] for rule in read("prometheus/other-alerts.yml")["rules"]] == [
        t["name"] for t in read("prometheus/tests/alerts.yml")["tests"]
    ]
    for rule in (rule for rule in rules if "alert" in rule):
        assert rule["labels"]["severity"] in {"critical", "warning", "info"}
        assert rule["annotations"]["description"]


def test_the_rules_name_only_metrics_that_exist():
    reference = generated_files()[REPOSITORY / "docs/metrics.md"]
    text = "".join(path.read_text() for path in REPOSITORY.glob("prometheus/rules/*.yml"))

    assert [
        name
        for name in re.findall(r"(?<!:)\brigscope_(?:bench_)?(\w+)", text)
        if f"`{name}`" not in reference
    ] == []


def test_systemd_takes_the_units(tmp_path):
    for unit in DEPLOY.glob("systemd/*"):
        (tmp_path / unit.name).write_text(
            unit.read_text().replace("/opt/rigscope/bin", str(COMMANDS))
        )
    command = [real_program("systemd-analyze"), "verify", "--man=no", *tmp_path.glob("rigscope-*")]

    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert (done.returncode, [line for line in done.stderr.splitlines() if "rigscope" in line]) == (
        0,
        [],
    )


@pytest.mark.parametrize(
    "path", ["systemd/rigscope-benchmark.service", "slurm/acceptance.sbatch", "slurm/train.sbatch"]
)
def test_their_commands_are_understood(path):
    text = (DEPLOY / path).read_text().replace("\\\n", " ")
    commands = re.findall(r"^(?!#|Description).*\brigscope (.+)", text, re.MULTILINE)

    assert commands
    for command in commands:
        parse_arguments(shlex.split(re.sub(r"\$\{?\w+\}?", "x", command.partition("||")[0])))
    if path.endswith(".sbatch"):
        subprocess.run(["bash", "-n", DEPLOY / path], check=True)


def test_an_extra_node_runs_the_same_exporter_and_demands_a_token():
    command = [
        real_program("docker-compose"),
        "--file",
        DEPLOY / "compose/docker-compose.yml",
        "--env-file=/dev/null",
        "config",
    ]

    refused = subprocess.run(command, env={}, capture_output=True, text=True, check=False)
    services = yaml.safe_load(subprocess.check_output(command, env={"RIGSCOPE_TOKEN": "t"}))[
        "services"
    ]

    assert "RIGSCOPE_TOKEN" in refused.stderr
    assert list(services) == ["exporter"]
    assert [port.get("host_ip", "0.0.0.0") for port in services["exporter"]["ports"]] == ["0.0.0.0"]
    assert services["exporter"]["environment"]["RIGSCOPE_WEB_PUBLISHED_ADDRESS"] == "0.0.0.0"
    assert services["exporter"]["build"]["context"] == str(REPOSITORY)
