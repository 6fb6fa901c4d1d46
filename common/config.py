"""The config sections that all papers share. Their values are in `configs/<paper>/<recipe>.yaml`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo

from common.errors import UserError
from common.trainer_arguments import (
    ACCELERATOR_ALIASES,
    PRECISION_ALIASES,
    TrainerArguments,
    create_alias_validator,
    explain_lightning_name,
)
from common.utils.yaml import parse_yaml

PAPER_NETWORK_KIND = "paper network"
EXTERNAL_NETWORK_KIND = "external network"


@dataclass(frozen=True)
class UsageContext:
    """The conditions outside the config that decide whether a key has an effect. None matches any value."""

    command: str | None = None
    data_name: str | None = None
    has_test_directory: bool = False
    is_regression: bool = False


ANY_CONTEXT = UsageContext()


class ConfigSection(BaseModel):
    """The base of a config and of each of its sections: immutable, and without unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate the nested `values`, and raise `UserError` for the first invalid key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise cls._describe_error(error) from None

    @classmethod
    def _describe_error(cls, error: ValidationError, *prefix: str) -> UserError:
        """Convert the first of pydantic's errors to one line that names the dotted key."""
        details = error.errors()[0]
        location = [*prefix, *map(str, details["loc"])]
        reason = details["msg"].removeprefix("Value error, ")
        fields = dict(cls.iterate_fields())
        if details["type"] == "extra_forbidden":
            reason = explain_lightning_name(location[-1]) or "no such key"
        elif details["type"].startswith("union_tag"):
            location = [location[0], "name" if location[0] == "network" else "output"]
            reason = f"invalid value; {fields['.'.join(location)].description}"
        elif len(location) > 1 and len(cls._list_section_types(location[0])) > 1:
            # Omit the union tags that pydantic inserts into the location.
            is_field = f"{location[0]}.{location[-1]}" in fields
            location = [location[0], location[-1]] if is_field else location[:1]
        elif len(location) > 2 and location[1] in TrainerArguments.model_fields:
            location = location[:2]
        return UserError(f"config key {'.'.join(location)}: {reason}" if location else f"config: {reason}")

    @classmethod
    def _list_section_types(cls, name: str) -> list[type["ConfigSection"]]:
        """List the section classes that the field `name` accepts: several for a union, none for a leaf."""

        def expand(annotation: Any) -> list[type[ConfigSection]]:
            if isinstance(annotation, type) and issubclass(annotation, ConfigSection):
                return [annotation]
            return [member for argument in get_args(annotation) for member in expand(argument)]

        members = expand(cls.model_fields[name].annotation)
        return [member for member in members if member is not ComponentConfig]

    @classmethod
    def iterate_fields(cls) -> Iterator[tuple[str, FieldInfo]]:
        """Yield each leaf field with its dotted key, including the fields of every member of a union.

        A key that several members share is yielded once, with the first field that has a description.
        """
        for name, field in cls.model_fields.items():
            members = cls._list_section_types(name)
            if not members:
                yield name, field
            member_fields: dict[str, FieldInfo] = {}
            for member in members:
                for key, member_field in member.iterate_fields():
                    if key not in member_fields or not member_fields[key].description:
                        member_fields[key] = member_field
            yield from ((f"{name}.{key}", member_field) for key, member_field in member_fields.items())

    def to_dict(self) -> dict[str, Any]:
        """Return the config as nested, JSON-compatible values."""
        return self.model_dump(mode="json")

    def changed(self, overrides: Mapping[str, Any]) -> Self:
        """Return a validated copy with `overrides`, whose keys are dotted, such as `trainer.epochs`."""
        values = self.to_dict()
        for key, value in overrides.items():
            *section_names, name = key.split(".")
            section = values
            for section_name in section_names:
                section = section.setdefault(section_name, {})
                if not isinstance(section, dict):
                    raise UserError(f"config key {key}: no such key")
            section[name] = value
        return self.parse(values)


