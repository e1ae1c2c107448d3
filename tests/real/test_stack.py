"""The Compose stack agrees with the rest of the repository. No Docker engine is needed."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import psutil
import pytest
import yaml

from rigscope.cli.main import parse_arguments
from rigscope_exporter.config.options import OPTIONS, load_config
from rigscope_exporter.web.access import AccessRule
from scripts.generate import generated_files
from tests.rig.processes import REPOSITORY, eventually, real_program
from tests.rig.servers import promtool

DOCKERFILE = (REPOSITORY / "Dockerfile").read_text()
OURS = ("exporter", "first-baseline", "runner")
SERVERS = ("exporter", "prometheus", "grafana", "alertmanager")


def services(*files, **variables):
    chosen = [f"--file={REPOSITORY / name}" for name in ("docker-compose.yml", *files)]
    command = [real_program("docker-compose"), *chosen, "--env-file=/dev/null", "--profile=*"]
    output = subprocess.check_output([*command, "config", "--format=json"], env=variables)
    return json.loads(output)["services"]


@pytest.fixture(scope="module")
def stack():
    return services()


def outside(service, path):
    """The repository's file that a container sees at `path`."""
    (mount,) = (m for m in service["volumes"] if Path(path).is_relative_to(m["target"]))
    found = Path(mount["source"], Path(path).relative_to(mount["target"]))
    assert found.exists()
    return found


def read_yaml(path):
    return yaml.safe_load(path.read_text())


def exporter_config(service):
    """What the exporter makes of its image's and Compose's variables."""
    environ = dict(re.findall(r"\b(RIGSCOPE_\w+)=(\S+)", DOCKERFILE)) | service["environment"]
    mounts = {mount["target"]: mount["source"] for mount in service["volumes"]}
    return load_config([], {name: mounts.get(value, value) for name, value in environ.items()})


def script(folder, name, text):
    (folder / name).write_text(f"#!/bin/sh\n{text}\n")
    (folder / name).chmod(0o755)


def test_servers_are_pinned_checked_restarted_and_private(stack):
    for name in SERVERS:
        service = stack[name]
        (port,) = service["ports"]
        assert (port["host_ip"], service["restart"]) == ("127.0.0.1", "unless-stopped")
        assert f"127.0.0.1:{port['target']}" in " ".join(service["healthcheck"]["test"])
        assert "volume" in {mount["type"] for mount in service["volumes"]}
    images = [service["image"] for service in stack.values() if "image" in service]
    for image in images + re.findall(r"^FROM (\S+:\S+)", DOCKERFILE, re.MULTILINE):
        assert re.search(r":v?\d+\.\d+\.\d+", image)


def test_everything_mounted_or_copied_exists(stack):
    for service in stack.values():
        for mount in service["volumes"]:
            if mount["type"] != "volume" and mount["target"] != service.get("working_dir"):
                assert Path(mount["source"]).exists()
                assert mount["read_only"]
    allowed = (REPOSITORY / ".dockerignore").read_text().split()
    for line in re.findall(r"^COPY (?!--from)(.+) \S+$", DOCKERFILE, re.MULTILINE):
        for name in line.split():
            assert (REPOSITORY / name).exists()
            assert f"!{name}" in allowed


def test_the_images_run_our_commands_as_a_plain_user(stack):
    commands = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["scripts"]
    stages = dict(re.findall(r"(?s)FROM \S+ AS (\S+)\n(.*?)(?=\nFROM|\Z)", DOCKERFILE))

    assert re.search(r"^USER [1-9]", stages["base"], re.MULTILINE)
    for name in OURS:
        target = stack[name]["build"]["target"]
        (command,) = json.loads(re.search(r"ENTRYPOINT (.+)", stages[target])[1])
        assert command in commands
        assert (command == "rigscope-exporter") == (name == "exporter")
        assert f"FROM base AS {target}\n" in DOCKERFILE


