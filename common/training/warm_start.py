"""The initialization of a module from the weights of a parent run."""

from common.data.samples import normalize_label
from common.errors import UserError
from common.runs.parent_run import ParentRun
from common.training.checkpoints import read_checkpoint
from common.training.module import Module


def load_parent_weights(module: Module, parent_run: ParentRun) -> None:
    """Load the weights of `parent_run` into `module`, and match the rows of the head by class name.

    A class that the parent run does not have keeps the row with which `module` was initialized.
    """
    try:
        checkpoint = read_checkpoint(parent_run.weights_path)
    except UserError:
        raise UserError(
            f"{parent_run.weights_path} is missing or damaged, and the run needs it for its initial weights"
        ) from None
    parent_state = {key.removeprefix("network."): value for key, value in checkpoint["state_dict"].items()}
    parent_classes = [normalize_label(label) for label in checkpoint["hyper_parameters"]["outputs"]]
    classes = [normalize_label(label) for label in module.outputs]
    class_axes = module.network.get_class_axes() if parent_classes != classes else {}
    state = module.network.state_dict()
    error_prefix = f"the weights of {parent_run.directory} do not match this config"
    if unmatched_keys := sorted(state.keys() ^ parent_state.keys()):
        raise UserError(f"{error_prefix}: only one of the two networks has {unmatched_keys[0]}")
    for key, weights in state.items():
        expected_shape = list(weights.shape)
        if key in class_axes:
            expected_shape[class_axes[key]] = len(parent_classes)
        parent_shape = list(parent_state[key].shape)
        if parent_shape != expected_shape:
            raise UserError(f"{error_prefix}: {key} has shape {parent_shape}, expected {expected_shape}")
    for key, axis in class_axes.items():
        head_weights = state[key].clone()
        for class_index, label in enumerate(classes):
            if label in parent_classes:
                parent_row = parent_state[key].select(axis, parent_classes.index(label))
                head_weights.select(axis, class_index).copy_(parent_row)
        parent_state[key] = head_weights
    module.network.load_state_dict(parent_state)
    module.is_warm_started = True
