import numpy as np
import pytest

from common.data.dataset import open_data
from common.inference.model import load_model
from papers.hazmat.models.pretrained import BUNDLED_WEIGHTS_PATH, PretrainedWeights
from papers.hazmat.paper import BUILTIN_TUBS, PAPER
from tests.conftest import run_command


@pytest.fixture(scope="module")
def data():
    return open_data(PAPER, "simulated")


def create_initialized_network(data, **overrides):
    config = PAPER.config("best").changed({f"network.{key}": value for key, value in overrides.items()})
    module = PAPER.load_module_type()(config, data.outputs)
    module.prepare_weights(PAPER.load_datamodule_type()(data, config))
    return module.network


def get_first_layer(weights):
    return weights["body.3.0.weight"].float()


def test_bundled_model_beats_constant_on_unseen_tracks(data):
    frames = data.select_samples(list(range(0, len(data.samples), 7)))
    angles = load_model(PAPER.bundled_model).predict(frames.samples).outputs[:, 0]
    assert np.mean((angles - frames.targets[:, 0]) ** 2) < 0.6 * frames.targets[:, 0].var()
    assert max(BUNDLED_WEIGHTS_PATH.stat().st_size, PAPER.bundled_model.stat().st_size) < 2_000_000


@pytest.mark.parametrize("width", [1, 0.5])
def test_best_initializes_from_bundled_weights_offline(data, width):
    assert get_first_layer(create_initialized_network(data, width=width).state_dict()).equal(
        get_first_layer(PretrainedWeights.from_name("starter").weights)
    )


def test_weights_trained_on_test_frames_are_not_used(data, tmp_path, capsys):
    PretrainedWeights.from_network(create_initialized_network(data), data.digests).save(
        tmp_path / "pretrained.pt"
    )
    network = create_initialized_network(data, start=str(tmp_path / "pretrained.pt"))
    assert not get_first_layer(network.state_dict()).equal(
        get_first_layer(PretrainedWeights.from_name("starter").weights)
    )
    assert "were trained on this drive" in capsys.readouterr().err


@pytest.mark.parametrize("tub", BUILTIN_TUBS)
def test_bundled_weights_recognize_their_training_tubs(tub, real_dataset):
    frames = open_data(
        PAPER.with_options(records="6000-6300" if tub == "lab" else "700-1000"),
        [str(real_dataset(f"hazmat/{tub}"))],
    )
    assert PretrainedWeights.from_name("starter").has_trained_on(frames.digests[-100:])


@pytest.mark.parametrize(
    ("start", "message"), [("stater", "network.start must be"), ("imagenet", "--weights FILE")]
)
def test_train_rejects_unavailable_initial_weights(start, message, tmp_path, capsys):
    options = "--data=simulated", "--recipe=best", f"--network.start={start}", "--out", tmp_path / "run"
    assert run_command(PAPER, "train", *options) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
