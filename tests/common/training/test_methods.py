"""A paper's public classes become those of the config's method, and keep the overrides of a subclass."""

import copy
import pickle

import pytest
import torch
from torch import nn

from common.models.base import Network
from papers.oilwell.module import CurveModule, FernsModule, GoogLeNetModule, OilWellModule

OUTPUTS = ["normal", "sand"]
SMALL_GOOGLENET = {"network.width": 0.06, "preprocess.size": 32}


class DoubledLossModule(OilWellModule):
    def loss(self, outputs, targets):
        return 2 * super().loss(outputs, targets)


class LinearNetwork(Network):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, len(OUTPUTS))

    def features(self, inputs):
        return inputs


class LinearModule(OilWellModule):
    def configure_network(self):
        return LinearNetwork()


@pytest.mark.parametrize(
    ("recipe", "overrides", "expected_class"),
    [("paper", SMALL_GOOGLENET, GoogLeNetModule), ("best", {}, FernsModule), ("curves", {}, CurveModule)],
)
def test_module_becomes_the_class_of_its_method(recipe, overrides, expected_class):
    assert type(OilWellModule(recipe, OUTPUTS, overrides)) is expected_class


@pytest.mark.parametrize(
    "clone", [lambda module: module, copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))]
)
def test_subclass_extends_the_hooks_of_the_method(clone):
    module = clone(DoubledLossModule("best", OUTPUTS))
    assert isinstance(module, DoubledLossModule)
    # The ferns' squared error of zero logits is 0.25, where cross-entropy would be log(2).
    assert module.loss(torch.zeros(1, 2), torch.tensor([0])).item() == pytest.approx(2 * 0.25)


def test_subclass_with_custom_network_skips_method_hooks():
    module = LinearModule("paper", OUTPUTS)
    assert type(module) is LinearModule
    assert module.compute_batch_loss((torch.ones(1, 3), torch.tensor([0]))).isfinite()
