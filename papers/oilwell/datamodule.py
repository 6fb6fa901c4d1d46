"""The DataModule, which can add downsampled copies of the training cards."""

import numpy as np

from common.data.cache import get_cached_array
from common.training.datamodule import DataModule
from papers.oilwell.config import OilWellConfig, PreprocessConfig
from papers.oilwell.data.augment import downsample_cards
from papers.oilwell.data.preprocess import preprocess_cards


class OilWellDataModule(DataModule):
    paper_name = "oilwell"
    config: OilWellConfig

    def with_copies(self, inputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.config.augment.coarse:
            return inputs, targets
        source_indices = np.tile(self.split.train, self.config.augment.coarse)
        preprocess_config: PreprocessConfig = self.data.paper.resolve_auto_values(
            self.config.preprocess, self.data.samples
        )

        def compute_copies() -> np.ndarray:
            cards = downsample_cards(
                [self.data.samples.raw[index] for index in source_indices], self.config.seed
            )
            return preprocess_cards(cards, preprocess_config).values

        copies = get_cached_array(
            self.data.build_cache_key(compute_copies, preprocess_config, self.config.seed, source_indices),
            compute_copies,
        )
        return np.concatenate([inputs, copies]), np.concatenate([targets, self.data.targets[source_indices]])
