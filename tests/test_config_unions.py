"""Each network, and each preprocessing output, is one member of a discriminated union."""

import pytest

from common.cli import train
from common.config import UsageContext, flatten_dict
from common.errors import UserError
from common.paper import load_paper

DGA = load_paper("dga")
OILWELL = load_paper("oilwell")
WELDPOOL = load_paper("weldpool")


def test_network_switch_keeps_only_shared_keys():
    dense = DGA.config("paper").changed({"network.name": "dense"})
    assert dense.network.to_dict() == {"name": "dense", "layers": 1, "hidden": 32, "dropout": 0.2}
    assert dense.find_unused_keys()["network.kernels"] == "network.name cnn"
    assert dense.changed({"network.name": "cnn"}).network.kernels == 17


def test_union_member_rejects_key_of_another_member():
    with pytest.raises(UserError, match="kernels: no such key in DenseConfig"):
        DGA.config("best").network.changed({"kernels": 3})


def test_finetune_selects_timm_model_with_same_name_as_paper_network():
    paper_config = OILWELL.config("paper").changed({"network.name": "resnet18"})
    timm_config = paper_config.changed({"network.finetune": "true", "network.pretrained": "true"})
    assert paper_config.has_paper_network
    assert not paper_config.is_pretrained
    assert not timm_config.has_paper_network
    assert timm_config.is_pretrained
    assert not timm_config.changed({"network.name": "my_module:MyNet"}).is_pretrained


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"network.betas": 1}, "config key network.betas: no such key"),
        ({"preprocess.size": 64}, "config key preprocess.size: no such key"),
        ({"network.beta": 0}, "config key network.beta: Input should be greater than 0"),
        ({"network.finetune": "maybe"}, "config key network.finetune: Input should be a valid boolean"),
        ({"network.name": "resnet18"}, "config key network.name: invalid value; .*cnn_m.*--recipe finetune"),
        ({"preprocess.output": "photo"}, "config key preprocess.output: invalid value; .*image"),
        ({"network": 3}, "config key network"),
    ],
)
def test_error_names_the_dotted_key_without_the_union_tags(overrides, message):
    with pytest.raises(UserError, match=message):
        WELDPOOL.config("paper").changed(overrides)


@pytest.mark.parametrize("paper_name", ["dga", "hazmat", "leaves", "oilwell", "weldpool"])
def test_every_key_is_either_in_the_config_or_reported_as_unused(paper_name):
    paper = load_paper(paper_name)
    described_keys = {key for key, field in paper.config_type.iterate_fields() if field.description}
    for recipe in paper.recipes:
        config = paper.config(recipe)
        assert described_keys <= {*flatten_dict(config.to_dict()), *config.find_unused_keys()}


def test_parse_preprocess_ignores_keys_of_other_outputs():
    stored_values = {"card": "pump", "output": "picture", "size": 64, "scale": "none", "teacher": "auto"}
    preprocess = OILWELL.config_type.parse_preprocess(stored_values)
    assert preprocess.to_dict() == {"card": "pump", "output": "picture", "size": 64}


def test_unused_keys_depend_on_usage_context():
    config = DGA.config("best")
    assert "split.refit" not in config.find_unused_keys(UsageContext("train"))
    assert "split.refit" in config.find_unused_keys(UsageContext("sweep"))
    assert "split.refit" in config.find_unused_keys(UsageContext("train", has_test_directory=True))


def test_resume_rejects_key_of_another_network(tmp_path, capsys):
    assert train.main(DGA, ["--recipe=best", "--print_config"]) == 0
    record = "run: {format: 2, paper: dga, recipe: best, data: simulated, options: {}}\n"
    (tmp_path / "config.yaml").write_text(capsys.readouterr().out + record)
    assert train.main(DGA, ["--resume", f"--out={tmp_path}", "--network.kernels=3"]) == 2
    assert "--network.kernels would have no effect" in capsys.readouterr().err