def flatten_dict(values: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten the nested `values` to dotted keys."""
    flattened = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flattened.update({f"{key}.{subkey}": leaf for subkey, leaf in flatten_dict(value).items()})
        else:
            flattened[str(key)] = value
    return flattened


class ConfigVariant(ConfigSection):
    """One member of a discriminated union, such as the config of one network.

    It ignores the keys of the other members, so that `network.name` can be switched in any recipe. `Config`
    rejects a key that no member has, and `Config.find_unused_keys` lists the ignored ones.
    """

    model_config = ConfigDict(extra="ignore")

    def changed(self, overrides: Mapping[str, Any]) -> Self:
        """Return a copy of this member with `overrides`. Only `Config.changed` can select another member."""
        if unknown_keys := overrides.keys() - type(self).model_fields.keys():
            raise UserError(f"config key {min(unknown_keys)}: no such key in {type(self).__name__}")
        return super().changed(overrides)

    @classmethod
    def describe_selector(cls, section_name: str) -> tuple[str, tuple[str, ...]]:
        """Return the key that selects this member of the union `section_name`, and the values that do."""
        key = "name" if section_name == "network" else "output"
        return f"{section_name}.{key}", get_args(cls.model_fields[key].annotation)


class ScalableNetworkConfig(ConfigVariant):
    """The config of a network with a width multiplier, which `--scale quick` reduces."""

    width: float = Field(1, gt=0, le=1, description="width multiplier: the fraction of each layer's channels")

    def scale_channels(self, channels: int) -> int:
        """Multiply `channels` by `width`, and round to an even number of at least 4."""
        return 2 * max(2, round(channels * self.width / 2))


class SplitConfig(ConfigSection):
    """The division of a dataset into training, validation and test splits."""

    grouped: bool = Field(description="keep all samples of a group, such as one well, in the same split")
    test: float = Field(gt=0, lt=1, description="fraction of samples in the test split")
    validation: float = Field(
        ge=0,
        lt=1,
        description="fraction of samples in the validation split, for model selection and calibration",
    )
    gap: int = Field(0, ge=0, description="number of consecutive samples to exclude between two splits")
    refit: bool = Field(
        False, description="after evaluation, train the final model again, including the test split"
    )
    least_tested: int = Field(
        0,
        ge=0,
        description="minimum size of the test split; below it, all samples are tested by cross-validation",
    )

    @model_validator(mode="after")
    def check_fractions(self) -> Self:
        if self.test + self.validation >= 1:
            raise ValueError(
                f"split.test ({self.test}) + split.validation ({self.validation}) must be less than 1"
            )
        return self


class OptimizerConfig(ConfigSection):
    """The optimizer and its learning rate schedule."""

    name: Literal["sgd", "adam", "adamw"] = Field(description="optimizer: sgd, adam or adamw")
    rate: float = Field(gt=0, description="learning rate")
    momentum: float = Field(ge=0, lt=1, description="SGD's momentum, or Adam's first beta")
    weight_decay: float = Field(ge=0, description="L2 penalty; decoupled under adamw")
    schedule: Literal["constant", "cosine", "exponential"] = Field(
        description="learning rate schedule: constant, cosine (decays to 0) or exponential (to a tenth)"
    )
    decay_epochs: int = Field(
        0, ge=0, description="divide the learning rate by 10 every this many epochs; 0 to disable"
    )

    def compute_learning_rate(self, step: int, step_count: int, steps_per_epoch: int = 1) -> float:
        """Compute the learning rate at `step` of a schedule, which by default has one step for each epoch."""
        bounded_step = min(step, step_count - 1)
        schedule_factor = {
            "constant": 1,
            "cosine": (1 + math.cos(math.pi * bounded_step / step_count)) / 2,
            "exponential": 0.1 ** (bounded_step / step_count),
        }[self.schedule]
        decay_count = step // steps_per_epoch // self.decay_epochs if self.decay_epochs else 0
        return self.rate * schedule_factor * 0.1**decay_count


class ComponentConfig(ConfigSection):
    """A callback, logger or transform, in LightningCLI's `class_path` and `init_args` format."""

    class_path: str
    init_args: dict[str, Any] = {}


def _parse_components(value: Any) -> Any:
    """Normalize YAML text, a single component or bare class paths to a list of component dicts."""
    value = parse_yaml(value, "the value") if isinstance(value, str) else value
    items = value if isinstance(value, list) else [value]
    return [{"class_path": item} if isinstance(item, str) else item for item in items]


ComponentList = Annotated[list[ComponentConfig], BeforeValidator(_parse_components)]


def is_custom_module(name: str) -> bool:
    """Return whether `name` is an import path, such as `my_net:MyNet` or `my_net.MyNet`.

    A timm model name has at most one dot, and no uppercase letter after it.
    """
    return ":" in name or name.count(".") > 1 or name.partition(".")[2][:1].isupper()


class CustomNetworkConfig(ConfigVariant):
    """A user-defined `nn.Module`, in a paper whose input is not an image."""

    name: str


class ImageNetworkConfig(ConfigVariant):
    """The base of the network configs in a paper whose input is an image."""

    name: str
    finetune: bool = Field(False, description="interpret network.name as a timm model or a custom module")


class FinetunedNetworkConfig(ImageNetworkConfig):
    """A user-defined module or a timm model, which may have the same name as one of the paper's networks."""

    pretrained: bool = Field(
        False, description="initialize the timm model from its pretrained weights, or from --weights"
    )

    @classmethod
    def describe_selector(cls, section_name: str) -> tuple[str, tuple[str, ...]]:
        return "a network", ("from timm",)


def _get_value(network: Any, key: str) -> Any:
    """Read `key` from a mapping (during validation) or from an instance (during serialization)."""
    return network.get(key) if isinstance(network, Mapping) else getattr(network, key, None)


def _get_tag_by_name(network: Any) -> str:
    return EXTERNAL_NETWORK_KIND if is_custom_module(str(_get_value(network, "name"))) else PAPER_NETWORK_KIND


def _get_tag_by_finetune(network: Any) -> str:
    try:
        is_finetuned = TypeAdapter(bool).validate_python(_get_value(network, "finetune") or False)
    except ValidationError:  # The `finetune` field of the selected member reports the error.
        is_finetuned = True
    return EXTERNAL_NETWORK_KIND if is_finetuned else PAPER_NETWORK_KIND


# A paper's `network` is a tagged union of its own networks, selected by name, and an external network.
PAPER_TAG = Tag(PAPER_NETWORK_KIND)
EXTERNAL_TAG = Tag(EXTERNAL_NETWORK_KIND)
BY_MODULE_NAME = Discriminator(_get_tag_by_name)
BY_FINETUNE = Discriminator(_get_tag_by_finetune)


class ImageAugmentConfig(ConfigSection):
    """The base of the `augment` section in a paper whose input is an image."""

    transforms: ComponentList = Field(
        [], description="albumentations transforms: a list of class_path and init_args"
    )


class TrainerConfig(TrainerArguments, ConfigSection):
    """The training loop's config, including the arguments that pass through to Lightning's `Trainer`."""

    epochs: int = Field(gt=0, description="number of epochs; trainer.epoch_steps sets their length")
    epoch_steps: int = Field(
        ge=0, description="optimizer steps per epoch; 0 for one pass over the training set"
    )
    batch_size: int = Field(gt=0, description="samples per batch")
    check_every: float = Field(gt=0, description="epochs between validations; 0.5 is twice per epoch")
    keep: Literal["last", "best"] = Field(
        "last", description="weights to export: last, or best (lowest validation loss)"
    )
    patience: int = Field(
        0, ge=0, description="stop early after this many validations without improvement; 0 to disable"
    )
    min_delta: float = Field(
        0, ge=0, description="minimum decrease in validation loss that counts as an improvement"
    )
    fast: bool = Field(False, description="use the fast path (the stacked engine) for small networks")
    compile: bool = Field(False, description="compile the training step, with CUDA graphs on a GPU")
    stack: int = Field(1, gt=0, description="maximum number of models in a study's stacked ensemble on a CPU")
    precision: Annotated[
        Literal["auto", "fp32", "bf16", "fp16"], create_alias_validator(PRECISION_ALIASES)
    ] = Field("auto", description="training precision: auto, fp32, bf16 or fp16")
    accelerator: Annotated[
        Literal["auto", "cpu", "cuda", "mps"], create_alias_validator(ACCELERATOR_ALIASES)
    ] = Field("auto", description="device type: auto, cpu, cuda or mps")
    devices: int = Field(
        1, gt=0, description="number of GPUs or CPU processes across which each batch is sharded"
    )
    callbacks: ComponentList = Field(
        [], description="Lightning callbacks: a list of class_path and init_args"
    )
    logger: ComponentList = Field(
        [], description="Lightning loggers in addition to TensorBoard: a list of class_path and init_args"
    )

    @property
    def is_stackable(self) -> bool:
        """Return whether models can train as a stacked ensemble.

        Early stopping, best-checkpoint selection, extra loggers, compilation and `Trainer` arguments each
        rule it out.
        """
        needs_own_fit = self.patience or self.logger or self.compile or self.arguments
        return self.fast and self.keep == "last" and not needs_own_fit

    @model_validator(mode="after")
    def check_argument_conflicts(self) -> Self:
        if self.gradient_clip_algorithm and not self.gradient_clip_val:
            raise ValueError("trainer.gradient_clip_algorithm needs trainer.gradient_clip_val above 0")
        if self.limit_val_batches == 0 and (self.keep == "best" or self.patience):
            raise ValueError("trainer.limit_val_batches 0 needs trainer.keep last and trainer.patience 0")
        if self.enable_checkpointing is False and self.keep == "best":
            raise ValueError("trainer.enable_checkpointing false needs trainer.keep last")
        return self


class Config(ConfigSection):
    """The complete config of a training run. A paper subclasses `preprocess`, `augment` and `network`."""

    preprocess: ConfigSection
    augment: ConfigSection
    network: ConfigSection
    split: SplitConfig
    optimizer: OptimizerConfig
    trainer: TrainerConfig
    uncertain_below: float = Field(
        0, ge=0, le=1, description="confidence threshold below which a prediction is uncertain"
    )
    seed: int = Field(
        0,
        ge=0,
        lt=2**32,
        description="random seed of the split, the initialization and all other random draws",
    )

    @model_validator(mode="before")
    @classmethod
    def check_variant_keys(cls, values: Any) -> Any:
        """Reject a key that no member of a union has, because each member would ignore it."""
        known_keys = dict(cls.iterate_fields())
        for section_name in cls.model_fields:
            section_values = values.get(section_name) if isinstance(values, Mapping) else None
            if isinstance(section_values, Mapping) and len(cls._list_section_types(section_name)) > 1:
                for key in section_values:
                    if f"{section_name}.{key}" not in known_keys:
                        raise UserError(f"config key {section_name}.{key}: no such key")
        return values

    @property
    def has_paper_network(self) -> bool:
        """Return whether the network is one of the paper's, rather than a timm model or a custom module."""
        return not isinstance(self.network, CustomNetworkConfig | FinetunedNetworkConfig)

    @property
    def is_pretrained(self) -> bool:
        """Return whether the network is a timm model that is initialized from pretrained weights."""
        network = self.network
        return (
            isinstance(network, FinetunedNetworkConfig)
            and network.pretrained
            and not is_custom_module(network.name)
        )

    @property
    def is_one_class(self) -> bool:
        """Return whether the method trains on normal samples only."""
        return False

    @property
    def updates_incrementally(self) -> bool:
        """Return whether `train --from` adds samples to a model of this config, instead of finetuning it."""
        return False

    def find_unused_keys(self, context: UsageContext = ANY_CONTEXT) -> dict[str, str]:
        """Map each key that has no effect in `context` to a description of what it requires.

        A subclass adds the paper's own config keys and command-line options.
        """
        trainer = self.trainer
        unused: dict[str, str] = {}
        if context.has_test_directory:
            keys = "split.test", "split.gap", "split.refit", "split.least_tested"
            unused |= dict.fromkeys(keys, "data that has no test directory")
        if trainer.devices > 1:
            unused["split.least_tested"] = "trainer.devices 1"
        if context.command not in (None, "train"):
            unused |= dict.fromkeys(
                ("split.refit", "split.least_tested", "uncertain_below"), "the command train"
            )
        if context.is_regression:
            unused["uncertain_below"] = "a classifier"
        if not self.split.validation:
            unused |= dict.fromkeys(("trainer.keep", "trainer.patience"), "split.validation")
        if not (self.split.validation and trainer.patience):
            unused["trainer.min_delta"] = "trainer.patience"
        if context.command not in (None, "reproduce", "sweep"):
            unused["trainer.stack"] = "the command reproduce or sweep"
        if not trainer.fast:
            unused["trainer.stack"] = "trainer.fast"
        if not self.has_paper_network:
            unused["trainer.fast"] = "one of the paper's networks"
        elif isinstance(self.augment, ImageAugmentConfig):
            unused["augment.transforms"] = "a timm model or a custom module"
        if isinstance(self.network, FinetunedNetworkConfig) and is_custom_module(self.network.name):
            unused["network.pretrained"] = "a timm model"
        return unused | self._find_other_variant_keys()

    def _find_other_variant_keys(self) -> dict[str, str]:
        """Map each key that only other members of a union have to the values that select those members."""
        requirements = {}
        for section_name in type(self).model_fields:
            selected_type = type(getattr(self, section_name))
            selectors: dict[str, dict[str, list[str]]] = {}
            for member in self._list_section_types(section_name):
                if issubclass(member, ConfigVariant):
                    selector, values = member.describe_selector(section_name)
                    for key in member.model_fields.keys() - selected_type.model_fields.keys():
                        selectors.setdefault(f"{section_name}.{key}", {}).setdefault(selector, []).extend(
                            values
                        )
            for key, values_by_selector in selectors.items():
                alternatives = (
                    f"{selector} {' or '.join(values)}" for selector, values in values_by_selector.items()
                )
                requirements[key] = ", or ".join(alternatives)
        return requirements

    def to_effective_dict(self) -> dict[str, Any]:
        """Return `to_dict()` without the keys that have no effect."""
        values = self.to_dict()
        for key in self.find_unused_keys():
            section_name, _, name = key.rpartition(".")
            section = values[section_name] if section_name else values
            section.pop(name, None)
        return values

    @classmethod
    def parse_preprocess(cls, values: Mapping[str, Any]) -> Any:
        """Parse the `preprocess` section alone, as a model file stores it."""
        field = cls.model_fields["preprocess"]
        try:
            return TypeAdapter(Annotated[field.annotation, field]).validate_python(values)  # type: ignore[arg-type]
        except ValidationError as error:
            raise cls._describe_error(error, "preprocess") from None

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, and turn `trainer.fast` off for a timm model or a custom module.

        The fast path replays one traced step, which only the papers' networks are known to support.
        """
        config = super().parse(values)
        if config.trainer.fast and not config.has_paper_network:
            return config.changed({"trainer.fast": False})
        return config
