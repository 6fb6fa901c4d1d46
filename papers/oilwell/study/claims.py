"""The paper's claims, tested against a reproduction of its seven tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

from common.config import Config
from common.data.dataset import Dataset
from common.reporting.claims import (
    FAILS,
    HOLDS,
    NO_DIFFERENCE,
    UNDECIDED,
    Claim,
    combine_claims,
    higher,
    lower,
    mark_as_extra,
    same,
)
from common.reporting.headline import Baseline, Headline
from common.reporting.html import Section
from common.reporting.intervals import PERCENT, SECONDS, Estimate
from common.study.plan import Results, Row, Study
from common.study.results import Result
from papers.oilwell.study.experiments import (
    IMPROVED_WITH_SGD,
    IMPROVED_WITHOUT_CN,
    PLAIN_WITH_ADAM,
    Experiments,
    get_all_wells_name,
)
from papers.oilwell.study.scores import TableResults, compute_paired_scores
from papers.oilwell.study.sections import build_sections
from papers.oilwell.study.splits import WELL_FOLD_COUNT
from papers.oilwell.study.tables import IMPROVED, NETWORKS, OTHER_NETWORKS, PLAIN, TABLES
from papers.oilwell.study.trivial_baselines import TRIVIAL_BASELINES

NOT_ASKED = "not asked"
# The paper attributes the low training accuracy of these activations to vanishing gradients.
SATURATING_ACTIVATIONS = "tanh", "sigmoid"
# Every network in the paper but LeNet reaches this training accuracy.
CONVERGED_TRAINING_ACCURACY = 0.9
VERDICT_PHRASES = {
    HOLDS: "beats",
    FAILS: "loses to",
    NO_DIFFERENCE: "matches",
    UNDECIDED: "cannot be distinguished from",
}


class Ranking(NamedTuple):
    """A claim that the entry `winner` of the table `title` beats `losers`, by default all other entries."""

    text: str
    title: str
    winner: str
    losers: Sequence[str] = ()


MAIN_RANKING = Ranking("The improved GoogLeNet beats GoogLeNet", "Network", IMPROVED, [PLAIN])
RANKINGS = (
    MAIN_RANKING,
    Ranking("The improved GoogLeNet beats the eight other networks", "Network", IMPROVED, [*OTHER_NETWORKS]),
    Ranking("A split of 9:1 tests best", "Split", "9:1"),
    Ranking("CN beats no normalization", "Normalization", "CN", ["none"]),
    Ranking("Batch norm beats no normalization", "Normalization", "batch", ["none"]),
    Ranking("CN beats batch norm", "Normalization", "CN", ["batch"]),
    Ranking(
        "SGD does best at a learning rate of 0.001", "Optimizer", "SGD 0.001", ["SGD 0.0001", "SGD 0.01"]
    ),
    Ranking("Adam beats SGD at each learning rate", "Optimizer", "Adam"),
    Ranking("ReLU beats tanh and sigmoid", "Activation", "ReLU", SATURATING_ACTIVATIONS),
    Ranking("ReLU + ELU is the most accurate activation", "Activation", "ReLU + ELU"),
    Ranking("Three dense layers beat fewer", "Dense layers", "three"),
    Ranking("Dropout does best at 0.5", "Dropout", "0.5"),
)
MAIN_TIME_RANKING = Ranking(
    "The improved GoogLeNet trains in less time than GoogLeNet", "Network", IMPROVED, [PLAIN]
)
TIME_RANKINGS = (
    Ranking("ReLU + ELU trains in less time than ReLU", "Activation", "ReLU + ELU", ["ReLU"]),
    MAIN_TIME_RANKING,
)


class OilWellStudy(Study):
    """The reproduction of the paper's seven tables."""

    quick: ClassVar = {
        "preprocess.size": 32,
        "network.width": 0.25,
        "network.spread": 4,  # A narrow network learns more slowly under SGD, and larger inputs compensate.
        "trainer.batch_size": 16,
        "trainer.check_every": 1,
    }
    full_needs_gpu = True
    preface = (
        f"For the claims, each training leaves out one of {WELL_FOLD_COUNT} folds of wells, and splits the "
        "other wells' cards at random, as the paper does. The paper's claims are tested on those random "
        "cards, and again on the unseen wells."
    )

    def __init__(self, data: Dataset, config: Config | None = None) -> None:
        super().__init__(data)
        self.experiments = Experiments(config or data.paper.config())

    @classmethod
    def parts(cls, data: Dataset, config: Config) -> list[Study]:
        return [cls(data.trainable(config.preprocess), config)]

    def rows(self) -> list[Row]:
        return self.experiments.rows

    def headline(self, results: Results) -> Headline:
        baseline_name = _select_strongest_baseline(
            {name: results[get_all_wells_name(name)] for name in TRIVIAL_BASELINES}
        )
        unseen_results = self._index_results(results).to_unseen_wells().by_name
        unseen_baseline_name = _select_strongest_baseline(unseen_results)
        return Headline(
            "the improved GoogLeNet's accuracy",
            NETWORKS[IMPROVED].accuracy / 100,
            results[get_all_wells_name(IMPROVED)].score(),
            f"on a random split of {self.data.name}",
            unseen_results[IMPROVED].score(),
            "on unseen wells",
            baseline=Baseline(baseline_name.lower(), results[get_all_wells_name(baseline_name)].score()),
            new_group_baseline=Baseline(
                unseen_baseline_name.lower(), unseen_results[unseen_baseline_name].score()
            ),
            remark="A random split puts cards of one well on both sides.",
        )

    def findings(self, results: Results) -> list[str]:
        def compare_rows(first: Result, second: Result, second_name: str) -> str:
            claim = _test_extra_claim("", first, second)
            details = "; ".join(filter(None, (claim.effect_text, claim.note)))
            return f"{VERDICT_PHRASES[claim.verdict]} {second_name}: {details}"

        improved = results[IMPROVED]
        unseen_results = self._index_results(results).to_unseen_wells().by_name
        baseline_name = _select_strongest_baseline(unseen_results)
        under_sgd = compare_rows(results[IMPROVED_WITH_SGD], results[PLAIN], "the plain one")
        under_adam = compare_rows(improved, results[PLAIN_WITH_ADAM], "the plain one")
        against_baseline = compare_rows(
            unseen_results[IMPROVED],
            unseen_results[baseline_name],
            f"the strongest trivial baseline ({baseline_name.lower()})",
        )
        without_cn = compare_rows(improved, results[IMPROVED_WITHOUT_CN], "the same network without CN")
        findings = [
            "The paper's two GoogLeNets differ in both architecture and optimizer. With SGD for both, the "
            f"improved one {under_sgd}. With Adam for both, the improved one {under_adam}.",
            f"On unseen wells, the improved GoogLeNet {against_baseline}.",
            f"CN cannot change a ReLU network. The improved GoogLeNet, which has ELU, {without_cn}.",
        ]
        if unconverged := _describe_unconverged(results.values()):
            findings.append(
                f"Comparisons with some experiments measure the speed of convergence: {unconverged}."
            )
        return findings

    def claims(self, results: Results) -> list[Claim]:
        return [
            *_test_claims(self._index_results(results), RANKINGS, TIME_RANKINGS),
            _test_extra_claim(
                "CN helps the improved GoogLeNet", results[IMPROVED], results[IMPROVED_WITHOUT_CN]
            ),
        ]

    def main_claims(self, results: Results) -> list[Claim]:
        return _test_claims(self._index_results(results), [MAIN_RANKING], [MAIN_TIME_RANKING])

    def sections(self, results: Results) -> list[Section]:
        return build_sections(self.data, self._index_results(results))

    def _index_results(self, results: Results) -> TableResults:
        return TableResults(results, self.experiments.row_names)


