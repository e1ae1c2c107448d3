"""Many carts, each balancing a pole: the game that DQN and PPO learn. It runs on the CPU."""

from collections import deque
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

OBSERVATIONS, ACTIONS = 4, 2

_GRAVITY, _PUSH_NEWTONS, _STEP_SECONDS = 9.8, 10.0, 0.02
_CART_KG, _POLE_KG, _HALF_POLE_METRES = 1.0, 0.1, 0.5
_MOST_METRES, _MOST_RADIANS = 2.4, np.radians(12)


class Outcome(NamedTuple):
    """Every step earns a reward of 1."""

    reached: Tensor  # the state that the action led to, before any restart
    fell: Tensor
    ended: Tensor  # it fell, or its time was up


class CartPoles:
    def __init__(self, count: int, most_steps: int, seed: int) -> None:
        self._random, self._most_steps = np.random.default_rng(seed), most_steps
        self._state, self._age = self._start(count), np.zeros(count, int)
        self._returns: deque[int] = deque(maxlen=100)

    def observe(self) -> Tensor:
        return torch.tensor(self._state, dtype=torch.float32)

    def recent_return(self) -> float | None:
        return fmean(self._returns) if self._returns else None

    def step(self, actions: Tensor) -> Outcome:
        _, speed, angle, spin = self._state.T
        mass, sin, cos = _CART_KG + _POLE_KG, np.sin(angle), np.cos(angle)
        lever = _POLE_KG * _HALF_POLE_METRES / mass
        push = (2 * actions.numpy() - 1) * _PUSH_NEWTONS / mass + lever * spin**2 * sin
        turning = (_GRAVITY * sin - cos * push) / (4 / 3 * _HALF_POLE_METRES - lever * cos**2)
        self._state += _STEP_SECONDS * np.stack(
            [speed, push - lever * turning * cos, spin, turning], 1
        )
        self._age += 1
        fell = (abs(self._state[:, 0]) > _MOST_METRES) | (abs(self._state[:, 2]) > _MOST_RADIANS)
        ended = fell | (self._age >= self._most_steps)
        outcome = Outcome(self.observe(), torch.from_numpy(fell), torch.from_numpy(ended))
        self._returns.extend(self._age[ended].tolist())
        self._state[ended], self._age[ended] = self._start(int(ended.sum())), 0
        return outcome

    def _start(self, count: int) -> np.ndarray:
        return self._random.uniform(-0.05, 0.05, (count, OBSERVATIONS))
