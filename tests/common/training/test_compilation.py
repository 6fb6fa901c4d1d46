"""`trainer.compile`. On a CPU, most tests trace the step and skip Inductor's slow code generation."""

from functools import partial

import pytest
import torch

from common.errors import UserError
from common.training import compilation
from common.training.fit import fit_modules
from tests.test_devices import ALL_NETWORKS, create_modules

DGA_NETWORK = "dga", "paper", {}


def set_backend(monkeypatch, backend):
    def compile_function(function, mode, dynamic):
        return torch.compile(function, backend=backend, dynamic=dynamic, fullgraph=True)

    monkeypatch.setattr(compilation, "_compile_function", compile_function)


def train_module(network, **trainer_values):
    module, datamodule = create_modules(network, epochs=2, epoch_steps=3, check_every=1, **trainer_values)
    (history,) = fit_modules([module], [datamodule])
    return history


def test_compiled_fit_traces_once_and_matches_eager_fit(monkeypatch):
    graphs = []
    set_backend(monkeypatch, lambda graph, _: graphs.append(graph) or graph)
    history = train_module(DGA_NETWORK, accelerator="cpu", compile=True)
    assert len(graphs) == 1
    assert history == train_module(DGA_NETWORK, accelerator="cpu", fast=False)


def test_compiler_failure_names_its_cause(monkeypatch):
    def fail_compilation(*_):
        raise OSError("no C++ compiler")

    set_backend(monkeypatch, fail_compilation)
    with pytest.raises(UserError, match=r"omit trainer.compile: no C\+\+ compiler$"):
        train_module(DGA_NETWORK, accelerator="cpu", compile=True)


@ALL_NETWORKS
@pytest.mark.slow
def test_training_step_traces_to_one_graph(network):
    """Trace with `fullgraph`, since each graph break would split the CUDA graph."""
    module, datamodule = create_modules(network)
    torch.compiler.reset()
    compute_loss = torch.compile(type(module).compute_batch_loss, backend="eager", fullgraph=True)
    with torch.autocast("cpu", torch.bfloat16):
        assert compute_loss(module, datamodule.augmented(datamodule.sample_batch(4))).isfinite()


@pytest.mark.gpu
@pytest.mark.parametrize("accumulated_count", [1, 3])
def test_compiled_gpu_fit_matches_eager_fit(accumulated_count):
    network = "leaves", "paper", {"network.first_weights": "he"}  # It has batch norm, and no dropout.
    train = partial(train_module, network, accelerator="cuda", accumulate_grad_batches=accumulated_count)
    torch._dynamo.utils.counters.clear()
    assert train(compile=True)["loss/train"] == pytest.approx(train()["loss/train"], rel=0.05)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
