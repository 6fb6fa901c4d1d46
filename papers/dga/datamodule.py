"""The DataModule for oil tests."""

import numpy as np

from common.data.cache import get_cached_array
from common.training.datamodule import DataModule
from papers.dga.config import DGAConfig
from papers.dga.data.distillation import generate_soft_labels
from papers.dga.data.preprocess import compute_network_inputs, impute_fault_gases
from papers.dga.standards.gases import NORMAL


class DGADataModule(DataModule):
    """Training data that consists of the original samples, or of augmented samples with soft labels."""

    paper_name = "dga"
    config: DGAConfig

    def with_copies(self, inputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the augmented inputs and their soft labels, or the arguments if `augment.samples` is 0."""
        config = self.config
        train_indices = self.split.train
        if not config.augment.samples:
            return inputs, targets

        def generate_augmented_rows() -> np.ndarray:
            gases = impute_fault_gases(self.data.samples.select_samples(train_indices).raw)
            normal_index = self.data.outputs.index(NORMAL) if NORMAL in self.data.outputs else None
            return np.hstack(
                generate_soft_labels(gases, targets, normal_index, config.augment, config.seed),
                dtype=np.float32,
            )

        augmented_rows = get_cached_array(
            self.data.build_cache_key(
                generate_augmented_rows,
                config.augment.to_dict(),
                config.seed,
                train_indices,
                self.data.fingerprint,
            ),
            generate_augmented_rows,
        )
        # Each cached row holds the five fault gases, followed by the class probabilities.
        augmented_inputs = compute_network_inputs(augmented_rows[:, :5].astype(float), config.preprocess)
        soft_labels = augmented_rows[:, 5:].copy()
        return augmented_inputs, soft_labels
