"""The leaf DataModules: on-device crops for the CNNs, and augmented views for the prototypes."""

import pkgutil
from typing import Any

import numpy as np
import torch
from torch import Tensor

from common.config import Config
from common.data.cache import get_cached_array
from common.data.dataset import Dataset
from common.data.samples import Samples
from common.data.splits import Split, sample_balanced
from common.models.prototypes import MAX_FIT_SAMPLES
from common.runs.parent_run import ParentRun
from common.runs.run_directory import Run
from common.training.crops import crop_images
from common.training.datamodule import DataModule
from papers.leaves.config import LeavesConfig
from papers.leaves.data.background_leakage import compute_background_metadata
from papers.leaves.data.embedding_store import EmbeddingStore
from papers.leaves.data.scene import read_background_descriptors
from papers.leaves.data.views import TRAINING_VIEWS
from papers.leaves.models.networks import get_crop_offsets, get_crop_size
from papers.leaves.paper import Leaves


class LeavesDataModule(DataModule):
    paper_name = "leaves"
    config: LeavesConfig

    @classmethod
    def select_class(cls, config: LeavesConfig) -> type["LeavesDataModule"]:
        return PrototypeDataModule if config.preprocess.is_embedding else LeavesDataModule

    def get_model_card_metadata(self) -> dict[str, Any]:
        return compute_background_metadata(
            read_background_descriptors(self.data.samples.raw), self.data.samples.targets
        )

    def augment(self, inputs: Tensor) -> Tensor:
        """Return a random crop of each photo, mirrored at random."""
        crop_mode = self.config.augment.crops
        side = inputs.shape[-1]
        if (
            crop_mode == "none"
            or self.config.preprocess.output == "embedding"
            or self.config.network.finetune
        ):
            return inputs
        device = inputs.device
        crop_size = get_crop_size(side)
        if crop_mode == "fixed":
            fixed_offsets = torch.tensor(get_crop_offsets(side)).to(device, non_blocking=True)
            offsets = fixed_offsets[torch.randint(len(fixed_offsets), (len(inputs),), device=device)]
        else:
            offsets = torch.randint(side - crop_size + 1, (len(inputs), 2), device=device)
        tops, lefts = offsets.unbind(1)
        is_mirrored = torch.rand(len(inputs), device=device) < 0.5
        # Cropping a mirrored copy is faster on a CPU than selecting among mirrored crops.
        photos = torch.cat([inputs, inputs.flip(-1)])
        photo_indices = torch.arange(len(inputs), device=device) + len(inputs) * is_mirrored
        lefts = torch.where(is_mirrored, side - crop_size - lefts, lefts)
        return crop_images(photos, photo_indices, tops, lefts, crop_size, crop_size)


class PrototypeDataModule(LeavesDataModule):
    """A DataModule that adds augmented views, and stores the embeddings for an incremental update."""

    @classmethod
    def create_for_run(
        cls,
        data: Dataset,
        config: Config,
        parent_run: ParentRun | None = None,
        split: Split | None = None,
    ) -> DataModule:
        if parent_run:
            update_class = pkgutil.resolve_name("papers.leaves.incremental:IncrementalDataModule")
            return update_class(data, config, parent_run.directory)
        return super().create_for_run(data, config, split=split)

    def with_copies(self, inputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        paper = self.data.paper
        if not (self.config.augment.views and isinstance(paper, Leaves)):
            return inputs, targets
        preprocess_config = paper.resolve_auto_values(self.config.preprocess, self.data.samples)

        def embed_views(samples: Samples = self.data.samples) -> np.ndarray:
            return paper.preprocess(samples, preprocess_config, TRAINING_VIEWS).values

        if paper.encoder_device:  # Batches bypass the per-file cache, so the fits of a run share this entry.
            cache_key = self.data.build_cache_key(embed_views, preprocess_config)
            views = get_cached_array(cache_key, embed_views)[self.split.train]
        else:
            views = embed_views(self.data.samples.select_samples(self.split.train))
        return np.concatenate([inputs, views]), np.concatenate([targets, targets])

    def get_view_embeddings(self, indices: np.ndarray) -> Tensor:
        """Return the embeddings of the training photos at `indices`, with shape (photos, views, size)."""
        embeddings, _ = self.training_set
        return torch.cat(
            [view_embeddings[indices] for view_embeddings in embeddings.split(len(self.split.train))], 1
        )

    def save_artifacts(self, run: Run) -> None:
        indices = sample_balanced(self.data.targets[self.split.train], MAX_FIT_SAMPLES)
        photos = self.data.select_samples(self.split.train[indices].tolist())
        EmbeddingStore.from_dataset(photos, self.get_view_embeddings(indices).numpy()).save(run.directory)
        super().save_artifacts(run)
