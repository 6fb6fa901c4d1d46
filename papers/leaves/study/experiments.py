"""The experiments of `reproduce`."""

from functools import partial

from common.study.experiment import Row
from common.study.plan import constant
from papers.leaves.study import baselines
from papers.leaves.study.probes import measure_step_seconds, probe_ten_crop

TRANET = "Tra-net"
RESNET = "Res-net"
MYNET = "MyNet"
NETWORKS = {TRANET: "tranet", RESNET: "resnet", MYNET: "mynet"}
PAPER_ACCURACY = {TRANET: 0.7531, RESNET: 0.8467, MYNET: 0.9067}
CONVERGED_SUFFIX = " at convergence"
HE_INIT_SUFFIX = " with He initialization"
SINGLE_BRANCH = f"{MYNET} without parallel branches"
UNCROPPED = f"{MYNET} without the ten crops"
LONG_SCHEDULE = f"{MYNET} for 500 steps"
STEP_TIMES = "Step times"
UNSEEN_TREES = f"{MYNET} on unseen trees"
THUMBNAILS = "8x8 thumbnails"
NEAREST_THUMBNAIL = "nearest 8x8 thumbnail"
CONSTANT = "constant"
CORNERS = "corner colors"
RULERS = "rulers, before cropping"
TRIVIAL_BASELINES = {
    THUMBNAILS: baselines.predict_from_thumbnails,
    NEAREST_THUMBNAIL: baselines.predict_nearest_thumbnail,
    CONSTANT: constant,
}

# A network has converged at the first epoch after which its training accuracy exceeds this.
CONVERGED_ACCURACY = 0.97
MAX_CONVERGENCE_EPOCHS = 120
# These experiments select no model and calibrate nothing.
NO_VALIDATION = {"split.validation": 0}
SPARSE_EVALUATION = NO_VALIDATION | {"trainer.check_every": 4}


def create_paper_rows() -> list[Row]:
    """Create the experiments that the paper's claims and the headline need."""
    return [
        *(
            Row(name, NO_VALIDATION | {"network.name": network}, probe=probe_ten_crop, is_main=True)
            for name, network in NETWORKS.items()
        ),
        *map(_create_converged_row, NETWORKS),
        Row(SINGLE_BRANCH, SPARSE_EVALUATION | {"network.parallel": False}),
        Row(LONG_SCHEDULE, NO_VALIDATION | {"trainer.epochs": 10, "trainer.check_every": 0.5}),
        Row(
            STEP_TIMES,
            NO_VALIDATION,
            seed_count=8,
            estimator=partial(measure_step_seconds, network_names=tuple(NETWORKS.values())),
            is_listed=False,
            is_timed=True,
        ),
        *_create_baseline_rows(),
    ]


def create_side_rows() -> list[Row]:
    """Create the experiments on the initialization and the augmentation, which the paper does not ask for."""
    he_overrides = SPARSE_EVALUATION | {"network.first_weights": "he"}
    return [
        *(
            Row(name + HE_INIT_SUFFIX, he_overrides | {"network.name": network})
            for name, network in NETWORKS.items()
        ),
        Row(UNCROPPED, SPARSE_EVALUATION | {"augment.crops": "none"}),
    ]


def create_unseen_tree_rows() -> list[Row]:
    """Create the experiments on `leafsnap-lab`."""
    return [
        Row(UNSEEN_TREES, SPARSE_EVALUATION, is_main=True),
        *_create_baseline_rows(),
        Row(RULERS, NO_VALIDATION, estimator=baselines.predict_from_rulers),
    ]


def _create_converged_row(name: str) -> Row:
    """Create the experiment that trains the network `name` at a constant learning rate until it converges."""
    stopping_callback = {
        "class_path": "lightning.pytorch.callbacks.EarlyStopping",
        "init_args": {
            "monitor": "accuracy/train",
            "mode": "max",
            "stopping_threshold": CONVERGED_ACCURACY,
            "patience": MAX_CONVERGENCE_EPOCHS,
            "check_on_train_epoch_end": True,
        },
    }
    overrides = {
        **NO_VALIDATION,
        "network.name": NETWORKS[name],
        "optimizer.decay_epochs": 0,
        "trainer.epochs": MAX_CONVERGENCE_EPOCHS,
        "trainer.check_every": 1,
        "trainer.callbacks": [stopping_callback],
    }
    return Row(name + CONVERGED_SUFFIX, overrides, is_main=True)


def _create_baseline_rows() -> list[Row]:
    estimators = TRIVIAL_BASELINES | {CORNERS: baselines.predict_from_corners}
    return [
        Row(name, NO_VALIDATION, estimator=estimator, is_main=True) for name, estimator in estimators.items()
    ]
