"""Compares `rigscope usage` with a real Slurm's own job times. It needs root, and two minutes.

python -m benchmarks.usage_accuracy
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.rig import check
from tests.rig import usage
from tests.rig.fleet import stand_in_driver
from tests.rig.slurm import real_slurm

# Slurm keeps its times in whole seconds, so only jobs of minutes can show an error of 2%.
_JOBS = (
    usage.Job(usage.IDLE_ACCOUNT, usage.IDLE_GPUS, 110),
    usage.Job("vision", 2, 100),
    usage.Job("speech", 1, 105),
    usage.Job("vision", 1, 60),
    usage.Job("speech", 1, 45),  # it waits for a free GPU
)


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        driver = stand_in_driver(folder)
        with (
            real_slurm(folder, {}, driver | {"PATH": name}) as slurm,
            usage.watched(slurm, folder, driver, interval=1) as (exporter, prometheus),
        ):
            jobs = {usage.submit(slurm, job): job for job in _JOBS}
            found = usage.outcomes(slurm, exporter, prometheus, jobs)
    print(f"{'GPU seconds':12}{'Slurm':>8}{'rigscope':>10}{'idle':>8}")
    for account, (truth, held, idle, _) in found.items():
        print(f"{account:12}{truth:8.0f}{held:10.1f}{idle:8.1f}")
    passed = [found.keys() == {job.account for job in _JOBS}]
    for account, (truth, held, idle, _) in found.items():
        idle_truth = truth if account == usage.IDLE_ACCOUNT else 0
        passed += [
            check(f"{account}: error of GPU time, %", 100 * abs(held - truth) / truth, 2),
            check(f"{account}: error of idle time, %", 100 * abs(idle - idle_truth) / truth, 2),
        ]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
