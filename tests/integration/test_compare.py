"""`rigscope compare` on analysed experiments, and with an exporter as its source."""

from tests.rig import pdrun
from tests.rig.commands import STEADY, compare, in_process, verdicts
from tests.rig.runs import RECORDED, a_run


def test_two_analysed_folders_compare_stage_by_stage(tmp_path):
    for name, bottleneck in (("a", "prefill_queue"), ("b", "kv_transfer")):
        pdrun.make(tmp_path / name, 200, 2, 120, 2, "0.5.12", bottleneck, ord(name))
        in_process("analyze", "--result-root", tmp_path / name, "--no-push")

    found = verdicts(compare(tmp_path / "a", tmp_path / "b", status=1))

    assert (found["prefill_queue_seconds"], found["kv_transfer_seconds"]) == ("better", "worse")
    assert found["decode_queue_seconds"] in {"same", "inconclusive"}


def test_a_node_that_gives_nothing_is_named_and_the_rest_are_ranked(exporter, dead_url):
    for n, value in enumerate(STEADY):
        exporter.put(a_run(value, hostname=f"n{n}", tags={"suite": "acceptance"}))
    exporter.put(a_run(hostname="other", status="failed"))
    flags = ("--fleet", "--tag=suite=acceptance", exporter.address)

    assert compare(*flags)["failed"] == []
    result = compare(*flags, dead_url, status=1)

    assert len(result["rankings"][0]["hosts"]) == 5
    assert [lapse["hostname"] for lapse in result["failed"]] == [dead_url]
    compare(*flags, RECORDED / "first.jsonl", status=1)  # which has runs, and none with that tag
