"""The plots and tables of the study's report."""

import math
from collections.abc import Callable

import numpy as np
import torch
from matplotlib.ticker import PercentFormatter
from sklearn.manifold import TSNE

from common.reporting.examples import to_data_url
from common.reporting.html import Block, Confusion, Example, Figure, Gallery, Section, Table
from common.reporting.intervals import PERCENT, PLAIN, Estimate
from common.reporting.plots import open_chart, plot_curves
from common.reporting.presenter import load_presenter
from common.reporting.roc import RankedScores, create_average_precision_statistic, create_roc_auc_statistic
from common.study.plan import Results
from common.study.results import Result
from papers.dga.study import experiments
from papers.dga.study.metrics import estimate_training_loss, select_common_seeds

MAX_TSNE_SAMPLE_COUNT = 2000
BAND_CAPTION = "Lines are means over seeds, and bands their range."

# The paper's training accuracy, test accuracy, ROC AUC and precision-recall AUC.
PAPER_METRICS = {
    experiments.CNN: ("over 90%", "over 90%", "0.99", "0.97"),
    experiments.BPNN: ("95.6%", "85.6%", "0.98", "0.92"),
    experiments.SVM: ("lower", "lower", "0.97", "0.90"),
}


def build_sections(results: Results) -> list[Section]:
    """Return the report sections on the three models, the variants, the training curves and the errors."""

    def plot_metric(experiments_by_label: dict[str, str], metric_key: str, metric_name: str) -> Figure:
        return plot_curves(
            {
                label: results[experiment_name].get_epoch_curve(metric_key)
                for label, experiment_name in experiments_by_label.items()
            },
            metric_name,
            BAND_CAPTION,
        )

    sizes = {
        "size 2": experiments.KERNEL_SIZE_2,
        "size 3": experiments.KERNEL_SIZE_3,
        "size 3, rounded down": experiments.KERNEL_SIZE_3_FLOOR,
        "size 4": experiments.REFERENCE,
    }
    cnn = results[experiments.CNN]
    networks = {name: name for name in (experiments.CNN, experiments.BPNN)}
    matrices = [
        Confusion(results[name].confusion_matrix, cnn.data.outputs, f"{name}: test samples of all seeds.")
        for name in experiments.MODELS
    ]
    return [
        Section(
            "CNN, BPNN and SVM",
            [
                _build_model_table(results),
                *matrices,
                *_plot_roc_and_precision_recall(results),
                _plot_tsne(cnn),
            ],
        ),
        Section(
            "Kernels, pooling, depth and rate",
            [
                _build_variant_table(results),
                *_plot_kernel_sweep(results),
                plot_metric(sizes, "clean_loss/train", "training loss"),
                plot_metric(sizes, "accuracy/train", "training accuracy"),
                _plot_learning_rate_heatmap(results),
            ],
        ),
        Section(
            "Curves",
            [
                plot_metric(networks, "accuracy/train", "training accuracy"),
                plot_metric(networks, "accuracy/test", "test accuracy"),
            ],
            is_collapsed=True,
        ),
        Section("Examples", [_build_error_gallery(cnn)], is_collapsed=True),
    ]


def _build_model_table(results: Results) -> Table:
    rows = []
    for name, paper_values in PAPER_METRICS.items():
        result = results[name]
        accuracies = (
            PERCENT.format_value(result.score("train").value),
            PERCENT.format_estimate(result.score()),
        )
        areas = (
            PLAIN.format_value(result.estimate_statistic(create_statistic).value)
            for create_statistic in (create_roc_auc_statistic, create_average_precision_statistic)
        )
        rows += [(f"{name}, paper", *paper_values), (f"{name}, ours", *accuracies, *areas)]
    return Table(("Model", "Training accuracy", "Test accuracy", "ROC area", "Precision-recall area"), rows)


def _build_variant_table(results: Results) -> Table:
    rows = [
        (
            name,
            len(results[name].trials_by_seed),
            PLAIN.format_value(estimate_training_loss(results[name]).value),
            PERCENT.format_value(results[name].score("train").value),
            PERCENT.format_estimate(results[name].score()),
        )
        for name in experiments.VARIANTS
    ]
    caption = (
        "The paper finds size 4 best and size 3 worst, max pooling better, and two layers as good as one."
    )
    return Table(("Network", "Seeds", "Training loss", "Training accuracy", "Test accuracy"), rows, caption)


