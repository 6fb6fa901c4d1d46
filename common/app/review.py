"""The labels of an upload: those in its files, those that the model predicts, and the user's decisions."""

import json
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from common.app.hooks import Recording, load_hooks
from common.app.uploads import Upload
from common.data.cache import compute_digest
from common.data.samples import normalize_label
from common.errors import UnreadableError, UserError
from common.inference.model import STATUSES, UNREADABLE, Model
from common.reporting.examples import to_data_url
from common.utils.io import atomic_write, write_json

# The decision that excludes a sample from training.
EXCLUDED = ""
MAX_LABEL_LENGTH = 80

_save_lock = threading.RLock()


class Segment(NamedTuple):
    """Consecutive samples of a recording with one label. `start` and `end` are inclusive timestamps."""

    start: float
    end: float
    label: str
    is_decided: bool  # Whether the label comes from the user, and not from the files.


class _ModelMetadata(NamedTuple):
    classes: list[str]
    preprocess_config: Any


class LabelReview:
    """The samples of an upload with the user's decisions on their labels.

    A prediction is only a suggestion. It is not used for training until the user confirms it.
    """

    def __init__(self, upload: Upload) -> None:
        self.upload = upload
        self.prediction_record = upload.prediction_record
        self.paper = upload.configure_paper(self.prediction_record.options)
        self.hooks = load_hooks(self.paper)
        sample_batches = []
        self.read_errors = []
        for path in upload.list_inputs(self.paper):
            try:
                sample_batches.append(self.hooks.read_with_labels(path))
            except UserError as error:
                self.read_errors.append(upload.shorten_paths(str(error)))
        self.samples = self.paper.concatenate_samples(sample_batches)
        if not self.samples:
            raise UserError(
                next(iter(self.read_errors), f"{upload.name} contains no {self.paper.sample_noun}")
            )
        self.recordings = self.hooks.list_recordings(self.samples)
        self.recording_indices = {index for recording in self.recordings for index in recording.indices}
        self.keys = list(map(self._compute_key, range(len(self.samples))))
        self.decisions = self._read_decisions()

    def _compute_key(self, index: int) -> str:
        """Return the key under which the decision on the sample at `index` is stored.

        Options can change ids and order, so the key of a table's sample includes a digest of its values. A
        decision must never be applied to another sample.
        """
        raw = self.samples.raw[index]
        name = self.upload.shorten_paths(self.samples.ids[index])
        if isinstance(raw, Path):
            return self.upload.shorten_paths(str(raw))
        if index in self.recording_indices:
            return name
        return f"{name} {compute_digest(self.hooks.get_correction_key(raw))}"

    def _read_decisions(self) -> dict[str, str]:
        file = self.upload.decisions_path
        try:
            return json.loads(file.read_bytes()) if file.exists() else {}
        except ValueError:
            raise UserError(f"{file} is damaged; delete it to discard the corrections") from None

    def get_decision(self, index: int) -> str | None:
        """Return the user's label or `EXCLUDED` for the sample at `index`, or None without a decision."""
        return self.decisions.get(self.keys[index])

    def get_target(self, index: int) -> Any:
        """Return the training target of the sample at `index`, or None if it is not trained on."""
        decision = self.get_decision(index)
        if decision is None:
            return self.samples.targets[index]
        return None if decision == EXCLUDED else decision

    def set_labels(self, labels: Mapping[int, str | None]) -> None:
        """Apply and save `labels` by sample index. A value is a label, `EXCLUDED`, or None to undo."""
        spellings = {label: self._normalize_label(label) for label in set(labels.values()) if label}
        with _save_lock:
            stored_decisions = self._read_decisions()  # Another browser window may have changed them.
            merged_decisions = stored_decisions | {
                self.keys[index]: spellings.get(label or "", label) for index, label in labels.items()
            }
            self.decisions = {key: label for key, label in merged_decisions.items() if label is not None}
            try:
                self.save()
                write_json(self.upload.decisions_path, self.decisions)
            except Exception:
                self.decisions = stored_decisions
                raise

    def _normalize_label(self, text: str) -> str:
        """Validate `text` as a label, and return the spelling of the class that it matches, if any."""
        label = " ".join(text.split())
        if not (0 < len(label) <= MAX_LABEL_LENGTH and label.isprintable()) or label[0] in "=+-@":
            raise UserError(
                f"a label must have 1 to {MAX_LABEL_LENGTH} printable characters, and not start with =+-@"
            )
        for class_name in self.classes:
            if normalize_label(class_name) == normalize_label(label):
                return class_name
        return label

    def save(self) -> list[Path]:
        """Write the training samples in the paper's input format, and return the paths for `--data`."""
        directory = self.upload.corrections_directory
        targets = list(map(self.get_target, range(len(self.samples))))
        with _save_lock, atomic_write(directory) as temp_directory:
            temp_directory.mkdir()
            names = self.hooks.write_labeled(replace(self.samples, targets=targets), temp_directory)
            shutil.rmtree(directory, ignore_errors=True)
        return [directory / name for name in names] if self.training_count else []

    @property
    def training_count(self) -> int:
        return sum(self.get_target(index) is not None for index in range(len(self.samples)))

    @property
    def orphaned_decision_count(self) -> int:
        """Return the number of decisions on samples that the current options do not produce."""
        return len(self.decisions.keys() - self.keys)

    @property
    def classes(self) -> list[str]:
        """Return the classes of the model, the decisions and the files, in the user's spelling."""
        if self.paper.quantities:
            return []
        labels = [*self._model_metadata.classes, *self.decisions.values(), *self.samples.targets]
        return sorted({normalize_label(label): label for label in dict.fromkeys(labels) if label}.values())

    @cached_property
    def _model_metadata(self) -> _ModelMetadata:
        """Return the metadata of the model of the latest prediction, or the paper's defaults."""
        path = self.upload.workspace.list_models(self.paper).get(self.prediction_record.model)
        if path:
            with suppress(UserError):
                model = Model(self.paper, path)
                return _ModelMetadata(model.card.outputs, model.preprocess_config)
        return _ModelMetadata([], self.paper.config().preprocess)

    @cached_property
    def prediction_rows(self) -> list[dict[str, Any]]:
        """Return the output row of `predict` for each sample. The rows are empty if there was no model."""
        with suppress(OSError, ValueError):
            rows = json.loads((self.upload.predictions_directory / "answers.json").read_bytes())
            if len(rows) == len(self.samples):
                return rows
        return [{}] * len(self.samples)

    def get_suggestion(self, index: int) -> str | None:
        """Return the predicted label if it is one of the model's classes, which a rule's label is not."""
        label = self.prediction_rows[index].get("label")
        return label if label in self._model_metadata.classes else None

    def is_disputed(self, index: int) -> bool:
        """Return whether the prediction differs from the file's label, and the model knows that label."""
        file_label = self.samples.targets[index]
        suggestion = self.get_suggestion(index)
        if not (file_label and suggestion):
            return False
        return normalize_label(file_label) in self._normalized_model_classes and normalize_label(
            file_label
        ) != normalize_label(suggestion)

    @cached_property
    def _normalized_model_classes(self) -> set[str]:
        return set(map(normalize_label, self._model_metadata.classes))

    @cached_property
    def review_order(self) -> list[int]:
        """Return the indices of the readable samples that are labeled individually, in display order.

        Disputed samples come first, with the most trusted prediction first. The others follow, with the least
        trusted prediction first.
        """

        def get_sort_key(index: int) -> tuple[bool, int, float]:
            status = self.prediction_rows[index].get("status", STATUSES[0])
            confidence = self.prediction_rows[index].get("confidence")
            if self.is_disputed(index):
                return False, STATUSES.index(status), -(confidence or 0)
            return True, -STATUSES.index(status), confidence or 0

        individual_indices = (
            () if self.paper.quantities else set(range(len(self.samples))) - self.recording_indices
        )
        readable_indices = [
            index
            for index in sorted(individual_indices)
            if self.prediction_rows[index].get("status") != UNREADABLE
        ]
        return sorted(readable_indices, key=get_sort_key)

    def render_image(self, index: int) -> str:
        """Return a data URL of the image of the sample at `index`, or an empty string."""
        try:
            return to_data_url(
                self.paper.picture(self.samples.raw[index], self._model_metadata.preprocess_config)
            )
        except (UnreadableError, ValueError):  # An invalid sample may have no image.
            return ""

    def label_segment(self, recording: Recording, start: float, end: float, label: str | None) -> None:
        """Apply `label`, as in `set_labels`, to the frames of `recording` from `start` to `end` inclusive."""
        frames = zip(recording.indices, recording.timestamps, strict=True)
        indices = [index for index, timestamp in frames if start <= timestamp <= end]
        if not indices:
            time_range = f"{recording.timestamps[0]:g} to {recording.timestamps[-1]:g}"
            raise UserError(f"no frame lies from {start:g} to {end:g}; the recording runs from {time_range}")
        self.set_labels(dict.fromkeys(indices, label))

    def list_segments(self, recording: Recording) -> list[Segment]:
        """Return the labeled and the excluded segments of `recording`."""

        def get_label_state(frame: tuple[int, float]) -> tuple[str | None, bool]:
            index, _ = frame
            decision = self.get_decision(index)
            file_label = None if self.paper.quantities else self.samples.targets[index]
            return (file_label, False) if decision is None else (decision, True)

        segments = []
        frames = zip(recording.indices, recording.timestamps, strict=True)
        for (label, is_decided), segment_frames in groupby(frames, get_label_state):
            timestamps = [timestamp for _, timestamp in segment_frames]
            if label is not None:
                segments.append(Segment(timestamps[0], timestamps[-1], label, is_decided))
        return segments
