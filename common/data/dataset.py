"""A labeled dataset, with its preprocessing and splits."""

import json
import pkgutil
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from common.config import Config, ConfigSection
from common.data import disk_array
from common.data.cache import compute_digest, get_cached_directory, get_file_digest
from common.data.code_digest import compute_code_digest
from common.data.download import fetch_dataset
from common.data.registry import SIMULATED, OfflineError, get_dataset_directory
from common.data.samples import Inputs, Samples, get_thread_count, split_into_chunks, unify_labels
from common.data.sources import resolve_sources
from common.data.splits import (
    Split,
    find_connected_groups,
    find_first_occurrences,
    split_extra_folds,
    split_holdout,
    split_k_fold,
    split_with_test_mask,
)
from common.data.tables.read_report import summarize_report
from common.errors import UserError
from common.migrations import FORMAT_1_SIMULATED, FORMAT_1_SIMULATORS
from common.paper import Paper
from common.utils.logging import log_warnings, logger
from common.utils.text import format_count, format_list

SIMULATION_SEED = 0
# A class that has a single group is divided into this many contiguous segments.
SEGMENT_COUNT = 5
MAX_FOLD_COUNT = 5


class _Subset(NamedTuple):
    parent: "Dataset"
    indices: list[int]


@dataclass(frozen=True)
class Dataset:
    """The labeled samples of one paper. `open_data` creates it."""

    paper: Paper
    sources: list[str]  # names of built-in datasets, or absolute paths of user data
    samples: Samples
    digests: list[str]  # the content hash of each sample
    subset_of: _Subset | None = None  # A subset shares the preprocessing cache of its parent.

    @property
    def source(self) -> str:
        """The sources as one string, for messages. Store `sources` instead: a path may contain commas."""
        return ",".join(self.sources)

    @property
    def name(self) -> str:
        return "+".join(Path(source).name for source in self.sources)

    @property
    def group_noun(self) -> str:
        return self.paper.dataset_group_nouns.get(self.source, self.paper.group_noun)

    @property
    def is_simulated(self) -> bool:
        return SIMULATED in self.sources or FORMAT_1_SIMULATED in self.sources

    @cached_property
    def outputs(self) -> list[str]:
        """The sorted class names, or the names of the regression targets."""
        return list(self.paper.quantities) or sorted(set(self.samples.targets))

    @cached_property
    def targets(self) -> np.ndarray:
        """The class index or the regression targets of each sample."""
        if self.paper.quantities:
            return np.array(self.samples.targets, np.float32)
        class_indices = {label: index for index, label in enumerate(self.outputs)}
        return np.array([class_indices[label] for label in self.samples.targets], np.int64)

    @cached_property
    def strata(self) -> np.ndarray:
        """The stratum of each sample in a split: its class index, or 0 in a regression."""
        return np.zeros(len(self.samples), int) if self.paper.quantities else self.targets

    @cached_property
    def duplicate_digests(self) -> list[str]:
        """A hash for each sample, which is equal for duplicates."""
        digests = []
        for content_digest, raw in zip(self.digests, self.samples.raw, strict=True):
            duplicate_key = self.paper.sampling.get_duplicate_key(raw)
            digests.append(content_digest if duplicate_key is raw else compute_digest(duplicate_key))
        return digests

    @cached_property
    def groups(self) -> np.ndarray:
        """The group index of each sample. Groups that share a duplicate sample are merged."""
        return find_connected_groups(
            find_first_occurrences(self.samples.groups), find_first_occurrences(self.duplicate_digests)
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the samples' content, IDs, targets and groups."""
        return compute_digest(self.digests, self.samples.ids, self.samples.targets, self.samples.groups)

    def describe(self) -> str:
        """Return one line with the name and the counts of samples, groups and classes."""
        sample_text = format_count(len(self.samples), self.paper.sample_noun)
        group_text = format_count(self.groups.max() + 1, self.group_noun)
        class_text = "" if self.paper.quantities else f", {len(self.outputs)} classes"
        return f"{self.name}: {sample_text} in {group_text}{class_text}"

    @cached_property
    def content_digest(self) -> str:
        """A hash of the samples' content and IDs, without their targets and groups."""
        # `read_dataset` may correct a built-in dataset, so the same files can give other inputs as user data.
        is_built_in = [source in self.paper.datasets for source in self.sources]
        return compute_digest(self.digests, self.samples.ids, is_built_in)

    def build_cache_key(self, *dependencies: object) -> str:
        """Return the cache key of a result that is derived from these samples.

        `dependencies` are the functions, config sections and JSON values that the result also depends on.
        """
        paper = self.paper
        code_objects = [item for item in dependencies if callable(item) or isinstance(item, ConfigSection)]
        code_digest = compute_code_digest(
            paper.read, paper.read_dataset, self.preprocess, self.samples, *code_objects
        )
        values = [
            item.to_dict() if isinstance(item, ConfigSection) else item
            for item in dependencies
            if not callable(item)
        ]
        return f"{paper.name}/{compute_digest(self.content_digest, code_digest, *values)}"

    def preprocess(self, preprocess_config: ConfigSection) -> Inputs:
        """Return the network inputs. They are computed once, and then memory-mapped from the cache."""
        if self.subset_of:
            parent, indices = self.subset_of
            values, parent_errors = parent.preprocess(preprocess_config)
            subset_errors = {
                index: parent_errors[parent_index]
                for index, parent_index in enumerate(indices)
                if parent_index in parent_errors
            }
            return Inputs(values[indices], subset_errors)

        preprocess_config = self.paper.resolve_auto_values(preprocess_config, self.samples)

        def write_inputs(directory: Path) -> None:
            values, errors = self.paper.preprocess(self.samples, preprocess_config)
            disk_array.save_array(directory / "values.npy", values)
            (directory / "errors.json").write_text(json.dumps(sorted(errors.items())))

        directory = get_cached_directory(self.build_cache_key(preprocess_config), write_inputs)
        errors = dict(json.loads((directory / "errors.json").read_text()))
        return Inputs(disk_array.load_array(directory / "values.npy"), errors)

    def create_split(self, config: Config) -> Split:
        """Return the holdout split of `config`. If the user chose test samples, they are the test split."""
        split_config = config.split
        groups = self._get_split_groups(config)
        if self.samples.test_ids:
            rng = np.random.default_rng(config.seed)
            test_mask = self._get_user_test_mask()
            return split_with_test_mask(test_mask, self.strata, groups, split_config.validation, rng)
        split = split_holdout(self.strata, groups, split_config.test, split_config.validation, config.seed)
        return split.with_gaps(split_config.gap)

    def create_folds(self, config: Config, fold_count: int) -> list[Split]:
        """Return the splits of a cross-validation with `fold_count` folds."""
        groups = self._get_split_groups(config)
        splits = split_k_fold(self.strata, groups, fold_count, config.split.validation, config.seed)
        return [split.with_gaps(config.split.gap) for split in splits]

    def create_extra_folds(self, config: Config, first_split: Split) -> list[Split]:
        """Return the folds that extend `first_split` to a cross-validation, if it tests too few samples."""
        split_config = config.split
        folds = []
        has_small_test_split = len(first_split.test) < split_config.least_tested
        if has_small_test_split and not self.samples.test_ids and config.trainer.devices == 1:
            extra_fold_count = int(np.clip(round(1 / split_config.test), 2, MAX_FOLD_COUNT)) - 1
            groups = self._get_split_groups(config)
            for fold in split_extra_folds(
                self.strata, groups, first_split, extra_fold_count, split_config.validation, config.seed
            ):
                with suppress(UserError):  # Skip a fold whose gaps leave no training samples.
                    folds.append(fold.with_gaps(split_config.gap))
        return folds

    def _get_split_groups(self, config: Config) -> np.ndarray:
        return self.groups if config.split.grouped else np.arange(len(self.samples))

    def select_samples(self, indices: list[int]) -> "Dataset":
        """Return the subset at `indices`, which shares this dataset's preprocessing cache."""
        samples = self.samples.select_samples(indices)
        digests = [self.digests[index] for index in indices]
        return replace(self, samples=samples, digests=digests, subset_of=_Subset(self, indices))

    def extract_samples(self, indices: list[int]) -> "Dataset":
        """Return the subset at `indices` as an independent dataset, which preprocesses no other sample."""
        return replace(self.select_samples(indices), subset_of=None)

    def select_protocol_subset(self, config: Config) -> "Dataset":
        """Return the subset of a built-in dataset that the paper's protocol uses. Keep all user data."""
        if self.source not in self.paper.datasets:
            return self
        indices = self.paper.sampling.select_subset(self.samples, config)
        return self if indices is None else self.extract_samples(indices)

    def with_note(self, note: str) -> "Dataset":
        """Log `note` as a warning, and return a copy that lists it in `samples.notes`."""
        logger.warning(note)
        return replace(self, samples=replace(self.samples, notes=(*self.samples.notes, note)))

    def drop_unreadable(self, preprocess_config: ConfigSection) -> "Dataset":
        """Return the samples that can be preprocessed, and log a warning for each of the others."""
        values, errors = self.preprocess(preprocess_config)
        if not errors:
            return self
        log_warnings([f"{self.samples.ids[index]}: {error}" for index, error in errors.items()])
        readable_indices = [index for index in range(len(values)) if index not in errors]
        if not readable_indices:
            raise UserError(f"{self.source}: no {self.paper.sample_noun} could be read")
        count_text = format_count(len(errors), f"unreadable {self.paper.sample_noun}")
        return self.select_samples(readable_indices).with_note(f"Left out {count_text}.")

    def trainable(self, preprocess_config: ConfigSection) -> "Dataset":
        """Return the dataset prepared for training.

        Unreadable samples and invalid test samples are dropped, and a class with a single group is segmented
        so that it can be tested. Raises `UserError` if a classifier has fewer than two classes.
        """
        data = self.drop_unreadable(preprocess_config)._drop_invalid_test_samples()
        if not self.paper.quantities and len(data.outputs) < 2:
            raise UserError(
                f"{self.source}: training needs at least two classes, but every label is '{data.outputs[0]}'"
            )
        return data.segment_single_groups()

    def _get_user_test_mask(self) -> np.ndarray:
        return np.array([sample_id in self.samples.test_ids for sample_id in self.samples.ids])

    def _drop_invalid_test_samples(self) -> "Dataset":
        """Drop each of the user's test samples whose group is in the training data, or whose class is not."""
        if not self.samples.test_ids:
            return self
        test_mask = self._get_user_test_mask()
        has_train_group = np.isin(self.groups, self.groups[~test_mask])
        has_train_class = np.isin(self.strata, self.strata[~test_mask])
        invalid_mask = test_mask & (has_train_group | ~has_train_class)
        reason = f"their {self.group_noun} is also in the training data, or their class is not"
        if invalid_mask.sum() == test_mask.sum():
            pooled_data = replace(self, samples=replace(self.samples, test_ids=frozenset()))
            if test_mask.all():
                return pooled_data
            return pooled_data.with_note(
                f"All data is split again, because no samples of the test directory are valid: {reason}."
            )
        if not invalid_mask.any():
            return self
        invalid_ids = format_list([self.samples.ids[index] for index in np.flatnonzero(invalid_mask)], 5)
        return self.select_samples(np.flatnonzero(~invalid_mask).tolist()).with_note(
            f"Left out of the test split, because {reason}: {invalid_ids}"
        )

    def segment_single_groups(self) -> "Dataset":
        """Divide each class that has a single group into contiguous segments, so that it can be tested."""
        group_counts = Counter(stratum for stratum, _ in set(zip(self.strata, self.groups, strict=True)))
        single_group_indices = {
            stratum: np.flatnonzero(self.strata == stratum)
            for stratum, group_count in group_counts.items()
            if group_count == 1
        }
        indices_by_stratum = {
            stratum: indices for stratum, indices in single_group_indices.items() if len(indices) > 1
        }
        if not indices_by_stratum or self.samples.test_ids:
            return self
        groups = list(self.samples.groups)
        for stratum, indices in indices_by_stratum.items():
            for offset, index in enumerate(indices):
                segment_index = offset * SEGMENT_COUNT // len(indices)
                groups[index] = f"{groups[index]} ({stratum}.{segment_index})"
        if self.paper.quantities:
            subject = "the data"
        else:
            subject = ", ".join(self.outputs[stratum] for stratum in sorted(indices_by_stratum))
        return replace(self, samples=replace(self.samples, groups=groups)).with_note(
            f"Only one {self.group_noun} is known for {subject}, so it is split into contiguous segments. "
            f"A new {self.group_noun} will score worse than this test split."
        )


def open_data(paper: Paper, source: str | Sequence[str] | None = None, default_dataset: str = "") -> Dataset:
    """Read the built-in datasets and paths in `source`, which is a list or a comma-separated string.

    The default is `default_dataset` or else the paper's first built-in dataset. It is `simulated` if that
    needs a download and there is no network.
    """
    if source is None:
        default_source = default_dataset or next(iter(paper.datasets), SIMULATED)
        try:
            return open_data(paper, default_source)
        except OfflineError as error:
            logger.warning(f"{error}. Using the {SIMULATED} dataset instead.")
            return open_data(paper, SIMULATED)
    is_legacy_simulation = source == FORMAT_1_SIMULATED and paper.name in FORMAT_1_SIMULATORS
    sources = [FORMAT_1_SIMULATED] if is_legacy_simulation else resolve_sources(paper.datasets, source)
    built_in_names = {SIMULATED, FORMAT_1_SIMULATED, *paper.datasets}
    user_data_options = [
        name
        for name, option in paper.options.items()
        if option.user_data_only and name in paper.option_values
    ]
    if user_data_options and built_in_names.issuperset(sources):
        raise UserError(
            f"--{user_data_options[0]} would have no effect: it applies to your own files, "
            "not to a built-in dataset"
        )
    built_in_paper = paper.with_options(**dict.fromkeys(user_data_options, ""))
    samples_by_source = {
        name: _read_source(built_in_paper if name in built_in_names else paper, name) for name in sources
    }
    for name in built_in_names.intersection(samples_by_source):
        samples_by_source[name] = replace(samples_by_source[name], read_report=())
    samples = _concatenate_sources(samples_by_source)
    samples.check_options()
    samples = paper.sampling.assign_groups(samples)
    if not paper.quantities:
        samples = replace(samples, targets=unify_labels(samples.targets))
    log_warnings(list(samples.notes))
    log_warnings(summarize_report(samples.read_report))
    digests = _compute_sample_digests(list(map(paper.sampling.get_digest_content, samples.raw)))
    return Dataset(paper, sources, samples, digests)


def _concatenate_sources(samples_by_source: dict[str, Samples]) -> Samples:
    """Concatenate the sources. If a test sample's ID is in two of them, prefix each ID with its source."""
    batches = list(samples_by_source.values())
    source_counts = Counter(sample_id for samples in batches for sample_id in set(samples.ids))
    if all(source_counts[sample_id] < 2 for samples in batches for sample_id in samples.test_ids):
        return Samples.concatenate(batches)
    return Samples.concatenate(
        [samples.prefix_ids(f"{source}: ") for source, samples in samples_by_source.items()]
    )


def _read_source(paper: Paper, source: str) -> Samples:
    """Read one source, after simulating or downloading it if necessary."""
    if source in (SIMULATED, FORMAT_1_SIMULATED):
        simulate = (
            paper.simulate if source == SIMULATED else pkgutil.resolve_name(FORMAT_1_SIMULATORS[paper.name])
        )
        key = f"{paper.name}/{SIMULATED}-{compute_code_digest(simulate)}-{SIMULATION_SEED}"
        return paper.read(get_cached_directory(key, lambda directory: simulate(directory, SIMULATION_SEED)))
    if source in paper.datasets:
        directory = get_dataset_directory(paper.name, source)
        try:
            return paper.read_dataset(source, fetch_dataset(paper.datasets[source], directory))
        except OfflineError as error:
            raise OfflineError(
                f"The dataset {source} is not in {directory} (see PAPERS_DATA), and {error}"
            ) from None
    return paper.read(Path(source))


def _compute_sample_digests(contents: list[object]) -> list[str]:
    """Return the hash of each item of `contents`. A path is hashed by the bytes of its file."""

    def hash_content(content: object) -> str:
        try:
            return get_file_digest(content)[:20] if isinstance(content, Path) else compute_digest(content)
        except OSError:
            return compute_digest(content)  # Preprocessing reports the unreadable file.

    if not any(isinstance(content, Path) for content in contents):
        return list(map(hash_content, contents))
    with ThreadPoolExecutor(get_thread_count()) as pool:
        chunk_digests = pool.map(lambda chunk: list(map(hash_content, chunk)), split_into_chunks(contents))
        return [digest for digests in chunk_digests for digest in digests]
