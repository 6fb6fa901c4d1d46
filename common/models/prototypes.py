"""A classifier of embeddings: a few prototypes for each class, in a linear discriminant (LDA) space.

The embedding is whitened with the within-class covariance of all samples and views, and then projected onto
the directions in which the class means differ.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, ward
from torch import Tensor, nn
from torch.nn import functional

from common.migrations import migrate_prototypes_state
from common.models.base import SelfJudging
from common.models.calibration import OOD_THRESHOLD_MARGIN, fit_temperature
from common.models.layers import Standardize

FOLD_COUNT = 4
LOGIT_SCALE = 12
DROPOUT_PROBABILITY = 0.2
MIN_CLASSES_FOR_COSINE_HEAD = 10
PROTOTYPES_PER_CLASS = 6
# A class with more samples than this is subsampled before it is clustered.
MAX_CLUSTERED_SAMPLES = 1000
# Fitting on more samples than this would cost memory and change the result little.
MAX_FIT_SAMPLES = 6000
# Each class radius is shrunk toward the mean radius, which has the weight of this many samples.
CLASS_RADIUS_PRIOR_COUNT = 5


class CosineHead(nn.Module):
    """A head whose logit for a class is the scaled cosine similarity to that class's nearest prototype.

    A class has several prototypes, because its samples differ between groups.
    """

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(torch.eye(class_count)[:, None].repeat(1, PROTOTYPES_PER_CLASS, 1))

    def forward(self, features: Tensor) -> Tensor:
        cosines = functional.normalize(features) @ functional.normalize(self.prototypes.flatten(0, 1)).T
        return LOGIT_SCALE * cosines.unflatten(1, (-1, PROTOTYPES_PER_CLASS)).amax(2)

    def init_prototypes(self, features: Tensor, targets: Tensor) -> None:
        """Set each class's prototypes to the means of its Ward clusters, repeated if there are too few."""
        for class_index, prototypes in enumerate(self.prototypes):
            class_features = functional.normalize(features[targets == class_index])
            stride = 1 + len(class_features) // MAX_CLUSTERED_SAMPLES
            class_features = class_features[::stride]
            if len(class_features) > 1:
                cluster_ids = fcluster(ward(class_features.cpu().numpy()), PROTOTYPES_PER_CLASS, "maxclust")
            else:
                cluster_ids = np.ones(1)
            cluster_means = [
                class_features[torch.from_numpy(cluster_ids == cluster_id)].mean(0)
                for cluster_id in np.unique(cluster_ids)
            ]
            prototypes.copy_(torch.stack((cluster_means * PROTOTYPES_PER_CLASS)[:PROTOTYPES_PER_CLASS]))


class EuclideanHead(nn.Module):
    """A head with one prototype for each class, whose logits follow the squared Euclidean distance.

    It serves few classes: their LDA space has so few dimensions that angles carry little information.
    """

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(torch.eye(class_count))

    def forward(self, features: Tensor) -> Tensor:
        return LOGIT_SCALE * (features @ self.prototypes.T - self.prototypes.square().sum(1) / 2)

    def init_prototypes(self, features: Tensor, targets: Tensor) -> None:
        """Set each prototype to the mean of its class's `features`."""
        for class_index, prototype in enumerate(self.prototypes):
            prototype.copy_(features[targets == class_index].mean(0))


class OODOptions(NamedTuple):
    """The options of the two out-of-distribution (OOD) tests: class distance and PCA residual."""

    # The threshold of the distance to the nearest class is `distance_margin` times this out-of-fold quantile.
    distance_quantile: float = 0.93
    distance_margin: float = 1
    # The residual ignores this many principal components of the training embeddings.
    pca_component_count: int = 0
    # The threshold of the residual is this multiple of its out-of-fold 95th percentile.
    residual_margin: float = OOD_THRESHOLD_MARGIN
    # Whether a class whose samples scatter more gets a proportionally higher distance threshold.
    uses_class_radius: bool = False
    # Whether the distance is reduced where the second-nearest class is much farther than the nearest.
    uses_top2_ratio: bool = False


class OutOfFoldPredictions(NamedTuple):
    """The cross-validated predictions of `Prototypes.fit`, for the samples that it could hold out."""

    indices: np.ndarray
    logits: np.ndarray
    ood_scores: np.ndarray


