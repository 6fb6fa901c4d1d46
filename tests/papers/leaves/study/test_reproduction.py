import json
import shutil

import numpy as np
import pytest
import torch

from common.data.dataset import open_data
from common.data.registry import OfflineError
from common.reporting.claims import FAILS, HOLDS, UNDECIDED
from papers.leaves.paper import PAPER
from papers.leaves.study import experiments
from papers.leaves.study.experiments import (
    CONVERGED_SUFFIX,
    HE_INIT_SUFFIX,
    MYNET,
    NEAREST_THUMBNAIL,
    RESNET,
    STEP_TIMES,
    TRANET,
)
from papers.leaves.study.reproduction import LeavesStudy
from tests.conftest import run_command
from tests.synthetic_results import Performance, assert_all_hold, make_dataset, make_results

EPOCHS = np.arange(1, 41) / 2
SMALL_OVERRIDES = {"preprocess.size": 80, "network.width": 0.06}


def make_converged_performance(test_accuracy, final_training_accuracy=0.99):
    history = {"epoch": np.array([1, 2]), "accuracy/train": np.array([0.5, final_training_accuracy])}
    return Performance(test_accuracy, history=history)


def make_step_seconds(seed):
    seconds = np.random.default_rng(seed).normal([[0.1], [0.2], [0.3]], 0.001)
    return dict(zip(("tranet", "resnet", "mynet"), seconds, strict=True))


def make_study_results(changed_performances):
    """Return a study and results that agree with the paper, except for `changed_performances`."""
    performances = {
        MYNET: Performance(0.9, history={"epoch": EPOCHS, "accuracy/test": 0.9 * (1 - np.exp(-EPOCHS))}),
        RESNET: Performance(0.8),
        TRANET: Performance(0.6),
        MYNET + CONVERGED_SUFFIX: make_converged_performance(0.95),
        RESNET + CONVERGED_SUFFIX: make_converged_performance(0.85),
        TRANET + CONVERGED_SUFFIX: make_converged_performance(0.75),
        MYNET + HE_INIT_SUFFIX: Performance(0.65),
        RESNET + HE_INIT_SUFFIX: Performance(0.55),
        TRANET + HE_INIT_SUFFIX: Performance(0.45),
        NEAREST_THUMBNAIL: Performance(0.7),
        STEP_TIMES: Performance(probe_outputs=make_step_seconds),
    }
    study = LeavesStudy(make_dataset(PAPER), has_side_rows=True)
    return study, make_results(study, performances | changed_performances, SMALL_OVERRIDES)


def list_tallied_verdicts(claims):
    return [claim.verdict for claim in claims if claim.is_from_paper]


def test_claims_hold_on_agreeing_results():
    study, results = make_study_results({})
    claims = study.claims(results)
    assert_all_hold(claims, 19)
    assert len(list_tallied_verdicts(claims)) == 10
    assert "all three networks train" in study.findings(results)[0]
    assert study.headline(results).baseline.name == NEAREST_THUMBNAIL


def test_tally_counts_ranking_at_convergence():
    study, results = make_study_results(
        {
            TRANET: Performance(0.25, train_accuracy=0.25),
            TRANET + CONVERGED_SUFFIX: make_converged_performance(0.9),
        }
    )
    assert list_tallied_verdicts(study.main_claims(results)) == [HOLDS, HOLDS, FAILS]
    schedule_finding, convergence_finding = study.findings(results)
    assert "Tra-net does not train" in schedule_finding
    assert "Tra-net converges in 100 steps" in convergence_finding
    assert "Tra-net beats Res-net, contrary to the paper" in convergence_finding


def test_ranking_is_undecided_without_convergence():
    study, results = make_study_results({TRANET + CONVERGED_SUFFIX: make_converged_performance(0.75, 0.9)})
    assert list_tallied_verdicts(study.main_claims(results)) == [HOLDS, UNDECIDED, UNDECIDED]
    assert "Tra-net does not always converge" in study.findings(results)[1]


