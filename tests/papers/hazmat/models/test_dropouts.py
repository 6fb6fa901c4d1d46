import pytest
import torch

from papers.hazmat.models.dropouts import DropConnect, DropoutLinear, PSdropout, compute_mask_statistics

# Through an identity layer, the four units are active for 4, 2, 1 and 0 of these samples.
SAMPLES = torch.tensor([[1.0, 2, 3, -1], [1, 2, -1, -1], [1, -1, -1, -1], [1, -1, -1, -1]])


def set_identity_weights(layer):
    layer.weight.data = torch.eye(layer.in_features)
    layer.bias.data = torch.zeros(layer.in_features)
    return layer


def make_psdropout(**options):
    defaults = {"dropout_probability": 0, "threshold": 0.5, "phase_steps": (3, 2), "poisson": False}
    return set_identity_weights(PSdropout(4, 4, **defaults | options))


def test_psdropout_counts_and_mask_match_expected_values():
    layer = make_psdropout()
    for step in (1, 2, 3):
        assert layer(SAMPLES).equal(SAMPLES.relu())
        assert layer.counts.tolist() == [4 * step, 2 * step, step, 0]
        assert layer.samples == 4 * step
    assert layer.eval()(SAMPLES).equal(SAMPLES.relu())
    masked = SAMPLES.relu() * torch.tensor([1, 1, 0, 0])  # p is 1, 0.5, 0.25 and 0
    for _ in range(2):
        assert layer.train()(SAMPLES).equal(masked)
        assert layer.counts.tolist() == [12, 6, 3, 0]
        assert layer.eval()(SAMPLES).equal(masked)
    assert compute_mask_statistics(layer)["active share"] == 0.5
    assert layer.train()(-SAMPLES).equal((-SAMPLES).relu())  # The next cycle resets the counts.
    assert layer.counts.tolist() == [0, 2, 3, 4]


def test_psdropout_counts_only_samples_with_gradient():
    torch.manual_seed(0)
    layer = make_psdropout(dropout_probability=0.5)
    inputs = SAMPLES.repeat(50, 1).requires_grad_()
    layer(inputs).sum().backward()
    assert layer.counts.equal((inputs.grad != 0).sum(0))
    assert 80 < layer.counts[0] < 120


def test_psdropout_multiplier_is_poisson_of_mask():
    torch.manual_seed(0)
    layer = make_psdropout(phase_steps=(1, 1), poisson=True)
    layer(SAMPLES)
    multipliers = layer(torch.ones(20_000, 4))
    assert not multipliers[:, 2:].any()
    frequencies = multipliers[:, :2].flatten().long().bincount()[:4] / 40_000
    assert frequencies.tolist() == pytest.approx([0.3679, 0.3679, 0.1839, 0.0613], abs=0.008)  # 1 / (e k!)
    assert layer.eval()(torch.ones(1, 4)).tolist() == [[1, 1, 0, 0]]


@pytest.mark.parametrize("steps", [2, 4])
def test_psdropout_resumes_from_state_dict_in_either_phase(steps):
    uninterrupted = make_psdropout()
    resumed = make_psdropout()
    for _ in range(steps):
        uninterrupted(SAMPLES)
    resumed.load_state_dict(uninterrupted.state_dict())
    assert resumed.eval()(SAMPLES).equal(uninterrupted.eval()(SAMPLES))
    for _ in range(6):
        assert resumed.train()(SAMPLES.flip(1)).equal(uninterrupted.train()(SAMPLES.flip(1)))


def train_on_half_batch(rank, directory):
    torch.distributed.init_process_group("gloo", f"file://{directory}/store", rank=rank, world_size=2)
    layer = make_psdropout()
    for _ in range(4):
        layer(SAMPLES[2 * rank : 2 * rank + 2])
    torch.save(layer.state_dict(), f"{directory}/{rank}.pt")
    torch.distributed.destroy_process_group()


@pytest.mark.slow
def test_psdropout_sums_counts_across_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_on_half_batch, (str(tmp_path),), nprocs=2)
    for rank in (0, 1):
        state = torch.load(tmp_path / f"{rank}.pt")
        assert state["counts"].tolist() == [12, 6, 3, 0]
        assert state["mask"].tolist() == [True, True, False, False]


def test_dropout_drops_units_and_dropconnect_drops_weights():
    torch.manual_seed(0)
    ones = torch.ones(2, 1000)
    dropout = DropoutLinear(1000, 500)
    dropconnect = DropConnect(1000, 500)
    for layer in (dropout, dropconnect):
        layer.weight.data.fill_(1)
        layer.bias.data.zero_()
    assert set(dropout(ones).unique().tolist()) == {0, 2000}
    sums = dropconnect(ones)
    assert (sums.mean().item(), sums.std().item()) == pytest.approx((1000, 1000**0.5), abs=4)
    sums.sum().backward()
    assert (dropconnect.weight.grad == 0).float().mean().item() == pytest.approx(0.5, abs=0.005)
    assert (dropconnect.eval()(ones) == 1000).all()
