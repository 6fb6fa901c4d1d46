"""The check that a module or a DataModule overrides no method that the fast path would ignore."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


class FastPathUnsupportedError(Exception):
    """The fit needs a Lightning Trainer. The message gives the reason."""


def replayable(method: Method) -> Method:
    """Mark a `loss` or an `augment` as depending only on its arguments, the config and torch's RNG."""
    method.replayable = True  # type: ignore[attr-defined]
    return method


def _is_method(attribute: object) -> bool:
    return callable(attribute) and not isinstance(attribute, type)


def check_overrides(instance: object, base: type, supported_names: Collection[str]) -> None:
    """Raise `FastPathUnsupportedError` if `instance` overrides a method of `base`.

    The methods in `supported_names`, special methods and overrides marked `replayable` are allowed.
    """
    for name, base_method in inspect.getmembers_static(base, _is_method):
        method = inspect.getattr_static(instance, name)
        is_supported = (
            name in supported_names or name.startswith("__") or getattr(method, "replayable", False)
        )
        if method is not base_method and not is_supported:
            raise FastPathUnsupportedError(f"{type(instance).__name__} overrides {name}")
