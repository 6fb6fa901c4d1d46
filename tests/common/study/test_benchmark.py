import numpy as np
import pytest

from common.data.dataset import Dataset
from common.data.samples import Samples
from common.errors import UserError
from common.paper import load_paper
from common.reporting.claims import FAILS, HOLDS
from common.study.benchmark import BEST, CONSTANT, Benchmark
from common.study.entry import Entry, EntryStudy
from common.study.entry_store import StoredEntry
from common.study.plan import constant
from common.study.provenance import remove_directories
from papers.hazmat.study.comparison import HazmatComparison
from tests.synthetic_results import Performance, make_dataset, make_results


class TwoBaselines(Benchmark):
    paper_network_name = "GoogLeNet"
    fold_count = 2

    def create_baseline_rows(self):
        return [self.create_row(name, estimator=constant) for name in ("first", "second")]

    def sections(self, results):
        return []


@pytest.fixture(scope="module")
def benchmark():
    return TwoBaselines(make_dataset(load_paper("oilwell")))


def make_scores(benchmark, accuracies):
    return make_results(benchmark, {name: Performance(accuracy) for name, accuracy in accuracies.items()})


@pytest.mark.parametrize(
    ("strongest", "expected_names"),
    [("second", ["second", "first"]), (CONSTANT, [CONSTANT, "second", "first"])],
)
def test_first_claim_is_against_strongest_baseline(benchmark, strongest, expected_names):
    accuracies = {BEST: 0.8, "GoogLeNet, quick size": 0.99, "first": 0.6, "second": 0.7} | {strongest: 0.9}
    claims = benchmark.claims(make_scores(benchmark, accuracies))
    assert [claim.text.partition("(")[2].removesuffix(")") for claim in claims] == expected_names
    assert [claim.verdict for claim in claims] == [FAILS] + [HOLDS] * (len(claims) - 1)


def test_constant_does_not_predict_untested_class(benchmark):
    samples = Samples(list("012345678"), list("012345678"), list("bbbbbaacc"), list("000001234"))
    data = Dataset(benchmark.data.paper, ["synthetic"], samples, samples.ids)
    (row,) = TwoBaselines(data).create_trivial_rows()
    config = data.paper.config("best").changed(row.overrides)
    for split in row.create_splits(data, config):
        assert row.estimator(data, config, split)[0].argmax() in data.targets[split.test]


def test_stored_entry_is_paired_like_a_reference_row(benchmark, tmp_path):
    results = make_scores(benchmark, {BEST: 0.8, "first": 0.9, "second": 0.6})
    StoredEntry.from_result(results["second"], benchmark.folds, benchmark.metric, {}).save(
        tmp_path, benchmark.folds
    )

    rows = benchmark.build_leaderboard(results, tmp_path).to_dict()["rows"]

    assert [(row["rank"], row["name"]) for row in rows[:4]] == [
        (1, "first"),
        (2, BEST),
        (3, "second"),
        (3, "second"),
    ]
    reference, entry = rows[2:4]
    assert entry == reference | {"kind": "entry"}
    assert entry["minus_best"] == (results["second"].score() - results[BEST].score()).to_dict()
    assert entry["minus_baseline"] == (results["second"].score() - results["first"].score()).to_dict()


def test_entry_with_other_seeds_or_folds_is_not_ranked(benchmark, tmp_path):
    folds = benchmark.folds
    scores = [1.0] * len(folds.indices)
    StoredEntry("one seed", [scores], "", {}).save(tmp_path, folds)
    other_folds = TwoBaselines(make_dataset(benchmark.data.paper, ("x", "y"))).folds
    StoredEntry("other labels", [scores] * 3, "", {}).save(tmp_path, other_folds)

    leaderboard = benchmark.build_leaderboard(make_scores(benchmark, {}), tmp_path)

    assert all(row.kind != "entry" for row in leaderboard.rows)
    assert "The entry one seed has 1 seed, and is listed with --seeds 1." in leaderboard.notes


def test_lowest_error_ranks_first_and_diverged_entry_last(tmp_path):
    benchmark = HazmatComparison(make_dataset(load_paper("hazmat")))
    StoredEntry("diverged", [[np.nan] * len(benchmark.folds.indices)] * 3, "", {}).save(
        tmp_path, benchmark.folds
    )
    leaderboard = benchmark.build_leaderboard(make_scores(benchmark, {BEST: 0.9}), tmp_path)
    first, *_, last = leaderboard.to_dict()["rows"]
    assert first["name"] == BEST
    assert (last["name"], last["score"]["value"]) == ("diverged", None)


def test_entry_seed_changes_no_test_split(benchmark):
    entry = Entry(
        benchmark.data.paper,
        "finetune",
        {"network.name": "resnet10t", "seed": "7", "split.validation": "0.2"},
    )
    study = EntryStudy(benchmark, entry)
    (row,) = study.rows()
    assert row.name == "resnet10t (split.validation=0.2, seed=7)"
    best_row = benchmark.create_best_row()
    for offset in range(3):
        entry_splits = study.get_splits(row, study.config.changed({"seed": 7 + offset}))
        best_splits = benchmark.get_splits(best_row, benchmark.build_config(best_row, {"seed": offset}))
        np.testing.assert_equal([split.test for split in entry_splits], [split.test for split in best_splits])
        assert all(len(split.validation) for split in entry_splits)


def test_entry_cannot_override_protocol(benchmark):
    overrides = {"network.name": "resnet10t", "split.grouped": "false"}
    with pytest.raises(UserError, match=r"split\.grouped cannot be set"):
        EntryStudy(benchmark, Entry(benchmark.data.paper, "finetune", overrides, list(overrides)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/a b/cache/starter.pt", ".../starter.pt"),
        ("--data=/tubs/a,/tubs/b", "--data=.../a,.../b"),
        ("C:\\tubs\\a", ".../a"),
        ("[{save_dir: /logs/run}]", "[{save_dir: .../run}]"),
        ("runs/dga/compare, mL/L, a / b / c, https://host/a/b", None),
    ],
)
def test_remove_directories_shortens_only_absolute_paths(text, expected):
    assert remove_directories({"key": [text, 1]}) == {"key": [expected or text, 1]}
