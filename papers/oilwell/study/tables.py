"""The paper's seven tables: each entry's published result, and the config overrides that reproduce it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Overrides = Mapping[str, Any]

PLAIN = "GoogLeNet"
IMPROVED = "Improved GoogLeNet"
# A study selects and calibrates nothing, so a network trains on all cards outside the test split.
IMPROVED_OVERRIDES: dict[str, Any] = {"split.validation": 0, "split.grouped": False}
PLAIN_OVERRIDES = IMPROVED_OVERRIDES | {
    "network.auxiliary": True,
    "network.normalisation": "none",
    "optimizer.name": "sgd",
    "network.stem_activation": "relu",
    "network.activation": "relu",
    "network.dense": 1,
    "network.dropout": 0.4,
}


class TableEntry(NamedTuple):
    """One line of one of the paper's tables."""

    overrides: Overrides
    accuracy: float  # the paper's, in %
    minutes: float | None = None


Table = dict[str, TableEntry]  # by label


def _create_table(base_overrides: Overrides, entries: Table) -> Table:
    """Return `entries` with their overrides applied on top of `base_overrides`."""
    return {
        label: entry._replace(overrides={**base_overrides, **entry.overrides})
        for label, entry in entries.items()
    }


def _select_activations(stem: str, blocks: str) -> Overrides:
    return {"network.stem_activation": stem, "network.activation": blocks}


# Each table starts from the entry that the paper selects in the previous one.
SPLITS = _create_table(
    PLAIN_OVERRIDES,
    {
        "9:1": TableEntry({"split.test": 0.1}, 90.88),
        "8:2": TableEntry({"split.test": 0.2}, 90.41),
        "7:3": TableEntry({}, 90.58),
        "6:4": TableEntry({"split.test": 0.4}, 89.89),
        "5:5": TableEntry({"split.test": 0.5}, 88.42),
    },
)
NORMALIZATIONS = _create_table(
    # Removing the auxiliary heads is the paper's first improvement, which has no table.
    PLAIN_OVERRIDES | {"network.auxiliary": False},
    {
        "none": TableEntry({}, 90.58),
        "batch": TableEntry({"network.normalisation": "batch"}, 92.55),
        "CN": TableEntry({"network.normalisation": "reparametrized"}, 92.61),
    },
)
OPTIMIZERS = _create_table(
    NORMALIZATIONS["CN"].overrides,
    {
        "SGD 0.0001": TableEntry({}, 92.61),
        "SGD 0.001": TableEntry({"optimizer.rate": 0.001}, 93.09),
        "SGD 0.01": TableEntry({"optimizer.rate": 0.01}, 92.34),
        "Adam": TableEntry({"optimizer.name": "adam"}, 94.18),
    },
)
ACTIVATIONS = _create_table(
    OPTIMIZERS["Adam"].overrides,
    {
        "ReLU": TableEntry({}, 94.18, 60.53),
        "tanh": TableEntry(_select_activations("tanh", "tanh"), 83.32, 62.33),
        "sigmoid": TableEntry(_select_activations("sigmoid", "sigmoid"), 80.98, 65.47),
        "ELU": TableEntry(_select_activations("elu", "elu"), 94.78, 42.01),
        "softplus": TableEntry(_select_activations("softplus", "softplus"), 94.08, 43.11),
        "leaky ReLU": TableEntry(_select_activations("leaky_relu", "leaky_relu"), 94.61, 55.34),
        "ReLU + ELU": TableEntry(_select_activations("relu", "elu"), 95.07, 27.32),
        "ReLU + softplus": TableEntry(_select_activations("relu", "softplus"), 94.95, 31.27),
        "ReLU + leaky ReLU": TableEntry(_select_activations("relu", "leaky_relu"), 92.13, 20.37),
    },
)
DENSE_LAYERS = _create_table(
    ACTIVATIONS["ReLU + ELU"].overrides,
    {
        "one": TableEntry({}, 95.07),
        "two": TableEntry({"network.dense": 2}, 95.64),
        "three": TableEntry({"network.dense": 3}, 95.79),
    },
)
DROPOUTS = _create_table(
    DENSE_LAYERS["three"].overrides,
    {
        "none": TableEntry({"network.dropout": 0}, 95.59),
        "0.4": TableEntry({}, 95.79),
        "0.5": TableEntry({"network.dropout": 0.5}, 96.05),
        "0.6": TableEntry({"network.dropout": 0.6}, 95.76),
        "0.8": TableEntry({"network.dropout": 0.8}, 95.70),
    },
)
OTHER_NETWORKS = _create_table(
    IMPROVED_OVERRIDES,
    {
        "LeNet": TableEntry({"network.name": "lenet"}, 50.12, 22.53),
        "DarkNet-19": TableEntry({"network.name": "darknet19"}, 88.32, 56.33),
        "ResNet-18": TableEntry({"network.name": "resnet18"}, 86.98, 54.47),
        "DenseNet-201": TableEntry({"network.name": "densenet201"}, 90.01, 167.89),
        "MobileNet": TableEntry({"network.name": "mobilenet"}, 89.08, 31.11),
        "SqueezeNet": TableEntry({"network.name": "squeezenet"}, 90.55, 30.34),
        "ShuffleNet": TableEntry({"network.name": "shufflenet"}, 87.07, 30.14),
        "VGG-16": TableEntry({"network.name": "vgg16"}, 89.93, 52.19),
    },
)
NETWORKS = OTHER_NETWORKS | {
    PLAIN: TableEntry(PLAIN_OVERRIDES, 90.58, 60.53),
    IMPROVED: TableEntry(IMPROVED_OVERRIDES, 96.05, 27.32),
}
TABLES = {
    "Split": SPLITS,
    "Normalization": NORMALIZATIONS,
    "Optimizer": OPTIMIZERS,
    "Activation": ACTIVATIONS,
    "Dense layers": DENSE_LAYERS,
    "Dropout": DROPOUTS,
    "Network": NETWORKS,
}
