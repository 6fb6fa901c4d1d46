"""Knowledge distillation for the recipe `best`. The teacher ensemble is discarded after labeling."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from papers.dga.config import AugmentConfig
from papers.dga.data.preprocess import compute_rich_features
from papers.dga.standards.ieee_limits import PERCENTILE_90, PERCENTILE_95

# The probability that a detection limit is applied to an augmented sample.
CENSORING_PROBABILITY = 0.25
# The cost of kernel ridge regression grows with the square of the sample count.
MAX_KERNEL_SAMPLE_COUNT = 2000
MAX_TREE_SAMPLE_COUNT = 20_000


def generate_soft_labels(
    gases: np.ndarray, targets: np.ndarray, normal_index: int | None, config: AugmentConfig, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return augmented copies of `gases` in ppm, and the teacher ensemble's class probabilities for them.

    The augmentation imitates differences between laboratories. `normal_index` is the index of the class
    `normal`, or None if there is no such class.
    """
    rng = np.random.default_rng(seed)
    if normal_index is not None:
        trace_count = round(config.trace_fraction * len(gases))
        trace_gases = _dilute_to_traces(gases[rng.integers(len(gases), size=trace_count)], rng)
        gases = np.vstack([gases, trace_gases])
        targets = np.append(targets, np.full(len(trace_gases), normal_index))
    augmented = gases[np.arange(max(config.samples, len(gases))) % len(gases)]
    per_gas_noise = rng.normal(0, config.noise, augmented.shape)
    shared_noise = rng.normal(0, config.dilution, (len(augmented), 1))
    noise_strength = rng.random((len(augmented), 1))
    augmented = augmented * np.exp((per_gas_noise + shared_noise) * noise_strength)
    is_censored = rng.random((len(augmented), 1)) < CENSORING_PROBABILITY
    augmented = np.where(is_censored, _apply_detection_limit(augmented, rng), augmented)
    probabilities = predict_with_ensemble(
        compute_rich_features(gases), targets, compute_rich_features(augmented), seed
    )
    if normal_index is not None:
        # A few published samples are labeled normal at very high levels, so penalize that class there.
        limit_ratios = (augmented / PERCENTILE_95[:, 0, :5].max(0)).max(1)
        probabilities[:, normal_index] /= limit_ratios.clip(min=1) ** 2
    return augmented, probabilities / probabilities.sum(1, keepdims=True)


def _dilute_to_traces(gases: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scale each row of `gases` to below half of IEEE's lowest limits, where any composition is normal.

    Published cases are nearly all faults, whereas most samples of a real fleet are at such levels.
    """
    limit_ratios = (gases / PERCENTILE_90[:, 0, :5].min(0)).max(1, keepdims=True).clip(min=1e-9)
    return _apply_detection_limit(gases / limit_ratios * rng.uniform(0.02, 0.5, limit_ratios.shape), rng)


def _apply_detection_limit(gases: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Set values to 0 that are below a random detection limit of up to 2 ppm for each sample."""
    return np.where(gases < rng.uniform(0, 2, (len(gases), 1)), 0, gases)


def predict_with_ensemble(
    train_features: np.ndarray, targets: np.ndarray, query_features: np.ndarray, seed: int
) -> np.ndarray:
    """Fit the three teacher models, and return their weighted mean probabilities for `query_features`.

    Extra trees are the most accurate near the training data. Kernel ridge regression and logistic
    regression generalize better to other data sources.
    """
    train_features = train_features.astype(float)
    query_features = query_features.astype(float)
    scaler = StandardScaler().fit(train_features)
    permutation = np.random.default_rng(seed).permutation(len(train_features))
    train_features = scaler.transform(train_features)[permutation]
    targets = targets[permutation]
    query_features = scaler.transform(query_features)

    tree_model = ExtraTreesClassifier(200, random_state=seed).fit(
        train_features[:MAX_TREE_SAMPLE_COUNT], targets[:MAX_TREE_SAMPLE_COUNT]
    )
    linear_model = LogisticRegression(C=0.3, max_iter=1000).fit(train_features, targets)
    kernel_model = KernelRidge(alpha=0.2, kernel="laplacian", gamma=0.7 / train_features.shape[1])
    one_hot_targets = np.eye(targets.max() + 1)[targets[:MAX_KERNEL_SAMPLE_COUNT]]
    kernel_model.fit(train_features[:MAX_KERNEL_SAMPLE_COUNT], one_hot_targets)

    chunks = np.array_split(query_features, 1 + len(query_features) // 2000)
    kernel_probabilities = np.concatenate([kernel_model.predict(chunk) for chunk in chunks])
    kernel_probabilities = kernel_probabilities.clip(min=1e-6)
    kernel_probabilities /= kernel_probabilities.sum(1, keepdims=True)
    # The trees' subsample of a large dataset may lack a class.
    tree_probabilities = np.zeros_like(kernel_probabilities)
    tree_probabilities[:, tree_model.classes_] = tree_model.predict_proba(query_features)
    linear_probabilities = linear_model.predict_proba(query_features)
    return 0.45 * tree_probabilities + 0.4 * kernel_probabilities + 0.15 * linear_probabilities
