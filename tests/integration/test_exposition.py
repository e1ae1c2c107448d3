"""The text of a scrape. With UPDATE_GOLDEN=1, these tests rewrite the golden one."""

import gzip
import os
import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from rigscope_exporter.metrics.render import Renderer
from rigscope_exporter.probes.readings import Metric, Sample
from rigscope_exporter.web.compression import PrefixGzip
from tests.rig import exporter_thread
from tests.rig.exporter import Scrape, a_record
from tests.rig.servers import promtool

start_exporter = exporter_thread.start_exporter

NASTY = 'a"b\\n\nrigscope_gpu_up 7\n<script>alert(1)</script> {é}'
GOLDEN = Path(__file__).parents[1] / "data/scrape.prom"
GROWS_WITH_TIME = re.compile(
    r"^(rigscope_gpu_(?:busy_seconds|energy_joules|\w+_bytes)_total\S+|\w+_xid_last\S+"
    r"|rigscope_usage_\S+) \S+$"
)


def test_the_golden_scrape(start_exporter):
    flags = (
        "--no-collector.host",
        "--expect.gpus=8",
        "--expect.hca-ports=2",
        "--expect.hca-rate-gbps=400",
    )
    exporter = start_exporter(*flags, GPUS=2, GPM="all", MIG=1, XID="0:79", PIDS="0:4999999")
    exporter.put(a_record())
    last = (
        "gpu_xid_info",
        "usage_energy_joules_total",
        "gpu_sm_active_ratio",
        "gpu_mig_sm_active_ratio",
        "gpu_pcie_receive_bytes_total",
    )

    scrape = exporter.until(
        lambda s: (
            all(map(s.find, last))
            and len(s.find("hca_up")) == 2
            and not s.find("gpu_pcie_receive_bytes_per_second")
        )
    )

    promtool("check", "metrics", text=scrape.text)
    assert scrape.value("expected_hca_rate_bytes_per_second") == 50e9
    text = re.sub(r'version="[^"]+"', 'version=""', scrape.text)
    lines = sorted(GROWS_WITH_TIME.sub(r"\1 0", line) for line in text.splitlines())
    lines = [line for line in lines if not line.startswith("# HELP")]
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text("\n".join(lines) + "\n")
    assert lines == GOLDEN.read_text().splitlines()


VALUES = st.integers(0, 2**53) | st.floats(allow_nan=False, allow_infinity=False)
SERIES = st.tuples(
    st.sampled_from(["a", "b_total"]), st.sampled_from(["x", '%r"\\', " 0.0\n", "é"])
)
STATES = st.dictionaries(SERIES, st.tuples(st.booleans(), VALUES | st.just(1)), max_size=5)


@given(st.lists(STATES, max_size=5))
def test_caches_never_serve_anything_but_the_present(states):
    renderer, compressor = Renderer(lambda name: Metric(name, "100% help")), PrefixGzip()

    for state in states:
        groups = {True: [], False: []}
        for (name, label), (steady, value) in state.items():
            groups[steady].append(({"l": label}, [Sample(name, value)]))
        texts = renderer.render(groups[True], groups[False])
        text = gzip.decompress(compressor.compress([b"", *texts])).decode()

        served = [((s.name[9:], s.labels["l"]), s.value) for s in Scrape(text).samples]
        assert sorted(served) == sorted((series, value) for series, (_, value) in state.items())
        assert text.count("# TYPE") == len({name for name, _ in state})


def test_text_in_a_record_stays_text(exporter):
    texts = dict.fromkeys(("subject", "case", "variant", "hostname", "kind", "group_id"), NASTY)
    assert exporter.put(a_record(**texts)).ok

    scrape, page = exporter.scrape(), exporter.get("/").text

    assert scrape.value("run_info", **texts) == 1
    assert scrape.value("gpu_up") is None
    promtool("check", "metrics", text=scrape.text)
    assert "<script>" not in page
    assert "&lt;script&gt;alert(1)" in page
