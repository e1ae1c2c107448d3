"""Trains one reference model. Every rank runs this code, and rank 0's results are recorded."""

import gc
import math
import os
import socket
import statistics
import sys
import time
from array import array
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import torch

from rigscope.run.context import RunContext
from rigscope.run.results import Results
from rigscope.stats.distributions import distribution
from rigscope.system.errors import RunFailedError
from rigscope.workloads.baseline.ceiling import usable_cores
from rigscope.workloads.train import devices
from rigscope.workloads.train.errors import LossNotFiniteError, explain_error
from rigscope.workloads.train.evidence import EVIDENCE, Evidence
from rigscope.workloads.train.figures import Timings, add_figures
from rigscope.workloads.train.launcher import rank_info
from rigscope.workloads.train.probes import probe_steps
from rigscope.workloads.train.ranks import join_ranks
from rigscope.workloads.train.settings import MODELS, OUT_OF_MEMORY, TrainSettings
from rigscope.workloads.train.step_log import StepLog
from rigscope.workloads.train.trainer import Step, Trainer

_LEAST_WARMUP_STEPS, _WARMUP_SHARE = 3, 0.25  # of an epoch
_REPORTS_PER_EPOCH = 10
_LAST_LOSSES = 10
_LONGEST_PROBED_SECONDS = 5  # in a longer step, the fixed overhead does not matter


def train(settings: TrainSettings, context: RunContext, results: Results) -> None:
    # Adam's averages decay into denormal numbers, on which some CPUs are many times slower.
    torch.set_flush_denormal(True)
    device = torch.device(settings.device)
    gc.collect()
    devices.release_memory(device)  # left over from the previous model
    training = _Training(settings, device, context, results)
    try:
        with devices.memory_limit(device):
            training.train()
    finally:
        context.telemetry.end()
        training.log.flush()
        training.add_figures()


