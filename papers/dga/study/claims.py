"""The paper's claims, evaluated on the results of the experiments."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.reporting.claims import OURS, Claim, combine_claims, different, higher, lower, mark_as_extra, same
from common.reporting.headline import Baseline, Headline
from common.reporting.html import Section
from common.reporting.intervals import AREA, PERCENT, PLAIN, Estimate, Unit, create_weighted_mean
from common.reporting.roc import create_average_precision_statistic, create_roc_auc_statistic
from common.study.plan import Results, Row, Study
from common.study.results import Result
from papers.dga.data.preprocess import impute_fault_gases
from papers.dga.standards import classical_methods
from papers.dga.standards.gases import NORMAL
from papers.dga.study import class_mix, experiments, plots
from papers.dga.study.experiments import BPNN, CNN, PAPER_ACCURACY, REFERENCE, SVM, UNSEEN_SUFFIX
from papers.dga.study.metrics import estimate_training_loss, select_common_seeds
from papers.dga.study.subsample import (
    SUBSAMPLED,
    SUBSAMPLED_AS_FRACTIONS,
    UncleanedLiteratureStudy,
    build_accuracy_table,
    build_subsample_experiment,
)

PAPER_BPNN_ACCURACY = 0.85593
# The paper finds this learning rate the worst, so a collapse at it is evidence.
MAX_LEARNING_RATE = max(experiments.LEARNING_RATES)
RATIO_METHODS = {
    "IEC 60599": classical_methods.classify_iec_60599,
    "Rogers": classical_methods.classify_rogers,
    "the three-ratio code": classical_methods.classify_dlt_722,
}


class DGAStudy(Study):
    """The reproduction of the paper's experiments."""

    quick: ClassVar = {"trainer.epochs": 250, "trainer.check_every": 10}
    stackable_keys = ("network.kernels", "network.dropout")
    padding_keys: ClassVar = {"network.kernels": "network.padded_kernels"}
    preface = "Every sample is tested, in three folds. The CNN's variants and sweeps take 9 steps an epoch."

    @classmethod
    def parts(cls, data: Dataset, config: Config) -> list[Study]:
        uncleaned_studies = (
            [UncleanedLiteratureStudy.from_literature(data, config)] if data.source == "literature" else []
        )
        return [cls(data.trainable(config.preprocess)), *uncleaned_studies]

    def rows(self) -> list[Row]:
        return [
            *experiments.build_experiments(self.data),
            build_subsample_experiment(),
            build_subsample_experiment(SUBSAMPLED_AS_FRACTIONS),
            *(class_mix.build_mix_experiments() if self.has_class_mixes else []),
        ]

    @property
    def has_class_mixes(self) -> bool:
        return class_mix.supports_class_mixes(self.data)

    def findings(self, results: Results) -> list[str]:
        return class_mix.describe_mix_findings(results) if self.has_class_mixes else []

    def headline(self, results: Results) -> Headline:
        tree_accuracy = PERCENT.format_estimate(results[experiments.TREES_ON_FRACTIONS].score())
        sources = "blocks of the sheet" if self.data.source == "literature" else "units"
        return Headline(
            "a lower bound on its CNN's test accuracy",
            PAPER_ACCURACY,
            results[CNN].score(),
            f"on random folds of {self.name}",
            results[CNN + UNSEEN_SUFFIX].score(),
            f"on unseen {sources}",
            baseline=_select_trivial_baseline(results),
            new_group_baseline=_select_trivial_baseline(results, UNSEEN_SUFFIX),
            remark=f"From the same five shares, extra trees get {tree_accuracy}.",
        )

    def claims(self, results: Results) -> list[Claim]:
        evaluators = (
            self._evaluate_model_claims,
            self._evaluate_ratio_method_claims,
            _evaluate_kernel_count_claims,
            _evaluate_architecture_claims,
            _evaluate_learning_rate_claims,
            _evaluate_cluster_claims,
            _evaluate_input_claims,
        )
        claims = [claim for evaluate in evaluators for claim in evaluate(results)]
        return [*claims, *(class_mix.evaluate_mix_claims(results) if self.has_class_mixes else [])]

    def main_claims(self, results: Results) -> list[Claim]:
        return [
            *self._evaluate_model_claims(results),
            *self._evaluate_ratio_method_claims(results),
            *_evaluate_cluster_claims(results),
        ]

    def sections(self, results: Results) -> list[Section]:
        accuracy_table = build_accuracy_table(
            results,
            [
                CNN,
                experiments.TREES_ON_FRACTIONS,
                experiments.TREES_ON_CONCENTRATIONS,
                SUBSAMPLED,
                SUBSAMPLED_AS_FRACTIONS,
            ],
        )
        return [
            *([class_mix.build_mix_section(results)] if self.has_class_mixes else []),
            *plots.build_sections(results),
            Section("What limits the accuracy", [accuracy_table]),
        ]

    def _evaluate_model_claims(self, results: Results) -> Iterator[Claim]:
        """Yield the claims that compare the CNN, the BPNN and the SVM."""
        cnn, bpnn, svm = (results[name] for name in experiments.MODELS)

        def compare_with_baselines(
            text: str,
            estimate_metric: Callable[[Result], Estimate],
            paper_values: tuple[str, str, str],
            paper_effects: tuple[float, float],
            unit: Unit = PERCENT,
        ) -> Claim:
            cnn_value, *baseline_values = paper_values
            cnn_estimate = estimate_metric(cnn)
            subclaims = [
                higher(
                    f"against the {name}",
                    f"{cnn_value} against {baseline_value}",
                    cnn_estimate,
                    estimate_metric(results[name]),
                    unit=unit,
                    paper_effect=paper_effect,
                )
                for name, baseline_value, paper_effect in zip(
                    (BPNN, SVM), baseline_values, paper_effects, strict=True
                )
            ]
            return combine_claims(text, f"{cnn_value} against {' and '.join(baseline_values)}", subclaims)

        # The SVM is below the BPNN, so this is a lower bound on the CNN's lead over both.
        min_lead = PAPER_ACCURACY - PAPER_BPNN_ACCURACY
        yield compare_with_baselines(
            "The CNN tests better than the BPNN and the SVM",
            Result.score,
            ("over 90%", "85.6%", "less"),
            (min_lead, min_lead),
        )
        # The next two claims have no `paper_effect`: the text lacks the SVM's accuracy and the CNN's gap.
        yield higher("The BPNN tests better than the SVM", "85.6% against less", bpnn.score(), svm.score())
        generalization_gaps = (result.score("train") - result.score() for result in (bpnn, cnn))
        yield higher(
            "The BPNN overfits more than the CNN (training less test accuracy)",
            "10 points against less",
            *generalization_gaps,
        )
        if "D1" in self.data.outputs and self._is_always_tested("D1", cnn):
            yield compare_with_baselines(
                "The CNN recalls D1 best",
                lambda result: self._estimate_recall(result, ["D1"]),
                ("100%", "50%", "0%"),
                (0.5, 1.0),
            )
        yield compare_with_baselines(
            "The CNN has the largest ROC area",
            lambda result: result.estimate_statistic(create_roc_auc_statistic),
            ("0.99", "0.98", "0.97"),
            (0.01, 0.02),
            AREA,
        )
        yield compare_with_baselines(
            "The CNN has the largest precision-recall area",
            lambda result: result.estimate_statistic(create_average_precision_statistic),
            ("0.97", "0.92", "0.90"),
            (0.05, 0.07),
            AREA,
        )

    def _is_always_tested(self, label: str, result: Result) -> bool:
        """Return whether the test samples of every seed include the class `label`."""
        return all(
            self.data.outputs.index(label) in self.data.targets[test_indices]
            for test_indices, _ in result.get_predictions()
        )

    def _estimate_class_mean(
        self, labels: list[str], result: Result, values: Iterable[np.ndarray]
    ) -> Estimate:
        """Estimate the mean of each seed's `values` over its test samples whose class is in `labels`."""
        class_mask = np.isin(self.data.samples.targets, labels)
        seed_pairs = zip(result.get_predictions(), values, strict=True)
        return Estimate.from_samples(
            self.data.groups,
            [
                (
                    test_indices[class_mask[test_indices]],
                    create_weighted_mean(seed_values[class_mask[test_indices]]),
                )
                for (test_indices, _), seed_values in seed_pairs
            ],
            (0, 1),
        )

    def _estimate_recall(self, result: Result, labels: list[str]) -> Estimate:
        """Estimate the accuracy on the test samples whose class is in `labels`."""
        is_correct = (
            logits.argmax(1) == self.data.targets[test_indices]
            for test_indices, logits in result.get_predictions()
        )
        return replace(
            self._estimate_class_mean(labels, result, is_correct), invalid_reason=result.underfit_reason
        )

    def _evaluate_ratio_method_claims(self, results: Results) -> Iterator[Claim]:
        """Yield the claims that compare the CNN with the ratio methods.

        Only faults are scored, because most methods have no code for normal. Their preconditions are ignored.
        """
        cnn = results[CNN]
        gases = impute_fault_gases(self.data.samples.raw)
        fault_labels = [label for label in self.data.outputs if label != NORMAL]

        def estimate_fault_fraction(flags: Iterable[bool]) -> Estimate:
            values = np.array(list(flags))
            return self._estimate_class_mean(
                fault_labels, cnn, (values[test_indices] for test_indices, _ in cnn.get_predictions())
            )

        subclaims = []
        for name, method in RATIO_METHODS.items():
            pairs = zip(method(gases), self.data.samples.targets, strict=True)
            method_accuracy = estimate_fault_fraction(
                label in classical_methods.COMPATIBLE_CLASSES.get(diagnosis, ()) for diagnosis, label in pairs
            )
            subclaims.append(
                higher(f"against {name}", "stated", self._estimate_recall(cnn, fault_labels), method_accuracy)
            )
        yield combine_claims("The CNN names faults better than the ratio methods", "stated", subclaims)
        uncoded_fraction = estimate_fault_fraction(
            classical_methods.classify_iec_60599(gases) == classical_methods.NO_CODE
        )
        yield higher(
            "IEC 60599 leaves faults without a code, unlike the CNN",
            "stated",
            uncoded_fraction,
            Estimate.from_exact_value(0),
        )


