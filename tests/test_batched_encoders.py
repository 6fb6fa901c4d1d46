"""Heads that are fitted on the batched encoder's features agree with the 8-bit encoder that predicts."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from common.data.dataset import open_data
from common.inference.model import load_model
from common.models import batched_encoder, onnx_interpreter
from common.models.batched_encoder import BatchedEncoder, load_batched_encoder
from common.paper import Paper, load_paper
from common.training import pipeline
from tests.conftest import run_command, write_random_weights

pytestmark = pytest.mark.slow

DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
BACKBONES = {"best": "test_vit.r160_in1k", "anomaly": "test_resnet.r160_in1k"}
SMALL_OVERRIDES = {
    "leaves": {"preprocess.size": 96},
    "weldpool": {"preprocess.width": 96, "preprocess.height": 64, "augment.views": 2},
}
SAMPLE_COUNT = 90


@pytest.fixture(scope="module")
def weights_paths(tmp_path_factory):
    return {
        recipe: str(write_random_weights(name, tmp_path_factory.mktemp(recipe)))
        for recipe, name in BACKBONES.items()
    }


def create_config(paper, recipe):
    return paper.config(recipe).changed(
        {"preprocess.backbone": BACKBONES[recipe], **SMALL_OVERRIDES[paper.name]}
    )


@pytest.fixture(scope="module")
def encoder_path(weights_paths):
    paper = load_paper("leaves").with_options(weights=weights_paths["best"])
    return paper._get_encoder_path(create_config(paper, "best").preprocess)


def fit_head(data, config, device):
    """Return the network that is fitted on features from `device`, and its DataModule."""
    data = replace(data, paper=data.paper.with_encoder_device(device))
    datamodule = data.paper.load_datamodule_type().get_method_class(config).create_for_run(data, config)
    module = datamodule.create_module(config)
    module.prepare_weights(datamodule)
    return module.network.eval(), datamodule


@DEVICES
@pytest.mark.parametrize(
    ("name", "recipe"), [("leaves", "best"), ("weldpool", "best"), ("weldpool", "anomaly")]
)
@torch.no_grad()
def test_head_fitted_on_batched_features_agrees_on_8_bit_features(
    name, recipe, device, weights_paths, monkeypatch
):
    paper = load_paper(name).with_options(weights=weights_paths[recipe])
    config = create_config(paper, recipe)
    data = open_data(paper, "simulated")
    data = data.extract_samples(np.linspace(0, len(data.samples) - 1, SAMPLE_COUNT, dtype=int).tolist())
    expected_network, datamodule = fit_head(data, config, "")
    batch_sizes = []
    embed_images = BatchedEncoder.embed_images

    def record_batch(encoder, images):
        embeddings = embed_images(encoder, images)
        batch_sizes.append(len(embeddings))
        return embeddings

    monkeypatch.setattr(BatchedEncoder, "embed_images", record_batch)
    network, _ = fit_head(data, config, device)
    assert sum(batch_sizes) > SAMPLE_COUNT  # Neither the cache nor ONNX Runtime supplied the features.
    assert max(batch_sizes) > 4

    if recipe == "anomaly":
        patches = datamodule.patch_features
        is_held_out = ~np.isin(patches.frame_indices, datamodule.find_patch_frames(datamodule.split.train))
        inputs = patches.values[torch.from_numpy(is_held_out)].float()
    else:
        inputs, _ = datamodule.splits["test"]
    assert (network(inputs).argmax(1) == expected_network(inputs).argmax(1)).float().mean() >= 0.95
    scores, expected_scores = (
        head.compute_ood_score(inputs, head.features(inputs)) for head in (network, expected_network)
    )
    # The encoders round differently, which moves a threshold from so few samples by about 3%.
    assert float((scores / expected_scores).median()) == pytest.approx(1, abs=0.1)


@DEVICES
def test_embedding_does_not_depend_on_its_batch(device, encoder_path):
    encoder = BatchedEncoder(encoder_path, device)
    images = np.random.default_rng(0).integers(
        256, size=encoder.session.get_inputs()[0].shape, dtype=np.uint8
    )
    images = [images[0] // 8, images[0], 255 - images[0] // 2]
    np.testing.assert_allclose(encoder.embed_images(images)[:1], encoder.embed_images(images[:1]), atol=0.02)
    assert encoder.measure_error() < 0.02


@pytest.mark.parametrize(
    ("gelu", "expected_message"),
    [(None, "Gelu is not supported"), (lambda values, **_: 9 - values, "differ by")],
)
def test_graph_that_is_not_reproduced_runs_in_onnx_runtime(gelu, expected_message, encoder_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(batched_encoder.logger, "warning", warnings.append)
    monkeypatch.delitem(onnx_interpreter.OPERATORS, "Gelu")
    if gelu:
        monkeypatch.setitem(onnx_interpreter.OPERATORS, "Gelu", gelu)
    assert not isinstance(load_batched_encoder.__wrapped__(encoder_path, "cpu"), BatchedEncoder)
    assert expected_message in warnings[0]


def test_gpu_run_writes_a_model_that_predicts_with_onnx_runtime(weights_paths, tmp_path, monkeypatch):
    requested_devices = []
    with_encoder_device = Paper.with_encoder_device

    def substitute_cpu(paper, device):
        requested_devices.append(device)
        return with_encoder_device(paper, device and "cpu")

    monkeypatch.setattr(pipeline, "select_accelerator", lambda _: "cuda")
    monkeypatch.setattr(Paper, "with_encoder_device", substitute_cpu)
    paper = load_paper("leaves").with_options(weights=weights_paths["best"])
    options = f"--weights={weights_paths['best']}", f"--preprocess.backbone={BACKBONES['best']}"
    options += "--data=simulated", "--recipe=best", "--preprocess.size=96", "--trainer.epochs=1"
    assert run_command(load_paper("leaves"), "train", "--out", tmp_path / "run", *options) == 0
    assert "cuda" in requested_devices
    model = load_model(tmp_path / "run")
    expected_config = paper.resolve_auto_values(create_config(paper, "best").preprocess, None)
    assert model.preprocess_config.encoder == expected_config.encoder
    monkeypatch.setattr(BatchedEncoder, "embed_images", None)
    assert np.isfinite(
        model.predict(open_data(paper, "simulated").samples.select_samples([0, 1])).outputs
    ).all()
