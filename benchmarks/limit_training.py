"""Limits that are planted in real training. See `benchmarks.limits`.

As a program, this is one rank of `rigscope`, which is slow if SLOW_RANK names it.
"""

import io
import json
import os
import subprocess
import sys
import time
import zlib
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from benchmarks.limit_cases import Case, Pairs, Record, advised, run
from rigscope import measure
from rigscope.cli.main import main
from rigscope.workloads.train.models import tft
from tests.rig.processes import COMMANDS, free_port

_WIDTH, _BATCH, _STEPS = 1024, 32, 50
_SPEED = "samples_per_second"


class _SlowSamples(Dataset[torch.Tensor]):
    """Each sample waits as if for a disk, and is then decompressed."""

    _packed = zlib.compress(torch.arange(16 * _WIDTH, dtype=torch.float32).numpy().tobytes())

    def __len__(self) -> int:
        return _STEPS * _BATCH

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(0.0004)
        values = torch.frombuffer(bytearray(zlib.decompress(self._packed)), dtype=torch.float32)
        return values[:_WIDTH] / _WIDTH


def _own_loop(folder: Path, workers: int) -> Record:
    model = torch.nn.Sequential(*(torch.nn.Linear(_WIDTH, _WIDTH) for _ in range(3)))
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3)
    loader = DataLoader(_SlowSamples(), _BATCH, num_workers=workers)
    with (
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
        measure("slow-loader", total_steps=1000, data_dir=folder / "data", push=False) as measured,
    ):
        for batch in measured.batches(loader):
            optimiser.zero_grad()
            model(batch).square().mean().backward()
            optimiser.step()
            measured.step(samples=_BATCH)
    return dict(measured.record or {})


def _slow_loader(folder: Path) -> Pairs:
    torch.set_num_threads(1)
    while True:
        before = _own_loop(folder, 0)
        yield before, _own_loop(folder, int(advised(before, r"num_workers to (\d+)")))


def _train(folder: Path, flags: str) -> str:
    return f"train --epochs 2 --output {folder / 'training.json'} {flags}"


def _tiny_batch(folder: Path) -> Pairs:
    torch.set_num_threads(1)
    command = _train(folder, "--models dqn --steps-per-epoch 300")
    while True:
        before = run(folder, f"{command} --batch-size 2")
        flag = advised(before, r"--batch-size \d+")
        yield before, run(folder, f"{command} {flag}")


def _one_thread(folder: Path) -> Pairs:
    command = _train(folder, "--models tft --size medium --batch-size 16 --steps-per-epoch 3")
    while True:
        torch.set_num_threads(1)
        before = run(folder, command)
        torch.set_num_threads(int(advised(before, r"OMP_NUM_THREADS=(\d+)")))
        yield before, run(folder, command)


def _on_two_ranks(folder: Path, slow_rank: str) -> Record:
    launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}"
    train = _train(folder, "--models tft --batch-size 16 --steps-per-epoch 8 --json --no-push")
    command = f"{launch} -m benchmarks.limit_training {train} --data-dir {folder / 'data'}"
    variables = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "SLOW_RANK": slow_rank}
    done = subprocess.run(
        [COMMANDS / "torchrun", *command.split()],
        env=os.environ | variables,
        capture_output=True,
        check=True,
    )
    record: Record = json.loads(done.stdout)[0]
    return record


def _slow_rank(folder: Path) -> Pairs:
    while True:
        before = _on_two_ranks(folder, "1")
        advised(before, "rank 1 ")
        yield before, _on_two_ranks(folder, "none")


def _slow_down() -> None:
    collect = tft.Task.collect

    def late(task: tft.Task) -> Any:
        time.sleep(0.04)
        return collect(task)

    tft.Task.collect = late  # type: ignore[method-assign, assignment]


CASES = (
    Case("slow-loader", "data_loading", _slow_loader, _SPEED),
    Case("tiny-batch", "overhead", _tiny_batch, _SPEED),
    Case("training-one-thread", "cpu_threads", _one_thread, _SPEED),
    Case("slow-rank", "communication", _slow_rank, _SPEED),
)

if __name__ == "__main__":
    if os.environ["RANK"] == os.environ["SLOW_RANK"]:
        _slow_down()
    sys.exit(main())