def test_the_exporters_image_has_all_that_it_imports():
    code = """if True:
        import importlib, pathlib, pkgutil, sys
        import rigscope_exporter
        for module in pkgutil.walk_packages(rigscope_exporter.__path__, "rigscope_exporter."):
            importlib.import_module(module.name)
        print(*sys.modules)
    """
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    text = "".join(path.read_text() for path in REPOSITORY.glob("exporter/**/*.py"))
    named = set(re.findall(r"^\s*(?:from|import) (\w+)", text, re.MULTILINE))

    assert not {"rigscope", "numpy", "pandas", "torch", "requests", "rich"} & set(loaded)
    project = tomllib.loads((REPOSITORY / "exporter/pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["kubelet"]
    installed = [requirement.partition(">=")[0] for requirement in requirements]
    assert "./exporter[kubelet]" in DOCKERFILE
    for module in named - sys.stdlib_module_names - {"rigscope_exporter"}:
        assert packages_distributions()[module][0].replace("_", "-") in installed


def test_the_containers_see_the_host(stack):
    known = {option.variable for option in OPTIONS} | {
        "RIGSCOPE_TOKEN",
        "RIGSCOPE_PUSH_URL",
        "RIGSCOPE_API_KEY",
    }
    for name in OURS:
        assert (stack[name]["pid"], stack[name]["uts"]) == ("host", "host")
        assert {v for v in stack[name]["environment"] if v.startswith("RIGSCOPE_")} <= known
        config = exporter_config(stack[name])
        assert (config.path_sysfs, config.path_procfs, config.path_rootfs) == ("/sys", "/proc", "/")
        assert config.data_dir == "data"  # the volume
    assert stack["runner"]["network_mode"] == "host"


def test_services_find_each_other(stack):
    (port,) = stack["exporter"]["ports"]
    assert exporter_config(stack["exporter"]).web_listen_address == ("0.0.0.0", port["target"])
    assert stack["runner"]["environment"]["RIGSCOPE_PUSH_URL"].endswith(f":{port['published']}")
    first = parse_arguments(stack["first-baseline"]["command"])
    assert (first.push, first.if_store_empty) == (f"http://exporter:{port['target']}", True)

    flags = dict(flag.split("=") for flag in stack["prometheus"]["command"])
    config = outside(stack["prometheus"], flags["--config.file"])
    promtool("check", "config", config)
    (receivers,) = read_yaml(config.parent / "alertmanagers/compose.yml")
    assert receivers["targets"] == [f"alertmanager:{stack['alertmanager']['ports'][0]['target']}"]
    outside(stack["alertmanager"], stack["alertmanager"]["command"][0].partition("=")[2])
    (pattern,) = read_yaml(config)["scrape_configs"][0]["file_sd_configs"][0]["files"]
    (targets,) = (path for path in config.parent.glob(pattern) if read_yaml(path))
    assert read_yaml(targets) == [{"targets": [f"exporter:{port['target']}"]}]

    grafana = stack["grafana"]
    provisioning = outside(grafana, "/etc/grafana/provisioning")
    (source,) = read_yaml(provisioning / "datasources/prometheus.yml")["datasources"]
    assert source["url"] == f"http://prometheus:{stack['prometheus']['ports'][0]['target']}"
    assert source["jsonData"]["timeInterval"] == read_yaml(config)["global"]["scrape_interval"]
    (provider,) = read_yaml(provisioning / "dashboards/rigscope.yml")["providers"]
    home = outside(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert home.parent == outside(grafana, provider["options"]["path"])
    assert outside(grafana, grafana["entrypoint"][1]).name == "entrypoint.sh"


def test_grafana_waits_only_for_prometheus_and_has_its_data_source_built_in(stack):
    version = re.search(r":(\d+)\.(\d+)", stack["grafana"]["image"]).groups()

    assert list(stack["grafana"]["depends_on"]) == ["prometheus"]
    assert "depends_on" not in stack["prometheus"]
    assert tuple(map(int, version)) < (13, 2)


def test_the_runner_gets_the_callers_folder_and_is_not_built_for_each_run(tmp_path):
    runner = services(PWD=str(tmp_path))["runner"]

    assert outside(runner, runner["working_dir"]) == tmp_path
    assert runner["read_only"]
    assert "pull_policy" not in runner


def enter(service, folder, data, *arguments):
    """Runs a service's entrypoint with the capabilities that Compose leaves to it."""
    if os.geteuid():
        pytest.skip("Only root can change to another user.")
    name, work, *rest = (word.replace("$$", "$") for word in service["entrypoint"])
    assert (work, service["cap_drop"]) == (service["working_dir"], ["ALL"])
    capabilities = ",".join(["-all", *(f"+{name.lower()}" for name in service["cap_add"])])
    entrypoint = shutil.copy(REPOSITORY / "deploy/compose" / name, data.parent)
    command = ["setpriv", "--no-new-privs", f"--bounding-set={capabilities}", entrypoint, folder]
    env = {"RIGSCOPE_DATA_DIR": data, "HOME": folder, "PATH": f"{data.parent}:/usr/bin:/bin"}
    return subprocess.Popen([*command, *rest, *arguments], env=env)


@pytest.fixture
def volumes():
    """A user's private folder, and a data volume that the exporter's user has filled."""
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders are closed to other users
        top = Path(name)
        top.chmod(0o755)
        (top / "work").mkdir(mode=0o700)
        for file in ("store/runs.db", "health-a.json", "runs/old/record.json", "case-key"):
            (top / "data" / file).parent.mkdir(parents=True, exist_ok=True)
            (top / "data" / file).touch(mode=0o600)
        for path in (top / "data", *top.glob("data/**/*")):
            os.chown(path, 10001, 10001)
        os.chown(top / "work", 1234, 1235)
        yield top / "work", top / "data"


def test_the_runner_works_as_the_folders_owner(stack, volumes):
    work, data = volumes
    script(
        data.parent,
        "rigscope",
        'set -e; cat "$RIGSCOPE_DATA_DIR/case-key"; grep CapEff /proc/self/status >"$1"; '
        'cd "$RIGSCOPE_DATA_DIR"; mkdir runs/new outbox; test ! -w store/runs.db',
    )

    assert enter(stack["runner"], work, data, "my report").wait() == 0

    made = work / "my report"
    assert (made.stat().st_uid, made.stat().st_gid) == (1234, 1235)
    assert int(made.read_text().split()[1], 16) == 0
    kept = (data, data / "store/runs.db", data / "health-a.json")
    assert {path.stat().st_uid for path in kept} == {10001}


@pytest.mark.parametrize("status", [0, 1])
def test_the_first_baseline_stays_up_and_healthy_unless_it_failed(stack, volumes, status):
    work, data = volumes
    service = stack["first-baseline"]
    script(data.parent, "rigscope", f'echo "$@" >said; exit {status}')
    sign = work / Path(service["healthcheck"]["test"][-1]).relative_to(
        service["environment"]["HOME"]
    )

    with enter(service, work, data, *service["command"]) as process:
        if not status:
            eventually(lambda: psutil.Process(process.pid).name() == "sleep")
            process.terminate()

    assert (process.returncode, sign.exists()) == ((1, False) if status else (-15, True))
    assert (work / "said").read_text().split() == service["command"]


def test_grafana_does_not_phone_home(stack):
    environment = stack["grafana"]["environment"]
    for name in ("REPORTING_ENABLED", "CHECK_FOR_UPDATES", "CHECK_FOR_PLUGIN_UPDATES"):
        assert environment[f"GF_ANALYTICS_{name}"] == "false"
    assert environment["GF_NEWS_NEWS_FEED_ENABLED"] == "false"
    assert environment["GF_PLUGINS_PREINSTALL_AUTO_UPDATE"] == "false"


@pytest.mark.parametrize(
    ("variables", "headers", "allowed"),
    [
        ({}, {"Host": "127.0.0.1:24835"}, True),
        ({}, {"Host": "exporter:24835"}, True),
        ({"EXPORTER_BIND": "0.0.0.0"}, {}, False),
        ({"EXPORTER_BIND": "0.0.0.0", "RIGSCOPE_TOKEN": "t"}, {"Authorization": "Bearer t"}, True),
    ],
)
def test_the_access_rule_under_composes_settings(variables, headers, allowed):
    service = services(**variables)["exporter"]
    config = exporter_config(service)

    refusal = AccessRule(config.token, config.web_published_address).check("172.18.0.1", headers)

    assert (refusal is None) == allowed
    assert service["ports"][0]["host_ip"] == config.web_published_address


def test_only_the_gpu_file_asks_for_gpus(stack):
    with_gpus = services("docker-compose.gpu.yml")

    for name in OURS:
        assert "deploy" not in stack[name]
        (device,) = with_gpus[name]["deploy"]["resources"]["reservations"]["devices"]
        assert (device["driver"], device["count"]) == ("nvidia", -1)
        assert {"compute", "utility"} <= set(device["capabilities"])  # CUDA, and NVML


@pytest.mark.parametrize(
    ("variables", "status", "output"),
    [
        ({}, 0, "anonymous=true admin=\n"),
        ({"GRAFANA_BIND": "0.0.0.0"}, 2, ""),
        ({"GRAFANA_BIND": "0.0.0.0", "GRAFANA_PASSWORD": "admin"}, 2, ""),
        (
            {"GRAFANA_BIND": "0.0.0.0", "GRAFANA_PASSWORD": "long 'one' *"},
            0,
            "reset to long 'one' *\nanonymous=false admin=long 'one' *\n",
        ),
    ],
)
def test_opening_grafana_demands_a_password(tmp_path, variables, status, output):
    grafana = services(**variables)["grafana"]
    (tmp_path / "grafana.db").touch()
    script(tmp_path, "grafana", 'echo "reset to $(cat)"')
    script(
        tmp_path,
        "run",
        'echo "anonymous=$GF_AUTH_ANONYMOUS_ENABLED admin=$GF_SECURITY_ADMIN_PASSWORD"',
    )
    image = dict.fromkeys(("GF_PATHS_DATA", "GF_PATHS_HOME", "GF_PATHS_CONFIG"), str(tmp_path))
    env = grafana["environment"] | image | {"PATH": f"{tmp_path}:/usr/bin:/bin"}

    command = ["sh", REPOSITORY / "grafana/entrypoint.sh", "run"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    assert (done.returncode, done.stdout) == (status, output)
    assert ("GRAFANA_PASSWORD" in done.stderr) == bool(status)
    assert grafana["ports"][0]["host_ip"] == env["GRAFANA_BIND"]


@pytest.mark.parametrize("has_gpu", [True, False])
def test_make_up_selects_the_gpu_file_once_and_keeps_other_settings(tmp_path, has_gpu):
    script(tmp_path, "docker", 'echo "$@" >>calls')
    script(tmp_path, "nvidia-smi", "echo 'GPU 0: H100'" if has_gpu else "exit 9")
    (tmp_path / ".env").write_text("GRAFANA_PASSWORD=kept")
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}

    for _ in range(2):
        command = [shutil.which("sh"), REPOSITORY / "scripts/up.sh"]
        subprocess.run(command, cwd=tmp_path, env=env, check=True, capture_output=True)

    selection = ["COMPOSE_FILE=docker-compose.yml:docker-compose.gpu.yml"] if has_gpu else []
    assert (tmp_path / ".env").read_text().split() == ["GRAFANA_PASSWORD=kept", *selection]
    calls = (tmp_path / "calls").read_text().replace(" --detach --wait", "").splitlines()
    steps = [call for call in calls if call.split()[1] in {"up", "build"}]
    assert steps == ["compose up grafana", "compose up --build", "compose build runner"] * 2


def test_generated_files_are_up_to_date():
    stale = [path.name for path, text in generated_files().items() if path.read_text() != text]

    assert stale == [], "run `make generate`"
