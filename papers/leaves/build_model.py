"""The script behind `make leaves-model`, which builds the bundled head and its embedding store."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from common.data.dataset import Dataset, open_data
from common.data.splits import Split
from common.embedding import PUBLISHED_ENCODER
from common.inference.model import MODEL_FILE
from common.training.export import calibrate_module, write_model
from papers.leaves.config import LeavesConfig
from papers.leaves.data.embedding_store import Projection
from papers.leaves.incremental import EmbeddingStoreDataModule, embed_photos
from papers.leaves.paper import PAPER

# The dimension of the projected embeddings in the bundled store.
COMPONENT_COUNT = 256


def fit_projection(views: np.ndarray, component_count: int) -> Projection:
    """Return the projection that maximizes between-photo variance relative to between-view variance.

    It does not use the labels, which would bias the cross-validation of a head on the projected embeddings.
    """
    values = torch.from_numpy(views).float()
    center = values.mean((0, 1))
    scale = 1 / values.flatten(0, 1).std(0).clamp(min=1e-6)
    values = (values - center) * scale
    view_residuals = (values - values.mean(1, keepdim=True)).flatten(0, 1)
    covariance = view_residuals.T @ view_residuals / len(view_residuals)
    covariance.diagonal().add_(covariance.diagonal().mean())
    whitening = torch.linalg.inv(torch.linalg.cholesky(covariance)).T
    directions = torch.linalg.svd(values.mean(1) @ whitening, full_matrices=False).Vh[:component_count].T
    return Projection(center.numpy(), (scale[:, None] * whitening @ directions).numpy())


def build_bundled_model(
    directory: Path, data: Dataset, config: LeavesConfig, component_count: int = COMPONENT_COUNT
) -> float:
    """Write the model file and embedding store to `directory`. Return the cross-validated accuracy."""
    indices = np.arange(len(data.samples))
    store = embed_photos(data, indices, config)
    datamodule = EmbeddingStoreDataModule(data, config, Split(indices, indices[:0], indices[:0]), store)
    module = datamodule.create_module(config)
    module.prepare_weights(datamodule)
    network, model_card = calibrate_module(module, datamodule)
    model_card = replace(model_card, preprocess=config.preprocess.to_dict() | {"encoder": PUBLISHED_ENCODER})
    directory.mkdir(exist_ok=True)
    write_model(module.create_graph(network, datamodule), model_card, b"", directory / MODEL_FILE)
    # The bundled ids must not contain local paths.
    ids = np.array([f"{data.name}:{Path(name).name}" for name in store.ids])
    projection = fit_projection(store.views, component_count)
    replace(store, ids=ids).apply_projection(projection).save(directory, quantize=True)
    return float(module.is_correct.mean())


if __name__ == "__main__":
    best_config = PAPER.config("best")
    assert isinstance(best_config, LeavesConfig)
    accuracy = build_bundled_model(
        PAPER.bundled_model.parent,
        open_data(PAPER, "leafsnap").select_protocol_subset(best_config),
        best_config,
    )
    print(f"Cross-validated accuracy: {accuracy:.1%}. Wrote {PAPER.bundled_model.parent}")
