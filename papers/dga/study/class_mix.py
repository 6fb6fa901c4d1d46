"""The test of whether the paper's imbalanced class mix explains its accuracy.

Our copy of the paper lacks its table of class counts, so the mixes here are inferred from its text:

- The BPNN's test accuracy of 85.593% is 101 of 118 records, which leaves 17 errors.
- The BPNN recalls 50% of D1, and does "poorly" on normal, PD and D1. If that means at most 50% for each,
  those classes have at most 34 test records together. D1 has an even count, and so at least 2.
- The paper calls its classes imbalanced, and attributes its baselines' high ROC areas to that and to their
  results on D2 and T3. Those two are therefore the largest classes.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.stats import binom

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.reporting.claims import OURS, Claim, higher
from common.reporting.html import Section, Table, Text
from common.reporting.intervals import PERCENT, Estimate, WeightedStatistic
from common.study.plan import Results, Row
from common.study.results import Result
from papers.dga.standards.gases import CLASSES
from papers.dga.study.baselines import predict_with_fraction_trees
from papers.dga.study.experiments import (
    CNN,
    FOLD_COUNT,
    MIN_SEED_COUNT,
    PAPER_ACCURACY,
    PAPER_TEST_COUNT,
    PAPER_TRAIN_COUNT,
    TREES_ON_FRACTIONS,
    VARIANT_OVERRIDES,
)

# The number of test records of each class.
ClassMix = Mapping[str, int]
# Normal, PD and D1 range from the 34 records that the text allows down to a D1 of 2 records.
INFERRED_MIXES: dict[str, ClassMix] = {
    "mild": {"normal": 12, "PD": 12, "D1": 10, "D2": 30, "T12": 24, "T3": 30},
    "medium": {"normal": 7, "PD": 7, "D1": 4, "D2": 38, "T12": 24, "T3": 38},
    "strong": {"normal": 4, "PD": 4, "D1": 2, "D2": 44, "T12": 20, "T3": 44},
}
# A mix is plausible if `LARGEST_CLASSES` are its largest, and each class count lies within these limits.
LARGEST_CLASSES = "D2", "T3"
MIN_CLASS_COUNT = 2
MAX_CLASS_COUNT = PAPER_TEST_COUNT // 2  # This is our assumption. The text gives no upper limit.
MIN_SAMPLES_PER_CLASS = 10


def supports_class_mixes(data: Dataset) -> bool:
    """Return whether `data` has exactly the paper's classes, each with at least `MIN_SAMPLES_PER_CLASS`."""
    return set(data.outputs) == set(CLASSES) and np.bincount(data.targets).min() >= MIN_SAMPLES_PER_CLASS


def format_mix_experiment_name(model_name: str, mix_name: str) -> str:
    """Return the name of the experiment that trains `model_name` under the mix `mix_name`."""
    return f"{model_name}, trained under the {mix_name} mix"


def build_mix_experiments() -> list[Row]:
    """Return the CNN and extra trees, trained under each inferred mix."""
    return [
        Row(
            format_mix_experiment_name(model_name, mix_name),
            VARIANT_OVERRIDES,
            splitter=partial(split_with_mix, mix),
            splitter_description="at random",
            seed_count=MIN_SEED_COUNT,
            estimator=estimator,
            is_listed=False,  # The list of experiments would show the accuracy under the dataset's own mix.
        )
        for mix_name, mix in INFERRED_MIXES.items()
        for model_name, estimator in ((CNN, None), (TREES_ON_FRACTIONS, predict_with_fraction_trees))
    ]


def split_with_mix(mix: ClassMix, data: Dataset, config: Config) -> list[Split]:
    """Return random folds whose training samples are subsampled to `mix`. Test samples are unchanged.

    A fold trains on about `PAPER_TRAIN_COUNT` samples, or on fewer if a class has too few for its fraction.
    """
    rng = np.random.default_rng(config.seed)
    class_fractions = _compute_class_fractions(mix, data.outputs)
    splits = []
    for split in data.create_folds(config, FOLD_COUNT):
        indices_by_class = [
            split.train[data.targets[split.train] == class_index] for class_index in range(len(data.outputs))
        ]
        available_counts = np.array(list(map(len, indices_by_class)))
        train_count = min(PAPER_TRAIN_COUNT, (available_counts / class_fractions).min())
        class_counts = np.round(train_count * class_fractions).clip(min=1).astype(int)
        sampled_indices = [
            rng.permutation(indices)[:count]
            for indices, count in zip(indices_by_class, class_counts, strict=True)
        ]
        splits.append(split._replace(train=np.sort(np.concatenate(sampled_indices))))
    return splits


def _compute_class_fractions(mix: ClassMix, labels: list[str]) -> np.ndarray:
    return np.array([mix.get(label, 0) for label in labels]) / sum(mix.values())


