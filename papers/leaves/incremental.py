"""The update of `train --from RUN`, which adds photos to an embedding store and refits the head."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from common.config import Config
from common.data.dataset import Dataset
from common.data.samples import normalize_label
from common.data.splits import Split
from common.errors import UserError
from common.inference.model import Model, ModelCard
from common.inference.writers import write_csv
from common.models.prototypes import OutOfFoldPredictions, Prototypes
from common.reporting.evaluation import EvaluationReport
from common.reporting.html import Section, Text, write_html_report
from common.reporting.neighbors import extend_training_cases
from common.reporting.presenter import RunReview
from common.runs.run_directory import Run
from common.training.datamodule import Batch, DataModule
from common.training.module import GradientFreeModule
from common.utils.io import write_json
from common.utils.logging import logger
from common.utils.text import format_count, format_list
from papers.leaves.config import LeavesConfig
from papers.leaves.data.background_leakage import compute_background_metadata
from papers.leaves.data.embedding_store import EmbeddingStore
from papers.leaves.data.views import INFERENCE_VIEWS, TRAINING_VIEWS
from papers.leaves.datamodule import PrototypeDataModule
from papers.leaves.models.projected import OOD_CONFIG, ProjectedPrototypes
from papers.leaves.module import PrototypeModule
from papers.leaves.paper import Leaves
from papers.leaves.prediction.review import review_background_leakage

UNTESTED_MESSAGE = "Nothing added could be tested, as each new species has only one distinct photo."


def embed_photos(data: Dataset, indices: np.ndarray, config: LeavesConfig) -> EmbeddingStore:
    """Return the embeddings of the photos at `indices`, with the views that training uses."""
    assert isinstance(data.paper, Leaves)
    photos = data.select_samples(indices.tolist())
    views = [photos.preprocess(config.preprocess).values]
    if config.augment.views:
        preprocess_config = data.paper.resolve_auto_values(config.preprocess, data.samples)
        views.append(data.paper.preprocess(photos.samples, preprocess_config, TRAINING_VIEWS).values)
    return EmbeddingStore.from_dataset(photos, np.concatenate(views, 1))


class EmbeddingStoreDataModule(PrototypeDataModule):
    """A DataModule over the embeddings of an `EmbeddingStore`, whose photos need not exist any more."""

    def __init__(self, data: Dataset, config: LeavesConfig, split: Split, store: EmbeddingStore) -> None:
        super().__init__(data, config, split)
        self.store = store

    @cached_property
    def outputs(self) -> list[str]:
        return np.unique(self.store.species).tolist()

    @property
    def refits(self) -> bool:
        return False

    @cached_property
    def training_set(self) -> Batch:
        _, targets = np.unique(self.store.species, return_inverse=True)
        return torch.from_numpy(self.store.views), torch.from_numpy(targets)

    def create_module(self, config: Config) -> "IncrementalModule":
        return IncrementalModule(config, self.outputs, self.store)

    def get_example_inputs(self) -> Tensor:
        store = self.store
        width = len(store.projection.basis) if store.projection else store.views.shape[-1]
        return torch.zeros(2, len(INFERENCE_VIEWS), width, dtype=torch.float16)

    def get_model_card_metadata(self) -> dict[str, Any]:
        return compute_background_metadata(self.store.backgrounds, self.store.species.tolist())


class IncrementalDataModule(EmbeddingStoreDataModule):
    """A DataModule that appends `data` to a parent model's store.

    The first `retained_count` rows are the parent's.
    """

    def __init__(self, data: Dataset, config: LeavesConfig, parent_directory: Path) -> None:
        self.parent = Model(data.paper, parent_directory)
        parent_store = EmbeddingStore.load(parent_directory)
        has_views = parent_store.views.shape[1] > parent_store.inference_view_count
        config = config.changed({"preprocess": self.parent.card.preprocess, "augment.views": has_views})
        data = replace(data, paper=self.parent.paper).drop_unreadable(config.preprocess)
        is_test = np.isin(data.samples.ids, list(data.samples.test_ids))
        train_indices = np.flatnonzero(~is_test)
        if not len(train_indices):
            raise UserError(f"{data.source} has only a test directory, so there is nothing to add")

        added_store = embed_photos(data, train_indices, config)
        is_replaced = parent_store.find_duplicates_in(added_store)
        store = parent_store.select_rows(~is_replaced).concatenate(added_store)
        self.retained_count = int((~is_replaced).sum())
        if len(set(store.species)) < 2:
            raise UserError(
                f"{data.source} would leave the model with only one species, {added_store.species[0]}"
            )
        test_indices = _select_unseen(data, np.flatnonzero(is_test), store)
        super().__init__(data, config, Split(train_indices, train_indices[:0], test_indices), store)

        new_species = sorted(set(self.outputs) - set(self.parent.card.outputs))
        message = f"Adding {format_count(len(train_indices), 'photo')}"
        if is_replaced.any():
            message += f", replacing {is_replaced.sum():,} of the parent model's"
        if new_species:
            message += f". New species: {format_list(new_species)}"
        logger.info(message)

    def create_model_card(self, config: Config, temperature: float | None) -> ModelCard:
        card = super().create_model_card(config, temperature)
        parent_card = self.parent.card
        return replace(
            card, data=f"{parent_card.data}+{card.data}", simulated=parent_card.simulated or card.simulated
        )

    def save_artifacts(self, run: Run) -> None:
        self.store.save(run.directory)
        retained = self.store.select_rows(np.arange(self.retained_count))
        ids = retained.ids.tolist()
        write_csv(
            run.inherited_rows_path,
            {"id": ids, "group": ids, "split": ["train"] * len(ids), "digest": retained.digests.tolist()},
        )
        if not self.store.projection:  # The bundled model comes without its photos.
            model = Model(self.data.paper, run.directory)
            added_samples = self.data.samples.select_samples(self.split.train)
            inputs = self.store.views[:, : len(INFERENCE_VIEWS)]
            extend_training_cases(model, self.parent, added_samples, ids, retained.species.tolist(), inputs)


class IncrementalModule(GradientFreeModule, PrototypeModule):
    """A module that fits prototypes without refinement, so that `held_out` describes the final model."""

    held_out: OutOfFoldPredictions  # The cross-validated predictions of the last fit.
    is_correct: np.ndarray  # One value for each row of `held_out`.

    def __init__(self, config: Config, outputs: list[str], store: EmbeddingStore) -> None:
        self.projection = store.projection
        self.embedding_width = store.views.shape[-1]
        super().__init__(config, outputs)

    def configure_network(self) -> Prototypes:
        arguments = len(self.outputs), self.shrinkage, OOD_CONFIG
        if self.projection:
            return ProjectedPrototypes(self.projection, *arguments)
        return Prototypes(self.embedding_width, *arguments)

    def adapt(self, datamodule: DataModule) -> None:
        assert isinstance(datamodule, EmbeddingStoreDataModule)
        views, targets = datamodule.training_set
        store = datamodule.store
        self.held_out = self.network.fit(views, targets, store.groups, store.inference_view_count)
        self.is_correct = self.held_out.logits.argmax(1) == targets.numpy()[self.held_out.indices]

    def get_network_statistics(self) -> dict[str, Tensor]:
        return {"temperature": self.network.fitted_temperature}

    def create_evaluation_report(
        self, model: Model, datamodule: DataModule
    ) -> "EvaluationReport | UntestedReport":
        """Score the user's test directory or, without one, the added photos' cross-validated predictions."""
        assert isinstance(datamodule, IncrementalDataModule)
        held_out = self.held_out
        is_added = held_out.indices >= datamodule.retained_count
        run_review = review_background_leakage(model.card)
        if not is_added.all():
            accuracy = self.is_correct[~is_added].mean()
            sentence = f"Cross-validated accuracy on the parent model's photos: {accuracy:.1%}."
            run_review = run_review._replace(
                summary=f"{sentence}\n{run_review.summary}".rstrip(),
                sections=[*run_review.sections, Section("The parent model's photos", [Text(sentence)])],
            )
        if len(datamodule.split.test):
            return EvaluationReport(model, datamodule.get_test_set(), review=run_review)
        if not is_added.any():
            return UntestedReport(datamodule.data, run_review)
        indices = datamodule.split.train[held_out.indices[is_added] - datamodule.retained_count]
        test_set = datamodule.data.select_samples(indices.tolist())
        test_set = test_set.with_note("Each added photo is tested by a head that was fitted without it.")
        report = EvaluationReport(model, test_set, review=run_review)
        inputs, errors = test_set.preprocess(model.preprocess_config)
        predictions = held_out.logits[is_added], held_out.ood_scores[is_added]
        report.predictions = model.predict_preprocessed(test_set.samples, inputs, errors, predictions)
        return report


@dataclass
class UntestedReport:
    """The substitute for the `EvaluationReport` of an update in which no added photo could be held out."""

    data: Dataset
    review: RunReview
    metrics: dict[str, float] = field(default_factory=dict)

    def format_summary(self) -> str:
        return f"{UNTESTED_MESSAGE}\n{self.review.summary}".rstrip()

    def write(
        self,
        directory: Path,
        metadata: dict[str, Any],
        training_sections: Sequence[Section],
        config_sections: Sequence[Section],
    ) -> None:
        sections = [*self.review.sections, *training_sections, *config_sections]
        write_html_report(directory / "report.html", self.data.paper.title, UNTESTED_MESSAGE, sections)
        write_json(
            directory / "metrics.json",
            {"data": self.data.name, "samples": 0, **self.review.metrics, **metadata},
        )


def _select_unseen(data: Dataset, test_indices: np.ndarray, store: EmbeddingStore) -> np.ndarray:
    """Return the `test_indices` of the photos that are not in `store`, but whose species is."""
    if not len(test_indices):
        return test_indices
    species_keys = set(map(normalize_label, store.species))
    samples = data.samples
    duplicates = data.paper.sampling.find_near_duplicates(
        samples.select_samples(test_indices), store.ids.tolist()
    )
    unseen_indices = [
        index
        for row, index in enumerate(test_indices)
        if normalize_label(samples.targets[index]) in species_keys
        and row not in duplicates
        and data.duplicate_digests[index] not in store.digests
    ]
    if excluded_count := len(test_indices) - len(unseen_indices):
        logger.warning(
            f"Excluded {format_count(excluded_count, 'photo')} from the test: "
            "used for training, or of an unknown species."
        )
    return np.array(unseen_indices, int)