def _select_strongest_baseline(results: Results) -> str:
    """Return the name of the trivial baseline with the highest test score in `results`."""
    return max(TRIVIAL_BASELINES, key=lambda name: results[name].score().value)


def _describe_unconverged(results: Iterable[Result]) -> str:
    """Name the networks below `CONVERGED_TRAINING_ACCURACY`, or return an empty string if there are none."""
    accuracies = {
        result.row.name: result.score("train").value for result in results if not result.row.estimator
    }
    descriptions = [
        f'{PERCENT.format_value(accuracy)} in "{name}"'
        for name, accuracy in accuracies.items()
        if accuracy < CONVERGED_TRAINING_ACCURACY
    ]
    return f"the training accuracy is only {', '.join(descriptions)}" if descriptions else ""


def _test_claims(
    results: TableResults, rankings: Sequence[Ranking], time_rankings: Sequence[Ranking]
) -> list[Claim]:
    """Test the paper's claims, then the controls of the main rows, then `rankings` on unseen wells."""
    unseen_results = results.to_unseen_wells()
    unseen_rankings = (ranking._replace(text=f"On unseen wells: {ranking.text}") for ranking in rankings)
    return [
        *(_test_ranking(ranking, results) for ranking in rankings),
        *(_test_time_ranking(ranking, results) for ranking in time_rankings),
        _test_training_fit(results.by_name[IMPROVED]),
        *_test_optimizer_controls(results.by_name),
        *_test_baseline_controls(results.by_name, unseen_results.by_name),
        *(mark_as_extra(_test_ranking(ranking, unseen_results)) for ranking in unseen_rankings),
    ]


