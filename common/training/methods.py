"""The choice of a method's class from a config, for the bases `Module` and `DataModule`."""

from functools import cache
from typing import Any


class MethodSelector:
    """A mixin with which a paper's public class selects a method's subclass, as `Path` selects `PosixPath`.

    An instance becomes `get_method_class(config)` once its config is known.
    """

    @classmethod
    def select_class(cls, config: Any) -> type[Any]:
        """Return the subclass that implements the method of `config`."""
        return cls

    @classmethod
    def get_method_class(cls, config: Any) -> type[Any]:
        """Return `select_class(config)`, with the overrides of a user's subclass if `cls` is one."""
        return _combine_classes(cls, cls.select_class(config))  # type: ignore[arg-type]


@cache
def _combine_classes(declared_class: type, method_class: type) -> type:
    """Return a class that derives from both classes. The overrides of `declared_class` take precedence."""
    if issubclass(declared_class, method_class):
        return declared_class
    if issubclass(method_class, declared_class):
        return method_class

    def reduce(instance: Any, protocol: int) -> tuple[Any, ...]:
        # pickle, which `ddp_spawn` uses, cannot import the combined class by name.
        return _create_instance, (declared_class, method_class), instance.__getstate__()

    namespace = {"__module__": declared_class.__module__, "__reduce_ex__": reduce}
    return type(declared_class.__name__, (declared_class, method_class), namespace)


def _create_instance(declared_class: type, method_class: type) -> Any:
    return object.__new__(_combine_classes(declared_class, method_class))
