"""What the training loop asks of a reference model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

Batch = tuple[Tensor, ...]


class Shape(NamedTuple):
    batch_size: int
    sequence_length: int
    scale: int  # how many times as wide as the smallest
    device: torch.device
    seed: int  # of the data, which differs between ranks


class BaseTask(ABC):
    """A model with its data. A step is one `collect`, then one update for each of its batches."""

    module: nn.Module  # takes a batch and returns the loss
    samples_per_step: int
    tokens_per_sample = 0  # only a language model has tokens
    flops_per_step: float  # of matrix products; a backward pass has twice those of a forward pass
    learning_rate: float
    max_gradient_norm = 1.0

    @abstractmethod
    def collect(self) -> Sequence[Batch]: ...

    def episode_return(self) -> float | None:
        """How well it plays, for a model whose loss does not say."""
        return None


def forward_flops(*modules: nn.Module) -> int:
    """Of their matrix products for one row of input: two for each weight."""
    layers = (layer for module in modules for layer in module.modules())
    return sum(
        2 * weights.numel()
        for layer in layers
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.LSTM)
        for weights in layer.parameters()
        if weights.dim() > 1
    )


def mlp(inputs: int, width: int, outputs: int, activation: type[nn.Module]) -> nn.Sequential:
    hidden = (nn.Linear(inputs, width), activation(), nn.Linear(width, width), activation())
    return nn.Sequential(*hidden, nn.Linear(width, outputs))
