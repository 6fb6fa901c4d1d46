"""An exported model file, and its predictions for raw samples."""

import base64
import json
import os
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from common.data.samples import Samples
from common.data.tables.read_report import ReadReport
from common.errors import UserError
from common.inference.inputs import to_samples
from common.paper import Paper, load_paper

MODEL_FORMAT = 1
MODEL_CARD_KEY = "fieldnets"
ASSET_KEY = "fieldnets.attachment"
ONE_CLASS_OUTPUTS = "anomaly_score", "heat"
MODEL_FILE = "model.onnx"
MAX_BATCH_SIZE = 256
# The batch size is reduced until a batch has at most this many input values.
MAX_BATCH_VALUE_COUNT = 2**18

OK = "ok"
UNCERTAIN = "uncertain"
UNFAMILIAR = "unfamiliar"
UNREADABLE = "unreadable"
# These are ordered from the most trustworthy to the least.
STATUSES = OK, UNCERTAIN, UNFAMILIAR, UNREADABLE


@dataclass(frozen=True)
class ModelCard:
    """The metadata in a model file. The field names are stored as JSON keys."""

    paper: str
    outputs: list[str]  # The class names, or the quantities of a regression.
    preprocess: dict[str, Any]
    temperature: float | None  # None for a regression, or without calibration data.
    uncertain_below: float  # The confidence threshold of the status `uncertain`.
    data: str
    simulated: bool
    format: int = MODEL_FORMAT
    facts: dict[str, Any] = field(default_factory=dict)  # Training statistics for the annotator.


@dataclass
class Predictions:
    """A table of predictions with one row for each sample, in input order."""

    samples: Samples
    inputs: np.ndarray  # The preprocessed network inputs.
    outputs: np.ndarray  # Calibrated probabilities or regression values; NaN for unreadable samples.
    ood_scores: np.ndarray  # Out-of-distribution scores. Above 1, the status is `unfamiliar`.
    values: dict[str, list[Any]]  # The columns `label` and `confidence`, or the regression quantities.
    statuses: list[str]
    notes: list[str]
    extra: dict[str, list[Any]] = field(default_factory=dict)  # The paper's additional columns.
    more: dict[str, np.ndarray] = field(default_factory=dict)  # A one-class model's `ONE_CLASS_OUTPUTS`.
    findings: Any = None  # Intermediate results that the paper's annotator passes to its presenter.

    def add_warning(self, index: int, status: str, note: str) -> None:
        """Append `note` to the sample at `index`, and set its status to `status` if that is worse."""
        if STATUSES.index(status) > STATUSES.index(self.statuses[index]):
            self.statuses[index] = status
        notes = self.notes[index]
        self.notes[index] = f"{notes}; {note}" if notes and note else notes or note

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, key: int | str) -> Any:
        """Return the row at the index `key` as a dict, or the column named `key`."""
        columns = self.columns
        return columns[key] if isinstance(key, str) else {name: cells[key] for name, cells in columns.items()}

    @property
    def read_report(self) -> ReadReport:
        """Return the report of the input tables: column roles, conversions and skipped rows."""
        return self.samples.read_report

    @property
    def columns(self) -> dict[str, list[Any]]:
        """Return the output columns by name, in output order."""
        return {
            "id": self.samples.ids,
            **self.values,
            "status": self.statuses,
            "note": self.notes,
            **self.extra,
        }


