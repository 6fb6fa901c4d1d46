"""The methods that `reproduce` trains: the paper's three regularizers, and two controls."""

from collections.abc import Mapping
from typing import Any

from common.config import Config
from common.reporting.claims import Claim, higher
from common.study.plan import Results
from common.study.results import Result
from papers.hazmat.config import HazmatConfig, PaperCNNConfig
from papers.hazmat.study.metrics import estimate_accuracy

PSDROPOUT = "PSdropout"
PSDROPOUT_POISSON = "PSdropout with r ~ Poisson(m)"
DROPOUT = "dropout"
DROPCONNECT = "DropConnect"
# With p0 = 0 PSdropout masks no unit, and only turns dropout off in its masked phases.
NO_MASK = "no mask (p0 = 0)"
NO_DROPOUT = "no dropout"
PSDROPOUT_OVERRIDES = {"network.regularizer": "psdropout", "network.poisson": False}
METHOD_OVERRIDES: dict[str, dict[str, Any]] = {
    PSDROPOUT: PSDROPOUT_OVERRIDES,
    NO_MASK: PSDROPOUT_OVERRIDES | {"network.threshold": 0},
    DROPOUT: {"network.regularizer": "dropout"},
    NO_DROPOUT: {"network.regularizer": "dropout", "network.dropout": 0},
    DROPCONNECT: {"network.regularizer": "dropconnect"},
    PSDROPOUT_POISSON: PSDROPOUT_OVERRIDES | {"network.poisson": True},
}

MethodResults = Mapping[str, Result]


def select_method_results(results: Results, condition: str) -> MethodResults:
    """Return the results of the methods that were trained under `condition`, by method name."""
    row_names = {method: f"{condition}, {method}" for method in METHOD_OVERRIDES}
    return {method: results[row_name] for method, row_name in row_names.items() if row_name in results}


def pair_results(methods: MethodResults, first: str, second: str) -> tuple[Result, Result]:
    """Return the results of the methods `first` and `second`, under the seeds that both have."""
    return methods[first].with_seeds_of(methods[second]), methods[second].with_seeds_of(methods[first])


def get_network_config(config: Config) -> PaperCNNConfig:
    assert isinstance(config, HazmatConfig)
    return config.get_paper_cnn()


def compare_accuracy(condition: str, methods: MethodResults, first: str, second: str) -> Claim:
    estimates = map(estimate_accuracy, pair_results(methods, first, second))
    return higher(f"{condition}: {first} tests better than {second}", "stated", *estimates)
