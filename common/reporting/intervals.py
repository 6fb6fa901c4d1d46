"""95% confidence intervals that include the variance across test groups and across seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit, stdtrit

RESAMPLE_COUNT = 400
CONFIDENCE = 0.95

# A function from sample weights of the shape (resample, sample) to a metric's value for each resample.
WeightedStatistic = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Estimate:
    """A metric's value for each seed, and its mean over seeds for each bootstrap resample of the groups.

    Estimates from one dataset share their resamples and seeds, so `a - b` is a paired difference.
    """

    by_seed: np.ndarray
    by_resample: np.ndarray
    group_count: float = math.inf
    bounds: tuple[float, float] = (-math.inf, math.inf)
    sample_count: float = math.inf  # Finite only for a proportion or a difference of proportions.
    is_exact: bool = False
    invalid_reason: str = ""  # If set, no comparison with this estimate gets a verdict.

    @classmethod
    def from_repeats(
        cls, values: Sequence[float] | np.ndarray, bounds: tuple[float, float] = (0, math.inf)
    ) -> Self:
        """Create an estimate that does not depend on the test samples, such as a time.

        A single repeat has an unknown variance, so its interval is `bounds`.
        """
        group_count = math.inf if len(values) > 1 else 1
        return cls(np.asarray(values, float), np.zeros(RESAMPLE_COUNT), group_count, bounds)

    @classmethod
    def from_exact_value(cls, value: float) -> Self:
        """Create an estimate without variance, such as a model's size."""
        return cls(np.array([value], float), np.zeros(RESAMPLE_COUNT), is_exact=True)

    @classmethod
    def from_samples(
        cls,
        groups: np.ndarray,
        seed_statistics: Sequence[tuple[np.ndarray, WeightedStatistic]],
        bounds: tuple[float, float],
    ) -> Self:
        """Bootstrap a statistic over groups.

        `groups` holds the group index of every sample in the dataset. `seed_statistics` holds the test
        indices and the statistic of each seed.
        """
        # Exponential weights (the Bayesian bootstrap) never drop a class that has few groups.
        weights = np.random.default_rng(0).standard_exponential(
            (RESAMPLE_COUNT + 1, groups.max() + 1), np.float32
        )
        weights[0] = 1  # The first row gives the unweighted value.
        weight_chunks = np.array_split(weights, 1 + len(groups) // 20_000)
        values = np.array(
            [
                np.concatenate([statistic(chunk[:, groups[test_indices]]) for chunk in weight_chunks])
                for test_indices, statistic in seed_statistics
            ]
        )
        all_test_indices = np.unique(np.concatenate([test_indices for test_indices, _ in seed_statistics]))
        return cls(
            by_seed=values[:, 0],
            by_resample=values[:, 1:].mean(0),
            group_count=len(np.unique(groups[all_test_indices])),
            bounds=bounds,
            sample_count=len(all_test_indices) if bounds == (0, 1) else math.inf,
        )

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    @property
    def interval(self) -> tuple[float, float]:
        return self.compute_interval(CONFIDENCE)

    def compute_interval(self, confidence: float) -> tuple[float, float]:
        """Return Student's t interval for the sum of the variances across groups and across seeds.

        The degrees of freedom follow the Welch-Satterthwaite equation.
        """
        if self.is_exact:
            return self.value, self.value
        if self.group_count < 2:
            return self.bounds
        seed_count = len(self.by_seed)
        value = self.value
        tail_probability = (1 - confidence) / 2
        # With g groups, the Bayesian bootstrap underestimates the variance by the factor (g - 1) / (g + 1).
        bias_correction = 1 + 2 / (self.group_count - 1)
        # Each component is a variance and its degrees of freedom.
        components = [(float(self.by_resample.var()) * bias_correction, self.group_count - 1)]
        if seed_count > 1:
            components.append((float(self.by_seed.var(ddof=1)) / seed_count, seed_count - 1))
        variance = sum(component for component, _ in components)
        if variance <= (1e-6 * value) ** 2 + 1e-20:
            return self._compute_zero_variance_interval(tail_probability)
        denominator = sum(component**2 / degrees for component, degrees in components)
        pooled_degrees = variance**2 / max(denominator, 1e-300)
        half_width = float(stdtrit(pooled_degrees, 1 - tail_probability)) * math.sqrt(variance)
        if seed_count == 2:
            # Two seeds can agree by chance, which inflates the pooled degrees of freedom.
            half_width = math.sqrt(
                sum(
                    stdtrit(degrees, 1 - tail_probability) ** 2 * component
                    for component, degrees in components
                )
            )
        if self.bounds == (0, 1):
            # The error of a proportion is skewed, but nearly symmetric on the logit scale.
            half_width /= value * (1 - value)
            return float(expit(logit(value) - half_width)), float(expit(logit(value) + half_width))
        if self.bounds == (0, math.inf) and math.isfinite(self.group_count):
            # A few groups cause most of an error metric. A test split without them underestimates both the
            # metric and its variance, so the upper half of the log-scale interval is widened.
            upper_log_width = min(half_width / value * (1 + 2 * math.sqrt(variance) / value), 50)
            return value * math.exp(-half_width / value), value * math.exp(upper_log_width)
        # The minimum width matters for two models that differ on only one or two samples.
        half_width = max(half_width, -math.log(tail_probability) / self.sample_count)
        lower_bound, upper_bound = self.bounds
        return max(value - half_width, lower_bound), min(value + half_width, upper_bound)

    def _compute_zero_variance_interval(self, tail_probability: float) -> tuple[float, float]:
        """Return the exact binomial interval for a proportion, and `bounds` for any other metric.

        An observed variance of zero does not imply that the value is certain.
        """
        if math.isinf(self.sample_count):
            return self.bounds
        half_width = 1 - tail_probability ** (1 / self.group_count)
        lower_bound, upper_bound = self.bounds
        return max(self.value - half_width, lower_bound), min(self.value + half_width, upper_bound)

    @classmethod
    def from_mean(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        """Average `estimates`, which must share their seeds and resamples."""
        return replace(
            estimates[0],
            by_seed=np.mean([estimate.by_seed for estimate in estimates], 0),
            by_resample=np.mean([estimate.by_resample for estimate in estimates], 0),
            invalid_reason=next(
                (estimate.invalid_reason for estimate in estimates if estimate.invalid_reason), ""
            ),
        )

    def extrapolate(self, group_factor: float, seed_factor: float) -> "Estimate":
        """Return the estimate that the same means and variances give on that many more groups and seeds."""
        seed_count = len(self.by_seed)
        by_seed = self.by_seed
        if seed_count > 1:
            offsets = np.arange(round(seed_count * seed_factor), dtype=float)
            by_seed = self.value + (offsets - offsets.mean()) / offsets.std(ddof=1) * by_seed.std(ddof=1)
        return replace(
            self,
            by_seed=by_seed,
            by_resample=self.by_resample / math.sqrt(group_factor),
            group_count=self.group_count * group_factor,
            sample_count=self.sample_count * group_factor,
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Return the paired difference. Both estimates must have the same seeds, unless one is exact."""
        return Estimate(
            self.by_seed - other.by_seed,
            self.by_resample - other.by_resample,
            min(self.group_count, other.group_count),
            sample_count=min(self.sample_count, other.sample_count),
            is_exact=self.is_exact and other.is_exact,
            invalid_reason=self.invalid_reason or other.invalid_reason,
        )

    def to_dict(self, include_seeds: bool = False) -> dict[str, Any]:
        """Return the value and the interval for JSON, and with `include_seeds` the value of each seed."""
        numbers = zip(("value", "low", "high"), (self.value, *self.interval), strict=True)
        summary = {name: _round_for_json(number) for name, number in numbers}
        seed_values = {"by_seed": list(map(_round_for_json, self.by_seed.tolist()))} if include_seeds else {}
        return {**summary, **seed_values}


def _round_for_json(number: float) -> float | None:
    return round(number, 6) if math.isfinite(number) else None


def create_weighted_mean(values: np.ndarray) -> WeightedStatistic:
    """Return the statistic that is the weighted mean of the per-sample `values`."""
    return lambda weights: weights @ values.astype(float) / weights.sum(1, dtype=float)


@dataclass(frozen=True)
class Unit:
    """The display format of one kind of metric."""

    scale: float = 1
    digits: int = 3
    suffix: str = ""
    difference_suffix: str | None = None
    is_proportion: bool = False  # Whether the metric lies between 0 and 1, which decides a claim's margin.

    def format_value(self, value: float) -> str:
        return f"{value * self.scale:,.{self.digits}f}{self.suffix}"

    def format_difference(self, value: float, is_signed: bool = False) -> str:
        sign_format = "+z" if is_signed else ""
        return f"{value * self.scale:{sign_format},.{self.digits}f}{self.difference_suffix or self.suffix}"

    def format_estimate(self, estimate: Estimate, is_difference: bool = False) -> str:
        """Format `estimate` as `value (low to high)`. An exact or unbounded estimate has no interval."""
        sign_format = "+z" if is_difference else "z"
        suffix = self.difference_suffix if is_difference and self.difference_suffix else self.suffix
        numbers = estimate.value, *estimate.interval
        value, low, high = (f"{number * self.scale:{sign_format},.{self.digits}f}" for number in numbers)
        if estimate.is_exact or not all(map(math.isfinite, numbers)):
            return f"{value}{suffix}"
        return f"{value}{suffix} ({low} to {high})"


PERCENT = Unit(100, 1, "%", " points", is_proportion=True)
AREA = Unit(is_proportion=True)  # The area under a ROC or precision-recall curve.
PLAIN = Unit()
SECONDS = Unit(1, 1, " s")
