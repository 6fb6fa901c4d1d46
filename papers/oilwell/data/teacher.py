"""The bundled model as a teacher: its log-probabilities are features of the recipe `best`."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from papers.oilwell.data.cards import Card
from papers.oilwell.data.conditions import CONDITION_FREQUENCIES, FLOWING_WELL, HEAVY_OIL, TUBING_LEAK
from papers.oilwell.data.curves import encode_curves

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

BUNDLED_MODEL_PATH = Path(__file__).parents[1] / "assets/model.onnx"


class Teacher(NamedTuple):
    """One released version of the bundled model."""

    path: Path
    conditions: list[str]  # in the order of its outputs


# By `preprocess.teacher_version`. A checkpoint does not embed its teacher, so every released version is kept.
TEACHERS = {
    1: Teacher(
        BUNDLED_MODEL_PATH.with_name("teacher_v1.onnx"),
        sorted(CONDITION_FREQUENCIES.keys() - {FLOWING_WELL, HEAVY_OIL, TUBING_LEAK}),
    ),
    2: Teacher(BUNDLED_MODEL_PATH, sorted(CONDITION_FREQUENCIES)),
}


def compute_teacher_log_probabilities(
    cards: Sequence[Card], version: int, embedded_model: bytes = b""
) -> np.ndarray:
    """Return each condition's log-probability, from a model file's `embedded_model` if there is one."""
    teacher = TEACHERS[version]
    if not cards:
        return np.zeros((0, len(teacher.conditions)), np.float32)
    (logits,) = _load_session(embedded_model or teacher.path).run(
        ["outputs"], {"inputs": encode_curves(cards)}
    )
    return logits - np.logaddexp.reduce(logits, 1, keepdims=True)


@cache
def _load_session(source: bytes | Path) -> "InferenceSession":
    from onnxruntime import InferenceSession

    return InferenceSession(source, providers=["CPUExecutionProvider"])
