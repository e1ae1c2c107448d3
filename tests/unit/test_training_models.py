"""The reference models compute what their names say."""

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from rigscope.workloads.baseline import gpu_kernels
from rigscope.workloads.train.devices import is_out_of_memory
from rigscope.workloads.train.models import dqn, mamba2, ppo, tft
from rigscope.workloads.train.models.base import Shape
from rigscope.workloads.train.models.cartpole import CartPoles
from rigscope.workloads.train.probes import ByteCounter

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _seeded_on_one_thread():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def descend(parameters, loss, steps, rate):
    optimiser = torch.optim.Adam(parameters, rate)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()


@pytest.mark.parametrize("length", [1, 8, 21])
def test_the_chunked_scan_is_the_recurrence(length):
    x, b, c = (torch.randn(2, length, *rest, dtype=torch.float64) for rest in ((3, 4), (5,), (5,)))
    log_decay = -torch.rand(2, length, 3, dtype=torch.float64)
    state, expected = torch.zeros(2, 3, 4, 5, dtype=torch.float64), []
    for t in range(length):
        state = log_decay[:, t, :, None, None].exp() * state + torch.einsum(
            "bhp,bn->bhpn", x[:, t], b[:, t]
        )
        expected.append(torch.einsum("bhpn,bn->bhp", state, c[:, t]))

    scanned = mamba2.chunked_scan(x, log_decay, b, c, chunk=8)

    assert (scanned - torch.stack(expected, 1)).abs().max() < 1e-12


def test_mamba_does_not_see_the_future():
    model, tokens = mamba2.Mamba2(32, 2), torch.randint(64, (1, 50))
    changed = torch.cat([tokens[:, :40], (tokens[:, 40:] + 1) % 64], 1)

    difference = (model.logits(tokens) - model.logits(changed)).abs().amax(-1)[0]

    assert (difference > 0).tolist() == [False] * 40 + [True] * 10


def test_the_scans_gradients_stay_finite_under_strong_decay():
    log_decay = torch.full((1, 32, 1), -50.0, requires_grad=True)
    b = torch.randn(1, 32, 2)

    mamba2.chunked_scan(torch.randn(1, 32, 1, 2), log_decay, b, b, chunk=32).sum().backward()

    assert log_decay.grad.isfinite().all()


def test_q_matches_value_iteration_on_a_chain_and_the_target_gets_no_gradient():
    """Action 1 goes right, and out of the last state with a reward; action 0 goes left."""
    state, action = torch.arange(3).repeat_interleave(2), torch.arange(2).repeat(3)
    reached, fell = (state + 2 * action - 1).clamp(0, 2), (state == 2) & (action == 1)
    expected = torch.zeros(3, 2)
    for _ in range(50):
        expected = (fell + 0.5 * expected.amax(1)[reached] * ~fell).reshape(3, 2)
    model = dqn.Dqn(nn.Embedding(3, 2), discount=0.5)

    for _ in range(12):
        descend(
            model.online.parameters(),
            lambda: model(state, action, fell.float(), reached, fell),
            120,
            0.03,
        )
        model.update_target()

    assert model.online.weight.detach() == pytest.approx(expected, abs=0.01)
    assert model.target.weight.grad is None


def test_time_running_out_is_no_fall():
    games = CartPoles(3, most_steps=2, seed=0)

    outcomes = [games.step(torch.tensor([0, 1, 0])) for _ in range(2)]

    assert [o.ended.all().item() for o in outcomes] == [False, True]
    assert not outcomes[1].fell.any()
    assert outcomes[1].reached[:, 1].abs().min() > 0.3  # two pushes' speed, not a new start's


def test_ppos_first_ratio_is_one():
    task = ppo.Task(Shape(4, 16, 1, CPU, 0))

    state, action, old_log_chance, *_ = task.collect()[0]

    now = task.module.log_chances(state).gather(1, action[:, None]).squeeze(1)
    assert now.detach() == pytest.approx(old_log_chance, abs=1e-5)


def test_clipped_samples_give_no_policy_gradient():
    ratio = torch.tensor([1.5, 0.5, 1.1, 0.5], requires_grad=True)

    ppo.clipped_loss(ratio, torch.tensor([1.0, -1, 1, 1])).backward()

    assert ratio.grad.tolist() == [0, 0, -0.25, -0.25]


