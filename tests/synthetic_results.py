"""Synthetic study results with given accuracies, times and curves, created without training."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch

from common.data.dataset import Dataset
from common.data.samples import Samples
from common.data.sampling import Sampling
from common.data.splits import Split
from common.reporting.claims import HOLDS
from common.study.experiment import Trial
from common.study.results import Result

SAMPLE_COUNT = 1000


@dataclass
class Performance:
    """The performance of every trial of one row. An accuracy is a scalar, or one value for each sample."""

    test_accuracy: float | np.ndarray = 0.5
    train_accuracy: float = 1
    seconds: float = 10
    history: dict[str, np.ndarray] = field(default_factory=dict)
    probe_outputs: dict[str, np.ndarray] | Callable[[int], dict[str, np.ndarray]] = field(
        default_factory=dict
    )


def make_dataset(paper, classes=("a", "b", "c", "d"), groups=None, source="synthetic"):
    """Return a dataset without content. By default each sample is a group of its own."""
    attributes = {"sampling": Sampling(), "__module__": type(paper).__module__}
    paper = type(type(paper).__name__, (type(paper),), attributes)(paper.option_values)
    ids = [str(index) for index in range(SAMPLE_COUNT)]
    rng = np.random.default_rng(0)
    if paper.quantities:
        targets = rng.uniform(-1, 1, (SAMPLE_COUNT, len(paper.quantities))).tolist()
    else:
        targets = rng.choice(classes, SAMPLE_COUNT).tolist()
    return Dataset(paper, [source], Samples(ids, ids, targets, groups or ids), ids)


def make_outputs(data, accuracy):
    """Return outputs that are correct at the rate `accuracy`. A higher rate keeps every correct output."""
    is_correct = np.random.default_rng(1).random(len(data.samples)) < accuracy
    if data.paper.quantities:
        return data.targets + 0.5 * ~is_correct[:, None]
    class_count = len(data.outputs)
    return 4 * np.eye(class_count)[(data.targets + ~is_correct) % class_count]


def make_results(study, performances, overrides=None):
    """Return a result for each row of `study`. Even samples train, and odd ones are tested."""
    rows = study.rows()
    assert set(performances) <= {row.name for row in rows}
    rng = np.random.default_rng(2)
    results = {}
    for row in rows:
        config = study.data.paper.config(row.recipe).changed({**(overrides or {}), **row.overrides})
        results[row.name] = _make_result(
            study.data, row, config, performances.get(row.name, Performance()), rng
        )
    return results


def _make_result(data, row, config, performance, rng):
    indices = np.arange(len(data.samples))
    split = Split(indices[::2], indices[:0], indices[1::2])
    outputs = make_outputs(data, np.where(indices % 2, performance.test_accuracy, performance.train_accuracy))
    trials = []
    for seed in range(row.seed_count):
        jitter = rng.normal(1, 0.001)  # Without variance across seeds, a time or a curve has no interval.
        probe_outputs = performance.probe_outputs
        if callable(probe_outputs):
            probe_outputs = probe_outputs(seed)
        history = performance.history.items()
        outcome = {
            "outputs": torch.tensor(outputs),
            "history": {name: curve if name == "epoch" else curve * jitter for name, curve in history},
            "facts": {},
            "probed": {name: torch.tensor(values) for name, values in probe_outputs.items()},
            "cpu_seconds": performance.seconds * jitter,
        }
        trials.append((Trial(row, config.changed({"seed": seed}), split), outcome))
    return Result(data, row, trials)


def assert_all_hold(claims, expected_count):
    """Assert that there are `expected_count` claims, and that each holds with all its subclaims."""
    all_claims = [member for claim in claims for member in (claim, *claim.subclaims)]
    failures = {
        claim.text: (claim.verdict, claim.comparison_text) for claim in all_claims if claim.verdict != HOLDS
    }
    assert not failures, failures
    assert len(claims) == expected_count, len(claims)