def _select_trivial_baseline(results: Results, suffix: str = "") -> Baseline:
    """Return the most accurate trivial baseline under the protocol that the name `suffix` denotes."""
    baselines = (
        Baseline(name.lower(), results[name + suffix].score()) for name in experiments.TRIVIAL_BASELINES
    )
    return max(baselines, key=lambda baseline: baseline.estimate.value)


def _evaluate_cluster_claims(results: Results) -> Iterator[Claim]:
    """Yield the claim that the CNN's hidden features cluster by class."""
    cnn = results[CNN]
    all_indices = np.arange(len(cnn.data.samples))
    purities_by_seed = (
        np.mean([outputs["probed"]["purity"].numpy() for _, outputs in folds], 0)
        for folds in cnn.trials_by_seed
    )
    purity = Estimate.from_samples(
        cnn.data.groups,
        [(all_indices, create_weighted_mean(purities)) for purities in purities_by_seed],
        (0, 1),
    )
    text = (
        "Hidden features cluster by class, over 98% pure "
        f"(among {experiments.NEIGHBOR_COUNT} nearest neighbours)"
    )
    yield higher(
        text,
        "over 98%",
        replace(purity, invalid_reason=cnn.underfit_reason),
        Estimate.from_exact_value(0.98),
        paper_effect=0.0,  # The paper's value is the bound itself.
    )


