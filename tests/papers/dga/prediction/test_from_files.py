"""End-to-end tests from laboratory files to predictions."""

import pytest

from tests.papers.dga.prediction.histories import load_bundled_model

GAS_HEADER = "H2,CH4,C2H6,C2H4,C2H2"


@pytest.fixture
def predict_tables(tmp_path):
    def predict(*tables, **options):
        paths = [tmp_path / f"{index}.csv" for index in range(len(tables))]
        for path, lines in zip(paths, tables, strict=True):
            path.write_text("\n".join(lines))
        return load_bundled_model(**options).predict(paths)

    return predict


def test_each_compartment_and_fluid_uses_its_own_method(predict_tables):
    rows = [
        "A,Main tank,Mineral oil,15,7,3,2,0",
        "A,OLTC,Mineral oil,1100,190,30,330,2300",
        "B,Main tank,Natural ester,60,9,280,6,0",
        "C,Main tank,Silicone,25,70,4,3,0",
        "D,Main tank,Mineral oil,160,450,120,800,3",
    ]
    predictions = predict_tables([f"Unit,Compartment,Fluid,{GAS_HEADER}", *rows])
    assert predictions["label"] == ["normal", "normal", None, None, "T3"]
    assert predictions["ieee_status"] == [1, None, None, None, 3]
    assert predictions["duval_triangle_3"] == ["", "", "T1", "T1", ""]
    assert (predictions["rank"][-1], len(set(predictions["rank"]))) == (1, 5)


def test_rise_is_detected_across_files_with_different_columns(predict_tables):
    predictions = predict_tables(
        [f"Unit,Date,{GAS_HEADER}", "A,2023-02-20,6,2,2,3,0"],
        [f"Substation,Unit,Date,{GAS_HEADER}", "West,A,2023-05-20,33,16,9,38,0"],
    )
    assert (predictions["rank"], predictions["ieee_status"], predictions["action"][1]) == (
        [1, 1],
        [1, 2],
        "confirm",
    )


def test_ambiguous_dates_yield_check_the_sample(predict_tables):
    table = [
        f"Unit,Date,{GAS_HEADER}",
        "A,2/3/2023,6,2,2,3,0",
        "A,5/4/2023,19,10,4,22,0",
        "A,8/5/2023,36,18,9,44,0",
    ]
    assert set(predict_tables(table)["action"]) == {"check the sample"}
    assert [predict_tables(table, dates="mdy")[2][name] for name in ("ieee_status", "action")] == [
        3,
        "investigate",
    ]


def test_trace_after_undetected_results_is_not_a_rise(predict_tables):
    rows = ["A,2023-01-20,9,4,3,2,<2", "A,2023-04-20,9,4,3,2,<2", "A,2023-07-20,9,4,3,2,1.8"]
    assert predict_tables([f"Unit,Date,{GAS_HEADER}", *rows])["action"] == ["routine"] * 3


def test_real_monitor_reports_carbon_monoxide_without_alarm(real_dataset):
    predictions = load_bundled_model().predict(real_dataset("dga/monitor"))
    assert set(predictions["rank"]) == {1}
    assert not {"act now", "investigate"} & set(predictions["action"])
    assert not any(
        "H" in reason for reason in predictions["ieee_reason"]
    )  # Every fault gas's formula contains H.
    assert predictions[0]["evidence"].startswith("CO 1,09") and "paper" in predictions[0]["paper_insulation"]
