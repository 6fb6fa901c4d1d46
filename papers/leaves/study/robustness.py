"""The features, probes and baseline that `compare` tests on clean, perturbed and unknown photos."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch

from common.config import Config
from common.data.cache import get_cached_array
from common.data.dataset import Dataset
from common.data.samples import preprocess_each
from common.data.splits import Split
from common.models.prototypes import Prototypes
from common.study.experiment import ProbeOutputs
from common.study.image_baseline import extract_baseline_features, fit_logistic_regression
from common.training.module import Module
from papers.leaves.config import EmbeddingPreprocessConfig, PrototypesConfig
from papers.leaves.data.preprocess import CUTOUT_READ_SIZE
from papers.leaves.data.read import read_photo
from papers.leaves.data.segmentation import extract_cutout
from papers.leaves.data.views import INFERENCE_VIEWS, TRAINING_VIEWS, View, render_views
from papers.leaves.models.projected import OOD_CONFIG
from papers.leaves.paper import Leaves
from papers.leaves.study.perturbations import PERTURBATIONS, perturb_photo

MAX_KNOWN_SPECIES = 30
PERTURBATION_STRIDE = 5


def cache_embeddings(data: Dataset, preprocess_config: EmbeddingPreprocessConfig) -> None:
    """Compute and cache all backbone features once, so that the jobs do not repeat the work."""
    _embed_all_views(data, preprocess_config)
    for perturbation in PERTURBATIONS:
        _embed_perturbed_cutouts(data, preprocess_config, perturbation)
    for perturbation in ("", *PERTURBATIONS):
        _embed_whole_photos(data, preprocess_config, perturbation)


def read_test_photo(data: Dataset, index: int, perturbation: str) -> np.ndarray:
    return (
        perturb_photo(data, index, perturbation)
        if perturbation
        else read_photo(data.samples.raw[index], CUTOUT_READ_SIZE)
    )


def _get_sample_indices(data: Dataset, perturbation: str) -> Sequence[int]:
    return range(0, len(data.samples), PERTURBATION_STRIDE if perturbation else 1)


def get_unknown_species_mask(data: Dataset, seed: int) -> np.ndarray:
    """Return a mask of the photos whose species the open-set test withholds from training."""
    species_ranks = np.random.default_rng(seed).permutation(len(data.outputs))
    return species_ranks[data.targets] >= max(2, min(MAX_KNOWN_SPECIES, len(species_ranks) // 2))


def _embed_all_views(data: Dataset, preprocess_config: EmbeddingPreprocessConfig) -> np.ndarray:
    """Return the embeddings of each photo's inference views, then of its training views."""
    paper = data.paper
    assert isinstance(paper, Leaves)

    def embed_training_views() -> np.ndarray:
        resolved_config = paper.resolve_auto_values(preprocess_config, data.samples)
        return paper.preprocess(data.samples, resolved_config, TRAINING_VIEWS).values

    cache_key = data.build_cache_key(
        embed_training_views, paper.resolve_auto_values(preprocess_config, data.samples), "views"
    )
    return np.hstack(
        [data.preprocess(preprocess_config).values, get_cached_array(cache_key, embed_training_views)]
    )


def _embed_perturbed_cutouts(
    data: Dataset, preprocess_config: EmbeddingPreprocessConfig, perturbation: str
) -> np.ndarray:
    paper = data.paper
    assert isinstance(paper, Leaves)

    def embed_photos() -> np.ndarray:
        encoder = paper.load_encoder(preprocess_config)

        def embed_photo(index: int) -> np.ndarray:
            cutout = extract_cutout(read_test_photo(data, index, perturbation), preprocess_config.image_size)
            return encoder.embed_images(render_views(cutout, INFERENCE_VIEWS))

        return preprocess_each(
            embed_photo,
            _get_sample_indices(data, perturbation),
            (len(INFERENCE_VIEWS), encoder.embedding_size),
            np.float16,
        ).values

    return get_cached_array(
        data.build_cache_key(
            embed_photos, paper.resolve_auto_values(preprocess_config, data.samples), perturbation
        ),
        embed_photos,
    )


