"""The benchmark of the recipe `best` against logistic regression on whole-photo features of its backbone."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.images import downscale_image
from common.data.splits import Split
from common.reporting.claims import OURS, Claim, combine_claims, higher
from common.reporting.examples import to_data_url
from common.reporting.html import Example, Gallery, Section, Table
from common.reporting.intervals import PERCENT, PLAIN, Estimate, create_weighted_mean
from common.reporting.roc import create_binary_auc_statistic
from common.study.benchmark import BEST, Benchmark
from common.study.plan import Results, Row
from common.study.results import Result, Statistic
from papers.leaves.data.read import REPORT_IMAGE_SIZE
from papers.leaves.data.segmentation import extract_cutout
from papers.leaves.study.baselines import predict_from_thumbnails, predict_nearest_thumbnail
from papers.leaves.study.perturbations import PERTURBATIONS
from papers.leaves.study.robustness import (
    PERTURBATION_STRIDE,
    cache_embeddings,
    get_unknown_species_mask,
    predict_with_baseline,
    probe_robustness,
    read_test_photo,
)

BASELINE = "Whole photo and logistic regression"
QUARTER_SUFFIX = ", trained on a quarter"
# The background affects the class token less than the patch tokens.
CLASS_TOKEN_BASELINE = "Whole photo's class token and logistic regression"


class LeavesComparison(Benchmark):
    paper_network_name = "MyNet"
    fold_count = 4
    protocol_prefixes = (*Benchmark.protocol_prefixes, "draw.")

    @property
    def bias_note(self) -> str:
        note = "The design of best was chosen on photos of leafsnap, so its score is optimistic."
        return note if self.data.source == "leafsnap" else ""

    @property
    def preface(self) -> str:
        return (
            f"Every {PERTURBATION_STRIDE}th photo is also tested with perturbations. The backgrounds are "
            f"replaced with the segmentation of `best`, which partly hides its errors. {self.bias_note}"
        )

    def cache_features(self) -> None:
        cache_embeddings(self.data, self.data.paper.config("best").preprocess)

    def create_best_row(self) -> Row:
        return self.create_row(BEST, probe=probe_robustness, keep_network=True)

    def create_baseline_rows(self) -> list[Row]:
        return [
            self.create_row(BASELINE, estimator=predict_with_baseline),
            self.create_row(
                CLASS_TOKEN_BASELINE, estimator=partial(predict_with_baseline, with_patches=False)
            ),
        ]

    def create_trivial_rows(self) -> list[Row]:
        return [
            self.create_row(
                "8x8 thumbnails and logistic regression", recipe="paper", estimator=predict_from_thumbnails
            ),
            self.create_row("Nearest 8x8 thumbnail", recipe="paper", estimator=predict_nearest_thumbnail),
            *super().create_trivial_rows(),
        ]

    def create_further_rows(self) -> list[Row]:
        """Create the rows that train on a single fold, if each fold has every species."""
        species = self.data.targets[self.folds.indices]
        if not all(
            len(np.unique(species[partition == fold_index])) == len(self.data.outputs)
            for partition in self.folds.fold_indices
            for fold_index in range(self.fold_count)
        ):
            return []
        create_row = partial(self.create_row, splitter=self._reverse_folds, splitter_description="reversed")
        return [
            create_row(BEST + QUARTER_SUFFIX),
            create_row(BASELINE + QUARTER_SUFFIX, estimator=predict_with_baseline),
        ]

    def _reverse_folds(self, data: Dataset, config: Config) -> list[Split]:
        """Return the folds with their training and test splits swapped, so that each trains on a quarter."""
        return [
            Split(split.test, split.validation, split.train) for split in self.create_splits(data, config)
        ]

    def evaluate_further_claims(self, results: Results) -> list[Claim]:
        def compare_perturbed(perturbation: str) -> Claim:
            accuracy = _estimate_perturbed_accuracy(results[BEST], perturbation)
            subclaims = [
                higher(
                    f"against {name}",
                    OURS,
                    accuracy,
                    _estimate_perturbed_accuracy(results[baseline], perturbation),
                )
                for name, baseline in (
                    ("logistic regression", BASELINE),
                    ("the class token alone", CLASS_TOKEN_BASELINE),
                )
            ]
            return combine_claims(f"It beats both baselines when perturbed: {perturbation}", OURS, subclaims)

        pair = results[BEST], results[BASELINE]
        auc_estimates = (_estimate_open_set_metric(result, create_binary_auc_statistic) for result in pair)
        quarter_scores = [
            results[name].score()
            for name in (BEST + QUARTER_SUFFIX, BASELINE + QUARTER_SUFFIX)
            if name in results
        ]
        quarter_text = "Trained on a quarter of the photos, the recipe best beats logistic regression"
        return [
            *([self.create_claim(quarter_text, *quarter_scores)] if quarter_scores else []),
            *map(compare_perturbed, PERTURBATIONS),
            higher(
                "It tells unknown species from known ones better (ROC area)", OURS, *auc_estimates, unit=PLAIN
            ),
        ]

    def sections(self, results: Results) -> list[Section]:
        def format_flag_rate(for_unknown: bool) -> str:
            def create_statistic(
                is_unknown: np.ndarray, ood_scores: np.ndarray
            ) -> Callable[[np.ndarray], np.ndarray]:
                is_selected = is_unknown == for_unknown
                compute_mean = create_weighted_mean(ood_scores[is_selected] > 1)
                return lambda weights: compute_mean(weights[:, is_selected])

            return PERCENT.format_estimate(_estimate_open_set_metric(results[BEST], create_statistic))

        rates = [
            ("of species that it was not trained on", format_flag_rate(True)),
            ("of known species", format_flag_rate(False)),
        ]
        known_count = len(np.unique(self.data.targets[~get_unknown_species_mask(self.data, 0)]))
        table = Table(("Photos", "Flagged as unfamiliar"), rates, f"With {known_count} species known.")
        caption = f"Each photo and its perturbations ({'; '.join(PERTURBATIONS)}), beside the cutout."
        return [
            Section("Unknown species", [table]),
            Section("Perturbations", [Gallery(list(self._generate_examples()), caption)]),
        ]

    def _generate_examples(self) -> Iterator[Example]:
        data = self.data
        preprocess_config = self.data.paper.config("best").preprocess
        for index in np.linspace(0, len(data.samples) - 1, 3).astype(int).tolist():
            for perturbation in ("", *PERTURBATIONS):
                photo = read_test_photo(data, index, perturbation)
                images = photo, extract_cutout(photo, preprocess_config.image_size)
                data_urls = [to_data_url(downscale_image(image, REPORT_IMAGE_SIZE)) for image in images]
                yield Example(data_urls, data.samples.targets[index], [perturbation])


def _estimate_perturbed_accuracy(result: Result, perturbation: str) -> Estimate:
    seed_statistics = []
    for folds in result.trials_by_seed:
        indices_by_fold = [
            trial.split.test[trial.split.test % PERTURBATION_STRIDE == 0] for trial, _ in folds
        ]
        outputs = [
            outcome["probed"][perturbation].numpy()[indices // PERTURBATION_STRIDE]
            for indices, (_, outcome) in zip(indices_by_fold, folds, strict=True)
        ]
        test_indices = np.concatenate(indices_by_fold)
        seed_statistics.append(
            (
                test_indices,
                create_weighted_mean(np.concatenate(outputs).argmax(1) == result.data.targets[test_indices]),
            )
        )
    return Estimate.from_samples(result.data.groups, seed_statistics, (0, 1))


def _estimate_open_set_metric(result: Result, statistic: Statistic) -> Estimate:
    """Estimate `statistic`, which takes a mask of the unknown species' test photos and their OOD scores."""
    seed_predictions = zip(
        result.trials_by_seed, result.with_probe_outputs("novelty").get_predictions(), strict=True
    )
    seed_statistics = []
    for folds, (test_indices, ood_scores) in seed_predictions:
        first_trial, _ = folds[0]
        is_unknown = get_unknown_species_mask(result.data, first_trial.config.seed)
        seed_statistics.append((test_indices, statistic(is_unknown[test_indices], ood_scores)))
    return Estimate.from_samples(result.data.groups, seed_statistics, (0, 1))
