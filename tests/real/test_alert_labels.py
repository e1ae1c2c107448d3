"""What an alert says of its node, its GPU and the job that was hit, on a real Prometheus."""

import json
import re
from datetime import UTC, datetime
from urllib.parse import quote_plus

import yaml

from tests.rig.dashboards import DASHBOARDS
from tests.rig.exporter import a_record
from tests.rig.processes import REPOSITORY, eventually, http
from tests.rig.rules import assert_rules_give
from tests.rig.servers import real_prometheus

GRAFANA = "http://127.0.0.1:3000"


def test_a_lost_gpus_alert_names_it_and_the_job_that_died(start_exporter, tmp_path):
    (held := tmp_path / "allocations").mkdir()
    job = {"user": "alice", "account": "vision", "slurm_job": "4711"}
    (held / "job.json").write_text(json.dumps({"gpus": ["1"], **job}))
    node = start_exporter("--hostname=gpu 7", f"--path.allocations={held}", GPUS=2)
    now = datetime.now(UTC).isoformat()
    failed = {"status": "failed", "started_at": now, "ended_at": now}
    node.put(a_record("a", kind="serving", hostname="far", subject="a/b&c", **failed))

    with real_prometheus(tmp_path, node.address, quick=True) as prometheus:

        def alert(name):
            found = http("GET", f"{prometheus.url}/api/v1/alerts").json()["data"]["alerts"]
            return next((a for a in found if a["labels"]["alertname"] == f"Rigscope{name}"), None)

        eventually(lambda: prometheus.query("fleet:rigscope_grafana:info"))
        eventually(lambda: prometheus.query("rigscope_gpu_allocation_info"))
        (held / "job.json").unlink()
        node.until(lambda scrape: not scrape.find("gpu_allocation_info"))
        node.gpus(GPUS=2, LOST=1)
        lost = eventually(lambda: alert("GpuDown"))
        benchmark = alert("BenchmarkFailed")
        node.kill()
        down = eventually(lambda: alert("ExporterDown"))

    assert (job | {"hostname": "gpu 7", "serial": "1650000000001"}).items() <= lost[
        "labels"
    ].items()
    assert lost["annotations"]["summary"] == (
        "A GPU is lost or hung (GPU 1 on gpu 7). "
        "Serial number: 1650000000001. Last user: alice. Slurm job: 4711."
    )
    link = f"{GRAFANA}/d/rigscope-node?var-hostname=gpu+7&var-instance={quote_plus(node.address)}"
    assert lost["annotations"]["dashboard_url"] == down["annotations"]["dashboard_url"] == link
    assert benchmark["annotations"]["dashboard_url"] == (
        f"{GRAFANA}/d/rigscope-serving?var-hostname=far&var-subject=a%2Fb%26c"
    )


def test_an_alert_keeps_its_labels_and_goes_on_when_the_gpu_changes_hands(tmp_path):
    gpu = 'instance="a:1",gpu="0",uuid="u"'
    series = {
        'up{instance="a:1"}': "1x9",
        'rigscope_host_info{instance="a:1",hostname="node"}': "1x9",
        f'rigscope_gpu_info{{{gpu},serial="s"}}': "1 1 stale",
        f'rigscope_gpu_last_owner_info{{{gpu},user="hit"}}': "1 1 1 stale",
        f'rigscope_gpu_last_owner_info{{{gpu},user="next"}}': "_ _ _ 1x6",
        f'rigscope_health_problem{{{gpu},check="gpu_down",component="gpu0"}}': "_ _ 1x7",
        'rigscope_health_problem{instance="a:1",check="hca_down",component="mlx5_0:1"}': "1x9",
        'rigscope_health_problem{instance="nameless:1",check="probe_down"}': "1x9",
        'up{instance="[fd00::1]:1",job="rigscope"}': "0x9",
    }

    query = 'count by (check, hostname, serial, user) (ALERTS{alertstate="firing"})'
    expected = [
        ({"check": "gpu_down", "hostname": "node", "serial": "s", "user": "hit"}, 1),
        ({"check": "hca_down", "hostname": "node"}, 1),
        ({"check": "probe_down", "hostname": "nameless"}, 1),
        ({"hostname": "[fd00::1]"}, 1),
    ]
    assert_rules_give(tmp_path, series, {query: expected}, at="9m")


def test_every_alert_links_to_a_dashboard_that_exists():
    (group,) = yaml.safe_load((REPOSITORY / "prometheus/rules/alerts.yml").read_text())["groups"]

    for rule in (rule for rule in group["rules"] if "alert" in rule):
        page = rule["annotations"]["dashboard_url"].partition("/d/rigscope-")[2].partition("?")[0]
        assert set(re.findall(r"\w+", re.sub(r"\{\{.*?\}\}", " ", page))) <= DASHBOARDS.keys()
        assert page
