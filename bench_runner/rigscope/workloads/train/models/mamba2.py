"""Mamba-2 in plain PyTorch, without its fused kernel. It learns to recall an earlier token."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from rigscope.workloads.train.models.base import BaseTask, Batch, Shape, forward_flops

_VOCABULARY, _DELAY = 64, 3
_HEAD_WIDTH, _STATE, _CONVOLUTION, _CHUNK = 32, 16, 4, 32


def chunked_scan(x: Tensor, log_decay: Tensor, b: Tensor, c: Tensor, chunk: int) -> Tensor:
    """y[t] = h[t] c[t], where h[t] = exp(log_decay[t]) h[t-1] + x[t] b[t]ᵀ.

    x is (batch, time, heads, width), log_decay (batch, time, heads), b and c (batch, time, state).
    """
    length = x.shape[1]

    def in_chunks(series: Tensor) -> Tensor:
        padded = functional.pad(series, (0, 0) * (series.dim() - 2) + (0, -length % chunk))
        return padded.reshape(len(series), -1, chunk, *series.shape[2:])

    x, b, c = in_chunks(x).transpose(2, 3), in_chunks(b).unsqueeze(2), in_chunks(c).unsqueeze(2)
    decayed = in_chunks(log_decay).transpose(2, 3).cumsum(-1).unsqueeze(-1)

    # Within a chunk, this is masked attention. Mask before exp, or gradients become infinite.
    future = torch.ones(chunk, chunk, dtype=torch.bool, device=x.device).triu(1)
    decay = (decayed - decayed.mT).masked_fill(future, -math.inf).exp()
    within = (c @ b.mT * decay) @ x

    at_end = decayed[..., -1:, :]
    added = b.mT @ (x * (at_end - decayed).exp())
    states = [torch.zeros_like(added[:, 0])]
    for kept, new in zip(at_end.exp().unbind(1)[:-1], added.unbind(1), strict=False):
        states.append(kept * states[-1] + new)
    carried = c @ torch.stack(states, 1) * decayed.exp()
    return (within + carried).transpose(2, 3).flatten(1, 2)[:, :length]


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner, self.heads = 2 * width, 2 * width // _HEAD_WIDTH
        mixed = self.inner + 2 * _STATE
        self.norm_in, self.norm_out = nn.RMSNorm(width), nn.RMSNorm(self.inner)
        self.project_in = nn.Linear(width, self.inner + mixed + self.heads, bias=False)
        self.convolution = nn.Conv1d(mixed, mixed, _CONVOLUTION, groups=mixed)
        self.project_out = nn.Linear(self.inner, width, bias=False)
        dt = torch.empty(self.heads).uniform_(math.log(0.001), math.log(0.1)).exp()
        self.dt_bias = nn.Parameter(dt.expm1().log())  # undoes softplus
        self.log_a = nn.Parameter(torch.empty(self.heads).uniform_(1, 16).log())
        self.skip = nn.Parameter(torch.ones(self.heads, 1))

    def forward(self, u: Tensor) -> Tensor:
        sizes = [self.inner, self.inner + 2 * _STATE, self.heads]
        gate, mixed, dt = self.project_in(self.norm_in(u)).split(sizes, -1)
        mixed = self.convolution(functional.pad(mixed.mT, (_CONVOLUTION - 1, 0))).mT
        x, b, c = torch.split(functional.silu(mixed), [self.inner, _STATE, _STATE], -1)
        x, dt = x.reshape(*u.shape[:2], self.heads, -1), functional.softplus(dt + self.dt_bias)
        y = chunked_scan(x * dt.unsqueeze(-1), -self.log_a.exp() * dt, b, c, _CHUNK) + self.skip * x
        change: Tensor = self.project_out(self.norm_out(y.flatten(2) * functional.silu(gate)))
        return u + change


class Mamba2(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        blocks = (Block(width) for _ in range(layers))
        head = (nn.RMSNorm(width), nn.Linear(width, _VOCABULARY))
        self.logits = nn.Sequential(nn.Embedding(_VOCABULARY, width), *blocks, *head)

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(self.logits(tokens).flatten(0, 1), targets.flatten())

    def sequence_flops(self, length: int) -> int:
        """Of a forward pass. The scan works on whole chunks."""
        inner_widths = [block.inner for block in self.logits if isinstance(block, Block)]
        scans = sum(2 * (_CHUNK * (_STATE + inner) + 2 * _STATE * inner) for inner in inner_widths)
        return length * forward_flops(self) + math.ceil(length / _CHUNK) * _CHUNK * scans


class Task(BaseTask):
    learning_rate = 1e-3

    def __init__(self, shape: Shape) -> None:
        self._shape, self._random = shape, torch.Generator().manual_seed(shape.seed)
        self.module = model = Mamba2(64 * shape.scale, layers=1 + shape.scale).to(shape.device)
        self.samples_per_step, self.tokens_per_sample = shape.batch_size, shape.sequence_length
        self.flops_per_step = 3 * shape.batch_size * model.sequence_flops(shape.sequence_length)

    def collect(self) -> list[Batch]:
        size = (self._shape.batch_size, self._shape.sequence_length)
        tokens = torch.randint(1, _VOCABULARY, size, generator=self._random).to(self._shape.device)
        return [(tokens, functional.pad(tokens, (_DELAY, 0))[:, :-_DELAY])]
