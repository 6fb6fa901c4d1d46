"""The albumentations transforms of `augment.transforms`, applied to a batch of images."""

import warnings
from collections.abc import Sequence
from typing import Any

import albumentations
import numpy as np
import torch
from torch import Tensor

from common.config import ComponentConfig
from common.errors import UserError


class Transforms:
    """A composition of albumentations transforms for uint8 batches (sample, channel, height, width)."""

    def __init__(self, components: Sequence[ComponentConfig]) -> None:
        self.compose = albumentations.Compose([_create_transform(component) for component in components])

    def __call__(self, images: Tensor, seed: int) -> Tensor:
        """Transform each image on the CPU, with random numbers that depend only on `seed`."""
        self.compose.set_random_seed(seed)
        transformed = [_apply_transform(self.compose, image) for image in _to_channels_last(images)]
        return torch.from_numpy(np.stack(transformed)).permute(0, 3, 1, 2)

    def check(self, images: Tensor) -> None:
        """Apply every transform once, regardless of its probability, and raise `UserError` if one fails."""
        pending_transforms = list(self.compose.transforms)
        while pending_transforms:
            transform = pending_transforms.pop()
            pending_transforms += getattr(transform, "transforms", [])
            _apply_transform(transform, _to_channels_last(images)[0], force_apply=True)


def _to_channels_last(images: Tensor) -> np.ndarray:
    return images.permute(0, 2, 3, 1).numpy().copy()


def _apply_transform(transform: Any, image: np.ndarray, force_apply: bool = False) -> np.ndarray:
    """Apply `transform`, and raise `UserError` if it fails or changes the shape or the dtype of `image`."""
    name = type(transform).__name__
    try:
        transformed = np.atleast_3d(transform(image=image, force_apply=force_apply)["image"])
    except Exception as error:  # OpenCV, NumPy and albumentations raise different exception types.
        raise _create_transform_error(name, error) from None
    if (transformed.shape, transformed.dtype) != (image.shape, image.dtype):
        raise UserError(
            f"augment.transforms: {name} must return a {image.dtype} image of shape {image.shape}, "
            f"not {transformed.dtype} of shape {transformed.shape}; "
            "the network normalizes the image, and the preprocess section sets its size"
        )
    return transformed


def _create_transform(component: ComponentConfig) -> Any:
    """Instantiate `component`. A config file may instantiate only albumentations' transform classes."""
    name = component.class_path.removeprefix("albumentations.")
    transform_class = getattr(albumentations, name, None)
    base_classes = (albumentations.BasicTransform, albumentations.BaseCompose)
    if not (isinstance(transform_class, type) and issubclass(transform_class, base_classes)):
        raise UserError(f"augment.transforms: albumentations has no transform {name}")
    arguments = dict(component.init_args)
    children = arguments.get("transforms")  # the children of a composition, such as OneOf
    if isinstance(children, list):
        arguments["transforms"] = [
            _create_transform(
                ComponentConfig.parse({"class_path": child} if isinstance(child, str) else child)
            )
            for child in children
        ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # albumentations recommends other transforms.
        warnings.filterwarnings("error", "Argument")  # An unknown argument would only cause a warning.
        try:
            return transform_class(**arguments)
        except Exception as error:
            raise _create_transform_error(name, error) from None


def _create_transform_error(name: str, error: Exception) -> UserError:
    return UserError(f"augment.transforms: {name}: {' '.join(str(error).split())[:300]}")
