"""What the exporter costs on 8 stand-in GPUs and 8 HCAs, beside nvitop-exporter.

    python -m benchmarks.exporter_cost [peer] [flat] [store]

It exits 1 if a target is missed. Run it on a quiet machine.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from benchmarks.rig import Rig, check
from benchmarks.scrape_cost import Cost, Target, measure, started
from rigscope_exporter.records.record import parse_record
from rigscope_exporter.store.database import Database
from rigscope_exporter.store.runs import Store
from tests.rig.exporter import a_record
from tests.rig.fleet import traffic
from tests.rig.processes import COMMANDS, REPOSITORY, free_port

_PEER = "nvitop-exporter==1.7.2"
# Unpatched, nvitop-exporter opens a socket to a private address at start, to find its own address.
_START_PEER = """
import nvitop_exporter as package
from nvitop_exporter import cli, exporter, utils
for module in (package, cli, exporter, utils):
    module.get_ip_address = lambda: "127.0.0.1"
cli.main()
"""
_LAST_GPU = "GPU-fa4e0007"


def _ours(
    rig: Rig, store: str, *flags: str, ready: str = _LAST_GPU
) -> AbstractContextManager[Target]:
    port = free_port()
    command = [
        str(COMMANDS / "rigscope-exporter"),
        f"--web.listen-address=127.0.0.1:{port}",
        f"--path.sysfs={rig.sysfs}",
        f"--storage.path={rig.folder / store}",
        *flags,
    ]
    return started(command, port, rig.env | {"RIGSCOPE_DATA_DIR": str(rig.folder)}, ready)


def _peer(rig: Rig) -> AbstractContextManager[Target]:
    python = REPOSITORY / ".servers/nvitop/bin/python"
    if not python.with_name("nvitop-exporter").exists():
        subprocess.run([sys.executable, "-m", "venv", python.parent.parent], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", _PEER], check=True)
    port = free_port()
    flags = ["-H", "rig", "-B", "127.0.0.1", "-p", str(port), "--interval", "1"]
    return started([str(python), "-c", _START_PEER, *flags], port, rig.env, _LAST_GPU)


def beside_the_peer(rig: Rig, seconds: int, rounds: int) -> Iterator[bool]:
    costs: dict[str, list[Cost]] = {"rigscope": [], "nvitop-exporter": []}
    for _ in range(rounds):
        with _ours(rig, "empty") as target:
            costs["rigscope"].append(measure(target, seconds))
        with _peer(rig) as target:
            costs["nvitop-exporter"].append(measure(target, seconds))
    ours, peer = (_median(name, found) for name, found in costs.items())
    yield check("CPU, share of the peer's", ours.cpu_ms_per_second / peer.cpu_ms_per_second, 0.33)
    yield check("Scrape, share of the peer's", ours.median_scrape_ms / peer.median_scrape_ms, 0.5)
    yield check("PSS, MiB", ours.peak_pss_mebibytes, 60)


def flat_memory(rig: Rig) -> Iterator[bool]:
    """Sampled twenty times a second, so that the readings change between the scrapes."""
    sizes = []
    with _ours(rig, "empty", "--sample.interval=0.05") as target:
        for _ in range(11):
            for _ in range(1000):
                target.scrape()
                time.sleep(0.005)
            sizes.append(target.pss_mebibytes())
    print("PSS after each 1,000 scrapes, MiB:", *(f"{size:.1f}" for size in sizes))
    yield check("Growth over 10,000 scrapes, MiB", sizes[-1] - sizes[0], 1)


def full_store(rig: Rig, seconds: int) -> Iterator[bool]:
    costs = []
    for runs, cases in ((3000, 500), (100_000, 10_000)):
        _fill(rig.folder / str(runs), runs, cases)
        with _ours(rig, str(runs), ready="rigscope_store_runs ") as target:
            costs.append(_median(f"{runs:,} runs", [measure(target, seconds)]))
    yield check("Start with 100,000 runs, s", target.start_seconds, 2)
    growth = costs[1].median_scrape_ms / costs[0].median_scrape_ms
    yield check("Its scrape against one at the case limit", growth, 1.5)


def _fill(folder: Path, runs: int, cases: int) -> None:
    """Records as large as an Ollama run's, through the store's own code but without its fsyncs."""
    stat = dict.fromkeys(("value", "min", "max", "stdev", "p50", "ci_low", "ci_high"), 12.3456789)
    metrics = {f"repeated_{n}": stat for n in range(6)} | {
        f"one_{n}": {"value": n} for n in range(5)
    }
    database = Database(folder)
    store = Store(database)
    with database.transaction() as connection:
        pass
    connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
    for number in range(runs):
        fields = {
            "subject": f"model-{number % cases}",
            "metrics": metrics,
            "params": {"x": "x" * 900},
        }
        store.put(parse_record(json.dumps(a_record(f"run-{number}", **fields)).encode()))
    database.close()


def _median(name: str, costs: list[Cost]) -> Cost:
    cost = Cost(*map(statistics.median_low, zip(*costs, strict=True)))
    print(
        f"{name:16}{cost.series:7} series{cost.cpu_ms_per_second:7.1f} CPU ms/s"
        f"{cost.median_scrape_ms:7.1f} ms a scrape{cost.peak_pss_mebibytes:7.1f} MiB"
    )
    return cost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="peer, flat or store; by default all")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        parts = {
            "peer": beside_the_peer(rig, options.seconds, options.rounds),
            "flat": flat_memory(rig),
            "store": full_store(rig, options.seconds),
        }
        with traffic(rig.sysfs):
            results = [met for name in options.parts or parts for met in parts[name]]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
