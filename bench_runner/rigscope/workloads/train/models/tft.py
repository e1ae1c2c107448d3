"""The Temporal Fusion Transformer. It learns to forecast noisy seasonal sales with promotions."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from rigscope.workloads.train.models.base import BaseTask, Batch, Shape, forward_flops

QUANTILES = (0.1, 0.5, 0.9)

_STATIC, _KNOWN, _HEADS, _SEASON = 2, 3, 4, 24


class GatedSkip(nn.Module):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.gate, self.norm = nn.Linear(width, 2 * outputs), nn.LayerNorm(outputs)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        joined: Tensor = self.norm(skip + functional.glu(self.gate(x)))
        return joined


class GatedResidual(nn.Module):
    def __init__(
        self, width: int, inputs: int = 0, outputs: int = 0, *, context: bool = False
    ) -> None:
        super().__init__()
        inputs, outputs = inputs or width, outputs or width
        self.first, self.second = nn.Linear(inputs, width), nn.Linear(width, width)
        self.context = nn.Linear(width, width, bias=False) if context else None
        self.skip = nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs)
        self.out = GatedSkip(width, outputs)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        hidden = self.first(x) + (self.context(context) if self.context else 0)
        gated: Tensor = self.out(self.second(functional.elu(hidden)), self.skip(x))
        return gated


class Selection(nn.Module):
    """Embeds each variable, and mixes them with weights that it learns."""

    def __init__(self, variables: int, width: int, *, context: bool) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.randn(variables, width))
        self.shift = nn.Parameter(torch.zeros(variables, width))
        self.weigh = GatedResidual(width, variables * width, variables, context=context)
        self.each = nn.ModuleList(GatedResidual(width) for _ in range(variables))

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        embedded = x.unsqueeze(-1) * self.scale + self.shift
        weights = self.weigh(embedded.flatten(-2), context).softmax(-1)
        parts = [net(part) for net, part in zip(self.each, embedded.unbind(-2), strict=True)]
        return (torch.stack(parts, -2) * weights.unsqueeze(-1)).sum(-2), weights


class Attention(nn.Module):
    """The last `horizon` steps attend to earlier ones. Heads share values and are averaged."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width)
        self.value, self.out = nn.Linear(width, width // _HEADS), nn.Linear(width // _HEADS, width)

    def forward(self, x: Tensor, horizon: int) -> Tensor:
        queries = self.query(x[:, -horizon:]).unflatten(-1, (_HEADS, -1)).transpose(1, 2)
        keys = self.key(x).unflatten(-1, (_HEADS, -1)).transpose(1, 2)
        scores = queries @ keys.mT / math.sqrt(keys.shape[-1])
        future = torch.ones_like(scores[0, 0], dtype=torch.bool).triu(x.shape[1] - horizon + 1)
        weights = scores.masked_fill(future, -math.inf).softmax(-1).mean(1)
        attended: Tensor = self.out(weights @ self.value(x))
        return attended


def quantile_loss(forecasts: Tensor, actual: Tensor) -> Tensor:
    levels, errors = torch.tensor(QUANTILES, device=actual.device), actual.unsqueeze(-1) - forecasts
    return torch.maximum(levels * errors, (levels - 1) * errors).mean()


class Tft(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.static = Selection(_STATIC, width, context=False)
        self.past = Selection(_KNOWN + 1, width, context=True)
        self.future = Selection(_KNOWN, width, context=True)
        self.contexts = nn.ModuleList(GatedResidual(width) for _ in range(4))
        self.encoder, self.decoder = (nn.LSTM(width, width, batch_first=True) for _ in range(2))
        self.enrich, self.feed = GatedResidual(width, context=True), GatedResidual(width)
        self.attention = Attention(width)
        self.after_lstm, self.after_attention, self.after_all = (
            GatedSkip(width, width) for _ in range(3)
        )
        self.head = nn.Linear(width, len(QUANTILES))

    def forecast(self, static: Tensor, past: Tensor, future: Tensor) -> Tensor:
        horizon, who = future.shape[1], self.static(static)[0]
        choosing, enriching, hidden, cell = (context(who) for context in self.contexts)
        past = self.past(past, choosing[:, None])[0]
        future = self.future(future, choosing[:, None])[0]
        # oneDNN has no half-precision LSTM for most CPUs.
        with torch.autocast("cpu", enabled=False):
            encoded, state = self.encoder(past.float(), (hidden[None].float(), cell[None].float()))
            decoded, _ = self.decoder(future.float(), state)
        local = self.after_lstm(torch.cat([encoded, decoded], 1), torch.cat([past, future], 1))
        enriched = self.enrich(local, enriching[:, None])
        attended = self.after_attention(self.attention(enriched, horizon), enriched[:, -horizon:])
        forecasts: Tensor = self.head(self.after_all(self.feed(attended), local[:, -horizon:]))
        return forecasts

    def forward(self, static: Tensor, past: Tensor, future: Tensor, actual: Tensor) -> Tensor:
        return quantile_loss(self.forecast(static, past, future), actual)

    def series_flops(self, past: int, horizon: int) -> int:
        """Of a forward pass."""
        attention, steps = self.attention, past + horizon
        rows_of_layers: tuple[tuple[int, list[nn.Module]], ...] = (
            (1, [self.static, self.contexts]),
            (past, [self.past, self.encoder]),
            (horizon, [self.future, self.decoder, attention.query, attention.out, self.head]),
            (horizon, [self.after_attention, self.feed, self.after_all]),
            (steps, [self.after_lstm, self.enrich, attention.key, attention.value]),
        )
        flops = sum(rows * forward_flops(*layers) for rows, layers in rows_of_layers)
        width = self.head.in_features
        # The three layers for a static context were counted for each step, but run only once.
        flops -= 2 * width * width * (2 * steps - 3)
        return flops + 2 * horizon * steps * (width + width // _HEADS)


class Task(BaseTask):
    learning_rate = 1e-3

    def __init__(self, shape: Shape) -> None:
        self._shape, self._random = shape, torch.Generator().manual_seed(shape.seed)
        self.module = model = Tft(32 * shape.scale).to(shape.device)
        self.samples_per_step, self._horizon = shape.batch_size, max(1, shape.sequence_length // 4)
        series_flops = model.series_flops(shape.sequence_length, self._horizon)
        self.flops_per_step = 3 * shape.batch_size * series_flops

    def collect(self) -> list[Batch]:
        """Seasonal amplitude and promotion effect are static inputs. The sales level is not."""
        shops, past = self._shape.batch_size, self._shape.sequence_length
        steps = past + self._horizon
        level, phase, swing, lift = torch.rand(4, shops, 1, generator=self._random)
        angle = 2 * math.pi * (phase + torch.arange(steps) / _SEASON)
        promoted = (torch.rand(shops, steps, generator=self._random) < 0.15).float()
        noise = 0.1 * torch.randn(shops, steps, generator=self._random)
        sales = 2 * level - 1 + swing * angle.sin() + lift * promoted + noise
        series = torch.stack([sales, angle.sin(), angle.cos(), promoted], -1).to(self._shape.device)
        static = torch.cat([swing, lift], 1).to(self._shape.device)
        return [(static, series[:, :past], series[:, past:, 1:], series[:, past:, 0])]