def _plot_kernel_sweep(results: Results) -> list[Figure]:
    sweep_results = select_common_seeds(
        results, *map(experiments.format_kernel_count_name, experiments.KERNEL_COUNTS)
    )

    def compute_curve(estimate_metric: Callable[[Result], Estimate]) -> tuple[np.ndarray, np.ndarray]:
        values = [estimate_metric(result).by_seed for result in sweep_results]
        return np.array(experiments.KERNEL_COUNTS), np.transpose(values)

    accuracies = {
        "training": compute_curve(lambda result: result.score("train")),
        "test": compute_curve(Result.score),
    }
    return [
        plot_curves(accuracies, "accuracy", BAND_CAPTION, "kernels"),
        plot_curves({"training": compute_curve(estimate_training_loss)}, "loss", BAND_CAPTION, "kernels"),
    ]


def _plot_learning_rate_heatmap(results: Results) -> Figure:
    accuracies = np.array(
        [
            [
                results[experiments.format_learning_rate_name(learning_rate, dropout)].score().value
                for dropout in experiments.DROPOUT_PROBABILITIES
            ]
            for learning_rate in experiments.LEARNING_RATES
        ]
    )
    with open_chart("Test accuracy by learning rate and dropout.") as (axes, figure):
        axes.pcolormesh(accuracies, cmap="Blues")
        for (row, column), value in np.ndenumerate(accuracies):
            color = "white" if value > accuracies.min() + 0.55 * np.ptp(accuracies) else "black"
            axes.text(column + 0.5, row + 0.5, f"{value:.1%}", ha="center", va="center", color=color)
        axes.set_xticks(
            np.arange(len(experiments.DROPOUT_PROBABILITIES)) + 0.5,
            map(str, experiments.DROPOUT_PROBABILITIES),
        )
        axes.set_yticks(
            np.arange(len(experiments.LEARNING_RATES)) + 0.5, map(str, experiments.LEARNING_RATES)
        )
        axes.set(xlabel="dropout", ylabel="learning rate")
        axes.grid(False)
    return figure


def _plot_roc_and_precision_recall(results: Results) -> list[Block]:
    caption = "Over all pairs of a test sample and a class, in all seeds."
    with (
        open_chart(f"ROC. {caption}") as (roc_axes, roc_figure),
        open_chart(f"Precision and recall. {caption}") as (pr_axes, pr_figure),
    ):
        for name in experiments.MODELS:
            test_indices, logits = map(np.concatenate, zip(*results[name].get_predictions(), strict=True))
            ranked_scores = RankedScores.from_logits(results[name].data.targets[test_indices], logits)
            (recall,), (false_positive_rate,), (precision,) = ranked_scores.compute_rates(
                np.ones((1, len(test_indices)))
            )
            roc_axes.plot([0, *false_positive_rate], [0, *recall], label=name)
            pr_axes.plot(recall, precision, label=name)
        for axes, x_label, y_label in (
            (roc_axes, "false alarms", "recall"),
            (pr_axes, "recall", "precision"),
        ):
            axes.set(xlabel=x_label, ylabel=y_label)
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.legend()
    return [roc_figure, pr_figure]


def _plot_tsne(result: Result) -> Figure:
    module = result.load_module()
    data = result.data
    indices = np.arange(0, len(data.samples), math.ceil(len(data.samples) / MAX_TSNE_SAMPLE_COUNT))
    inputs = torch.from_numpy(data.preprocess(module.config.preprocess).values[indices])
    features = module.run_inference(inputs, module.network.features).numpy()
    points = TSNE(perplexity=min(30, (len(indices) - 1) / 3), random_state=0).fit_transform(features)
    caption = "t-SNE of the CNN's hidden features, for training and test samples alike."
    with open_chart(caption, (5.6, 4.2)) as (axes, figure):
        for target, label in enumerate(result.data.outputs):
            x, y = points[result.data.targets[indices] == target].T
            axes.scatter(x, y, s=10, label=label, lw=0)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2, handletextpad=0)
        axes.set_axis_off()
    return figure


def _build_error_gallery(result: Result) -> Gallery:
    """Return the 8 misclassified test samples of the first seed that have the largest logit margin."""
    data = result.data
    test_indices, logits = result.get_predictions()[0]
    margins = logits.max(1) - logits[np.arange(len(test_indices)), data.targets[test_indices]]
    examples = []
    for index in [index for index in np.argsort(-margins)[:8] if margins[index] > 0]:
        oil_test = data.samples.raw[test_indices[index]]
        true_label = data.samples.targets[test_indices[index]]
        title = f"{true_label}, predicted as {data.outputs[logits[index].argmax()]}"
        image_url = to_data_url(data.paper.picture(oil_test, result.config.preprocess))
        examples.append(Example([image_url], title, [load_presenter(data.paper).get_caption(oil_test)]))
    return Gallery(
        examples,
        "The CNN's most confident errors. Bars are its input gas fractions, in the order of the gases.",
    )
