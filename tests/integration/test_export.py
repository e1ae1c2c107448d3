"""`rigscope export` with an exporter as one of its sources."""

import json

from tests.rig.commands import in_process
from tests.rig.runs import a_run, save


def test_filters_an_exporter_and_a_damaged_folder(tmp_path, data_dir, exporter):
    runs = [a_run(tags={"a": "1"}), a_run(kind="own"), a_run(hostname="other"), a_run()]
    save(data_dir, runs)
    (data_dir / "runs" / runs[3]["run_id"] / "run.json").write_text("{")
    exporter.put(late := a_run(started_at="2027-03-05T12:00:00Z", ended_at="2027-03-05T12:00:00Z"))

    def ids(*flags):
        path = tmp_path / "x.jsonl"
        in_process("export", "--output", path, "--from", data_dir, exporter.url, *flags)
        return [json.loads(line)["run_id"] for line in path.read_text().splitlines()]

    found = [
        ids("--tag=a=1"),
        ids("--kind=own"),
        ids("--hostname=other"),
        ids("--since=2027-03-04"),
    ]
    assert found == [[run["run_id"]] for run in (*runs[:3], late)]
    assert "Skipped" in in_process("export", "--output", tmp_path / "x.csv").stderr