def _embed_whole_photos(
    data: Dataset, preprocess_config: EmbeddingPreprocessConfig, perturbation: str
) -> np.ndarray:
    """Return the baseline's features, by photo and view.

    The views are those of `best`, but without shadow removal, which needs a cutout.
    """

    def embed_view(view: View) -> np.ndarray:
        def render_photo(index: int) -> np.ndarray:
            photo = read_test_photo(data, index, perturbation)
            (image,) = render_views(photo, (view._replace(shadow_removed=False),), cv2.BORDER_REPLICATE)
            return image

        return extract_baseline_features(
            data,
            preprocess_config,
            _get_sample_indices(data, perturbation),
            render_photo,
            f"{perturbation} {view}",
            True,
        )

    views = INFERENCE_VIEWS if perturbation else INFERENCE_VIEWS + TRAINING_VIEWS
    return np.stack([embed_view(view) for view in views], 1)


def probe_robustness(module: Module, data: Dataset, split: Split) -> ProbeOutputs:
    """Return the outputs for each perturbation, and the OOD scores of a head that lacks some species."""
    config = module.config
    assert isinstance(config.preprocess, EmbeddingPreprocessConfig)
    assert isinstance(config.network, PrototypesConfig)
    is_unknown = get_unknown_species_mask(data, config.seed)
    views = torch.from_numpy(_embed_all_views(data, config.preprocess))
    known_indices = split.train[~is_unknown[split.train]]
    species, targets = np.unique(data.targets[known_indices], return_inverse=True)
    open_set_head = Prototypes(views.shape[2], len(species), config.network.shrinkage, OOD_CONFIG).eval()
    open_set_head.fit(
        views[known_indices], torch.from_numpy(targets), data.groups[known_indices], len(INFERENCE_VIEWS)
    )
    inference_views = views[:, : len(INFERENCE_VIEWS)]
    probe_outputs = {
        "novelty": open_set_head.compute_ood_score(
            inference_views, open_set_head.features(inference_views)
        ).numpy()
    }
    for perturbation in PERTURBATIONS:
        embeddings = torch.tensor(_embed_perturbed_cutouts(data, config.preprocess, perturbation))
        probe_outputs[perturbation] = module.run_inference(embeddings).numpy()
    return probe_outputs


def predict_with_baseline(
    data: Dataset, config: Config, split: Split, with_patches: bool = True
) -> tuple[np.ndarray, ProbeOutputs]:
    """Fit logistic regression on whole-photo features, and return its probabilities and probe outputs.

    Without `with_patches` it uses only the class token. Its OOD score is 1 minus the top probability.
    """

    def get_features(perturbation: str) -> np.ndarray:
        assert isinstance(config.preprocess, EmbeddingPreprocessConfig)
        tokens = _embed_whole_photos(data, config.preprocess, perturbation)
        return tokens if with_patches else np.split(tokens, 2, axis=2)[0]

    clean_features = get_features("")
    known_indices = split.train[~get_unknown_species_mask(data, config.seed)[split.train]]
    classifier, open_set_classifier = (
        fit_logistic_regression(
            np.concatenate(clean_features[indices]), data.targets[indices].repeat(clean_features.shape[1])
        )
        for indices in (split.train, known_indices)
    )

    def average_probabilities(model: Any, inputs: np.ndarray) -> np.ndarray:
        return np.mean([model.predict_proba(inputs[:, view]) for view in range(len(INFERENCE_VIEWS))], 0)

    def predict_all_classes(inputs: np.ndarray) -> np.ndarray:
        outputs = np.zeros((len(inputs), len(data.outputs)))
        outputs[:, classifier.classes_] = average_probabilities(classifier, inputs)
        return outputs

    probe_outputs = {
        perturbation: predict_all_classes(get_features(perturbation)) for perturbation in PERTURBATIONS
    }
    return predict_all_classes(clean_features), probe_outputs | {
        "novelty": 1 - average_probabilities(open_set_classifier, clean_features).max(1)
    }
