"""All migrations of the files that earlier releases stored.

Format 1 is the first release and format 2 the second. `tests/fixtures` holds files of both. This module
imports neither torch nor a paper, so paper-specific rules are tables here.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from common.config import Config

# The data source that stands for `simulated` as format 1 generated it, where a paper has changed it since.
FORMAT_1_SIMULATED = "simulated-1"
FORMAT_1_SIMULATORS = {"weldpool": "papers.weldpool.data.simulate:write_format_1_dataset"}

# The config keys of formats 1 and 2 that have been renamed, by section.
RENAMED_KEYS = {
    "augment": {"quiet": "trace_fraction", "tint": "color_jitter", "patch": "cutout"},
    "network": {
        "room": "padded_kernels",
        "hidden_top": "crop_top",
        "regulariser": "regularizer",
        "least_dropout": "min_dropout",
        "most_dropout": "max_dropout",
    },
    "optimizer": {"tenth_every": "decay_epochs"},
    "trainer": {"least_progress": "min_delta"},
}


# config.yaml, and the hyperparameters of a checkpoint


def migrate_config(values: Mapping[str, Any], config_type: type[Config]) -> dict[str, Any]:
    """Return the nested `values` of a stored config under the current keys."""
    migrated = dict(values)
    for section_name in RENAMED_KEYS:
        if isinstance(values.get(section_name), Mapping):
            keys = (_rename_key(f"{section_name}.{name}", config_type) for name in values[section_name])
            names = (key.removeprefix(f"{section_name}.") for key in keys)
            migrated[section_name] = dict(zip(names, values[section_name].values(), strict=True))
    return migrated


def _rename_key(key: str, config_type: type[Config]) -> str:
    """Return the current name of the dotted `key`, unless a user-defined paper still has the old one."""
    section_name, _, name = key.partition(".")
    if name not in RENAMED_KEYS.get(section_name, {}):
        return key
    new_key = f"{section_name}.{RENAMED_KEYS[section_name][name]}"
    known_keys = dict(config_type.iterate_fields())
    return new_key if new_key in known_keys and key not in known_keys else key


def migrate_run_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return the `run` section of a `config.yaml`, with a data source that still gives the run's samples."""
    is_simulated = record["format"] == 1 and record.get("data") == "simulated"
    if is_simulated and record.get("paper") in FORMAT_1_SIMULATORS:
        return record | {"data": FORMAT_1_SIMULATED}
    return record


def migrate_config_overrides(
    overrides: dict[str, Any], record: Any, config_type: type[Config]
) -> dict[str, Any]:
    """Return the `overrides` of a `--config` file under the current keys. `record` is its `run` section.

    A key that format 1 or 2 lacks gets its default, as that run did, and not a later recipe's value.
    """
    overrides = {_rename_key(key, config_type): value for key, value in overrides.items()}
    if not (isinstance(record, dict) and record.get("format") in (1, 2)):
        return overrides
    defaults = {
        key: field.get_default(call_default_factory=True)
        for key, field in config_type.iterate_fields()
        if not field.is_required()
    }
    return defaults | overrides


# Sample digests and fingerprints


def has_comparable_fingerprint(record: Mapping[str, Any]) -> bool:
    """Return whether the run's fingerprint is comparable. Format 1's depends on its sample types."""
    return bool(record["format"] > 1)


def matches_split_rows(
    rows: Sequence[Mapping[str, str]], digests: Sequence[str], targets: Sequence[Any]
) -> bool:
    """Return whether the `rows` of a `splits.csv` hold these samples, without using a fingerprint."""
    # A leading apostrophe keeps a spreadsheet from running a cell as a formula.
    stored_samples = [(row["digest"], row["target"].removeprefix("'")) for row in rows]
    return stored_samples == [
        (digest, str(target).removeprefix("'")) for digest, target in zip(digests, targets, strict=True)
    ]


