"""The studies of `reproduce`: the paper's claims, and its network's accuracy on unseen trees."""

from collections import Counter
from collections.abc import Mapping
from typing import ClassVar

from common.config import Config
from common.data.dataset import Dataset, open_data
from common.data.registry import OfflineError
from common.reporting.claims import Claim
from common.reporting.headline import Headline
from common.reporting.html import Section
from common.study.plan import Results, Row, Study
from papers.leaves.config import FLAVIA, LEAFSNAP, LEAFSNAP_LAB, CNNConfig, LeavesConfig
from papers.leaves.study import claims, experiments, report

SESSION_LEAK_NOTE = (
    f"{LEAFSNAP} leaks photo sessions: photos with the same lighting and paper are on both sides of every "
    f"split, so its accuracies are optimistic. {LEAFSNAP_LAB} can be split by tree."
)


class LeavesStudy(Study):
    """The paper's experiments and claims."""

    # After 200 steps the learning rate has decayed to a hundredth, and the loss barely changes.
    quick: ClassVar = {
        "preprocess.size": 96,
        "network.width": 0.25,
        "trainer.epochs": 4,
        "trainer.check_every": 1,
    }
    full_needs_gpu = True
    preface = (
        "Accuracy uses the center crop. Species and photos are sampled once, and each seed splits them. The "
        "tally counts the ranking at convergence, because the paper ranks three trained networks, and a "
        "network that has not trained says nothing about its architecture. A network has converged once its "
        f"accuracy on a fixed subsample of its training photos exceeds {experiments.CONVERGED_ACCURACY:.0%}."
    )

    def __init__(self, data: Dataset, has_side_rows: bool = False) -> None:
        super().__init__(data)
        self.has_side_rows = has_side_rows

    @classmethod
    def parts(cls, data: Dataset, config: Config) -> list[Study]:
        """Return the study of `data`. `flavia` records no trees, so one of `leafsnap-lab` follows it."""
        assert isinstance(config, LeavesConfig)
        has_side_rows = isinstance(config.network, CNNConfig) and config.network.width >= 1
        subset = _select_subset(data, config)
        tree_studies = []
        if data.source == LEAFSNAP:
            subset = subset.with_note(SESSION_LEAK_NOTE)
        if data.source == FLAVIA:
            try:
                tree_studies.append(
                    UnseenTreeStudy(_select_subset(open_data(data.paper, LEAFSNAP_LAB), config))
                )
            except OfflineError as error:
                subset = subset.with_note(f"{error}. The accuracy on unseen trees is not measured.")
        return [cls(subset, has_side_rows), *tree_studies]

    def rows(self) -> list[Row]:
        side_rows = experiments.create_side_rows() if self.has_side_rows else []
        return [*experiments.create_paper_rows(), *side_rows]

    def findings(self, results: Results) -> list[str]:
        return [report.describe_paper_schedule(results), report.describe_convergence(results)]

    def headline(self, results: Results) -> Headline:
        return report.build_headline(results)

    def extend_headline(self, headline: Headline, results_by_study: Mapping[str, Results]) -> Headline:
        if LEAFSNAP_LAB in results_by_study:
            return report.add_unseen_trees(headline, results_by_study[LEAFSNAP_LAB])
        return headline

    def claims(self, results: Results) -> list[Claim]:
        side_claims = claims.build_side_claims(results) if self.has_side_rows else []
        all_claims = [*self.main_claims(results), *claims.build_further_claims(results), *side_claims]
        return sorted(all_claims, key=lambda claim: claim.is_extra)

    def main_claims(self, results: Results) -> list[Claim]:
        return claims.build_main_claims(results)

    def sections(self, results: Results) -> list[Section]:
        return report.build_sections(results)


class UnseenTreeStudy(Study):
    """MyNet under the paper's schedule, tested on trees that it was not trained on."""

    preface = (
        f"These photos are harder than those of {FLAVIA} in other ways too: there are fewer of each species, "
        "half are backlit, and many leaves are small."
    )

    def rows(self) -> list[Row]:
        return experiments.create_unseen_tree_rows()

    def findings(self, results: Results) -> list[str]:
        return [report.describe_leakage(results)]

    def claims(self, results: Results) -> list[Claim]:
        return [claims.build_baseline_claim(results, experiments.UNSEEN_TREES)]

    def main_claims(self, results: Results) -> list[Claim]:
        return self.claims(results)

    def sections(self, results: Results) -> list[Section]:
        return []


def _select_subset(data: Dataset, config: Config) -> Dataset:
    """Return the samples of the paper's protocol. Of `leafsnap-lab`, a species needs at least two trees."""
    if data.source == LEAFSNAP_LAB:
        tree_counts = Counter(target for target, _ in set(zip(data.targets, data.groups, strict=True)))
        data = data.select_samples(
            [index for index, target in enumerate(data.targets) if tree_counts[target] > 1]
        )
    return data.select_protocol_subset(config).trainable(config.preprocess)
