"""Takes optimiser steps on a reference model, and times their parts."""

import importlib
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributed import ProcessGroup
from torch.nn.parallel import DistributedDataParallel

from rigscope.workloads.train.devices import synchronise
from rigscope.workloads.train.launcher import rank_info
from rigscope.workloads.train.models.base import BaseTask, Batch, Shape
from rigscope.workloads.train.settings import SCALES, TrainSettings

_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Step(NamedTuple):
    loss: float
    data_seconds: float
    own_seconds: float  # data and forward passes, during which a rank never waits for another


class Trainer:
    def __init__(self, settings: TrainSettings) -> None:
        self._device = device = torch.device(settings.device)
        self._half_type, process = _HALF_TYPES.get(settings.precision), rank_info()
        self._has_other_ranks = process.ranks > 1
        torch.manual_seed(settings.seed)
        # Not `backends.fp32_precision`: once that is set, the compiler's autotuning raises.
        torch.backends.cudnn.allow_tf32 = is_tf32 = settings.precision == "tf32"
        torch.set_float32_matmul_precision("high" if is_tf32 else "highest")
        data_seed = settings.seed * process.ranks + process.rank
        shape = Shape(
            settings.batch_size, settings.sequence_length, SCALES[settings.size], device, data_seed
        )
        model_module = importlib.import_module(f"{__package__}.models.{settings.model.lower()}")
        self.task: BaseTask = model_module.Task(shape)
        self.parameters = [p for p in self.task.module.parameters() if p.requires_grad]
        self._optimiser = torch.optim.Adam(
            self.parameters, self.task.learning_rate / shape.scale**0.5
        )
        self._scaler = torch.GradScaler(device.type, enabled=settings.precision == "fp16")
        self._loss_of: Callable[..., Tensor] = self.task.module
        synchronise(device)

    def prepare(self, group: ProcessGroup | None, *, compiles: bool) -> None:
        """Before this call, each rank trains alone. After it, all ranks use rank 0's weights."""
        self._optimiser.state.clear()
        if group:
            self._loss_of = DistributedDataParallel(self.task.module, process_group=group)
        if compiles:
            self._loss_of = torch.compile(self._loss_of)

    def detach_from_ranks(self) -> None:
        """Later steps exchange no gradients, and are not compiled."""
        self._loss_of = self.task.module

    def step(self) -> Step:
        started = time.perf_counter()
        batches = self.task.collect()
        synchronise(self._device)
        data_seconds = time.perf_counter() - started
        loss, forward_seconds = self.learn(batches)
        return Step(loss, data_seconds, data_seconds + forward_seconds)

    def learn(self, batches: Sequence[Batch]) -> tuple[float, float]:
        """One update for each batch. Gives the mean loss, and the time of the forward passes."""
        losses, forward_seconds = [], 0.0
        for batch in batches:
            started = time.perf_counter()
            with torch.autocast(self._device.type, self._half_type, enabled=bool(self._half_type)):
                loss = self._loss_of(*batch)
            if self._has_other_ranks:
                synchronise(self._device)
            forward_seconds += time.perf_counter() - started
            self._update(loss)
            losses.append(loss.detach())
        return torch.stack(losses).mean().item(), forward_seconds  # item() waits for the device

    def _update(self, loss: Tensor) -> None:
        self._optimiser.zero_grad()
        torch.autograd.backward(self._scaler.scale(loss))
        self._scaler.unscale_(self._optimiser)
        torch.nn.utils.clip_grad_norm_(self.parameters, self.task.max_gradient_norm)
        self._scaler.step(self._optimiser)
        self._scaler.update()
