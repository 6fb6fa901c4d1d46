"""The baselines of the study. Each returns class scores for every card of the dataset."""

from collections.abc import Callable

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.study.table_baseline import predict_with_extra_trees
from papers.oilwell.config import OilWellConfig, PreprocessConfig
from papers.oilwell.data.augment import downsample_cards
from papers.oilwell.data.cards import RESAMPLED_POINT_COUNT, Card
from papers.oilwell.data.preprocess import preprocess_cards, select_model_cards

# Without repeats, the trees would seldom draw a size feature. They gain 4 points of accuracy on oilfield.
SIZE_FEATURE_REPEAT_COUNT = 8


def extract_baseline_features(cards: list[Card]) -> np.ndarray:
    """Return both signals resampled in time and scaled to 0..1, followed by five repeated size features."""
    rows = []
    for card in cards:
        times = np.arange(len(card.position))
        sample_times = np.arange(RESAMPLED_POINT_COUNT) * len(times) / RESAMPLED_POINT_COUNT
        position = np.interp(sample_times, times, card.position)
        load = np.interp(sample_times, times, card.load)
        stroke = np.ptp(position)
        load_range = np.ptp(load)
        size_features = stroke, load.min(), load.max(), load_range, load.mean()
        scaled_position = (position[::4] - position.min()) / stroke
        scaled_load = (load[::2] - load.min()) / load_range
        rows.append(
            np.concatenate([scaled_position, scaled_load, np.tile(size_features, SIZE_FEATURE_REPEAT_COUNT)])
        )
    return np.array(rows)


def _extract_point_features(cards: list[Card], preprocess_config: PreprocessConfig) -> np.ndarray:
    return extract_baseline_features(select_model_cards(cards, preprocess_config))


def _extract_combined_features(cards: list[Card], preprocess_config: PreprocessConfig) -> np.ndarray:
    return np.hstack(
        [_extract_point_features(cards, preprocess_config), preprocess_cards(cards, preprocess_config).values]
    )


def run_extra_trees(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Fit extra trees on a card's points and size, as an engineer would without this package."""
    return _run_trees(_extract_point_features, data, config, split)


def run_extra_trees_with_recipe_features(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Fit extra trees that also get the features of the recipe `best`, with the bundled model's scores."""
    return _run_trees(_extract_combined_features, data, config, split)


def _run_trees(
    extract_features: Callable[..., np.ndarray], data: Dataset, config: Config, split: Split
) -> np.ndarray:
    """Fit extra trees on the output of `extract_features`, with the same downsampled copies as the recipe."""
    assert isinstance(config, OilWellConfig)
    cards = data.samples.raw
    preprocess_config = data.paper.resolve_auto_values(config.preprocess, data.samples)
    train_indices = np.concatenate([split.train, split.validation])
    copied_indices = np.tile(train_indices, config.augment.coarse)
    inputs = extract_features(
        [*cards, *downsample_cards([cards[index] for index in copied_indices], config.seed)],
        preprocess_config,
    )
    train_inputs = np.vstack([inputs[train_indices], inputs[len(cards) :]])
    train_targets = data.targets[[*train_indices, *copied_indices]]
    return predict_with_extra_trees(
        train_inputs, train_targets, inputs[: len(cards)], len(data.outputs), config.seed
    )


def run_nearest_shape(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Fit a 1-nearest-neighbor classifier that, like the paper's image, has no size features."""
    preprocess_config = data.paper.resolve_auto_values(config.preprocess, data.samples)
    features = _extract_point_features(data.samples.raw, preprocess_config)
    shapes = features[:, : -5 * SIZE_FEATURE_REPEAT_COUNT]
    return KNeighborsClassifier(1).fit(shapes[split.train], data.targets[split.train]).predict_proba(shapes)
