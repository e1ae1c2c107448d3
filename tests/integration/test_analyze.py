"""`rigscope analyze`, pushing to a real exporter."""

from datetime import datetime

import pytest

from tests.rig.experiments import experiment, records_of


def test_records_pair_up_are_dated_from_the_logs_and_are_made_once(tmp_path, exporter):
    truth = experiment(tmp_path / "tp4")
    experiment(tmp_path / "tp8", "kv_transfer", seed=1)

    first, second, again = (
        records_of("analyze", "--result-root", tmp_path / name, "--push", exporter.url)
        for name in ("tp4", "tp8", "tp4")
    )

    assert first == again
    assert len(exporter.run_ids()) == len(records_of("runs")) == 4
    assert [(r["kind"], r["subject"], r["case"]) for r in first] == [
        (r["kind"], r["subject"], r["case"]) for r in second
    ]
    assert [(r["kind"], r["variant"], r["nodes"]) for r in first] == [
        (kind, "tp4", ["d_0", "p_0"]) for kind in ("pd", "serving")
    ]
    ended_at = datetime.fromisoformat(first[0]["ended_at"]).timestamp()
    assert ended_at == pytest.approx(truth["loaded_window"]["end_wall_time"], abs=1)
    assert exporter.scrape().value(
        "bench_kv_transfer_seconds", variant="tp8", stat="value"
    ) == pytest.approx(0.4, rel=0.1)
