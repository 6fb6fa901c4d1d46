"""Prototypes on projected embeddings, for incremental updates of the bundled model."""

import torch
from torch import Tensor

from common.models.layers import Standardize
from common.models.prototypes import OODOptions, Prototypes
from papers.leaves.data.embedding_store import Projection

OOD_CONFIG = OODOptions(
    distance_quantile=0.92, pca_component_count=16, uses_class_radius=True, uses_top2_ratio=True
)
# The projection removes the low-variance directions, which otherwise account for unseen variation.
PROJECTED_SHRINKAGE_FACTOR = 4


class CenterFeatures(Standardize):
    """A centering without scaling, which would amplify the noise in low-variance components."""

    def fit(self, inputs: Tensor) -> None:
        self.mean.copy_(inputs.mean(0))


class ProjectedPrototypes(Prototypes):
    """Prototypes that are fitted on projected views, and take full embeddings at inference."""

    centre: Tensor
    basis: Tensor

    def __init__(
        self, projection: Projection, class_count: int, shrinkage: float, ood_config: OODOptions
    ) -> None:
        super().__init__(
            projection.basis.shape[1], class_count, PROJECTED_SHRINKAGE_FACTOR * shrinkage, ood_config
        )
        self.standardise = CenterFeatures(projection.basis.shape[1])
        for name, values in projection._asdict().items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))

    def compute_raw_features(self, inputs: Tensor) -> Tensor:
        return self.standardise((inputs.float().mean(1) - self.centre) @ self.basis)
