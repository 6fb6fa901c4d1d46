"""Temperature scaling of logits, and out-of-distribution detection by Mahalanobis distance."""

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.covariance import ledoit_wolf
from torch import Tensor, nn

# A sample is out of distribution (OOD) beyond this multiple of the 95th-percentile distance of known samples.
OOD_THRESHOLD_MARGIN = 1.25


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """Return the divisor of the held-out `logits` that minimizes their cross-entropy with `targets`.

    As in Platt scaling, the targets are smoothed by 1 / (n + 2) for n samples, so that a small validation
    set without errors does not lead to a confidence of 1.
    """
    sample_count, class_count = logits.shape
    smoothing = 1 / (sample_count + 2)
    soft_targets = np.full(logits.shape, smoothing / (class_count - 1))
    soft_targets[np.arange(sample_count), targets] = 1 - smoothing

    def compute_loss(log_temperature: float) -> float:
        return float(-(soft_targets * log_softmax(logits / np.exp(log_temperature), axis=1)).sum())

    return float(np.exp(minimize_scalar(compute_loss, bounds=(-5, 5), method="bounded").x))


class MahalanobisDetector(nn.Module):
    """An OOD score: the Mahalanobis distance to the nearest class mean, scaled so that the threshold is 1.

    It stores no training sample.
    """

    whitening: Tensor
    centers: Tensor  # the whitened class means

    def __init__(
        self, features: np.ndarray, class_indices: np.ndarray, held_out_features: np.ndarray | None
    ) -> None:
        """Fit to the training `features`. `held_out_features` can only raise the threshold."""
        super().__init__()
        features = features.astype(np.float64)
        present_classes, center_indices = np.unique(class_indices, return_inverse=True)
        centers = np.stack(
            [features[center_indices == index].mean(0) for index in range(len(present_classes))]
        )
        covariance, _ = ledoit_wolf(features - centers[center_indices], assume_centered=True)
        variances, directions = np.linalg.eigh(covariance)
        whitening = directions / np.sqrt(variances.clip(min=1e-4 * variances.max() + 1e-12))
        self.register_buffer("whitening", torch.tensor(whitening, dtype=torch.float32))
        self.register_buffer("centers", torch.tensor(centers @ whitening, dtype=torch.float32))

        split_distances = [
            self(torch.tensor(split_features, dtype=torch.float32))
            for split_features in (features, held_out_features)
            if split_features is not None
        ]
        percentiles = [float(distances.quantile(0.95)) for distances in split_distances]
        threshold = OOD_THRESHOLD_MARGIN * max(1e-6, *percentiles)
        self.whitening /= threshold
        self.centers /= threshold

    def forward(self, features: Tensor) -> Tensor:
        whitened = features @ self.whitening
        # The squared norm of a sample is the same for all centers, so it is added after the minimum.
        partial_distances = self.centers.square().sum(1) - 2 * whitened @ self.centers.T
        return (partial_distances.amin(1) + whitened.square().sum(1)).clamp(min=0).sqrt()