def to_format_2_card(card: Any) -> tuple[Any, ...]:
    """Return oilwell's `card` without `well_id` and `Strength.unknown_grade`, which stored digests lack."""
    if card.well:
        strengths = tuple((strength.area, strength.tensile) for strength in card.well.strengths)
        card = card._replace(well=card.well._replace(strengths=strengths))
    return tuple(card[: card._fields.index("well_id")])


def to_format_2_oil_test(oil_test: Any) -> tuple[Any, ...]:
    """Return dga's `oil_test` without the empty `EquipmentId.region`, which the app's corrections lack."""
    equipment_id, fluid, degassing = oil_test.stated
    return *oil_test[: oil_test._fields.index("stated")], (equipment_id[1:], fluid, degassing)


# Checkpoints


def migrate_last_checkpoint(
    checkpoint: dict[str, Any], config: Config, save_best: Callable[[dict[str, Any]], None]
) -> None:
    """Migrate a `last.ckpt` of format 1, in place.

    Format 1 had no scheduler, and kept the best weights, which go to `save_best`, in its metric history.
    """
    callback_states = checkpoint.get("callbacks", {})
    if "best" not in callback_states.get("Curves", {}):
        return
    (history,) = callback_states["Curves"]["histories"]
    history["clean_loss/train"] = history["loss/train"]
    history["loss/train"] = [math.nan] * len(history["epoch"])

    best_loss = math.inf
    wait_count = 0
    for loss in history.get("loss/validation", ()):
        wait_count += 1
        if loss < best_loss - config.trainer.min_delta:
            best_loss = loss
            wait_count = 0
    callback_states["Curves"]["stopped"] = 0 < config.trainer.patience <= wait_count

    (best_weights,) = callback_states["Curves"]["best"]
    if best_weights:
        save_best({"state_dict": best_weights})

    epoch_count = int(history["epoch"][-1])
    checkpoint["lr_schedulers"] = [{"last_epoch": epoch_count, "lr_lambdas": [None]}]
    for parameter_group in checkpoint["optimizer_states"][0]["param_groups"]:
        parameter_group["lr"] = config.optimizer.compute_learning_rate(epoch_count, config.trainer.epochs)


def migrate_stacked_checkpoint(checkpoint: dict[str, Any], config: Config) -> None:
    """Add the stacked engine's state to a fast-path `last.ckpt` of format 1 or 2, in place.

    Those formats ran the fast path under a Trainer, whose epoch lasted from one checkpoint to the next.
    """
    if list(checkpoint["state_dict"]) != ["weights"]:
        return
    history_state = checkpoint["callbacks"]["Curves"]
    (optimizer_state,) = checkpoint["optimizer_states"]
    checkpoint["stacked_engine"] = {
        "ensemble": {
            "weights": checkpoint["state_dict"]["weights"],
            "optimizer": optimizer_state,
            "scaler": checkpoint.get("MixedPrecision"),
        },
        "epoch_count": (checkpoint["epoch"] + 1) * math.ceil(config.trainer.check_every),
        "loss_sums": history_state.get("summed_loss", 0),
        "histories": history_state["histories"],
    }


def migrate_prototypes_state(module: Any, state: dict[str, Any], prefix: str, *_: object) -> None:
    """Add the buffers that earlier `Prototypes` lack, with values that leave their thresholds valid."""
    state.setdefault(f"{prefix}reach", module.reach.new_ones(module.reach.shape))
    state.setdefault(f"{prefix}lead_weight", module.lead_weight.new_zeros(()))
    if (directions := state.get(f"{prefix}usual")) is not None:  # Zero columns explain no variance.
        padded = directions.new_zeros(len(directions), module.usual.shape[1])
        padded[:, : directions.shape[1]] = directions
        state[f"{prefix}usual"] = padded


# results.json


def get_comparison_results(
    compare_content: dict[str, Any] | None, reproduce_content: dict[str, Any] | None
) -> dict[str, Any]:
    """Return the results that compare `best` with its baselines, which format 1 ran within `reproduce`."""
    if compare_content:
        return compare_content["sets"]
    if reproduce_content and reproduce_content["format"] == 1:
        return reproduce_content["sets"]
    return {}
