import cv2
import numpy as np
import pandas as pd
import pytest

from common import load_model
from common.data.dataset import open_data
from common.data.images import find_images
from common.errors import UserError
from common.paper import load_paper
from tests.manual import read_python_examples


def extract_values(predictions):
    """Return the predicted values and the status of each row, without its id and note."""
    return [{name: row[name] for name in (*predictions.values, "status")} for row in predictions]


@pytest.mark.parametrize("paper_name", ["weldpool", "leaves", "hazmat"])
def test_predict_is_equal_for_image_paths_arrays_and_dataframe(
    paper_name, trained_run, unseen_input, tmp_path
):
    paper = load_paper(paper_name)
    model = load_model(trained_run(paper))
    images = [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in find_images(unseen_input(paper))[:3]]
    paths = [tmp_path / f"{index}.png" for index in range(3)]
    for path, image in zip(paths, images, strict=True):
        cv2.imwrite(str(path), image[..., ::-1])
    expected = extract_values(model.predict(paths))
    for source in (images, np.stack(images), pd.DataFrame({"Image": list(map(str, paths))})):
        assert extract_values(model.predict(source)) == expected
    assert extract_values(model.predict(images[0])) == extract_values(model.predict(str(paths[0])))
    assert "not float64" in model.predict(images[0] / 255)[0]["note"]


def test_predict_is_equal_for_gas_file_array_and_dataframe(tmp_path):
    model = load_model(load_paper("dga").bundled_model)
    gases = np.array([[200, 700, 250, 740, 1.125], [900, 80, 10, np.nan, 300]])
    table = pd.DataFrame(gases, pd.Index(["T1", "T2"], name="id"), ["H2", "CH4", "C2H6", "C2H4", "C2H2"])
    table.to_csv(tmp_path / "gases.csv")
    expected = model.predict(tmp_path / "gases.csv")
    assert model.predict(table.iloc[:, ::-1]).columns == expected.columns
    assert extract_values(model.predict(gases)) == extract_values(expected)
    assert extract_values(model.predict([200, 700, 250, 740, 1.125])) == extract_values(expected)[:1]
    assert extract_values(model.predict(table.iloc[0, ::-1])) == extract_values(expected)[:1]
    with pytest.raises(UserError, match="row 1 of the table is empty"):
        model.predict(table.reset_index(drop=True).reindex([0, 9, 1]))
    with pytest.raises(UserError, match="H2, CH4"):
        model.predict(gases[:, :4])


@pytest.mark.parametrize("date_dtype", [str, "datetime64[ns]"])
def test_predict_reads_any_dataframe_dtype_without_temporary_file(date_dtype, tmp_path, monkeypatch):
    model = load_model(load_paper("dga").bundled_model)
    table = pd.DataFrame(
        {
            "unit": pd.Categorical(["T1", "T1", None]),
            "date": pd.Series(["2023-01-10", "2023-06-10", None]).astype(date_dtype),
            "H2": np.array([0.1, 200.3, 1.125], np.float32),
            "CH4": pd.array([7, None, 900], "Int64"),
            "C2H6": ["<1", "-5", "2,5"],
            "C2H4": [1e-5, 740, np.nan],
            "C2H2": [0, 1, 300],
            "remark": ['said "hot", twice', "=1+1", None],
        }
    )
    table.to_csv(tmp_path / "gases.csv", index=False)
    expected = model.predict(tmp_path / "gases.csv").columns
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    assert model.predict(table).columns == expected
    with pytest.raises(UserError, match=r"^the table has no column for C2H2"):
        model.predict(table.drop(columns="C2H2"))


def test_predict_is_equal_for_card_file_array_and_dataframe(trained_run, tmp_path):
    paper = load_paper("oilwell")
    cards = open_data(paper, "simulated").samples.raw[:2]
    arrays = [np.column_stack((card.position, card.load)) for card in cards]
    (tmp_path / "one.yaml").write_text(
        "strokes_per_min: 5\nrods_top_down: [{diameter_in: 0.75, length_ft: 4000}]"
    )
    model = load_model(trained_run(paper), units="m,kN", well=tmp_path / "one.yaml")
    table = pd.DataFrame(arrays[1], columns=["position", "load"])
    table.to_csv(tmp_path / "one.csv", index=False)
    expected = extract_values(model.predict(tmp_path / "one.csv"))
    assert expected[0]["label"]
    assert extract_values(model.predict(arrays))[1:] == extract_values(model.predict(arrays[1])) == expected
    assert extract_values(model.predict(table)) == expected


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_documented_python_examples_run(trained_run, tmp_path, monkeypatch, capsys):
    (tmp_path / "runs").mkdir()
    for run_name, paper_name in (("weld", "weldpool"), ("gas", "dga")):
        (tmp_path / "runs" / run_name).symlink_to(trained_run(load_paper(paper_name)))
    (tmp_path / "frames").mkdir()
    cv2.imwrite(str(tmp_path / "frames/1.png"), np.eye(64, dtype=np.uint8) * 200)
    monkeypatch.chdir(tmp_path)
    for code in read_python_examples("python.md"):
        exec(code, {})
    stdout = capsys.readouterr().out
    assert all(text in stdout for text in ("'id': 'frames/1.png'", "['unreadable']", "accuracy/test"))
