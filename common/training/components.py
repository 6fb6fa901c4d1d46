"""The instantiation of callbacks and loggers from a config, in the format of LightningCLI."""

import pkgutil
from collections.abc import Sequence
from typing import Any

from common.config import ComponentConfig
from common.errors import UserError


def instantiate_components(components: Sequence[ComponentConfig], base_class: type) -> list[Any]:
    return [_instantiate_component(component, base_class) for component in components]


def _instantiate_component(component: ComponentConfig, base_class: type) -> Any:
    """Instantiate `component`. A config file may instantiate only subclasses of `base_class`."""
    from jsonargparse import ArgumentParser

    class_path = component.class_path
    default_package = f"lightning.pytorch.{base_class.__name__.lower()}s"
    try:
        component_class = pkgutil.resolve_name(
            class_path if "." in class_path else f"{default_package}.{class_path}"
        )
        if not (isinstance(component_class, type) and issubclass(component_class, base_class)):
            raise TypeError(f"it is not a subclass of Lightning's {base_class.__name__}")
        parser = ArgumentParser(exit_on_error=False)
        parser.add_class_arguments(component_class, "init_args")
        return parser.instantiate(parser.parse_object({"init_args": component.init_args})).init_args
    except Exception as error:  # A user's class can raise any exception.
        raise UserError(f"class_path {class_path}: {' '.join(str(error).split())}") from None