def test_plateau_claim_fails_on_rising_accuracy():
    rising_history = {"epoch": EPOCHS, "accuracy/test": EPOCHS / 25}
    study, results = make_study_results({MYNET: Performance(0.9, history=rising_history)})
    (claim,) = (claim for claim in study.claims(results) if "level" in claim.text)
    assert claim.verdict == FAILS
    assert claim.comparison.second.value == pytest.approx(np.mean([6.5, 7, 7.5, 8]) / 25, rel=0.01)


@pytest.fixture
def dataset_directories(leaf_dataset, tmp_path, monkeypatch):
    """Simulated built-in datasets by name. In `leafsnap-lab`, only `species 1` has a single tree."""
    lab_directory = shutil.copytree(leaf_dataset, tmp_path / "lab")
    for file in sorted(lab_directory.glob("*/*.jpg")):
        tree_number = 0 if file.parent.name == "species 1" else int(file.stem) % 3
        file.rename(file.with_stem(f"{file.parent.name}t{tree_number}-{file.stem}-1"))
    directories = {"flavia": leaf_dataset, "leafsnap": leaf_dataset, "leafsnap-lab": lab_directory}

    def fetch_dataset(download, directory):
        if directory.name not in directories:
            raise OfflineError("there is no network connection")
        return directories[directory.name]

    monkeypatch.setattr("common.data.dataset.fetch_dataset", fetch_dataset)
    return directories


def create_parts(source, overrides=SMALL_OVERRIDES):
    return LeavesStudy.parts(open_data(PAPER, source), PAPER.config().changed(overrides))


def test_unseen_tree_study_tests_only_unseen_trees(dataset_directories):
    _, study = create_parts("flavia")
    assert study.data.outputs == [f"species {number}" for number in range(2, 9)]
    trees = np.array([file.name.partition("-")[0] for file in study.data.samples.raw])
    for row in study.rows():
        (split,) = study.get_splits(row, study.build_config(row, {}))
        assert set(trees[split.test]).isdisjoint(trees[split.train])


def test_unavailable_unseen_trees_are_reported(dataset_directories):
    del dataset_directories["leafsnap-lab"]
    (study,) = create_parts("flavia")
    assert "unseen trees is not measured" in study.data.samples.notes[-1]


def test_leafsnap_study_reports_session_leak(dataset_directories):
    (study,) = create_parts("leafsnap")
    assert "leaks photo sessions" in study.data.samples.notes[-1]


@pytest.mark.parametrize(("width", "has_side_rows"), [(0.25, False), (1, True)])
def test_side_rows_run_only_at_full_width(dataset_directories, width, has_side_rows):
    (study,) = create_parts("leafsnap", SMALL_OVERRIDES | {"network.width": width})
    assert any(row.name == experiments.UNCROPPED for row in study.rows()) == has_side_rows


@pytest.mark.slow
def test_main_experiments_default_to_flavia_with_unseen_trees(dataset_directories, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr(experiments, "CONVERGED_ACCURACY", -1)  # The first epoch exceeds it.
    overrides = SMALL_OVERRIDES | {"trainer.epochs": 2, "trainer.epoch_steps": 3, "trainer.batch_size": 8}
    arguments = [f"--{key}={value}" for key, value in overrides.items()]
    output_directory = tmp_path / "study"
    arguments += ["--scale", "full", "--main", "--seeds", 1, "--out", output_directory]
    assert run_command(PAPER, "reproduce", *arguments) == 0
    study_runs = json.loads((output_directory / "results.json").read_text())["sets"]
    assert list(study_runs) == ["flavia", "leafsnap-lab"]
    headline = study_runs["flavia"]["headline"]
    tree_accuracy = study_runs["leafsnap-lab"]["rows"][experiments.UNSEEN_TREES]["test"]
    assert headline["new_groups"] == f"{tree_accuracy} on unseen trees of leafsnap-lab"
    assert headline["baseline"]
    assert headline["new_groups_baseline"]
    outcomes = [outcome for path in output_directory.glob("rows/*.pt") for outcome in torch.load(path)]
    assert sum(outcome["history"].get("epoch") == [1] for outcome in outcomes) == 3
