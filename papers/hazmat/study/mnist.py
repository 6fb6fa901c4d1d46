"""The paper's two MNIST experiments, which use the same network with ten outputs."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.reporting.claims import Claim, higher, same
from common.reporting.html import Section, Table
from common.reporting.intervals import PERCENT
from common.study.plan import Results, Row, Study
from common.study.results import Result
from papers.hazmat.config import HazmatConfig
from papers.hazmat.study import controls, loss_claims
from papers.hazmat.study.interpretations import MethodClaims, PaperClaims
from papers.hazmat.study.methods import DROPCONNECT, DROPOUT, METHOD_OVERRIDES, select_method_results
from papers.hazmat.study.mnist_task import TRAIN_SAMPLE_COUNT

PAPER_TEST_SAMPLE_COUNT = 1000
COMPARED_METHODS = tuple(method for method in METHOD_OVERRIDES if method != DROPCONNECT)
PAPER_ACCURACY_GAIN = 0.9784 - 0.9706


class MnistRun(NamedTuple):
    schedule: str
    masked_ratio: int  # The number of masked steps for each counting step.
    paper_loss: float  # According to the paper, only PSdropout reaches this loss.


MNIST_RUNS = {"MNIST 1": MnistRun("exponential", 5, 0.7), "MNIST 2": MnistRun("constant", 9, 0.6)}


class MnistStudy(Study):
    preface = f"It trains on the first {TRAIN_SAMPLE_COUNT:,} digits, and is tested on all the test digits."

    def __init__(self, data: Dataset, config: HazmatConfig) -> None:
        super().__init__(data)
        # The paper counts for 1,000 steps on MNIST, and for 500 on driving data.
        self.counting_epochs = 2 * config.get_paper_cnn().counting_epochs

    def rows(self) -> list[Row]:
        rows = []
        for run, spec in MNIST_RUNS.items():
            overrides = {
                "optimizer.schedule": spec.schedule,
                "network.counting_epochs": self.counting_epochs,
                "network.masked_epochs": spec.masked_ratio * self.counting_epochs,
                "trainer.epochs": (1 + spec.masked_ratio) * self.counting_epochs,
                "trainer.check_every": self.counting_epochs / 2,  # One long masked phase needs few points.
            }
            rows += [
                Row(
                    f"{run}, {name}",
                    overrides | METHOD_OVERRIDES[name],
                    splitter=_get_official_split,
                    splitter_description="as given",
                )
                for name in COMPARED_METHODS
            ]
        return rows

    def claims(self, results: Results) -> list[Claim]:
        methods_by_run = _select_run_results(results)
        return [
            *_build_paper_claims(results).to_list(),
            *controls.build_control_claims(methods_by_run),
            *(loss_claims.compare_clean_loss(run, methods) for run, methods in methods_by_run.items()),
        ]

    def findings(self, results: Results) -> list[str]:
        mask_effect = controls.summarize_mask_effect(_select_run_results(results), "MNIST")
        return [" ".join([mask_effect, *_build_paper_claims(results).summarize_control("MNIST")])]

    def sections(self, results: Results) -> list[Section]:
        rows = [
            (
                name,
                PERCENT.format_estimate(result.score()),
                PERCENT.format_value(_compute_paper_subset_accuracy(result)),
            )
            for name, result in results.items()
        ]
        table = Table(
            ("Row", "All test digits (95% interval)", f"The first {PAPER_TEST_SAMPLE_COUNT:,}"), rows
        )
        return [
            _build_paper_claims(results).build_verdict_section(),
            Section("Accuracy", [table]),
            *(
                Section(
                    f"Loss, {run}",
                    loss_claims.build_loss_blocks(select_method_results(results, run), [spec.paper_loss]),
                )
                for run, spec in MNIST_RUNS.items()
            ),
        ]


def _select_run_results(results: Results) -> controls.ConditionResults:
    return {run: select_method_results(results, run) for run in MNIST_RUNS}


def _build_paper_claims(results: Results) -> PaperClaims:
    return PaperClaims.from_builder(
        partial(_build_method_claims, _select_run_results(results)), "dropout is off after the counting phase"
    )


def _build_method_claims(methods_by_run: controls.ConditionResults, method: str) -> MethodClaims:
    """Build the paper's claims, with `method` in the role of PSdropout."""
    min_loss_claims = [
        replace(
            loss_claims.compare_min_loss(run, methods_by_run[run], method, DROPOUT),
            text=f"{run}: PSdropout reaches a lower loss than dropout",
            paper_value=f"only PSdropout reaches {spec.paper_loss}",
        )
        for run, spec in MNIST_RUNS.items()
    ]
    run1_scores, run2_scores = (
        [methods[name].score() for name in (method, DROPOUT)] for methods in methods_by_run.values()
    )
    gain_claim = higher(
        "MNIST 2: PSdropout tests better than dropout",
        "97.84% against 97.06%",
        *run2_scores,
        paper_effect=PAPER_ACCURACY_GAIN,
    )
    parity_claim = same("MNIST 1: both test alike", "similar", *run1_scores, paper_effect=0.0)
    return MethodClaims([*min_loss_claims, gain_claim], [parity_claim])


def _get_official_split(data: Dataset, config: Config) -> list[Split]:
    train, test = np.split(np.arange(len(data.samples)), [TRAIN_SAMPLE_COUNT])
    return [Split(train, train[:0], test)]


def _compute_paper_subset_accuracy(result: Result) -> float:
    """Return the mean accuracy on the first `PAPER_TEST_SAMPLE_COUNT` test digits."""
    is_correct_by_seed = [
        outputs.argmax(1) == result.data.targets[test_indices]
        for test_indices, outputs in result.get_predictions()
    ]
    return float(np.mean([is_correct[:PAPER_TEST_SAMPLE_COUNT] for is_correct in is_correct_by_seed]))
