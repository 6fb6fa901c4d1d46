import csv
import math
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import CSVLogger
from torch.utils._python_dispatch import TorchDispatchMode

from common.data.dataset import open_data
from common.training.fit import FitOptions, fit_modules
from papers.weldpool.paper import PAPER
from papers.weldpool.study.experiments import BP_OVERRIDES, NO_DROPOUT

BASE_OVERRIDES = {
    "trainer.epochs": 3,
    "trainer.check_every": 2,
    "trainer.accelerator": "cpu",
    "trainer.batch_size": 40,
}
TRAINER_OVERRIDES = {"trainer.fast": False}


@pytest.fixture(scope="module")
def data():
    return open_data(PAPER, "simulated").select_samples(list(range(0, 900, 5)))


def create_modules(data, overrides, recipe="paper", split=None):
    config = PAPER.config(recipe).changed(BASE_OVERRIDES | overrides)
    return PAPER.load_module_type()(config, data.outputs), PAPER.load_datamodule_type()(data, config, split)


def train_module(data, overrides, recipe="paper", split=None, **options):
    module, datamodule = create_modules(data, overrides, recipe, split)
    (history,) = fit_modules([module], [datamodule], fit_options=FitOptions(**options))
    return module, history


def flatten_weights(module):
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach()


def assert_same_updates(actual, expected, initial, tolerance=2e-3):
    """Assert that the weights differ by less than `tolerance` times the distance that training moved them."""
    assert (flatten_weights(actual) - flatten_weights(expected)).norm() < tolerance * (
        flatten_weights(actual) - flatten_weights(initial)
    ).norm()


@pytest.mark.parametrize(("recipe", "overrides"), [("paper", {}), ("light", {}), ("paper", BP_OVERRIDES)])
def test_fast_path_matches_trainer_with_dropout_and_augmentation(data, recipe, overrides):
    fast_module, fast_history = train_module(data, overrides, recipe)
    trainer_module, trainer_history = train_module(data, overrides | TRAINER_OVERRIDES, recipe)
    assert_same_updates(fast_module, trainer_module, create_modules(data, overrides, recipe)[0])
    assert fast_history["epoch"] == trainer_history["epoch"] == [2, 3]
    assert fast_history.keys() == trainer_history.keys()
    for name in ("loss/train", "clean_loss/train", "loss/validation"):
        assert fast_history[name] == pytest.approx(trainer_history[name], rel=1e-3)


@pytest.mark.parametrize("overrides", [NO_DROPOUT, BP_OVERRIDES | {"optimizer.name": "adam"}])
def test_stacked_seeds_and_folds_match_separate_fits(data, overrides):
    split = data.create_split(PAPER.config())
    # Two splits have the same step count and differ in the last batch's size. The third has fewer steps.
    splits = [split._replace(train=split.train[-size:]) for size in (104, 96, 70)]
    overrides_by_seed = [overrides | {"seed": seed} for seed in range(3)]
    pairs = [
        create_modules(data, seed_overrides, split=split)
        for seed_overrides, split in zip(overrides_by_seed, splits, strict=True)
    ]
    modules, datamodules = zip(*pairs, strict=True)
    assert [datamodule.steps_per_epoch for datamodule in datamodules] == [4, 4, 3]
    fit_modules(modules, datamodules)
    for module, seed_overrides, split in zip(modules, overrides_by_seed, splits, strict=True):
        assert_same_updates(
            module,
            train_module(data, seed_overrides | TRAINER_OVERRIDES, split=split)[0],
            create_modules(data, seed_overrides)[0],
        )


def test_stacked_networks_draw_independent_random_numbers(data):
    modules, datamodules = zip(*(create_modules(data, {}, "light") for _ in range(2)), strict=True)
    fit_modules(modules, datamodules)
    assert not flatten_weights(modules[0]).allclose(flatten_weights(modules[1]))


