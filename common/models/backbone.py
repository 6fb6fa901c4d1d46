"""A timm model as a backbone for any image size, and as an ONNX encoder that runs without torch."""

import difflib
import logging
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
import torch
from onnxruntime.quantization import quantize_dynamic
from timm.models import VisionTransformer, load_state_dict
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor, nn
from torch.nn import functional

from common.errors import UserError
from common.models.hub import fetch_pretrained_weights
from common.models.onnx_graph import to_onnx
from common.utils.logging import logger
from common.utils.text import format_list

ImageSize = tuple[int, int]  # width and height
# A strided 1x1 convolution with fewer channels is unsafe in the channels-last format; see `StridedPointwise`.
MIN_CHANNELS_FOR_CHANNELS_LAST = 16


def check_model_name(name: str) -> None:
    """Raise `UserError` unless timm has the model `name`, and its pretrained tag if `name` has one."""
    if not timm.is_model(name):
        close_matches = difflib.get_close_matches(name.partition(".")[0], timm.list_models(), 1)
        hint = (
            f"did you mean {close_matches[0]}?"
            if close_matches
            else "name a custom module as my_module:MyNet"
        )
        raise UserError(f"timm has no model {name}; {hint}")
    try:
        timm.get_pretrained_cfg(name)
    except RuntimeError:
        pretrained_names = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise UserError(
            f"timm has no weights {name}; available for this model: {format_list(pretrained_names) or 'none'}"
        ) from None


def load_pretrained_model(name: str, weights_path: str, **options: Any) -> Any:
    """Create the model `name` without a classifier, from `weights_path` or, if that is empty, the hub."""
    check_model_name(name)
    if weights_path and not Path(weights_path).is_file():
        raise UserError(f"{weights_path}: no such file")
    resolved_path = weights_path or fetch_pretrained_weights(name)
    error_prefix = f"{weights_path or name} does not hold the weights of {name}"
    logging.getLogger("timm").setLevel(logging.ERROR)  # timm logs every mismatched key.
    try:
        config_overlay = {"file": resolved_path, "custom_load": False}
        network = timm.create_model(
            name, pretrained=True, pretrained_cfg_overlay=config_overlay, num_classes=0, **options
        )
        # A hub file is not checked, because some have legacy key names that timm translates.
        missing_keys, unexpected_keys = (
            _find_mismatched_keys(network, resolved_path) if weights_path else ([], [])
        )
    except Exception:  # timm, torch and safetensors raise different exception types.
        raise UserError(error_prefix) from None
    if missing_keys:
        raise UserError(f"{error_prefix}: it lacks {format_list(missing_keys, 2)}")
    if unexpected_keys:
        raise UserError(
            f"{error_prefix}: it belongs to a network that also has {format_list(unexpected_keys, 2)}"
        )
    return network


def _find_mismatched_keys(network: Any, weights_path: str) -> tuple[list[str], list[str]]:
    """Return the keys that the weights file lacks, and its keys of a larger network. timm ignores both."""
    file_state = load_state_dict(weights_path)
    if isinstance(network, VisionTransformer):  # timm also accepts the original authors' key names.
        file_state = checkpoint_filter_fn(file_state, network, adapt_layer_scale=True)
    network_state = network.state_dict()
    missing_keys = [
        key for key in network_state if key not in file_state and not key.endswith("num_batches_tracked")
    ]
    # The file may have any classifier, since the classifier is discarded.
    classifier = network.pretrained_cfg.get("classifier") or ()
    classifier_paths = [classifier] if isinstance(classifier, str) else classifier
    classifier_names = {path.partition(".")[0] for path in classifier_paths}
    body_names = set(dir(network)) - classifier_names - {"fc", "head", "head_dist"}
    unexpected_keys = [
        key for key in file_state if key not in network_state and key.partition(".")[0] in body_names
    ]
    return missing_keys, unexpected_keys


def _round_up_size(size: ImageSize, multiple: int) -> ImageSize:
    """Round the width and the height up to multiples of `multiple`."""
    width, height = size
    return multiple * math.ceil(width / multiple), multiple * math.ceil(height / multiple)


