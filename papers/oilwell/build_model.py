"""`make oilwell-model`: training of the bundled model. It uses no real card, so no data license applies."""

from dataclasses import replace
from pathlib import Path

from common.data.cache import compute_digest
from common.data.dataset import Dataset
from common.data.registry import SIMULATED
from common.training.export import calibrate_module, write_model
from common.training.fit import FitOptions, fit_modules
from papers.oilwell.data.recordings import simulate_recordings
from papers.oilwell.paper import PAPER
from papers.oilwell.prediction.signatures import FAMILY_THRESHOLD_KEY

WELL_COUNT = 36_000
RECORDINGS_PER_WELL = 4


def build_model(path: Path, well_count: int = WELL_COUNT, **overrides: int) -> float:
    """Train the model, write it to `path`, and return its accuracy on held-out simulated wells."""
    config = PAPER.config("curves").changed(overrides)
    samples = simulate_recordings(well_count, RECORDINGS_PER_WELL, config.seed)
    data = Dataset(PAPER, [SIMULATED], samples, list(map(compute_digest, samples.raw)))
    module = PAPER.load_module_type()(config, data.outputs)
    datamodule = PAPER.load_datamodule_type()(data, config)
    fit_modules([module], [datamodule], fit_options=FitOptions(description="Training"))
    network, model_card = calibrate_module(module, datamodule)
    # The confidence threshold applies to the family of a label, and not to the label.
    model_card = replace(model_card, uncertain_below=0, facts={FAMILY_THRESHOLD_KEY: config.uncertain_below})
    inputs, targets = datamodule.splits["test"]
    write_model(module.create_graph(network, datamodule), model_card, b"", path)
    return float((module.run_inference(inputs).argmax(1) == targets).float().mean())


if __name__ == "__main__":
    accuracy = build_model(PAPER.bundled_model)
    print(f"Accuracy is {accuracy:.1%} on held-out simulated cards. Wrote {PAPER.bundled_model}")