@pytest.mark.parametrize("check_every", [2, 0.5])
@pytest.mark.parametrize("engine_overrides", [{}, TRAINER_OVERRIDES])
@pytest.mark.slow
def test_resumed_fit_in_moved_directory_matches_uninterrupted_fit(
    data, engine_overrides, check_every, tmp_path
):
    overrides = engine_overrides | {
        "trainer.epochs": 6,
        "trainer.keep": "best",
        "trainer.check_every": check_every,
    }
    steps_per_epoch = create_modules(data, overrides, "light")[1].steps_per_epoch
    step_counts = []

    def interrupt(step_count):
        if step_count > 3 * steps_per_epoch:
            raise OSError("interrupted")

    with pytest.raises(OSError, match="interrupted"):
        train_module(
            data, overrides, "light", checkpoint_path=tmp_path / "first/last.ckpt", step_hooks=[interrupt]
        )
    checkpoint_path = (tmp_path / "first").rename(tmp_path / "moved") / "last.ckpt"
    expected_module, expected_history = train_module(data, overrides, "light")
    for _ in range(2):  # The second fit has no steps left.
        resumed_module, resumed_history = train_module(
            data, overrides, "light", checkpoint_path=checkpoint_path, step_hooks=[step_counts.append]
        )
        assert step_counts == list(
            range((2 if check_every == 2 else 3) * steps_per_epoch + 1, 6 * steps_per_epoch + 1)
        )
        assert flatten_weights(resumed_module).equal(flatten_weights(expected_module))
        assert resumed_history == expected_history


@pytest.mark.parametrize("engine_overrides", [{}, TRAINER_OVERRIDES])
def test_early_stopped_fit_stays_stopped_on_resume(data, engine_overrides, tmp_path):
    overrides = engine_overrides | {"trainer.epochs": 20, "trainer.patience": 2, "trainer.min_delta": 100}
    for _ in range(2):
        assert train_module(data, overrides, checkpoint_path=tmp_path / "last.ckpt")[1]["epoch"] == [2, 4, 6]


@pytest.mark.parametrize("engine_overrides", [{}, TRAINER_OVERRIDES])
def test_resumed_fit_keeps_its_wait_count_and_best_weights(data, engine_overrides, tmp_path):
    def interrupt(step_count):
        if step_count > best_step_count + steps_per_epoch:
            raise OSError("interrupted")

    overrides = (
        BP_OVERRIDES
        | engine_overrides
        | {"optimizer.rate": 1, "trainer.epochs": 30, "trainer.check_every": 1}
    )
    overrides |= {"trainer.keep": "best", "trainer.patience": 2}
    expected_module, expected_history = train_module(data, overrides)
    assert expected_history["epoch"][-1] < 30
    steps_per_epoch = create_modules(data, overrides)[1].steps_per_epoch
    best_step_count = (expected_history["epoch"][-1] - 2) * steps_per_epoch
    with pytest.raises(OSError, match="interrupted"):
        train_module(data, overrides, checkpoint_path=tmp_path / "first/last.ckpt", step_hooks=[interrupt])
    checkpoint_path = (tmp_path / "first").rename(tmp_path / "moved") / "last.ckpt"
    module, history = train_module(data, overrides, checkpoint_path=checkpoint_path)
    assert history == expected_history
    assert flatten_weights(module).equal(flatten_weights(expected_module))


def test_stacked_engine_writes_loadable_checkpoints_without_a_trainer(data, tmp_path, monkeypatch):
    monkeypatch.delattr("lightning.Trainer.fit")
    overrides = {"trainer.keep": "best", "trainer.check_every": 3}
    module, _ = train_module(data, overrides, checkpoint_path=tmp_path / "last.ckpt")
    for name in ("last.ckpt", "last-best.ckpt"):
        loaded = PAPER.load_module_type().load_from_checkpoint(tmp_path / name, weights_only=True)
        assert flatten_weights(loaded).equal(flatten_weights(module))


def test_both_engines_log_the_same_metrics_at_the_same_steps(data, tmp_path):
    def train_and_read_log(overrides):
        logger = CSVLogger(tmp_path)
        train_module(data, overrides, loggers=[logger])
        rows = list(csv.DictReader(Path(logger.log_dir, "metrics.csv").read_text().splitlines()))
        names = rows[0].keys() - {"step", "epoch", "samples_per_second"}
        return {(name, row["step"]): float(row[name]) for row in rows for name in names if row[name]}

    logged = train_and_read_log({})
    assert {"rate", "loss/train", "clean_loss/train", "loss/validation"} <= {name for name, _ in logged}
    assert logged == pytest.approx(train_and_read_log(TRAINER_OVERRIDES), rel=1e-2)