def _estimate_pooled_pair(
    results: Results,
    estimate_metric: Callable[[Result], Estimate],
    first_names: Sequence[str],
    second_names: Sequence[str],
) -> tuple[Estimate, Estimate]:
    """Estimate a metric's mean over each of two lists of experiments, on the seeds that all share."""
    estimates = list(map(estimate_metric, select_common_seeds(results, *first_names, *second_names)))
    first_count = len(first_names)
    return Estimate.from_mean(estimates[:first_count]), Estimate.from_mean(estimates[first_count:])


def _evaluate_kernel_count_claims(results: Results) -> Iterator[Claim]:
    """Yield the claims about the kernel count. Neighboring points of the sweep are pooled."""

    def estimate_pair(
        estimate_metric: Callable[[Result], Estimate], first_counts: list[int], second_counts: list[int]
    ) -> tuple[Estimate, Estimate]:
        first_names = list(map(experiments.format_kernel_count_name, first_counts))
        second_names = list(map(experiments.format_kernel_count_name, second_counts))
        return _estimate_pooled_pair(results, estimate_metric, first_names, second_names)

    rise_claim = higher("3 kernels against 1", "rises", *estimate_pair(Result.score, [3], [1]))
    plateau_claim = same(
        "17 and 30 against 3 and 4", "level", *estimate_pair(Result.score, [17, 30], [3, 4]), paper_effect=0.0
    )
    yield combine_claims(
        "Accuracy rises up to 3 kernels, then stays level", "shown in a curve", [rise_claim, plateau_claim]
    )
    losses = estimate_pair(estimate_training_loss, [13, 17], [4, 8])
    yield lower(
        "Training loss falls up to 17 kernels (13 and 17 against 4 and 8)", "falls", *losses, unit=PLAIN
    )