def _test_ranking(ranking: Ranking, results: TableResults) -> Claim:
    table = TABLES[ranking.title]
    losers = ranking.losers or [label for label in table if label != ranking.winner]
    subclaims = [_test_pair(ranking.title, ranking.winner, loser, results) for loser in losers]
    if len(subclaims) == 1:
        return replace(subclaims[0], text=ranking.text)
    runner_up_accuracy = max(table[loser].accuracy for loser in losers)
    paper_value = f"{table[ranking.winner].accuracy}% against at most {runner_up_accuracy}%"
    return combine_claims(ranking.text, paper_value, subclaims)


def _test_pair(title: str, winner: str, loser: str, results: TableResults) -> Claim:
    """Test that the entry `winner` of the table `title` is more accurate than the entry `loser`."""
    winner_accuracy = TABLES[title][winner].accuracy
    loser_accuracy = TABLES[title][loser].accuracy
    winner_result = results.get_result(title, winner)
    loser_result = results.get_result(title, loser)
    claim = higher(
        f"{winner} beats {loser}",
        f"{winner_accuracy}% against {loser_accuracy}%",
        *compute_paired_scores(winner_result, loser_result),
        paper_effect=(winner_accuracy - loser_accuracy) / 100,
        is_about_trainability=loser in SATURATING_ACTIVATIONS and not winner_result.underfit_reason,
    )
    if winner_result is not loser_result:
        return replace(claim, note=claim.note or _describe_unconverged([winner_result, loser_result]))
    assert claim.comparison
    comparison = replace(claim.comparison, effect=Estimate.from_exact_value(0))
    note = "by construction: the two are mathematically the same training"
    return replace(claim, verdict=comparison.get_verdict(), comparison=comparison, note=note)


def _test_time_ranking(ranking: Ranking, results: TableResults) -> Claim:
    (loser,) = ranking.losers
    winner_minutes = TABLES[ranking.title][ranking.winner].minutes
    loser_minutes = TABLES[ranking.title][loser].minutes
    assert winner_minutes and loser_minutes
    loser_seconds = results.get_result(ranking.title, loser).estimate_seconds()
    return lower(
        ranking.text,
        f"{winner_minutes} min against {loser_minutes} min",
        results.get_result(ranking.title, ranking.winner).estimate_seconds(),
        loser_seconds,
        unit=SECONDS,
        # The hardware differs, so the paper's effect is its relative saving, applied to our time.
        paper_effect=(winner_minutes / loser_minutes - 1) * loser_seconds.value,
    )


def _test_training_fit(improved: Result) -> Claim:
    return same(
        "The improved GoogLeNet fits all its training cards",
        "100%",
        improved.score("train"),
        Estimate.from_exact_value(1),
        paper_effect=0,
    )


def _test_extra_claim(text: str, first: Result, second: Result) -> Claim:
    """Test that `first` beats `second`, which the paper does not claim."""
    return mark_as_extra(higher(text, NOT_ASKED, *compute_paired_scores(first, second)))


def _test_optimizer_controls(results: Results) -> Iterator[Claim]:
    """Separate the effect of the architecture from that of the optimizer."""
    for text, first_name, second_name in (
        ("With SGD for both, the improved GoogLeNet beats GoogLeNet", IMPROVED_WITH_SGD, PLAIN),
        ("With Adam for both, the improved GoogLeNet beats GoogLeNet", IMPROVED, PLAIN_WITH_ADAM),
        ("Adam beats SGD for GoogLeNet", PLAIN_WITH_ADAM, PLAIN),
        ("Adam beats SGD for the improved GoogLeNet", IMPROVED, IMPROVED_WITH_SGD),
    ):
        yield _test_extra_claim(text, results[first_name], results[second_name])


def _test_baseline_controls(results: Results, unseen_results: Results) -> Iterator[Claim]:
    """Compare the improved GoogLeNet with the strongest trivial baseline, and the two kinds of test cards."""
    for cards, tested_results in (("random cards", results), ("unseen wells", unseen_results)):
        name = _select_strongest_baseline(tested_results)
        yield _test_extra_claim(
            f"On {cards}, the improved GoogLeNet beats the strongest trivial baseline ({name.lower()})",
            tested_results[IMPROVED],
            tested_results[name],
        )
    yield _test_extra_claim(
        "A random split overestimates the accuracy on unseen wells",
        results[IMPROVED],
        unseen_results[IMPROVED],
    )
