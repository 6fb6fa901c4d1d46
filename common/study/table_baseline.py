"""The standard baseline for tabular data: extra trees."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier


def predict_with_extra_trees(
    train_features: np.ndarray, train_targets: np.ndarray, features: np.ndarray, class_count: int, seed: int
) -> np.ndarray:
    """Fit extra trees on the training samples, and return the log-probabilities of `features`."""
    classifier = ExtraTreesClassifier(300, random_state=seed).fit(train_features, train_targets)
    probabilities = np.zeros((len(features), class_count))
    probabilities[:, classifier.classes_] = classifier.predict_proba(features)  # A fold can lack a class.
    return np.log(probabilities + 1e-6)