class _Training:
    def __init__(
        self, settings: TrainSettings, device: torch.device, context: RunContext, results: Results
    ) -> None:
        self._settings, self._device = settings, device
        self._context, self._results = context, results
        self._ranks = join_ranks(settings.device)
        self._steps_per_epoch = settings.epoch_steps
        self._step_seconds, self._data_seconds, self._own_seconds = array("d"), array("d"), 0.0
        self._losses, self._allocator_bytes = array("d"), array("d")
        self._epoch_seconds: list[float] = []
        self._has_failed = False
        self.log = StepLog(context.keep_samples)

    def train(self) -> None:
        context, results = self._context, self._results
        steps, compiles = self._steps_per_epoch, self._settings.compile
        self._describe_ranks()
        with self._on_all_ranks():
            self._ranks.renew_gradient_group(compiles=compiles)
            bandwidths = self._ranks.bus_bytes_per_second
        for bandwidth in bandwidths:
            results.add_repeat({"allreduce_bus_bandwidth_bytes_per_second": bandwidth})
        context.progress(0, 1, "warming up")
        with self._on_all_ranks("startup_seconds"):
            self._trainer = Trainer(self._settings)
            if self._ranks.size > 1 and not compiles:
                # Each rank takes one step alone, so that running out of memory blocks no other.
                self._step()
        with self._on_all_ranks("warmup_seconds"):
            self._trainer.prepare(self._ranks.gradients, compiles=compiles)
            for _ in range(max(_LEAST_WARMUP_STEPS, int(_WARMUP_SHARE * steps))):
                self._step()
        self._record_episode_return("first")
        context.telemetry.begin()
        self._ranks.gather(None)  # every rank waits here until the telemetry has begun
        for epoch in range(self._settings.epochs):
            with self._on_all_ranks():
                self._epoch(epoch)
        context.telemetry.end()
        self._record_episode_return("last")
        own = self._ranks.gather(self._own_seconds / len(self._step_seconds))
        for rank, seconds in zip(results.params.get("ranks", ()), own, strict=False):
            rank["own_step_seconds"] = seconds
        results.params[EVIDENCE] = msgspec.to_builtins(self._find_evidence())

    def _find_evidence(self) -> Evidence:
        settings, probed = self._settings, None
        # Compiling for another batch size would take longer than the whole run.
        if not settings.compile and statistics.fmean(self._step_seconds) < _LONGEST_PROBED_SECONDS:
            self._context.progress(1, 1, "finding the limit")
            probed = probe_steps(self._trainer, settings)
        alone = [found.alone_seconds for found in self._ranks.gather(probed) if found]
        is_complete = len(alone) == self._ranks.size
        name, threads = devices.ceiling_key(settings.device)
        return Evidence(
            device_name=name,
            precision=settings.precision,
            threads=threads,
            cores=max(1, usable_cores() // rank_info().local_ranks),
            flops=self._trainer.task.flops_per_step,
            is_reference=True,
            batch_size=settings.batch_size,
            is_batch_searched=settings.find_batch_size,
            moved_bytes=probed.moved_bytes if probed else None,
            fixed_share=probed.fixed_share if probed and is_complete else None,
            alone_seconds=alone if is_complete and self._ranks.size > 1 else [],
        )

    def add_figures(self) -> None:
        results, settings, count = self._results, self._settings, len(self._step_seconds)
        if self._has_failed or not count:
            return
        samples_per_step = self._trainer.task.samples_per_step * self._ranks.size
        epoch_samples = samples_per_step * self._steps_per_epoch
        real_steps = math.ceil((settings.dataset_size or epoch_samples) / samples_per_step)
        before_seconds = sum(
            results.metrics[f"{part}_seconds"].value for part in ("startup", "warmup")
        )
        samples = samples_per_step * count
        tokens = samples * self._trainer.task.tokens_per_sample
        timings = Timings(before_seconds, self._step_seconds, samples, self._epoch_seconds, tokens)
        add_figures(results, timings, real_steps * settings.projected_epochs)
        updates = [
            whole - data
            for whole, data in zip(self._step_seconds, self._data_seconds, strict=False)
        ]
        results.add({"step_data_seconds": distribution(self._data_seconds)})
        results.add({"step_update_seconds": distribution(updates)})
        results.add({"first_loss": self._losses[0]})
        results.add({"last_loss": statistics.fmean(self._losses[-min(count, _LAST_LOSSES) :])})
        if self._allocator_bytes and self._ranks.size == 1:
            held = {
                "mean_vram_bytes": statistics.fmean(self._allocator_bytes),
                "peak_vram_bytes": max(self._allocator_bytes),
            }
            results.add(held, "allocator")
        results.params |= {
            "parameter_count": sum(parameter.numel() for parameter in self._trainer.parameters),
            "samples_per_epoch": epoch_samples,
            "samples_are": MODELS[settings.model].samples,
        }

    def _describe_ranks(self) -> None:
        context, results, host = self._context, self._results, socket.gethostname()
        members = self._ranks.gather((host, os.getpid(), devices.telemetry_name(self._device)))
        results.gpus.is_possible = self._device.type != "cpu"
        results.gpus.reports_cpu = not results.gpus.is_possible  # so --gpus cannot add a GPU
        results.gpus.opened = tuple(gpu for hostname, _, gpu in members if hostname == host and gpu)
        context.telemetry.follow(pid for hostname, pid, _ in members if hostname == host)
        results.params |= devices.describe(self._device) | {"threads": torch.get_num_threads()}
        if len(members) > 1:
            results.other_nodes = sorted({hostname for hostname, *_ in members} - {host})
            results.node_count = 1 + len(results.other_nodes)
            results.params["ranks"] = [{"rank": r, "hostname": m[0]} for r, m in enumerate(members)]

    def _epoch(self, epoch: int) -> None:
        steps, epochs = self._steps_per_epoch, self._settings.epochs
        started = last = time.perf_counter()
        for number in range(steps):
            if number % math.ceil(steps / _REPORTS_PER_EPOCH) == 0:
                state = f"epoch {epoch + 1}, loss {self._losses[-1]:.3g}"
                self._context.progress(epoch * steps + number, epochs * steps, state)
                if (allocator_bytes := devices.allocator_bytes(self._device)) is not None:
                    self._allocator_bytes.append(allocator_bytes)
            step, now = self._step(), time.perf_counter()
            self._data_seconds.append(step.data_seconds)
            self._step_seconds.append(now - last)
            self.log.add(now - last)
            self._own_seconds, last = self._own_seconds + step.own_seconds, now
        self._epoch_seconds.append(last - started)

    def _step(self) -> Step:
        step = self._trainer.step()
        self._losses.append(step.loss)
        # Several ranks must stop at the same step, so they check only at the end of a phase.
        if self._ranks.size == 1:
            self._check_losses(len(self._losses) - 1)
        return step

    def _check_losses(self, first_index: int) -> None:
        for index in range(first_index, len(self._losses)):
            if not math.isfinite(self._losses[index]):
                raise LossNotFiniteError(index + 1)

    def _record_episode_return(self, when: str) -> None:
        if (value := self._trainer.task.episode_return()) is not None:
            self._results.add({f"{when}_episode_return": value})

    @contextmanager
    def _on_all_ranks(self, metric: str = "") -> Iterator[None]:
        """A phase of the run, timed as `metric`. If it fails on one rank, it fails on all."""
        problem, started, known_losses = None, time.perf_counter(), len(self._losses)
        try:
            yield
            self._check_losses(known_losses)
        except (LossNotFiniteError, RuntimeError, MemoryError, ValueError) as error:
            problem = explain_error(error, self._settings)
            if devices.is_out_of_memory(error):
                self._results.params[OUT_OF_MEMORY] = True
        seconds = time.perf_counter() - started
        if problem and self._ranks.rank:  # NCCL may end the job before rank 0 gets the error
            sys.stderr.write(f"Rank {self._ranks.rank}: {problem}\n")
        try:
            outcomes = self._ranks.gather((seconds, problem))
        except RuntimeError:
            outcomes = [(seconds, problem or "Another rank has stopped. Its output says why.")]
        if failures := [(at, rank, why) for rank, (at, why) in enumerate(outcomes) if why]:
            _, rank, why = min(failures)  # later failures are timeouts caused by the first
            self._has_failed = True
            raise RunFailedError(f"On rank {rank}: {why}" if len(outcomes) > 1 else why)
        if metric:
            self._results.add({metric: seconds})
