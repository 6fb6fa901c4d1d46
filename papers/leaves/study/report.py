"""The findings, the headline, and the tables and plots of `reproduce`."""

from dataclasses import replace

from common.reporting.claims import FAILS, HOLDS, NO_DIFFERENCE, UNDECIDED
from common.reporting.headline import Headline
from common.reporting.html import Block, Section, Table
from common.reporting.intervals import PERCENT
from common.reporting.plots import COLORS, open_chart, plot_curves
from common.study.plan import Results
from common.study.results import Result
from papers.leaves.config import LEAFSNAP_LAB, CNNConfig, LeavesConfig
from papers.leaves.study.claims import RANKED_PAIRS, build_ranking_claims
from papers.leaves.study.experiments import (
    CONSTANT,
    CONVERGED_ACCURACY,
    CONVERGED_SUFFIX,
    CORNERS,
    MYNET,
    NETWORKS,
    PAPER_ACCURACY,
    RULERS,
    UNSEEN_TREES,
)
from papers.leaves.study.metrics import (
    MEGABYTES,
    MILLISECONDS,
    compute_mean_step_count,
    count_parameters,
    estimate_step_seconds,
    get_training_curves,
    has_converged,
    select_strongest_baseline,
)
from papers.leaves.study.probes import TEN_CROP

RANKING_TEMPLATES = {
    HOLDS: "{better} beats {worse}",
    FAILS: "{worse} beats {better}, contrary to the paper",
    NO_DIFFERENCE: "{better} and {worse} show no real difference",
    UNDECIDED: "{better} against {worse} is undecided",
}


def describe_paper_schedule(results: Results) -> str:
    """Describe which networks train under the paper's learning rate schedule."""
    failures = [
        f"{name} does not train: it reaches {_format_accuracy(results[name], 'train')} on its training "
        f"photos and {_format_accuracy(results[name])} on the test photos (paper: {PAPER_ACCURACY[name]:.2%})"
        for name in NETWORKS
        if results[name].underfit_reason
    ]
    return f"Under the paper's schedule, {'; '.join(failures) or 'all three networks train'}."


def describe_convergence(results: Results) -> str:
    """Describe each network's steps and accuracy at a constant learning rate, and the resulting ranking."""
    outcomes = []
    for name in NETWORKS:
        result = results[name + CONVERGED_SUFFIX]
        step_text = f"{compute_mean_step_count(result):,.0f} steps"
        status = f"converges in {step_text}" if has_converged(result) else "does not always converge"
        outcomes.append(f"{name} {status} and tests {_format_accuracy(result)}")
    rankings = []
    ranking_claims = build_ranking_claims(results, CONVERGED_SUFFIX)
    for (better, worse), claim in zip(RANKED_PAIRS, ranking_claims, strict=True):
        verdict_text = RANKING_TEMPLATES[claim.verdict].format(better=better, worse=worse)
        paper_text = PERCENT.format_difference(PAPER_ACCURACY[better] - PAPER_ACCURACY[worse], is_signed=True)
        rankings.append(f"{verdict_text}, at {claim.effect_text}, where the paper has {paper_text}")
    return f"At a constant learning rate, on average, {'; '.join(outcomes)}. {'. '.join(rankings)}."


def describe_leakage(results: Results) -> str:
    """Describe how well the parts of a photo besides its leaf identify the species of an unseen tree."""
    return (
        f"On unseen trees of {LEAFSNAP_LAB}, the rulers alone give {_format_accuracy(results[RULERS])}, and "
        f"a constant {_format_accuracy(results[CONSTANT])}. The other experiments use photos with the rulers "
        f"cropped, whose corner colors give {_format_accuracy(results[CORNERS])}."
    )


def build_headline(results: Results) -> Headline:
    """Build MyNet's accuracy under the paper's schedule, beside the strongest trivial baseline."""
    mynet = results[MYNET]
    assert isinstance(mynet.config, LeavesConfig)
    assert isinstance(mynet.config.network, CNNConfig)
    side = mynet.config.preprocess.size
    width = mynet.config.network.width
    is_full_size = side == 256 and width == 1
    return Headline(
        "MyNet's test accuracy",
        PAPER_ACCURACY[MYNET],
        mynet.score(),
        f"on a 3:1 split of {mynet.data.name}",
        baseline=select_strongest_baseline(results),
        remark=""
        if is_full_size
        else f"That is with photos of {side}x{side} and {width:.0%} of the channels.",
    )


def add_unseen_trees(headline: Headline, tree_results: Results) -> Headline:
    """Return `headline` with the accuracy and the baseline of `tree_results`, on `leafsnap-lab`."""
    return replace(
        headline,
        new_group_estimate=tree_results[UNSEEN_TREES].score(),
        new_group_protocol=f"on unseen trees of {LEAFSNAP_LAB}",
        new_group_baseline=select_strongest_baseline(tree_results),
    )


def build_sections(results: Results) -> list[Section]:
    """Build a section for each of the two schedules."""
    schedule_table = Table(
        (
            "Network",
            "The paper",
            "Ours (95% interval)",
            "Mean of ten crops",
            "Training",
            "Size",
            "Time per step",
        ),
        [
            (
                name,
                f"{PAPER_ACCURACY[name]:.2%}",
                PERCENT.format_estimate(results[name].score()),
                _format_accuracy(results[name].with_probe_outputs(TEN_CROP)),
                _format_accuracy(results[name], "train"),
                MEGABYTES.format_estimate(count_parameters(results[name])),
                MILLISECONDS.format_value(estimate_step_seconds(results, name).value),
            )
            for name in NETWORKS
        ],
        "The paper's table 2. Our copy lacks its sizes and times.",
    )
    test_curves = plot_curves(
        {name: results[name].get_step_curve("accuracy/test") for name in NETWORKS},
        "test accuracy",
        "The line is the mean over seeds, and the band their range.",
        "step",
    )
    converged_results = {name: results[name + CONVERGED_SUFFIX] for name in NETWORKS}
    convergence_table = Table(
        ("Network", "The paper", "Ours (95% interval)", "Training", "Mean steps", "Converged"),
        [
            (
                name,
                f"{PAPER_ACCURACY[name]:.2%}",
                PERCENT.format_estimate(result.score()),
                _format_accuracy(result, "train"),
                f"{compute_mean_step_count(result):,.0f}",
                "every seed" if has_converged(result) else "not every seed",
            )
            for name, result in converged_results.items()
        ],
    )
    return [
        Section("Under the paper's schedule", [schedule_table, test_curves]),
        Section("At a constant learning rate", [convergence_table, _plot_convergence(converged_results)]),
    ]


def _plot_convergence(results: Results) -> Block:
    caption = f"Each line is one seed. It stops once its accuracy exceeds {CONVERGED_ACCURACY:.0%}."
    with open_chart(caption) as (axes, figure):
        for color, (name, result) in zip(COLORS, results.items(), strict=False):
            for index, (steps, accuracies) in enumerate(get_training_curves(result)):
                axes.plot(steps, 100 * accuracies, color=color, lw=1, label=None if index else name)
        axes.set(xlabel="step", ylabel="training accuracy (%)")
        axes.legend()
    return figure


def _format_accuracy(result: Result, split_name: str = "test") -> str:
    return PERCENT.format_value(result.score(split_name).value)
