"""The script behind `make hazmat-model`, which pretrains the bundled model on real and simulated tubs."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from common.data.cache import compute_digest, get_cached_directory
from common.data.code_digest import compute_code_digest
from common.data.dataset import SIMULATION_SEED, open_data
from common.training.datamodule import DataModule
from common.training.export import export
from common.training.fit import FitOptions, fit_modules
from common.training.module import Module
from papers.hazmat.config import IMAGENET_INIT
from papers.hazmat.data.simulate import write_dataset
from papers.hazmat.models.pretrained import BUNDLED_WEIGHTS_PATH, PretrainedWeights
from papers.hazmat.paper import BUILTIN_TUBS, PAPER

# The pretraining tracks must differ from those of the built-in dataset `simulated`.

PRETRAINING_SEED = SIMULATION_SEED + 1
PRETRAINING_OVERRIDES = {
    "network.start": IMAGENET_INIT,
    "split.test": 0.02,
    "split.validation": 0.05,
    "trainer.epochs": 6,
    "trainer.batch_size": 64,
    "trainer.check_every": 3,
}


def pretrain_network(weights_path: Path, tub_names: Iterable[str]) -> tuple[Module, DataModule]:
    """Train the recipe `best` on `tub_names` and simulated drives, and save it to `weights_path`."""
    simulated_directory = get_cached_directory(
        f"hazmat/starter-drives-{compute_code_digest(write_dataset)}",
        lambda temp_directory: write_dataset(temp_directory, PRETRAINING_SEED),
    )
    config = PAPER.config("best").changed(PRETRAINING_OVERRIDES)
    data = open_data(PAPER, [*tub_names, str(simulated_directory)]).trainable(config.preprocess)
    module = PAPER.load_module_type()(config, data.outputs)
    datamodule = PAPER.load_datamodule_type()(data, config)
    fit_modules([module], [datamodule], fit_options=FitOptions(description="Pretraining"))
    PretrainedWeights.from_network(module.network, data.digests).save(weights_path)
    return module, datamodule


def pretrain_without_tub(tub_name: str) -> Path:
    """Return the path of cached weights that were pretrained on the built-in tubs except `tub_name`."""
    other_tubs = [name for name in BUILTIN_TUBS if name != tub_name]
    code_digest = compute_code_digest(
        pretrain_network, PAPER.load_module_type(), PAPER.load_datamodule_type()
    )
    cache_key = compute_digest(
        other_tubs, PAPER.config("best").changed(PRETRAINING_OVERRIDES).to_dict(), code_digest
    )

    file_name = f"starter-without-{tub_name}.pt"

    def write_weights(directory: Path) -> None:
        pretrain_network(directory / file_name, other_tubs)

    return get_cached_directory(f"hazmat/starter-{cache_key}", write_weights) / file_name


if __name__ == "__main__":
    bundled_module, bundled_datamodule = pretrain_network(BUNDLED_WEIGHTS_PATH, BUILTIN_TUBS)
    # The model card names these sources instead of the cache directory.
    bundled_datamodule.data = replace(bundled_datamodule.data, sources=[*BUILTIN_TUBS, "warehouse"])
    export(bundled_module, bundled_datamodule, PAPER.bundled_model)
    print(f"Wrote {BUNDLED_WEIGHTS_PATH} and {PAPER.bundled_model}")
