import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.app.uploads import PredictionRecord, Upload
from common.app.workspace import Workspace
from common.data.tables.overrides import ColumnOverrides, add_overrides
from common.errors import UserError
from common.paper import load_paper


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "runs")


def create_upload(workspace, paper_name, files):
    return Upload.from_files(workspace, load_paper(paper_name), [(file.name, file) for file in files])


def write_file(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_from_files_never_overwrites_files(workspace, tmp_path):
    files = [write_file(tmp_path / directory / "lab.csv", directory) for directory in "ab"]
    first, second = (create_upload(workspace, "dga", files) for _ in range(2))
    assert first.files_directory != second.files_directory
    assert {path.name: path.read_text() for path in first.entries} == {"lab.csv": "a", "lab-2.csv": "b"}


def test_from_files_keeps_layout_and_ignores_paths_outside_upload(workspace, tmp_path):
    names = "/trees/oak/1.jpg", "trees/.DS_Store", "../../outside.jpg", "trees\\..\\..\\outside.jpg"
    upload = Upload.from_files(
        workspace, load_paper("leaves"), [(name, write_file(tmp_path / "file")) for name in names]
    )
    assert list(tmp_path.rglob("*.*")) == [upload.files_directory / "trees/oak/1.jpg"]


def test_from_files_skips_single_top_level_directory_of_archive(workspace, tmp_path):
    with zipfile.ZipFile(tmp_path / "trees.zip", "w") as archive:
        for name in "photos/oak/1.jpg", "photos/elm/1.jpg", "__MACOSX/photos/._oak":
            archive.writestr(name, "")
    upload = create_upload(workspace, "leaves", [tmp_path / "trees.zip"])
    assert upload.paper.read(*upload.entries).targets == ["elm", "oak"]


def test_from_files_rejects_corrupt_archive_without_creating_upload(workspace, tmp_path):
    with pytest.raises(UserError, match=r"^tub\.zip is not a readable archive"):
        create_upload(workspace, "hazmat", [write_file(tmp_path / "tub.zip", "no")])
    assert not Upload.list_all(workspace, load_paper("hazmat"))


def test_sidecar_and_option_files_are_uploaded_but_not_inputs(workspace, tmp_path):
    names = "cards.csv", "wells.yaml", "rods.yaml"
    upload = create_upload(workspace, "oilwell", [write_file(tmp_path / name) for name in names])
    assert upload.list_inputs(upload.configure_paper({"well": "rods.yaml"})) == [
        upload.files_directory / "cards.csv"
    ]
    with pytest.raises(UserError, match="one of the uploaded files"):
        upload.configure_paper({"well": str(tmp_path / "rods.yaml")})


def test_resolve_output_serves_only_reports_and_predictions(workspace, tmp_path):
    public_names = "overview.html", "dga/best/report.html", "app/dga/answers/lab/answers.csv"
    private_names = "dga/best/model.onnx", "app/dga/files/lab/report.html", "app/dga/answers/lab/request.json"
    for name in *public_names, *private_names:
        write_file(workspace.runs_directory / name)
    outside_path = write_file(tmp_path / "report.html")
    (workspace.runs_directory / "dga/report.html").symlink_to(outside_path)
    assert all(map(workspace.resolve_output, public_names))
    assert not any(
        map(
            workspace.resolve_output,
            [*private_names, "../report.html", str(outside_path), "dga/report.html", ""],
        )
    )
    assert list(workspace.list_reports()) == ["All papers", "dga/best"]


@given(st.lists(st.text("aA1 =,;(é-", max_size=4).map(str.strip), min_size=2, max_size=5))
def test_column_overrides_round_trip_through_text(header):
    index_by_name = {"load": len(header) - 1, "position": 0}
    overrides = ColumnOverrides.from_text(add_overrides("", index_by_name, header), index_by_name)
    assert overrides.find_offsets(header, "table") == index_by_name


def test_prediction_record_keeps_released_json_keys():
    stored = {"model": "mine", "options": {}, "messages": [], "wanted": ["H2"], "headings": ["p", "q"]}
    record = PredictionRecord.from_dict(stored)
    assert record.missing_columns == ["H2"]
    assert record.headers == ["p", "q"]
    assert record.to_dict() == stored
