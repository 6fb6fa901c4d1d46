"""The network of the recipe `best`: random ferns, whose leaves are trained together as one linear layer.

A fern applies a few threshold tests (splits) to features, and their outcomes select one of its leaves. The
nearer two cards are, the more often they share a leaf, so the sum over many ferns approximates a Laplacian
kernel machine. Unlike one, it stores no sample, and its cost is linear in the size of the data.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from common.models.base import Network
from common.models.layers import Standardize
from papers.oilwell.config import FernsConfig
from papers.oilwell.data.features import LEVEL_FEATURE_COUNT, SIZE_FEATURE_COUNT

# Hyperparameters of the search for each feature's relevance.
CARDS_PER_STEP = 400
SEARCH_STEP_COUNT = 25
SEARCH_LEARNING_RATE = 0.15
PRIOR_STRENGTH = 0.3
SEARCH_COUNT = 2
COSINE_COUNT = 4
SIZE_FEATURE_PRIOR = 0.1
MAX_CARD_COUNT = 5000


class Ferns(Network):
    """Random ferns on standardized features, each of which is scaled by its relevance."""

    emphasis: Tensor  # the square root of each feature's relative relevance

    def __init__(self, config: FernsConfig, feature_count: int, class_count: int) -> None:
        super().__init__()
        self.standardise = Standardize(feature_count)
        self.register_buffer("emphasis", torch.ones(feature_count))
        self.head: FernHead = FernHead(config.ferns, config.depth, class_count)

    def features(self, inputs: Tensor) -> Tensor:
        return self.standardise(inputs) * self.emphasis

    def compute_raw_features(self, inputs: Tensor) -> Tensor:
        return self.standardise(inputs)[:, : SIZE_FEATURE_COUNT + LEVEL_FEATURE_COUNT]

    def get_class_axes(self) -> dict[str, int]:
        return {"head.scores": 1}

    def get_relevance_prior(self) -> Tensor:
        """Return the relevance of each feature before any label is seen."""
        feature_count = len(self.emphasis)
        return torch.cat(
            [
                torch.full((SIZE_FEATURE_COUNT,), SIZE_FEATURE_PRIOR),
                torch.full((feature_count - SIZE_FEATURE_COUNT,), 1 / (feature_count - SIZE_FEATURE_COUNT)),
            ]
        )

    def init_splits(self, inputs: Tensor, targets: Tensor, groups: np.ndarray, seed: int) -> None:
        """Draw each split: a feature by its relevance, and a threshold between two adjacent values of it."""
        rng = np.random.default_rng(seed)
        indices = rng.permutation(len(inputs))[:MAX_CARD_COUNT]
        inputs = inputs[indices]
        targets = targets[indices]
        groups = groups[indices]
        with torch.enable_grad():
            relevances = [
                _fit_relevance(inputs, targets, groups, self.get_relevance_prior(), rng)
                for _ in range(SEARCH_COUNT)
            ]
        relevance = torch.stack(relevances).mean(0)
        self.emphasis.copy_((relevance / relevance.mean()).sqrt())
        features = self.features(inputs.to(self.emphasis.device)).cpu()
        sorted_features = features.sort(0).values
        shape = self.head.asked.shape
        weights = relevance.double().numpy()
        feature_indices = torch.from_numpy(rng.choice(len(relevance), shape, p=weights / weights.sum()))
        ranks = torch.from_numpy(rng.integers(max(1, len(inputs) - 1), size=shape))
        below = sorted_features[ranks, feature_indices]
        above = sorted_features[(ranks + 1) % len(inputs), feature_indices]
        self.head.asked.copy_(feature_indices)
        # The offset avoids tied values, such as a common stroke, which a unit conversion moves by rounding.
        self.head.thresholds.copy_((below + above) / 2 + 1e-3 * torch.from_numpy(rng.choice((-1, 1), shape)))
        leaf_indices = self.head.compute_leaf_indices(features.to(self.emphasis.device)).flatten()
        self.head.usage.copy_(leaf_indices.bincount(minlength=len(self.head.usage)) / len(inputs))


class FernHead(nn.Module):
    """The splits of all ferns, and a score for each leaf and class."""

    asked: Tensor  # (depth, fern): the index of the feature that each split tests
    thresholds: Tensor
    usage: Tensor  # the fraction of training cards in each leaf

    def __init__(self, fern_count: int, depth: int, class_count: int) -> None:
        super().__init__()
        self.register_buffer("asked", torch.zeros(depth, fern_count, dtype=torch.int32))
        self.register_buffer("thresholds", torch.zeros(depth, fern_count))
        self.register_buffer("usage", torch.zeros(fern_count << depth))
        self.scores = nn.Parameter(torch.zeros(fern_count << depth, class_count))

    def compute_leaf_indices(self, features: Tensor) -> Tensor:
        """Return the leaf that each card reaches in each fern, as a row index of `scores`."""
        depth, fern_count = self.asked.shape
        is_above = (
            features.index_select(1, self.asked.flatten()).view(-1, depth, fern_count) > self.thresholds
        )
        bit_values = 2 ** torch.arange(depth, device=features.device, dtype=torch.int32)[:, None]
        leaf_offsets = torch.arange(fern_count, device=features.device, dtype=torch.int32) * 2**depth
        return (is_above * bit_values).sum(1, dtype=torch.int32) + leaf_offsets

    def forward(self, features: Tensor) -> Tensor:
        """Sum the leaves' scores, minus their training mean, which allows a far higher learning rate."""
        with torch.autocast(features.device.type, enabled=False):
            leaf_indices = self.compute_leaf_indices(features.float())
            if torch.compiler.is_exporting():  # ONNX exports `embedding_bag` as a loop
                total = functional.embedding(leaf_indices, self.scores).sum(1)
            else:
                total = functional.embedding_bag(leaf_indices, self.scores, mode="sum")
            return (total - self.usage @ self.scores) / math.sqrt(self.asked.shape[1])


