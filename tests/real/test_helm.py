"""The Helm chart, as Helm renders it and as a real API server takes it."""

import json
import re
import tarfile

import pytest
import yaml

from rigscope.cli.main import parse_arguments
from rigscope_exporter import __version__
from rigscope_exporter.config.options import load_config, mistyped_variables
from tests.rig.kubernetes import CHART, any_fields_crd, call, real_cluster
from tests.rig.processes import REPOSITORY, eventually

NEW_LABEL, OLD_LABEL = (f"nvidia.com/gpu.deploy.{name}" for name in ("client", "dcgm-exporter"))
EVERYTHING = ("--set=kubelet.enabled=true,exporter.kernelLog=true", "--set=image.registry=r/team")


@pytest.fixture
def render(tmp_path):
    def objects(*flags):
        found = {}
        for item in yaml.safe_load_all(call("helm", "template", CHART, *flags, home=tmp_path)):
            found.setdefault(item["kind"], []).append(item)
        return found

    return objects


def exporter_pod(objects):
    return objects["DaemonSet"][0]["spec"]["template"]


def test_the_chart_passes_lint_and_has_our_version(tmp_path):
    call("helm", "lint", "--strict", CHART, *EVERYTHING, home=tmp_path)

    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


def test_the_exporter_reserves_no_gpu_and_is_found(render):
    objects = render("--set=exporter.env.RIGSCOPE_EXPECT_GPUS=8,exporter.port=9400")

    pod = exporter_pod(objects)
    (container,) = pod["spec"]["containers"]
    env = {variable["name"]: variable.get("value", "x") for variable in container["env"]}
    assert list(mistyped_variables(env)) == []
    config = load_config(container["args"], {"RIGSCOPE_EXPECT_GPUS": env["RIGSCOPE_EXPECT_GPUS"]})
    (port,), monitor = container["ports"], objects["PodMonitor"][0]["spec"]
    assert (config.web_listen_address, config.expect_gpus) == (("", port["containerPort"]), 8)
    assert "nvidia.com/gpu" not in str(container["resources"])
    assert container["securityContext"]["runAsNonRoot"]
    assert f"nvidia.cdi.k8s.io/container.{container['name']}" in pod["metadata"]["annotations"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["port"] == port["name"]

    (service,) = objects["Service"]
    (runner,) = objects["CronJob"][0]["spec"]["jobTemplate"]["spec"]["template"]["spec"][
        "containers"
    ]
    parse_arguments(runner["args"])
    # A name, because a node's IPv6 address would need brackets and an IPv4 address must not.
    url = f"http://{service['metadata']['name']}:{service['spec']['ports'][0]['port']}"
    assert {"name": "RIGSCOPE_PUSH_URL", "value": url} in runner["env"]
    assert service["spec"]["internalTrafficPolicy"] == "Local"


def test_the_packaged_chart_holds_every_rule_and_dashboard(tmp_path):
    call("helm", "package", CHART, f"--destination={tmp_path}", home=tmp_path)
    (package,) = tmp_path.glob("*.tgz")

    objects = list(yaml.safe_load_all(call("helm", "template", package, home=tmp_path)))

    rules = [item["spec"] for item in objects if item["kind"] == "PrometheusRule"]
    files = sorted(REPOSITORY.glob("prometheus/rules/*.yml"))
    assert sorted(rules, key=str) == sorted((yaml.safe_load(f.read_text()) for f in files), key=str)
    maps = [item["data"] for item in objects if item["kind"] == "ConfigMap"]
    assert {name: json.loads(text) for data in maps for name, text in data.items()} == {
        path.name: json.loads(path.read_text()) for path in REPOSITORY.glob("grafana/dashboards/*")
    }
    with tarfile.open(package) as archive:
        packed = [name for name in archive.getnames() if "/files/prometheus/" in name]
    assert {name.split("/")[3] for name in packed} <= {"rules", "optional"}
    assert all(len(str(item)) < 256 << 10 for item in objects)  # what `kubectl apply` can annotate


def test_root_is_used_only_where_it_was_asked_for(render):
    exporter, reader = exporter_pod(render("--set=kubelet.enabled=true"))["spec"]["containers"]
    privileged, _ = exporter_pod(render(*EVERYTHING))["spec"]["containers"]

    assert exporter["securityContext"]["runAsUser"] == 10001
    assert reader["securityContext"]["runAsUser"] == 0
    assert reader["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert privileged["securityContext"]["privileged"]
    assert privileged["image"] == f"r/team/rigscope-exporter:{__version__}"
    (read_from,) = (v["value"] for v in exporter["env"] if v["name"].endswith("ALLOCATIONS"))
    written_to = reader["args"][-1].removeprefix("--folder=")
    volumes = [
        {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}[folder]
        for container, folder in ((exporter, read_from), (reader, written_to))
    ]
    assert volumes == ["allocations"] * 2


def test_without_nvidias_operator_nothing_of_it_is_needed(render):
    pod = exporter_pod(render("--set=nvidia.operator=false,exporter.nodeSelector.gpu=amd"))

    assert pod["spec"]["nodeSelector"] == {"gpu": "amd"}
    assert "runtimeClassName" not in pod["spec"]


def test_a_real_cluster_takes_the_chart_and_stops_the_exporter_when_it_must(tmp_path):
    manual = (REPOSITORY / "docs/kubernetes.md").read_text()
    pause, resume = re.findall(r"(?m)^kubectl (label node node7 \S+)", manual)
    install = ("upgrade", "--install", "rigscope", CHART)

    with real_cluster(tmp_path) as cluster:

        def nodes_with_exporter():
            pods = cluster.get("pods")["items"]
            return sorted(re.search(r"node\d|cpu", str(p["spec"]["affinity"]))[0] for p in pods)

        def pod():
            return cluster.get("daemonset/rigscope-exporter")["spec"]["template"]["spec"]

        nodes = {"node6": {OLD_LABEL: "true"}, "node7": {OLD_LABEL: "true"}, "cpu": {}}
        cluster.create(
            *(any_fields_crd("monitoring.coreos.com", k) for k in ("PodMonitor", "PrometheusRule")),
            *(
                {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}
                for name, labels in nodes.items()
            ),
        )
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        rendered = cluster.helm("template", CHART, *EVERYTHING)
        cluster.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-f-", stdin=rendered)

        # An older operator that uses NRI.
        assert "NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES" in cluster.helm(*install)
        token = cluster.get("secret/rigscope-token")["data"]
        assert "runtimeClassName" not in pod()
        for change, expected in (
            (pause, ["node6"]),
            (resume, ["node6", "node7"]),
            (f"label node node6 --overwrite {OLD_LABEL}=paused-for-driver-upgrade", ["node7"]),
        ):
            cluster.kubectl(*change.split())
            # A node's change wakes the controller only for a scheduled pod, and none is here.
            cluster.kubectl("annotate", "--overwrite", "ds", "--all", f"step={change}")
            eventually(lambda expected=expected: nodes_with_exporter() == expected)

        # A newer one, with a runtime class.
        cluster.kubectl("label", "node", "node7", f"{NEW_LABEL}=true")
        cluster.create(
            {
                "apiVersion": "node.k8s.io/v1",
                "kind": "RuntimeClass",
                "metadata": {"name": "nvidia"},
                "handler": "nvidia",
            }
        )
        cluster.helm(*install)
        assert (pod()["runtimeClassName"], pod()["nodeSelector"]) == ("nvidia", {NEW_LABEL: "true"})
        assert cluster.get("secret/rigscope-token")["data"] == token
