"""Networks that are not a paper's: any timm model, or a user's `nn.Module`."""

import copy
import inspect
import pkgutil
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from common.config import is_custom_module
from common.errors import UserError
from common.models.base import Network

# The parameter names that a user's constructor may have, by the quantity that they receive.
CONSTRUCTOR_ARGUMENTS = {
    "output_count": (
        "num_classes",
        "n_classes",
        "classes",
        "num_outputs",
        "n_outputs",
        "outputs",
        "out_features",
    ),
    "channel_count": ("in_chans", "in_channels", "input_channels", "num_channels", "n_channels"),
    "feature_count": ("in_features", "num_features", "n_features", "input_dim"),
    "image_size": ("img_size", "image_size"),
    "input_shape": ("input_shape",),
}


def create_custom_network(name: str, input_shape: tuple[int, ...], output_count: int) -> Network:
    """Create the timm model or user module `name` for samples of `input_shape`, without a download."""
    network_class = UserNetwork if is_custom_module(name) else TimmNetwork
    return network_class(name, input_shape, output_count)


def summarize_error(error: BaseException) -> str:
    """Return the type of `error` and the first line of its message."""
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]


class TimmNetwork(Network):
    """A timm backbone with a linear head."""

    def __init__(self, name: str, input_shape: tuple[int, ...], output_count: int) -> None:
        from common.models.backbone import Backbone  # timm takes seconds to import

        super().__init__()
        _, height, width = input_shape
        self.body = Backbone(name, (width, height))
        self.head = nn.Linear(self.body.feature_count, output_count)

    def features(self, inputs: Tensor) -> Tensor:
        return self.body(inputs)


class ToFloat(nn.Module):
    """A cast to float. Unless `channel_count` is None, the inputs are images and are scaled to [0, 1].

    A grayscale image is repeated to `channel_count` channels.
    """

    def __init__(self, channel_count: int | None) -> None:
        super().__init__()
        self.channel_count = channel_count

    def forward(self, inputs: Tensor) -> Tensor:
        if self.channel_count is None:
            return inputs.float()
        return (inputs.float() / 255).expand(-1, self.channel_count, -1, -1).contiguous()


class UserNetwork(Network):
    """A wrapper of a user's `nn.Module`, whose outputs also serve as the features."""

    def __init__(self, name: str, input_shape: tuple[int, ...], output_count: int) -> None:
        super().__init__()
        module = _instantiate_user_module(name, input_shape, output_count)
        channel_count = input_shape[0] if len(input_shape) == 3 else None
        first_convolution = next((layer for layer in module.modules() if isinstance(layer, nn.Conv2d)), None)
        if channel_count == 1 and first_convolution and first_convolution.in_channels == 3:
            channel_count = 3
        self.name = name
        self.input_shape = input_shape
        self.output_count = output_count
        self.body = nn.Sequential(ToFloat(channel_count), module)
        self.head = nn.Identity()
        # The first check also initializes lazy layers.
        self._check_forward(self.body.eval())
        # Training mode is checked on a copy, because batch norm would update its statistics.
        self._check_forward(copy.deepcopy(self.body.train()))
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise UserError(f"{name} has no trainable parameters")

    def _check_forward(self, body: nn.Sequential) -> None:
        """Raise `UserError` unless `body` maps a batch of two samples to `output_count` values each."""
        to_float, module = body
        inputs = to_float(torch.zeros(2, *self.input_shape))
        input_description = f"for float inputs of shape {tuple(inputs.shape)}"
        try:
            outputs = module(inputs)
        except Exception as error:  # A user's module can raise any exception.
            raise UserError(f"{self.name} fails {input_description}: {summarize_error(error)}") from None
        expected_shape = (2, self.output_count)
        actual = tuple(outputs.shape) if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
        if actual != expected_shape:
            raise UserError(
                f"{self.name} must return a tensor of shape {expected_shape} {input_description}, "
                f"not {actual}; a constructor parameter num_classes receives the number of outputs"
            )

    def features(self, inputs: Tensor) -> Tensor:
        return self.body(inputs)

    def get_class_axes(self) -> dict[str, int]:
        """Return the per-class parameters of the last executed layer that has any, each with axis 0."""
        network_copy = copy.deepcopy(self).eval()
        executed_keys = []
        for layer_name, layer in network_copy.named_modules():
            keys = [
                key
                for key, parameter in layer.named_parameters(layer_name, recurse=False)
                if parameter.shape[:1] == (self.output_count,)
            ]
            if keys:
                layer.register_forward_hook(lambda *_, keys=keys: executed_keys.append(keys))
        network_copy(torch.zeros(2, *self.input_shape))
        if not executed_keys:
            raise UserError(
                f"the classes differ from the parent run's, and {self.name} has no layer "
                "with a row for each class"
            )
        return dict.fromkeys(executed_keys[-1], 0)


def _instantiate_user_module(name: str, input_shape: tuple[int, ...], output_count: int) -> nn.Module:
    """Import and construct the class `name`. A config file may instantiate only subclasses of `nn.Module`."""
    working_directory = str(Path.cwd())
    if working_directory not in sys.path:
        sys.path.append(working_directory)
    try:
        module_class = pkgutil.resolve_name(name)
    except Exception as error:
        raise UserError(f"cannot import {name} from {working_directory}: {summarize_error(error)}") from None
    if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
        raise UserError(f"{name} is not a subclass of torch.nn.Module")
    quantities: dict[str, Any] = {"output_count": output_count, "input_shape": input_shape}
    if len(input_shape) == 1:
        quantities["feature_count"] = input_shape[0]
    else:
        quantities["channel_count"] = input_shape[0]
        is_square = input_shape[1] == input_shape[2]
        quantities["image_size"] = input_shape[1] if is_square else input_shape[1:]
    available_arguments = {
        keyword: value
        for quantity, value in quantities.items()
        for keyword in CONSTRUCTOR_ARGUMENTS[quantity]
    }
    parameters = inspect.signature(module_class).parameters
    arguments = {keyword: value for keyword, value in available_arguments.items() if keyword in parameters}
    try:
        return module_class(**arguments)
    except Exception as error:
        keywords = ", ".join(CONSTRUCTOR_ARGUMENTS[quantity][0] for quantity in quantities)
        raise UserError(
            f"cannot construct {name} from the available arguments ({keywords}): {summarize_error(error)}"
        ) from None
