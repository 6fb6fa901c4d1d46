"""The fallback from the fast path to a Trainer, for each module that the fast path does not support."""

import random

import pytest
import torch
from papers.toy.module import ToyModule, ToyNetwork
from papers.toy.paper import PAPER

from common.data.dataset import open_data
from common.training.datamodule import DataModule
from common.training.eligibility import FastPathUnsupportedError
from common.training.fit import fit_modules
from common.training.stacked import replay
from common.training.stacked.ensemble import StackedEnsemble


class CustomStepModule(ToyModule):
    def training_step(self, batch, batch_idx=0):
        return super().training_step(batch) + self.network.head.weight.abs().sum()


class CustomOptimizerModule(ToyModule):
    def configure_optimizers(self):
        return torch.optim.RMSprop(self.parameters())


class CustomHookModule(ToyModule):
    def on_before_optimizer_step(self, optimizer):
        self.network.head.weight.grad.zero_()


class EpochDependentLossModule(ToyModule):
    def loss(self, outputs, targets):
        return (outputs - targets).abs().pow(1 + self.current_epoch).mean(1)


def create_module_type(features):
    def configure_network(self):
        network = type("CustomNetwork", (ToyNetwork,), {"features": features, "call_count": 0})()
        network.norm = torch.nn.BatchNorm1d(16, affine=False)
        return network

    return type(features.__name__, (ToyModule,), {"configure_network": configure_network})


def apply_batch_norm(self, inputs):
    return self.norm(ToyNetwork.features(self, inputs))


def count_calls(self, inputs):
    self.call_count += self.training
    return ToyNetwork.features(self, inputs) / (1 + self.call_count)


def draw_python_random(self, inputs):
    return ToyNetwork.features(self, inputs) * (1 + 0 * random.random())


def branch_on_value(self, inputs):
    features = ToyNetwork.features(self, inputs)
    return features if features.mean() > 0 else -features


def create_modules(module_type, fast):
    config = PAPER.config().changed({"trainer.fast": fast, "trainer.epochs": 3, "trainer.accelerator": "cpu"})
    data = open_data(PAPER, "simulated")
    return [module_type(config, data.outputs)], [DataModule(data, config)]


def train_and_get_state(module_type, fast):
    modules, datamodules = create_modules(module_type, fast)
    fit_modules(modules, datamodules)
    return modules[0].state_dict()


@pytest.mark.parametrize(
    "module_type",
    [
        CustomStepModule,
        CustomOptimizerModule,
        CustomHookModule,
        EpochDependentLossModule,
        *map(create_module_type, (apply_batch_norm, count_calls, draw_python_random, branch_on_value)),
    ],
)
def test_unsupported_module_falls_back_to_trainer(module_type):
    with pytest.raises(FastPathUnsupportedError):
        StackedEnsemble(*create_modules(module_type, True))
    torch.testing.assert_close(
        train_and_get_state(module_type, True), train_and_get_state(module_type, False), rtol=0, atol=0
    )


def test_ensemble_rejects_replay_that_differs_from_eager_step(monkeypatch):
    assert StackedEnsemble(*create_modules(ToyModule, True)).weights.numel() == 65 * 16 + 17
    bind_output = replay._bind_output
    monkeypatch.setattr(
        replay,
        "_bind_output",
        lambda operator, *args: (
            (lambda: None) if "tanh_backward" in str(operator) else bind_output(operator, *args)
        ),
    )
    with pytest.raises(FastPathUnsupportedError, match="differ from those of eager torch"):
        StackedEnsemble(*create_modules(ToyModule, True))