class Model:
    """An ONNX Runtime session with its model card and its paper."""

    def __init__(self, paper: Paper | None, path: Path | str, thread_count: int = 0) -> None:
        """Load `path`, a model file or a run directory. A `thread_count` of 0 uses all cores."""
        self.path = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
        self.session, self.card, embedded_asset = _load_session(self.path, thread_count)
        paper = paper or load_paper(self.card.paper)
        self.paper = paper.with_asset(embedded_asset)
        if self.card.paper != paper.name:
            raise UserError(f"{self.path} is a model of the paper {self.card.paper}, not of {paper.name}")
        self.preprocess_config: Any = paper.config_type.parse_preprocess(self.card.preprocess)
        self.is_one_class = ONE_CLASS_OUTPUTS[0] in (output.name for output in self.session.get_outputs())
        self._annotate = pkgutil.resolve_name(paper.annotator) if paper.annotator else None

    def run_graph(self, inputs: np.ndarray, *output_names: str) -> list[np.ndarray]:
        """Return the graph outputs `output_names` for the preprocessed `inputs`.

        Every graph has `outputs`, `novelty` (the out-of-distribution score) and `features`.
        """
        batch_size = min(MAX_BATCH_SIZE, max(1, MAX_BATCH_VALUE_COUNT // inputs[0].size))
        options = onnxruntime.RunOptions()
        options.only_execute_path_to_fetches = True  # By default, every output of the graph is computed.
        batches = [
            self.session.run(output_names, {"inputs": inputs[start : start + batch_size]}, options)
            for start in range(0, len(inputs), batch_size)
        ]
        return [np.concatenate(output_batches) for output_batches in zip(*batches, strict=True)]

    def predict(self, source: Any) -> Predictions:
        """Return predictions for `source`: one or more paths, one or more arrays, or a DataFrame."""
        samples = to_samples(self.paper, source)
        return self.predict_preprocessed(samples, *self.paper.preprocess(samples, self.preprocess_config))

    def predict_preprocessed(
        self,
        samples: Samples,
        inputs: np.ndarray,
        errors: dict[int, str],
        precomputed: Sequence[np.ndarray] = (),
    ) -> Predictions:
        """Return predictions for `samples`, given their `inputs` and their read `errors` by index.

        `precomputed` holds the graph outputs and the OOD scores, if they are not to come from this model.
        """
        extra_names = ONE_CLASS_OUTPUTS if self.is_one_class else ()
        outputs, ood_scores, *extra_outputs = precomputed or self.run_graph(
            inputs, "outputs", "novelty", *extra_names
        )
        if not self.paper.quantities:
            outputs = softmax(outputs / (self.card.temperature or 1))
        predictions = Predictions(
            samples=samples,
            inputs=inputs,
            outputs=outputs,
            ood_scores=ood_scores,
            values=self._build_value_columns(outputs),
            statuses=[OK] * len(samples),
            notes=[""] * len(samples),
        )
        predictions.more = dict(zip(extra_names, extra_outputs, strict=True))
        is_unfamiliar = ~(ood_scores <= 1)  # A NaN score also counts as unfamiliar.
        for index in np.flatnonzero(is_unfamiliar).tolist():
            predictions.add_warning(index, UNFAMILIAR, "unlike the training data")
        if not self.paper.quantities:
            self._flag_low_confidence(predictions, ~is_unfamiliar)
        for index, error_message in errors.items():
            outputs[index] = np.nan
            predictions.statuses[index] = UNREADABLE
            predictions.notes[index] = error_message
            for column in predictions.values.values():
                column[index] = None
        if self._annotate:
            self._annotate(predictions, self)
        if self.card.simulated:
            for index in set(range(len(samples))) - errors.keys():
                predictions.add_warning(index, OK, "model trained on simulated data")
        return predictions

    def _build_value_columns(self, outputs: np.ndarray) -> dict[str, list[Any]]:
        rounded = outputs.astype(float).round(4)
        if self.paper.quantities:
            return dict(zip(self.card.outputs, rounded.T.tolist(), strict=True))
        labels = [self.card.outputs[class_index] for class_index in outputs.argmax(1).tolist()]
        return {"label": labels, "confidence": rounded.max(1).tolist()}

    def _flag_low_confidence(self, predictions: Predictions, is_familiar: np.ndarray) -> None:
        """Mark familiar samples with low confidence as `uncertain`, or all if the model is uncalibrated."""
        if self.card.temperature is None:
            for index in range(len(is_familiar)):
                predictions.add_warning(
                    index, UNCERTAIN, "too little training data to calibrate the confidence"
                )
            return
        second_best_classes = predictions.outputs.argsort(1)[:, -2]
        has_low_confidence = predictions.outputs.max(1) < self.card.uncertain_below
        for index in np.flatnonzero(is_familiar & has_low_confidence).tolist():
            predictions.add_warning(
                index, UNCERTAIN, f"could also be {self.card.outputs[second_best_classes[index]]}"
            )


def load_model(path: str | os.PathLike[str], **options: str | Mapping[str, str | int]) -> Model:
    """Load the model in the run directory or model file `path`.

    `options` are the options of its paper, such as `units='in,lbf'`.
    """
    model = Model(None, Path(path).expanduser())
    supported_names = {name for name, option in model.paper.options.items() if not option.training_only}
    unknown_names = options.keys() - supported_names
    if unknown_names:
        raise TypeError(f"the paper {model.paper.name} has no option {unknown_names.pop()}")
    option_values = {name: _format_option_value(value) for name, value in options.items()}
    model.paper = model.paper.with_options(**option_values)
    return model


def _format_option_value(value: str | Mapping[str, str | int]) -> str:
    """Return `value` in command-line syntax. The option `columns` may be a dict."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={column}" for name, column in value.items())
    return str(value)


def softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def _load_session(path: Path, thread_count: int) -> tuple[onnxruntime.InferenceSession, ModelCard, bytes]:
    """Return the session, the model card and the embedded asset of the model file `path`."""
    if not path.is_file():
        raise UserError(
            f"{path}: no such model; expected the directory of a finished run, or its {MODEL_FILE}"
        )
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = thread_count
    # Idle threads must not spin, because image decoding needs the cores between batches.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    content = path.read_bytes()
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        metadata = session.get_modelmeta().custom_metadata_map
        card = json.loads(metadata[MODEL_CARD_KEY])
        if card["format"] <= MODEL_FORMAT:
            return session, ModelCard(**card), base64.b64decode(metadata.get(ASSET_KEY, ""))
    except Exception:  # ONNX Runtime's errors have no narrower base class.
        raise UserError(f"{path} is damaged, or not a fieldnets model") from None
    raise UserError(f"{path} has format {card['format']}, which needs a newer fieldnets")
