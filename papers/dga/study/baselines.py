"""The baselines for the DGA networks. Each returns class scores for every sample of the dataset."""

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.study.table_baseline import predict_with_extra_trees
from papers.dga.data.preprocess import compute_gas_fractions, compute_ratio_features, impute_fault_gases

SVM_GRID = [(c, gamma) for c in (1, 10, 100, 1000) for gamma in (0.3, 1, 3, 10, 30)]


def predict_with_svm(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Return the log probabilities of an RBF SVM on the gas fractions.

    C and gamma are selected on the validation split. The SVM is then refitted on training and validation
    data.
    """
    inputs = compute_gas_fractions(impute_fault_gases(data.samples.raw))
    targets = data.targets
    selection_indices = split.validation if len(split.validation) else split.train
    candidates = (
        SVC(C=c, gamma=gamma).fit(inputs[split.train], targets[split.train]) for c, gamma in SVM_GRID
    )
    svm = max(candidates, key=lambda svm: svm.score(inputs[selection_indices], targets[selection_indices]))
    fit_indices = np.concatenate([split.train, split.validation])
    svm.fit(inputs[fit_indices], targets[fit_indices])
    # The SVM's one-vs-rest scores are vote counts, which are too coarse for a fair ROC curve, so a logistic
    # regression converts its pairwise margins to probabilities.
    margins = svm.set_params(decision_function_shape="ovo").decision_function(inputs).reshape(len(inputs), -1)
    calibrator = LogisticRegression(max_iter=1000).fit(margins[fit_indices], targets[fit_indices])
    logits = calibrator.predict_log_proba(margins)
    # Keep the SVM's own prediction as the top class.
    logits[np.arange(len(logits)), svm.predict(inputs)] = logits.max(1) + 1e-3
    return log_softmax(logits, axis=1)


def predict_with_nearest_neighbors(
    neighbor_count: int, data: Dataset, config: Config, split: Split
) -> np.ndarray:
    """Return the votes of the `neighbor_count` training samples with the nearest gas fractions."""
    inputs = compute_gas_fractions(impute_fault_gases(data.samples.raw))
    index = NearestNeighbors(n_neighbors=min(neighbor_count, len(split.train))).fit(inputs[split.train])
    neighbor_targets = data.targets[split.train][index.kneighbors(inputs, return_distance=False)]
    # A nearer neighbor has a slightly larger vote, which only breaks ties.
    vote_weights = np.linspace(1.01, 1, neighbor_targets.shape[1])
    return vote_weights @ np.eye(len(data.outputs))[neighbor_targets]


def predict_with_ratio_trees(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict with the usual tabular baseline: extra trees on fractions, log concentrations and ratios."""
    inputs = compute_ratio_features(impute_fault_gases(data.samples.raw))
    return _fit_and_predict_trees(inputs, data, config, split)


def predict_with_fraction_trees(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict with extra trees on the gas fractions, to estimate the best accuracy of the paper's inputs."""
    inputs = compute_gas_fractions(impute_fault_gases(data.samples.raw))
    return _fit_and_predict_trees(inputs, data, config, split)


def _fit_and_predict_trees(inputs: np.ndarray, data: Dataset, config: Config, split: Split) -> np.ndarray:
    fit_indices = np.concatenate([split.train, split.validation])
    return predict_with_extra_trees(
        inputs[fit_indices], data.targets[fit_indices], inputs, len(data.outputs), config.seed
    )