def estimate_mix_accuracy(result: Result, mix: ClassMix) -> Estimate:
    """Estimate the accuracy on a test set with the classes of `mix`: the weighted mean of the recalls."""
    class_fractions = _compute_class_fractions(mix, result.data.outputs)

    def create_statistic(targets: np.ndarray, logits: np.ndarray) -> WeightedStatistic:
        class_masks = np.eye(len(class_fractions))[targets]
        correct_masks = class_masks * (logits.argmax(1) == targets)[:, None]
        return lambda weights: (weights @ correct_masks) / (weights @ class_masks) @ class_fractions

    return result.estimate_statistic(create_statistic)


def compute_recalls(result: Result) -> dict[str, float]:
    """Return the test recall of each class, over all seeds."""
    counts = result.confusion_matrix
    return dict(zip(result.data.outputs, (counts.diagonal() / counts.sum(1)).tolist(), strict=True))


def find_best_mix(recalls: Mapping[str, float]) -> ClassMix:
    """Return the plausible mix of `PAPER_TEST_COUNT` records that has the best accuracy with `recalls`."""
    unit_vectors = dict(zip(recalls, np.eye(len(recalls)), strict=True))
    count_differences = [
        unit_vectors[large_label] - unit_vectors[label]
        for large_label in LARGEST_CLASSES
        for label in recalls
        if label not in LARGEST_CLASSES
    ]
    solution = milp(
        -np.array(list(recalls.values())),
        integrality=np.ones(len(recalls)),
        bounds=Bounds(MIN_CLASS_COUNT, MAX_CLASS_COUNT),
        constraints=[
            LinearConstraint(np.ones(len(recalls)), PAPER_TEST_COUNT, PAPER_TEST_COUNT),
            LinearConstraint(np.array(count_differences), lb=0),
        ],
    )
    return dict(zip(recalls, np.round(solution.x).astype(int).tolist(), strict=True))


def estimate_accuracy_bound(result: Result) -> Estimate:
    """Estimate the best accuracy of any plausible mix. It is optimistic: the test recalls select the mix."""
    return estimate_mix_accuracy(result, find_best_mix(compute_recalls(result)))


def compute_constant_accuracy(mix: ClassMix) -> float:
    """Return the accuracy of always predicting the largest class of `mix`."""
    return max(mix.values()) / sum(mix.values())


def compute_pass_probability(accuracy: float) -> float:
    """Return the probability that a model with `accuracy` exceeds `PAPER_ACCURACY` in the paper's test."""
    return float(binom.sf(int(PAPER_ACCURACY * PAPER_TEST_COUNT), PAPER_TEST_COUNT, accuracy))


def _estimate_trained_accuracies(results: Results, model_name: str = CNN) -> dict[str, Estimate]:
    """Estimate the accuracy of `model_name` when it is trained and tested under each inferred mix."""
    return {
        mix_name: estimate_mix_accuracy(results[format_mix_experiment_name(model_name, mix_name)], mix)
        for mix_name, mix in INFERRED_MIXES.items()
    }


def _list_cnn_results(results: Results) -> list[Result]:
    """List the results of the CNN under the dataset's own mix, and under each inferred mix."""
    return [results[CNN], *(results[format_mix_experiment_name(CNN, name)] for name in INFERRED_MIXES)]


def evaluate_mix_claims(results: Results) -> Iterator[Claim]:
    """Yield, for each inferred mix, our claim that it gives the paper's accuracy."""
    for mix_name, accuracy in _estimate_trained_accuracies(results).items():
        text = f"Under the inferred {mix_name} class mix, the CNN tests above the paper's 90%"
        yield higher(text, OURS, accuracy, Estimate.from_exact_value(PAPER_ACCURACY))


def describe_mix_findings(results: Results) -> list[str]:
    """Return the conclusion on the class mix and its evidence, or nothing if a CNN is untrained."""
    cnn_results = _list_cnn_results(results)
    if any(result.underfit_reason for result in cnn_results):
        return []
    dataset_accuracy = results[CNN].score()
    mix_accuracies = _estimate_trained_accuracies(results)
    accuracy_texts = [
        f"{PERCENT.format_estimate(accuracy)} under the {mix_name} one "
        f"(a constant gets {compute_constant_accuracy(INFERRED_MIXES[mix_name]):.0%})"
        for mix_name, accuracy in mix_accuracies.items()
    ]
    best_mix_name = max(mix_accuracies, key=lambda mix_name: mix_accuracies[mix_name].value)
    pass_probability = compute_pass_probability(mix_accuracies[best_mix_name].value)
    dataset_bound, *mix_bounds = map(estimate_accuracy_bound, cnn_results)
    mix_bound = max(mix_bounds, key=lambda bound: bound.value)
    conclusion = _describe_conclusion(dataset_accuracy, mix_accuracies, [dataset_bound, *mix_bounds])
    d1_recall = compute_recalls(results[format_mix_experiment_name(CNN, best_mix_name)])["D1"]
    return [
        f"{conclusion} Our copy of the paper lacks its class counts, so three imbalanced mixes are inferred "
        f"from its text. The CNN gets {PERCENT.format_value(dataset_accuracy.value)} under the dataset's own "
        f"mix. Trained and tested under an inferred mix, it gets {', '.join(accuracy_texts[:-1])} and "
        f"{accuracy_texts[-1]}.",
        f"The best accuracy that any plausible mix could give is {PERCENT.format_estimate(dataset_bound)} "
        "with the per-class recalls of the CNN that is trained under the dataset's own mix, and "
        f"{PERCENT.format_estimate(mix_bound)} with those of one that is trained under an inferred mix. "
        f"Under the {best_mix_name} mix, one test of {PAPER_TEST_COUNT} records, as in the paper, exceeds "
        f"90% with a probability of {pass_probability:.0%}. The CNN then recalls {d1_recall:.0%} of D1, "
        "where the paper reports 100%.",
    ]


