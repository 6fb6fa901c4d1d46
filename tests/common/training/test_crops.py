import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.training.crops import crop_images


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@given(st.integers(1, 3), st.integers(1, 6), st.integers(1, 9), st.booleans())
def test_crop_images_equals_slicing(device, channel_count, height, width, is_channels_last):
    torch.manual_seed(0)
    images = torch.randint(256, (4, channel_count, 6, 9), dtype=torch.uint8, device=device)
    if is_channels_last:
        images = images.contiguous(memory_format=torch.channels_last)
    indices, tops, lefts = (
        torch.randint(bound, (20,), device=device) for bound in (4, 7 - height, 10 - width)
    )
    expected = [
        images[index, :, top : top + height, left : left + width]
        for index, top, left in zip(indices, tops, lefts, strict=True)
    ]
    assert crop_images(images, indices, tops, lefts, height, width).equal(torch.stack(expected))
