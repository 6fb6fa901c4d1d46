"""The result of a finished row, and the metrics that claims are tested on."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.reporting.evaluation import compute_confusion_matrix
from common.reporting.intervals import PERCENT, PLAIN, Estimate, WeightedStatistic, create_weighted_mean
from common.study.experiment import Outcome, Row, Trial
from common.training.module import Module
from common.utils.text import format_count

# A function of (targets, outputs).
Statistic = Callable[[np.ndarray, np.ndarray], WeightedStatistic]
# Thresholds of `Result.training_fit`. The one for regression is lower, as its targets have irreducible noise.
CONSTANT_FIT_THRESHOLD = 0.1
MIN_CLASSIFICATION_FIT = 0.5
MIN_REGRESSION_FIT = 0.25
FIT_RULE = (
    f"A classifier counts as trained if it removes {MIN_CLASSIFICATION_FIT:.0%} of a constant prediction's "
    f"training error. A regression must remove {MIN_REGRESSION_FIT:.0%}, because its targets have noise that "
    "no network can fit. An exception is justified in its report, "
    f"and must still remove {CONSTANT_FIT_THRESHOLD:.0%}."
)


@dataclass(eq=False)
class Result:
    """The outcomes of all trials of one row."""

    data: Dataset
    row: Row
    trials: list[tuple[Trial, Outcome]]
    probe_name: str | None = None  # Metrics use this probe's outputs, but `training_fit` never does.

    @property
    def config(self) -> Config:
        """Return the config of the first trial."""
        trial, _ = self.trials[0]
        return trial.config

    @property
    def _first_outcome(self) -> Outcome:
        _, outcome = self.trials[0]
        return outcome

    @cached_property
    def trials_by_seed(self) -> list[list[tuple[Trial, Outcome]]]:
        """Return the trials of each seed, one per fold, in ascending order of seed."""
        by_seed = defaultdict(list)
        for trial, outcome in self.trials:
            by_seed[trial.config.seed].append((trial, outcome))
        return [by_seed[seed] for seed in sorted(by_seed)]

    def with_seeds_of(self, other: "Result") -> "Result":
        """Return this result under only the seeds that `other` has too."""
        trials = [trial for folds in self.trials_by_seed[: len(other.trials_by_seed)] for trial in folds]
        return replace(self, trials=trials)

    def with_probe_outputs(self, name: str) -> "Result":
        """Return this result with the probe outputs `name` in place of the model's outputs."""
        return replace(self, probe_name=name)

    def with_test_indices(self, indices: np.ndarray) -> "Result":
        """Return this result with `indices` as the test split of every trial."""
        trials = [
            (replace(trial, split=trial.split._replace(test=indices)), outcome)
            for trial, outcome in self.trials
        ]
        return replace(self, trials=trials)

    def get_predictions(self, split_name: str = "test") -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, for each seed, the sample indices of that split in all folds, and their outputs."""
        predictions = []
        for folds in self.trials_by_seed:
            fold_indices = []
            fold_outputs = []
            for trial, outcome in folds:
                indices = getattr(trial.split, split_name)
                fold_indices.append(indices)
                fold_outputs.append(self._get_outputs(outcome)[indices])
            predictions.append((np.concatenate(fold_indices), np.concatenate(fold_outputs)))
        return predictions

    def _get_outputs(self, outcome: Outcome) -> np.ndarray:
        outputs = outcome["probed"][self.probe_name] if self.probe_name else outcome["outputs"]
        return outputs.numpy()

    def estimate_statistic(
        self, statistic: Statistic, split_name: str = "test", bounds: tuple[float, float] = (0, 1)
    ) -> Estimate:
        """Estimate `statistic` on a split, with an interval over seeds and groups within `bounds`."""
        seed_statistics = [
            (indices, statistic(self.data.targets[indices], outputs))
            for indices, outputs in self.get_predictions(split_name)
        ]
        estimate = Estimate.from_samples(self.data.groups, seed_statistics, bounds)
        return replace(estimate, invalid_reason=self.underfit_reason)

    def estimate_over_seeds(
        self, values: np.ndarray, bounds: tuple[float, float] = (0, math.inf)
    ) -> Estimate:
        """Estimate a training metric, such as a point of a curve, from its `values` under each seed."""
        return replace(Estimate.from_repeats(values, bounds), invalid_reason=self.underfit_reason)

    @cached_property
    def training_fit(self) -> float:
        """Return the fraction of the best constant's training error that the models remove, on average."""
        fractions = []
        for trial, outcome in self.trials:
            targets = self.data.targets[trial.split.train]
            outputs = outcome["outputs"].numpy()[trial.split.train]
            if self.data.paper.quantities:
                error = np.square(outputs - targets).mean()
                constant_error = targets.var(0).mean()
            else:
                error = np.mean(outputs.argmax(1) != targets)
                constant_error = 1 - np.bincount(targets).max() / len(targets)
            fractions.append(max(0, 1 - np.nan_to_num(error, nan=np.inf) / max(constant_error, 1e-12)))
        return float(np.mean(fractions))

    @property
    def underfit_reason(self) -> str:
        """Return why the network is too underfitted for a comparison, or an empty string."""
        if self.row.estimator:
            return ""
        if self.training_fit < CONSTANT_FIT_THRESHOLD:
            return f"{self.row.name} learns no more than a constant"
        min_fit = MIN_REGRESSION_FIT if self.data.paper.quantities else MIN_CLASSIFICATION_FIT
        if self.training_fit < min_fit and not self.row.fit_exception:
            return f"{self.row.name} has not fitted its training data"
        return ""

    def score(self, split_name: str = "test") -> Estimate:
        """Estimate the accuracy on a split, or the mean squared error of a regression."""
        if self.data.paper.quantities:
            return self.estimate_statistic(
                lambda targets, outputs: create_weighted_mean(((outputs - targets) ** 2).mean(1)),
                split_name,
                (0, math.inf),
            )
        return self.estimate_statistic(
            lambda targets, outputs: create_weighted_mean(outputs.argmax(1) == targets), split_name
        )

    def get_epoch_curve(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the epochs and, for each seed, the mean over folds of a curve such as `loss/train`."""
        # Truncate to the shortest history, because a trial can stop early.
        epochs = min((outcome["history"]["epoch"] for _, outcome in self.trials), key=len)
        values = [
            np.mean([outcome["history"][name][: len(epochs)] for _, outcome in folds], axis=0)
            for folds in self.trials_by_seed
        ]
        return np.array(epochs), np.array(values)

    def get_step_curve(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return `get_epoch_curve` against optimizer steps, if `trainer.epoch_steps` is set."""
        epochs, values = self.get_epoch_curve(name)
        return epochs * (self.config.trainer.epoch_steps or 1), values

    @property
    def mean_history(self) -> dict[str, list[float]]:
        """Return the mean of each curve that all trials have, truncated to the trial that stopped first."""
        histories = [outcome["history"] for _, outcome in self.trials]
        shared_names = [name for name in histories[0] if all(name in history for history in histories)]
        validation_count = min(len(history.get("epoch", ())) for history in histories)
        return {
            name: np.mean([history[name][:validation_count] for history in histories], 0).tolist()
            for name in shared_names
        }

    @property
    def confusion_matrix(self) -> np.ndarray:
        """Return the confusion matrix of the test samples, summed over seeds and folds."""
        test_indices, outputs = map(np.concatenate, zip(*self.get_predictions(), strict=True))
        return compute_confusion_matrix(
            self.data.targets[test_indices], outputs.argmax(1), len(self.data.outputs)
        )

    @property
    def seconds_per_trial(self) -> float:
        """Return the mean seconds per trial. The models of a stacked ensemble share its time equally."""
        return self.estimate_seconds().value

    @property
    def parameter_count(self) -> int:
        return self._first_outcome["facts"]["weights"]

    def estimate_seconds(self) -> Estimate:
        """Estimate the seconds per trial: CPU time, which load barely affects, or wall time on a GPU."""
        time_key = "cpu_seconds" if self._first_outcome["facts"].get("device", "cpu") == "cpu" else "seconds"
        return Estimate.from_repeats(
            [np.mean([outcome[time_key] for _, outcome in folds]) for folds in self.trials_by_seed]
        )

    def load_module(self) -> Module:
        """Load the first trial's trained module. The row must have `keep_network`."""
        module = self.data.paper.load_module_type()(self.config, self.data.outputs)
        module.load_state_dict(self._first_outcome["weights"])
        return module.eval()

    @property
    def protocol(self) -> str:
        """Return a description of the evaluation protocol, such as "5 folds by well, 3 seeds"."""
        if self.row.splitter:
            grouping = self.row.splitter_description
        elif self.config.split.grouped:
            grouping = f"by {self.data.group_noun}"
        else:
            grouping = "at random"
        fold_count = len(self.trials_by_seed[0])
        scheme = f"{fold_count} folds" if fold_count > 1 else "split"
        return f"{scheme} {grouping}, {format_count(len(self.trials_by_seed), 'seed')}"

    def to_dict(self) -> dict[str, Any]:
        """Return this row's entry in `results.json`."""
        test_score = self.score()
        train_score = self.score("train")
        if self.data.paper.quantities:
            metric_name = "mse"
            test_text = f"MSE {PLAIN.format_estimate(test_score)}"
        else:
            metric_name = "accuracy"
            test_text = PERCENT.format_estimate(test_score)
        return {
            "protocol": self.protocol,
            "seeds": len(self.trials_by_seed),
            "listed": self.row.is_listed,
            "test": test_text,
            f"test_{metric_name}": test_score.to_dict(include_seeds=True),
            f"train_{metric_name}": train_score.to_dict(include_seeds=True),
            "fit": round(self.training_fit, 3),
            "fit_exception": self.row.fit_exception,
            "seconds": round(self.seconds_per_trial, 2),
            **self._first_outcome["facts"],
            "config": self.config.to_effective_dict(),
        }
