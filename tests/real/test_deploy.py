"""The alert rules, and the files in deploy/, with the tools that can check them here."""

import re
import shlex
import subprocess

import pytest
import yaml

from rigscope.cli.main import parse_arguments
from rigscope_exporter.config.options import load_config
from scripts.generate import generated_files
from tests.rig.processes import COMMANDS, REPOSITORY, real_program
from tests.rig.servers import promtool

DEPLOY = REPOSITORY / "deploy"


def read(path):
    return yaml.safe_load((REPOSITORY / path).read_text())


def test_every_alert_fires_and_stays_quiet_as_it_should_and_says_what_to_do():
    rules = read("prometheus/rules/alerts.yml")["groups"][0]["rules"]

    promtool("test", "rules", REPOSITORY / "prometheus/tests/alerts.yml")

    assert [rule["alert"] for rule in rules] == [
        t["name"] for t in read("prometheus/tests/alerts.yml")["tests"]
    ]
    for rule in rules:
        assert rule["labels"]["severity"] in {"critical", "warning", "info"}
        assert rule["annotations"]["description"]


def test_the_rules_name_only_metrics_that_exist():
    reference = generated_files()[REPOSITORY / "docs/metrics.md"]
    text = "".join(path.read_text() for path in REPOSITORY.glob("prometheus/rules/*.yml"))

    assert [
        name for name in re.findall(r"(?<!:)\brigscope_(\w+)", text) if f"`{name}`" not in reference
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


def test_kustomize_builds_a_daemonset_that_reserves_no_gpu():
    built = subprocess.check_output([real_program("kubectl"), "kustomize", DEPLOY / "kubernetes"])

    objects = list(yaml.safe_load_all(built))
    by_kind = {item["kind"]: item for item in objects}
    pod = by_kind["DaemonSet"]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    config = load_config(container["args"], {})
    monitor = by_kind["PodMonitor"]["spec"]
    assert "nvidia.com/gpu" not in str(container["resources"])
    assert config.web_listen_address[1] == container["ports"][0]["containerPort"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["port"] == container["ports"][0]["name"]
    assert (
        by_kind["PrometheusRule"]["spec"]["groups"][-1]
        == read("prometheus/rules/alerts.yml")["groups"][0]
    )
    dashboards = [
        item for item in objects if "grafana_dashboard" in item["metadata"].get("labels", {})
    ]
    assert {name for item in dashboards for name in item["data"]} == {
        p.name for p in REPOSITORY.glob("grafana/dashboards/*")
    }
    assert all(len(str(item)) < 256 << 10 for item in objects)  # what `kubectl apply` can annotate
    job = by_kind["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]
    parse_arguments(job["args"])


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
