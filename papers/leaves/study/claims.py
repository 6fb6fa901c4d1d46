"""The paper's claims, and our own questions about its method."""

from functools import partial

from common.reporting.claims import Claim, combine_claims, higher, lower, mark_as_extra, same
from common.study.plan import Results
from papers.leaves.study.experiments import (
    CONVERGED_SUFFIX,
    HE_INIT_SUFFIX,
    LONG_SCHEDULE,
    MYNET,
    PAPER_ACCURACY,
    RESNET,
    SINGLE_BRANCH,
    TRANET,
    UNCROPPED,
)
from papers.leaves.study.metrics import (
    MEGABYTES,
    MILLISECONDS,
    PLATEAU_START_STEP,
    count_parameters,
    estimate_accuracy_pair,
    estimate_plateau_accuracies,
    estimate_step_seconds,
    select_strongest_baseline,
)

RANKED_PAIRS = (MYNET, RESNET), (MYNET, TRANET), (RESNET, TRANET)
UNMEASURED = "credited, not measured"
NOT_ASKED = "not asked"


def build_main_claims(results: Results) -> list[Claim]:
    """Build the ranking at convergence, which the tally counts, and our questions about the main rows."""
    schedule_claim = higher(
        "Tra-net tests better at convergence than under the paper's schedule",
        NOT_ASKED,
        *estimate_accuracy_pair(results[TRANET + CONVERGED_SUFFIX], results[TRANET]),
        is_about_trainability=True,
    )
    return [
        *build_ranking_claims(results, CONVERGED_SUFFIX),
        *map(mark_as_extra, (*build_ranking_claims(results), schedule_claim)),
        build_baseline_claim(results, MYNET),
    ]


def build_further_claims(results: Results) -> list[Claim]:
    """Build the paper's claims besides the ranking."""
    longest = max(results[MYNET], results[LONG_SCHEDULE], key=lambda result: result.config.trainer.epochs)
    return [
        higher(
            "The parallel branches improve accuracy",
            UNMEASURED,
            *estimate_accuracy_pair(results[MYNET], results[SINGLE_BRANCH]),
        ),
        same(
            f"MyNet's accuracy is level after {PLATEAU_START_STEP} steps",
            "shown in curves",
            *estimate_plateau_accuracies(longest),
            paper_effect=0.0,
        ),
        *_build_size_claims(results),
        _build_time_claim(results),
    ]


def build_side_claims(results: Results) -> list[Claim]:
    """Build our questions about the experiments of `create_side_rows`."""
    crop_claim = higher(
        "The ten crops improve accuracy",
        NOT_ASKED,
        *estimate_accuracy_pair(results[MYNET], results[UNCROPPED]),
    )
    return [mark_as_extra(claim) for claim in (*build_ranking_claims(results, HE_INIT_SUFFIX), crop_claim)]


def build_ranking_claims(results: Results, suffix: str = "") -> list[Claim]:
    """Build a claim for each of `RANKED_PAIRS`, from the experiments whose names end in `suffix`."""
    condition = suffix or " under the paper's schedule"
    return [
        higher(
            f"{better} tests better than {worse}{condition}",
            f"{PAPER_ACCURACY[better]:.2%} against {PAPER_ACCURACY[worse]:.2%}",
            *estimate_accuracy_pair(results[better + suffix], results[worse + suffix]),
            paper_effect=PAPER_ACCURACY[better] - PAPER_ACCURACY[worse],
        )
        for better, worse in RANKED_PAIRS
    ]


def build_baseline_claim(results: Results, row_name: str) -> Claim:
    """Build our question whether the experiment `row_name` beats the strongest trivial baseline."""
    baseline = select_strongest_baseline(results)
    text = f"{row_name} tests better than the strongest trivial baseline, {baseline.name}"
    return mark_as_extra(higher(text, NOT_ASKED, results[row_name].score(), baseline.estimate))


def _build_size_claims(results: Results) -> list[Claim]:
    tranet_size = count_parameters(results[TRANET])
    resnet_size = count_parameters(results[RESNET])
    mynet_size = count_parameters(results[MYNET])
    dense_size = count_parameters(results[MYNET], "global_pooling")
    unreduced_size = count_parameters(results[MYNET], "reduction")
    claim_smaller = partial(lower, unit=MEGABYTES)
    claim_equal = partial(same, unit=MEGABYTES)  # "About the same" is no number for an exact size to match.
    return [
        claim_smaller("MyNet is smaller than Tra-net", "far smaller", mynet_size, tranet_size),
        claim_equal("Res-net is about Tra-net's size", "about the same", resnet_size, tranet_size),
        claim_smaller("Global pooling makes MyNet smaller", UNMEASURED, mynet_size, dense_size),
        claim_smaller("The 1x1 reductions make MyNet smaller", UNMEASURED, mynet_size, unreduced_size),
    ]


def _build_time_claim(results: Results) -> Claim:
    subclaims = [
        lower(
            f"A step of {faster} takes less time than one of {slower}",
            "stated",
            estimate_step_seconds(results, faster),
            estimate_step_seconds(results, slower),
            unit=MILLISECONDS,
        )
        for faster, slower in ((TRANET, RESNET), (RESNET, MYNET))
    ]
    return combine_claims(
        "For equal steps, Tra-net trains fastest, then Res-net, then MyNet", "stated", subclaims
    )
