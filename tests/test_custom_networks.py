"""The recipe `finetune`, a user's module, and `train --from`."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import timm
import torch
import yaml
from torch import nn

from common.config import ComponentConfig
from common.data.dataset import open_data
from common.errors import UserError
from common.models.custom import create_custom_network
from common.paper import load_paper
from common.runs.parent_run import ParentRun
from common.runs.run_directory import Run
from common.training.export_check import check_export
from common.training.seed import fork_seeded_rng
from common.training.transforms import Transforms
from common.training.warm_start import load_parent_weights
from papers.hazmat.pilot import Pilot
from tests.conftest import run_command, write_random_weights

RESNET = "test_resnet.r160_in1k"
WELDPOOL, OILWELL, LEAVES, HAZMAT, DGA = map(load_paper, ("weldpool", "oilwell", "leaves", "hazmat", "dga"))
SHORT_TRAINING_OPTIONS = (
    "--trainer.epochs=2",
    "--trainer.epoch_steps=2",
    "--trainer.batch_size=4",
    "--trainer.check_every=1",
)


class SmallNet(nn.Module):
    def __init__(self, num_classes=3):
        super().__init__()
        self.classifier = nn.Linear(4, num_classes)  # It is declared first and executed last.
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, 4), nn.BatchNorm2d(4))

    def forward(self, images):
        return self.classifier(self.stem(images).mean((2, 3)))


class FixedOutputNet(SmallNet):
    def __init__(self):
        super().__init__(3)


class RequiredArgumentNet(SmallNet):
    def __init__(self, depth):
        super().__init__()


class TupleOutputNet(SmallNet):
    def forward(self, images):
        logits = super().forward(images)
        return (logits, logits) if self.training else logits


class BranchingNet(SmallNet):
    def forward(self, images):
        return super().forward(images if images.numpy().mean() > 0.5 else 1 - images)


class DenseNet(nn.Linear):
    def __init__(self, in_features, num_classes):
        super().__init__(in_features, num_classes)


def get_class_path(module_class):
    return f"{__name__}:{module_class.__name__}"


def create_finetune_module(paper, name, outputs=("a", "b", "c"), **overrides):
    config = paper.config("finetune").changed({"network.name": name, **overrides})
    return paper.load_module_type()(config, paper.quantities or outputs)


@pytest.mark.parametrize("name", [RESNET, "test_vit", get_class_path(SmallNet)])
@pytest.mark.parametrize("paper", [WELDPOOL, OILWELL, LEAVES, HAZMAT], ids=lambda paper: paper.name)
@pytest.mark.slow
def test_custom_network_accepts_augmented_images_of_each_paper(paper, name):
    data = open_data(paper, "simulated")
    data = data.extract_samples(list(range(0, len(data.samples), len(data.samples) // 100 + 1)))
    module = create_finetune_module(paper, name, data.outputs, **{"split.gap": 0, "split.grouped": False})
    datamodule = paper.load_datamodule_type()(data.drop_unreadable(module.config.preprocess), module.config)
    inputs, targets = datamodule.sample_batch(4)
    datamodule.transforms.check(inputs)
    with fork_seeded_rng(0):
        augmented_inputs, augmented_targets = datamodule.augmented(
            (datamodule.transforms(inputs, 0), targets)
        )
    assert not augmented_inputs.equal(inputs)
    assert module.compute_batch_loss((augmented_inputs, augmented_targets)).isfinite()


def test_resnet18_means_timm_model_only_under_finetune():
    config = OILWELL.config("finetune").changed({"network.name": "resnet18"})
    assert "network.width" in config.find_unused_keys()
    assert OILWELL.load_module_type()(config, ["a", "b"]).network.body.name == "resnet18"
    assert "network.pretrained" in OILWELL.config().changed({"network.name": "resnet18"}).find_unused_keys()


def test_dga_accepts_user_module_without_fast_path():
    config = DGA.config().changed({"network.name": f"{__name__}.DenseNet"})
    assert not config.trainer.fast
    module = DGA.load_module_type()(DGA.config_type.parse(config.to_effective_dict()), ["a", "b"])
    assert module(torch.ones(4, 5)).shape == (4, 2)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (get_class_path(FixedOutputNet), r"shape \(2, 5\).*not \(2, 3\)"),
        (get_class_path(RequiredArgumentNet), "cannot construct .*depth"),
        (get_class_path(TupleOutputNet), "not a tuple"),
        (get_class_path(DenseNet), "cannot construct"),
        ("os:getcwd", "not a subclass"),
        ("absent.Net", "cannot import"),
        ("resnet_18", "did you mean resnet18"),
        ("resnet18.absent", "no weights"),
    ],
)
def test_create_custom_network_reports_invalid_network_in_one_line(name, message):
    with pytest.raises(UserError, match=message) as caught:
        create_custom_network(name, (1, 32, 32), 5)
    assert "\n" not in str(caught.value)


def test_check_export_rejects_unexportable_module_without_output(capfd):
    with pytest.raises(UserError, match="cannot be exported"):
        check_export(
            create_finetune_module(LEAVES, get_class_path(BranchingNet)),
            torch.zeros(3, 3, 32, 32, dtype=torch.uint8),
        )
    assert capfd.readouterr() == ("", "")


def test_transforms_depend_on_seed():
    images = torch.randint(256, (4, 3, 16, 16), dtype=torch.uint8)

    def transform_images(seed):
        return Transforms(LEAVES.config("finetune").augment.transforms)(images, seed)

    assert transform_images(1).equal(transform_images(1))
    assert not transform_images(1).equal(transform_images(2))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("os.system", {}, "no transform"),
        ("Rotate", {"limt": 3}, "limt"),
        ("Normalize", {"p": 0.01}, "not float32"),
        ("OneOf", {"transforms": [{"class_path": "Resize", "init_args": {"height": 8, "width": 8}}]}, "8, 8"),
    ],
)
def test_transforms_reject_invalid_transform(name, arguments, message):
    with pytest.raises(UserError, match=message):
        Transforms([ComponentConfig(class_path=name, init_args=arguments)]).check(
            torch.ones(1, 3, 16, 16).byte()
        )


@pytest.mark.parametrize("classes", [["c", "a"], ["a", "c", "d"]])
@pytest.mark.parametrize("name", [RESNET, get_class_path(SmallNet)])
def test_load_parent_weights_matches_head_rows_by_class_name(name, classes, tmp_path):
    parent_module = create_finetune_module(LEAVES, name, seed=1)
    module = create_finetune_module(LEAVES, name, classes)
    torch.save(
        {"state_dict": parent_module.state_dict(), "hyper_parameters": dict(parent_module.hparams)},
        tmp_path / "parent.ckpt",
    )
    load_parent_weights(module, ParentRun(tmp_path, tmp_path / "parent.ckpt", []))
    images = torch.randint(256, (2, 3, 160, 160), dtype=torch.uint8)
    parent_logits = dict(zip("abc", parent_module.run_inference(images).T, strict=True))
    for label, logits in zip(classes, module.run_inference(images).T, strict=True):
        matching_labels = [
            parent_label
            for parent_label in parent_logits
            if torch.allclose(parent_logits[parent_label], logits, atol=1e-5)
        ]
        assert matching_labels == ([label] if label in parent_logits else [])


@pytest.mark.parametrize("seed", range(4))
def test_warm_start_split_holds_out_no_parent_training_group(seed, tmp_path):
    data = open_data(DGA, "simulated")
    config = DGA.config().changed({"seed": seed, "split.validation": 0.1})
    parent_train_mask = np.random.default_rng(seed).random(len(data.samples)) < 0.5
    rows = [{"id": "", "group": "", "digest": digest, "split": "train"} for digest in data.duplicate_digests]
    parent_run = ParentRun(tmp_path, tmp_path, [rows[index] for index in np.flatnonzero(parent_train_mask)])
    split = parent_run.create_split(data, config)
    assert len(split.validation)
    assert not set(data.groups[parent_train_mask]) & set(data.groups[np.r_[split.test, split.validation]])
    with pytest.raises(UserError, match="nothing is left to test"):
        replace(parent_run, split_rows=rows).create_split(data, config)


def test_warm_start_split_holds_out_no_new_sample_of_parent_group(tmp_path):
    data = open_data(HAZMAT, "simulated")
    groups = sorted(set(data.samples.groups))
    parent_groups = groups[: len(groups) // 2]
    rows = [{"id": "", "group": group, "digest": "unrelated", "split": "train"} for group in parent_groups]
    config = HAZMAT.config().changed({"split.grouped": True})
    split = ParentRun(tmp_path, tmp_path, rows).create_split(data, config)
    assert len(split.test)
    assert not set(parent_groups) & {
        data.samples.groups[index] for index in np.r_[split.test, split.validation]
    }


def test_warm_start_does_not_refit_input_scaling():
    config = DGA.config("best").changed({"augment.samples": 0})
    data = open_data(DGA, "simulated").trainable(config.preprocess)
    module = DGA.load_module_type()(config, data.outputs)
    module.is_warm_started = True
    module.prepare_weights(DGA.load_datamodule_type()(data, config))
    assert not module.network.scale.mean.any()


class FinetunedRun(NamedTuple):
    directory: Path
    pretrained_weights: dict


@pytest.fixture(scope="module")
def finetuned_run(tmp_path_factory, slow_setup):
    """A hazmat run that started from a weights file, which has since been deleted."""
    directory = tmp_path_factory.mktemp("finetuned")
    weights_path = write_random_weights(RESNET, directory)
    options = (
        "--recipe=finetune",
        f"--network.name={RESNET}",
        "--weights",
        weights_path,
        "--optimizer.rate=1e-6",
    )
    size_options = "--preprocess.width=40", "--preprocess.height=30", "--seed=3"
    assert (
        run_command(
            HAZMAT,
            "train",
            "--data=simulated",
            "--out",
            directory / "run",
            *options,
            *size_options,
            *SHORT_TRAINING_OPTIONS,
        )
        == 0
    )
    weights = torch.load(weights_path)
    weights_path.unlink()
    return FinetunedRun(directory / "run", weights)


def load_hazmat_module(run_directory):
    return HAZMAT.load_module_type().load_from_checkpoint(Run(run_directory).weights_path, weights_only=True)


def test_finetuned_run_starts_from_weights_file_and_runs_in_pilot(finetuned_run):
    run_directory = finetuned_run.directory
    weights = finetuned_run.pretrained_weights
    body = load_hazmat_module(run_directory).network.body
    assert torch.allclose(body.network.conv1[0].weight, weights["conv1.0.weight"], atol=1e-4)
    assert torch.allclose(body.mean.flatten() / 255, torch.tensor(timm.get_pretrained_cfg(RESNET).mean))
    pilot = Pilot(run_directory)
    assert np.isfinite(
        pilot.run(np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8))
    ).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--recipe", "paper"], "not of paper"),
        (["--weights", __file__], "--weights would have no effect"),
        (["--network.pretrained", "false"], "--network.pretrained would have no effect"),
        (["--network.dropout", 0.1], "only with network.name"),
    ],
)
def test_train_rejects_options_that_conflict_with_parent_run(
    finetuned_run, arguments, message, tmp_path, capsys
):
    assert (
        run_command(HAZMAT, "train", "--from", finetuned_run.directory, "--out", tmp_path / "new", *arguments)
        == 2
    )
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_warm_started_run_resumes_without_parent_and_excludes_its_samples(
    finetuned_run, tmp_path, monkeypatch
):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    parent_directory = shutil.copytree(finetuned_run.directory, tmp_path / "parent")
    run_directory = tmp_path / "new"
    with monkeypatch.context() as patch:
        patch.setattr("common.training.fitters.fit_modules", interrupt)
        assert (
            run_command(HAZMAT, "train", "--from", parent_directory, "--seed=8", "--out", run_directory)
            == 130
        )
    shutil.rmtree(parent_directory)
    assert run_command(HAZMAT, "train", "--resume", "--out", run_directory) == 0
    assert yaml.safe_load((run_directory / "config.yaml").read_text())["run"]["from"] == str(parent_directory)
    assert torch.allclose(
        load_hazmat_module(run_directory).network.head.weight,
        load_hazmat_module(finetuned_run.directory).network.head.weight,
        atol=1e-4,
    )
    parent_digests = {row["digest"] for row in Run(finetuned_run.directory).read_split_rows()}
    rows = csv.DictReader((run_directory / "splits.csv").read_text(encoding="utf-8-sig").splitlines())
    assert not parent_digests & {row["digest"] for row in rows if row["split"] == "test"}

    # A later evaluation must also exclude the samples that only the parent run had.
    lines = (run_directory / "splits.csv").read_text(encoding="utf-8-sig").splitlines()
    (run_directory / "splits.csv").write_text("\n".join(lines[:2]))
    monkeypatch.setattr("papers.hazmat.prediction.closed_loop.STEPS_PER_DRIVE", 2)
    assert run_command(HAZMAT, "evaluate", run_directory, "--out", tmp_path / "scores") == 0
    assert f"Left out {len(parent_digests):,} frames" in (tmp_path / "scores/report.html").read_text()
