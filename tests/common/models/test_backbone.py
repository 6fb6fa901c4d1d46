import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import timm
import torch

from common.data.registry import OfflineError
from common.errors import UserError
from common.models import hub
from common.models.backbone import Backbone, ImageEncoder, get_embedding_size, load_pretrained_model

RESNET = "test_resnet.r160_in1k"
VIT = "test_vit.r160_in1k"


def save_weights(weights, directory):
    torch.save(weights, directory / "weights.pth")
    return str(directory / "weights.pth")


@pytest.mark.parametrize("class_count", [0, 7, 1000])
@pytest.mark.parametrize("name", [RESNET, VIT])
def test_load_pretrained_model_loads_all_weights_with_any_classifier(name, class_count, tmp_path):
    weights = timm.create_model(name, num_classes=class_count).state_dict()
    weights_path = save_weights(
        {key: value for key, value in weights.items() if "num_batches" not in key}, tmp_path
    )
    assert all(
        torch.equal(value, weights[key])
        for key, value in load_pretrained_model(name, weights_path).state_dict().items()
    )


@pytest.mark.parametrize(
    ("modify_state", "expected_message"),
    [
        (
            lambda state: {"state_dict": {f"network.{key}": state[key] for key in state}},
            "lacks conv1.0.weight",
        ),
        (
            lambda state: {key: state[key] for key in state if key != "bn1.running_var"},
            "lacks bn1.running_var",
        ),
        (lambda state: state | {"layer1.1.conv1.weight": torch.ones(1)}, "also has layer1.1.conv1.weight"),
    ],
)
def test_load_pretrained_model_rejects_mismatched_keys_without_logging(
    modify_state, expected_message, tmp_path, caplog
):
    weights_path = save_weights(modify_state(timm.create_model(RESNET).state_dict()), tmp_path)
    with pytest.raises(
        UserError, match=f"weights.pth does not hold the weights of {RESNET}: .*{expected_message}"
    ):
        load_pretrained_model(RESNET, weights_path)
    assert not caplog.records


def test_backbone_rejects_weights_with_missing_blocks(tmp_path):
    weights = timm.create_model(VIT, depth=2).state_dict()
    with pytest.raises(UserError, match=r"lacks blocks\.2"):
        Backbone(VIT, (32, 48)).load_pretrained_weights(save_weights(weights, tmp_path))


@pytest.mark.parametrize("size", [(154, 112), (33, 47)])
@pytest.mark.parametrize("name", [VIT, "test_vit2", RESNET, "test_efficientnet", "test_convnext"])
def test_image_encoder_supports_any_backbone_and_size(name, size, tmp_path):
    weights = timm.create_model(name).state_dict()
    backbone = Backbone(name, size)
    backbone.load_pretrained_weights(save_weights(weights, tmp_path))
    parameter_name, value = list(backbone.network.named_parameters())[-3]
    assert value.equal(weights[parameter_name])
    embedding = ImageEncoder(backbone).eval()(torch.zeros(1, *size[::-1], 3, dtype=torch.uint8))
    assert embedding.shape == (get_embedding_size(name, size),)


def test_fetch_pretrained_weights_verifies_cached_pinned_file(tmp_path, monkeypatch):
    commit = "a" * 40
    weights_path = tmp_path / f"models--timm--{RESNET}/snapshots/{commit}/model.safetensors"
    weights_path.parent.mkdir(parents=True)
    weights_path.write_bytes(b"weights")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setitem(
        hub.PINNED_WEIGHTS, f"timm/{RESNET}", (commit, hashlib.sha256(b"weights").hexdigest())
    )
    assert hub.fetch_pretrained_weights(RESNET) == str(weights_path)
    weights_path.write_bytes(b"changed since")
    with pytest.raises(UserError, match="fails its checksum"):
        hub.fetch_pretrained_weights(RESNET)


def test_recipe_backbones_are_pinned():
    from papers.hazmat.models.networks import RESNET_NAME as HAZMAT_BACKBONE
    from papers.leaves.paper import PAPER as LEAVES
    from papers.weldpool.paper import PAPER as WELDPOOL

    names = [HAZMAT_BACKBONE, *(paper.config("best").preprocess.backbone for paper in (LEAVES, WELDPOOL))]
    assert {timm.get_pretrained_cfg(name).hf_hub_id for name in names} == set(hub.PINNED_WEIGHTS)


def test_fetch_pretrained_weights_raises_offline_error_only_without_connection(monkeypatch):
    def fail_download(*arguments, **options):
        raise OSError("503 Service Unavailable\nand much more")

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_, **__: url)
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:  # It responds with status 501.
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(UserError, match=r"503 Service Unavailable\. Try again") as caught:
            hub.fetch_pretrained_weights(RESNET)
        assert not isinstance(caught.value, OfflineError)
    url = "http://127.0.0.1:1"
    with pytest.raises(OfflineError, match="--weights FILE"):
        hub.fetch_pretrained_weights(RESNET)
