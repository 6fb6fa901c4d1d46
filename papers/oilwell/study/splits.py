"""A split on which one training is tested twice: on random cards, and on unseen wells."""

from dataclasses import replace

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split, split_holdout, split_k_fold
from common.study.results import Result

WELL_FOLD_COUNT = 4
SPLIT_DESCRIPTION = f"at random, without one of {WELL_FOLD_COUNT} folds of wells"


def split_without_well_fold(data: Dataset, config: Config) -> list[Split]:
    """Leave out one fold of wells, and split the other wells' cards at random by `split.test`.

    The fold rotates with the seed, so the seeds from 0 to `WELL_FOLD_COUNT` - 1 leave out each well once.
    """
    rotation_index, fold_index = divmod(config.seed, WELL_FOLD_COUNT)
    folds = split_k_fold(data.strata, data.groups, WELL_FOLD_COUNT, 0, rotation_index)
    card_indices = folds[fold_index].train
    split = split_holdout(data.strata[card_indices], card_indices, config.split.test, 0, config.seed)
    return [Split(*(card_indices[indices] for indices in split))]


def select_unseen_wells(result: Result) -> Result:
    """Return `result` with each trial tested on the cards that `split_without_well_fold` left out."""
    trials = []
    for trial, outcome in result.trials:
        unseen_indices = np.setdiff1d(np.arange(len(result.data.samples)), np.concatenate(trial.split))
        trials.append((replace(trial, split=trial.split._replace(test=unseen_indices)), outcome))
    return replace(result, trials=trials)
