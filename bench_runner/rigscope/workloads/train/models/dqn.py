"""Deep Q-learning, with replay and a frozen target network."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from rigscope.workloads.train.models.base import BaseTask, Batch, Shape, forward_flops, mlp
from rigscope.workloads.train.models.cartpole import ACTIONS, OBSERVATIONS, CartPoles

_REPLAY_STEPS, _TARGET_STEPS = 1000, 50
_EXPLORING_STEPS, _LEAST_EPSILON = 1000, 0.05


class Dqn(nn.Module):
    def __init__(self, online: nn.Module, discount: float = 0.99) -> None:
        super().__init__()
        self.online, self.discount = online, discount
        self.target = copy.deepcopy(online).requires_grad_(requires_grad=False)

    def update_target(self) -> None:
        self.target.load_state_dict(self.online.state_dict())

    def forward(
        self, state: Tensor, action: Tensor, reward: Tensor, reached: Tensor, fell: Tensor
    ) -> Tensor:
        """Future reward is zero only after a fall, not when an episode reaches its time limit."""
        wanted = reward + self.discount * self.target(reached).amax(1) * ~fell
        value = self.online(state).gather(1, action[:, None]).squeeze(1)
        return functional.huber_loss(value.float(), wanted)


class Task(BaseTask):
    learning_rate, max_gradient_norm = 1e-3, 10.0

    def __init__(self, shape: Shape) -> None:
        self._device, self._random = shape.device, torch.Generator().manual_seed(shape.seed)
        self._games = CartPoles(shape.batch_size, shape.sequence_length, shape.seed)
        network = mlp(OBSERVATIONS, 128 * shape.scale, ACTIONS, nn.ReLU)
        self.module = self._dqn = Dqn(network).to(shape.device)
        self.samples_per_step, self._steps = shape.batch_size, 0
        # One pass to play, one of the target network, and three to learn.
        self.flops_per_step = 5 * forward_flops(network) * shape.batch_size
        self._replay = [torch.cat([column] * _REPLAY_STEPS) for column in self._play()]

    def collect(self) -> list[Batch]:
        count = self.samples_per_step
        start = self._steps % _REPLAY_STEPS * count
        for column, new in zip(self._replay, self._play(), strict=True):
            column[start : start + count] = new
        self._steps += 1
        if self._steps % _TARGET_STEPS == 0:
            self._dqn.update_target()
        drawn = torch.randint(
            min(self._steps, _REPLAY_STEPS) * count, (count,), generator=self._random
        )
        return [tuple(column[drawn].to(self._device) for column in self._replay)]

    def episode_return(self) -> float | None:
        return self._games.recent_return()

    def _play(self) -> Batch:
        state, count = self._games.observe(), self.samples_per_step
        with torch.no_grad():
            best = self._dqn.online(state.to(self._device)).argmax(1).cpu()
        epsilon = max(_LEAST_EPSILON, 1 - self._steps / _EXPLORING_STEPS)
        explores = torch.rand(count, generator=self._random) < epsilon
        action = torch.where(
            explores, torch.randint(ACTIONS, (count,), generator=self._random), best
        )
        outcome = self._games.step(action)
        return state, action, torch.ones(count), outcome.reached, outcome.fell
