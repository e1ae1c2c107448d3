"""From kubelet's socket, through the reader's own process, to the exporter's metrics."""

import sys
import tempfile

from tests.rig.kubelet import a_pod, fake_kubelet
from tests.rig.processes import eventually, running


def test_a_pod_that_never_opens_its_gpus_is_named_until_it_ends(start_exporter, tmp_path):
    folder, log = tmp_path / "allocations", tmp_path / "reader.log"
    folder.mkdir()
    exporter = start_exporter(f"--path.allocations={folder}")
    uuids = {s.labels["gpu"]: s.labels["uuid"] for s in exporter.scrape().find("gpu_info")}
    pods = [
        a_pod("idle", "nvidia.com/gpu", uuids["5"], uuids["6"]),
        a_pod("shares", "nvidia.com/gpu.shared", f"{uuids['7']}::3", namespace="other"),
    ]

    def held(scrape):
        labels = ("workload_namespace", "workload_pod_name", "gpu")
        found = {tuple(map(s.labels.get, labels)) for s in scrape.find("gpu_allocation_info")}
        return {owner for owner in found if owner[0]}

    with tempfile.TemporaryDirectory() as short:  # a socket's path has at most 107 bytes
        flags = (f"--socket={short}/kubelet.sock", f"--folder={folder}", "--interval=0.1")
        with running([sys.executable, "-m", "rigscope_exporter.kubelet", *flags], log) as reader:
            eventually(lambda: "Kubelet does not answer" in log.read_text())
            with fake_kubelet(f"{short}/kubelet.sock", pods):
                expected = {("team", "idle", "5"), ("team", "idle", "6"), ("other", "shares", "7")}
                exporter.until(lambda scrape: held(scrape) == expected)
                scrape = exporter.until(
                    lambda s: s.value("usage_gpu_seconds_total", workload_namespace="team")
                )
                del pods[0]
                exporter.until(lambda scrape: held(scrape) == {("other", "shares", "7")})
            reader.terminate()
            assert reader.wait(30) == 0

    assert scrape.value("allocation_files_unreadable") == 0
    assert "Traceback" not in log.read_text()
