import gc
import importlib
import os
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from common.data.dataset import Dataset
from common.paper import list_installed_papers, load_paper

gc.set_threshold(100_000)  # With torch loaded, cycle collection would take a tenth of the run time.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],  # Like the deadline, it measures wall-clock time.
    max_examples=60,
    database=None,
)
settings.load_profile("seeded")
# Hypothesis also draws constants from the modules imported so far, which depend on the order of the tests.
# It has no setting to disable that, and `derandomize` does not cover it.
providers._get_local_constants = lambda: providers._local_constants

# huggingface_hub reads these when it is imported.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull}

REAL_DATA_DIRECTORY = Path(os.environ["PAPERS_DATA"]).resolve() if os.environ.get("PAPERS_DATA") else None
# This project holds a sixth paper, `papers.toy`. pytest's `pythonpath` setting makes it importable.
TOY_PROJECT_DIRECTORY = Path(__file__).parent / "fixtures/toy"
PAPER_NAMES = list_installed_papers()
# `isolated_environment` replaces this method. The tests of cross-validation restore it.
UNPATCHED_FOLDS_METHOD = Dataset.create_extra_folds
SHORT_TRAINING_ARGUMENTS = ["--trainer.epochs", "6", "--trainer.check_every", "3"]
SMALL_NETWORK_OVERRIDES = {"trainer.epoch_steps": 1, "trainer.batch_size": 8, "network.width": 0.06}
SMALL_OVERRIDES_BY_PAPER = {
    "oilwell": SMALL_NETWORK_OVERRIDES | {"preprocess.size": 32},
    "leaves": SMALL_NETWORK_OVERRIDES | {"preprocess.size": 80},
    "hazmat": SMALL_NETWORK_OVERRIDES
    | {"preprocess.width": 24, "preprocess.height": 24, "network.counting_epochs": 3},
}
# Constants of `papers.hazmat`, with values that shorten its simulated drives.
SHORT_DRIVE_CONSTANTS = {
    "data.simulate.FRAMES_PER_SCENE": 700,
    "study.training_sizes.LONG_DRIVE_FRAME_COUNT": 800,
    "study.training_sizes.TRAINING_SIZES": (100, 200),
    "prediction.closed_loop.STEPS_PER_DRIVE": 40,
}


def get_short_training_arguments(paper):
    """Return the command-line arguments that train a small network of `paper` for a few epochs."""
    overrides = SMALL_OVERRIDES_BY_PAPER.get(paper.name, {})
    return [*SHORT_TRAINING_ARGUMENTS, *(f"--{key}={value}" for key, value in overrides.items())]


def pytest_itemcollected(item):
    if "slow_setup" in item.fixturenames:
        item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not importlib.import_module("torch").cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Fail a test that is marked `gpu` and allocates no GPU memory, unless it runs `in_workers`."""
    marker = item.get_closest_marker("gpu")
    if not marker or marker.kwargs.get("in_workers"):
        return (yield)
    cuda = importlib.import_module("torch").cuda
    initial_count = cuda.memory_stats().get("allocation.all.allocated", 0)
    result = yield
    assert cuda.memory_stats().get("allocation.all.allocated", 0) > initial_count, "the GPU was not used"
    return result


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Use an empty cache and no built-in datasets, and direct downloads to a closed loopback port."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PAPERS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PAPERS_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("PAPERS_MIRROR", "http://127.0.0.1:1")
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("PYTHONPATH", str(TOY_PROJECT_DIRECTORY), prepend=os.pathsep)  # For subprocesses.
        # Every test dataset is small enough to trigger cross-validation; see test_cross_validation.py.
        patch.setattr(Dataset, "create_extra_folds", lambda *_: [])
        for name, value in SHORT_DRIVE_CONSTANTS.items():
            patch.setattr(f"papers.hazmat.{name}", value)
        patch.setattr("papers.leaves.study.experiments.MAX_CONVERGENCE_EPOCHS", 4)
        yield


@pytest.fixture(scope="session")
def slow_setup():
    """Mark as `slow` every test that depends on this fixture. An expensive fixture requests it."""


@pytest.fixture
def real_dataset(monkeypatch, slow_setup):
    """Return a function that gives the directory of a dataset such as `weldpool/tig304`, or skips."""

    def get_directory(name):
        if not (REAL_DATA_DIRECTORY and (REAL_DATA_DIRECTORY / name).is_dir()):
            pytest.skip(f"{name} is not under PAPERS_DATA")
        monkeypatch.setenv("PAPERS_DATA", str(REAL_DATA_DIRECTORY))
        return REAL_DATA_DIRECTORY / name

    return get_directory


@pytest.fixture(scope="session")
def tiny_transformer(tmp_path_factory, slow_setup):
    """Return the options that select a tiny vision transformer with random weights in a local file."""
    model_name = "test_vit.r160_in1k"
    weights_path = write_random_weights(model_name, tmp_path_factory.mktemp("backbone"))
    return "--weights", weights_path, "--preprocess.backbone", model_name


def write_random_weights(model_name, directory):
    """Save seeded random weights of the timm model `model_name` in `directory`, and return their path."""
    import timm
    import torch

    torch.manual_seed(0)
    torch.save(timm.create_model(model_name).state_dict(), directory / "weights.pth")
    return directory / "weights.pth"


def read_logged_scalars(run_directory):
    """Return the last value of each scalar in a run's TensorBoard events."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(run_directory / "tensorboard")).Reload()
    return {tag: events.Scalars(tag)[-1].value for tag in events.Tags()["scalars"]}


def run_command(paper, command, *arguments):
    """Run `command` of `paper` in this process, and return its exit status."""
    main = importlib.import_module(f"common.cli.{command}").main
    return main(paper, [str(argument) for argument in arguments])


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, slow_setup):
    """Return a function that gives a paper's short run on simulated data, trained once for all workers."""
    worker_directory = tmp_path_factory.getbasetemp()
    shared_directory = worker_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else worker_directory

    def get_run_directory(paper):
        run_directory = shared_directory / f"trained-{paper.name}" / "run"
        with FileLock(shared_directory / f"{paper.name}.lock"):
            if not run_directory.exists():
                arguments = [
                    "--data",
                    "simulated",
                    "--out",
                    run_directory,
                    *get_short_training_arguments(paper),
                ]
                assert run_command(paper, "train", *arguments) == 0
        return run_directory

    return get_run_directory


@pytest.fixture(scope="session")
def unseen_input(tmp_path_factory):
    """Return a function that gives a read-only directory of simulated files that `trained_run` never saw."""

    @cache
    def get_directory(paper_name):
        directory = tmp_path_factory.mktemp(f"new-{paper_name}")
        load_paper(paper_name).simulate(directory, 1)
        return directory

    return lambda paper: get_directory(paper.name)
