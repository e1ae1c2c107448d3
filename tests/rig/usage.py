"""Jobs under a real Slurm, counted by a real exporter and read back through a real Prometheus."""

import json
import time
from contextlib import contextmanager
from typing import NamedTuple

from tests.rig.commands import in_process
from tests.rig.exporter import Exporter
from tests.rig.processes import eventually
from tests.rig.servers import real_prometheus

IDLE_ACCOUNT = "parked"
IDLE_GPUS = 4  # Slurm gives the first job the first GPUs, and those stay idle


class Job(NamedTuple):
    account: str
    gpus: int
    seconds: float


class Outcome(NamedTuple):
    slurm_gpu_seconds: float
    gpu_seconds: float
    idle_gpu_seconds: float
    joules: float


@contextmanager
def watched(slurm, folder, driver, **how):
    """An exporter that reads the prolog's files, and its Prometheus."""
    flags = (f"--path.allocations={slurm.folder}/allocations", "--no-collector.host")
    exporter = Exporter(folder / "exporter", *flags, env=driver, interval=how.pop("interval"))
    exporter.gpus(UTIL=",".join(f"{gpu}:0" for gpu in range(IDLE_GPUS)))
    with exporter, real_prometheus(folder, exporter.address, **how) as prometheus:
        exporter.until(lambda scrape: len(scrape.find("gpu_up")) == 8)
        yield exporter, prometheus


def submit(slurm, job):
    size = (f"--gpus={job.gpus}", "--mem=10", f"--account={job.account}")
    return slurm.submit(*size, f"--wrap=sleep {job.seconds}")


def outcomes(slurm, exporter, prometheus, jobs):
    """Waits for the jobs, which are given by their ids. Returns an Outcome for each account."""
    slurm_seconds = dict.fromkeys((job.account for job in jobs.values()), 0)
    for job_id, job in jobs.items():
        fields = slurm.wait_for(job_id, 180 + sum(each.seconds for each in jobs.values()))
        slurm_seconds[job.account] += job.gpus * (int(fields["EndTime"]) - int(fields["StartTime"]))
    exporter.until(lambda scrape: not scrape.find("gpu_allocation_info"))
    counted_at = time.time() + 2  # the exporter counts up to its last reading
    scraped = f"timestamp(rigscope_usage_gpu_seconds_total) > {counted_at}"
    eventually(lambda: time.sleep(0.2) or prometheus.query(scraped))
    said = in_process("usage", f"--prometheus={prometheus.url}", "--by=account", "--json").stdout
    return {
        row["account"]: Outcome(
            slurm_seconds.get(row["account"]),
            row["gpu_hours"] * 3600,
            row["idle_gpu_hours"] * 3600,
            row["energy_kwh"] * 3.6e6,
        )
        for row in json.loads(said)["rows"]
    }