@pytest.mark.parametrize("engine_overrides", [{}, TRAINER_OVERRIDES])
def test_diverged_run_stops(data, engine_overrides, tmp_path):
    overrides = engine_overrides | {"optimizer.rate": 1e30, "trainer.epochs": 10}
    _, history = train_module(data, overrides, checkpoint_path=tmp_path / "last.ckpt")
    assert history["epoch"] == [2]
    assert not math.isfinite(history["clean_loss/train"][0])


def test_callbacks_select_a_trainer(data):
    epochs = []
    callback = LambdaCallback(on_train_epoch_end=lambda trainer, _: epochs.append(trainer.current_epoch))
    train_module(data, {}, callbacks=[callback])
    assert epochs == [0, 1, 2]


@pytest.mark.parametrize("engine_overrides", [{}, TRAINER_OVERRIDES])
def test_keep_best_restores_weights_with_lowest_validation_loss(data, engine_overrides):
    overrides = (
        BP_OVERRIDES
        | engine_overrides
        | {
            "trainer.keep": "best",
            "optimizer.rate": 1,
            "trainer.epochs": 4,
            "trainer.check_every": 1,
        }
    )
    module, history = train_module(data, overrides)
    inputs, targets = create_modules(data, overrides)[1].splits["validation"]
    assert min(history["loss/validation"]) < history["loss/validation"][-1]
    assert module.compute_metrics(module.run_inference(inputs), targets)["loss"] == pytest.approx(
        min(history["loss/validation"])
    )


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.slow
def test_mixed_precision_differs_slightly_from_fp32(data, accelerator, precision, fast):
    overrides = NO_DROPOUT | {"trainer.fast": fast, "trainer.accelerator": accelerator, "trainer.epochs": 8}
    fp32_module, fp32_history = train_module(data, overrides | {"trainer.precision": "fp32"})
    mixed_module, history = train_module(data, overrides | {"trainer.precision": precision})
    assert flatten_weights(mixed_module).dtype == torch.float32
    assert not flatten_weights(mixed_module).allclose(flatten_weights(fp32_module), atol=1e-5)
    assert history["loss/train"][-1] < history["loss/train"][0]
    assert history["loss/train"][-1] == pytest.approx(fp32_history["loss/train"][-1], rel=0.3)


@pytest.mark.slow
def test_two_processes_match_single_process(data, tmp_path):
    split = data.create_split(PAPER.config())
    split = split._replace(train=split.train[-80:])  # Each batch then has an even size.
    distributed_module, history = train_module(
        data, NO_DROPOUT | {"trainer.devices": 2}, split=split, checkpoint_path=tmp_path / "last.ckpt"
    )
    assert_same_updates(
        distributed_module,
        train_module(data, NO_DROPOUT, split=split)[0],
        create_modules(data, NO_DROPOUT)[0],
    )
    assert history["epoch"] == [2, 3]


class StateRecorder(lightning.Callback):
    def on_train_batch_end(self, *_):
        self.uses_benchmark = torch.backends.cudnn.benchmark


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [({}, True), ({"trainer.benchmark": False}, False), ({"trainer.deterministic": True}, False)],
)
def test_cudnn_benchmark_applies_during_a_fit_unless_disabled(data, overrides, expected, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", "")  # which `deterministic` would leave set
    recorder = StateRecorder()
    try:
        train_module(data, overrides | {"trainer.epochs": 1}, callbacks=[recorder])
    finally:
        torch.use_deterministic_algorithms(False)
    assert recorder.uses_benchmark == expected
    assert not torch.backends.cudnn.benchmark


class ScalarReadCounter(TorchDispatchMode):
    """A counter of `item` calls, each of which would synchronize with a GPU."""

    read_count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.read_count += operator is torch.ops.aten._local_scalar_dense.default
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize("description", ["", "Training"])
def test_trainer_reads_no_value_between_validations(data, description):
    read_counts = []
    for step_count in (2, 6):
        overrides = TRAINER_OVERRIDES | {"trainer.epochs": 1, "trainer.epoch_steps": step_count}
        with ScalarReadCounter() as counter:
            train_module(data, overrides, description=description)
        read_counts.append(counter.read_count)
    assert read_counts[0] == read_counts[1] > 0
