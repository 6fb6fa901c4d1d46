"""A synthetic dataset of oil tests, for offline use.

Each fault adds gases in typical proportions to a healthy background. The proportions vary widely, and the
total spans orders of magnitude. The simulation includes second faults, laboratory error and label noise.
"""

from pathlib import Path

import numpy as np

from common.inference.writers import write_csv
from papers.dga.standards.gases import CLASSES, FAULT_GASES

BACKGROUND_PPM = np.array([10, 7, 4, 3, 0.03])
# The typical percentages of H2, CH4, C2H6, C2H4 and C2H2 that each fault generates.
FAULT_GAS_PERCENTAGES = {
    "PD": (90, 7, 2, 0.5, 0.02),
    "D1": (50, 9, 2, 7, 32),
    "D2": (36, 13, 3, 22, 26),
    "T12": (14, 38, 20, 28, 0.05),
    "T3": (10, 27, 8, 54, 1),
}
SAMPLES_PER_CLASS = 100
SECOND_FAULT_PROBABILITY = 0.15
LABEL_NOISE_PROBABILITY = 0.04
LABORATORY_LOG_STD = 0.1


def simulate_samples(
    rng: np.random.Generator, samples_per_class: int = SAMPLES_PER_CLASS
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fault gases in ppm and the label of each simulated sample."""
    labels = rng.permutation(np.repeat(list(CLASSES), samples_per_class))
    shape = len(labels), len(FAULT_GASES)

    def sample_fault_gases(faults: np.ndarray, median_ppm: float) -> np.ndarray:
        fractions = np.array([FAULT_GAS_PERCENTAGES.get(fault, (0,) * 5) for fault in faults]) / 100
        return fractions * rng.lognormal(0, 0.6, shape) * median_ppm * rng.lognormal(0, 1.3, (len(faults), 1))

    has_second_fault = rng.random(len(labels)) < SECOND_FAULT_PROBABILITY
    second_faults = np.where(has_second_fault, rng.permutation(labels), "")
    gases = BACKGROUND_PPM * rng.lognormal(0, 0.9, shape) + sample_fault_gases(labels, 500)
    gases += sample_fault_gases(second_faults, 100) * (labels != "normal")[:, None]
    gases *= rng.lognormal(0, LABORATORY_LOG_STD, shape)
    has_random_label = rng.random(len(labels)) < LABEL_NOISE_PROBABILITY
    return gases.round(1), np.where(has_random_label, rng.permutation(labels), labels)


def write_dataset(directory: Path, seed: int) -> None:
    """Write the simulated dataset to `samples.csv` in `directory`."""
    gases, labels = simulate_samples(np.random.default_rng(seed))
    write_csv(
        directory / "samples.csv",
        dict(zip(FAULT_GASES, gases.T.tolist(), strict=True)) | {"label": labels.tolist()},
    )