class Prototypes(SelfJudging):
    """A classifier of embeddings, whose inputs have the shape (sample, view, embedding)."""

    # The names of these buffers, and `standardise`, are `state_dict` keys in stored checkpoints.
    projection: Tensor  # from a standardized embedding to the LDA space
    centres: Tensor  # the class means in the LDA space
    usual: Tensor  # the principal components of the training embeddings, as columns
    reach: Tensor  # the radius of each class, relative to the mean radius
    lead_weight: Tensor  # 1 if the top-2 ratio applies, otherwise 0
    limits: Tensor  # the thresholds of the class distance and of the PCA residual
    fitted_temperature: Tensor  # 0 until it is fitted

    def __init__(
        self, embedding_size: int, class_count: int, shrinkage: float, ood_options: OODOptions | None = None
    ) -> None:
        super().__init__()
        self.shrinkage = shrinkage
        self.ood_options = ood_options or OODOptions()
        self.standardise = Standardize(embedding_size)
        self.register_buffer("projection", torch.eye(embedding_size, class_count))
        self.register_buffer("centres", torch.eye(class_count))
        # The extra column of zeros keeps the buffer from being empty, which ONNX does not support.
        self.register_buffer("usual", torch.zeros(embedding_size, 1 + self.ood_options.pca_component_count))
        self.register_buffer("reach", torch.ones(class_count))
        uses_top2_ratio = self.ood_options.uses_top2_ratio and class_count >= MIN_CLASSES_FOR_COSINE_HEAD
        self.register_buffer("lead_weight", torch.tensor(float(uses_top2_ratio)))
        self.register_load_state_dict_pre_hook(migrate_prototypes_state)
        self.register_buffer("limits", torch.full((2,), torch.finfo().max))
        self.register_buffer("fitted_temperature", torch.zeros(()))
        head_class = EuclideanHead if class_count < MIN_CLASSES_FOR_COSINE_HEAD else CosineHead
        self.head: CosineHead | EuclideanHead = head_class(class_count)

    def compute_raw_features(self, inputs: Tensor) -> Tensor:
        """Return the standardized mean of each sample's views."""
        return self.standardise(inputs.float().mean(1))

    def features(self, inputs: Tensor) -> Tensor:
        embeddings = functional.dropout(self.compute_raw_features(inputs), DROPOUT_PROBABILITY, self.training)
        return embeddings @ self.projection

    def get_temperature(self) -> float | None:
        return float(self.fitted_temperature) or None

    def compute_ood_score(self, inputs: Tensor, features: Tensor) -> Tensor:
        """Combine the distance to the nearest class with the PCA residual of the embedding.

        The residual is needed because the LDA space of few classes has few dimensions, in which an unrelated
        sample can lie near a class.
        """
        distances, nearest_classes = _find_nearest_class(features, self.centres)
        distances = distances / self.reach[nearest_classes] * self._compute_top2_ratio(features, self.centres)
        residuals = _compute_pca_residual(self.compute_raw_features(inputs), self.usual)
        return self._combine_distances(distances, residuals)

    def _compute_top2_ratio(self, features: Tensor, centers: Tensor) -> Tensor:
        """Return about the ratio of the angles to the two nearest classes, or 1 if `lead_weight` is 0.

        An OOD sample tends to lie between classes, where the ratio is near 1.
        """
        cosines = functional.normalize(features) @ functional.normalize(centers).T
        cosine_distances = (1 - cosines.topk(2).values).clamp(min=1e-6)
        return (cosine_distances[:, 0] / cosine_distances[:, 1]) ** (self.lead_weight / 2)

    def _fit_class_radii(self, distances: Tensor, nearest_classes: Tensor) -> Tensor:
        """Set the class radii, and return each distance divided by the leave-one-out radius of its class."""
        relative_distances = distances / distances.mean()
        membership = functional.one_hot(nearest_classes, len(self.reach)).float()
        sums = relative_distances @ membership + CLASS_RADIUS_PRIOR_COUNT
        counts = membership.sum(0) + CLASS_RADIUS_PRIOR_COUNT
        self.reach = sums / counts
        return distances * (counts[nearest_classes] - 1) / (sums[nearest_classes] - relative_distances)

    def _combine_distances(self, distances: Tensor, residuals: Tensor) -> Tensor:
        """Return the OOD score. A residual contributes only if it exceeds its threshold."""
        residual_scores = residuals / self.limits[1]
        return (distances / self.limits[0]).maximum(residual_scores * (residual_scores > 1))

    @torch.no_grad()
    def fit(
        self, views: Tensor, targets: Tensor, groups: np.ndarray, prediction_view_count: int
    ) -> OutOfFoldPredictions:
        """Fit the projection and the prototypes, and calibrate by cross-validation over `groups`.

        `views` has the shape (sample, view, embedding). A prediction uses the first `prediction_view_count`.
        """
        views = views.to(self.centres)
        targets = targets.to(self.centres.device)
        class_count = len(self.centres)
        self.standardise.fit(views.flatten(0, 1))
        views = self.standardise(views)
        embeddings = views[:, :prediction_view_count].mean(1)
        sample_folds = torch.from_numpy(_assign_folds(targets.cpu().numpy(), groups)).to(targets)

        fold_logits = []
        fold_neighbors = []
        fold_ratios = []
        fold_residuals = []
        for fold_index in range(FOLD_COUNT):
            test_mask = sample_folds == fold_index
            if not test_mask.any():
                continue
            train_mask = ~test_mask
            # Centering on the mean of all samples would shift the held-out samples to one side.
            train_mean = views[train_mask].mean((0, 1))
            train_targets = targets[train_mask]
            projection, centers = _fit_lda(
                views[train_mask] - train_mean, train_targets, class_count, self.shrinkage
            )
            self.head.init_prototypes((views[train_mask].mean(1) - train_mean) @ projection, train_targets)
            test_embeddings = embeddings[test_mask] - train_mean
            features = test_embeddings @ projection
            fold_logits.append(self.head(features))
            fold_neighbors.append(_find_nearest_class(features, centers))
            fold_ratios.append(self._compute_top2_ratio(features, centers))
            components = self._fit_principal_components(views[train_mask] - train_mean)
            fold_residuals.append(_compute_pca_residual(test_embeddings, components))

        self.projection, self.centres = _fit_lda(views, targets, class_count, self.shrinkage)
        self.head.init_prototypes(views.mean(1) @ self.projection, targets)
        residuals = torch.cat(fold_residuals or [_compute_pca_residual(embeddings, self.usual)])
        self.limits[1] = self.ood_options.residual_margin * residuals.quantile(0.95).clamp(min=1e-3)
        if not fold_logits:
            return OutOfFoldPredictions(np.zeros(0, int), np.zeros((0, class_count)), np.zeros(0))

        self.usual = self._fit_principal_components(views)
        indices = torch.cat([(sample_folds == index).nonzero()[:, 0] for index in range(FOLD_COUNT)])
        logits = torch.cat(fold_logits).cpu().numpy()
        distances, nearest_classes = map(torch.cat, zip(*fold_neighbors, strict=True))
        if self.ood_options.uses_class_radius:
            distances = self._fit_class_radii(distances, nearest_classes)
        distances = distances * torch.cat(fold_ratios)
        self.fitted_temperature.fill_(fit_temperature(logits, targets[indices].cpu().numpy()))
        quantile_distance = distances.quantile(self.ood_options.distance_quantile).clamp(min=1e-3)
        self.limits[0] = self.ood_options.distance_margin * quantile_distance
        ood_scores = self._combine_distances(distances, residuals)
        return OutOfFoldPredictions(indices.cpu().numpy(), logits, ood_scores.cpu().numpy())

    def _fit_principal_components(self, views: Tensor) -> Tensor:
        """Return the leading principal components of the centered `views`, padded with columns of zeros."""
        components = torch.zeros_like(self.usual)
        rows = views.flatten(0, 1)
        component_count = min(self.ood_options.pca_component_count, min(rows.shape) // 4)
        if component_count:
            _, _, right_vectors = torch.svd_lowrank(rows, 2 * component_count, niter=3)
            components[:, :component_count] = right_vectors[:, :component_count]
        return components


def _compute_pca_residual(embeddings: Tensor, components: Tensor) -> Tensor:
    """Return the root mean square of each embedding's part that is orthogonal to `components`."""
    return (embeddings - embeddings @ components @ components.T).square().mean(1).sqrt()


def _assign_folds(targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Assign each class's groups to the folds round-robin. A class with one group gets -1: no fold."""
    sample_folds = np.full(len(targets), -1)
    for class_index in np.unique(targets):
        _, group_indices = np.unique(groups[targets == class_index], return_inverse=True)
        if group_indices.any():
            sample_folds[targets == class_index] = (group_indices + class_index) % FOLD_COUNT
    return sample_folds


def _fit_lda(views: Tensor, targets: Tensor, class_count: int, shrinkage: float) -> tuple[Tensor, Tensor]:
    """Return the LDA projection and the projected class means, which are scaled to a mean norm of 1."""
    rows = views.flatten(0, 1)
    embedding_size = views.shape[2]
    # Few samples span a small subspace, in which the same solution is faster to compute.
    basis = torch.linalg.qr(rows.T).Q if 3 * len(rows) < embedding_size else None
    views = views if basis is None else views @ basis
    membership = functional.one_hot(targets, class_count).to(views)
    class_means = membership.T @ views.mean(1) / membership.sum(0).clamp(min=1)[:, None]
    deviations = (views - class_means[targets][:, None]).flatten(0, 1)
    covariance = deviations.T @ deviations / len(deviations)
    covariance.diagonal().add_(shrinkage * covariance.trace() / embedding_size + 1e-4)
    cholesky_factor = torch.linalg.cholesky(covariance)
    whitened_means = torch.linalg.solve_triangular(cholesky_factor, class_means.T, upper=False)
    directions, singular_values, _ = torch.linalg.svd(whitened_means, full_matrices=False)
    is_significant = singular_values > 1e-4 * singular_values[0]
    directions = functional.pad(directions * is_significant, (0, class_count - len(singular_values)))
    projection = torch.linalg.solve_triangular(cholesky_factor.T, directions, upper=True)
    projection /= (class_means @ projection).norm(dim=1).mean().clamp(min=1e-9)
    embedding_projection = projection if basis is None else basis @ projection
    return embedding_projection, class_means @ projection


def _find_nearest_class(features: Tensor, centers: Tensor) -> tuple[Tensor, Tensor]:
    """Return each sample's Euclidean distance to the nearest of `centers`, and that center's index."""
    # The squared norm of a sample is the same for all centers, so it is added after the minimum.
    partial_distances, class_indices = (centers.square().sum(1) - 2 * features @ centers.T).min(1)
    return (partial_distances + features.square().sum(1)).clamp(min=1e-12).sqrt(), class_indices
