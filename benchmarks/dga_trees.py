"""`python dga_trees.py TREES.pkl GASES.csv LABELS.csv`: the baseline for the speed of `predict`.

It imports nothing from this project, so that its start-up is that of a user's own script.
"""

import csv
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np

GASES = "H2", "CH4", "C2H6", "C2H4", "C2H2"


def read_gases(path: Path) -> np.ndarray:
    with path.open(newline="") as file:
        return np.array([[float(row[gas]) for gas in GASES] for row in csv.DictReader(file)])


def compute_features(gases: np.ndarray) -> np.ndarray:
    """Return the fractions, log concentrations and log ratios of `gases`."""
    logs = np.log(gases + 0.1)
    first, second = np.triu_indices(len(GASES), 1)
    fractions = gases / gases.sum(1, keepdims=True).clip(min=1e-12)
    return np.column_stack([fractions, logs, logs[:, first] - logs[:, second]])


def predict_labels(trees: Any, gases: np.ndarray) -> np.ndarray:
    return trees.predict(compute_features(gases))


if __name__ == "__main__":
    trees_path, input_path, output_path = map(Path, sys.argv[1:])
    labels = predict_labels(pickle.loads(trees_path.read_bytes()), read_gases(input_path))
    output_path.write_text("\n".join(["label", *labels.tolist(), ""]))
