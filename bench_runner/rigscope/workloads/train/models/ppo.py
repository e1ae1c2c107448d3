"""Proximal policy optimisation, with generalised advantage estimation."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rigscope.workloads.train.models.base import BaseTask, Batch, Shape, forward_flops, mlp
from rigscope.workloads.train.models.cartpole import ACTIONS, OBSERVATIONS, CartPoles

DISCOUNT, CLIP = 0.99, 0.2

_LAMBDA, _VALUE_WEIGHT, _ENTROPY_WEIGHT = 0.95, 0.5, 0.01
_PASSES, _MINIBATCHES = 4, 4
_REWARD = 0.1  # scaled down, or the value loss would use up the clipped gradient


def advantages(surprises: Tensor, ended: Tensor, smoothing: float = _LAMBDA) -> Tensor:
    """From each step's temporal-difference error. Time is the first axis."""
    result, running = torch.empty_like(surprises), torch.zeros_like(surprises[0])
    for step in reversed(range(len(surprises))):
        result[step] = running = surprises[step] + DISCOUNT * smoothing * running * ~ended[step]
    return result


def clipped_loss(ratio: Tensor, advantage: Tensor) -> Tensor:
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).mean()


class Ppo(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.actor = mlp(OBSERVATIONS, width, ACTIONS, nn.Tanh)
        self.critic = nn.Sequential(mlp(OBSERVATIONS, width, 1, nn.Tanh), nn.Flatten(-2))

    def log_chances(self, state: Tensor) -> Tensor:
        return functional.log_softmax(self.actor(state).float(), -1)

    def forward(
        self, state: Tensor, action: Tensor, old_log_chance: Tensor, advantage: Tensor, gain: Tensor
    ) -> Tensor:
        log_chances = self.log_chances(state)
        ratio = (log_chances.gather(1, action[:, None]).squeeze(1) - old_log_chance).exp()
        advantage = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
        value_loss = functional.mse_loss(self.critic(state).float(), gain)
        entropy = -(log_chances.exp() * log_chances).sum(-1).mean()
        return (
            clipped_loss(ratio, advantage) + _VALUE_WEIGHT * value_loss - _ENTROPY_WEIGHT * entropy
        )


class Task(BaseTask):
    learning_rate, max_gradient_norm = 3e-4, 0.5

    def __init__(self, shape: Shape) -> None:
        self._shape, self._random = shape, torch.Generator().manual_seed(shape.seed)
        self._games = CartPoles(shape.batch_size, 5 * shape.sequence_length, shape.seed)
        self.module = self._ppo = Ppo(128 * shape.scale).to(shape.device)
        self.samples_per_step = shape.batch_size * shape.sequence_length
        actor, critic = forward_flops(self._ppo.actor), forward_flops(self._ppo.critic)
        playing, learning = actor + 2 * critic, 3 * _PASSES * (actor + critic)
        self.flops_per_step = (playing + learning) * self.samples_per_step

    @torch.no_grad()
    def collect(self) -> list[Batch]:
        device = self._shape.device
        played = (self._play() for _ in range(self._shape.sequence_length))
        state, action, log_chance, reached, fell, ended = (
            torch.stack(column).to(device) for column in zip(*played, strict=True)
        )
        value = self._ppo.critic(state)
        surprises = _REWARD + DISCOUNT * self._ppo.critic(reached) * ~fell - value
        advantage = advantages(surprises, ended)
        columns = [
            c.flatten(0, 1) for c in (state, action, log_chance, advantage, advantage + value)
        ]
        orders = (
            torch.randperm(self.samples_per_step, generator=self._random) for _ in range(_PASSES)
        )
        parts = (part for order in orders for part in order.to(device).chunk(_MINIBATCHES))
        return [tuple(column[part] for column in columns) for part in parts]

    def episode_return(self) -> float | None:
        return self._games.recent_return()

    def _play(self) -> Batch:
        state = self._games.observe()
        log_chances = self._ppo.log_chances(state.to(self._shape.device)).cpu()
        # Gumbel noise draws an action and, unlike multinomial, lets NaN through to the loss.
        noise = torch.empty_like(log_chances).exponential_(generator=self._random).log()
        action = (log_chances - noise).argmax(1)
        return (
            state,
            action,
            log_chances.gather(1, action[:, None]).squeeze(1),
            *self._games.step(action),
        )
