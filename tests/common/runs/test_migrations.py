"""Stored configs load under the current keys. `tests/released` loads complete runs of each release."""

import pytest
import yaml

from common.cli import train
from common.config import Config, ConfigSection, flatten_dict
from common.migrations import RENAMED_KEYS, migrate_config, migrate_config_overrides
from common.paper import load_paper

RENAMES = [
    ("dga", "best", "augment.quiet", "augment.trace_fraction", 0.125),
    ("dga", "paper", "network.room", "network.padded_kernels", 40),
    ("hazmat", "best", "augment.tint", "augment.color_jitter", 0.125),
    ("hazmat", "best", "augment.patch", "augment.cutout", 0.125),
    ("hazmat", "best", "network.hidden_top", "network.crop_top", 0.125),
    ("hazmat", "paper", "network.regulariser", "network.regularizer", "dropconnect"),
    ("hazmat", "donkey", "trainer.least_progress", "trainer.min_delta", 0.125),
    ("leaves", "paper", "optimizer.tenth_every", "optimizer.decay_epochs", 7),
    ("weldpool", "paper", "network.least_dropout", "network.min_dropout", 0.125),
    ("weldpool", "paper", "network.most_dropout", "network.max_dropout", 0.375),
]


def test_every_renamed_key_has_a_case():
    assert {old_key for _, _, old_key, _, _ in RENAMES} == set(flatten_dict(RENAMED_KEYS))


@pytest.mark.parametrize("is_resumed", [True, False])
@pytest.mark.parametrize(("paper_name", "recipe", "old_key", "new_key", "value"), RENAMES)
def test_stored_value_migrates_to_new_key(
    paper_name, recipe, old_key, new_key, value, is_resumed, tmp_path, capsys
):
    paper = load_paper(paper_name)
    stored_values = paper.config(recipe).to_effective_dict()
    section_name, old_name = old_key.split(".")
    del stored_values[section_name][new_key.removeprefix(f"{section_name}.")]
    stored_values[section_name][old_name] = value
    stored_values["run"] = {
        "format": 2,
        "paper": paper_name,
        "recipe": recipe,
        "data": "simulated",
        "options": {},
    }
    config_path = tmp_path / "config.yaml"
    config_path.write_text(yaml.safe_dump(stored_values))
    options = ["--resume", f"--out={tmp_path}"] if is_resumed else [f"--config={config_path}"]

    assert train.main(paper, [*options, f"--recipe={recipe}", "--print_config"]) == 0
    assert flatten_dict(yaml.safe_load(capsys.readouterr().out))[new_key] == value


def test_migration_keeps_user_defined_key_with_old_name():
    class Augment(ConfigSection):
        patch: int = 0
        cutout: int = 0

    class UserConfig(Config):
        augment: Augment

    assert migrate_config({"augment": {"patch": 3}}, UserConfig) == {"augment": {"patch": 3}}


@pytest.mark.parametrize("format_version", [1, 2])
def test_stored_config_keeps_first_teacher_version(format_version):
    paper = load_paper("oilwell")
    overrides = migrate_config_overrides({}, {"format": format_version}, paper.config_type)
    assert paper.config("best").preprocess.teacher_version == 2
    assert overrides["preprocess.teacher_version"] == 1
