"""The frozen backbone's patch features of frames and of their augmented views."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from common.data.cache import compute_digest, get_cached_array, get_cached_directory, get_file_digest
from common.data.code_digest import compute_code_digest
from common.data.dataset import Dataset
from common.data.splits import sample_balanced
from common.embedding import load_encoder
from common.paper import Paper
from papers.weldpool.config import PatchesConfig, PatchesPreprocess, Preprocess, WeldPoolConfig
from papers.weldpool.data.preprocess import create_network_input, create_pair_loader, remove_spatter
from papers.weldpool.data.simulate import STATES, simulate_run
from papers.weldpool.data.views import augment_frame
from papers.weldpool.models.detector import Detector
from papers.weldpool.models.patches import write_patch_encoder

# Further frames add little, because consecutive frames are similar.
MAX_AUGMENTED_FRAME_COUNT = 150


def get_encoder_path(paper: Paper, config: Preprocess) -> Path:
    """Return the ONNX patch encoder, which is cached for each backbone, image size and weights file."""
    assert isinstance(config, PatchesPreprocess)
    weights = paper.option_values.get("weights", "")

    def write_encoder(directory: Path) -> None:
        # Simulated frames have sharper edges than real ones, so real ones stay in the quantization range.
        runs = (simulate_run(state, np.random.default_rng(seed)) for seed, state in enumerate(2 * STATES))
        calibration_inputs = [create_network_input(frame.image, config) for run in runs for frame in run]
        write_patch_encoder(
            directory / "encoder.onnx", config.backbone, weights, config.image_size, calibration_inputs
        )

    source_digests = compute_code_digest(write_encoder), get_file_digest(Path(weights)) if weights else None
    key = compute_digest(config.backbone, config.image_size, source_digests)
    return get_cached_directory(f"encoders/{key}", write_encoder) / "encoder.onnx"


class PatchFeatureSet:
    """The patch features of a dataset, computed once for all splits. A row is one view of one frame."""

    def __init__(self, data: Dataset, config: WeldPoolConfig, train_indices: np.ndarray) -> None:
        """Assign the rows. Only frames among `train_indices` get augmented views."""
        self.data = data
        self.config = config
        self.encoder_path = get_encoder_path(data.paper, config.preprocess)
        augmented_indices = train_indices[
            sample_balanced(data.groups[train_indices], MAX_AUGMENTED_FRAME_COUNT)
        ]
        row_counts = 1 + config.augment.views * np.isin(np.arange(len(data.samples)), augmented_indices)
        # The frame and the view of each row. View 0 is the original frame.
        self.frame_indices = np.repeat(np.arange(len(row_counts)), row_counts)
        self.view_indices = np.concatenate([np.arange(count) for count in row_counts])

    @cached_property
    def values(self) -> torch.Tensor:
        """The features, with shape (row, patch row, patch column, feature)."""
        preprocess_config = self.config.preprocess
        load_pair = create_pair_loader(self.data.samples.raw, self.config.preprocess)
        original_inputs = self.data.preprocess(preprocess_config).values

        def create_input(row: int) -> np.ndarray:
            view = self.view_indices[row]
            if not view:
                return original_inputs[self.frame_indices[row]]
            # The first view skips the AND, so that the model also learns frames without a predecessor.
            frame, previous = load_pair(self.frame_indices[row])
            frame = remove_spatter(frame, None if view == 1 else previous)
            return create_network_input(self.create_view(frame, row), preprocess_config)

        def compute_features() -> np.ndarray:
            encoder = load_encoder(self.encoder_path, self.data.paper.encoder_device)
            _, *shape = encoder.session.get_outputs()[0].shape
            rows = range(len(self.frame_indices))
            return encoder.embed_each(lambda row: [create_input(row)], rows, tuple(shape)).values[:]

        dependencies = (
            preprocess_config,
            self.config.augment.to_dict(),
            self.frame_indices,
            get_file_digest(self.encoder_path),
            self.data.paper.encoder_device,
        )
        key = self.data.build_cache_key(compute_features, create_input, self.create_view, *dependencies)
        return torch.tensor(get_cached_array(key, compute_features))

    def create_view(self, frame: np.ndarray, row: int) -> np.ndarray:
        """Return the augmented `frame` for `row`. Every second view is also mirrored."""
        frame = augment_frame(frame, self.config.augment, np.random.default_rng(row))
        return frame if self.view_indices[row] % 2 else np.ascontiguousarray(frame[:, ::-1])

    def fit_detector(self, detector: Detector, frame_indices: np.ndarray, seed: int) -> Detector:
        """Fit `detector` to the frames at `frame_indices` and to their views."""
        assert isinstance(self.config.network, PatchesConfig)
        row_mask = np.isin(self.frame_indices, frame_indices)
        runs = self.data.groups[self.frame_indices[row_mask]]
        is_view = self.view_indices[row_mask] > 0
        return detector.fit(self.values[torch.from_numpy(row_mask)], runs, is_view, self.config.network, seed)


def subsample_frames(data: Dataset, max_count: int) -> Dataset:
    """Return at most `max_count` frames, balanced over runs, in consecutive pairs for the AND."""
    if len(data.samples) <= max_count:
        return data
    pair_starts = sample_balanced(data.groups, max_count // 2)
    return data.extract_samples(
        np.union1d(pair_starts, np.minimum(pair_starts + 1, len(data.samples) - 1)).tolist()
    )
