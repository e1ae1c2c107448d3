"""Made-up runs, in data folders."""

import itertools
import json
from datetime import UTC, datetime, timedelta

from tests.rig.exporter import a_record
from tests.rig.processes import REPOSITORY

_numbers = itertools.count()
SPEED = "output_tokens_per_second"
RECORDED = REPOSITORY / "tests/data/suite-runs"
PLAIN = """\
host_id,model_id,model_size,tokens_per_second,peak_ram_mb,success,timestamp,hw_total_ram_gb,hw_gpu_model
a1,café:7b,7B,41.5,5120.5,True,2026-09-01 09:00:00,31.2,
a1,big:70b,70B,0,0,False,2026-09-01 09:05:00,31.2,
"""


def a_run(value=50.0, **changes):
    """Each is a minute later than the last."""
    moment = datetime(2026, 9, 1, 12, tzinfo=UTC) + timedelta(minutes=(number := next(_numbers)))
    times = dict.fromkeys(("started_at", "ended_at"), moment.isoformat())
    return a_record(f"run-{number:06}", **times | {"metrics": {SPEED: {"value": value}}} | changes)


def in_the_future():
    moment = datetime.now(UTC) + timedelta(days=365)
    return dict.fromkeys(("started_at", "ended_at"), moment.isoformat())


def a_machine(name, gpu=None, gibibytes=24, driver="580", **more):
    gpus = (
        [{"model": gpu, "memory_bytes": gibibytes << 30, "driver": driver, **more}] if gpu else []
    )
    cpu = {"brand": "Some CPU", "logical_cores": 16, "physical_cores": 8, "max_clock_hertz": 4.2e9}
    inventory = {"hostname": name, "host_id": f"id-{len(name)}{name[-1]}", "cpu": cpu, "gpus": gpus}
    return {"hostname": name, "inventory": inventory | {"memory_bytes": 64 << 30}}


def save(folder, runs):
    for run in runs:
        (folder / "runs" / run["run_id"]).mkdir(parents=True)
        (folder / "runs" / run["run_id"] / "run.json").write_text(json.dumps(run))
    return folder
