"""The parent run of `train --from`, and the splits that keep its training samples out of the test set."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split, split_holdout
from common.errors import UserError
from common.inference.writers import write_csv
from common.runs.run_directory import Run
from common.utils.io import atomic_write

# Split codes. A group whose samples have different codes takes the lowest.
TRAIN, VALIDATION, TEST, NEW = range(4)
SPLIT_CODES = {"train": TRAIN, "validation": VALIDATION, "gap": VALIDATION, "test": TEST}
INHERITED_COLUMNS = "id", "group", "split", "digest"


@dataclass(frozen=True)
class ParentRun:
    """The weights that a run is initialized from, and the samples that those weights have seen."""

    directory: Path
    weights_path: Path
    split_rows: Sequence[dict[str, str]]  # The rows of `splits.csv`, from the parent and its ancestors.

    @classmethod
    def from_run(cls, run: Run) -> "ParentRun":
        """Use the finished `run` as a parent."""
        rows = run.read_split_rows(include_test=True)
        if not (run.weights_path.exists() and rows):
            raise UserError(f"--from needs {run.weights_path} and the splits.csv of that run")
        if run.scored_model_path.exists():  # `split.refit` trained the final weights on the test split too.
            rows = [row | {"split": "train"} if row["split"] == "test" else row for row in rows]
        return cls(run.directory.resolve(), run.weights_path, [*run.read_inherited_rows(), *rows])

    @classmethod
    def from_child_run(cls, run: Run) -> "ParentRun | None":
        """Restore the parent that `save_to` stored in `run`. Return None if `run` has no parent."""
        parent_directory = run.read_record().get("from")
        if not parent_directory:
            return None
        return cls(Path(parent_directory), run.inherited_weights_path, run.read_inherited_rows())

    def save_to(self, run: Run) -> None:
        """Copy the weights and seen rows to `run`, which can then resume and evaluate without the parent."""
        if self.weights_path == run.inherited_weights_path:
            return
        with atomic_write(run.inherited_weights_path) as temp_path:
            shutil.copyfile(self.weights_path, temp_path)
        seen_rows = [row for row in self.split_rows if row["split"] != "test"]
        columns = {column: [row[column] for row in seen_rows] for column in INHERITED_COLUMNS}
        write_csv(run.inherited_rows_path, columns)

    def create_split(self, data: Dataset, config: Config) -> Split:
        """Keep each sample of the parent run, with its group, in its split, and split the new samples."""
        split_config = config.split
        groups, split_codes = self._assign_group_splits(data, config)
        if data.samples.test_ids:
            default_split = data.create_split(config)
            trained_mask = split_codes[default_split.validation] == TRAIN
            unseen_mask = split_codes[default_split.test] >= TEST
            split = Split(
                train=np.union1d(default_split.train, default_split.validation[trained_mask]),
                validation=default_split.validation[~trained_mask],
                test=default_split.test[unseen_mask],
            )
        else:
            new_indices = np.flatnonzero(split_codes == NEW)
            split_codes[new_indices] = TRAIN
            with suppress(UserError):  # With too few new samples to hold out, all of them train.
                if len(new_indices):
                    new_split = split_holdout(
                        data.strata[new_indices],
                        groups[new_indices],
                        split_config.test,
                        split_config.validation,
                        config.seed,
                    )
                    split_codes[new_indices[new_split.validation]] = VALIDATION
                    split_codes[new_indices[new_split.test]] = TEST
            if not split_config.validation:
                split_codes[split_codes == VALIDATION] = TRAIN
            # Training needs every class, so move one group of each missing class to the training split.
            for stratum in np.setdiff1d(data.strata, data.strata[split_codes == TRAIN]):
                first_group = groups[data.strata == stratum][0]
                split_codes[groups == first_group] = TRAIN
            split = Split(*(np.flatnonzero(split_codes == code) for code in (TRAIN, VALIDATION, TEST)))
            split = split.with_gaps(split_config.gap)
        if not len(split.test):
            raise UserError(
                f"{self.directory} was trained on {data.name}, so nothing is left to test on; "
                f"add data of another {data.group_noun}"
            )
        return split

    def restrict_folds(self, folds: list[Split], data: Dataset, config: Config) -> list[Split]:
        """Move the samples that the parent has seen to each fold's training split.

        Its validation samples may still validate. A fold with no test sample left is dropped.
        """
        _, split_codes = self._assign_group_splits(data, config)
        restricted_folds = []
        for fold in folds:
            validation_mask = split_codes[fold.validation] >= VALIDATION
            test_mask = split_codes[fold.test] >= TEST
            if test_mask.any():
                train_indices = np.concatenate(
                    [fold.train, fold.validation[~validation_mask], fold.test[~test_mask]]
                )
                split = Split(np.sort(train_indices), fold.validation[validation_mask], fold.test[test_mask])
                restricted_folds.append(split.with_gaps(config.split.gap))
        return restricted_folds

    def _assign_group_splits(self, data: Dataset, config: Config) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's group, and the split code that the group had in the ancestor runs."""
        groups = data.groups if config.split.grouped else np.arange(len(data.samples))
        group_codes = np.full(groups.max() + 1, NEW)
        np.minimum.at(group_codes, groups, self._assign_sample_splits(data))
        if config.split.grouped:
            np.minimum.at(group_codes, groups, self._look_up_splits("group", data.samples.groups))
        return groups, group_codes[groups]

    def _look_up_splits(self, column: str, values: Sequence[str]) -> np.ndarray:
        """Return the lowest split code that each of `values` has in `column`, or `NEW` if it is absent."""
        code_by_value: dict[str, int] = {}
        for row in self.split_rows:
            code_by_value[row[column]] = min(SPLIT_CODES[row["split"]], code_by_value.get(row[column], NEW))
        return np.array([code_by_value.get(value, NEW) for value in values])

    def _assign_sample_splits(self, data: Dataset) -> np.ndarray:
        """Return each sample's split code. A near-duplicate of a seen sample gets `TRAIN`."""
        split_codes = self._look_up_splits("digest", data.duplicate_digests)
        new_indices = np.flatnonzero(split_codes == NEW)
        seen_ids = [row["id"] for row in self.split_rows if row["split"] != "test"]
        new_samples = data.samples.select_samples(new_indices.tolist())
        near_duplicates = data.paper.sampling.find_near_duplicates(new_samples, seen_ids)
        split_codes[new_indices[sorted(near_duplicates)]] = TRAIN
        return split_codes