def _describe_conclusion(
    dataset_accuracy: Estimate, mix_accuracies: Mapping[str, Estimate], bounds: list[Estimate]
) -> str:
    """Describe whether the intervals of `mix_accuracies`, or else of `bounds`, reach `PAPER_ACCURACY`."""

    def is_paper_accuracy_reached(accuracy: Estimate) -> bool:
        _, high = accuracy.interval
        return high >= PAPER_ACCURACY

    if is_paper_accuracy_reached(dataset_accuracy):
        return "The paper's 90% needs no class imbalance on this dataset."
    mix_names = [name for name, accuracy in mix_accuracies.items() if is_paper_accuracy_reached(accuracy)]
    if mix_names:
        return (
            "Class imbalance can explain the paper's 90%: our interval reaches it under "
            f"{len(mix_names)} of {len(mix_accuracies)} mixes ({', '.join(mix_names)})."
        )
    best_accuracy = max(accuracy.value for accuracy in mix_accuracies.values())
    explained_gap = max(0, best_accuracy - dataset_accuracy.value)
    bound_text = "No other plausible mix reaches it either."
    if any(map(is_paper_accuracy_reached, bounds)):
        bound_text = "The most favorable plausible mix could reach it."
    return (
        f"An inferred class mix explains up to {PERCENT.format_difference(explained_gap)} of the "
        f"{PERCENT.format_difference(PAPER_ACCURACY - dataset_accuracy.value)} between our CNN and the "
        f"paper's 90%, but none reaches 90%. {bound_text}"
    )


def build_mix_section(results: Results) -> Section:
    """Return the report section with the accuracy under each inferred mix, and its upper bounds."""
    introduction = Text(
        f"The paper calls its classes imbalanced. Its text implies {PAPER_TEST_COUNT} test records, of which "
        "D2 and T3 have the most, and normal, PD and D1 about 34 at most. The three mixes are inferred from "
        "that, and are not the paper's own counts."
    )
    return Section("The class mix", [introduction, _build_mix_table(results), _build_bound_table(results)])


def _format_mix(mix: ClassMix) -> str:
    return ", ".join(f"{label}\N{NO-BREAK SPACE}{mix[label]}" for label in CLASSES)


def _build_mix_table(results: Results) -> Table:
    cnn_accuracies = _estimate_trained_accuracies(results)
    tree_accuracies = _estimate_trained_accuracies(results, TREES_ON_FRACTIONS)
    header = (
        "Inferred mix",
        "Test records",
        "Constant",
        "CNN, only tested under it",
        "CNN, trained under it",
        "Extra trees, trained under it",
        "One test exceeds 90%",
    )
    rows = [
        (
            mix_name,
            _format_mix(mix),
            PERCENT.format_value(compute_constant_accuracy(mix)),
            PERCENT.format_estimate(estimate_mix_accuracy(results[CNN], mix)),
            PERCENT.format_estimate(cnn_accuracies[mix_name]),
            PERCENT.format_estimate(tree_accuracies[mix_name]),
            f"{compute_pass_probability(cnn_accuracies[mix_name].value):.0%}",
        )
        for mix_name, mix in INFERRED_MIXES.items()
    ]
    caption = (
        "Test accuracy, with each class's recall weighted by the mix. A model that is trained under a mix "
        f"has up to {PAPER_TRAIN_COUNT} training records, as in the paper. The last column is the binomial "
        f"probability for that CNN on {PAPER_TEST_COUNT} records."
    )
    return Table(header, rows, caption)


def _build_bound_table(results: Results) -> Table:
    rows = []
    for mix_name, result in zip(("dataset's own", *INFERRED_MIXES), _list_cnn_results(results), strict=True):
        recalls = compute_recalls(result)
        best_mix = find_best_mix(recalls)
        rows.append(
            (
                mix_name,
                *(f"{recalls[label]:.0%}" for label in CLASSES),
                _format_mix(best_mix),
                PERCENT.format_value(compute_constant_accuracy(best_mix)),
                PERCENT.format_estimate(estimate_mix_accuracy(result, best_mix)),
            )
        )
    caption = (
        "The CNN's recall of each class, and the best accuracy that a plausible mix gives with them. In a "
        f"plausible mix, {' and '.join(LARGEST_CLASSES)} are the largest classes, and each class has "
        f"{MIN_CLASS_COUNT} to {MAX_CLASS_COUNT} records. The bound is optimistic, because the test recalls "
        "select its mix. No mix of any kind exceeds a row's highest recall."
    )
    return Table(("Training mix", *CLASSES, "Best plausible mix", "Constant", "Bound"), rows, caption)