class Backbone(nn.Module):
    """A randomly initialized timm model that maps grayscale or RGB images in [0, 255] to feature vectors.

    If the model does not support `size`, images are resized to a size that it supports.
    """

    mean: Tensor
    spread: Tensor  # the standard deviation; the name is a `state_dict` key in stored checkpoints

    def __init__(self, name: str, size: ImageSize) -> None:
        super().__init__()
        check_model_name(name)
        self.name = name
        pretrained_config = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
        self.register_buffer("mean", 255 * torch.tensor(pretrained_config.mean)[:, None, None])
        self.register_buffer("spread", 255 * torch.tensor(pretrained_config.std)[:, None, None])
        self.has_fixed_size = pretrained_config.fixed_input_size
        _, pretrained_height, pretrained_width = pretrained_config.input_size
        for candidate_size in (size, _round_up_size(size, 32), (pretrained_width, pretrained_height)):
            # timm's models reject an unsupported size with different exception types.
            with suppress(AssertionError, RuntimeError, TypeError, ValueError):
                self._build_network(candidate_size)
                return
        raise UserError(f"the timm model {name} does not map an image to a feature vector")

    def _build_network(self, size: ImageSize) -> None:
        """Create the timm model for `size`, and measure its feature count with one forward pass."""
        self.size = size
        self.network: Any = timm.create_model(self.name, num_classes=0, **self._model_options)
        patch_size = getattr(getattr(self.network, "patch_embed", None), "patch_size", None)
        # A transformer would ignore the pixels beyond its last whole patch.
        if isinstance(patch_size, tuple) and size != _round_up_size(size, patch_size[0]):
            return self._build_network(_round_up_size(size, patch_size[0]))
        has_narrow_pointwise_layer = any(
            layer.kernel_size == (1, 1)
            and layer.stride != (1, 1)
            and min(layer.in_channels, layer.out_channels) < MIN_CHANNELS_FOR_CHANNELS_LAST
            for layer in self.network.modules()
            if isinstance(layer, nn.Conv2d)
        )
        self.uses_channels_last = not has_narrow_pointwise_layer
        with torch.no_grad():
            _, self.feature_count = self.eval()(torch.zeros(1, 3, *size[::-1])).shape
        self.train()

    @property
    def _model_options(self) -> dict[str, Any]:
        return {"img_size": tuple(self.size[::-1])} if self.has_fixed_size else {}

    def load_pretrained_weights(self, weights_path: str) -> None:
        """Load the file `weights_path` or, if that is empty, the weights from the Hugging Face hub."""
        pretrained_model = load_pretrained_model(self.name, weights_path, **self._model_options)
        self.network.load_state_dict(pretrained_model.state_dict())

    def normalize(self, images: Tensor) -> Tensor:
        """Standardize `images` with the model's channel statistics, and resize them to `size`."""
        pixels = (images.float() - self.mean) / self.spread  # This broadcasts grayscale to three channels.
        if pixels.shape[2:] != self.size[::-1]:
            pixels = functional.interpolate(pixels, self.size[::-1], mode="bilinear")
        return pixels

    def forward(self, images: Tensor) -> Tensor:
        memory_format = torch.channels_last if self.uses_channels_last else torch.contiguous_format
        return self.network(self.normalize(images).contiguous(memory_format=memory_format))


def _select_feature_blocks(network: Any) -> list[int]:
    """Return the index of the last block in each third of a transformer with a class token; otherwise []."""
    if not (isinstance(network, VisionTransformer) and network.cls_token is not None):
        return []
    return sorted({math.ceil(len(network.blocks) * third / 3) - 1 for third in (1, 2, 3)})


def get_embedding_size(name: str, size: ImageSize) -> int:
    """Return the output size of `ImageEncoder`, without weights: loading a checkpoint must not download."""
    check_model_name(name)
    with suppress(RuntimeError), torch.device("meta"):  # Some models cannot be built on "meta".
        network: Any = timm.create_model(name)
        if block_indices := _select_feature_blocks(network):
            return 2 * len(block_indices) * network.embed_dim
    return Backbone(name, size).feature_count


class ImageEncoder(nn.Module):
    """An encoder of one image: a transformer's class and mean patch tokens, or else the pooled features."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        self.block_indices = _select_feature_blocks(backbone.network)

    def forward(self, images: Tensor) -> Tensor:
        pixels = self.backbone.normalize(images.permute(0, 3, 1, 2))
        if not self.block_indices:
            return self.backbone.network(pixels)[0]
        stages = self.backbone.network.forward_intermediates(
            pixels,
            self.block_indices,
            return_prefix_tokens=True,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        class_tokens = [prefix_tokens[0, 0] for _, prefix_tokens in stages]
        mean_patch_tokens = [patch_tokens[0].mean(0) for patch_tokens, _ in stages]
        return torch.cat(class_tokens + mean_patch_tokens)


def write_encoder(path: Path, name: str, weights_path: str, size: ImageSize) -> None:
    """Write the pretrained model `name` to `path` as an 8-bit ONNX encoder with a batch size of 1.

    The samples of a batch would share their quantization scales, which would make predictions depend on each
    other.
    """
    backbone = Backbone(name, size)
    backbone.load_pretrained_weights(weights_path)
    encoder = ImageEncoder(backbone).eval()
    logger.info("Preparing the backbone; this is done once")
    width, height = size
    example_image = torch.zeros(1, height, width, 3, dtype=torch.uint8)
    model = to_onnx(encoder, example_image, ["embedding"]).model_proto
    del model.graph.value_info[:]  # The quantizer infers the shapes again.
    logging.disable(logging.WARNING)  # The quantizer logs its advice to the root logger.
    try:
        # Without VNNI, products of full 8-bit weights can overflow.
        quantize_dynamic(model, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)


def load_vision_transformer(name: str, weights_path: str, size: ImageSize) -> Any:
    """Load a pretrained plain vision transformer, which pads its images to a multiple of the patch size."""
    network = load_pretrained_model(name, weights_path, img_size=size[::-1], dynamic_img_pad=True)
    if not isinstance(network, VisionTransformer):
        raise UserError(f"config key preprocess.backbone: {name} is not a plain vision transformer")
    return network.eval()
