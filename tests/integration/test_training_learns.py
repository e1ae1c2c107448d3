"""The reference models learn their tasks. Each test trains for a few seconds."""

import statistics

import pytest
import torch

from rigscope.workloads.train.settings import TrainSettings
from rigscope.workloads.train.trainer import Trainer


@pytest.fixture(autouse=True)
def _one_thread():
    torch.set_num_threads(1)


@pytest.mark.parametrize(("name", "steps"), [("MAMBA2", 130), ("TFT", 120)])
def test_the_loss_halves(name, steps):
    trainer = Trainer(
        TrainSettings(models=(name,), device="cpu", batch_size=16, sequence_length=24)
    )

    losses = [trainer.step().loss for _ in range(steps)]

    assert statistics.mean(losses[-5:]) < statistics.mean(losses[:5]) / 2


@pytest.mark.parametrize(("name", "steps"), [("DQN", 4000), ("PPO", 25)])
def test_the_pole_stands_three_times_as_long_as_by_chance(name, steps):
    trainer = Trainer(TrainSettings(models=(name,), device="cpu"))

    assert any(trainer.step() and (trainer.task.episode_return() or 0) > 66 for _ in range(steps))
