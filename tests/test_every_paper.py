"""The contract of every paper package, including the manual's toy paper."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import lightning
import numpy as np
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from common.config import flatten_dict
from common.data.dataset import open_data
from common.embedding import EmbeddingPaper
from common.inference.model import Model, softmax
from common.paper import load_paper
from common.training.datamodule import DataModule
from common.training.module import Classifier, Regressor
from tests.conftest import PAPER_NAMES, SMALL_OVERRIDES_BY_PAPER, get_short_training_arguments, run_command

pytestmark = pytest.mark.slow

REPOSITORY_DIRECTORY = Path(__file__).parents[1]


@pytest.fixture(params=PAPER_NAMES)
def paper(request):
    return load_paper(request.param)


def test_paper_supports_train_evaluate_predict_and_reproduce(
    paper, trained_run, unseen_input, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # Workers start slowly, and have their own tests.
    assert issubclass(paper.load_module_type(), Regressor if paper.quantities else Classifier)
    assert issubclass(paper.load_datamodule_type(), DataModule)
    run_directory = trained_run(paper)
    input_directory = unseen_input(paper)
    output_directory = tmp_path_factory.mktemp("out")
    for name in (
        "config.yaml",
        "splits.csv",
        "checkpoints/last.ckpt",
        "metrics.json",
        "report.html",
        "model.onnx",
    ):
        assert (run_directory / name).stat().st_size

    assert (
        run_command(
            paper, "evaluate", run_directory, "--data", "simulated", "--out", output_directory / "scores"
        )
        == 0
    )
    evaluation_metrics = json.loads((output_directory / "scores/metrics.json").read_text())
    training_metrics = json.loads((run_directory / "metrics.json").read_text())
    evaluation_metrics.pop("trial", None)
    assert evaluation_metrics == {name: training_metrics[name] for name in evaluation_metrics}

    assert (
        run_command(
            paper, "predict", run_directory, input_directory, "--out", output_directory / "predictions.csv"
        )
        == 0
    )
    rows = list(
        csv.DictReader((output_directory / "predictions.csv").read_text(encoding="utf-8-sig").splitlines())
    )
    leading_columns = ["id", *(paper.quantities or ("label", "confidence")), "status", "note"]
    assert list(rows[0])[: len(leading_columns)] == leading_columns
    assert [row["id"] for row in rows] == paper.read_unlabelled(input_directory).ids
    assert all("simulated" in row["note"] for row in rows)
    assert (
        run_command(
            paper, "predict", run_directory, input_directory, "--out", output_directory / "predictions.html"
        )
        == 0
    )

    arguments = ["--data", "simulated", "--seeds", 1, "--out", output_directory / "study"]
    assert run_command(paper, "reproduce", *arguments, *get_short_training_arguments(paper)) == 0
    results = json.loads((output_directory / "study/results.json").read_text())["sets"]["simulated"]
    assert results["indicative"]
    assert any(claim["effect"] and claim["effect"]["value"] for claim in results["claims"])
    assert len(list((output_directory / "study/tensorboard/simulated").iterdir())) == len(results["rows"])
    html = (output_directory / "study/report.html").read_text()
    assert html.index("In short") < html.index("The method") < html.index("All rows")
    assert 'src="http' not in html


def test_model_file_matches_checkpoint_on_raw_input(paper, trained_run, tmp_path):
    run_directory = trained_run(paper)
    model = Model(paper, shutil.copy(run_directory / "model.onnx", tmp_path / "alone.onnx"))
    module = paper.load_module_type().load_from_checkpoint(
        run_directory / "checkpoints/model.ckpt", weights_only=True
    )
    data = open_data(paper, "simulated").trainable(module.config.preprocess)
    datamodule = paper.load_datamodule_type()(data, module.config)
    test_inputs, _ = datamodule.splits["test"]
    expected = module.run_inference(test_inputs).cpu().numpy()
    if not paper.quantities:
        expected = softmax(expected / model.card.temperature)
    np.testing.assert_allclose(
        model.predict(data.samples).outputs[datamodule.split.test], expected, atol=2e-3
    )
    assert str(REPOSITORY_DIRECTORY).encode() not in model.path.read_bytes()


def test_run_records_precision_and_grouped_split(paper, trained_run):
    record = yaml.safe_load((trained_run(paper) / "config.yaml").read_text())["run"]
    assert record["precision"] in ("fp32", "bf16", "fp16")
    assert record["versions"]["lightning"] == lightning.__version__
    rows = list(
        csv.DictReader((trained_run(paper) / "splits.csv").read_text(encoding="utf-8-sig").splitlines())
    )
    assert {row["split"] for row in rows} - {"gap"} == {"train", "validation", "test"}
    rows = [row for row in rows if row["split"] != "gap"]
    assert len({(row["group"], row["split"]) for row in rows}) == len({row["group"] for row in rows})


def test_tensorboard_logs_curves_images_graph_and_hyperparameters(paper, trained_run):
    events = EventAccumulator(str(trained_run(paper) / "tensorboard")).Reload()
    steps = [event.step for event in events.Scalars("loss/train")]
    tags = events.Tags()
    assert steps == list(range(len(steps)))  # A short run logs every optimizer step.
    for name in ("loss/validation", "clean_loss/train"):
        assert [event.step + 1 for event in events.Scalars(name)] == [len(steps) / 2, len(steps)]
    for name in ("rate", "samples_per_second"):
        assert [event.step for event in events.Scalars(name) if event.value > 0] == steps
    assert events.Scalars("final/mse" if paper.quantities else "final/accuracy")
    assert b"optimizer.rate" in events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    # An experiment summary would impose one paper's hyperparameter columns on all runs.
    assert "_hparams_/experiment" not in events.PluginTagToContent("hparams")
    assert (trained_run(paper) / "tensorboard/00000/features/tensors.tsv").stat().st_size
    assert tags["graph"]
    assert tags["histograms"]
    tag_prefixes = {tag.split("/")[0] for tag in tags["images"] + tags["tensors"]}
    assert {"inputs", "preprocessing", "worst mistakes"} <= tag_prefixes
    assert paper.quantities or {"confusion", "precision and recall"} <= tag_prefixes


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_module_and_datamodule_fit_in_stock_trainer(paper):
    config = paper.config().changed(SMALL_OVERRIDES_BY_PAPER.get(paper.name, {}))
    data = open_data(paper, "simulated").trainable(config.preprocess)
    module = paper.load_module_type()(config, data.outputs)
    datamodule = paper.load_datamodule_type()(data, config)
    initial_parameters = [parameter.clone() for parameter in module.parameters()]
    trainer = lightning.Trainer(accelerator="cpu", max_steps=3, logger=False, enable_checkpointing=False)
    trainer.fit(module, datamodule)
    assert not initial_parameters[-1].equal(list(module.parameters())[-1])
    assert np.isfinite(trainer.test(module, datamodule)[0]["loss/test"])


def test_recipes_have_no_unused_keys(paper):
    for recipe, path in paper.recipes.items():
        recipe_values = flatten_dict(yaml.safe_load(path.read_bytes()))
        assert not recipe_values.keys() & paper.config(recipe).find_unused_keys().keys()


def list_imported_modules(*arguments):
    """Run `python -m` with `arguments`, and return the names of the modules that it imports."""
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", *map(str, arguments)], capture_output=True
    )
    assert process.returncode == 0, process.stderr.decode()[-500:]
    return {line.split("|")[-1].strip() for line in process.stderr.decode().splitlines()}


@pytest.mark.parametrize("paper_name", PAPER_NAMES)
def test_predict_and_help_import_no_torch(paper_name, trained_run, unseen_input, tmp_path):
    paper = load_paper(paper_name)
    for command in ("train", "evaluate", "predict", "reproduce", "sweep"):
        assert "torch" not in list_imported_modules(f"papers.{paper_name}.{command}", "--help")
    sample_path = min(
        path for path in unseen_input(paper).rglob("*") if path.is_file() and "catalog" not in path.name
    )
    modules = list_imported_modules(
        f"papers.{paper_name}.predict", trained_run(paper), sample_path, "--out", tmp_path / "page.html"
    )
    assert "onnxruntime" in modules
    assert "torch" not in modules


IMPORT_ALL_SCRIPT = """
import importlib, pkgutil, sys
for name in sys.argv[1:]:
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        importlib.import_module(module.name)
print(*sys.modules)
"""


def test_data_inference_and_reporting_modules_import_no_torch():
    """Check the imports of libraries such as albumentations too, which `make lint` does not see."""
    packages = ["common.data", "common.inference", "common.reporting"]
    for subpackage in ("data", "monitoring", "prediction"):
        packages += [
            f"papers.{path.parent.name}.{subpackage}"
            for path in REPOSITORY_DIRECTORY.glob(f"papers/*/{subpackage}")
        ]
    stdout = subprocess.check_output(
        [sys.executable, "-c", IMPORT_ALL_SCRIPT, *packages], cwd=REPOSITORY_DIRECTORY, text=True
    )
    modules = set(stdout.split())
    assert {
        "common.reporting.html",
        "papers.dga.data.distillation",
        "papers.weldpool.monitoring.report",
    } <= modules
    assert not modules & {"torch", "lightning", "timm"}


def test_render_stages_returns_sample_images_for_each_recipe(paper):
    samples = open_data(paper, "simulated").samples
    for recipe in paper.recipes:
        preprocess_config = paper.config(recipe).preprocess
        if not isinstance(paper, EmbeddingPaper):  # Its `resolve_auto_values` would download a backbone.
            preprocess_config = paper.resolve_auto_values(preprocess_config, samples)
        first_stages = paper.render_stages(samples, 1, preprocess_config)
        last_stages = paper.render_stages(samples, len(samples) - 1, preprocess_config)
        assert list(first_stages) == list(last_stages)
        assert len(first_stages) > 1 or paper.name == "toy"
        for name, image in first_stages.items():
            assert image.dtype == np.uint8
            assert image.ndim == 2 or image.shape[2] == 3
            assert not np.array_equal(image, last_stages[name]), (recipe, name)
