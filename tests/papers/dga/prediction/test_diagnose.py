import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.samples import Samples
from common.inference.model import Model
from papers.dga.data.read import OilTest
from papers.dga.data.simulate import simulate_samples
from papers.dga.paper import PAPER
from tests.conftest import run_command

REPORT = """Sample,Unit,Date,H2,CH4,C2H6,C2H4,C2H2,Status
s1,Quiet,2024-01-15,3,10,5,1,0,=1+1
s2,<b>Arc,2023-01-15,10,5,2,2,0,in service
s3,<b>Arc,2024-01-15,600,350,20,260,300,in service
s4,Hot,2024-01-15,80,400,110,900,3,in service
s5,Typo,2024-01-15,80,-4,110,900,3,in service
"""


@pytest.fixture(scope="module", params=["bundled", pytest.param("paper", marks=pytest.mark.slow)])
def model(request):
    if request.param == "bundled":
        return Model(PAPER, PAPER.bundled_model)
    return Model(PAPER, request.getfixturevalue("trained_run")(PAPER))


def predict_rows(model, rows):
    oil_tests = [OilTest((*row, *[np.nan] * (9 - len(row)))) for row in rows]
    columns = model.predict(Samples(list(map(str, range(len(rows)))), oil_tests)).columns
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def test_ok_prediction_never_contradicts_ieee_status(model):
    rng = np.random.default_rng(0)
    gases = simulate_samples(rng, 300)[0] * rng.lognormal(0, 3, (1800, 1))
    predictions = predict_rows(
        model, np.column_stack([gases.clip(max=1e6), rng.choice([100, 2000], 1800)]).tolist()
    )
    conflicts = [
        prediction
        for prediction in predictions
        if prediction["ieee_status"] == (3 if prediction["label"] == "normal" else 1)
    ]
    assert conflicts
    assert all(
        prediction["status"] != "ok" and "IEEE status" in prediction["note"] for prediction in conflicts
    )


@given(
    st.lists(st.floats(0, 1e4), min_size=5, max_size=5), st.sets(st.integers(0, 4), min_size=1, max_size=4)
)
def test_sample_with_missing_gas_gets_label_and_is_never_ok(model, gases, missing_indices):
    (prediction,) = predict_rows(
        model, [[np.nan if index in missing_indices else ppm for index, ppm in enumerate(gases)]]
    )
    assert prediction["label"] and prediction["status"] != "ok" and "not measured" in prediction["note"]
    assert prediction["duval_pentagon_1"] == prediction["iec_60599"] == prediction["dlt_722"] == ""


def test_prediction_opposed_by_all_classical_methods_is_never_ok(model):
    predictions = predict_rows(
        model, [[600, 1, 1, 1, 0], *simulate_samples(np.random.default_rng(0), 50)[0].tolist()]
    )
    opposed_predictions = [
        prediction for prediction in predictions if prediction["rules_agreeing"].startswith("0 of")
    ]
    assert opposed_predictions
    assert all(
        prediction["status"] != "ok" and "every classical" in prediction["note"]
        for prediction in opposed_predictions
    )


def test_family_confidence_sums_class_probabilities():
    model = Model(PAPER, PAPER.bundled_model)
    predictions = model.predict(
        [[30, 8, 3, 10, 14], [200, 600, 160, 1400, 20], [1500, 90, 20, 1, 0], [9, 4, 3, 2, 0]]
    )
    assert predictions["family"] == ["discharge", "thermal", "partial discharge", "normal"]
    discharge_probability = predictions.outputs[
        0, [model.card.outputs.index(name) for name in ("D1", "D2")]
    ].sum()
    assert predictions["family_confidence"][0] == pytest.approx(discharge_probability, abs=1e-4)
    assert predictions["family_confidence"][2:] == predictions["confidence"][2:]


def test_all_zero_sample_is_normal_and_not_ok(model):
    (prediction,) = predict_rows(model, [[0] * 5])
    assert (prediction["label"], prediction["ieee_status"], prediction["duval_triangle_1"]) == (
        "normal",
        1,
        "",
    )
    assert prediction["status"] != "ok"


def test_borderline_prediction_is_unstable_regardless_of_batch():
    model = Model(PAPER, PAPER.bundled_model)
    rows = [[80, 400, 150, ethylene, 0] for ethylene in np.geomspace(100, 2000, 80)]
    predictions = predict_rows(model, rows)
    assert [
        (prediction["label"], prediction["stability"], prediction["status"])
        for prediction in predictions[::79]
    ] == [
        ("T12", 1, "ok"),
        ("T3", 1, "ok"),
    ]
    least_stable_index = min(range(80), key=lambda index: predictions[index]["stability"])
    assert (
        predictions[least_stable_index]["status"] == "uncertain"
        and "measurement error" in predictions[least_stable_index]["note"]
    )
    assert (
        predict_rows(model, [rows[least_stable_index]])[0]["stability"]
        == predictions[least_stable_index]["stability"]
    )


@pytest.fixture
def report_path(tmp_path):
    (tmp_path / "report.csv").write_text(REPORT)
    return tmp_path / "report.csv"


def test_predict_command_uses_bundled_model_and_keeps_every_row(report_path, capsys):
    assert run_command(PAPER, "predict", report_path) == 1
    stdout, stderr = capsys.readouterr()
    rows = list(csv.DictReader(stdout.splitlines()))
    assert [(row["id"], row["label"], row["ieee_status"]) for row in rows] == [
        ("s1", "normal", "1"), ("s2", "normal", "1"), ("s3", "D2", "3"), ("s4", "T3", "3"), ("s5", "", ""),
    ]  # fmt: skip
    assert (rows[2]["status"], rows[2]["duval_triangle_1"], rows[2]["rules_against"]) == ("ok", "D2", "")
    assert "rose since the last sample" in rows[2]["ieee_reason"]
    assert (rows[0]["input Status"], rows[0]["unit"], rows[0]["date"]) == ("'=1+1", "Quiet", "2024-01-15")
    assert stderr == "s5: CH4: -4 ppm is outside the plausible range of 0 to 1,000,000 ppm\n"


def test_predict_command_rejects_unknown_run_and_overwriting_input(report_path, capsys):
    assert run_command(PAPER, "predict", report_path.with_name("rnu"), report_path) == 2
    assert "no such model" in capsys.readouterr().err
    assert run_command(PAPER, "predict", report_path, "--out", report_path) == 2
    assert report_path.read_text() == REPORT


def test_model_without_normal_class_is_uncertain_at_status_3():
    model = Model(PAPER, PAPER.bundled_model)
    model.card = replace(model.card, outputs=list("012345"))
    (prediction,) = predict_rows(model, [[3, 10, 5, 1, 0, 2000]])
    assert (prediction["ieee_status"], prediction["status"], prediction["family"]) == (3, "uncertain", None)


def test_bundled_model_separates_traces_from_severe_fault():
    rows = [[12, 0, 0, 0, 0], [0, 3, 0, 2, 0], [500, 300, 400, 700, 6]]
    predictions = predict_rows(Model(PAPER, PAPER.bundled_model), rows)
    assert [prediction["label"] == "normal" for prediction in predictions] == [True, True, False]
