"""The commands in docs/backup.md, on the exporter and a real Prometheus."""

import json
import os
import re
import shutil
import socket
import subprocess
import time

from tests.rig.exporter import Exporter, a_record
from tests.rig.processes import COMMANDS, REPOSITORY, eventually, records_of, rigscope
from tests.rig.servers import real_prometheus

BLOCKS = re.findall(r"(?s)```sh\n(.*?)```", (REPOSITORY / "docs/backup.md").read_text())


def test_a_backup_restores_runs_and_history_and_old_runs_can_be_deleted(tmp_path, monkeypatch):
    back_up, copy, restore, prune = (block for block in BLOCKS if "docker" not in block)
    node, spare = (Exporter(tmp_path / name, "--no-collector.nvidia") for name in ("a", "b"))
    data, monitor = node.store.parent, tmp_path / "prometheus"
    monkeypatch.setenv("RIGSCOPE_DATA_DIR", str(data))
    monkeypatch.setenv("RIGSCOPE_PUSH_URL", node.url)
    names = {"DATA": data, "TSDB": monitor / "data", "EXPORTER": node.url, "SPARE": spare.url}
    env = os.environ | names | {"PATH": f"{COMMANDS}:{os.environ['PATH']}"}
    times = {"started_at": "2025-06-01T00:00:00Z", "ended_at": "2025-06-01T00:01:00Z"}
    old = a_record("old", hostname=socket.gethostname(), **times)
    new = a_record("new", hostname=socket.gethostname())
    (tmp_path / "runs.json").write_text(json.dumps([old, new]))

    def shell(block):
        subprocess.run(["sh", "-ec", block], cwd=tmp_path, env=env, check=True)

    with node, spare, real_prometheus(monitor, node.address, quick=True) as prometheus:
        (own,) = records_of("watch", "--", "true")
        rigscope("push", tmp_path / "runs.json")
        before = eventually(lambda: prometheus.query("rigscope_case_last_ok{kind='watch'}"))
        moment, runs = time.time(), node.get("/api/v1/runs").json()
        shell(copy)
        assert spare.get("/api/v1/runs").json() == runs

    shell(back_up)
    for folder in (data, monitor):
        shutil.rmtree(folder)
    shell(restore)
    node.kill()

    with node, real_prometheus(monitor) as prometheus:
        after = prometheus.query("rigscope_case_last_ok{kind='watch'}", time=moment)
        assert [series["metric"] for series in after] == [series["metric"] for series in before]
        assert node.get("/api/v1/runs").json() == runs
        assert records_of("runs") == [own]
        shell(prune)
        assert sorted(node.run_ids()) == sorted(["new", own["run_id"]])