def _fit_relevance(
    inputs: Tensor, targets: Tensor, groups: np.ndarray, relevance_prior: Tensor, rng: np.random.Generator
) -> Tensor:
    """Return the feature weights that maximize a Gaussian process's marginal likelihood of `targets`.

    Each step sees at most one card of a group, so a feature gains nothing by identifying a well. Each
    feature's rank is encoded by a few cosines, in which squared distance approximates the Laplacian kernel's
    absolute distance.
    """
    columns = inputs.T.contiguous()
    ranks = torch.searchsorted(columns.sort(1).values, columns).T / len(inputs)
    orders = torch.arange(1, COSINE_COUNT + 1)
    encoded = (math.pi * ranks[..., None] * orders).cos() / orders / (1 / orders).norm()
    centered_targets = functional.one_hot(targets).float()
    centered_targets -= centered_targets.mean(0)
    prior = relevance_prior * (inputs.amax(0) > inputs.amin(0))
    prior_scales = prior.sqrt()
    log_weights = torch.zeros_like(prior, requires_grad=True)
    log_noise = torch.tensor(-3.0, requires_grad=True)
    optimizer = torch.optim.Adam([log_weights, log_noise], SEARCH_LEARNING_RATE)
    for _ in range(SEARCH_STEP_COUNT):
        order = rng.permutation(len(inputs))
        one_per_group = order[np.unique(groups[order], return_index=True)[1]]
        # With few wells, one card for each would be too small a batch.
        candidates = rng.permutation(one_per_group) if len(one_per_group) >= CARDS_PER_STEP // 4 else order
        batch_indices = candidates[:CARDS_PER_STEP]
        points = (encoded[batch_indices] * (prior_scales * (log_weights / 2).exp())[:, None]).flatten(1)
        squared_norms = points.square().sum(1)
        kernel = (2 * points @ points.T - squared_norms - squared_norms[:, None]).exp()
        cholesky_factor = torch.linalg.cholesky(
            kernel + (log_noise.exp() + 1e-3) * torch.eye(len(batch_indices))
        )
        whitened = torch.linalg.solve_triangular(
            cholesky_factor, centered_targets[batch_indices], upper=False
        )
        data_fit = whitened.square().sum()
        negative_log_likelihood = centered_targets.shape[1] * (
            len(batch_indices) * (data_fit + 1e-9).log() / 2 + cholesky_factor.diagonal().log().sum()
        )
        optimizer.zero_grad()
        (negative_log_likelihood + PRIOR_STRENGTH * log_weights.square().sum()).backward()
        optimizer.step()
    return prior * log_weights.detach().exp() + 1e-12
