import pytest
import torch

from common.migrations import migrate_config_overrides
from papers.hazmat.module import HazmatModule
from papers.hazmat.paper import PAPER

OUTPUTS = torch.tensor([[1.0, 0.5], [0.0, 0.0]])
TARGETS = torch.tensor([[0.0, 0.0], [0.0, 2.0]])
SUMMED_LOSSES = [1.25, 4]
MEAN_LOSSES = [0.625, 2]


def compute_losses(config):
    return HazmatModule(config).loss(OUTPUTS, TARGETS).tolist()


def test_paper_recipe_sums_both_squared_errors():
    assert compute_losses("paper") == SUMMED_LOSSES


@pytest.mark.parametrize("recipe", ["best", "donkey", "finetune", "light"])
def test_other_recipes_average_both_squared_errors(recipe):
    assert compute_losses(recipe) == MEAN_LOSSES


def test_checkpoint_without_loss_reduction_keeps_mean():
    hyperparameters = PAPER.config().to_dict()
    del hyperparameters["network"]["loss_reduction"]
    assert compute_losses(hyperparameters) == MEAN_LOSSES


@pytest.mark.parametrize("format_version", [1, 2])
def test_stored_config_keeps_mean_loss_and_poisson_multiplier(format_version):
    overrides = migrate_config_overrides({}, {"format": format_version}, PAPER.config_type)
    assert overrides["network.loss_reduction"] == "mean"
    assert overrides["network.poisson"]
