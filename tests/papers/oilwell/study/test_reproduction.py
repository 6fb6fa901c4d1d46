"""The experiments of `reproduce`, and its claims on synthetic results."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.reporting.claims import FAILS, HOLDS, NO_DIFFERENCE, UNDECIDED
from papers.oilwell.paper import PAPER
from papers.oilwell.study.claims import OilWellStudy
from papers.oilwell.study.experiments import (
    IMPROVED_WITH_SGD,
    PLAIN_WITH_ADAM,
    Experiments,
    get_all_wells_name,
)
from papers.oilwell.study.splits import WELL_FOLD_COUNT, split_without_well_fold
from papers.oilwell.study.tables import IMPROVED, PLAIN, TABLES
from tests.synthetic_results import SAMPLE_COUNT, Performance, assert_all_hold, make_dataset, make_results

CN_CLAIM = "CN beats no normalization"
# The odd samples are not trained on. These are the unseen wells among them, and the others are random cards.
UNSEEN_MASK = np.arange(SAMPLE_COUNT) % 4 == 3
AGREEING_ACCURACIES = {
    PLAIN: 0.45,
    "Split: 9:1": 0.65,
    "Normalization: CN": 0.58,
    "Optimizer: SGD 0.001": 0.66,
    "Optimizer: Adam": 0.74,
    "Activation: ReLU + ELU": 0.82,
    "Dense layers: three": 0.9,
    IMPROVED: 0.98,
    IMPROVED_WITH_SGD: 0.7,
    PLAIN_WITH_ADAM: 0.7,
}


@pytest.fixture(scope="module")
def study():
    return OilWellStudy(make_dataset(PAPER))


def make_study_results(study, performances):
    """Return synthetic results in which the samples of `UNSEEN_MASK` are in no split."""
    results = make_results(study, performances)
    return {
        name: result.with_test_indices(np.flatnonzero(~UNSEEN_MASK)[1::3]) for name, result in results.items()
    }


def make_performance(accuracy, unseen_accuracy, **options):
    return Performance(np.where(UNSEEN_MASK, unseen_accuracy, accuracy), **options)


def get_verdicts(claims):
    return {claim.text: claim.verdict for claim in claims}


@pytest.mark.parametrize(("overrides", "expected_count"), [({}, 35), (OilWellStudy.quick, 36)])
def test_no_config_trains_twice(overrides, expected_count):
    config = PAPER.config().changed(overrides)
    rows = [row for row in Experiments(config).rows if row.splitter and not row.estimator]
    configs = {config.changed({**row.overrides, "trainer.check_every": 1}).model_dump_json() for row in rows}
    assert len(configs) == len(rows) == expected_count


def test_tables_end_at_the_paper_recipe():
    assert [len(table) for table in TABLES.values()] == [5, 3, 4, 9, 3, 5, 10]
    assert Experiments(PAPER.config()).row_names["Dropout", "0.5"] == IMPROVED


def test_entries_of_a_table_share_a_batch_size():
    config = PAPER.config().changed(OilWellStudy.quick)
    experiments = Experiments(config)
    batch_sizes = {row.name: config.changed(row.overrides).trainer.batch_size for row in experiments.rows}
    for title, table in TABLES.items():
        assert len({batch_sizes[experiments.row_names[title, label]] for label in table}) == 1


@settings(max_examples=10)
@given(st.integers(8, 60), st.integers(0, 1000))
def test_seeds_leave_out_each_well_once(well_count, rotation_index):
    data = make_dataset(PAPER, groups=[str(index % well_count) for index in range(SAMPLE_COUNT)])
    unseen_wells = []
    for fold_index in range(WELL_FOLD_COUNT):
        config = PAPER.config().changed({"seed": rotation_index * WELL_FOLD_COUNT + fold_index})
        (split,) = split_without_well_fold(data, config)
        used_indices = np.concatenate(split)
        assert len(set(used_indices)) == len(used_indices)
        assert len(split.test) / len(used_indices) == pytest.approx(config.split.test, abs=0.01)
        left_out_wells = set(np.delete(data.groups, used_indices))
        assert left_out_wells.isdisjoint(data.groups[used_indices])
        unseen_wells += left_out_wells
    assert sorted(unseen_wells) == list(range(well_count))


def test_claims_hold_on_agreeing_results(study):
    performances = {row.name: Performance(0.3) for row in study.rows()}
    for name, accuracy in AGREEING_ACCURACIES.items():
        seconds = 5 if name in (IMPROVED, "Activation: ReLU + ELU") else 10
        performances[name] = make_performance(accuracy, accuracy - 0.07, seconds=seconds)
    claims = study.claims(make_study_results(study, performances))
    assert sum(claim.is_from_paper for claim in claims) == 15
    # CN equals no normalization, so it cannot beat a batch norm that beats no normalization.
    assert_all_hold([claim for claim in claims if "no normalization" not in claim.text], 31)
    assert get_verdicts(claims)["Batch norm beats no normalization"] == FAILS
    (cn_claim,) = (claim for claim in claims if claim.text == CN_CLAIM)
    assert cn_claim.verdict == NO_DIFFERENCE
    assert cn_claim.note.startswith("by construction")
    assert cn_claim.paper_effect_text == "+2.0 points: outside"


def test_main_rows_give_the_headline_and_separate_verdicts_on_unseen_wells(study):
    performances = {
        IMPROVED: make_performance(0.9, 0.4),
        PLAIN: make_performance(0.7, 0.7),
        "8x8 thumbnails": make_performance(0.6, 0.8),
        get_all_wells_name(IMPROVED): Performance(1),
        get_all_wells_name("Nearest shape"): Performance(0.9),
    }
    results = make_study_results(study, performances)
    main_results = {name: result for name, result in results.items() if result.row.is_main}
    verdicts = get_verdicts(study.main_claims(main_results))
    assert verdicts["The improved GoogLeNet beats GoogLeNet"] == HOLDS
    assert verdicts["On unseen wells: The improved GoogLeNet beats GoogLeNet"] == FAILS
    headline = study.headline(main_results)
    assert headline.estimate.value == 1
    assert headline.baseline.name == "nearest shape"
    assert headline.new_group_estimate.value == pytest.approx(0.4, abs=0.1)
    assert headline.new_group_baseline.name == "8x8 thumbnails"


def test_only_a_saturating_activation_may_collapse(study):
    collapsed = Performance(0.25, train_accuracy=0.25)
    performances = {
        "Optimizer: Adam": Performance(0.9),
        "Activation: sigmoid": collapsed,
        "Optimizer: SGD 0.01": collapsed,
    }
    verdicts = get_verdicts(study.claims(make_study_results(study, performances)))
    assert verdicts["ReLU beats tanh and sigmoid"] == HOLDS
    assert verdicts["Adam beats SGD at each learning rate"] == UNDECIDED


def test_verdict_and_findings_name_an_unconverged_network(study):
    results = make_study_results(study, {"Normalization: batch": Performance(0.3, train_accuracy=0.7)})
    (claim,) = (claim for claim in study.claims(results) if claim.text == "CN beats batch norm")
    assert claim.verdict == HOLDS
    assert claim.note.endswith('% in "Normalization: batch"')
    assert study.findings(results)[-1].endswith(f"{claim.note}.")


def test_findings_follow_the_results(study):
    improved = make_performance(0.7, 0.3)
    performances = {
        IMPROVED: improved,
        IMPROVED_WITH_SGD: improved,
        PLAIN_WITH_ADAM: replace(improved, test_accuracy=0.9),
    }
    optimizer_finding, unseen_finding, _ = study.findings(make_study_results(study, performances))
    assert "With SGD for both, the improved one beats" in optimizer_finding
    assert "With Adam for both, the improved one loses" in optimizer_finding
    assert "loses to the strongest trivial baseline" in unseen_finding
