import pytest
import torch
from torch.nn import functional

from common.data.dataset import open_data
from papers.leaves.models.init import SubtractMeanColor
from papers.leaves.models.networks import LeafNetwork, StemConvolution, crop_photos, get_crop_offsets
from papers.leaves.paper import PAPER


def build_network(side=256, **overrides):
    config = PAPER.config().changed({f"network.{key}": value for key, value in overrides.items()})
    return LeafNetwork(config.network, side, 30).eval()


@pytest.mark.parametrize("side", [227, 85, 72])
def test_stem_matches_11x11_convolution_with_stride_4(side):
    layer = StemConvolution(8, bias=True)
    pixels = torch.randint(256, (2, 3, side, side), dtype=torch.uint8)
    expected = functional.conv2d((pixels.float() - 128) / 64, layer.weight, layer.bias, 4)
    torch.testing.assert_close(layer(pixels), expected, atol=1e-4, rtol=1e-4)


def test_caffe_stem_subtracts_mean_color_without_scaling():
    layer = StemConvolution(8, bias=True, caffe=True)
    color = torch.tensor([10, 100, 200]).view(3, 1, 1)
    layer.centred.adapt(torch.stack([color - 5, color + 5]).byte())
    pixels = torch.randint(256, (2, 3, 85, 85), dtype=torch.uint8)
    expected = functional.conv2d(pixels.float() - color, layer.weight, layer.bias, 4)
    torch.testing.assert_close(layer(pixels), expected, atol=1e-2, rtol=1e-4)


def test_mean_color_is_fitted_to_training_photos():
    config = PAPER.config().changed({"network.name": "resnet", "network.width": 0.06, "preprocess.size": 80})
    data = open_data(PAPER, "simulated")
    datamodule = PAPER.load_datamodule_type()(data, config)
    module = PAPER.load_module_type()(config, data.outputs)
    module.prepare_weights(datamodule)
    color = datamodule.splits["train"][0].float().mean((0, 2, 3))
    first, shortcut = (layer for layer in module.modules() if isinstance(layer, SubtractMeanColor))
    for mean in first.mean[::16], shortcut.mean:
        torch.testing.assert_close(mean.flatten(), color, atol=0.51, rtol=0)


def test_narrow_tranet_has_layer_gains_of_caffe_alexnet():
    layers = [
        weights for weights in build_network(96, name="tranet", width=0.25).parameters() if weights.ndim > 1
    ]
    inputs = 3 * 121, 48 * 25, 256 * 9, 192 * 9, 192 * 9, 9216, 4096, 4096
    stds = 0.01, 0.01, 0.01, 0.01, 0.01, 0.005, 0.005, 0.01
    gains = [weights.std().item() * weights[0].numel() ** 0.5 for weights in layers]
    assert gains == pytest.approx(
        [std * fan_in**0.5 for std, fan_in in zip(stds, inputs, strict=True)], rel=0.05
    )


def test_parameter_counts_match_alexnet_and_mynet_is_smaller():
    tranet_count, mynet_count = (
        sum(parameter.numel() for parameter in build_network(name=name).parameters())
        for name in ("tranet", "mynet")
    )
    assert tranet_count == 60_965_224 - (1000 - 30) * 4097
    assert mynet_count < tranet_count / 20


def test_augment_samples_exactly_the_ten_fixed_crops():
    datamodule = PAPER.load_datamodule_type()(open_data(PAPER, "simulated"), PAPER.config())
    photo = datamodule.splits["train"][0][0]
    offsets = (0, 0), (0, 29), (29, 0), (29, 29), (14, 14)
    crops = [photo[:, top : top + 227, left : left + 227] for top, left in offsets]
    torch.manual_seed(0)
    augmented = datamodule.augment(photo.expand(150, -1, -1, -1))
    assert {crop.numpy().tobytes() for crop in augmented} == {
        variant.numpy().tobytes() for crop in crops for variant in (crop, crop.flip(-1))
    }
    assert len(datamodule.training_set[0]) == len(datamodule.split.train)


def test_ten_crop_averages_logits_of_crops():
    ten_crop_network = build_network(96, width=0.1, ten_crop=True)
    photos = torch.randint(256, (2, 3, 96, 96), dtype=torch.uint8)
    logits = [
        ten_crop_network(crop_photos(photos, *corner, mirrored))
        for corner in get_crop_offsets(96)
        for mirrored in (False, True)
    ]
    torch.testing.assert_close(ten_crop_network(photos), torch.stack(logits).mean(0), atol=1e-4, rtol=1e-4)


def test_learning_rate_decays_tenfold_every_100_steps():
    config = PAPER.config()
    steps = config.trainer.epoch_steps
    epochs = config.trainer.epochs
    learning_rates = [
        config.optimizer.compute_learning_rate(step // steps, epochs) for step in (0, 99, 100, 250)
    ]
    assert learning_rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-5])
    assert steps * epochs == 1000