def _evaluate_architecture_claims(results: Results) -> Iterator[Claim]:
    """Yield the claims about kernel size, pooling and depth."""

    def compare_training_fit(text: str, better_name: str, worse_name: str) -> list[Claim]:
        pair = select_common_seeds(results, better_name, worse_name)
        return [
            lower(f"{text}: training loss", "lower", *map(estimate_training_loss, pair), unit=PLAIN),
            higher(f"{text}: training accuracy", "higher", *(result.score("train") for result in pair)),
        ]

    size_claims = compare_training_fit(
        "4 against 2", REFERENCE, experiments.KERNEL_SIZE_2
    ) + compare_training_fit("2 against 3", experiments.KERNEL_SIZE_2, experiments.KERNEL_SIZE_3)
    yield combine_claims("Kernel size 4 fits best, and size 3 worst", "shown in curves", size_claims)
    floor_mode_claims = compare_training_fit(
        "2 against 3", experiments.KERNEL_SIZE_2, experiments.KERNEL_SIZE_3_FLOOR
    )
    yield mark_as_extra(
        combine_claims(
            "Size 3 fits worse than size 2 if pooling rounds down", "shown in curves", floor_mode_claims
        )
    )
    reference_accuracy = results[REFERENCE].score()
    pooling_claims = compare_training_fit("max against average", REFERENCE, experiments.AVERAGE_POOLING)
    pooling_claims.append(
        higher(
            "max against average: test accuracy",
            "higher",
            reference_accuracy,
            results[experiments.AVERAGE_POOLING].score(),
        )
    )
    yield combine_claims("Max pooling beats average pooling", "better in all three", pooling_claims)
    depth_claims = [
        same(name, "the same", results[name].score(), reference_accuracy, paper_effect=0.0)
        for name in (experiments.TWO_LAYERS_A, experiments.TWO_LAYERS_B)
    ]
    yield combine_claims("Two layers test the same as one", "the same", depth_claims)


def _evaluate_learning_rate_claims(results: Results) -> Iterator[Claim]:
    """Yield the claims about the learning rate and dropout."""
    names_by_rate = {
        learning_rate: [
            experiments.format_learning_rate_name(learning_rate, dropout)
            for dropout in experiments.DROPOUT_PROBABILITIES
        ]
        for learning_rate in experiments.LEARNING_RATES
    }
    pairwise_claims = [
        higher(
            f"rate {low_rate} against {high_rate}",
            "higher",
            *_estimate_pooled_pair(results, Result.score, names_by_rate[low_rate], names_by_rate[high_rate]),
            is_about_trainability=high_rate == MAX_LEARNING_RATE,
        )
        for high_rate, low_rate in pairwise(experiments.LEARNING_RATES)
    ]
    yield combine_claims("Accuracy rises as the learning rate falls", "shown in a figure", pairwise_claims)
    *higher_rates, lowest_rate = experiments.LEARNING_RATES
    dropout_claims = [
        different(
            f"at rate {learning_rate}",
            "a large effect",
            *(results[name].score() for name in names_by_rate[learning_rate]),
            is_about_trainability=learning_rate == MAX_LEARNING_RATE,
        )
        for learning_rate in higher_rates
    ]
    yield combine_claims(
        "Dropout (0.1 against 0.5) matters at the three higher rates", "a large effect", dropout_claims
    )
    yield same(
        f"Dropout (0.1 against 0.5) does not matter at rate {lowest_rate}",
        "no effect",
        *(results[name].score() for name in names_by_rate[lowest_rate]),
        paper_effect=0.0,
    )


def _evaluate_input_claims(results: Results) -> Iterator[Claim]:
    """Yield our claims on whether the paper's inputs allow its accuracy, and on the effect of their scale."""
    fraction_accuracy = results[experiments.TREES_ON_FRACTIONS].score()
    concentration_accuracy = results[experiments.TREES_ON_CONCENTRATIONS].score()
    yield lower(
        "Extra trees on the five shares stay under 90% too",
        OURS,
        fraction_accuracy,
        Estimate.from_exact_value(PAPER_ACCURACY),
    )
    yield higher(
        "Concentrations and their ratios add to what the shares tell",
        OURS,
        concentration_accuracy,
        fraction_accuracy,
    )
    percent = results[SUBSAMPLED]
    fractions = results[SUBSAMPLED_AS_FRACTIONS]
    for split_name, verb in (("train", "fits its training records"), ("test", "tests")):
        text = f"The CNN {verb} better with shares in percent than as fractions"
        yield higher(text, OURS, percent.score(split_name), fractions.score(split_name))
