"""The names and config overrides of the study's experiments, and the results that the paper reports."""

from typing import Any

CNN = "CNN-M"
BP = "BP"
THUMBNAILS = "8x8 thumbnails"
SHAPE_NEIGHBOR = "BP's features, nearest neighbor"
CONSTANT = "constant"
BY_RUN = ", by run"  # The suffix of an experiment that is cross-validated by run.

PUBLISHED_ACCURACY = {"train": {CNN: 0.992, BP: 0.945}, "test": {CNN: 0.958, BP: 0.831}}

NO_DROPOUT = {"network.min_dropout": 0, "network.max_dropout": 0}
BP_OVERRIDES = NO_DROPOUT | {
    "preprocess.output": "shape",
    "network.name": "bp",
    "network.hidden": 400,
    "network.activation": "tanh",
    "network.loss": "softmax",
    "trainer.stack": 9,
}
BP_FIT_EXCEPTION = (
    "The paper argues that BP's three features do not separate the classes, so a poor fit is what is tested; "
    "a nearest neighbor on the same features is the control."
)

AND = "the AND"
# The components that the paper credits without an ablation, and the overrides that remove them.
CREDITED_ABLATIONS: dict[str, dict[str, Any]] = {
    "ReLU": {"network.activation": "tanh"},
    "dropout": NO_DROPOUT,
    "the SVM": {"network.loss": "softmax"},
}
ABLATIONS = CREDITED_ABLATIONS | {AND: {"preprocess.pair": False}, "Otsu": {"preprocess.otsu": False}}


def get_ablation_name(component: str) -> str:
    return f"{CNN} without {component}"