def test_unsmoothed_advantages_are_returns_minus_values():
    reward, value = torch.rand(2, 6, dtype=torch.float64)
    ended = torch.tensor([False, False, True, False, False, True])
    returns = [
        sum(ppo.DISCOUNT ** (k - t) * reward[k] for k in range(t, t // 3 * 3 + 3)) for t in range(6)
    ]

    found = ppo.advantages(reward + ppo.DISCOUNT * value.roll(-1) * ~ended - value, ended, 1)

    assert found == pytest.approx(torch.stack(returns) - value)


def test_ppo_learns_a_bandit():
    model, state = ppo.Ppo(16), torch.ones(64, 4)

    def loss():
        chances = model.log_chances(state).detach()
        action = chances.exp().multinomial(1)
        reward = action.squeeze(1).float()
        return model(state, action.squeeze(1), chances.gather(1, action).squeeze(1), reward, reward)

    descend(model.parameters(), loss, 60, 0.01)

    assert model.log_chances(state)[0, 1].exp() > 0.9


def test_selection_weights_sum_to_one():
    _, weights = tft.Selection(3, 8, context=False)(torch.randn(5, 7, 3))

    assert weights.detach().sum(-1) == pytest.approx(torch.ones(5, 7))
    assert weights.std() > 0


def test_later_known_inputs_leave_earlier_horizons_alone():
    task = tft.Task(Shape(2, 24, 1, CPU, 0))
    static, past, future, _ = task.collect()[0]
    changed = torch.cat([future[:, :4], future[:, 4:] + 1], 1)

    before, after = (task.module.forecast(static, past, known) for known in (future, changed))

    assert ((before - after).abs().amax((0, 2)) > 0).tolist() == [False] * 4 + [True] * 2


def test_the_quantile_loss_is_least_at_the_quantiles():
    values, guess = torch.randn(1001), torch.zeros(3, requires_grad=True)

    descend([guess], lambda: tft.quantile_loss(guess, values), 600, 0.01)

    assert guess.detach() == pytest.approx(values.quantile(torch.tensor(tft.QUANTILES)), abs=0.02)


@pytest.mark.parametrize("model", [dqn, mamba2, ppo, tft])
@pytest.mark.filterwarnings("ignore:TF32")
def test_a_model_counts_the_flops_that_torch_counts(model):
    task = model.Task(Shape(4, 40, 1, CPU, 0))

    # torch counts an LSTM only when oneDNN does not run it.
    with torch.backends.mkldnn.flags(enabled=False), FlopCounterMode(display=False) as counter:
        for batch in task.collect():
            task.module(*batch).backward()

    counts = counter.get_flop_counts()["Global"]
    # For a convolution's backward pass, torch counts as if the convolution had no groups.
    counts[torch.ops.aten.convolution_backward] = 2 * counts.get(torch.ops.aten.convolution, 0)
    assert task.flops_per_step == pytest.approx(sum(counts.values()), rel=0.015)


def test_bytes_are_counted_for_operations_but_not_for_views():
    matrix, row = torch.ones(10, 100), torch.ones(100)

    with ByteCounter() as counter:
        matrix.view(100, 10).t().t().view(10, 100) + row.expand(10, 100)

    assert counter.total == 4 * (1000 + 100 + 1000)


def test_only_a_lack_of_memory_is_taken_for_one():
    def raised(action):
        with pytest.raises((RuntimeError, MemoryError)) as caught:
            action()
        return caught.value

    full, crashed = torch.AcceleratorError("CUDA error"), torch.AcceleratorError("out of memory")
    full.error_code, crashed.error_code = 2, 700
    lacking = [raised(lambda: torch.empty(1 << 55)), raised(lambda: torch.empty(1 << 40, 1 << 40))]
    too_large_a_number = raised(lambda: torch.full((2,), 1e30, dtype=torch.int8))

    assert "overflow" in str(too_large_a_number)
    assert all(map(is_out_of_memory, [*lacking, full, torch.OutOfMemoryError(), MemoryError()]))
    assert not any(map(is_out_of_memory, [crashed, too_large_a_number]))


def test_the_gpu_kernels_count_the_work_that_torch_counts():
    with FlopCounterMode(display=False) as counter:
        work, seconds = gpu_kernels.matmul_kernel(CPU, 64, torch.float32)(0.05)

    assert work == counter.get_total_flops()
    assert seconds >= 0.05
