import pytest
import torch

from common.training.stacked.replay import OptimizerReplay, record_kernels


def use_views_constants_and_multiple_results(inputs):
    values, indices = (inputs.T @ inputs + torch.arange(3.0)).sort(1)
    return torch.cat([values[1:].exp().sin(), indices.float()]).clone()


def mutate_constant(inputs):
    total = torch.zeros(3)
    total += inputs.sum(0)
    return total * 2


@pytest.mark.parametrize("function", [use_views_constants_and_multiple_results, mutate_constant])
def test_replay_reads_current_argument_values(function):
    torch.manual_seed(0)
    inputs = torch.rand(4, 3)
    replay = record_kernels(function, inputs)
    for _ in range(3):
        inputs.uniform_()
        with torch.inference_mode():
            assert replay().equal(function(inputs))


def test_replay_draws_new_values_from_global_rng():
    replay = record_kernels(lambda inputs: inputs + torch.rand(3), torch.zeros(3))
    torch.manual_seed(1)
    expected = torch.rand(3), torch.rand(3)
    torch.manual_seed(1)
    with torch.inference_mode():
        assert all(replay().equal(values) for values in expected)


@pytest.mark.parametrize(
    ("optimizer_class", "options"), [(torch.optim.AdamW, {}), (torch.optim.SGD, {"momentum": 0.9})]
)
def test_optimizer_replay_matches_optimizer_step(optimizer_class, options):
    def train_weights(create_step_function):
        weights = torch.nn.Parameter(torch.ones(4))
        weights.grad = torch.zeros(4)
        optimizer = optimizer_class([weights], lr=0.1, fused=True, **options)
        step = create_step_function(optimizer)
        for step_index in range(10):
            optimizer.param_groups[0]["lr"] = 0.1 if step_index < 5 else 0.01
            weights.grad.copy_(weights.detach() * torch.arange(4) - step_index)
            step()
        return weights

    assert train_weights(OptimizerReplay).equal(train_weights(lambda optimizer: optimizer.step))
