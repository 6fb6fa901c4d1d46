"""The tables and plots of the study's report."""

import numpy as np

from common.data.dataset import Dataset
from common.reporting.examples import to_data_url
from common.reporting.html import Block, Confusion, Example, Gallery, Section, Table
from common.reporting.intervals import PERCENT
from common.reporting.plots import plot_curves
from common.study.plan import Results
from common.study.results import Result
from papers.oilwell.study.experiments import MAIN_OVERRIDES
from papers.oilwell.study.scores import TableResults
from papers.oilwell.study.splits import select_unseen_wells
from papers.oilwell.study.tables import IMPROVED, OPTIMIZERS, TABLES
from papers.oilwell.study.trivial_baselines import TRIVIAL_BASELINES

ACCURACY_HEADER = "Random cards (95% interval)", "Unseen wells (95% interval)", "Training accuracy"


def build_sections(data: Dataset, results: TableResults) -> list[Section]:
    """Build the paper's tables and figures, the controls, and the collapsed details."""
    tables: list[Block] = [_build_table(number, title, results) for number, title in enumerate(TABLES, 1)]
    normalizations = {
        "CN, and none": results.get_result("Normalization", "CN"),
        "batch norm": results.get_result("Normalization", "batch"),
    }
    optimizers = {label: results.get_result("Optimizer", label) for label in OPTIMIZERS}
    main_results = {name: results.by_name[name] for name in MAIN_OVERRIDES}
    improved = results.by_name[IMPROVED]
    matrices: list[Block] = [
        Confusion(result.confusion_matrix, data.outputs, f"{IMPROVED}: {cards} of all seeds.")
        for result, cards in (
            (improved, "random test cards"),
            (select_unseen_wells(improved), "unseen wells"),
        )
    ]
    return [
        Section("The seven tables", tables),
        Section("Figure 3: normalization", _plot_accuracies(normalizations)),
        Section("Figure 4: optimizer and learning rate", _plot_accuracies(optimizers)),
        Section(
            "Architecture, optimizer and trivial baselines",
            [_build_control_table(results.by_name), *_plot_accuracies(main_results)],
        ),
        Section("Confusion", matrices, is_collapsed=True),
        Section("Examples", [_build_gallery(data, improved)], is_collapsed=True),
    ]


def _format_accuracies(result: Result) -> tuple[str, str, str]:
    """Return the cells under `ACCURACY_HEADER`."""
    return (
        PERCENT.format_estimate(result.score()),
        PERCENT.format_estimate(select_unseen_wells(result).score()),
        PERCENT.format_value(result.score("train").value),
    )


def _build_table(number: int, title: str, results: TableResults) -> Table:
    """Build one of the paper's tables, with the reproduced results beside the published ones."""
    header = [f"Table {number}: {title.lower()}", "The paper", *ACCURACY_HEADER]
    if any(entry.minutes for entry in TABLES[title].values()):
        header += ["The paper's minutes", "Our seconds"]
    results_by_label = {label: results.get_result(title, label) for label in TABLES[title]}
    # Each seed tests other cards, so the entries are comparable only on the seeds that all of them have.
    reference = min(results_by_label.values(), key=lambda result: len(result.trials_by_seed))
    rows = []
    for label, entry in TABLES[title].items():
        result = results_by_label[label].with_seeds_of(reference)
        times = (f"{entry.minutes:.2f}", f"{result.seconds_per_trial:.1f}") if entry.minutes else ()
        rows.append((label, f"{entry.accuracy:.2f}%", *_format_accuracies(result), *times))
    return Table(header, rows, f"Protocol: {reference.protocol}.")


def _build_control_table(results: Results) -> Table:
    names = *MAIN_OVERRIDES, *TRIVIAL_BASELINES
    return Table(
        ("Experiment", *ACCURACY_HEADER),
        [(name, *_format_accuracies(results[name])) for name in names],
        "Unless its name says otherwise, GoogLeNet trains with SGD and the improved one with Adam.",
    )


def _plot_accuracies(results: Results) -> list[Block]:
    """Plot the training and the test accuracy of each of `results` against the optimizer step."""
    return [
        plot_curves(
            {name: result.get_step_curve(f"accuracy/{split_name}") for name, result in results.items()},
            f"accuracy on {cards}",
            "The line is the mean over seeds, and the band their range.",
            "optimizer step",
        )
        for split_name, cards in (("train", "training cards"), ("test", "random test cards"))
    ]


def _build_gallery(data: Dataset, result: Result) -> Gallery:
    images = data.preprocess(result.config.preprocess).values
    examples = []
    for target, name in enumerate(data.outputs):
        class_indices = np.flatnonzero(data.targets == target)
        example_indices = class_indices[[0, len(class_indices) // 2]]
        examples.append(Example([to_data_url(255 - images[index, 0]) for index in example_indices], name))
    return Gallery(examples, "Two cards of each condition, as the networks see them but dark on light.")
